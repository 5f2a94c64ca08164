//! Gets an accepted command into the shell.
//!
//! The text goes into the command file, and one key has the shell run it. The key is only safe
//! at a fresh prompt, so whatever has been typed there is cleared first.

use std::time::{Duration, Instant};

use cleat_proto::Role;
use cleat_shell_integration::{RUN_KEY, offer};

use super::{Phase, Session};
use crate::engine::text::brief;
use crate::engine::{Effect, Facts};

/// A key counts as swallowed when the shell waits for input again and this much time has passed.
/// Editors also wait briefly in the middle of handling a key.
const KEY_PATIENCE: Duration = Duration::from_millis(300);

/// How many keys may go unanswered before the shell is replaced, and before the command is refused.
const REPLACE_AFTER: u8 = 5;
const REFUSE_AFTER: u8 = 7;

/// A command that has been accepted and has not started.
#[derive(Debug)]
pub struct Pending {
    pub id: u64,
    pub brief: String,
    text: String,
    by: Role,
    recover_after: Option<Duration>,
    stage: Stage,
    failures: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    ClearKeySent(Instant),
    RunKeySent(Instant),
}

/// Input that may still be in the shell's editor.
#[derive(Debug, Default)]
pub struct Typing {
    /// Lines that no prompt has followed yet. The shell may be at a continuation prompt.
    lines: u32,
    /// Whether anything came after the last of them.
    open: bool,
    /// Whether an editor has been there to take a line. Until then, a prompt is no sign of one taken.
    offered: bool,
}

impl Typing {
    pub fn note(&mut self, bytes: &[u8]) {
        for byte in bytes {
            *self = match byte {
                b'\r' | b'\n' => Self { lines: self.lines.saturating_add(1), open: false, ..*self },
                0x03 => Self { lines: 1, open: false, ..*self },
                _ => Self { open: true, ..*self },
            };
        }
    }

    pub fn note_prompt(&mut self) {
        self.lines = self.lines.saturating_sub(self.offered.into());
        self.offered = true;
    }

    pub fn is_clean(&self) -> bool {
        self.lines == 0 && !self.open
    }
}

impl Session {
    /// [`Effect::CheckEditor`] found the line editor open.
    pub fn on_editor_open(&mut self, now: Instant) {
        if let Phase::Prompt { editor_open, .. } = &mut self.phase {
            *editor_open = true;
            self.advance(now, None);
        }
    }

    /// Makes `text` the next command, and returns its number.
    pub(super) fn accept(
        &mut self,
        text: String,
        by: Role,
        recover_after: Option<Duration>,
    ) -> u64 {
        let (id, brief) = (self.take_id(), brief(&text));
        self.pending = Some(Pending {
            id,
            brief,
            text,
            by,
            recover_after,
            stage: Stage::Waiting,
            failures: 0,
        });
        self.ensure_shell();
        id
    }

    pub(super) fn dispatch(&mut self, facts: Option<&Facts>) {
        let Some(pending) = &mut self.pending else { return };
        if pending.failures >= REFUSE_AFTER {
            return self.refuse_all("The shell does not run cleat's commands, so nothing ran. Check its start-up files.");
        }
        let editor_open = match self.phase {
            Phase::Absent => return self.ensure_shell(),
            Phase::Prompt { editor_open, .. } => editor_open,
            _ => return,
        };
        let now = self.now;
        let waits =
            facts.is_some_and(|facts| facts.at_editor() && facts.settled(self.pace.quiet(now)));
        match pending.stage {
            Stage::Waiting if self.typing.is_clean() => {
                if !editor_open {
                    // Until then the terminal would echo the key.
                    return self.effects.push_back(Effect::CheckEditor);
                }
                pending.stage = Stage::RunKeySent(now);
                self.effects.push_back(Effect::Offer(offer(self.last_status, &pending.text)));
                self.press(RUN_KEY);
            }
            Stage::Waiting if waits => {
                pending.stage = Stage::ClearKeySent(now);
                self.typing = Typing::default();
                self.press(self.shell.clear_key());
            }
            Stage::ClearKeySent(at) | Stage::RunKeySent(at)
                if waits && now >= at + KEY_PATIENCE =>
            {
                // A shell that ignores Ctrl-C gets the run key all the same, after two tries.
                let clear_again =
                    matches!(pending.stage, Stage::RunKeySent(_)) || pending.failures == 0;
                let replace = pending.failures + 1 == REPLACE_AFTER;
                self.retract();
                self.typing.open |= clear_again;
                if replace {
                    self.respawn();
                }
            }
            _ => {}
        }
    }

    pub(super) fn press(&mut self, key: &[u8]) {
        self.stir(self.now);
        self.effects.push_back(Effect::Type(key.into()));
    }

    pub(super) fn key_is_sent(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| matches!(pending.stage, Stage::RunKeySent(_)))
    }

    /// Takes the pending command back from the shell, to try again later.
    pub(super) fn retract(&mut self) {
        if self.key_is_sent() {
            self.effects.push_back(Effect::Withdraw);
        }
        self.show_held();
        if let Some(pending) = &mut self.pending {
            pending.stage = Stage::Waiting;
            pending.failures += 1;
        }
    }

    /// Makes sure that the pending command never runs.
    pub(super) fn drop_pending(&mut self) {
        self.retract();
        self.pending = None;
    }

    pub(super) fn note_fresh_prompt(&mut self) {
        if let Some(Pending { stage: stage @ Stage::ClearKeySent(_), .. }) = &mut self.pending {
            *stage = Stage::Waiting;
        }
    }

    /// The shell has taken whatever was on offer.
    pub(super) fn on_start(&mut self) {
        self.effects.push_back(Effect::Withdraw);
        let sent = self.key_is_sent();
        let Some(Pending { id, text, by, recover_after, .. }) = self.pending.take_if(|_| sent)
        else {
            return;
        };
        let rewrite = self.terminal.rewrite(self.shell.run_line(), &text);
        self.inject(&rewrite);
        let recover_at = recover_after.map(|after| self.now + after);
        self.begin_command(id, text, by).recover_at = recover_at;
    }
}
