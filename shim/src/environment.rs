//! What this process's environment says about its user.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Context;
use directories::BaseDirs;

/// The value of a variable. An empty one counts as unset.
pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The folders on `PATH`, in order.
pub fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// The home directory, and the folders for config, data and caches.
pub fn user_folders() -> anyhow::Result<BaseDirs> {
    BaseDirs::new().context("cannot find your home directory")
}

/// The process id of the Claude Code that has started this hook or monitor.
pub fn claude_pid() -> Option<u32> {
    env::var("CLAUDE_PID").ok()?.parse().ok()
}
