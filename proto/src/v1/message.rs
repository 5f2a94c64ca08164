//! The messages on a connection, and the requests that a client can make.

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CommandText, MaxChars, Report, SessionId, SessionName, Size, Target, Timeout};

/// A random number that a client keeps for as long as it runs, across reconnections.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClientId(pub u64);

/// Who is behind a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// An agent, which holds a default shell and has read positions.
    Agent,
    /// A person or a script, through `cleatctl`.
    Person,
}

/// What the daemon knows of a client, and what that client's new shells start with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Tells this client from others.
    pub id: ClientId,
    /// Who is behind it.
    pub role: Role,
    /// The absolute path of its project.
    pub project: OsString,
    /// Its working directory.
    pub directory: OsString,
    /// Its environment.
    pub environment: Vec<(OsString, OsString)>,
    /// Its file creation mask.
    pub umask: u32,
    /// The session that is its default, if it chose one.
    pub pinned: Option<SessionName>,
    /// The session that it runs in, if any.
    pub inside: Option<SessionId>,
}

/// A message from a client.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToDaemon {
    /// The first message on a connection.
    Hello(Identity),
    /// Asks for something, and gets one [`ToClient::Reply`] unless it is cancelled.
    Call {
        /// Grows with each call of one client. A write is done once, however often it is sent.
        sequence: u64,
        /// What is asked.
        request: Request,
    },
    /// Stops waiting for a call.
    Cancel {
        /// The call.
        sequence: u64,
    },
    /// Something happened at an attached terminal.
    Viewer {
        /// The [`Action::Attach`] call.
        sequence: u64,
        /// What happened.
        event: ViewerEvent,
    },
    /// Repeats a call that was open when a daemon of the same lineage went away.
    Again {
        /// The call.
        sequence: u64,
        /// What is asked.
        request: Request,
        /// The last mark in the call's output, from which the output goes on.
        mark: Option<u64>,
        /// When it was first sent, by [`crate::uptime`].
        sent: Duration,
    },
}

/// Something that happened at an attached terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum ViewerEvent {
    /// The person typed these bytes.
    Typed(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The window has a new size.
    Resized(Size),
}

/// A message from the daemon.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToClient {
    /// Ends a call.
    Reply {
        /// The call.
        sequence: u64,
        /// Its result.
        result: Result<Report, Refusal>,
    },
    /// Part of a streaming call's output.
    Output {
        /// The call.
        sequence: u64,
        /// The bytes to show.
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        /// Names the place after these bytes, for [`ToDaemon::Again`].
        mark: Option<u64>,
    },
    /// Something that the person behind a streaming call should know now.
    Notice {
        /// The call.
        sequence: u64,
        /// One or two sentences.
        text: String,
    },
    /// The first message on a connection.
    Hello {
        /// Stays the same for as long as each daemon takes the sessions over from the one before.
        lineage: u64,
        /// The daemon's release.
        version: String,
    },
}

/// Why a call was not carried out, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// A cause that only its text names.
    #[error("{0}")]
    Other(String),
    /// The session does not exist, or was closed during the call.
    #[error("{0}")]
    NoSession(String),
    /// The daemon has no room for another session.
    #[error("{0}")]
    Full(String),
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(text: T) -> Self {
        Self::Other(text.into())
    }
}

/// What a client can ask for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// The shell that new sessions get, and the earlier sessions that this client could take up.
    Welcome,
    /// The daemon's pid, version, socket and session count.
    Status,
    /// Ends every shell and the daemon.
    Stop {
        /// Also when commands are running.
        force: bool,
    },
    /// Describes sessions.
    List {
        /// Those of every project.
        all: bool,
        /// How many past commands to give for each.
        history: u32,
    },
    /// Does something with one session.
    Session(Target, Action),
    /// Hands every session to this `cleatd`, which answers as for [`Request::Status`].
    Restart(OsString),
}

impl Request {
    /// The oldest protocol that has this request. Any daemon can be asked to make way for a newer.
    pub fn protocol(&self) -> u16 {
        match self {
            Self::Status | Self::Stop { .. } | Self::Restart(_) => 0,
            Self::Welcome | Self::List { .. } | Self::Session(..) => 1,
        }
    }

    /// Takes the time that has been `spent` off the wait.
    pub fn shorten(&mut self, spent: Duration) {
        let Self::Session(_, action) = self else { return };
        let timeout = match action {
            Action::Run(Run { wait, recover: false, .. }) | Action::Wait(wait) => &mut wait.timeout,
            Action::ReadNew { timeout, .. } | Action::SendKeys(Keys { timeout, .. }) => timeout,
            Action::Start(_, timeout) | Action::Restart(timeout) => timeout,
            _ => return,
        };
        *timeout = timeout.left_after(spent);
    }
}

