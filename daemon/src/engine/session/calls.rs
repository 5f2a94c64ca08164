//! A call's arrival, what the runtime finds out for it, and its reply.

use std::time::Duration;

use cleat_proto::v2::{Refusal, Until};
use cleat_proto::{ClientId, Role, State, Timeout};

use super::{Probed, Session};
use crate::engine::report::{Reporter, Subject};
use crate::engine::text::Bookmark;
use crate::engine::view::View;
use crate::engine::waits::{
    CommandWait, Context, Finished, Goal, Match, Ready, Recalled, SearchState,
};
use crate::engine::write_log::Done;
use crate::engine::write_queue::{Turn, Write};
use crate::engine::{Answer, CallId, Caller, Effect, Moment, SessionCall};

const SUPERSEDED: &str = "This call was made again, and the other attempt has taken its place.";

const KEYS_MAY_BE_LOST: &str =
    "cleatd crashed during this call, so some of the keys may not have arrived.";

const STALE_MATCH: &str = "The pattern matched only text that you had already been given. To wait \
                           for a new match, pass until: \"output\".";

/// How long `read_screen` waits for a prompt that is on its way, and for a first prompt or the rest
/// of a frame. A fork waits the longer time for prompt hooks.
const SHORT_LOOK: Duration = Duration::from_millis(250);
const LONG_LOOK: Duration = Duration::from_secs(2);

/// Whether a call was refused only because another attempt at it goes on in its place.
pub fn is_superseded(refusal: &Refusal) -> bool {
    matches!(refusal, Refusal::Other(text) if text == SUPERSEDED)
}

impl Session {
    /// `client` will never retry the calls whose sequence number `is_settled`, so what was kept for
    /// their retries can go. This comes just before each call of a client that acknowledges.
    pub fn on_acknowledged(&mut self, client: ClientId, is_settled: impl Fn(u64) -> bool) {
        self.writes.acknowledge(client, &is_settled);
        self.readers.acknowledge(client, is_settled);
    }

    /// A client asks for something. The call gets one reply, unless it is cancelled.
    pub fn on_call(&mut self, now: Moment, caller: Caller, call: SessionCall) {
        self.now = now;
        self.writes.note_call(&caller);
        self.readers.note_role(&caller);
        if !matches!(call, SessionCall::Describe) {
            self.waits.note_call(now);
        }
        // Each `cleatctl wait` is a new client, to which all that a watcher has printed is new.
        if let SessionCall::Wait(wait) | SessionCall::WaitAmongMany(wait) = &call
            && wait.until == Until::Output
            && caller.role == Role::Person
        {
            self.readers.skip_earlier_output(&caller, self.commands.transcript());
        }
        if !call.describes() {
            self.readers.note_call(&caller, call.is_work(), self.commands.transcript());
        }
        if !matches!(call, SessionCall::Run(_)) {
            self.end_prompt_delay();
        }
        if self.supersede(&caller) {
            self.admit(caller, call);
        }
        self.advance(now, None);
    }

    /// A caller no longer waits. What it started goes on, unless that was to end with the call.
    pub fn on_cancel(&mut self, now: Moment, call: CallId) {
        self.now = now;
        let doomed = self.waits.command_that_ends_with(call);
        self.remove_call(call);
        if doomed.is_some() && doomed == self.current_command() {
            self.stop_command(true);
        }
        self.advance(now, None);
    }

    /// [`Effect::Search`] is done. If the pattern matched, `found` is where in the command's text
    /// the match ends.
    pub fn on_searched(&mut self, now: Moment, call: CallId, found: Option<Bookmark>) {
        self.note_search(now, call, found.is_some(), |search| search.on_searched(found));
    }

    /// [`Effect::SearchScreen`] is done.
    pub fn on_screen_searched(&mut self, now: Moment, call: CallId, is_match: bool) {
        self.waits.on_screen_searched(call, is_match);
        self.advance(now, None);
    }

    /// The port of [`Effect::AwaitPort`] is open.
    pub fn on_matched(&mut self, now: Moment, call: CallId) {
        self.note_search(now, call, true, SearchState::note_match);
    }

    /// A call that waits for many sessions is to give this one's result. Says whether it will: what
    /// it had to say may have gone to another call meanwhile.
    pub fn on_chosen(&mut self, now: Moment, call: CallId) -> bool {
        self.advance(now, None);
        let is_chosen = self.waits.choose(call, now);
        self.advance(now, None);
        is_chosen
    }

    /// Adds a notice for every client.
    pub fn notify(&mut self, notice: String) {
        self.readers.notify(notice);
    }

    /// Has `heir` carry on reading where `predecessor` stopped.
    pub fn inherit(&mut self, heir: ClientId, predecessor: ClientId) {
        self.readers.inherit(heir, predecessor);
    }

    /// `client` has been given an [`Effect::Announce`] with another session's result.
    pub fn note_heard(&mut self, client: ClientId) {
        self.readers.note_heard(client);
    }

