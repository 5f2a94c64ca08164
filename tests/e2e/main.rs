//! End-to-end tests: the real binaries, real shells and real programs, each test in a scratch home.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

mod commands;
mod ctl;
mod daemon;
mod interactive;
mod mcp;
mod output;
mod recovery;
mod sessions;
mod startup_files;
mod support;
mod watch;
