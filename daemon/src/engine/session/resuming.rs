//! Going on from a checkpoint, or from the directory that an earlier session was left in.
//!
//! A checkpoint is written before the effects that follow from it, so after a crash any of those
//! may be missing. Calls are not in it: their clients make them again.

use std::path::PathBuf;
use std::time::Duration;

use super::{Phase, Session};
use crate::engine::{Effect, MAY_BE_DONE, Moment, Past};

/// The status of a shell or program that ended unseen.
pub const UNKNOWN_STATUS: i32 = 255;

/// How long a command may wait its turn behind one whose own caller has yet to come back.
const REGATHERING_TIME: Duration = Duration::from_millis(500);

impl Session {
    /// Completes a session that has been read from a checkpoint, with its `past` and what redraws
    /// its `screen`.
    pub fn restore(
        &mut self,
        now: Moment,
        past: Past,
        screen: &[u8],
        has_shell: bool,
        follows_crash: bool,
    ) {
        self.now = now;
        if follows_crash {
            self.writes.note_crash();
        }
        self.regathering_until = Some(now + REGATHERING_TIME);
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
        if self.key_is_sent() {
            // The start mark, if there was one, has gone with the shell.
            self.abandon_pending(MAY_BE_DONE);
        }
        match self.phase {
            Phase::Absent | Phase::Exited => {}
            Phase::Starting if self.setup.program.is_none() => {
                self.phase = Phase::Absent;
                self.ensure_shell();
            }
            _ => {
                self.notify(
                    "cleatd crashed as this session's process started or ended, so its status is \
                     not known."
                        .into(),
                );
                self.on_exit(self.now, UNKNOWN_STATUS);
            }
        }
    }

    /// Has the first shell start in `directory`, where the last session of this name was left. That
    /// may have been `inside` a nested shell.
    pub fn resume_in(&mut self, directory: PathBuf, inside: Option<String>) {
        if let Some(opener) = inside {
            self.nesting.open_loss(format!(
                "Nothing was sent. The shell that `{opener}` opened ended with the earlier \
                 session. Commands now run in this machine's own shell. Call interrupt to \
                 acknowledge that."
            ));
        }
        self.notify(format!(
            "The session was resumed in {}, with a new shell: its variables and jobs are gone. \
             Its history is still readable.",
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