    /// Refuses the writes that wait for their turn.
    pub fn refuse_turns(&mut self, reason: impl Into<Refusal>) {
        let calls = self.queue.remove_all();
        self.refuse(calls, reason);
    }

    /// Leaves only one attempt at a call, and says whether that is `caller`'s. Another may still be
    /// here, if its connection has not been seen to end.
    fn supersede(&mut self, caller: &Caller) -> bool {
        let mut open = self.queue.callers().chain(self.waits.callers());
        let other = open.find(|other| other.is_same_call(caller)).map(|other| other.call);
        drop(open);
        let Some(other) = other else { return true };
        let loser = if caller.first_made.is_some() { other } else { caller.call };
        self.remove_call(loser);
        self.refuse([loser], SUPERSEDED);
        loser == other
    }

    fn admit(&mut self, caller: Caller, call: SessionCall) {
        let (now, view, transcript) = (self.now, self.view(None), self.commands.transcript());
        let after = |timeout: Timeout| Some(now + timeout.duration());
        let (timeout, goal) = match call {
            SessionCall::Run(run) => return self.enqueue(caller, Write::Command(run)),
            SessionCall::RunProgram(run) => match self.run_program(&caller, &run) {
                Ok(goal) => (run.wait_limit().and_then(after), goal),
                Err(reason) => return self.refuse([caller.call], reason),
            },
            SessionCall::Settle(timeout) if self.is_starting() => (after(timeout), Goal::Settled),
            SessionCall::Settle(_) => (Some(now + LONG_LOOK), Goal::Settled),
            SessionCall::SendKeys(keys) => return self.enqueue(caller, Write::Keys(keys)),
            SessionCall::Interrupt(interrupt) => {
                let command = match self.writes.find(&caller) {
                    Some(Done::Refused(reason)) => return self.refuse([caller.call], reason),
                    Some(done) => done.command(),
                    None => self.interrupt(&caller, interrupt.force),
                };
                // Each `cleatctl interrupt` is a new client. With nothing to stop, it would be told
                // how the last command was stopped, and take that for its own doing.
                if let (None, Role::Person, Some(last)) = (command, caller.role, view.last_ended) {
                    self.readers.skip_details(&caller, last, self.commands.transcript());
                }
                (None, Goal::Recovery { command, max_chars: interrupt.max_chars })
            }
            SessionCall::ReadNew(timeout, max_chars) => {
                (after(timeout), Goal::output(max_chars, &view))
            }
            SessionCall::Wait(wait) => {
                let latest = transcript.find(None).ok().map(|entry| entry.id);
                let position = self.readers.position(caller.client, transcript);
                (
                    after(wait.timeout),
                    Goal::Command(CommandWait::any(&wait, &view, latest, position).by(caller.role)),
                )
            }
            SessionCall::WaitAmongMany(wait) => {
                let latest = transcript.find(None).ok().map(|entry| entry.id);
                let position = self.readers.position(caller.client, transcript);
                let owed = self.readers.note_wait(caller.client, view.current());
                let wait = CommandWait::among_many(&wait, &view, owed, latest, position);
                (None, Goal::Contest(wait.by(caller.role), None))
            }
            SessionCall::Log(id, follow) => match transcript.find(id) {
                Ok(entry) => ((!follow).then_some(now), Goal::log(entry.id)),
                Err(reason) => return self.refuse([caller.call], reason),
            },
            SessionCall::ReadStored(page) => (Some(now), Goal::Look(Subject::Stored(page))),
            SessionCall::Describe => (Some(now), Goal::Look(Subject::Description)),
            SessionCall::ReadScreen(format, scrollback) => {
                let patience =
                    if self.is_starting() || view.is_mid_update { LONG_LOOK } else { SHORT_LOOK };
                (Some(now + patience), Goal::Look(Subject::Screen(format, scrollback)))
            }
            SessionCall::Started(timeout) => {
                self.ensure_shell();
                (after(timeout), Goal::Start { drawing_since: None })
            }
        };
        self.add_waiter(caller, timeout, goal);
    }

    /// Queues a write. The retry of one that was done only waits for its result.
    fn enqueue(&mut self, caller: Caller, write: Write) {
        let timeout = write.timeout().map(|timeout| self.now + timeout.duration());
        let Some(done) = self.writes.find(&caller) else {
            // Two stages of one pipeline would wait for each other, and for ever.
            if matches!(&write, Write::Command(run) if run.is_relayed() || run.stdin)
                && self.waits.blocked().commands
            {
                self.emit(Effect::Queued(caller.call));
            }
            return self.queue.push(Turn::new(caller, timeout, write));
        };
        if matches!((&write, &done), (Write::Keys(_), Done::Sent { may_be_lost: true, .. })) {
            self.readers.notify_call(self.now, &caller, KEYS_MAY_BE_LOST);
        }
        match write.resume(&done, &self.view(None), &self.commands) {
            Ok(goal) => self.add_waiter(caller, timeout, goal),
            Err(reason) => self.refuse([caller.call], reason),
        }
    }

