//! The records of a session's parts. Where a shape has not changed, it is the one from format 1.

use std::borrow::Cow;

use cleat_proto::{ClientId, Role, Size};
use cleat_shell_integration::Shell;
use serde::{Deserialize, Serialize};

use super::{Framer, Recent, Transcript};
use crate::saved::Bytes;
use crate::saved::v1::Nanoseconds;
pub use crate::saved::v1::{
    Aside, Exit, Ladder as Climb, Launchers, Nest as NestedShell, Pace, Pending, Phase, Rung,
    Scanner, ScannerState, Setup, Stage, Typing,
};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ShellState<'a> {
    pub kind: Shell,
    pub phase: Phase,
    pub directory: Bytes<'a>,
    pub has_jobs: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Decoder<'a> {
    pub scanners: Vec<Scanner<'a>>,
    pub framer: Framer<'a>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Pipes<'a> {
    pub are_wanted: bool,
    pub are_in_use: bool,
    pub framers: [Framer<'a>; 2],
    /// The status, the pipeline's statuses, whether there are jobs, and the directory.
    pub held_end: Option<(i32, Cow<'a, [i32]>, bool, Bytes<'a>)>,
    pub is_drain_awaited: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ScreenState<'a> {
    pub size: Size,
    pub held: Bytes<'a>,
    #[serde(default)]
    pub modes: Cow<'a, str>,
}

/// The terminal driver's flags and special characters, and whether changes are to be undone.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeptSettings(pub Option<([u64; 4], [u8; 16])>, pub bool);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Commands<'a> {
    pub running: Option<Command<'a>>,
    pub recent: Vec<Recent<'a>>,
    pub next_id: u64,
    pub last_status: i32,
    pub last_end: Nanoseconds,
    pub transcript: Transcript,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_failed_start: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Command<'a> {
    pub id: u64,
    pub brief: Cow<'a, str>,
    pub by: Role,
    pub started: Nanoseconds,
    pub directory: Bytes<'a>,
    pub inside: Option<Cow<'a, str>>,
    pub keeps_input: bool,
    pub output_ended: bool,
    pub forged_marks: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_signalled: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub expects_keys: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct InputLine<'a> {
    pub typing: Typing<'a>,
    pub typist: Role,
    pub aside: Aside<'a>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Ladder {
    pub climb: Option<Climb>,
    pub timeout: Option<Nanoseconds>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Nesting<'a> {
    pub shells: Vec<NestedShell<'a>>,
    pub candidate: Option<Candidate<'a>>,
    pub delivery: Option<Delivery<'a>>,
    pub test_failed: bool,
    pub has_new_output: bool,
    pub prompt_owner: Option<u32>,
    pub awareness: Awareness<'a>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub local: LocalShells,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: Fallback<'a>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LocalShells {
    /// One for each of the nested shells.
    pub instances: Vec<Option<u64>>,
    pub first_prompt: Option<(u64, Option<char>)>,
    pub adopting: Option<Shell>,
    pub adopted: Option<u64>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fallback<'a> {
    pub inside: Option<Cow<'a, str>>,
    pub skips_files: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate<'a> {
    pub brief: Cow<'a, str>,
    pub ends_in_launcher: bool,
    pub ends_in_exec: bool,
    pub has_opened_shell: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery<'a> {
    pub lines: Vec<Bytes<'a>>,
    pub size: Size,
    pub is_entry: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Awareness<'a> {
    pub last_writer: Option<ClientId>,
    pub starter: Option<ClientId>,
    pub leaver: Option<(ClientId, Exit)>,
    pub insiders: Cow<'a, [ClientId]>,
    pub loss: Cow<'a, str>,
    pub is_loss_open: bool,
    pub unaware: Cow<'a, [ClientId]>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct WriteQueue {
    pub is_resumed: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Waits {
    pub last_call: Nanoseconds,
}
