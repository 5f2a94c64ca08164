//! The shells that have lived through a crash. They are the keeper's children, not the daemon's.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use rustix::process::Pid;
use tokio::io::Interest;
use tokio::sync::Notify;

use super::{Daemon, handover};

use crate::os::{inspect::processes, keeper_link};

/// Statuses can arrive before their sessions ask, and most are of processes that nobody asks about.
const REMEMBERED: usize = 1024;
/// How often a process is looked for, when no status may come.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Orphans {
    ended: RefCell<VecDeque<(Pid, i32)>>,
    news: Notify,
    has_keeper: Cell<bool>,
}

impl Orphans {
    /// Waits for the process to end, and returns its status if that is known.
    pub async fn end_of(&self, pid: Pid) -> Option<i32> {
        let mut was_gone = false;
        loop {
            if let Some((_, status)) = self.ended.borrow().iter().find(|ended| ended.0 == pid) {
                return Some(*status);
            } else if was_gone {
                return None;
            }
            // Its status is not passed on if it went to an earlier daemon or to another parent.
            let is_gone = !processes::exists(pid);
            let is_announced = self.has_keeper.get() && processes::is_sibling(pid);
            tokio::select! {
                () = self.news.notified() => {}
                () = tokio::time::sleep(LOOK_INTERVAL), if !is_announced => was_gone = is_gone,
            }
        }
    }
}

/// Takes statuses from the keeper. If that ends, the daemon gets itself another.
pub async fn listen(daemon: Rc<Daemon>) {
    let Some(Ok(link)) = keeper_link::register() else { return };
    let orphans = &daemon.orphans;
    orphans.has_keeper.set(true);
    let receive = async {
        let next = |link: &_| keeper_link::receive_status(*link);
        while let Ok(Some(ended)) = link.async_io(Interest::READABLE, next).await {
            let mut known = orphans.ended.borrow_mut();
            known.truncate(REMEMBERED);
            known.push_front(ended);
            orphans.news.notify_waiters();
        }
    };
    let send = async {
        loop {
            keeper_link::backed_up().await;
            let _ = link.async_io(Interest::WRITABLE, |_| keeper_link::flush()).await;
        }
    };
    tokio::select! { () = receive => {}, () = send => {} }
    tracing::warn!("the keeper has gone");
    orphans.has_keeper.set(false);
    orphans.news.notify_waiters();
    if let Err(error) = handover::hand_over(&daemon, None).await {
        tracing::error!("cannot get a new keeper: {error:#}");
    }
}
