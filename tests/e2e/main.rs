//! End-to-end tests: the real binaries, real shells and real programs, each test in a scratch home.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

#[cfg(target_os = "linux")]
mod activity;
mod back_to_back;
mod clients;
mod commands;
mod ctl;
mod daemon;
mod differential;
mod environment;
mod events;
mod exports;
mod fish;
mod forks;
mod grep_and_cast;
mod history;
mod housekeeping;
#[cfg(target_os = "linux")]
mod input;
mod interactive;
mod keys;
mod machines;
mod many_sessions;
mod mcp;
mod nested;
mod other_shells;
mod output;
mod persons_work;
mod pipelines;
mod pipes;
mod plugin;
mod programs;
mod prompt_box;
mod recovery;
mod released;
mod requests;
mod retries;
mod rules;
#[cfg(target_os = "linux")]
mod sandbox;
mod screens;
mod scripts;
mod secrets;
mod security;
mod sessions;
mod set_up;
mod sharing;
mod stalls;
mod startup_files;
mod storage_faults;
mod support;
mod survival;
mod terminal_state;
mod versions;
mod waits;
mod watch;
mod windows;
mod zsh;
