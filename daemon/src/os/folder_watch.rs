//! Says when a folder, or something in it, may have been removed.

use std::path::Path;
use std::time::Duration;

/// How often to look where the system gives no events.
const POLL_INTERVAL: Duration = Duration::from_secs(3);

pub struct FolderWatch {
    #[cfg(target_os = "linux")]
    events: Option<tokio::io::unix::AsyncFd<std::os::fd::OwnedFd>>,
}

#[cfg(target_os = "linux")]
impl FolderWatch {
    pub fn new(folder: &Path) -> Self {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags as Watch};
        let start = || {
            let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            let removals =
                Watch::DELETE | Watch::MOVED_FROM | Watch::DELETE_SELF | Watch::MOVE_SELF;
            inotify::add_watch(&events, folder, removals).ok()?;
            // SAFETY: the `AsyncFd` owns the descriptor, which stays open until it is dropped.
            unsafe { tokio::io::unix::AsyncFd::register(events) }.ok()
        };
        // A user's inotify watches can run out.
        Self { events: start() }
    }

    /// Returns when it is time to look at the folder again.
    pub async fn removal(&mut self) {
        let read = |events: &_| Ok(rustix::io::read(events, &mut [0; 4096])?);
        if let Some(events) = &self.events
            && events.async_io(tokio::io::Interest::READABLE, read).await.is_ok()
        {
            return;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

#[cfg(not(target_os = "linux"))]
impl FolderWatch {
    pub fn new(_folder: &Path) -> Self {
        Self {}
    }

    /// Returns when it is time to look at the folder again.
    pub async fn removal(&mut self) {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
