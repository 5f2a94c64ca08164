//! The calls that wait for their turn to write to the terminal. Calls that only read never queue.
//!
//! Commands go in order, each once no call waits for the one before. Keys can pass a command that
//! is queued, since they may be what the running one needs. Ctrl-C waits for no other call.

mod refusals;
#[cfg(test)]
mod tests;
mod write;

use std::collections::VecDeque;
use std::time::Duration;

use cleat_proto::State;

pub use self::refusals::Holder;
pub use self::write::Write;
use super::screen::Screen;
use super::shell_state::Phase;
use super::view::View;
use super::waits::Blocked;
use super::{Activity, CallId, Caller, Moment};
use crate::saved::v2 as saved;

/// After a restart, how long a command may queue behind one whose own call has yet to come back.
const RETRY_TIME: Duration = Duration::from_millis(500);

/// How long a program that has printed a shell's prompt gets to start reading.
const READING_TIME: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Turn {
    pub caller: Caller,
    pub timeout: Option<Moment>,
    pub write: Write,
    /// Set once a command has found what may be a new shell that is not reading yet.
    waits_for_shell_until: Option<Moment>,
}

/// What the session must do for the queue.
#[derive(Debug, Default)]
pub struct Step {
    pub needs_probe: bool,
    /// Keys are waiting for a shell to be started.
    pub needs_shell: bool,
    /// Keys are waiting for the person's line to be set aside.
    pub needs_free_line: bool,
    pub next: Option<Next>,
}

/// A call that has left the queue.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is taken apart as soon as it is made")]
pub enum Next {
    /// Its turn has come, in this state of the session. [`WriteQueue::check`] may still refuse it.
    Write(Turn, State),
    TimedOut(CallId),
}

#[derive(Debug, Default)]
pub struct WriteQueue {
    turns: VecDeque<Turn>,
    /// Whether an earlier session has been resumed, and nobody told so yet.
    is_resumed: bool,
    /// Until when the calls that an earlier daemon had are still expected.
    retries_until: Option<Moment>,
}

impl WriteQueue {
    pub fn push(&mut self, turn: Turn) {
        self.turns.push_back(turn);
    }

    pub fn remove(&mut self, call: CallId) {
        self.turns.retain(|turn| turn.caller.call != call);
    }

    pub fn remove_all(&mut self) -> Vec<CallId> {
        self.turns.drain(..).map(|turn| turn.caller.call).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub fn callers(&self) -> impl Iterator<Item = &Caller> {
        self.turns.iter().map(|turn| &turn.caller)
    }

    /// While this is set, the next keys are refused: they may be meant for a program that is gone.
    pub fn set_resumed(&mut self, is_resumed: bool) {
        self.is_resumed = is_resumed;
    }

    /// Notes that this daemon has just taken the session over.
    pub fn expect_retries(&mut self, now: Moment) {
        self.retries_until = Some(now + RETRY_TIME);
    }

    pub fn deadline(&self) -> Option<Moment> {
        let retries = self.retries_until.filter(|_| !self.is_empty());
        self.turns.iter().filter_map(|turn| turn.timeout).chain(retries).min()
    }

    /// Takes the first call that can write now, or whose timeout has passed.
    pub fn next(&mut self, view: &View, screen: &Screen, blocked: Blocked) -> Step {
        self.retries_until.take_if(|until| *until <= view.now);
        let keys_wait = blocked.keys || view.is_recovering;
        let mut commands_wait = blocked.commands
            || view.is_recovering
            || self.retries_until.is_some() && view.current().is_some();
        let mut step = Step::default();
        for (index, turn) in self.turns.iter_mut().enumerate() {
            let is_late = turn.timeout.is_some_and(|timeout| timeout <= view.now);
            let must_wait = match turn.write {
                Write::Keys(_) => keys_wait && !turn.write.is_ctrl_c(),
                Write::Command(_) => std::mem::replace(&mut commands_wait, true),
            };
            if must_wait && is_late {
                step.next = self.turns.remove(index).map(|turn| Next::TimedOut(turn.caller.call));
                break;
            }
            if !must_wait
                && let Some(state) = turn.state_to_write_in(view, screen, is_late, &mut step)
            {
                step.next = self.turns.remove(index).map(|turn| Next::Write(turn, state));
                break;
            }
        }
        step
    }

    /// Refuses a write whose turn has come, if the session is in no `state` to take it.
    pub fn check(
        &mut self,
        write: &Write,
        state: State,
        view: &View,
        holder: &Holder,
    ) -> Result<(), String> {
        let person_is_typing = state == State::Idle && view.line.is_persons;
        Err(match write {
            _ if state == State::Exited => holder.exited_refusal(),
            Write::Keys(_) if std::mem::take(&mut self.is_resumed) => refusals::RESUMED.into(),
            Write::Keys(_) if person_is_typing && !write.is_ctrl_c() => {
                refusals::PERSON_IS_TYPING.into()
            }
            Write::Keys(_) => return Ok(()),
            _ if state == State::Idle || is_at_new_prompt(view) && view.nesting.has_new_shell => {
                return Ok(());
            }
            _ if view.is_program && !view.is_inside() => holder.no_shell_refusal(),
            _ => holder.busy_refusal(state),
        })
    }

    /// The calls are not saved, since their clients make them again.
    pub fn save(&self) -> saved::WriteQueue {
        saved::WriteQueue { is_resumed: self.is_resumed }
    }

    pub fn restore(saved: saved::WriteQueue) -> Self {
        Self { is_resumed: saved.is_resumed, ..Self::default() }
    }
}

/// Whether the running command shows a shell's prompt that no other command is meant for.
fn is_at_new_prompt(view: &View) -> bool {
    view.at_nested_prompt && view.running.is_some() && view.pending.is_none()
}

impl Turn {
    pub fn new(caller: Caller, timeout: Option<Moment>, write: Write) -> Self {
        Self { caller, timeout, write, waits_for_shell_until: None }
    }

