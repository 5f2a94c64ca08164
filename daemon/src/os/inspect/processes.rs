//! Finds and ends the processes of a terminal.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cleat_proto::SessionId;
use cleat_proto::paths::INSIDE_VARIABLE;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use tokio::signal::unix::{SignalKind, signal};

/// How long processes get to end after SIGHUP, and after SIGKILL.
const GRACE: Duration = Duration::from_millis(500);

#[cfg(target_os = "macos")]
use super::libproc as system;
#[cfg(target_os = "linux")]
use super::procfs as system;
#[cfg(target_os = "linux")]
pub use system::stat_field;
pub use system::{all, arguments, has_sockets, is_process, is_sibling, name, parent_of, sample};

// rustix assumes that these ids are never 0, but they are for kernel threads.
pub fn group_of(pid: Pid) -> Option<Pid> {
    // SAFETY: it takes and returns plain numbers.
    Pid::from_raw(unsafe { libc::getpgid(pid.as_raw_pid()) }.max(0))
}

pub fn session_of(pid: Pid) -> Option<Pid> {
    // SAFETY: it takes and returns plain numbers.
    Pid::from_raw(unsafe { libc::getsid(pid.as_raw_pid()) }.max(0))
}

/// The process's directory, unless that is the `known` one under any name, or has been deleted.
pub fn new_directory(pid: Pid, known: &Path) -> Option<PathBuf> {
    let current = system::directory(pid).filter(|current| current != known && current.exists())?;
    (known.canonicalize().ok().as_ref() != Some(&current)).then_some(current)
}

/// The processes in a process group.
pub fn in_group(group: Pid) -> impl Iterator<Item = Pid> {
    system::all().filter(move |&pid| group_of(pid) == Some(group))
}

/// The live processes of the terminals that `leaders` were started on.
pub fn on_terminals(leaders: &[Pid]) -> Vec<Pid> {
    if leaders.is_empty() {
        return Vec::new();
    }
    let belongs = |&pid: &Pid| session_of(pid).is_some_and(|session| leaders.contains(&session));
    system::all().filter(belongs).filter(|&pid| name(pid).is_some()).collect()
}

/// Whether a process has this id. For one that was reaped, that means the id has been reused.
pub fn exists(pid: Pid) -> bool {
    process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH)
}

/// Sends `signal` to each process, and wakes it so that it can act on it.
pub fn send(signal: Signal, pids: impl IntoIterator<Item = Pid>) {
    for pid in pids {
        // One that is gone needs no signal, and one that refuses is found alive afterwards.
        let _ = process::kill_process(pid, signal)
            .and_then(|()| process::kill_process(pid, Signal::CONT));
    }
}

/// The names and ids of those of `pids` that are alive, if any is.
fn describe(pids: &[Pid]) -> Option<String> {
    let named: Vec<_> =
        pids.iter().filter_map(|&pid| Some(format!("{} (pid {pid})", name(pid)?))).collect();
    (!named.is_empty()).then(|| named.join(", "))
}

/// A notice that names those of `pids` that are still alive.
pub fn survivors_notice(pids: &[Pid]) -> Option<String> {
    Some(format!("These processes could not be ended: {}.", describe(pids)?))
}

/// Whether the process was started from inside `session`.
pub fn is_inside(pid: Pid, session: SessionId) -> bool {
    system::has_setting(pid, &format!("{INSIDE_VARIABLE}={session}"))
}

/// A notice that names the processes which have detached themselves from a closed session.
pub fn detached_notice(session: SessionId, survivors: &[Pid]) -> Option<String> {
    // The keeper has adopted them by now. Ruling out the daemon's own children is the cheapest
    // test.
    let orphans =
        system::all().filter(|&pid| !is_child(pid) && is_sibling(pid) && !survivors.contains(&pid));
    let detached: Vec<_> = orphans.filter(|&pid| is_inside(pid, session)).collect();
    Some(format!("These processes had detached themselves, and live on: {}.", describe(&detached)?))
}

/// Ends every process of the terminals that `leaders` were started on, and returns those that
/// would not go. Processes that started a session of their own are left alone. It blocks for up
/// to a second.
pub fn end_terminals(leaders: &[Pid]) -> Vec<Pid> {
    let mut left = on_terminals(leaders);
    for signal in [Signal::HUP, Signal::KILL] {
        let deadline = Instant::now() + GRACE;
        let mut pause = Duration::from_millis(1);
        send(signal, left.iter().copied());
        // Most of them are not the daemon's children, so their ends are not announced.
        while !left.is_empty() && Instant::now() < deadline {
            std::thread::sleep(pause);
            pause = (pause * 2).min(GRACE / 10);
            left = on_terminals(leaders);
            if signal == Signal::KILL {
                send(signal, left.iter().copied());
            }
        }
    }
    left
}

/// Collects a child's status whenever it ends, so that it leaves no zombie.
pub async fn reap(child: Pid) {
    let Ok(mut ends) = signal(SignalKind::child()) else { return };
    while matches!(process::waitpid(Some(child), WaitOptions::NOHANG), Ok(None)) {
        ends.recv().await;
    }
}

/// The status as a shell would give it.
pub fn shell_status(status: WaitStatus) -> i32 {
    status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0))
}

/// Whether the process is a child of this one.
pub fn is_child(pid: Pid) -> bool {
    use rustix::process::{WaitId, WaitIdOptions as Options};
    process::waitid(WaitId::Pid(pid), Options::EXITED | Options::NOHANG | Options::NOWAIT).is_ok()
}
