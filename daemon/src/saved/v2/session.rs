//! The engine's state for one session. The live types say what each field means.
//!
//! A checkpoint is written three times a command. The records that it can hold dozens of are
//! therefore tuples, which leave the field names out.

mod parts;
mod upgrade;

use std::borrow::Cow;

use cleat_proto::{ClientId, Recovery, State};
use serde::{Deserialize, Serialize};

pub use self::parts::*;
pub(super) use self::upgrade::upgrade;
use super::{Framer, Position, Transcript};
use crate::saved::Bytes;
pub use crate::saved::v1::Bookmark;
use crate::saved::v1::Nanoseconds;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Session<'a> {
    pub setup: Setup<'a>,
    pub now: Nanoseconds,
    pub shell: ShellState<'a>,
    pub decoder: Decoder<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipes: Option<Pipes<'a>>,
    pub screen: ScreenState<'a>,
    #[serde(default)]
    pub settings: KeptSettings,
    pub commands: Commands<'a>,
    pub line: InputLine<'a>,
    pub dispatch: Option<Pending<'a>>,
    pub ladder: Ladder,
    pub nesting: Nesting<'a>,
    pub queue: WriteQueue,
    pub writes: CallRecords<Done<'a>>,
    pub waits: Waits,
    pub readers: Readers<'a>,
    pub probes: Pace,
    /// The command whose wait for input has been announced, and its state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<(u64, State)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_alarm_raised: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_taken_over: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub masking: Option<[Masker<'a>; 3]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secret_names: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdin: Option<(ClientId, u64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub relays: Vec<Relay<'a>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Relay<'a> {
    pub call: (ClientId, u64),
    pub command: u64,
    pub masking: Option<[Masker<'a>; 3]>,
    /// Each piece with whether it is from stderr, and where it ends.
    pub unsent: Vec<(bool, Bytes<'a>, u64)>,
    pub length: u64,
}

/// The latest output of stdout, stderr or the terminal, as it is searched for secrets.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Masker<'a> {
    pub recent: crate::saved::Bytes<'a>,
    pub searched: usize,
    pub shown: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Recent<'a> {
    pub id: u64,
    pub brief: Cow<'a, str>,
    pub details: Option<Box<Details<'a>>>,
}

/// A command's number, the start and end of its output, its status, the terminal's width, and the
/// details if there are any.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome<'a>(
    pub u64,
    pub (u64, u64),
    pub Option<i32>,
    pub u16,
    pub Option<Box<Details<'a>>>,
);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Details<'a> {
    pub duration_ms: Option<u64>,
    /// Empty unless the command changed it.
    pub directory: Bytes<'a>,
    pub forged_marks: u64,
    pub recovered: Option<Recovery>,
    pub pipeline: Option<Cow<'a, [i32]>>,
    pub inside: Option<Cow<'a, str>>,
    #[serde(default)]
    pub signal: Option<i32>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct CallRecords<T> {
    pub clients: Vec<ClientRecords<T>>,
    pub horizon: Nanoseconds,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ClientRecords<T>(
    pub ClientId,
    /// Whether it acknowledges, and whether it is an agent.
    pub (bool, bool),
    /// When its latest record was added.
    pub Nanoseconds,
    /// The highest sequence number whose record was dropped, and its horizon.
    pub (Option<u64>, Nanoseconds),
    /// Its records, each with its sequence number.
    pub Vec<(u64, T)>,
);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Done<'a> {
    Accepted(u64),
    Ended(Outcome<'a>),
    /// The command that it went to, and whether it may have been lost in a crash.
    Sent(Option<u64>, bool),
    Refused(Cow<'a, str>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Readers<'a> {
    pub readers: Vec<(ClientId, Reader<'a>)>,
    pub notices: Notices<'a>,
    pub seen_by_person: u64,
    pub receipts: CallRecords<Receipt<'a>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Notices<'a> {
    /// Each with whether it is for agents alone.
    pub latest: Vec<(Cow<'a, str>, bool)>,
    pub count: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Reader<'a> {
    pub position: Position,
    pub watching: Option<u64>,
    pub works_here: bool,
    pub heard_elsewhere: bool,
    pub reported: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_running: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_request: Option<(u64, u64)>,
    pub last_match: (u64, Bookmark<'a>),
    pub has_password_hint: bool,
    pub files_owed: Cow<'a, [u64]>,
    pub own_notices: Cow<'a, [String]>,
    pub notices_seen: u64,
}

/// What is empty is left out.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Receipt<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<(Position, u64)>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub notices: Cow<'a, [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub files_of: Cow<'a, [u64]>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_matched: bool,
}
