//! Tells a program that waits for input from one that is at work.

pub mod ports;
pub mod processes;
pub mod roster;
#[cfg(target_os = "linux")]
pub mod sockets;
#[cfg(target_os = "linux")]
mod threads;

#[cfg(target_os = "linux")]
pub use threads::examine;

/// Without `/proc`, only the terminal's settings are left to go by.
#[cfg(not(target_os = "linux"))]
pub fn examine(
    _: &[rustix::process::Pid],
    _: &std::fs::File,
    result: &mut crate::engine::ProbeResult,
) {
    result.activity = crate::engine::Activity::Unknown;
}
