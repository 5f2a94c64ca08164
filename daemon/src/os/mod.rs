//! Everything that touches terminals, processes, sockets and `/proc`. All `unsafe` code is here.
#![allow(unsafe_code)]

pub mod channel;
pub mod launch;
pub mod ports;
mod probe;
pub mod processes;
pub mod pty;
pub mod socket;
pub mod startup;
pub mod watch;
