//! The results of protocol 1. A report is a list of fields.

use serde::{Deserialize, Serialize};

use crate::{Role, SessionId, SessionName, Size};

/// What a session is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// The shell is at its prompt.
    Idle,
    /// A command is at work.
    Running,
    /// A command is blocked on the terminal.
    AwaitingInput,
    /// A command watches the terminal among other things, or the platform cannot tell.
    PossiblyAwaitingInput,
    /// A command reads a line with echo off.
    Password,
    /// A full-screen program is open.
    Tui,
    /// The program that the session was started with has ended.
    Exited,
}

/// The rung of the recovery ladder that ended a recovery.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Recovery {
    /// Ctrl-C.
    Interrupt,
    /// Signals to the foreground processes.
    Kill,
    /// A new shell.
    Respawn,
}

/// The files that a command changed, as sorted absolute paths.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChanges {
    /// Files that are new.
    pub created: Vec<String>,
    /// Files that were written or replaced.
    pub modified: Vec<String>,
    /// Files that are gone.
    pub deleted: Vec<String>,
    /// Whether the lists are incomplete.
    pub truncated: bool,
}

/// One fact in a result. `docs/tools.md` says when each appears.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Field {
    /// A command's own output.
    Stdout(String),
    /// Output that was read or waited for.
    Output(String),
    /// A command's output without clean-up.
    StdoutExact(String),
    /// The command's status, once it has one.
    ExitCode(Option<i32>),
    /// Whether the command has ended.
    Completed(bool),
    /// What the session is doing.
    State(State),
    /// The shell's directory.
    Cwd(String),
    /// How long the command took.
    DurationMs(u64),
    /// The command's number in its session.
    CommandId(u64),
    /// The output was cut.
    Truncated {
        /// Lines in the whole output.
        total_lines: u64,
        /// Bytes in the whole output.
        total_bytes: u64,
    },
    /// The screen's text.
    Screen(String),
    /// The cursor's column and row, from 0.
    Cursor(u16, u16),
    /// The screen's size.
    Size(Size),
    /// The size that a resize set.
    Resized(Size),
    /// The files that the command changed.
    FilesChanged(FileChanges),
    /// The directory being watched.
    WatchRoot(Option<String>),
    /// The recovery ladder ran.
    Recovered(Recovery),
    /// How many end marks without the secret the output held.
    SpoofedMarks(u64),
    /// News, each piece said once.
    Notices(Vec<String>),
    /// A session's name.
    Session(SessionName),
    /// A session's id.
    Id(SessionId),
    /// A session's project.
    Project(String),
    /// The shell's or the daemon's process.
    Pid(Option<u32>),
    /// A command's text.
    Command(String),
    /// The session was closed.
    Closed,
    /// The daemon's release.
    Version(String),
    /// A report for each session.
    Sessions(Vec<Report>),
    /// How many sessions the daemon holds.
    SessionCount(u64),
    /// The daemon's socket.
    Socket(String),
    /// The kind of shell that new sessions get.
    Shell(String),
    /// This is the session that the client gets when it names none.
    YourDefault,
    /// The statuses of a last pipeline that hid a failure.
    Pipestatus(Vec<i32>),
    /// The TCP ports that the session's processes listen on.
    Ports(Vec<u16>),
    /// The command that opened the nested shell.
    Inside(String),
    /// Whether the pattern or the port was seen.
    Matched(bool),
    /// A report for each past command, the oldest first.
    History(Vec<Report>),
    /// Who gave a command.
    By(Role),
    /// When a command started, in milliseconds since 1970.
    StartedMs(u64),
    /// The screen's text in reverse video.
    Highlighted(Vec<String>),
    /// A picture of the screen.
    Png(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The kind of window that a session was shown in.
    OpenedIn(String),
    /// How long the running command has run, or else how long ago the last one ended.
    AgeMs(u64),
    /// The config file that the daemon reads.
    Config(String),
    /// How many terminals are attached.
    Viewers(u32),
}

/// The result of a call.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report(pub Vec<Field>);

impl Report {
    /// Appends a field.
    pub fn push(&mut self, field: Field) {
        self.0.push(field);
    }

    /// Appends notices, keeping them all in one field.
    pub fn add_notices(&mut self, notices: impl IntoIterator<Item = String>) {
        for notice in notices {
            match self.0.iter_mut().find(|field| matches!(field, Field::Notices(_))) {
                Some(Field::Notices(known)) => known.push(notice),
                _ => self.push(Field::Notices(vec![notice])),
            }
        }
    }
}

/// Borrows the value of a report's field, if it has one: `field!(report, Cwd)`.
#[macro_export]
macro_rules! field {
    ($report:expr, $variant:ident) => {
        $report.0.iter().find_map(|field| match field {
            $crate::Field::$variant(value) => Some(value),
            _ => None,
        })
    };
}
