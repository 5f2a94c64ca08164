//! A process's resource limits and niceness, which a client's sessions start with.

use std::collections::BTreeMap;

use rustix::process::{Resource, getpriority_process, getrlimit};
use serde::{Deserialize, Serialize};

/// As much as is known of a process's limits.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProcessLimits {
    /// From -20, the highest priority, to 19.
    pub niceness: Option<i32>,
    /// The soft and the hard limit, by the names in [`ProcessLimits::RESOURCES`].
    pub resources: BTreeMap<String, [u64; 2]>,
}

impl ProcessLimits {
    /// Stands for no limit.
    pub const UNLIMITED: u64 = u64::MAX;

    /// This system's resources, with the names that `limits.conf` and `prlimit` use.
    pub const RESOURCES: &[(&str, Resource)] = &[
        ("as", Resource::As),
        ("core", Resource::Core),
        ("cpu", Resource::Cpu),
        ("data", Resource::Data),
        ("fsize", Resource::Fsize),
        ("memlock", Resource::Memlock),
        ("nofile", Resource::Nofile),
        ("nproc", Resource::Nproc),
        ("stack", Resource::Stack),
        #[cfg(target_os = "linux")]
        ("locks", Resource::Locks),
        #[cfg(target_os = "linux")]
        ("msgqueue", Resource::Msgqueue),
        #[cfg(target_os = "linux")]
        ("nice", Resource::Nice),
        #[cfg(target_os = "linux")]
        ("rss", Resource::Rss),
        #[cfg(target_os = "linux")]
        ("rtprio", Resource::Rtprio),
        #[cfg(target_os = "linux")]
        ("rttime", Resource::Rttime),
        #[cfg(target_os = "linux")]
        ("sigpending", Resource::Sigpending),
    ];

    /// Limits with these values.
    pub fn new(niceness: Option<i32>, resources: BTreeMap<String, [u64; 2]>) -> Self {
        Self { niceness, resources }
    }

    /// Those of this process.
    pub fn own() -> Self {
        let read = |&(name, resource): &(&str, Resource)| {
            let limit = getrlimit(resource);
            (name.into(), [limit.current, limit.maximum].map(|it| it.unwrap_or(Self::UNLIMITED)))
        };
        Self::new(getpriority_process(None).ok(), Self::RESOURCES.iter().map(read).collect())
    }
}
