//! What Linux tells of any process, without the right to trace it.

use std::fs;
use std::path::PathBuf;

use rustix::process::Pid;

use super::waking::Sample;

/// Parts of the names of kernel functions in which a thread waits for anything but a terminal.
const OTHER_WAITS: [&str; 5] = ["nanosleep", "do_wait", "futex", "pipe_", "sigsuspend"];

pub fn all() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// The process's command line.
pub fn arguments(pid: Pid) -> Vec<String> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect()
}

pub fn directory(pid: Pid) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// Whether the id is a process's, and not that of one of its other threads.
pub fn is_process(pid: Pid) -> bool {
    // SAFETY: it takes plain numbers, and signal 0 is not sent.
    let found = unsafe { libc::syscall(libc::SYS_tgkill, pid.as_raw_pid(), pid.as_raw_pid(), 0) };
    found == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// The number in this field of `/proc/PID/stat`, counted as in its manual page.
pub fn stat_field(pid: Pid, field: usize) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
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
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|&byte| byte == 0).any(|found| found == setting.as_bytes())
}

/// The process's name, unless it has ended.
pub fn name(pid: Pid) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (start, rest) = stat.rsplit_once(") ")?;
    (!rest.starts_with(['Z', 'X'])).then_some(start.split_once('(')?.1.into())
}

pub fn sample(pid: Pid) -> Option<Sample> {
    let mut sample = Sample::default();
    for thread in fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten() {
        let status = fs::read(thread.path().join("status")).ok()?;
        for line in String::from_utf8_lossy(&status).lines() {
            match line.split_once(":\t") {
                Some(("State", state)) => {
                    sample.is_running |= state.starts_with(['R', 'D']);
                    sample.is_stopped |= state.starts_with(['T', 't']);
                }
                Some(("voluntary_ctxt_switches" | "nonvoluntary_ctxt_switches", count)) => {
                    sample.switches += count.parse::<u64>().ok()?;
                }
                _ => {}
            }
        }
        // It is 0 for a setuid program.
        let function = fs::read_to_string(thread.path().join("wchan")).unwrap_or_default();
        sample.may_await_input |= !OTHER_WAITS.iter().any(|wait| function.contains(wait));
    }
    Some(sample)
}

pub fn has_sockets(pid: Pid) -> Option<bool> {
    let is_socket = |path: PathBuf| path.as_os_str().as_encoded_bytes().starts_with(b"socket:");
    let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    Some(descriptors.any(|entry| entry.path().read_link().is_ok_and(is_socket)))
}
