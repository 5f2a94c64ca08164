//! Takes calls in. Those that write to the terminal take turns; the others never queue.

use std::time::Duration;

use cleat_proto::{CommandText, Run, State, Timeout};

use super::waits::{Goal, Look};
use super::{Keystrokes, Phase, Session};
use crate::engine::write_log::{Done, MAY_BE_DONE};
use crate::engine::{Caller, Moment, ProbeResult, SessionCall};

pub const INTERRUPTED_EARLY: &str =
    "The command was interrupted before it started, so it never ran.";

const SUPERSEDED: &str = "This call was made again, and the other attempt has taken its place.";

const KEYS_MAY_BE_LOST: &str =
    "cleatd crashed during this call, so some of the keys may not have arrived.";

/// A call that waits for its turn to write.
#[derive(Debug)]
pub struct Turn {
    pub caller: Caller,
    deadline: Option<Moment>,
    write: Write,
}

#[derive(Debug)]
enum Write {
    Run(Run),
    Stream(CommandText, Option<Timeout>),
    Keys(Keystrokes),
}

impl Turn {
    pub fn deadline(&self) -> Option<Moment> {
        self.deadline
    }
}

impl Session {
    /// A client asks for something. The call gets one reply, unless it is cancelled.
    pub fn on_call(&mut self, now: Moment, caller: Caller, ask: SessionCall) {
        self.now = now;
        let after = |timeout: Timeout| Some(now + timeout.duration());
        if !matches!(ask, SessionCall::Describe) {
            self.last_call = now;
            self.readers.note_call(&caller, &self.transcript);
        }
        self.readers.note_role(&caller);
        self.writes.note_call(&caller);
        if !self.supersede(&caller) {
            return self.refuse(caller.call, SUPERSEDED);
        }
        match ask {
            SessionCall::Run(run) => self.enqueue(caller, after(run.wait.timeout), Write::Run(run)),
            SessionCall::Stream(text, timeout) => {
                self.enqueue(caller, timeout.and_then(after), Write::Stream(text, timeout))
            }
            SessionCall::SendKeys(keys) => {
                self.enqueue(caller, after(keys.timeout), Write::Keys(keys))
            }
            SessionCall::ReadNew(timeout, max_chars) => {
                let goal = Goal::Output {
                    max_chars,
                    first_seen: None,
                    command: self.current().map(|(id, _)| id),
                };
                self.add_waiter(caller, after(timeout), goal);
            }
            SessionCall::Wait(wait) => {
                let goal = self.wait_goal(&wait);
                self.add_waiter(caller, after(wait.timeout), goal);
            }
            SessionCall::Log(id, follow) => match self.transcript.find(id) {
                Ok(entry) => {
                    let goal = Goal::Stream { id: entry.id, is_own: false, sent: None, told: true };
                    self.add_waiter(caller, (!follow).then_some(now), goal);
                }
                Err(reason) => self.refuse(caller.call, reason),
            },
            SessionCall::ReadStored(page) => {
                self.add_waiter(caller, Some(now), Goal::Look(Look::Stored(page)))
            }
            SessionCall::Describe => self.add_waiter(caller, Some(now), Goal::Look(Look::Describe)),
            SessionCall::ReadScreen(format, scrollback) => {
                // A prompt that is on its way is worth a short wait, and so is the rest of a frame.
                let is_unready = self.phase == Phase::Starting || self.is_mid_update();
                let patience = Duration::from_millis(if is_unready { 2000 } else { 250 });
                self.add_waiter(
                    caller,
                    Some(now + patience),
                    Goal::Look(Look::Screen(format, scrollback)),
                );
            }
            SessionCall::Started(timeout) => {
                self.ensure_shell();
                self.add_waiter(caller, after(timeout), Goal::Started { drawing_since: None });
            }
            SessionCall::Interrupt(force) => self.interrupt(caller, force),
        }
        self.advance(now, None);
    }

    /// Leaves only one attempt at a call, and says whether that is `caller`'s. An earlier one may
    /// still be here, if its connection has not been seen to end.
    fn supersede(&mut self, caller: &Caller) -> bool {
        let queued = self.turns.iter().map(|turn| turn.caller);
        let mut open = queued.chain(self.waiters.iter().map(|waiter| waiter.caller));
        let Some(other) = open.find(|other| other.is_same_call(caller)) else { return true };
        let is_retry = caller.first_made.is_some();
        if is_retry {
            self.remove_call(other.call);
            self.refuse(other.call, SUPERSEDED);
        }
        is_retry
    }

