//! The calls that have not returned, and when each does.
//!
//! [`Waits::update`] lets each call's `goal` take note of what has happened. [`Waits::ready`] then
//! names a call that can return. Neither uses up any output or notice: only the reply does that.

mod command;
mod contest;
mod goal;
mod search;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use cleat_proto::Role;

pub use self::command::CommandWait;
pub use self::contest::Standing;
pub use self::goal::Goal;
pub use self::search::SearchState;
use super::commands::Commands;
use super::keys::KeyProgress;
use super::outcome::Outcome;
use super::readers::{Progress, Readers};
use super::report::Subject;
use super::screen::Screen;
use super::text::{Bookmark, LogReader};
use super::view::View;
use super::{CallId, Caller, Effect, Moment};
use crate::saved::v2 as saved;

/// What the waits can read of the session.
pub struct Context<'a> {
    pub view: &'a View,
    pub commands: &'a Commands,
    pub readers: &'a Readers,
    pub screen: &'a Screen,
}

struct Waiter {
    caller: Caller,
    timeout: Option<Moment>,
    goal: Goal,
    recalled: Option<Outcome>,
    since: Option<Progress>,
}

/// How far the earlier attempts at a call got.
#[derive(Debug, Default)]
pub struct Recalled {
    /// The end that one of them reported, or would have.
    pub outcome: Option<Outcome>,
    pub has_matched: bool,
}

/// A call that can return.
#[derive(Debug, PartialEq)]
pub struct Ready {
    pub call: CallId,
    /// Whether it is to be refused instead, and its pending command dropped.
    pub takes_command_back: bool,
}

/// A call that has stopped waiting, and what its result is to hold.
pub struct Finished {
    pub caller: Caller,
    pub subject: Subject,
    pub matched: Option<Match>,
    /// If it waited for a command: its timeout.
    pub timeout: Option<Moment>,
    pub recalled: Option<Outcome>,
    /// How far its client had got when it began to wait, if the result is to go on from there.
    pub since: Option<Progress>,
}

/// What has come of a call's pattern or port.
#[derive(Debug, Default)]
pub struct Match {
    pub is_found: bool,
    /// The command, and where in its text the client's next search is to start.
    pub end: Option<(u64, Bookmark)>,
    /// Whether it is only in text that the client had been given before.
    pub is_stale: bool,
}

/// Which writes must queue behind the calls that wait.
#[derive(Debug, Clone, Copy, Default)]
pub struct Blocked {
    pub keys: bool,
    pub commands: bool,
}

pub struct Waits {
    /// The oldest is first. Thousands can return at once, and they leave from the front.
    waiters: VecDeque<Waiter>,
    /// When a client or a person last asked for anything.
    last_call: Moment,
}

impl Waits {
    pub fn new(now: Moment) -> Self {
        Self { waiters: VecDeque::new(), last_call: now }
    }

    pub fn note_call(&mut self, now: Moment) {
        self.last_call = now;
    }

    pub fn last_call(&self) -> Moment {
        self.last_call
    }

    pub fn add(
        &mut self,
        caller: Caller,
        timeout: Option<Moment>,
        mut goal: Goal,
        recalled: Recalled,
        progress: Option<Progress>,
    ) {
        goal.resume(recalled.outcome.as_ref(), recalled.has_matched);
        let since = progress.filter(|_| goal.shares_output());
        self.waiters.push_back(Waiter { caller, timeout, goal, recalled: recalled.outcome, since });
    }

    pub fn remove(&mut self, call: CallId) -> Option<Finished> {
        let index = self.waiters.iter().position(|waiter| waiter.caller.call == call)?;
        let Waiter { caller, mut goal, recalled, since, timeout } = self.waiters.remove(index)?;
        let timeout = timeout.filter(|_| matches!(goal, Goal::Command(_)));
        let (matched, subject) = (goal.take_match(), goal.into_subject());
        Some(Finished { caller, timeout, matched, subject, recalled, since })
    }

    /// Removes the call that gave command `id`, or else all calls, and returns them.
    pub fn remove_all(&mut self, id: Option<u64>) -> Vec<CallId> {
        let is_removed = |waiter: &Waiter| id.is_none() || waiter.goal.own_command() == id;
        let calls = self.waiters.iter().filter(|waiter| is_removed(waiter));
        let calls = calls.map(|waiter| waiter.caller.call).collect();
        self.waiters.retain(|waiter| !is_removed(waiter));
        calls
    }

    /// Returns what the runtime is to do for the calls: search, or pass output on.
    pub fn update(&mut self, context: &Context) -> Vec<Effect> {
        let mut requests = Vec::new();
        for Waiter { caller, goal, recalled, .. } in &mut self.waiters {
            goal.update(caller, recalled.as_ref(), context, &mut requests);
        }
        requests
    }

    /// The first call that can return.
    pub fn ready(&self, context: &Context) -> Option<Ready> {
        let view = context.view;
        let Waiter { caller, goal, .. } = self.waiters.iter().find(|waiter| {
            let deadline = match waiter.goal {
                Goal::Contest(..) => waiter.timeout,
                _ => waiter.goal.deadline(waiter.timeout, view),
            };
            deadline.is_some_and(|deadline| deadline <= view.now)
                || waiter.goal.is_met(&waiter.caller, context)
        })?;
        Some(Ready { call: caller.call, takes_command_back: goal.takes_command_back(view) })
    }

