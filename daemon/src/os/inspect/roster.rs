//! The processes of one terminal, kept up to date without going through all of the system's.

use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::processes;

/// Looking at more new ids than this is no quicker than looking at everything.
const MOST_NEW: i32 = 200;
/// A process has its id a moment before it can be looked up, so the latest are looked at again.
const OVERLAP: i32 = 8;
/// Ids can go all the way round unnoticed, so everything is looked at this often.
const LONGEST_TRUST: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct TerminalProcesses {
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
    /// The processes on the terminal that `leader` was started on.
    pub fn members(&mut self, leader: Pid) -> &[Pid] {
        let latest = latest_id();
        match latest.zip(self.seen) {
            Some((latest, (earlier, since)))
                if (0..MOST_NEW).contains(&(latest - earlier))
                    && since.elapsed() < LONGEST_TRUST =>
            {
                let new = ((earlier - OVERLAP).max(1)..=latest).filter_map(Pid::from_raw);
                self.members.extend(new.filter(|&pid| processes::is_process(pid)));
                self.members.sort_unstable_by_key(|pid| pid.as_raw_pid());
                self.members.dedup();
                self.seen = Some((latest, since));
            }
            _ => {
                (self.members, self.seen) =
                    (processes::all().collect(), latest.map(|latest| (latest, Instant::now())))
            }
        }
        self.members.retain(|&pid| processes::session_of(pid) == Some(leader));
        self.members.shrink_to(16);
        &self.members
    }
}
