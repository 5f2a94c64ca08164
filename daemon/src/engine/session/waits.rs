//! When each kind of call returns.

use std::time::Duration;

use cleat_proto::{MaxChars, Page, ScreenFormat, Size, State, Wait};

use super::keys::Keying;
use super::search::Sought;
use super::{Phase, Session};
use crate::engine::outcome::Outcome;
use crate::engine::text::{Digest, Renderer};
use crate::engine::write_log::Done;
use crate::engine::{Caller, Effect, Entry, Moment, ProbeResult};

/// `read_output` returns once output has paused for this long, or has flowed for `LONGEST_BURST`.
const PAUSE: Duration = Duration::from_millis(50);
const LONGEST_BURST: Duration = Duration::from_millis(500);

/// A program that never comes to rest gets this long to draw.
pub const DRAWING_TIME: Duration = Duration::from_millis(500);

/// A new program that has printed something has drawn its screen once it pauses for this long.
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// A synchronized update that takes longer than this has been abandoned.
const LONGEST_UPDATE: Duration = Duration::from_secs(3);

/// A call that has not returned.
pub struct Waiter {
    pub caller: Caller,
    deadline: Option<Moment>,
    pub goal: Goal,
    /// For a retry: the end that its first attempt reported, or would have.
    pub recalled: Option<Outcome>,
}

/// What a call waits for.
pub enum Goal {
    /// A command's end, or its need for attention.
    Command {
        id: Option<u64>,
        max_chars: MaxChars,
        /// Set if this call started the command.
        own: Option<Box<Own>>,
        full_screen_since: Option<Moment>,
        /// Whether a need for input ends the wait.
        is_attentive: bool,
        sought: Option<Sought>,
    },
    /// A command's end, with its output reported as it grows.
    Stream { id: u64, is_own: bool, sent: Option<u64>, told: bool },
    /// Some output, or the end of `command`.
    Output { max_chars: MaxChars, first_seen: Option<Moment>, command: Option<u64> },
    /// The program's taking of some keys.
    Keys(Box<Keying>),
    /// A new shell's prompt, or a new program's first screen.
    Started { drawing_since: Option<Moment> },
    /// The end of a recovery.
    Recovery { command: Option<u64> },
    /// Only the present state.
    Look(Look),
}

/// What the call that started a command adds to waiting for it.
pub struct Own {
    /// Renders the output as it arrives, so that nothing is left to do at the end.
    /// A retry has missed the start, and reads the log instead.
    pub capture: Option<Renderer<Digest>>,
    pub exact: bool,
    recover: bool,
}

/// The calls that change nothing and wait for nothing.
pub enum Look {
    /// The screen, after this many earlier rows.
    Screen(ScreenFormat, u32),
    Stored(Page),
    Describe,
}

impl Goal {
    pub fn command(id: Option<u64>, wait: &Wait) -> Self {
        let sought = Sought::of(wait);
        let is_attentive = sought.is_none() && !wait.until_exit;
        Self::Command {
            id,
            max_chars: wait.max_chars,
            own: None,
            full_screen_since: None,
            is_attentive,
            sought,
        }
    }

    pub fn run(id: u64, wait: &Wait, exact: bool, recover: bool, size: Option<Size>) -> Self {
        let mut goal = Self::command(Some(id), wait);
        if let Self::Command { own, .. } = &mut goal {
            let capture =
                size.map(|size| Renderer::new(Digest::new(wait.max_chars.get()), size.cols.get()));
            *own = Some(Box::new(Own { capture, exact, recover }));
        }
        goal
    }

    /// Whether every other write waits for this call.
    pub fn holds_turn(&self) -> bool {
        matches!(self, Self::Keys(_) | Self::Command { own: Some(_), .. })
    }

    /// Whether the call has keys left to type.
    pub fn is_typing(&self) -> bool {
        matches!(self, Self::Keys(keying) if keying.has_more())
    }

    /// Whether a command that comes now should queue, and not be refused.
    pub fn attends_command(&self) -> bool {
        match self {
            Self::Command { sought, .. } => {
                !sought.as_ref().is_some_and(|sought| sought.outlasts_command)
            }
            Self::Stream { is_own, .. } => *is_own,
            _ => false,
        }
    }

    /// The command that this call started.
    pub fn started(&self) -> Option<u64> {
        match self {
            Self::Command { id, own: Some(_), .. } => *id,
            Self::Stream { id, is_own: true, .. } => Some(*id),
            _ => None,
        }
    }

    /// Whether the timeout starts a recovery, which the call then waits out.
    fn recovers(&self) -> bool {
        matches!(self, Self::Stream { is_own: true, .. })
            || matches!(self, Self::Command { own: Some(own), .. } if own.recover)
    }
}