    pub fn deadline(&self, view: &View) -> Option<Moment> {
        self.waiters.iter().filter_map(|waiter| waiter.goal.deadline(waiter.timeout, view)).min()
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn callers(&self) -> impl Iterator<Item = &Caller> {
        self.waiters.iter().map(|waiter| &waiter.caller)
    }

    /// Who is sure to get what the session does next. A call for many sessions may get another's.
    pub fn attendants(&self) -> impl Iterator<Item = &Caller> {
        let others = self.waiters.iter().filter(|waiter| !matches!(waiter.goal, Goal::Contest(..)));
        others.map(|waiter| &waiter.caller)
    }

    /// Has a call for many sessions return `now`, if it has something to say. Says whether it has.
    pub fn choose(&mut self, call: CallId, now: Moment) -> bool {
        let can_win = |waiter: &&mut Waiter| {
            matches!(waiter.goal, Goal::Contest(_, Some(Standing::News(_) | Standing::Asking)))
        };
        self.find_mut(call).filter(can_win).map(|waiter| waiter.timeout = Some(now)).is_some()
    }

    /// The command that is to be stopped if `call` is cancelled.
    pub fn command_that_ends_with(&self, call: CallId) -> Option<u64> {
        self.waiters.iter().find_map(|waiter| match waiter.goal {
            Goal::Stream { id, ends_with_call: true, .. } if waiter.caller.call == call => Some(id),
            _ => None,
        })
    }

    /// Who waits for the recovery in progress.
    pub fn interrupter(&self) -> Option<&Caller> {
        let waiter = self.waiters.iter().find(|it| matches!(it.goal, Goal::Recovery { .. }))?;
        Some(&waiter.caller)
    }

    pub fn blocked(&self) -> Blocked {
        let keys = self.waiters.iter().any(|waiter| waiter.goal.holds_turn());
        Blocked { keys, commands: keys || self.waiters.iter().any(|it| it.goal.attends_command()) }
    }

    /// Gives the output of command `id` to the call that gave the command.
    pub fn capture(&mut self, id: u64, bytes: &[u8]) {
        for waiter in &mut self.waiters {
            if let Goal::Command(CommandWait { id: own_id, own: Some(own), .. }) = &mut waiter.goal
                && *own_id == Some(id)
                && let Some(capture) = &mut own.capture
            {
                capture.feed(bytes);
            }
        }
    }

    /// The search of a call that waits for a command, and that command.
    pub fn search_of(&mut self, call: CallId) -> Option<(&mut SearchState, u64)> {
        match &mut self.find_mut(call)?.goal {
            Goal::Command(CommandWait { id: Some(id), search: Some(search), .. })
            | Goal::Contest(CommandWait { id: Some(id), search: Some(search), .. }, _) => {
                Some((search, *id))
            }
            _ => None,
        }
    }

    /// Notes whether the screen has matched a call's pattern.
    pub fn on_screen_searched(&mut self, call: CallId, is_match: bool) {
        if let Some(Waiter { goal: Goal::Keys(keys), .. }) = self.find_mut(call) {
            keys.on_searched(is_match);
        }
    }

    fn find_mut(&mut self, call: CallId) -> Option<&mut Waiter> {
        self.waiters.iter_mut().find(|waiter| waiter.caller.call == call)
    }

    pub fn has_keys_left(&self) -> bool {
        self.waiters.iter().any(|it| matches!(&it.goal, Goal::Keys(keys) if keys.has_more()))
    }

    /// The next key of each call whose program is ready for one, with who is behind the call.
    pub fn next_keys(&mut self, view: &View, screen: &Screen) -> Vec<(Role, Vec<u8>)> {
        let ready = self.typists().filter(|(_, keys)| keys.is_ready_for_key(view));
        ready
            .filter_map(|(caller, keys)| Some((caller.role, keys.next_key(view, screen)?)))
            .collect()
    }

    /// All the keys that are left of `call`, with who is behind it.
    pub fn remaining_keys(
        &mut self,
        call: CallId,
        view: &View,
        screen: &Screen,
    ) -> Vec<(Role, Vec<u8>)> {
        match self.find_mut(call) {
            Some(Waiter { caller, goal: Goal::Keys(keys), .. }) => {
                std::iter::from_fn(|| Some((caller.role, keys.next_key(view, screen)?))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Says whether a call that has just typed wants a probe without waiting for the timer.
    pub fn take_eager_probe(&mut self) -> bool {
        self.typists().any(|(_, keys)| keys.take_eager_probe())
    }

    fn typists(&mut self) -> impl Iterator<Item = (Caller, &mut KeyProgress)> {
        self.waiters.iter_mut().filter_map(|waiter| match &mut waiter.goal {
            Goal::Keys(keys) => Some((waiter.caller, &mut **keys)),
            _ => None,
        })
    }

    /// The calls are not saved, since their clients make them again.
    pub fn save(&self) -> saved::Waits {
        saved::Waits { last_call: self.last_call.nanoseconds() }
    }

    pub fn restore(saved: saved::Waits) -> Self {
        Self::new(Moment::from_nanoseconds(saved.last_call))
    }
}
