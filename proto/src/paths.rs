//! Where the state folder, the socket and the config file are.
//!
//! State is found from the home directory alone: MCP clients strip the XDG variables, and
//! logging out removes the runtime directory.

use std::fs::{self, DirBuilder};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use directories::{BaseDirs, ProjectDirs};
use rustix::process::{FlockType, Pid, Signal, fcntl_getlk, kill_process};

use crate::text::quote;
use crate::{ClientId, host};

/// Moves state, socket and config into one folder.
pub const HOME_VARIABLE: &str = "CLEAT_HOME";

/// Holds the id of the session that a process runs in.
pub const INSIDE_VARIABLE: &str = "CLEAT_INSIDE";

/// `sun_path` holds 104 bytes on macOS, the terminator included.
pub const LONGEST_SOCKET_PATH: usize = 103;

/// Why a folder cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    /// Neither variable nor the user database gives a home.
    #[error("cannot find your home directory: set HOME or {HOME_VARIABLE}")]
    NoHome,
    /// The folder cannot be made or examined.
    #[error("cannot use {0}: {1}")]
    Io(PathBuf, io::Error),
    /// Someone else could reach or replace what is in the folder.
    #[error("{0} is not private: {1}")]
    NotPrivate(PathBuf, &'static str),
}

/// The paths that one user's daemon uses on this host.
#[derive(Debug, Clone)]
pub struct Paths {
    /// Holds everything that the daemon writes.
    pub state: PathBuf,
    /// The config file, which need not exist.
    pub config: PathBuf,
    /// The daemon's socket.
    pub socket: PathBuf,
    /// This host's name, as it appears in file names. A home may be shared between hosts.
    pub host: String,
}

impl Paths {
    /// Finds the paths from this process's environment.
    pub fn discover() -> Result<Self, PathError> {
        if let Some(home) = env::var_os(HOME_VARIABLE).filter(|home| !home.is_empty()) {
            let home =
                std::path::absolute(&home).map_err(|error| PathError::Io(home.into(), error))?;
            // This drops a trailing slash, with which `check_private` would follow a symlink.
            let home: PathBuf = home.components().collect();
            return Ok(Self::new(home.clone(), &home));
        }
        let base = BaseDirs::new().ok_or(PathError::NoHome)?;
        let project = ProjectDirs::from("", "", "cleat").ok_or(PathError::NoHome)?;
        Ok(Self::new(base.home_dir().join(".cleat"), project.config_dir()))
    }

    fn new(state: PathBuf, config_folder: &Path) -> Self {
        let host = host::name_in(&state);
        let name = format!("{host}.sock");
        let mut socket = state.join(&name);
        if socket.as_os_str().len() > LONGEST_SOCKET_PATH {
            let user = rustix::process::geteuid().as_raw();
            socket = format!("/tmp/cleat-{user}-{:016x}/{name}", fingerprint(&state)).into();
        }
        Self { config: config_folder.join("config.toml"), state, socket, host }
    }

    /// Whether the paths come from `CLEAT_HOME`.
    pub fn is_moved(&self) -> bool {
        self.config.parent() == Some(&self.state)
    }

    /// The `cleatctl` command with these arguments, as a person must type it to reach this daemon.
    pub fn command_line(&self, arguments: &[&str]) -> String {
        let setting = self
            .is_moved()
            .then(|| format!("{HOME_VARIABLE}={} ", quote([self.state.to_string_lossy()])));
        format!("{}cleatctl {}", setting.unwrap_or_default(), quote(arguments))
    }

    /// This host's file or folder of some `kind` in the state folder, such as `log`.
    pub fn of_host(&self, kind: &str) -> PathBuf {
        self.state.join(format!("{}.{kind}", self.host))
    }

    /// The named pipe through which a client's call with this `sequence` number passes its stdin
    /// on.
    pub fn stdin_pipe(&self, client: ClientId, sequence: u64) -> PathBuf {
        self.of_host("run").join(format!("stdin-{:016x}-{sequence}", client.0))
    }

    /// Whether a daemon or its keeper holds the lock, even if none answers just now.
    pub fn is_claimed(&self) -> bool {
        let lock = fs::File::open(self.of_host("lock"));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }

    /// Signals the daemon, and says whether there was one. The kernel names the process that has
    /// the `pid` file locked, so an id that is out of date is never signalled.
    pub fn signal_daemon(&self, signal: Signal) -> bool {
        locker_of(&self.of_host("pid")).is_some_and(|pid| kill_process(pid, signal).is_ok())
    }

    /// Has this machine go on finding these paths after its host name has changed.
    pub fn keep_host_name(&self) -> io::Result<()> {
        host::keep_name(&self.state, &self.host)
    }

    /// The folder that holds the socket.
    pub fn socket_folder(&self) -> &Path {
        self.socket.parent().unwrap_or(&self.state)
    }
}

/// The process that has `file` locked.
pub(crate) fn locker_of(file: &Path) -> Option<Pid> {
    fcntl_getlk(fs::File::open(file).ok()?, &FlockType::WriteLock.into()).ok()??.pid
}

/// A hash of a path (FNV-1a) for use in file names. It is the same in every release.
pub fn fingerprint(path: &Path) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    path.as_os_str().as_bytes().iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// An open file's file system and inode, which no other file has.
pub fn identify(file: impl AsFd) -> Option<(u64, u64)> {
    let metadata = fs::File::from(file.as_fd().try_clone_to_owned().ok()?).metadata().ok()?;
    Some((metadata.dev(), metadata.ino()))
}

/// Creates `folder` if it is missing, and checks that only this user can enter it.
pub fn make_private(folder: &Path) -> Result<(), PathError> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map_err(|error| PathError::Io(folder.into(), error))?;
    check_private(folder)
}

/// Checks that only this user can enter `folder`, if it exists.
pub fn check_private(folder: &Path) -> Result<(), PathError> {
    let metadata = match fs::symlink_metadata(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        found => found.map_err(|error| PathError::Io(folder.into(), error))?,
    };
    let fault = if metadata.is_symlink() {
        "it is a symbolic link; set CLEAT_HOME to the real folder"
    } else if metadata.uid() != rustix::process::geteuid().as_raw() {
        "it belongs to another user"
    } else if metadata.mode() & 0o077 != 0 {
        "other users have access to it; run chmod 700 on it"
    } else {
        return Ok(());
    };
    Err(PathError::NotPrivate(folder.into(), fault))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_long_state_path_moves_only_the_socket() {
        let state = PathBuf::from(format!("/home/{}", "deep".repeat(40)));
        let paths = Paths::new(state.clone(), &state);
        assert!(paths.socket.starts_with("/tmp"));
        assert!(paths.socket.as_os_str().len() <= LONGEST_SOCKET_PATH);
        assert_eq!(paths.state, state);
    }

    #[test]
    fn fingerprints_never_change() {
        assert_eq!(fingerprint(Path::new("a")), 0xaf63_dc4c_8601_ec8c);
    }

    #[test]
    fn open_and_linked_folders_are_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, link) = (scratch.path().join("state"), scratch.path().join("link"));
        make_private(&folder).unwrap();
        symlink(&folder, &link).unwrap();
        assert!(make_private(&link).unwrap_err().to_string().contains("symbolic link"));
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o750)).unwrap();
        assert!(make_private(&folder).unwrap_err().to_string().contains("chmod 700"));
    }
}
