//! A process's children and descendants, from `/proc/PID/task/*/children`.

use std::fs;

use rustix::process::Pid;

/// More descendants than this are not looked at.
const MOST_DESCENDANTS: usize = 256;

pub fn children(pid: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let list: String = lists.collect();
    list.split_whitespace().filter_map(|word| Pid::from_raw(word.parse().ok()?)).collect()
}

/// The processes that descend from `ancestors`, the nearest first.
pub fn descendants(ancestors: &[Pid]) -> Vec<Pid> {
    let mut found = ancestors.to_vec();
    for index in 0..MOST_DESCENDANTS {
        let Some(&parent) = found.get(index) else { break };
        found.extend(children(parent).into_iter().filter(|child| !ancestors.contains(child)));
    }
    found.split_off(ancestors.len())
}
