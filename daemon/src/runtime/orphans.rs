//! The exit statuses of shells that have lived through a crash. Such a shell is the keeper's child
//! and not this daemon's, so its status comes over the link to the keeper.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;

use rustix::process::Pid;
use tokio::sync::Notify;

use crate::os::inspect::processes;

/// A status can arrive before its session asks for it. Most are of processes that nobody asks
/// about.
const MOST_STATUSES: usize = 1024;
/// How often a process is looked for, when no keeper will report its end.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Orphans {
    /// The latest is first.
    statuses: RefCell<VecDeque<(Pid, i32)>>,
    has_keeper: Cell<bool>,
    changed: Notify,
}

impl Orphans {
    pub fn note_exit(&self, pid: Pid, status: i32) {
        let mut statuses = self.statuses.borrow_mut();
        statuses.truncate(MOST_STATUSES);
        statuses.push_front((pid, status));
        self.changed.notify_waiters();
    }

    pub fn set_has_keeper(&self, has_keeper: bool) {
        self.has_keeper.set(has_keeper);
        self.changed.notify_waiters();
    }

    /// Waits for the process to end, and returns its status if that is known.
    pub async fn wait_for(&self, pid: Pid) -> Option<i32> {
        // A process that has gone gets one more interval, in which its status may still arrive.
        let mut was_gone = false;
        loop {
            if let Some((_, status)) = self.statuses.borrow().iter().find(|ended| ended.0 == pid) {
                return Some(*status);
            } else if was_gone {
                return None;
            }
            // No status comes if an earlier daemon took it, or if the process has another parent.
            let is_gone = !processes::exists(pid);
            let will_be_reported = self.has_keeper.get() && processes::is_sibling(pid);
            tokio::select! {
                () = self.changed.notified() => {}
                () = tokio::time::sleep(POLL_INTERVAL), if !will_be_reported => was_gone = is_gone,
            }
        }
    }
}
