//! What `cleatd` and its clients agree on: where the socket is, what the config file says, how
//! bytes are framed, and what the messages mean.
//!
//! A connection opens with the [`handshake`]. After it, each side sends messages in frames.
//!
//! - [`v2`] is the current protocol. New calls, arguments and result fields go there.
//! - [`v1`] is the first protocol, which the daemon still serves. It is frozen, and its types are
//!   also exported from the crate's root.

mod codec;
pub mod config;
mod detach;
pub mod handshake;
mod host;
pub mod limits;
pub mod paths;
pub mod text;
pub mod v1;
pub mod v2;
mod values;

pub use codec::{Codec, CodecError};
pub use detach::DetachKey;
pub use v1::*;
pub use values::*;

/// This release of cleat.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The system's monotonic clock, which every process reads alike.
pub fn uptime() -> std::time::Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().unwrap_or_default()
}
