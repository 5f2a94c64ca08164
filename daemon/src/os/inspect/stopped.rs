//! Finds a stopped process that a terminal's foreground may be waiting for, from `/proc/PID/stat`.

use rustix::process::Pid;

use super::procfs::Stat;
use crate::engine::{Cause, Stop};

struct Process {
    pid: i32,
    name: String,
    is_stopped: bool,
    parent: i32,
    group: i32,
    /// Whether it ignores SIGTTOU, as every shell with job control does.
    controls_jobs: bool,
    /// The signal that stopped it. It is 0 once its parent has been told, for a setuid program,
    /// and before Linux 5.17.
    signal: i32,
}

impl Process {
    fn read(pid: Pid) -> Option<Self> {
        let stat = Stat::of(pid)?;
        let number = |field| stat.field::<i32>(field);
        Some(Self {
            pid: pid.as_raw_pid(),
            is_stopped: stat.state() == Some('T'),
            parent: number(4)?,
            group: number(5)?,
            controls_jobs: number(33)? & 1 << (libc::SIGTTOU - 1) != 0,
            signal: number(52).unwrap_or(0),
            name: stat.name,
        })
    }
}

/// One of a terminal's `processes` that is stopped, and is in the foreground `group` or descends
/// from it.
pub fn find(processes: &[Pid], group: Pid) -> Option<Stop> {
    let all: Vec<_> = processes.iter().copied().filter_map(Process::read).collect();
    let is_in_front = |process: &&Process| process.group == group.as_raw_pid();
    let is_waited_for = |stopped: &&Process| {
        let parent = |child: &&Process| all.iter().find(|process| process.pid == child.parent);
        let mut ancestors = std::iter::successors(Some(*stopped), parent).take(all.len());
        ancestors.find(is_in_front).is_some_and(|holder| {
            // A shell does not wait for the jobs that it knows to be stopped, nor for any job while
            // it runs a command substitution.
            let waits_for_jobs = stopped.signal != 0 && all.iter().filter(is_in_front).count() == 1;
            !holder.controls_jobs || holder.pid == stopped.pid || waits_for_jobs
        })
    };
    let stopped = all.iter().filter(|process| process.is_stopped).find(is_waited_for)?;
    let cause = match stopped.signal {
        libc::SIGTTIN | libc::SIGTTOU => Cause::Background,
        0 if !is_in_front(&stopped) => Cause::Background,
        libc::SIGTSTP => Cause::Suspension,
        _ => Cause::Other,
    };
    Some(Stop::Process { pid: stopped.pid as u32, name: stopped.name.clone(), cause })
}
