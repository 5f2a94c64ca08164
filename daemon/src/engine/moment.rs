//! The engine's time.

use std::ops::{Add, Sub};
use std::time::Duration;

/// A reading of the system's monotonic clock, in nanoseconds. Unlike an `Instant`, it can be
/// written down, and means the same to the next daemon.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

impl Moment {
    /// The moment that a record holds.
    pub fn from_nanoseconds(count: u64) -> Self {
        Self(count)
    }

    /// The number that a record holds for it.
    pub fn nanoseconds(self) -> u64 {
        self.0
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(time.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Moment {
    type Output = Duration;

    /// The time since `earlier`, or none if that is later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
