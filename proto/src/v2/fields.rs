//! The table of result fields. Each is one row:
//!
//! ```text
//! /// What it says.
//! Variant(Type) = "name";
//! ```
//!
//! The name is the field's on the wire and its key in JSON, unless a [`JsonKey`] follows it.
//! Clients of protocol 1 never see a new field, and other clients skip those that they lack. Once
//! a row is released, its name and type never change.

use super::report::{JsonKey, ToJson, fields};
use super::value::{BadValue, Value};
use super::{EventKind, Report};
use crate::{FileChanges, Recovery, Role, SessionId, SessionName, Size, State};

fields! {
    /// A command's own output.
    Stdout(String) = "stdout";
    /// Output that was read or waited for.
    Output(String) = "output";
    /// What went to stderr, where that was a pipe.
    Stderr(String) = "stderr";
    /// Part of that, as the command wrote it.
    StderrBytes(Vec<u8>) = "stderr_bytes", JsonKey::Hidden;
    /// A command's output without clean-up.
    StdoutExact(String) = "stdout_exact";
    /// The command's status, once it has one.
    ExitCode(Option<i32>) = "exit_code";
    /// The name of the signal that the status stands for, unless cleat sent it.
    Signal(String) = "signal";
    /// The statuses of a last pipeline that hid a failure.
    Pipestatus(Vec<i32>) = "pipestatus";
    /// Whether the command has ended.
    Completed(bool) = "completed";
    /// Whether the pattern or the port was seen.
    Matched(bool) = "matched";
    /// What the session is doing.
    State(State) = "state";
    /// What a command that has outlasted a wait is doing, in one sentence.
    Activity(String) = "activity";
    /// The shell's directory.
    Cwd(String) = "cwd";
    /// The command that opened the nested shell.
    Inside(String) = "inside";
    /// How long the command took.
    DurationMs(u64) = "duration_ms";
    /// The command's number in its session.
    CommandId(u64) = "command_id";
    /// The output was cut. It is only ever true, and comes with the next two fields.
    Truncated(bool) = "truncated";
    /// Lines in the whole output.
    TotalLines(u64) = "total_lines";
    /// Bytes in the whole output.
    TotalBytes(u64) = "total_bytes";
    /// The files that the command changed.
    FilesChanged(FileChanges) = "files_changed";
    /// The directory being watched.
    WatchRoot(Option<String>) = "watch_root";
    /// The step of the recovery ladder that stopped the command.
    Recovered(Recovery) = "recovered";
    /// How many end marks without the secret the output held.
    SpoofedMarks(u64) = "spoofed_marks";
    /// News, each piece said once.
    Notices(Vec<String>) = "notices";

    /// The screen's text.
    Screen(String) = "screen";
    /// The cursor's column and row, from 0.
    Cursor([u16; 2]) = "cursor";
    /// The screen's size.
    Size(Size) = "size";
    /// The screen's text in reverse video.
    Highlighted(Vec<String>) = "highlighted";
    /// A picture of the screen.
    Png(Vec<u8>) = "png", JsonKey::Hidden;
    /// The width that a resize set.
    Cols(u16) = "cols";
    /// The height that a resize set.
    Rows(u16) = "rows";

    /// A report for each session.
    Sessions(Vec<Report>) = "sessions";
    /// A session's name.
    Session(SessionName) = "session";
    /// The sessions of a wait for many that are still at work.
    Running(Vec<String>) = "running";
    /// A session's id.
    Id(SessionId) = "id";
    /// A session's project.
    Project(String) = "project";
    /// The shell's or the daemon's process.
    Pid(Option<u32>) = "pid";
    /// The kind of shell that a session has, or that new ones get.
    Shell(String) = "shell";
    /// What confines a session: `off`, `read-only`, `workspace` or `client`.
    Sandbox(String) = "sandbox";
    /// Who holds a session: `agent`, `person`, or `exclusive` for a person who keeps agents out.
    HeldBy(String) = "held_by";
    /// The status of a session's latest command that has ended.
    LastExitCode(i32) = "last_exit_code";
    /// The TCP ports that the session's processes listen on.
    Ports(Vec<u16>) = "ports";
    /// How many terminals are attached.
    Viewers(u32) = "viewers", JsonKey::Hidden;
    /// How long the running command has run, or else how long ago the last one ended.
    AgeMs(u64) = "age_ms", JsonKey::Hidden;
    /// This is the session that the client gets when it names none. It is only ever true.
    YourDefault(bool) = "your_default", JsonKey::Hidden;
    /// The session was closed. It is only ever true.
    Closed(bool) = "closed";
    /// The kind of window that a session was shown in.
    OpenedIn(String) = "opened_in";

    /// A report for each past command, the oldest first.
    History(Vec<Report>) = "history";
    /// A command's text.
    Command(String) = "command";
    /// Who gave a command.
    By(Role) = "by";
    /// When a command started, in milliseconds since 1970.
    StartedMs(u64) = "started_ms";

    /// What has happened.
    Event(EventKind) = "event";
    /// How many events a reader has missed.
    Count(u64) = "count";
    /// Names the place after a streamed record, for a retry to go on from.
    Mark(u64) = "mark", JsonKey::Hidden;

    /// The names of a project's secrets.
    Secrets(Vec<String>) = "secrets";

    /// The daemon's release.
    Version(String) = "version";
    /// The daemon's socket.
    Socket(String) = "socket";
    /// The config file that the daemon reads.
    Config(String) = "config";
    /// How many sessions the daemon holds.
    SessionCount(u64) = "session_count", JsonKey::Renamed("sessions");
}
