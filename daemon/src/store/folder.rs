//! Where the files of one session name are.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cleat_proto::paths::{Paths, fingerprint};
use cleat_proto::v2::Sandbox;
use cleat_proto::{ClientId, SessionName, Size};
use serde::{Deserialize, Serialize};

/// Where a session name's history is: `history/HOST/NAME-HASH` in the state folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Folder(pub(super) PathBuf);

/// The `resume` file: how to go on with a session that ended without being closed.
///
/// The field names are the file's format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resumption {
    /// The directory of the client that created the session.
    pub origin: String,
    /// The shell's last directory.
    pub directory: String,
    /// The shell, if the client chose one.
    pub shell: Option<String>,
    /// Whether the shell skipped the user's start-up files.
    pub skip_rc: bool,
    pub size: Size,
    /// The command that opened the nested shell which the session was in.
    pub inside: Option<String>,
    /// The agent whose default session it was.
    pub holder: Option<ClientId>,
    /// What it was confined to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
}

impl Folder {
    /// The folder that holds the history of every session name on this host.
    pub fn root(paths: &Paths) -> PathBuf {
        paths.state.join("history").join(&paths.host)
    }

    pub fn of(paths: &Paths, project: &Path, name: &SessionName) -> Self {
        let key = fingerprint(&project.join(name.as_str()));
        Self(Self::root(paths).join(format!("{name}-{key:016x}")))
    }

    /// Every folder of this host, in the order of their names.
    pub fn all(paths: &Paths) -> io::Result<Vec<Self>> {
        let entries = if_found(fs::read_dir(Self::root(paths)))?.into_iter().flatten();
        let mut folders: Vec<_> = entries.map(|it| Ok(it?.path())).collect::<io::Result<_>>()?;
        folders.sort();
        Ok(folders.into_iter().map(Self).collect())
    }

    /// The session name that it is for.
    pub fn name(&self) -> Option<SessionName> {
        self.0.file_name()?.to_str()?.rsplit_once('-')?.0.parse().ok()
    }

    /// A fork's name is never used again, and so needs no record of its ids.
    pub(super) fn belongs_to_fork(&self) -> bool {
        self.name().is_some_and(|name| name.is_forks())
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    /// Creates the folder, and the two above it. A missing state folder is an error: only a daemon
    /// that is taking the lock may create that.
    pub(super) fn create(&self) -> io::Result<()> {
        let folders: Vec<_> = self.0.ancestors().take(3).collect();
        for folder in folders.into_iter().rev() {
            match DirBuilder::new().mode(0o700).create(folder) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn log(&self) -> PathBuf {
        self.0.join("output")
    }

    pub(super) fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    /// Holds the journal's record for the section that is still being written, if that needs one.
    pub(super) fn open_section(&self) -> PathBuf {
        self.0.join("open")
    }

    pub(super) fn resume(&self) -> PathBuf {
        self.0.join("resume")
    }

    /// `HOST.commands` in the state folder, which holds the last command id of every name.
    pub(super) fn ids(&self) -> PathBuf {
        let ancestor = |levels| self.0.ancestors().nth(levels).unwrap_or(&self.0);
        let host = ancestor(1).file_name().unwrap_or_default();
        ancestor(3).join(host).with_added_extension("commands")
    }

    /// The hash of the project and the name, in hexadecimal.
    pub(super) fn key(&self) -> String {
        self.0.to_string_lossy().rsplit('-').next().unwrap_or_default().into()
    }

    /// How to resume the name's session, if it can be.
    pub fn resumption(&self) -> Option<Resumption> {
        let read = || io::Result::Ok(serde_json::from_slice(&fs::read(self.resume())?)?);
        if_found(read()).unwrap_or_else(|error| {
            tracing::warn!(file = %self.resume().display(), %error, "cannot resume a session");
            None
        })
    }

    /// When a session of the name last wrote to its journal.
    pub fn last_used(&self) -> Option<SystemTime> {
        fs::metadata(self.journal()).and_then(|journal| journal.modified()).ok()
    }
}

/// Treats a missing file as no value, and keeps any other error.
pub fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The file's length, which is 0 if it cannot be found.
pub fn file_length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

/// Options that open a file to read and write it, and create it for its owner alone if need be.
pub fn writable() -> OpenOptions {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).clone()
}

/// Frees `range` of the `file`, which then reads as zeros. Says whether the file system could.
#[cfg(target_os = "linux")]
pub fn punch_hole(file: &File, range: std::ops::Range<u64>) -> bool {
    use rustix::fs::{FallocateFlags as Flags, fallocate};
    let length = range.end.saturating_sub(range.start);
    fallocate(file, Flags::PUNCH_HOLE | Flags::KEEP_SIZE, range.start, length).is_ok()
}

/// Runs `remove`, which takes something out of the file, and gives the file back its time of
/// modification. That time says when the session was last used, and so when its history expires.
pub fn keeping_time(path: &Path, remove: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let modified = fs::metadata(path)?.modified()?;
    remove()?;
    // A failure here only delays the expiry, and must not leave the caller's work half done.
    let _ = File::options().write(true).open(path).and_then(|file| file.set_modified(modified));
    Ok(())
}

/// Replaces a file, with no moment in which it is partly written.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_extension("new");
    let written = writable().truncate(true).open(&draft).and_then(|mut file| write(&mut file));
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}