    fn enqueue(&mut self, caller: Caller, deadline: Option<Moment>, write: Write) {
        let Some(done) = self.writes.find(&caller) else {
            return self.turns.push_back(Turn { caller, deadline, write });
        };
        // A retry of a write that was done waits for its result.
        let is_known = |id| {
            matches!(done, Done::Ended(_))
                || self.is_current(id)
                || self.transcript.entry(id).is_some()
        };
        let goal = match (&done, done.command(), write) {
            (Done::Refused(reason), ..) => return self.refuse(caller.call, reason),
            (_, Some(id), Write::Keys(keys)) => {
                if matches!(done, Done::Sent { may_be_lost: true, .. }) {
                    self.readers.notify_some(|client| client == caller.client, KEYS_MAY_BE_LOST);
                }
                Goal::Keys(Box::new(self.keying(&keys).since(id)))
            }
            (_, Some(id), Write::Run(run)) if is_known(id) => {
                Goal::run(id, &run.wait, run.exact, run.recover, None)
            }
            (_, Some(id), Write::Stream(..)) if is_known(id) => {
                Goal::Stream { id, is_own: true, sent: None, told: false }
            }
            _ => return self.refuse(caller.call, MAY_BE_DONE),
        };
        self.add_waiter(caller, deadline, goal);
    }

    fn interrupt(&mut self, caller: Caller, force: bool) {
        match self.writes.find(&caller) {
            Some(Done::Refused(reason)) => return self.refuse(caller.call, reason),
            Some(done) => {
                return self.add_waiter(caller, None, Goal::Recovery { command: done.command() });
            }
            None => {}
        }
        let stuck_before_prompt =
            self.phase == Phase::Starting || self.pending.is_some() && self.phase == Phase::Hooks;
        // Once its key is sent a command may have started, and then only a mark can tell.
        if !self.key_is_sent() {
            self.abandon_pending(INTERRUPTED_EARLY);
        }
        let command = self.current().map(|(id, _)| id);
        let typed_ahead =
            matches!(self.phase, Phase::Prompt { drawn: false, .. }) && !self.typing.is_clean();
        self.writes.record(self.now, &caller, Done::sent(command));
        self.nesting.acknowledge_loss(&caller);
        if command.is_some()
            || stuck_before_prompt
            || typed_ahead
            || force && self.nesting.is_nested()
        {
            self.start_ladder(force);
        }
        self.add_waiter(caller, None, Goal::Recovery { command });
    }

    /// Lets one call write or refuses it, and says whether it did.
    pub(super) fn take_turn(&mut self, facts: Option<&ProbeResult>) -> bool {
        let taken = |waiter: &super::Waiter| waiter.goal.holds_turn();
        let keys_wait = self.waiters.iter().any(taken);
        let commands_wait = self.ladder.is_some()
            || self.regathering_until.is_some() && self.current().is_some()
            || self.waiters.iter().any(|waiter| waiter.goal.attends_command());
        let mut commands_queued = false;
        for index in 0..self.turns.len() {
            let turn = &self.turns[index];
            let must_wait = match &turn.write {
                Write::Keys(keys) => !keys.is_only_ctrl_c() && (keys_wait || self.ladder.is_some()),
                _ => keys_wait || commands_wait || std::mem::replace(&mut commands_queued, true),
            };
            if !must_wait {
                if self.write_now(index, facts) {
                    return true;
                }
            } else if turn.deadline.is_some_and(|deadline| deadline <= self.now) {
                let call = turn.caller.call;
                self.turns.remove(index);
                let busy = self
                    .current()
                    .map_or("an earlier call".into(), |(_, brief)| format!("`{brief}`"));
                self.refuse(
                    call,
                    format!(
                        "Nothing was sent: the timeout passed while this call waited its turn \
                         behind {busy}. Try again, or name another session."
                    ),
                );
                return true;
            }
        }
        false
    }

