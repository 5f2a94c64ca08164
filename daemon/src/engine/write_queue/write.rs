//! The calls that write to the terminal, and what each waits for once it has.

use cleat_proto::Timeout;
use cleat_proto::v2::Run;

use crate::engine::commands::Commands;
use crate::engine::keys::{KeyProgress, Keystrokes};
use crate::engine::view::View;
use crate::engine::waits::Goal;
use crate::engine::write_log::{Done, MAY_BE_DONE};

#[derive(Debug)]
pub enum Write {
    Command(Run),
    Keys(Keystrokes),
}

impl Write {
    pub fn timeout(&self) -> Option<Timeout> {
        match self {
            Self::Command(run) => run.wait_limit(),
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
            (Self::Command(run), _, Some(id)) if has_result(id) => Ok(Goal::own(id, run, None)),
            _ => Err(MAY_BE_DONE.into()),
        }
    }
}
