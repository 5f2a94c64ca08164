//! One session's part in a wait for many.
//!
//! Such a call does not return by itself. It reports how the session stands, and uses nothing up
//! until the runtime chooses it from among all the sessions.

use super::Context;
use super::command::CommandWait;
use crate::engine::{Caller, Moment};

/// How a session stands for a call that waits for many.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It has something that the client has not been given. The earliest comes first.
    News(Moment),
    /// It wants input, and the client has been told so.
    Asking,
    /// Its command is at work, or its jobs may bring what is waited for.
    Working,
    /// There is nothing to wait for.
    Nothing,
}

impl Standing {
    /// How `wait` stands now. `has_output` says that new text has come which ends it, and `earlier`
    /// is the standing that was last reported.
    pub(super) fn of(
        wait: &CommandWait,
        has_output: bool,
        earlier: Option<Self>,
        caller: &Caller,
        context: &Context,
    ) -> Self {
        let Context { view, commands, readers, .. } = *context;
        let news =
            || earlier.filter(|it| matches!(it, Self::News(_))).unwrap_or(Self::News(view.now));
        let is_met = wait.is_met(view, false);
        match wait.id {
            // This is a retry, whose first attempt took this session's result.
            _ if readers.receipt(caller).is_some() => Self::News(Moment::default()),
            _ if has_output || is_met && wait.has_matched() => news(),
            _ if wait.waits_for_person(view) => Self::Working,
            Some(id) if view.is_current(id) && is_met => {
                let request = (id, context.end_of_request());
                let is_known = readers.known_request(caller.client) == Some(request);
                if is_known { Self::Asking } else { news() }
            }
            // Only a probe can tell whether the command still wants input.
            Some(id) if view.is_current(id) && view.probe.is_none() => {
                earlier.unwrap_or(Self::Working)
            }
            _ if !is_met && (wait.id.is_some() || wait.waits_for_jobs(view)) => Self::Working,
            Some(id)
                if readers.left_running(caller.client) == Some(id)
                    && commands.has_ended_recently(id) =>
            {
                Self::News(commands.last_change())
            }
            _ => Self::Nothing,
        }
    }
}

impl Context<'_> {
    /// What tells one request for input from the next: where the log ends. A full-screen program
    /// can draw all the time, and so makes only one.
    pub fn end_of_request(&self) -> u64 {
        if self.view.in_alternate_screen { 0 } else { self.commands.transcript().end() }
    }
}
