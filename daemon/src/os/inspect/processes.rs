//! Finds and ends the processes of a terminal.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cleat_proto::SessionId;
use cleat_proto::paths::INSIDE_VARIABLE;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use tokio::signal::unix::{SignalKind, signal};

/// How long processes get to end after SIGHUP, and after SIGKILL.
const GRACE: Duration = Duration::from_millis(500);

#[cfg(target_os = "linux")]
mod system {
    use super::Pid;

    pub fn all() -> impl Iterator<Item = Pid> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
    }

    /// The process's command line.
    pub fn arguments(pid: Pid) -> Vec<String> {
        let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect()
    }

    pub fn directory(pid: Pid) -> Option<super::PathBuf> {
        std::fs::read_link(format!("/proc/{pid}/cwd")).ok()
    }

    /// Whether the id is a process's, and not that of one of its other threads.
    pub fn is_process(pid: Pid) -> bool {
        // SAFETY: it takes plain numbers, and signal 0 is not sent.
        let found =
            unsafe { libc::syscall(libc::SYS_tgkill, pid.as_raw_pid(), pid.as_raw_pid(), 0) };
        found == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
    }

    /// The number in this field of `/proc/PID/stat`, counted as in its manual page.
    pub fn stat_field(pid: Pid, field: usize) -> Option<u64> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The second field is the name, which can hold anything.
        let stat = String::from_utf8_lossy(&stat);
        stat.rsplit(") ").next()?.split(' ').nth(field - 3)?.parse().ok()
    }

    pub fn parent_of(pid: Pid) -> Option<Pid> {
        Pid::from_raw(stat_field(pid, 4)?.try_into().ok()?)
    }

    /// Whether the process has the same parent as this one.
    pub fn is_sibling(pid: Pid) -> bool {
        stat_field(pid, 4) == Some(Pid::as_raw(rustix::process::getppid()) as u64)
    }

    /// Whether the process was started with `setting` in its environment.
    pub fn has_setting(pid: Pid, setting: &str) -> bool {
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|found| found == setting.as_bytes())
    }

    /// The process's name, unless it has ended.
    pub fn name(pid: Pid) -> Option<String> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (start, rest) = stat.rsplit_once(") ")?;
        (!rest.starts_with(['Z', 'X'])).then_some(start.split_once('(')?.1.into())
    }
}

#[cfg(target_os = "macos")]
mod system {
    use super::Pid;

    pub fn all() -> impl Iterator<Item = Pid> {
        let mut pids = vec![0; 1 << 15];
        // SAFETY: the size given is that of the buffer.
        let count = unsafe {
            libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32)
        };
        pids.truncate(count.max(0) as usize);
        pids.into_iter().filter_map(Pid::from_raw)
    }

    pub use super::exists as is_process;

    /// What `proc_pidinfo` gives for this `kind`.
    ///
    /// # Safety
    ///
    /// `T` must be the struct of that kind, and hold only numbers.
    unsafe fn info<T>(pid: Pid, kind: i32) -> Option<T> {
        // SAFETY: zeros are a valid `T`, and the size given is its own.
        unsafe {
            let (mut info, size) = (std::mem::zeroed::<T>(), size_of::<T>() as i32);
            let length =
                libc::proc_pidinfo(pid.as_raw_pid(), kind, 0, (&raw mut info).cast(), size);
            (length > 0).then_some(info)
        }
    }

    pub fn directory(pid: Pid) -> Option<super::PathBuf> {
        use std::os::unix::ffi::OsStringExt;
        // SAFETY: that is the kind's struct.
        let info: libc::proc_vnodepathinfo = unsafe { info(pid, libc::PROC_PIDVNODEPATHINFO) }?;
        let path = info.pvi_cdir.vip_path.as_flattened().iter().map(|&byte| byte as u8);
        Some(std::ffi::OsString::from_vec(path.take_while(|&byte| byte != 0).collect()).into())
    }

    pub fn parent_of(pid: Pid) -> Option<Pid> {
        // SAFETY: that is the kind's struct.
        let info: libc::proc_bsdinfo = unsafe { info(pid, libc::PROC_PIDTBSDINFO) }?;
        Pid::from_raw(info.pbi_ppid.try_into().ok()?)
    }

    /// Orphans go to launchd, and never to the keeper.
    pub fn is_sibling(_: Pid) -> bool {
        false
    }

    pub fn has_setting(_: Pid, _setting: &str) -> bool {
        false
    }

    /// The process's command line, of which only the program is looked up here.
    pub fn arguments(pid: Pid) -> Vec<String> {
        name(pid).into_iter().collect()
    }

    /// The process's name, unless it has ended.
    pub fn name(pid: Pid) -> Option<String> {
        let mut path = [0u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
        // SAFETY: the size given is that of the buffer.
        let length = unsafe {
            libc::proc_pidpath(pid.as_raw_pid(), path.as_mut_ptr().cast(), path.len() as u32)
        };
        let path = String::from_utf8_lossy(path.get(..usize::try_from(length).ok()?)?);
        path.rsplit('/').next().filter(|name| !name.is_empty()).map(String::from)
    }
}

#[cfg(target_os = "linux")]
pub use system::stat_field;
pub use system::{all, arguments, is_process, is_sibling, name, parent_of};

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