    pub(super) fn add_waiter(&mut self, caller: Caller, timeout: Option<Moment>, goal: Goal) {
        let receipt = self.readers.receipt(&caller);
        let own_outcome = self.writes.find(&caller).and_then(Done::into_outcome);
        let recalled = Recalled {
            outcome: own_outcome.or_else(|| receipt?.outcome.clone()),
            has_matched: receipt.is_some_and(|receipt| receipt.has_matched),
        };
        self.waits.add(caller, timeout, goal, recalled, self.readers.progress(caller.client));
    }

    /// Takes a call out, and types ahead any keys that it has left.
    fn remove_call(&mut self, call: CallId) -> Option<Finished> {
        self.queue.remove(call);
        self.type_remaining_keys(call);
        self.waits.remove(call)
    }

    fn note_search(
        &mut self,
        now: Moment,
        call: CallId,
        is_match: bool,
        note: impl FnOnce(&mut SearchState),
    ) {
        if let Some((search, id)) = self.waits.search_of(call) {
            note(search);
            // A server that has come up is left running, whatever its timeout was to do.
            if is_match && self.running_command() == Some(id) {
                self.ladder.set_timeout(None);
            }
        }
        self.advance(now, None);
    }

    pub(super) fn answer_ready_calls(&mut self, probe: Probed) {
        let mut is_first = true;
        while !self.waits.is_empty() {
            let view = &self.view(probe);
            let context = Context {
                view,
                commands: &self.commands,
                readers: &self.readers,
                screen: &self.screen,
            };
            if std::mem::take(&mut is_first) {
                self.effects.extend(self.waits.update(&context));
            }
            match (self.waits.ready(&context), view.state()) {
                (None, _) => return,
                (Some(_), None) => return self.request_probe(),
                (Some(Ready { takes_command_back: true, .. }), Some(state)) => {
                    self.abandon_pending(&format!(
                        "Nothing ran: the shell has not reached its prompt (state: {state}). \
                         Answer it with send_keys or wait, then try again. The screen shows:\n{}",
                        self.screen.text()
                    ));
                }
                (Some(Ready { call, .. }), Some(state)) => self.reply(call, state, view),
            }
        }
    }

    fn reply(&mut self, call: CallId, state: State, probed: &View) {
        let Some(finished) = self.remove_call(call) else { return };
        let Finished { caller, subject, matched, recalled, since, timeout } = finished;
        if !matches!(subject, Subject::Description) {
            self.tell_of_stop(probed);
            if caller.role == Role::Agent {
                self.reset_alarm();
            }
        }
        let matched = matched.map(|matched| self.use_up_match(&caller, matched));
        let reporter = Reporter {
            view: &self.view(None),
            state,
            commands: &self.commands,
            screen: &self.screen,
            opener: self.nesting.opener(),
            attach_command: &self.setup.attach_command,
            recalled,
        };
        let result = if matches!(subject, Subject::Description) {
            Ok(reporter.describe(self.shell.directory(), self.current().map(|(_, brief)| brief)))
        } else {
            self.queue.set_resumed(false);
            let mut reading = self.readers.begin_reply(&caller, self.commands.transcript());
            reading.since = since;
            let context = Context {
                view: reporter.view,
                commands: &self.commands,
                readers: &self.readers,
                screen: &self.screen,
            };
            let asking = reporter.view.current().filter(|_| state != State::Running);
            reading.note_request(asking.map(|id| (id, context.end_of_request())));
            let result = reporter.answer(subject, matched, &mut reading);
            self.readers.end_reply(self.now, reading);
            result
        };
        let has_timed_out = timeout.is_some_and(|timeout| timeout <= self.now)
            && matched != Some(true)
            && matches!(state, State::Running | State::PossiblyAwaitingInput);
        self.emit(Effect::Reply(call, result.map(|answer| Answer { has_timed_out, ..answer })));
    }

    /// Has the client's next search go on after a match, and says whether there is one.
    fn use_up_match(&mut self, caller: &Caller, Match { is_found, end, is_stale }: Match) -> bool {
        if is_found {
            self.readers.note_match(self.now, caller, end);
        }
        if is_stale {
            self.readers.notify_call(self.now, caller, STALE_MATCH);
        }
        is_found
    }

    pub(super) fn refuse(
        &mut self,
        calls: impl IntoIterator<Item = CallId>,
        reason: impl Into<Refusal>,
    ) {
        let reason = reason.into();
        self.effects.extend(calls.into_iter().map(|call| Effect::Reply(call, Err(reason.clone()))));
    }

    /// Refuses every call, and drops what they have asked for.
    pub(super) fn refuse_all(&mut self, reason: impl Into<Refusal>) {
        let reason = reason.into();
        let calls = [self.queue.remove_all(), self.waits.remove_all(None)].concat();
        self.refuse(calls, reason.clone());
        self.abandon_pending(&reason.to_string());
        self.ladder.stop();
    }
}
