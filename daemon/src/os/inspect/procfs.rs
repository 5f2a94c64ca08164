//! What Linux tells of any process, without the right to trace it.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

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

/// The line in a process's or a thread's `stat` file.
pub struct Stat {
    pub name: String,
    /// The fields after the name.
    rest: String,
}

impl Stat {
    pub fn of(pid: Pid) -> Option<Self> {
        Self::read(format!("/proc/{pid}/stat").as_ref())
    }

    pub fn read(path: &Path) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&fs::read(path).ok()?))
    }

    fn parse(line: &str) -> Option<Self> {
        // The name is in brackets, and can hold anything.
        let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
        Some(Self { name: name.into(), rest: rest.into() })
    }

    /// The letter for the state, as in `ps`.
    pub fn state(&self) -> Option<char> {
        self.rest.chars().next()
    }

    /// A field after the name. They are numbered as in proc_pid_stat(5), where the name is 2.
    pub fn field<T: FromStr>(&self, number: usize) -> Option<T> {
        self.rest.split_ascii_whitespace().nth(number - 3)?.parse().ok()
    }
}

/// One [field](Stat::field) of the process's `stat` file.
pub fn stat_field(pid: Pid, number: usize) -> Option<u64> {
    Stat::of(pid)?.field(number)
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
    Stat::of(pid).filter(|stat| !matches!(stat.state(), Some('Z' | 'X'))).map(|stat| stat.name)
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

/// The inode of the socket that a link in `/proc/PID/fd` stands for, if it is one.
pub fn socket_inode(link: &Path) -> Option<u64> {
    let target = fs::read_link(link).ok()?;
    target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// Whether the process has a socket open, unless its descriptors cannot be seen.
pub fn has_sockets(pid: Pid) -> Option<bool> {
    let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    Some(descriptors.any(|entry| socket_inode(&entry.path()).is_some()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_the_fields_after_it() {
        let stat = Stat::parse("7 (a (b) Z 9) S 1 -1\n").unwrap();
        assert_eq!((stat.name.as_str(), stat.state()), ("a (b) Z 9", Some('S')));
        assert_eq!([4, 5, 6].map(|number| stat.field::<i32>(number)), [Some(1), Some(-1), None]);
    }
}
