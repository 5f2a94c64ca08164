//! What a command leaves behind in the terminal: its settings, its modes and the alternate screen.

use cleat_shell_integration::Shell;

use super::Session;
use crate::engine::terminal::Spared;
use crate::engine::text::ABANDONED;
use crate::engine::{Effect, Settings};

impl Session {
    /// Notes what is to be put back after the command that starts now, which `is_persons` if a
    /// person has typed it.
    pub(super) fn note_terminal_state(&mut self, is_persons: bool) {
        self.settings.on_command_start(is_persons);
        // A nested shell can vanish with its editor's modes on. The outer one's are then wanted.
        if self.nesting.depth() == 0 {
            self.screen.note_modes();
        }
    }

    /// Whether fish has sent its `E` mark. It then sets the terminal up for its prompt, ahead of
    /// the end mark, and lets the settings be checked before the next command instead.
    pub(super) fn is_past_fish_output(&self) -> bool {
        self.shell.kind() == Shell::Fish && self.commands.printing().is_none()
    }

    /// The modes that are to stay as the command that ends now has left them.
    pub(super) fn spared_modes(&self) -> Spared {
        Spared {
            // A command that no mark has announced was typed too.
            preferences: self.commands.running().is_none() || !self.settings.must_undo(),
            // A nested shell can mark an end from inside its prompt.
            editor_modes: self.nesting.depth() > 0 || self.is_past_fish_output(),
        }
    }

    /// If the command ends on the alternate screen, has what it last printed there count as output.
    pub(super) fn reveal_abandoned_screen(&mut self) {
        if let Some(id) = self.commands.printing().filter(|_| self.screen.in_alternate_screen()) {
            self.show_command_output(id, ABANDONED.into());
        }
    }

    /// The shell waits for its release, with its line editor closed.
    pub(super) fn check_settings(&mut self) {
        self.settings.set_shell_waiting(true);
        self.emit(Effect::CheckSettings);
    }

    /// The settings that the terminal driver is to have between commands, once they are known.
    pub fn kept_settings(&self) -> Option<&Settings> {
        self.settings.kept()
    }

    /// [`Effect::CheckSettings`] has `found` other settings. Says whether to put the kept ones
    /// back.
    pub fn must_restore_settings(&mut self, found: Settings) -> bool {
        self.settings.must_restore(found)
    }
}
