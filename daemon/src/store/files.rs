//! The folder of one session name, and what is known about writing to it.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use crate::saved::v2 as saved;
use cleat_proto::paths::{Paths, fingerprint};
use cleat_proto::{ClientId, SessionName, Size};
use serde::{Deserialize, Serialize};

/// Where a session name's history is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Folder(pub(super) PathBuf);

/// How to go on with a session that ended without being closed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resumption {
    /// The directory of the client that created it.
    pub origin: String,
    /// Its shell's last directory.
    pub directory: String,
    /// Its shell, if one was asked for.
    pub shell: Option<String>,
    /// Whether that left the user's start-up files unread.
    pub skip_rc: bool,
    pub size: Size,
    /// The command that opened the nested shell which it was in.
    pub inside: Option<String>,
    /// The agent whose default it was.
    pub holder: Option<ClientId>,
}

impl Folder {
    /// The folder that holds all of this host's.
    pub fn root(paths: &Paths) -> PathBuf {
        paths.state.join("history").join(&paths.host)
    }

    pub fn of(paths: &Paths, project: &Path, name: &SessionName) -> Self {
        let key = fingerprint(&project.join(name.as_str()));
        Self(Self::root(paths).join(format!("{name}-{key:016x}")))
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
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

    /// How to resume the name's session, if it can be.
    pub fn resumption(&self) -> Option<Resumption> {
        serde_json::from_slice(&fs::read(self.resume()).ok()?).ok()
    }

    pub fn last_used(&self) -> Option<SystemTime> {
        fs::metadata(self.journal()).and_then(|journal| journal.modified()).ok()
    }
}

/// A folder that is in use, shared by its session, its readers and the disk thread.
#[derive(Debug)]
pub struct Files {
    pub folder: Folder,
    progress: Mutex<Progress>,
}

/// How writing the log has gone.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    /// Everything before this offset is written or lost.
    pub settled: u64,
    /// The ranges that are lost, in order.
    pub losses: Vec<Range<u64>>,
    /// Why writing began to fail, until someone has been told.
    pub news: Option<String>,
    is_failing: bool,
}

impl Progress {
    pub fn save(&self) -> saved::Progress {
        let Self { settled, losses, news, is_failing } = self.clone();
        saved::Progress { settled, losses, news, is_failing }
    }

    pub fn restore(saved::Progress { settled, losses, news, is_failing }: saved::Progress) -> Self {
        Self { settled, losses, news, is_failing }
    }

    pub fn lose(&mut self, range: Range<u64>) {
        self.losses.extend((!range.is_empty()).then_some(range));
        self.losses.sort_by_key(|range| range.start);
        self.losses.dedup_by(|next, range| {
            let joins = next.start <= range.end;
            range.end = if joins { range.end.max(next.end) } else { range.end };
            joins
        });
    }
}

impl Files {
    pub fn new(folder: Folder, progress: Progress) -> Self {
        Self { folder, progress: progress.into() }
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes how writing `range` of the log went.
    pub fn note(&self, range: Range<u64>, outcome: io::Result<()>) {
        let mut progress = self.progress();
        let was_failing = std::mem::replace(&mut progress.is_failing, outcome.is_err());
        let Err(error) = outcome else { return };
        if !was_failing {
            tracing::warn!(folder = %self.folder.0.display(), %error, "cannot store history");
            progress.news = Some(error.to_string());
        }
        progress.lose(range);
    }
}
