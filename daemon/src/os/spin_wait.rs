//! Waits for the next piece of a flood without going to sleep.
//!
//! The kernel hands over 4 KiB of a terminal's output at a time, and has a worker fetch the next. A
//! `read` would sleep until then, and waking a core takes longer than the fetch.

use std::time::{Duration, Instant};

/// The longest spin. A program that prints more slowly than this gains nothing from it.
const LONGEST: Duration = Duration::from_micros(100);
/// If a spin takes this long, another program has had the core meanwhile.
const OVERRUN: Duration = Duration::from_millis(1);
/// How long spinning is then left off. On a busy core, a thread that sleeps is served sooner.
const BACK_OFF: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub struct SpinWait {
    backs_off_until: Option<Instant>,
}

impl SpinWait {
    /// Returns once `has_arrived` holds, or after a moment.
    pub fn until(&mut self, has_arrived: impl Fn() -> bool) {
        let start = Instant::now();
        if self.backs_off_until.is_some_and(|end| start < end) {
            return;
        }
        while !has_arrived() && start.elapsed() < LONGEST {
            // The kernel's worker may need this very core.
            std::thread::yield_now();
        }
        self.backs_off_until = (start.elapsed() > OVERRUN).then(|| start + BACK_OFF);
    }
}
