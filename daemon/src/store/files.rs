//! The state of a folder that is in use, shared by its session, its readers and the disk thread.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::folder::Folder;
use super::loss::{Loss, Losses, Point};
use crate::saved::v2 as saved;

/// A folder that is in use. All its users share one `Files`, so a new session of a name learns what
/// the session before it could not write.
#[derive(Debug)]
pub struct Files {
    pub folder: Folder,
    progress: Mutex<Progress>,
}

/// How far writing the log has got, and what it has lost. Nobody holds its lock during I/O.
#[derive(Debug, Default)]
pub struct Progress {
    /// Everything before this place is written or lost.
    pub settled: Point,
    /// Everything before this log offset has been synced.
    pub synced: u64,
    /// The least length that the log's file has, unless somebody has truncated or deleted it.
    pub file_length: u64,
    /// What readers must not take from the file.
    pub losses: Losses,
    /// The losses that the journal does not have yet.
    pub unrecorded: Losses,
    /// Why writing began to fail, until a client has been told.
    pub untold_failure: Option<String>,
    /// Whether a failure has been reported, with no output written since.
    pub is_failing: bool,
}

impl Progress {
    /// Notes a loss for readers, and for the journal.
    pub fn lose(&mut self, loss: Loss) {
        self.losses.add(loss);
        self.unrecorded.add(loss);
    }

    pub fn save(&self) -> saved::Progress {
        saved::Progress {
            settled: self.settled.save(),
            file_length: self.file_length,
            unrecorded: self.unrecorded.iter().map(Loss::save).collect(),
            untold_failure: self.untold_failure.clone(),
            is_failing: self.is_failing,
        }
    }

    /// Takes over what an earlier daemon saved.
    pub fn restore(&mut self, saved: saved::Progress) {
        self.settled = Point::restore(saved.settled);
        self.synced = self.settled.offset;
        self.file_length = saved.file_length;
        saved.unrecorded.into_iter().for_each(|loss| self.lose(Loss::restore(loss)));
        self.untold_failure = saved.untold_failure;
        self.is_failing = saved.is_failing;
    }
}

impl Files {
    pub fn new(folder: Folder) -> Self {
        Self { folder, progress: Mutex::default() }
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reports a failure in the daemon's log and to the next client, once for a run of failures.
    pub fn report(&self, cause: impl ToString) {
        if !std::mem::replace(&mut self.progress().is_failing, true) {
            let cause = cause.to_string();
            tracing::warn!(folder = %self.folder.0.display(), cause, "cannot store history");
            self.progress().untold_failure = Some(cause);
        }
    }
}
