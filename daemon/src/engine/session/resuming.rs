//! Going on from a checkpoint, or from the directory that an earlier session was left in.
//!
//! A checkpoint is written before the effects that follow from it, so after a crash any of those
//! may be missing. Calls are not in it: their clients make them again.

use std::path::PathBuf;

use super::{Phase, Session};
use crate::engine::{Effect, Moment, Past};

/// The status of a shell or program that ended unseen.
pub const UNKNOWN_STATUS: i32 = 255;

impl Session {
    /// Completes a session that has been read from a checkpoint, with its `past` and what redraws
    /// its `screen`.
    pub fn restore(&mut self, now: Moment, past: Past, screen: &[u8], has_shell: bool) {
        self.now = now;
        self.transcript.refill(past);
        self.terminal.feed(screen, &mut Vec::new());
        self.held_from = self.terminal.place();
        if !has_shell {
            return self.restore_without_shell();
        }
        self.renew_patience();
        self.effects.push_back(Effect::Resize(self.size()));
        if !self.key_is_sent() && self.phase != Phase::Starting {
            self.effects.push_back(Effect::Withdraw);
        }
        // The shell may be waiting at its end mark, or for its command file to come back.
        if self.key_is_sent() || matches!(self.phase, Phase::Starting | Phase::Hooks) {
            self.effects.push_back(Effect::Release);
        }
    }

    fn restore_without_shell(&mut self) {
        match self.phase {
            Phase::Absent | Phase::Exited => {}
            Phase::Starting if self.setup.program.is_none() => {
                self.phase = Phase::Absent;
                self.ensure_shell();
            }
            _ => {
                self.notify("cleatd crashed as this session's process started or ended, so its status is not known.".into());
                self.on_exit(self.now, UNKNOWN_STATUS);
            }
        }
    }

    /// Has the first shell start in `directory`, where the last session of this name was left.
    pub fn resume_in(&mut self, directory: PathBuf) {
        self.notify(format!(
            "The session was resumed in {}, with a new shell: its variables and jobs are gone. Its history is still readable.",
            directory.display()
        ));
        (self.directory, self.is_resumed) = (directory, true);
    }

    /// Since when nothing has run in the session or been asked of it.
    pub fn idle_since(&self) -> Option<Moment> {
        let is_idle = matches!(self.phase, Phase::Absent | Phase::Exited | Phase::Prompt { .. })
            && self.pending.is_none()
            && !self.nesting.is_nested();
        is_idle.then(|| self.last_call.max(self.ended))
    }
}
