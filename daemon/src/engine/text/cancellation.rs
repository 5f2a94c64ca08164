//! Stops a search that runs on another thread, once nobody waits for its result.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A flag that long work checks as it goes. The default one is never set.
///
/// Work that is cancelled returns early, and its result is incomplete.
#[derive(Debug, Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

/// Sets a [`Cancellation`] when it is dropped. Whoever waits for the work holds it.
#[derive(Debug, Default)]
pub struct CancelOnDrop(Cancellation);

impl Cancellation {
    /// Whether the work should stop.
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl CancelOnDrop {
    /// The flag to give to the work.
    pub fn flag(&self) -> Cancellation {
        self.0.clone()
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}
