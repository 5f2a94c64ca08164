//! End-to-end tests: the real binaries, real shells and real programs, each test in a scratch home.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

mod commands;
mod ctl;
mod daemon;
mod history;
mod input;
mod interactive;
mod mcp;
mod nested;
mod output;
mod recovery;
mod scripts;
mod sessions;
mod startup_files;
mod support;
mod waits;
mod watch;
