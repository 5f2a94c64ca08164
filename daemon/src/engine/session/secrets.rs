//! What is masked in the session's output, and when text that is held back for that is let go.

use std::sync::Arc;

use super::Session;
use crate::engine::masking::Masks;
use crate::engine::screen::Screen;
use crate::engine::text::{FORGOTTEN, Stream};
use crate::engine::{Effect, Moment};

impl Session {
    /// Changes what is masked from now on.
    pub fn set_masks(&mut self, masks: Arc<Masks>) {
        self.relays.set_masks(&masks);
        self.masking.set_masks(masks);
    }

    /// What is masked now.
    pub fn masks(&self) -> &Masks {
        self.masking.masks()
    }

    /// The names of the secrets that the command which is about to start is to have.
    pub fn pending_secrets(&self) -> &[String] {
        if self.dispatch.pending().is_some() { &self.secret_names } else { &[] }
    }

    /// Clears the screen, and drops the text of the command with this `id`, or else of all.
    pub fn forget(&mut self, now: Moment, id: Option<u64>) {
        self.now = now;
        // A nested shell has the text of the command that opened it, and not its id. So if the
        // forgotten command is too old for its text to be known, it may have opened any of them.
        let text = id.and_then(|id| self.commands.brief_of(id)).map(String::from);
        for opener in self.commands.openers_mut().chain(self.nesting.openers_mut()) {
            if text.as_ref().is_none_or(|text| text == opener) {
                *opener = FORGOTTEN.into();
            }
        }
        self.commands.forget_text(id);
        self.reset_alarm();
        self.draw(Screen::clear);
    }

    /// When text that may be the start of a secret must be let go, if any is held back.
    pub(super) fn masking_deadline(&self) -> Option<Moment> {
        self.masking.deadline().into_iter().chain(self.relays.deadline()).min()
    }

    /// Shows what the terminal has printed that may have been the start of a secret.
    pub(super) fn release_terminal_text(&mut self) {
        let held = self.masking.release(None);
        if !held.is_empty() {
            self.on_text(&held);
        }
    }

    /// The same for the pipes too, at a moment that output alone does not decide.
    pub(super) fn release_held_text(&mut self) {
        if self.masking_deadline().is_none() {
            return;
        }
        self.release_terminal_text();
        for stream in Stream::BOTH {
            let held = self.masking.release(Some(stream));
            self.show_piped(stream, &held);
        }
        self.relays.release();
        // Played again after a crash, the output would give another log.
        self.emit(Effect::Checkpoint);
    }
}
