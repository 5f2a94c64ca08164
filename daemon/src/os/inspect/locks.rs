//! Finds who holds a lock on a file.

use std::fs;

use rustix::process::Pid;

use super::processes;

/// A lock in `/proc/locks` or `fdinfo`, which read `1: FLOCK ADVISORY WRITE PID MAJOR:MINOR:INODE`.
/// One that is only waited for has `->` after its number.
struct Lock<'a> {
    is_held: bool,
    /// The process that asked for it. The open file may since have passed to another.
    taker: Option<Pid>,
    file: &'a str,
}

impl<'a> Lock<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let words: Vec<_> = line.split_whitespace().collect();
        let [.., taker, file, _start, _end] = words[..] else { return None };
        let taker = taker.parse().ok().filter(|pid| *pid > 0).and_then(Pid::from_raw);
        Some(Self { is_held: !words.contains(&"->"), taker, file })
    }
}

/// The process that holds a lock on the file which `waiter` has open as `descriptor`.
pub fn holder(waiter: Pid, descriptor: i32) -> Option<Pid> {
    let info = fs::read_to_string(format!("/proc/{waiter}/fdinfo/{descriptor}")).ok()?;
    let inode = info.lines().find_map(|line| line.strip_prefix("ino:"))?.trim();
    let table = fs::read_to_string("/proc/locks").ok()?;
    let locks: Vec<_> = table.lines().filter_map(Lock::parse).collect();
    let is_waiters = |lock: &&Lock| !lock.is_held && lock.file.rsplit(':').next() == Some(inode);
    let file = locks.iter().find(is_waiters)?.file;

    let held = locks.iter().filter(|lock| lock.is_held && lock.file == file);
    let mut takers = held.filter_map(|lock| lock.taker).filter(|&pid| pid != waiter);
    // Another user's descriptors cannot be seen, so that process is taken at its word.
    let is_taker = |&pid: &Pid| processes::name(pid).is_some() && holds(pid, file) != Some(false);
    // The taker may have ended, and left the locked file open in a child.
    let is_heir = |&pid: &Pid| pid != waiter && holds(pid, file) == Some(true);
    takers.find(is_taker).or_else(|| processes::all().find(is_heir))
}

/// Whether one of the process's descriptors has a lock on `file`, if they can be seen.
fn holds(pid: Pid, file: &str) -> Option<bool> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).ok()?.flatten();
    let has_lock = |info: String| {
        let locks = info.lines().filter_map(|line| Lock::parse(line.strip_prefix("lock:")?));
        locks.into_iter().any(|lock| lock.file == file)
    };
    Some(descriptors.filter_map(|entry| fs::read_to_string(entry.path()).ok()).any(has_lock))
}
