//! The processes of one terminal, kept up to date without going through all of the system's.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::processes;

/// Looking at more new ids than this is no quicker than looking at everything.
const MOST_NEW: i32 = 200;
/// A process has its id a moment before it can be looked up, so the latest are looked at again.
const OVERLAP: i32 = 8;
/// Ids can wrap around unnoticed, so every process is looked at this often.
const FULL_SCAN_INTERVAL: Duration = Duration::from_secs(1);

/// The processes on one terminal. Clones share what has been found, and can go to other threads.
#[derive(Debug, Clone)]
pub struct TerminalProcesses {
    leader: Pid,
    cache: Arc<Mutex<Cache>>,
}

#[derive(Debug, Default)]
struct Cache {
    members: Vec<Pid>,
    /// The system's latest id at the last look, and when everything was last looked at.
    seen: Option<(i32, Instant)>,
}

/// The id that the system gave out last. Linux gives them in order.
fn latest_id() -> Option<i32> {
    let mut text = [0; 16];
    let length = std::io::Read::read(
        &mut std::fs::File::open("/proc/sys/kernel/ns_last_pid").ok()?,
        &mut text,
    )
    .ok()?;
    std::str::from_utf8(&text[..length]).ok()?.trim().parse().ok()
}

impl TerminalProcesses {
    /// Those on the terminal that `leader` was started on.
    pub fn of(leader: Pid) -> Self {
        Self { leader, cache: Arc::default() }
    }

    /// The same, if `leader` has only just started. Every other then has a later id.
    pub fn of_new(leader: Pid) -> Self {
        let seen = Some((leader.as_raw_pid(), Instant::now()));
        Self { leader, cache: Arc::new(Cache { members: vec![leader], seen }.into()) }
    }

    /// Whether a quick look shows that none is left.
    pub fn are_known_to_be_gone(&self) -> bool {
        // The second look finds the child of one that forked and exited during the first.
        (0..2).all(|_| self.list_without_full_scan().is_some_and(|members| members.is_empty()))
    }

    pub fn list(&self) -> Vec<Pid> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if !cache.add_new_processes() {
            cache.seen = latest_id().map(|latest| (latest, Instant::now()));
            cache.members = processes::all().collect();
        }
        cache.on_terminal(self.leader)
    }

    /// Those that are in the process `group`.
    pub(super) fn in_group(&self, group: Pid) -> Vec<Pid> {
        let mut members = self.list();
        members.retain(|&pid| processes::group_of(pid) == Some(group));
        members
    }

    /// As [`TerminalProcesses::list`], unless that would have to go through every process.
    pub fn list_without_full_scan(&self) -> Option<Vec<Pid>> {
        let mut cache = self.cache.try_lock().ok()?;
        cache.add_new_processes().then(|| cache.on_terminal(self.leader))
    }
}

impl Cache {
    /// Adds the ids that have been given out since the last look, and says whether that is enough.
    fn add_new_processes(&mut self) -> bool {
        let Some((latest, (earlier, scanned))) = latest_id().zip(self.seen) else { return false };
        if !(0..MOST_NEW).contains(&(latest - earlier)) || scanned.elapsed() >= FULL_SCAN_INTERVAL {
            return false;
        }
        let new = ((earlier - OVERLAP).max(1)..=latest).filter_map(Pid::from_raw);
        self.members.extend(new.filter(|&pid| processes::is_process(pid)));
        self.members.sort_unstable_by_key(|pid| pid.as_raw_pid());
        self.members.dedup();
        self.seen = Some((latest, scanned));
        true
    }

    /// Drops the processes that are not on the terminal of `leader`, and returns the others.
    fn on_terminal(&mut self, leader: Pid) -> Vec<Pid> {
        self.members.retain(|&pid| processes::session_of(pid) == Some(leader));
        self.members.shrink_to(16);
        self.members.clone()
    }
}
