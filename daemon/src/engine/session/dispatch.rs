//! Gets an accepted command into the shell.
//!
//! The text goes into the command file, and one key has the shell run it. The key is only safe
//! at a fresh prompt, so whatever has been typed there is cleared first.

use std::time::Duration;

use cleat_proto::Role;
use cleat_shell_integration::{RUN_KEY, offer};

use super::nested::ANSWER_TIME;
use super::typing::Typing;
use super::{Phase, Session};
use crate::engine::terminal::as_typed;
use crate::engine::text::brief;
use crate::engine::write_log::Done;
use crate::engine::{Caller, Effect, Moment, ProbeResult};
use crate::saved::v2 as saved;

/// A key counts as swallowed when the shell waits for input again and this much time has passed.
/// Editors also wait briefly in the middle of handling a key.
pub const KEY_PATIENCE: Duration = Duration::from_millis(300);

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
    /// Whether it is meant for the shell that the running command has opened.
    pub enters: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    ClearKeySent(Moment),
    RunKeySent(Moment),
}

impl Session {
    /// [`Effect::CheckEditor`] found the line editor open.
    pub fn on_editor_open(&mut self, now: Moment) {
        if let Phase::Prompt { editor_open, .. } = &mut self.phase {
            *editor_open = true;
            self.advance(now, None);
        }
    }

    /// Makes `text` the next command, and returns its number.
    pub(super) fn accept(
        &mut self,
        text: String,
        caller: &Caller,
        recover_after: Option<Duration>,
    ) -> u64 {
        self.nesting.note_write(Some(caller));
        self.nesting.note_text(&text);
        let (id, brief, by) = (self.take_id(), brief(&text), caller.role);
        self.pending = Some(Pending {
            id,
            brief,
            text,
            by,
            recover_after,
            stage: Stage::Waiting,
            failures: 0,
            enters: self.running.is_some(),
        });
        self.ensure_shell();
        id
    }

    pub(super) fn dispatch(&mut self, facts: Option<&ProbeResult>) {
        if self.nesting.delivery.is_some() {
            if self.delivery_deadline().is_some_and(|deadline| deadline <= self.now) {
                self.give_up_delivery();
            }
            return;
        }
        let Some(&Pending { stage, failures, .. }) = self.pending.as_ref() else { return };
        if failures >= REFUSE_AFTER {
            return self.refuse_all(
                "The shell does not run cleat's commands, so nothing ran. Check its start-up \
                 files.",
            );
        }
        let (now, is_nested) = (self.now, self.nesting.is_nested());
        let settled = facts.filter(|facts| facts.settled(self.pace.quiet(now)));
        let editor_open = match self.phase {
            Phase::Absent => return self.ensure_shell(),
            Phase::Prompt { editor_open, .. } => {
                editor_open || is_nested && self.shows_shell_prompt()
            }
            _ => {
                if let Some(facts) = settled.filter(|_| self.is_entering(settled)) {
                    self.knock(facts);
                }
                return;
            }
        };
        if stage == Stage::Waiting && !self.set_line_aside(facts) {
            return;
        }
        let waits = facts.is_some_and(|facts| self.waits_at_editor(facts));
        match stage {
            Stage::Waiting if self.typing.is_clean() && editor_open => self.hand_over(),
            // Until the editor opens, the terminal would echo the key.
            Stage::Waiting if self.typing.is_clean() => {
                self.effects.extend((!is_nested).then_some(Effect::CheckEditor))
            }
            Stage::Waiting if waits => {
                self.set_stage(Stage::ClearKeySent(now));
                self.typing = Typing::default();
                self.press(self.nesting.clear_key().unwrap_or(self.shell.clear_key()));
            }
            Stage::ClearKeySent(at) if is_nested && now >= at + ANSWER_TIME => {
                self.typing.note_line();
                self.refuse_unanswered();
            }
            Stage::ClearKeySent(_) if is_nested => {}
            Stage::ClearKeySent(at) | Stage::RunKeySent(at)
                if waits && now >= at + KEY_PATIENCE =>
            {
                self.retract();
                // A shell that ignores Ctrl-C gets the run key all the same, after two tries.
                if matches!(stage, Stage::RunKeySent(_)) || failures == 0 {
                    self.typing.spoil();
                }
                if failures + 1 == REPLACE_AFTER {
                    self.respawn();
                }
            }
            _ => {}
        }
    }

