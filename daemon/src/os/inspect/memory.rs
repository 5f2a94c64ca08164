//! Whether the kernel has killed a process for lack of memory. Its status is that of any SIGKILL.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// How long a count is used again by [`recent_kill_count`].
const FRESH_FOR: Duration = Duration::from_millis(100);

/// How many processes Linux has killed for that since it started, in any cgroup.
pub fn kill_count() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// The same as of a moment ago. Reading it takes too long to be done for each of many forks.
pub fn recent_kill_count() -> Option<u64> {
    thread_local!(static LATEST: Cell<Option<(Instant, Option<u64>)>> = const { Cell::new(None) });
    let fresh = LATEST.get().filter(|(at, _)| at.elapsed() < FRESH_FOR);
    let (at, count) = fresh.unwrap_or_else(|| (Instant::now(), kill_count()));
    LATEST.set(Some((at, count)));
    count
}

/// A notice, if there has been such a kill since the count was `earlier`.
pub fn notice_since(earlier: u64) -> Option<String> {
    (kill_count()? > earlier).then(|| {
        "Memory ran out: the kernel killed a process for that, probably this one. Use less \
         memory or fewer parallel jobs."
            .into()
    })
}
