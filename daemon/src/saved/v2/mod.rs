//! Format 2, which this release writes. A record that has not changed is the one from [`v1`].

mod history;
mod root;
mod session;
mod spec;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::fd::RawFd;

use cleat_proto::Size;
use cleat_shell_integration::Shell;
use serde::{Deserialize, Serialize};

pub use self::history::*;
pub use self::root::*;
pub use self::session::*;
pub use self::spec::*;
pub use super::v1::{Channel, Pty, Screen};
use super::{Record, v1};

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
    /// The descriptors of the pipes for stdout and stderr, once a command has needed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipes: Option<[RawFd; 2]>,
    /// Which of those the next round is read from, if it is not the terminal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_pipe: Option<usize>,
}

/// A session's running shell or program.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ShellProcess<'a> {
    pub pty: Pty<'a>,
    /// Most forks have none.
    pub channel: Option<Channel<'a>>,
    pub signalled: Vec<i32>,
    /// Whether the daemon did nothing more with the shell after this checkpoint.
    pub is_exact: bool,
    /// The level of the hooks that the shell was started with.
    pub hook_level: u32,
    /// The kind of shell that runs now. Without it, that is the kind that was launched.
    #[serde(default)]
    pub kind: Option<Shell>,
    /// The process that was spawned, if it is not the terminal's leader.
    pub launcher: Option<i32>,
}

impl<'a> From<v1::ShellProcess<'a>> for ShellProcess<'a> {
    fn from(v1::ShellProcess { pty, channel, signalled, is_exact }: v1::ShellProcess<'a>) -> Self {
        let channel = Some(channel);
        Self { pty, channel, signalled, is_exact, hook_level: 1, kind: None, launcher: None }
    }
}

impl<'a> From<v1::Checkpoint<'a>> for Checkpoint<'a> {
    fn from(old: v1::Checkpoint<'a>) -> Self {
        Self {
            session: session::upgrade(old.session),
            history: history::upgrade(old.history),
            shell: old.shell.map(Into::into),
            former_shells: old.former_shells,
            own_size: old.own_size,
            watch_root: old.watch_root,
            round: old.round,
            pipes: None,
            replay_pipe: None,
        }
    }
}

impl<'a> Record for Root<'a> {
    type V1 = v1::Root<'a>;
}

impl<'a> Record for SessionSpec<'a> {
    type V1 = v1::SessionSpec<'a>;
}

impl<'a> Record for Checkpoint<'a> {
    type V1 = v1::Checkpoint<'a>;
}

impl<'a> Record for Screen<'a> {
    type V1 = v1::Screen<'a>;
}
