//! Protocol 1. These types are frozen: released programs send and expect exactly these bytes.
//!
//! bincode writes no field names, so no struct here can gain a field. The enums are exhaustive,
//! so a new variant would break both the Rust code that matches on them and the released
//! programs that decode them. `tests/golden.rs` pins the bytes.

mod message;
mod report;

pub use message::*;
pub use report::*;