    /// Whether the shell's editor has taken all its input, and waits for more.
    pub(super) fn waits_at_editor(&mut self, facts: &ProbeResult) -> bool {
        facts.settled(self.pace.quiet(self.now)) && self.at_editor(facts)
    }

    /// Gives the shell its whole time again, for a key that it may not have been able to answer.
    pub(super) fn renew_patience(&mut self) {
        if let Some(Pending { stage: Stage::ClearKeySent(at) | Stage::RunKeySent(at), .. }) =
            &mut self.pending
        {
            *at = self.now;
        }
        self.pace.stir(self.now);
    }

    fn set_stage(&mut self, stage: Stage) {
        self.pending.iter_mut().for_each(|pending| pending.stage = stage);
    }

    fn hand_over(&mut self) {
        self.set_stage(Stage::RunKeySent(self.now));
        let Some(pending) = &self.pending else { return };
        // A script with nothing in it succeeds.
        let is_empty = pending
            .text
            .lines()
            .map(str::trim_start)
            .all(|line| line.is_empty() || line.starts_with('#'));
        let status = if is_empty { 0 } else { self.last_status };
        match self.nesting.lines_for(&pending.text, status) {
            Some(lines) => {
                self.effects.push_back(Effect::Baseline);
                self.deliver(lines, false);
            }
            None => {
                self.effects
                    .extend([Effect::Offer(offer(status, &pending.text)), Effect::Baseline]);
                self.held_from = self.terminal.place();
                self.press(RUN_KEY);
            }
        }
    }

    pub(super) fn press(&mut self, key: &[u8]) {
        self.stir(self.now);
        self.pace.set_awaits_output(true);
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

    /// Makes sure that the pending command never runs. Its call's retry is refused with `reason`.
    pub(super) fn drop_pending(&mut self, reason: &str) {
        self.retract();
        if let Some(pending) = self.pending.take() {
            self.writes.conclude(pending.id, Done::refused(reason));
        }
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
        match self.nesting.delivery.take() {
            // The editor turned bracketed paste off out of sight.
            Some(_) => self.inject(format!("\x1b[?2004l{}", as_typed(&text)).as_bytes()),
            None => self.show_as_typed(&text),
        }
        self.typist = Role::Agent;
        let recover_at = recover_after.map(|after| self.now + after);
        self.begin_command(id, text, by).recover_at = recover_at;
    }
}

impl Pending {
    pub fn save(&self) -> saved::Pending<'_> {
        let stage = match self.stage {
            Stage::Waiting => saved::Stage::Waiting,
            Stage::ClearKeySent(at) => saved::Stage::ClearKeySent(at.nanoseconds()),
            Stage::RunKeySent(at) => saved::Stage::RunKeySent(at.nanoseconds()),
        };
        let Self { id, by, recover_after, failures, enters, .. } = *self;
        let (brief, text) = (self.brief.as_str().into(), self.text.as_str().into());
        saved::Pending { id, brief, text, by, recover_after, stage, failures, enters }
    }

    pub fn restore(saved: saved::Pending) -> Self {
        let saved::Pending { id, brief, text, by, recover_after, stage, failures, enters } = saved;
        let stage = match stage {
            saved::Stage::Waiting => Stage::Waiting,
            saved::Stage::ClearKeySent(at) => Stage::ClearKeySent(Moment::from_nanoseconds(at)),
            saved::Stage::RunKeySent(at) => Stage::RunKeySent(Moment::from_nanoseconds(at)),
        };
        let (brief, text) = (brief.into(), text.into());
        Self { id, brief, text, by, recover_after, stage, failures, enters }
    }
}