impl Session {
    /// Adds a call. If it is a retry, it goes on from what its earlier attempts got.
    pub(super) fn add_waiter(&mut self, caller: Caller, deadline: Option<Moment>, mut goal: Goal) {
        let receipt = self.readers.receipt(&caller);
        let recalled = self.writes.find(&caller).and_then(Done::into_outcome);
        let recalled = recalled.or_else(|| receipt?.outcome.clone());
        if let (Goal::Command { id, .. } | Goal::Output { command: id, .. }, Some(outcome)) =
            (&mut goal, &recalled)
        {
            *id = Some(outcome.entry.id);
        }
        if let Goal::Command { sought: Some(sought), .. } = &mut goal {
            sought.matched = receipt.is_some_and(|receipt| receipt.has_matched);
        }
        self.waiters.push(Waiter { caller, deadline, goal, recalled });
    }

    /// Where the output of command `id` is, once it has started.
    pub(super) fn entry(&self, id: u64, recalled: Option<&Outcome>) -> Option<Entry> {
        let recalled = recalled.map(|outcome| &outcome.entry).filter(|entry| entry.id == id);
        recalled.or_else(|| self.transcript.entry(id)).cloned()
    }

    /// What `wait_for` waits for. At the prompt, that can be a server that the last command left.
    pub(super) fn wait_goal(&self, wait: &Wait) -> Goal {
        let current = self.current().map(|(id, _)| id);
        let latest = self.transcript.entries().last().map(|entry| entry.id);
        let mut goal = Goal::command(current, wait);
        if let Goal::Command { id: id @ None, sought: Some(sought), .. } = &mut goal {
            *id = latest;
            sought.outlasts_command = wait.port.is_some() || self.has_jobs;
        }
        goal
    }

    /// Whether the screen holds part of a frame.
    pub(super) fn is_mid_update(&self) -> bool {
        self.running.is_some()
            && self.update_began.is_some_and(|began| self.now < began + LONGEST_UPDATE)
    }

    /// Gives the running command's output to the call that started it.
    pub(super) fn capture(&mut self, bytes: &[u8]) {
        let running = self.running.as_ref().map(|command| command.id);
        for waiter in &mut self.waiters {
            if let Goal::Command { id, own: Some(own), .. } = &mut waiter.goal
                && *id == running
                && let Some(capture) = &mut own.capture
            {
                capture.feed(bytes);
            }
        }
    }

    /// Drops the pending command, and refuses the call that waits for it.
    pub(super) fn abandon_pending(&mut self, reason: &str) {
        let Some(id) = self.pending.as_ref().map(|pending| pending.id) else { return };
        self.drop_pending(reason);
        let waiters: Vec<_> =
            self.waiters.extract_if(.., |waiter| waiter.goal.started() == Some(id)).collect();
        for waiter in waiters {
            self.refuse(waiter.caller.call, reason);
        }
    }

    pub(super) fn is_current(&self, id: u64) -> bool {
        self.running.as_ref().is_some_and(|command| command.id == id)
            || self.pending.as_ref().is_some_and(|pending| pending.id == id)
    }

    /// Whether a command is over, and any recovery with it.
    fn is_over(&self, id: u64) -> bool {
        !self.is_current(id) && (self.ladder.is_none() || self.running.is_some())
    }

    /// When time alone may end the wait.
    pub(super) fn wakes_at(&self, waiter: &Waiter) -> Option<Moment> {
        match waiter.goal {
            Goal::Output { first_seen: Some(first), .. } => {
                let pause_ends = self.now - self.pace.quiet(self.now) + PAUSE;
                waiter.deadline.map(|deadline| deadline.min(pause_ends).min(first + LONGEST_BURST))
            }
            _ if waiter.goal.recovers() && !self.can_take_back(&waiter.goal) => None,
            _ => waiter.deadline,
        }
    }

    /// Whether the call's command can still be kept from running.
    fn can_take_back(&self, goal: &Goal) -> bool {
        self.pending.as_ref().is_some_and(|pending| Some(pending.id) == goal.started())
            && !self.key_is_sent()
    }

    pub(super) fn resolve_waiters(&mut self, facts: Option<&ProbeResult>) {
        let mut waiters = std::mem::take(&mut self.waiters);
        let mut index = 0;
        while let Some(waiter) = waiters.get_mut(index) {
            if !self.is_met(waiter, facts) {
                index += 1;
            } else if let Some(state) = self.require_state(facts) {
                let Waiter { caller, goal, recalled, .. } = waiters.remove(index);
                if goal.recovers() && self.can_take_back(&goal) {
                    let reason = format!(
                        "Nothing ran: the shell has not reached its prompt (state: {state}). \
                         Answer it with send_keys or wait, then try again. The screen shows:\n{}",
                        self.terminal.text()
                    );
                    self.drop_pending(&reason);
                    self.refuse(caller.call, reason);
                } else {
                    self.reply(caller, goal, recalled, state);
                }
            } else {
                index += 1;
            }
        }
        self.waiters = waiters;
    }