    /// The session's state, unless the write should wait. What it waits for is added to `step`.
    fn state_to_write_in(
        &mut self,
        view: &View,
        screen: &Screen,
        is_late: bool,
        step: &mut Step,
    ) -> Option<State> {
        let is_command = matches!(self.write, Write::Command(_));
        // A command can be accepted for a shell that is starting, whatever that is doing.
        if is_command && view.phase == Phase::Starting && view.pending.is_none() {
            return Some(State::Idle);
        }
        let state = view.state();
        step.needs_probe |= state.is_none();
        let state = state?;
        let is_ready = if is_late {
            true
        } else if is_command {
            !self.awaits_new_shell(view, screen)
        } else {
            self.are_keys_expected(state, view, step)
        };
        is_ready.then_some(state)
    }

    /// Whether a command should wait for a prompt that may turn out to be a nested shell's.
    fn awaits_new_shell(&mut self, view: &View, screen: &Screen) -> bool {
        if is_at_new_prompt(view) {
            // A prompt that has only just appeared must stand for a moment.
            return !view.nesting.has_new_shell;
        }
        // A shell prints its prompt, perhaps in pieces, before it reads. A probe can come between.
        let is_too_early =
            view.probe.as_ref().is_some_and(|it| it.activity == Activity::Working || it.stale);
        if !is_too_early || view.running.is_none() || view.pending.is_some() {
            return false;
        }
        let is_launching = view.nesting.expects_new_shell && view.quiet < READING_TIME;
        // A probe can also catch a shell at work after its first prompt, whatever the screen shows.
        let is_likely = is_launching || view.nesting.has_new_shell || screen.shows_shell_prompt();
        if self.waits_for_shell_until.is_none() && is_likely {
            self.waits_for_shell_until = Some(view.now + READING_TIME);
        }
        self.waits_for_shell_until.is_some_and(|until| view.now < until)
    }

    /// Keys wait for a prompt that is on its way, unless something asks for them.
    fn are_keys_expected(&self, state: State, view: &View, step: &mut Step) -> bool {
        if view.phase == Phase::Absent {
            step.needs_shell = true;
            return false;
        }
        if state == State::Idle && !self.write.is_ctrl_c() && !view.line_is_free() {
            step.needs_free_line = true;
            return false;
        }
        matches!(view.phase, Phase::Busy | Phase::Exited | Phase::Prompt { editor_open: true, .. })
            || view.line.is_dirty
            || view.is_settled() && !view.is_entering_shell()
    }
}
