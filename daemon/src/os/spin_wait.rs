//! Waits for the next piece of a flood without going to sleep.
//!
//! The kernel hands over 4 KiB of a terminal's output at a time, and has a worker fetch the next. A
//! `read` would sleep until then, and waking a core takes longer than the fetch.

use std::time::{Duration, Instant};

/// The longest wait. A program that is any slower gains nothing from it.
const LONGEST: Duration = Duration::from_micros(100);
/// A wait that takes this long has lost its core to another program.
const OVERRUN: Duration = Duration::from_millis(1);
/// How long sleeping is then preferred, since a sleeper gets a busy core back sooner.
const REST: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub struct SpinWait {
    rests_until: Option<Instant>,
}

impl SpinWait {
    /// Returns once `has_arrived` holds, or after a moment.
    pub fn until(&mut self, has_arrived: impl Fn() -> bool) {
        let start = Instant::now();
        if self.rests_until.is_some_and(|end| start < end) {
            return;
        }
        while !has_arrived() && start.elapsed() < LONGEST {
            // The kernel's worker may need this very core.
            std::thread::yield_now();
        }
        self.rests_until = (start.elapsed() > OVERRUN).then(|| start + REST);
    }
}
