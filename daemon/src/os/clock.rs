//! The clock that the engine is given.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::engine::Moment;

pub fn now() -> Moment {
    Moment::default() + Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}
