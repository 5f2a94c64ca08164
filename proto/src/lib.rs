//! What `cleatd` and its clients agree on: where the socket is, what the config file says, how
//! bytes are framed, and what the messages mean.
//!
//! A connection opens with the [`handshake`]. After it, each side sends frames ([`Codec`]):
//! [`ToDaemon`] one way and [`ToClient`] the other.

mod codec;
pub mod config;
mod detach;
pub mod handshake;
pub mod paths;
pub mod text;
pub mod v1;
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