    fn write_now(&mut self, index: usize, facts: Option<&ProbeResult>) -> bool {
        let is_keys = matches!(self.turns[index].write, Write::Keys(_));
        // A command waits for a shell that is starting; nothing else needs to be known.
        let starting = self.phase == Phase::Starting && self.pending.is_none() && !is_keys;
        let Some(state) = (if starting { Some(State::Idle) } else { self.require_state(facts) })
        else {
            return false;
        };
        let at_door = !is_keys
            && self.pending.is_none()
            && self.running.is_some()
            && facts.is_some_and(|facts| self.is_at_door(facts));
        let is_late = self.turns[index].deadline.is_some_and(|deadline| deadline <= self.now);
        let door_is_open = self.running.as_ref().is_some_and(|command| command.opened_shell);
        if at_door && !door_is_open && !is_late {
            // The prompt has only just appeared, and must stand for a moment.
            return false;
        }
        let is_stopping =
            matches!(&self.turns[index].write, Write::Keys(keys) if keys.is_only_ctrl_c());
        if is_keys && !is_late && !self.takes_keys(facts, state, is_stopping) {
            return false;
        }
        let Some(Turn { caller, deadline, write }) = self.turns.remove(index) else { return false };
        let done = match write {
            _ if let Some(reason) = self.misdirection(&caller) => Err(reason),
            _ if state == State::Exited => Err(self.exited_message()),
            Write::Keys(_) if std::mem::take(&mut self.is_resumed) => {
                Err("Nothing was sent: the session's earlier shell and its programs are gone, and \
                     a new shell has taken its place."
                    .into())
            }
            Write::Keys(_) if state == State::Idle && self.typing.is_persons() && !is_stopping => {
                Err("Nothing was sent: the person is typing at the prompt. Try again, or use \
                     run_command."
                    .into())
            }
            Write::Keys(keys) => {
                self.send_keys(&caller, keys, state, facts).map(|goal| (None, goal))
            }
            _ if state != State::Idle && !(at_door && door_is_open) => {
                Err(self.busy_message(state))
            }
            Write::Run(Run { command, wait, recover, exact }) => {
                let id =
                    self.accept(command.into(), &caller, recover.then(|| wait.timeout.duration()));
                Ok((Some(id), Goal::run(id, &wait, exact, recover, Some(self.size()))))
            }
            Write::Stream(command, timeout) => {
                let id = self.accept(command.into(), &caller, timeout.map(Timeout::duration));
                Ok((Some(id), Goal::Stream { id, is_own: true, sent: None, told: false }))
            }
        };
        match done {
            Ok((command, goal)) => {
                let done = match &goal {
                    Goal::Keys(keying) => Done::sent(Some(keying.first_command)),
                    _ => command.map_or(Done::sent(None), Done::Accepted),
                };
                self.writes.record(self.now, &caller, done);
                self.note_write(&caller, command);
                self.add_waiter(caller, deadline, goal);
            }
            Err(reason) => {
                self.writes.record(self.now, &caller, Done::refused(&reason));
                self.refuse(caller.call, reason);
            }
        }
        true
    }

    /// Keys wait for a prompt that is on its way, unless something asks for them.
    fn takes_keys(&mut self, facts: Option<&ProbeResult>, state: State, is_ctrl_c: bool) -> bool {
        self.ensure_shell();
        if state == State::Idle && !is_ctrl_c && !self.set_line_aside(facts) {
            return false;
        }
        matches!(self.phase, Phase::Busy | Phase::Exited | Phase::Prompt { editor_open: true, .. })
            || !self.typing.is_clean()
            || facts.is_some_and(|facts| facts.settled(self.pace.quiet(self.now)))
    }

    fn busy_message(&self, state: State) -> String {
        let holder = match self.current() {
            Some((id, brief)) => format!("`{brief}` (command_id {id})"),
            None => "a command that was typed".into(),
        };
        let holder = holder
            + &self.nesting.opener().map_or(String::new(), |opener| format!(" inside `{opener}`"));
        if self.setup.program.is_some() && self.inside().is_none() {
            return format!(
                "Nothing ran: this session runs {holder} and has no shell. Use send_keys, or name \
                 another session."
            );
        }
        let first = match state {
            State::Idle | State::Running => "Call wait_for to wait for it",
            _ => "Use send_keys to answer or quit it",
        };
        format!(
            "Nothing ran: {holder} still has this terminal (state: {state}). {first}, call \
             interrupt to stop it, or name another session."
        )
    }
}
