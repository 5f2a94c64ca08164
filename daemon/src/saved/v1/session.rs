//! The engine's state for one session.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use cleat_proto::{ClientId, Recovery, Role, Size};
use cleat_shell_integration::{Dialect, Shell};
use serde::{Deserialize, Serialize};

use super::Nanoseconds;
use crate::saved::Bytes;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Session<'a> {
    pub setup: Setup<'a>,
    pub shell: Shell,
    pub phase: Phase,
    pub directory: Bytes<'a>,
    pub has_jobs: bool,
    pub last_status: i32,
    pub ended: Nanoseconds,
    pub next_id: u64,
    pub scanners: Vec<Scanner<'a>>,
    pub framer: Framer<'a>,
    /// Only the size. The contents are in [`Screen`](super::Screen).
    pub terminal: Size,
    pub transcript: Transcript,
    pub held: Bytes<'a>,
    pub typing: Typing<'a>,
    pub aside: Aside<'a>,
    pub pending: Option<Pending<'a>>,
    pub running: Option<Command<'a>>,
    /// Only the latest two.
    pub outcomes: Vec<Outcome<'a>>,
    pub ladder: Option<Ladder>,
    pub nesting: Nesting<'a>,
    pub readers: Readers<'a>,
    pub writes: Writes<'a>,
    pub is_resumed: bool,
    pub last_call: Nanoseconds,
    pub now: Nanoseconds,
    pub pace: Pace,
    pub typist: Role,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup<'a> {
    pub directory: Bytes<'a>,
    pub size: Size,
    pub program: Option<Cow<'a, str>>,
    pub creator: Role,
    pub launchers: Launchers<'a>,
    pub attach_command: Cow<'a, str>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Launchers<'a> {
    pub configured: Cow<'a, [String]>,
    #[serde(default)]
    pub is_off: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Absent,
    Starting,
    Busy,
    Hooks,
    Prompt { editor_open: bool, drawn: bool },
    Exited,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Scanner<'a> {
    pub header: Bytes<'a>,
    pub state: ScannerState<'a>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum ScannerState<'a> {
    Outside,
    Header(Bytes<'a>),
    Fields { kind: u8, fields: Bytes<'a> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Framer<'a> {
    pub held: Bytes<'a>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub start: u64,
    pub end: u64,
    /// Only the latest. The journal has the others.
    pub entries: Vec<Entry>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: u64,
    pub range: Range<u64>,
    pub status: Option<i32>,
    pub cols: u16,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Typing<'a> {
    pub lines: u32,
    pub open: bool,
    pub offered: bool,
    pub by_person: bool,
    pub keys: Cow<'a, [u8]>,
    pub last_line: Cow<'a, [u8]>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Aside<'a> {
    pub asked: Option<Nanoseconds>,
    pub lines: Cow<'a, [(usize, Vec<u8>)]>,
    pub held: Cow<'a, [u8]>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending<'a> {
    pub id: u64,
    pub brief: Cow<'a, str>,
    pub text: Cow<'a, str>,
    pub by: Role,
    pub recover_after: Option<Duration>,
    pub stage: Stage,
    pub failures: u8,
    pub enters: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Waiting,
    ClearKeySent(Nanoseconds),
    RunKeySent(Nanoseconds),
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
    pub recover_at: Option<Nanoseconds>,
    pub ends_in_launcher: bool,
    pub opened_shell: bool,
    pub pipeline: Cow<'a, [i32]>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome<'a> {
    pub id: u64,
    pub brief: Cow<'a, str>,
    pub duration: Duration,
    /// Empty unless the command changed it.
    pub directory: Bytes<'a>,
    pub forged_marks: u64,
    pub recovered: Option<Recovery>,
    pub pipeline: Option<Cow<'a, [i32]>>,
    pub inside: Option<Cow<'a, str>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Ladder {
    pub rung: Rung,
    pub until: Nanoseconds,
    pub force: bool,
    pub was_working: bool,
    pub ends_nests: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Rung {
    Ground,
    Interrupt,
    Terminate,
    Kill,
    Respawn,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Nesting<'a> {
    pub launchers: Launchers<'a>,
    pub seed: Cow<'a, str>,
    pub delivery: Option<Delivery<'a>>,
    pub probe_failed: bool,
    pub last_writer: Option<ClientId>,
    pub starter: Option<ClientId>,
    pub leaver: Option<(ClientId, Exit)>,
    pub has_new_output: bool,
    pub doorkeeper: Option<u32>,
    pub nests: Vec<Nest<'a>>,
    pub insiders: Cow<'a, [ClientId]>,
    pub loss: Cow<'a, str>,
    pub is_loss_open: bool,
    pub unaware: Cow<'a, [ClientId]>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery<'a> {
    pub lines: Vec<Bytes<'a>>,
    /// The size of the hidden terminal.
    pub backstage: Size,
    pub is_entry: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub follows_work: bool,
    pub status: Option<i32>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Nest<'a> {
    pub opener: Option<Cow<'a, str>>,
    pub replaces: bool,
    pub outer_directory: Bytes<'a>,
    pub process: Option<u32>,
    pub secret: Cow<'a, str>,
    pub dialect: Option<Dialect>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Readers<'a> {
    pub readers: Vec<(ClientId, Reader<'a>)>,
    /// Each with whether it is for agents alone.
    pub notices: Vec<(Cow<'a, str>, bool)>,
    pub notice_count: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Reader<'a> {
    pub position: Position,
    pub watching: Option<u64>,
    pub reported: u64,
    pub heard_elsewhere: bool,
    pub last_match: (u64, Bookmark<'a>),
    pub knows_way_in: bool,
    pub unlisted: Cow<'a, [u64]>,
    pub news: Cow<'a, [String]>,
    pub notices_seen: u64,
    pub before: Option<Box<(u64, Reader<'a>)>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub commands: u64,
    pub background: u64,
    pub in_alternate_screen: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark<'a> {
    pub offset: u64,
    pub text: Cow<'a, str>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Writes<'a> {
    /// Each with its client, its sequence number and its time, the oldest first.
    pub latest: Vec<(ClientId, u64, Nanoseconds, Done<'a>)>,
    pub horizon: Nanoseconds,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Done<'a> {
    Command(u64),
    Other,
    Refused(Cow<'a, str>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub last_probe: Nanoseconds,
    pub last_activity: Nanoseconds,
    pub awaits_output: bool,
}
