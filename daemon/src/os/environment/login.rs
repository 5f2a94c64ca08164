//! On macOS a shell is a login shell, whose start-up files move the system's folders to the front
//! of `PATH`. `/usr/bin/python3` would then hide that of the client's virtualenv.

use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// In a client's environment, this makes a shell a login shell on Linux too. The tests use it.
pub const AS_LOGIN: &str = "CLEAT_LOGIN_SHELL";
/// The folders that the hooks put back in front, after the start-up files.
pub const PATH_FRONT: &str = "CLEAT_PATH_FRONT";

const SYSTEM_FOLDERS: [&str; 5] = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"];

/// The folders that `path` has ahead of the system's.
pub fn path_front(path: &OsStr) -> OsString {
    let is_own = |folder: &PathBuf| !SYSTEM_FOLDERS.iter().any(|it| folder == Path::new(it));
    join_paths(split_paths(path).take_while(is_own)).unwrap_or_default()
}
