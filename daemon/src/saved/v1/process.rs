//! How a session's shell or program is started, and the descriptors of one that runs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::RawFd;

use cleat_proto::Size;
use cleat_shell_integration::Shell;
use serde::{Deserialize, Serialize};

use crate::saved::Bytes;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchSpec<'a> {
    pub shell: Option<Shell>,
    pub directory: Bytes<'a>,
    pub size: Size,
    pub program: Bytes<'a>,
    pub words: Cow<'a, [OsString]>,
    pub skips_rc: bool,
    pub environment: Cow<'a, BTreeMap<OsString, OsString>>,
    pub umask: u32,
    /// Empty if there is none.
    pub agent: Bytes<'a>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ShellProcess<'a> {
    pub pty: Pty<'a>,
    pub channel: Channel<'a>,
    pub signalled: Vec<i32>,
    pub is_exact: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Pty<'a> {
    pub master: RawFd,
    pub slave: RawFd,
    pub leader: i32,
    pub unwritten: Bytes<'a>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Channel<'a> {
    /// The command file, the reply pipe and the exports pipe.
    pub files: [RawFd; 3],
    pub unsent: Bytes<'a>,
    pub received: Bytes<'a>,
}
