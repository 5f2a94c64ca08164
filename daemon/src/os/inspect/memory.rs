//! Whether the kernel has killed a process for lack of memory. Its status is that of any SIGKILL.

/// How many processes Linux has killed for that since it started, in any cgroup.
pub fn kill_count() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// A notice, if there has been such a kill since the count was `earlier`.
pub fn notice_since(earlier: u64) -> Option<String> {
    (kill_count()? > earlier).then(|| {
        "Memory ran out: the kernel killed a process for that, probably this one. Use less \
         memory or fewer parallel jobs."
            .into()
    })
}
