//! The journal: one JSON record on each line, saying which command is where in the log.
//!
//! A line that does not parse is skipped, so a torn record costs only itself.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use cleat_proto::Role;
use serde::{Deserialize, Serialize};

use super::section::{Cut, Layout};
use crate::engine::text::first_chars;

/// The format that this release writes.
pub const FORMAT: u32 = 1;

/// A line of the journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// A session was opened under this name.
    Opened { format: u32, project: String, session: String },
    /// A command started.
    Began(Began),
    /// It ended.
    Ended(Ended),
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

    pub fn new(Began { id, command, cwd, by, time_ms, .. }: Began, ended: Option<Ended>) -> Self {
        let start = first_chars(&command, Self::LONGEST_TEXT);
        let command = if start.len() < command.len() { format!("{start}…") } else { command };
        let by = if by == Author::Agent { Role::Agent } else { Role::Person };
        Self {
            id,
            command,
            cwd,
            by,
            started_ms: time_ms,
            end: ended.map(|ended| (ended.status, ended.time_ms)),
        }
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

/// Calls `visit` for each command in the journal at `path`, with its end if that was recorded.
pub fn read(path: &Path, mut visit: impl FnMut(Began, Option<Ended>)) -> io::Result<()> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let mut open: Option<Began> = None;
    for line in BufReader::new(file).split(b'\n') {
        match serde_json::from_slice(&line?) {
            Ok(Record::Opened { format, .. }) if format > FORMAT => {
                return Err(io::Error::other(format!(
                    "it has format {format}, and this cleat reads up to {FORMAT}; upgrade cleat"
                )));
            }
            Ok(Record::Began(began)) => {
                open.replace(began).into_iter().for_each(|began| visit(began, None))
            }
            Ok(Record::Ended(ended)) => {
                if let Some(began) = open.take_if(|began| began.id == ended.id) {
                    visit(began, Some(ended));
                }
            }
            Ok(Record::Opened { .. }) | Err(_) => {}
        }
    }
    open.into_iter().for_each(|began| visit(began, None));
    Ok(())
}
