//! Asks the kernel about processes and ports.
//!
//! Reading another process's memory, command line or open files waits for that process's own locks
//! and mounts, and listing all processes takes milliseconds. So whatever does either belongs on a
//! thread that may block.

pub mod ports;
pub mod processes;
#[cfg(target_os = "linux")]
mod sockets;
mod terminal_processes;
#[cfg(target_os = "linux")]
mod threads;

use std::time::Duration;

use rustix::fs::Dev;
use rustix::process::Pid;

pub use self::terminal_processes::TerminalProcesses;
use crate::engine::Activity;

/// What a terminal's foreground processes are doing.
#[derive(Debug, Default)]
pub struct Foreground {
    pub activity: Activity,
    /// The limit on their wait for the terminal, if it is very short.
    pub pause: Option<Duration>,
    /// Each one's command line, unless they are at work.
    pub command_lines: Vec<(Pid, Vec<String>)>,
}

/// Examines the process `group` that has the terminal with this `device` number.
pub fn foreground(
    terminal: &TerminalProcesses,
    group: Pid,
    device: Dev,
    is_line_mode: bool,
) -> Foreground {
    let mut members = terminal.list();
    members.retain(|&pid| processes::group_of(pid) == Some(group));
    let mut found = Foreground::default();
    found.activity = activity(&members, device, is_line_mode, &mut found.pause);
    if found.activity != Activity::Working {
        found.command_lines =
            members.into_iter().map(|pid| (pid, processes::arguments(pid))).collect();
    }
    found
}

#[cfg(target_os = "linux")]
use self::threads::activity;

/// Without `/proc`, only the terminal's settings are left to go by.
#[cfg(not(target_os = "linux"))]
fn activity(_: &[Pid], _: Dev, _: bool, _: &mut Option<Duration>) -> Activity {
    Activity::Unknown
}
