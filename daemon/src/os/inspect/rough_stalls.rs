//! Says what a command is doing, where the kernel will not say what its processes are blocked in.

use std::time::Duration;

use rustix::process::Pid;

use super::{TerminalProcesses, ports, processes};

/// A process uses the CPU if most of this many looks find it running.
const LOOKS: usize = 5;
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// One sentence on the `group` in the foreground of a terminal.
pub fn describe(terminal: &TerminalProcesses, group: Pid) -> Option<String> {
    let members =
        || terminal.list().into_iter().filter(|&it| processes::group_of(it) == Some(group));
    let is_running = |&pid: &Pid| processes::sample(pid).is_some_and(|it| it.is_running);
    let look = |_| {
        std::thread::sleep(LOOK_INTERVAL);
        members().find(is_running)
    };
    let running: Vec<_> = (0..LOOKS).filter_map(look).collect();
    let members: Vec<_> = members().collect();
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
    let named = |pid| Some(format!("`{}` (pid {pid})", processes::name(pid)?.escape_debug()));
    Some(format!("{} {doing}.", named(pid).or_else(|| named(group))?))
}