    fn is_met(&mut self, waiter: &mut Waiter, facts: Option<&ProbeResult>) -> bool {
        let now = self.now;
        match &mut waiter.goal {
            Goal::Output { first_seen: first_seen @ None, .. } => {
                *first_seen =
                    self.readers.has_output(&waiter.caller, &self.transcript).then_some(now);
            }
            Goal::Command { id: Some(id), sought: Some(sought), .. } => {
                if let Some(entry) = self.entry(*id, waiter.recalled.as_ref()) {
                    self.seek(&waiter.caller, &entry, sought);
                }
            }
            Goal::Stream { id, sent, .. } => {
                if let Some(entry) = self.entry(*id, waiter.recalled.as_ref())
                    && sent.replace(entry.range.end) != Some(entry.range.end)
                {
                    self.effects.push_back(Effect::Stream(waiter.caller.call, entry.range));
                }
            }
            _ => {}
        }
        let timed_out = self.wakes_at(waiter).is_some_and(|at| at <= now);
        let (quiet, is_whole) = (self.pace.quiet(now), !self.is_mid_update());
        let settled = is_whole && facts.is_some_and(|facts| facts.settled(quiet));
        let state = self.state(facts).filter(|_| self.ladder.is_none());
        let is_blocked = settled
            && match state {
                Some(State::Tui) => true,
                Some(State::Idle | State::Running | State::Exited) | None => false,
                Some(_) => facts.is_some_and(ProbeResult::wants_input),
            }
            && !self.is_entering(facts);
        let waits_out_recovery = waiter.goal.recovers() && !self.can_take_back(&waiter.goal);

        timed_out
            || match &mut waiter.goal {
                Goal::Command { id: None, is_attentive, .. } => {
                    matches!(state, Some(State::Idle | State::Exited))
                        || *is_attentive && is_blocked
                }
                Goal::Command { id: Some(id), sought: Some(sought), .. } => {
                    sought.matched && self.ladder.is_none()
                        || self.is_over(*id) && !sought.is_searching() && !sought.outlasts_command
                }
                Goal::Command { id: Some(id), full_screen_since, is_attentive, .. } => {
                    let full_screen = self.terminal.in_alternate_screen();
                    *full_screen_since = full_screen.then(|| full_screen_since.unwrap_or(now));
                    let has_drawn = is_whole
                        && full_screen_since.is_some_and(|since| now >= since + DRAWING_TIME);
                    self.is_over(*id)
                        || *is_attentive && !waits_out_recovery && (is_blocked || has_drawn)
                }
                Goal::Stream { id, told, .. } => {
                    let call = waiter.caller.call;
                    if is_blocked && !std::mem::replace(told, true) {
                        self.effects.push_back(Effect::Tell(
                            call,
                            "The terminal is waiting for input.".into(),
                        ));
                    }
                    self.is_over(*id)
                }
                Goal::Output { command: Some(id), .. } => self.is_over(*id),
                Goal::Output { .. } => {
                    self.phase == Phase::Exited || self.has_unreported_end(&waiter.caller)
                }
                Goal::Keys(keying) => self.has_taken(keying, state, facts),
                Goal::Started { drawing_since } => match self.phase {
                    Phase::Busy => {
                        let is_blank = self.terminal.text().is_empty();
                        *drawing_since = (!is_blank).then(|| drawing_since.unwrap_or(now));
                        let has_drawn = drawing_since.is_some_and(|since| {
                            quiet >= FIRST_PAUSE || now >= since + DRAWING_TIME
                        });
                        // A program in raw mode may look for keys before it has drawn anything.
                        let may_draw = is_blank
                            && quiet < FIRST_PAUSE
                            && facts.is_some_and(|facts| !facts.canonical);
                        is_whole && has_drawn || is_blocked && !may_draw
                    }
                    Phase::Prompt { drawn, .. } => drawn,
                    Phase::Starting | Phase::Hooks => is_blocked,
                    Phase::Absent | Phase::Exited => true,
                },
                Goal::Recovery { .. } => self.ladder.is_none(),
                Goal::Look(_) => match self.phase {
                    Phase::Prompt { drawn, .. } => drawn || settled,
                    Phase::Starting | Phase::Hooks => settled,
                    Phase::Busy => is_whole,
                    Phase::Absent | Phase::Exited => true,
                },
            }
    }
}
