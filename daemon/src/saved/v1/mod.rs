//! Format 1, as release 0.1 wrote it. **Nothing here may change**: the name of each field and
//! variant is in the records of daemons that are running now.
//!
//! The types only spell the format out. The live types that they are restored into say what each
//! field means.

mod history;
mod process;
mod root;
mod session;

use std::borrow::Cow;
use std::ffi::OsStr;

use cleat_proto::Size;
use serde::{Deserialize, Serialize};

pub use self::history::*;
pub use self::process::*;
pub use self::root::*;
pub use self::session::*;
use super::Bytes;

/// A reading of the monotonic clock, in nanoseconds.
pub type Nanoseconds = u64;

/// A session's launch settings and exported variables, saved only when they change.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionSpec<'a> {
    pub recipe: LaunchSpec<'a>,
    pub asked_shell: Option<Cow<'a, str>>,
    pub exports: Bytes<'a>,
}

/// The state of a session that changes with every command.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint<'a> {
    pub session: Session<'a>,
    pub history: History,
    pub shell: Option<ShellProcess<'a>>,
    pub former_shells: Vec<i32>,
    pub own_size: Size,
    pub watch_root: Option<Cow<'a, OsStr>>,
    /// The round of the replay buffer whose output is already in this checkpoint.
    pub round: u64,
}

/// The escape codes that redraw the screen as it was at an offset in the log.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Screen<'a> {
    pub offset: u64,
    pub bytes: Bytes<'a>,
}
