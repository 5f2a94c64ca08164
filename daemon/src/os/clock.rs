//! The clock that the engine is given.

use crate::engine::Moment;

/// The system's monotonic clock, which means the same to the next daemon.
pub fn now() -> Moment {
    Moment::default() + cleat_proto::uptime()
}