/// What a client can do with a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Runs a command and waits for it.
    Run(Run),
    /// Gives the output that this client has not had yet.
    ReadNew {
        /// How long to wait for some.
        timeout: Timeout,
        /// The limit on the text.
        max_chars: MaxChars,
    },
    /// Gives lines of a command's stored output.
    ReadStored(Page),
    /// Waits for the running command.
    Wait(Wait),
    /// Types at the terminal.
    SendKeys(Keys),
    /// Gives the screen.
    ReadScreen {
        /// In which form.
        format: ScreenFormat,
        /// How many earlier rows to give above it.
        scrollback: u32,
    },
    /// Changes the terminal's size.
    Resize(Size),
    /// Reports the files that each command changes under a directory, or stops doing so.
    Watch(Option<OsString>),
    /// Climbs the recovery ladder.
    Interrupt {
        /// Also when Ctrl-C brings a working program to its own prompt.
        force: bool,
    },
    /// Ends the session and its processes.
    Close,
    /// Streams the terminal until the call is cancelled or the session closes.
    Attach(Attach),
    /// Runs a command and streams its output until it ends.
    Stream {
        /// The command.
        command: CommandText,
        /// When to climb the recovery ladder.
        recover_after: Option<Timeout>,
        /// How the output is sent.
        style: Style,
    },
    /// Gives this many of the latest commands. The session may be closed.
    History(u32),
    /// Streams a command's stored output. The session may be closed.
    Log {
        /// The command, or else the latest.
        command_id: Option<u64>,
        /// Whether to go on until the command ends.
        follow: bool,
        /// How the output is sent.
        style: Style,
    },
    /// Creates the session, and waits until its program has drawn or asks for input.
    Start(Start, Timeout),
    /// Ends the session's processes, starts it as it first was, and waits likewise.
    Restart(Timeout),
    /// Gives the session's entry in [`Request::List`].
    Describe,
}

/// The forms that a screen can be given in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScreenFormat {
    /// Text.
    Plain,
    /// Text with the escape codes for its colours.
    Ansi,
    /// Text, and a picture.
    Png,
}

/// What a new session runs. The default is the shell that a new name gets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    /// A program and its arguments, or nothing for a shell.
    pub command: Vec<OsString>,
    /// The directory, relative to the client's.
    pub directory: Option<OsString>,
    /// Variables to add to the client's.
    pub environment: Vec<(OsString, OsString)>,
    /// The shell, in place of the configured one.
    pub shell: Option<OsString>,
    /// Whether the shell leaves the user's start-up files unread.
    pub skip_rc: bool,
    /// The terminal's size.
    pub size: Size,
}

/// A terminal that is to show a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attach {
    /// Its size, if it has one.
    pub size: Option<Size>,
    /// What the person at it may do.
    pub access: Access,
    /// Its file system and inode, which tell it from the session's own terminal.
    pub device: (u64, u64),
}

/// What an attached person may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Type, as the agent may too.
    Shared,
    /// Only watch.
    ReadOnly,
    /// Type, while the agent may not.
    Exclusive,
}

/// How streamed output is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    /// With its escape codes, for a terminal.
    Terminal,
    /// As text, for a pipe or a file.
    Plain,
}

/// A command to run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The command.
    pub command: CommandText,
    /// How to wait for it.
    pub wait: Wait,
    /// Whether the timeout starts the recovery ladder.
    pub recover: bool,
    /// Whether to give the output without any clean-up too.
    pub exact: bool,
}

impl Run {
    /// Waits until the command ends, wants input or has had `timeout`, and stops nothing.
    pub fn plain(command: CommandText, timeout: Timeout, max_chars: MaxChars) -> Self {
        let wait = Wait { timeout, max_chars, pattern: None, port: None, until_exit: false };
        Self { command, wait, recover: false, exact: false }
    }
}

/// How to wait for a command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// The longest wait.
    pub timeout: Timeout,
    /// The limit on the text.
    pub max_chars: MaxChars,
    /// A regex whose match in the output ends the wait.
    pub pattern: Option<String>,
    /// A TCP port whose opening ends the wait.
    pub port: Option<NonZeroU16>,
    /// Whether to wait on when the command wants input. A pattern or a port implies it.
    pub until_exit: bool,
}

/// Which lines of stored output to give.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    /// The command, or else the latest.
    pub command_id: Option<u64>,
    /// The first line, from 1. A negative number counts from the end.
    pub from_line: Option<i64>,
    /// The most lines to give.
    pub lines: Option<u64>,
    /// A regex that the lines must match.
    pub grep: Option<String>,
    /// The limit on the text.
    pub max_chars: MaxChars,
}

/// Keys to type.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keys {
    /// The characters, sent as they are.
    pub text: String,
    /// Whether they are sent as a paste.
    pub paste: bool,
    /// The names of keys to press afterwards.
    pub press: Vec<String>,
    /// Whether Enter follows.
    pub enter: bool,
    /// A regex whose match on the screen ends the wait.
    pub pattern: Option<String>,
    /// Whether the result has the unread output in place of the screen.
    pub wants_output: bool,
    /// How long to wait for the program to take them.
    pub timeout: Timeout,
    /// Whether they are meant for a password prompt.
    pub confirm_password_prompt: bool,
}
