//! The clock that the engine is given.

use crate::engine::Moment;

pub fn now() -> Moment {
    Moment::default() + cleat_proto::uptime()
}
