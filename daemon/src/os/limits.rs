//! Gives a session's process the resource limits and niceness of its client.
//!
//! Without privileges, a process can neither raise a hard limit nor lower its niceness. So the
//! daemon can grant no more than it has itself, which it got from the client that started it.

use cleat_proto::v2::ProcessLimits;
use rustix::process::{
    Pid, Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit,
};

const RESOURCES: &[(&str, Resource)] = ProcessLimits::RESOURCES;

/// A soft and a hard limit.
type Limit = [u64; 2];

/// What a process has not been given: a bit for each of [`RESOURCES`], and one for the niceness.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Refused(pub u32);

impl Refused {
    const NICENESS: usize = RESOURCES.len();

    fn add(&mut self, index: usize) {
        self.0 |= 1 << index;
    }

    fn has(self, index: usize) -> bool {
        self.0 & (1 << index) != 0
    }

    /// Names each of them with the value that was `wanted`.
    pub fn describe(self, wanted: &ProcessLimits) -> Option<String> {
        let number = |value| match value {
            ProcessLimits::UNLIMITED => "unlimited".into(),
            value => u64::to_string(&value),
        };
        let niceness = wanted.niceness.filter(|_| self.has(Self::NICENESS));
        let limits = known(wanted).filter(|&(index, _)| self.has(index)).map(|(index, limit)| {
            let [soft, hard] = limit.map(number);
            format!("{} limit ({soft}, hard {hard})", RESOURCES[index].0)
        });
        let niceness = niceness.map(|niceness| format!("priority (niceness {niceness})"));
        let parts: Vec<_> = niceness.into_iter().chain(limits).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// The notice for a process that has been started without them.
    pub fn notice(self, wanted: &ProcessLimits) -> Option<String> {
        Some(format!(
            "The session has less than its client's {}: cleatd was started with less, and cannot \
             raise that. After `cleatctl daemon stop`, which ends every session, the next client \
             starts it with its own.",
            self.describe(wanted)?
        ))
    }
}

/// The resource limits in `limits`, each with its index in [`RESOURCES`].
fn known(limits: &ProcessLimits) -> impl Iterator<Item = (usize, Limit)> {
    let resources = RESOURCES.iter().enumerate();
    resources.filter_map(|(index, (name, _))| Some((index, *limits.resources.get(*name)?)))
}

fn to_rlimit(limit: Limit) -> Rlimit {
    let [current, maximum] = limit.map(|it| (it != ProcessLimits::UNLIMITED).then_some(it));
    Rlimit { current, maximum }
}

/// As much of `limit` as fits under a hard limit that cannot be raised.
fn capped(limit: Limit, hard: Option<u64>) -> Limit {
    limit.map(|value| value.min(hard.unwrap_or(value)))
}

/// Gives this process as much as it can have of what is `wanted`. It allocates nothing, so it can
/// be called between `fork` and `exec`.
pub fn adopt(wanted: &ProcessLimits) -> Refused {
    let mut refused = Refused::default();
    for (index, limit) in known(wanted) {
        let resource = RESOURCES[index].1;
        if setrlimit(resource, to_rlimit(limit)).is_err() {
            let _ = setrlimit(resource, to_rlimit(capped(limit, getrlimit(resource).maximum)));
            refused.add(index);
        }
    }
    // This comes last, since the `nice` limit says how low the niceness may go.
    if wanted.niceness.is_some_and(|niceness| setpriority_process(None, niceness).is_err()) {
        refused.add(Refused::NICENESS);
    }
    refused
}

/// Moves a running `shell` from its `old` client's limits to a `new` one's. A limit that the shell
/// has set itself stays. With `niceness_only`, each other limit that would change is refused.
pub fn change(
    shell: Pid,
    old: &ProcessLimits,
    new: &ProcessLimits,
    niceness_only: bool,
) -> Refused {
    let (mut refused, own) = (Refused::default(), ProcessLimits::own());
    for (index, limit) in known(new) {
        let (name, resource) = RESOURCES[index];
        // Where the old client's was not known, the shell got the daemon's.
        let old_limit = old.resources.get(name).or(own.resources.get(name)).copied();
        let granted = old_limit.map(|limit| capped(limit, getrlimit(resource).maximum));
        let now = system::get(shell, resource);
        if old_limit == Some(limit) || ![None, old_limit, granted].contains(&now) {
            continue;
        }
        let set = |limit| !niceness_only && system::set(shell, resource, limit);
        if !set(limit) {
            set(capped(limit, now.map(|[_, hard]| hard)));
            refused.add(index);
        }
    }
    let niceness = new.niceness.filter(|_| new.niceness != old.niceness.or(own.niceness));
    if niceness.is_some_and(|niceness| setpriority_process(Some(shell), niceness).is_err()) {
        refused.add(Refused::NICENESS);
    }
    refused
}

/// What the kernel tells of another process's limits. On macOS that is only the niceness.
pub fn of_process(pid: Pid) -> ProcessLimits {
    let read = |&(name, resource): &(&str, _)| Some((name.into(), system::get(pid, resource)?));
    let resources = RESOURCES.iter().filter_map(read).collect();
    ProcessLimits::new(getpriority_process(Some(pid)).ok(), resources)
}

#[cfg(target_os = "linux")]
mod system {
    use super::{Limit, Pid, Resource};

    pub fn get(pid: Pid, resource: Resource) -> Option<Limit> {
        let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: a null pointer means that nothing is set, and `limit` outlives the call.
        let status = unsafe {
            libc::prlimit64(pid.as_raw_pid(), resource as _, std::ptr::null(), &mut limit)
        };
        (status == 0).then_some([limit.rlim_cur, limit.rlim_max])
    }

    pub fn set(pid: Pid, resource: Resource, limit: Limit) -> bool {
        rustix::process::prlimit(Some(pid), resource, super::to_rlimit(limit)).is_ok()
    }
}

/// macOS has no call for another process's limits.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Limit, Pid, Resource};

    pub fn get(_: Pid, _: Resource) -> Option<Limit> {
        None
    }

    pub fn set(_: Pid, _: Resource, _: Limit) -> bool {
        false
    }
}
