//! The journal: one JSON record on each line, saying which command is where in the log.
//!
//! A line that does not parse is skipped, so a torn record costs only itself.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::path::Path;

use cleat_proto::Role;
use serde::{Deserialize, Serialize};

use super::section::{Cut, Layout, Section};
use crate::engine::text::first_chars;

/// The format that this release writes.
pub const FORMAT: u32 = 1;

/// A line of the journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// A session was opened under this name. Only `format` is sure to be in a later release's.
    Opened {
        format: u32,
        #[serde(default)]
        project: String,
        #[serde(default)]
        session: String,
        #[serde(default)]
        time_ms: u64,
    },
    /// A command started.
    Began(Began),
    /// It ended.
    Ended(Ended),
    /// How far a section has got, and the ranges of it that background jobs printed. It is recorded
    /// only if it has any, or if it was cut and its command has no end.
    Section { section: Section, background: Vec<Range<u64>> },
    /// A crash cost this part of the log.
    Lost(Range<u64>),
    /// The records before this one have been removed, with the log up to `end`.
    Pruned { format: u32, last_id: u64, end: u64 },
}

/// The start of a command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Began {
    pub id: u64,
    pub command: String,
    pub cwd: String,
    pub by: Author,
    /// Milliseconds since 1970.
    pub time_ms: u64,
    pub cols: u16,
    /// Where its output starts in the log.
    pub start: u64,
    pub layout: Layout,
}

/// Who gave a command.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Agent,
    Person,
}

/// The end of a command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub id: u64,
    pub status: i32,
    /// The shell's directory afterwards.
    pub cwd: String,
    /// Milliseconds since 1970.
    pub time_ms: u64,
    /// The bytes of output, stored or not.
    pub length: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
}

/// A command as a listing shows it.
#[derive(Debug)]
pub struct PastCommand {
    pub id: u64,
    /// Its text, or the start of a long one.
    pub command: String,
    pub cwd: String,
    pub by: Role,
    pub started_ms: u64,
    /// Its status, and when it ended.
    pub end: Option<(i32, u64)>,
}

impl PastCommand {
    const LONGEST_TEXT: usize = 1000;

    fn new(Began { id, command, cwd, by, time_ms, .. }: Began) -> Self {
        let start = first_chars(&command, Self::LONGEST_TEXT);
        let command = if start.len() < command.len() { format!("{start}…") } else { command };
        let by = if by == Author::Agent { Role::Agent } else { Role::Person };
        Self { id, command, cwd, by, started_ms: time_ms, end: None }
    }
}

impl Record {
    /// Appends the record's line to `buffer`.
    pub fn write(&self, buffer: &mut Vec<u8>) {
        // Strings and numbers always serialise, and a vector takes any write.
        if serde_json::to_writer(&mut *buffer, self).is_ok() {
            buffer.push(b'\n');
        }
    }
}

/// Milliseconds since 1970.
pub fn now_ms() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

/// The lines of the journal at `path`, of which there are none if it is missing.
pub fn lines(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    Ok(file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n')))
}

/// Calls `visit` for each record in `lines`, with the offset of its line.
pub fn read(
    lines: impl Iterator<Item = io::Result<Vec<u8>>>,
    mut visit: impl FnMut(Record, u64),
) -> io::Result<()> {
    let mut offset = 0;
    for line in lines {
        let line = line?;
        match serde_json::from_slice(&line) {
            Ok(Record::Opened { format, .. } | Record::Pruned { format, .. })
                if format > FORMAT =>
            {
                return Err(io::Error::other(format!(
                    "it has format {format}, and this cleat reads up to {FORMAT}; upgrade cleat"
                )));
            }
            Ok(record) => visit(record, offset),
            Err(_) => {}
        }
        offset += line.len() as u64 + 1;
    }
    Ok(())
}

/// The latest `count` commands in the journal at `path`, the oldest first, as far as it can be
/// read.
pub fn latest(path: &Path, count: usize) -> Vec<PastCommand> {
    let mut latest = VecDeque::<PastCommand>::new();
    let visit = |record, _| match (record, latest.back_mut()) {
        (Record::Began(began), _) => {
            latest.push_back(PastCommand::new(began));
            latest.drain(..latest.len().saturating_sub(count));
        }
        (Record::Ended(ended), Some(last)) if last.id == ended.id => {
            last.end = Some((ended.status, ended.time_ms))
        }
        _ => {}
    };
    let _ = lines(path).and_then(|lines| read(lines, visit));
    latest.into()
}

/// Those of the `latest` lines that the journal at `path` has not been given yet.
pub fn missing(path: &Path, mut latest: Vec<u8>) -> io::Result<Vec<u8>> {
    let written: HashSet<_> =
        latest.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).collect();
    let last = lines(path)?.map_while(Result::ok).filter(|line| written.contains(&line[..])).last();
    let end = last.and_then(|line| Some(memchr::memmem::rfind(&latest, &line)? + line.len() + 1));
    Ok(latest.split_off(end.unwrap_or(0).min(latest.len())))
}
