//! Says what a command is doing, where the kernel will not say what its processes are blocked in.

use std::time::Duration;

use rustix::process::Pid;

use super::{TerminalProcesses, ports, processes};

/// A thread is runnable or waits for the disk at some instant in almost any command. So those count
/// only if most of this many looks find them.
pub const LOOKS: usize = 5;
pub const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// The process's name and id for a sentence, unless it has ended.
pub fn name(pid: Pid) -> Option<String> {
    Some(format!("`{}` (pid {pid})", processes::name(pid)?.escape_debug()))
}

/// One sentence on the `group` in the foreground of a terminal.
pub fn describe(terminal: &TerminalProcesses, group: Pid) -> Option<String> {
    let is_running = |&pid: &Pid| processes::sample(pid).is_some_and(|it| it.is_running);
    let look = |_| {
        std::thread::sleep(LOOK_INTERVAL);
        terminal.in_group(group).into_iter().find(is_running)
    };
    let running: Vec<_> = (0..LOOKS).filter_map(look).collect();
    let members = terminal.in_group(group);
    let find = |is_so: &dyn Fn(Pid) -> bool| members.iter().copied().find(|&pid| is_so(pid));

    let (pid, doing) = if running.len() > LOOKS / 2 {
        (*running.last()?, "is using the CPU")
    } else if let Some(pid) = find(&|pid| processes::sample(pid).is_some_and(|it| it.is_stopped)) {
        (pid, "is stopped")
    } else if let Some(pid) = find(&|pid| !ports::of(&[pid]).is_empty()) {
        (pid, "is waiting for connections")
    } else {
        // A parent only waits for its children.
        let is_parent = |pid| members.iter().any(|&it| processes::parent_of(it) == Some(pid));
        (find(&|pid| !is_parent(pid))?, "is sleeping or blocked")
    };
    // A short-lived process may have ended by now, and then the first of the command is named.
    Some(format!("{} {doing}.", name(pid).or_else(|| name(group))?))
}
