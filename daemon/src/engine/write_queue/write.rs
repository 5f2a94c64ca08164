//! The calls that write to the terminal, and what each waits for once it has.

use std::time::Duration;

use cleat_proto::v2::Run;
use cleat_proto::{CommandText, Size, Timeout};

use crate::engine::commands::Commands;
use crate::engine::keys::{KeyProgress, Keystrokes};
use crate::engine::view::View;
use crate::engine::waits::{CommandWait, Goal};
use crate::engine::write_log::{Done, MAY_BE_DONE};

#[derive(Debug)]
pub enum Write {
    Command(CommandCall),
    Keys(Keystrokes),
}

/// A call that gives a command.
#[derive(Debug)]
pub enum CommandCall {
    Run(Run),
    /// It streams the output, and the timeout stops the command.
    Stream(CommandText, Option<Timeout>),
}

impl CommandCall {
    /// What the call waits for, having given command `id`. Only a retry has no terminal `size`.
    pub fn goal(&self, id: u64, size: Option<Size>) -> Goal {
        match self {
            Self::Run(run) => Goal::Command(CommandWait::own(id, run, size)),
            Self::Stream(..) => Goal::stream(id, true),
        }
    }

    /// The command's text, and how long it may run before a recovery stops it.
    pub fn into_command(self) -> (String, Option<Duration>) {
        let (recover_after, text) = match self {
            Self::Run(run) => (run.recover_after(), run.command),
            Self::Stream(text, timeout) => (timeout, text),
        };
        (text.into(), recover_after.map(Timeout::duration))
    }
}

impl Write {
    pub fn timeout(&self) -> Option<Timeout> {
        match self {
            Self::Command(CommandCall::Run(run)) => Some(run.timeout),
            Self::Command(CommandCall::Stream(_, timeout)) => *timeout,
            Self::Keys(keys) => Some(keys.timeout),
        }
    }

    pub fn is_ctrl_c(&self) -> bool {
        matches!(self, Self::Keys(keys) if keys.is_only_ctrl_c())
    }

    /// What a retry waits for, if the write is `done` already, or else its refusal.
    pub fn resume(&self, done: &Done, view: &View, commands: &Commands) -> Result<Goal, String> {
        let has_result = |id| {
            matches!(done, Done::Ended(_))
                || view.is_current(id)
                || commands.entry(id, None).is_some()
        };
        match (self, done, done.command()) {
            (_, Done::Refused(reason), _) => Err(reason.clone()),
            (Self::Keys(keys), _, Some(id)) => {
                Ok(Goal::Keys(KeyProgress::typed(keys, id, view).into()))
            }
            (Self::Command(call), _, Some(id)) if has_result(id) => Ok(call.goal(id, None)),
            _ => Err(MAY_BE_DONE.into()),
        }
    }
}
