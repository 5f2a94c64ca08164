//! Asks the kernel about processes and ports.
//!
//! Reading another process's memory or command line waits for that process's own locks, and listing
//! all processes takes milliseconds. So everything here belongs on a thread that may block, apart
//! from a look at the foreground with [`Effort::Quick`], and [`ports::plainly_none`].

#[cfg(target_os = "linux")]
mod connections;
#[cfg(target_os = "linux")]
mod family;
mod front;
#[cfg(target_os = "macos")]
mod libproc;
#[cfg(target_os = "linux")]
mod locks;
pub mod memory;
pub mod ports;
pub mod processes;
#[cfg(target_os = "linux")]
mod procfs;
#[cfg(target_os = "linux")]
mod relays;
mod rough_stalls;
#[cfg(target_os = "linux")]
mod shell_state;
#[cfg(target_os = "linux")]
mod sockets;
#[cfg(target_os = "linux")]
mod stalls;
#[cfg(any(target_os = "macos", test))]
mod start_block;
#[cfg(target_os = "linux")]
mod stopped;
mod terminal_processes;
#[cfg(target_os = "linux")]
mod threads;
pub mod waking;

use std::time::Duration;

use rustix::fs::Dev;
use rustix::process::Pid;
use rustix::termios::{LocalModes, OutputModes, Termios};

pub use self::front::multiplexer_servers;
pub use self::terminal_processes::TerminalProcesses;
use self::waking::Waker;
use crate::engine::{Activity, Front, Program, Stop};

/// What a terminal's foreground processes are doing.
#[derive(Debug, Default)]
pub struct Foreground {
    pub activity: Activity,
    /// The limit on their wait for the terminal, if it is very short.
    pub pause: Option<Duration>,
    /// Each one's command line, unless they are at work.
    pub command_lines: Vec<(Pid, Vec<String>)>,
    /// The one that gets what is typed.
    pub front: Option<Front>,
    /// Set behind a relay on this machine. The fields above then describe this inner terminal.
    pub inner: Option<InnerTerminal>,
    /// Whether the kernel would not say what they are blocked in.
    pub is_hidden: bool,
}

/// The terminal that a relay has opened for its child.
#[derive(Debug, Clone, Copy)]
pub struct InnerTerminal {
    pub query: Query,
    pub echoes: bool,
    pub has_unread_input: bool,
}

/// How much a look at the foreground may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Give up where there is much to look at, or where a process may hold a lock that the look
    /// needs. That is rare for a shell or a REPL, whose steps take less time than a thread switch.
    Quick,
    /// Whatever it takes.
    Full,
}

/// What to look for in a terminal's foreground.
#[derive(Debug, Clone, Copy)]
pub struct Query {
    /// The foreground process group.
    pub group: Pid,
    /// The terminal's device number.
    pub device: Dev,
    /// Whether its driver collects whole lines.
    pub is_line_mode: bool,
    pub rawness: Rawness,
}

/// How much a terminal's driver passes on as it is. A line editor leaves it the signal keys.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rawness {
    #[default]
    Cooked,
    /// Every key, as a multiplexer needs.
    Input,
    /// Every key and all output, as a relay needs.
    Full,
}

impl Rawness {
    pub fn of(settings: &Termios) -> Self {
        if settings.local_modes.intersects(LocalModes::ICANON | LocalModes::ISIG) {
            Self::Cooked
        } else if settings.output_modes.contains(OutputModes::OPOST) {
            Self::Input
        } else {
            Self::Full
        }
    }
}

/// Examines a terminal's foreground processes. Only with [`Effort::Quick`] can it return `None`.
pub fn foreground(
    terminal: &TerminalProcesses,
    query: Query,
    effort: Effort,
    waker: &Waker,
) -> Option<Foreground> {
    let mut members = match effort {
        Effort::Quick => terminal.list_without_full_scan()?,
        Effort::Full => terminal.list(),
    };
    members.retain(|&pid| processes::group_of(pid) == Some(query.group));
    let mut found = examine(members.clone(), query, effort)?;
    if found.activity != Activity::Unknown || found.inner.is_some() {
        return Some(found);
    } else if effort == Effort::Quick {
        return None;
    }
    let (activity, reader) = waker.examine(&members, query);
    if activity == Activity::Working {
        found.command_lines.clear();
        found.front.take_if(|front| !matches!(front.program, Program::Multiplexer(_)));
    } else if let Some(reader) = reader.filter(|_| found.front.is_none()) {
        found.front = front::find(&[reader], activity, query, effort).ok()?;
    }
    Some(Foreground { activity, is_hidden: true, ..found })
}

/// Examines the `members` of a terminal's foreground group.
fn examine(mut members: Vec<Pid>, query: Query, effort: Effort) -> Option<Foreground> {
    let (activity, pause) = activity(&members, query, effort)?;
    let front = front::find(&members, activity, query, effort).ok()?;
    #[cfg(target_os = "linux")]
    if activity != Activity::Unknown
        && front.as_ref().is_some_and(|front| front.program == Program::Other)
        && let Some(behind) = relays::look_behind(&members, query, effort).ok()?
    {
        return Some(behind);
    }
    members.retain(|_| activity != Activity::Working);
    let command_lines = members.into_iter().map(|pid| (pid, processes::arguments(pid))).collect();
    Some(Foreground { activity, pause, command_lines, front, inner: None, is_hidden: false })
}

/// A process of the terminal that is stopped, and that its foreground `group` may be waiting for.
#[cfg(target_os = "linux")]
pub fn stopped_process(terminal: &TerminalProcesses, group: Pid) -> Option<Stop> {
    stopped::find(&terminal.list(), group)
}

#[cfg(not(target_os = "linux"))]
pub fn stopped_process(_: &TerminalProcesses, _group: Pid) -> Option<Stop> {
    None
}

/// A command that is running, to be looked at on another thread.
pub struct RunningCommand {
    pub terminal: TerminalProcesses,
    /// The terminal's foreground process group.
    pub group: Pid,
    /// The shell that runs it, unless it is a program that runs in place of one.
    #[cfg_attr(target_os = "macos", expect(dead_code, reason = "only Linux follows its jobs"))]
    pub shell: Option<Pid>,
}

impl RunningCommand {
    /// One sentence on what it is doing, if the kernel tells. That takes about 50 ms.
    pub fn describe(self) -> Option<String> {
        #[cfg(target_os = "linux")]
        if !waking::is_only_way() {
            return stalls::describe(&self.terminal, self.group, self.shell);
        }
        rough_stalls::describe(&self.terminal, self.group)
    }
}

/// What the processes of `group` are doing with the terminal, by what they are blocked in, and the
/// limit on their wait for it if that is very short. It gives up only with [`Effort::Quick`].
#[cfg_attr(target_os = "macos", expect(unused_variables, reason = "macOS never says"))]
fn activity(group: &[Pid], query: Query, effort: Effort) -> Option<(Activity, Option<Duration>)> {
    #[cfg(target_os = "linux")]
    if !waking::is_only_way() {
        return threads::activity(group, query, effort);
    }
    (effort == Effort::Full).then_some((Activity::Unknown, None))
}
