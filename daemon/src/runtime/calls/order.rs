//! Keeps a client's calls for one session in the order in which it sent them.
//!
//! A call may have to compile a pattern or open its session before it reaches the session's task.
//! That happens on other threads, so without this a later call could overtake it.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};

use cleat_proto::v2::Call;
use cleat_proto::{Identity, Target};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::runtime::registry::Registry;

/// A lock for each session that one connection has open calls for. Tasks first run in the order in
/// which they were spawned, and tokio's lock serves its waiters in order.
#[derive(Default)]
pub struct CallOrder(RefCell<Vec<(Target, Weak<Mutex<()>>)>>);

/// A call's place behind the earlier ones for the same session.
#[derive(Default)]
pub struct PlaceInOrder {
    lock: Arc<Mutex<()>>,
    guard: Cell<Option<OwnedMutexGuard<()>>>,
}

impl CallOrder {
    pub fn join(&self, call: &Call, client: &Identity, registry: &Registry) -> PlaceInOrder {
        let mut place = PlaceInOrder::default();
        let Some(target) = call.target() else { return place };
        let target = registry.canonical_target(client, target);
        let mut locks = self.0.borrow_mut();
        locks.retain(|(_, lock)| lock.strong_count() > 0);
        match locks.iter().find(|known| known.0 == target).and_then(|known| known.1.upgrade()) {
            Some(lock) => place.lock = lock,
            None => locks.push((target, Arc::downgrade(&place.lock))),
        }
        place
    }
}

impl PlaceInOrder {
    pub async fn reach_front(&self) {
        self.guard.set(Some(self.lock.clone().lock_owned().await));
    }

    /// Lets the next call go on. The caller must send its own message before it next awaits.
    pub fn leave(&self) {
        self.guard.take();
    }
}
