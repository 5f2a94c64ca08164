//! Finds commands in a journal, for live sessions and closed ones alike.
//!
//! The disk thread only opens the journal, between two writes. Reading it is for the blocking pool,
//! so that a long one holds up no session's writes.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use cleat_proto::Role;
use tokio::sync::oneshot;

use super::disk::Disk;
use super::files::Files;
use super::folder::{Folder, file_length, if_found};
use super::ids::LastId;
use super::index::Index;
use super::journal::Journal;
use super::journal::record::{Author, Began, Record};
use super::loss::Losses;
use super::section::Section;
use super::selection::Selection;
use super::timing::Timing;
use crate::engine::text::first_chars;
use crate::engine::{Entry, Extract, Transcript};

/// A folder's files at one moment, with what the daemon could not write to them.
#[derive(Debug)]
pub(super) struct Snapshot {
    pub journal: Journal,
    /// The contents of the `open` file.
    pub open_section: Vec<u8>,
    /// The length of the log's file.
    pub file_length: u64,
    folder: Folder,
    /// The last id that this daemon has stored for the name, or has tried to.
    remembered_id: Option<LastId>,
}

impl Snapshot {
    /// Has the disk thread take one, after the writes that it has been given so far.
    pub fn request(disk: &Disk, files: &Arc<Files>) -> oneshot::Receiver<io::Result<Self>> {
        disk.inspect(files.clone(), |files, writer| {
            let folder = files.folder.clone();
            let mut journal = Journal::open(&folder)?;
            let mut unwritten =
                writer.map_or(Vec::new(), |writer| writer.unwritten_records().into());
            Record::write_losses(&files.progress().unrecorded, &mut unwritten);
            journal.append(&unwritten);
            // If this file cannot be read, the section that it describes reads as a gap.
            let open_section = if_found(fs::read(folder.open_section())).inspect_err(|error| {
                tracing::warn!(file = %folder.open_section().display(), %error, "cannot read");
            });
            Ok(Self {
                journal,
                open_section: open_section.ok().flatten().unwrap_or_default(),
                file_length: file_length(&folder.log()),
                remembered_id: writer.and_then(|writer| writer.last_id()),
                folder,
            })
        })
    }

    /// Takes one, and has `read` work on it in the blocking pool. An error names the journal.
    pub fn read<T: Send + 'static, F: FnOnce(Self) -> io::Result<T> + Send + 'static>(
        disk: &Disk,
        files: &Arc<Files>,
        read: F,
    ) -> impl Future<Output = io::Result<T>> + use<T, F> {
        let (snapshot, path) = (Self::request(disk, files), files.folder.journal());
        let outcome = async {
            let snapshot = snapshot.await.map_err(io::Error::other)??;
            tokio::task::spawn_blocking(move || read(snapshot)).await?
        };
        async move {
            outcome.await.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
        }
    }

    /// The name's last command id. If that cannot be read, the journal's ids have to do.
    pub fn last_id(&self) -> Option<LastId> {
        self.remembered_id.or_else(|| {
            LastId::read(&self.folder).unwrap_or_else(|error| {
                tracing::warn!(file = %self.folder.ids().display(), %error, "cannot read ids");
                None
            })
        })
    }

    /// The commands from `offset` in the journal, up to the first that `is_wanted` refuses. Also
    /// returns the records from [`Index::end_at_file_end`].
    pub fn index(
        &mut self,
        offset: u64,
        is_wanted: impl FnMut(&Began) -> bool,
    ) -> io::Result<(Index, Vec<Record>)> {
        self.journal.append(&self.open_section);
        let mut index = Index::load(&self.journal, offset, is_wanted)?;
        let unended = index.end_at_file_end(self.file_length, self.last_id());
        Ok((index, unended))
    }

    /// The sections that hold `range` of the log, and the losses in them.
    pub fn locate(mut self, range: Range<u64>) -> io::Result<(Vec<Section>, Losses)> {
        let offset = self
            .journal
            .rfind(|record| matches!(record, Record::Began(began) if began.start <= range.start))?;
        let (index, _) = self.index(offset.unwrap_or(0), |began| began.start < range.end)?;
        Ok((index.sections, index.losses))
    }
}

/// The text of a refusal, for an error from [`Snapshot::read`].
pub(super) fn unreadable(error: io::Error) -> String {
    format!("Cannot read the history in {error}.")
}

/// A command that was found in a journal, with what reading its output needs.
#[derive(Debug)]
pub struct StoredCommand {
    pub entry: Entry,
    /// Its output, with what background jobs printed before the next command.
    pub extract: Extract,
    pub timing: Timing,
    files: Arc<Files>,
    sections: Vec<Section>,
    losses: Losses,
}

impl StoredCommand {
    /// The command with `id` in `folder`, or else the latest. There is none if the name has no
    /// history, and an error is the text for a refusal.
    pub async fn find(
        disk: &Disk,
        folder: Folder,
        id: Option<u64>,
    ) -> Result<Option<Self>, String> {
        let files = disk.open(folder);
        let found = Snapshot::read(disk, &files.clone(), move |mut snapshot| {
            let mut latest = None;
            let offset = snapshot.journal.rfind(|record| {
                let Record::Began(began) = record else { return false };
                latest.get_or_insert(began.id);
                !began.forgotten && id.is_none_or(|id| id == began.id)
            })?;
            let Some(offset) = offset else {
                let last_id = snapshot.last_id().map(LastId::highest).max(latest).unwrap_or(0);
                return Ok(match (id, latest) {
                    (Some(id), _) if (1..=last_id).contains(&id) => Err(format!(
                        "command_id {id} is not stored: it has been pruned or deleted, or history \
                         was off or could not be written."
                    )),
                    (Some(id), Some(latest)) => Err(Transcript::unknown_id(id, latest)),
                    _ => Ok(None),
                });
            };
            let timing = Timing::read(&snapshot.journal, offset)?;
            let mut is_first = true;
            let (index, _) = snapshot.index(offset, |_| std::mem::take(&mut is_first))?;
            let Index { past, sections, losses, .. } = index;
            let transcript = Transcript::new(past);
            Ok(transcript.find(None).map(|entry| {
                let extract = transcript.stored(entry, u64::MAX);
                Some(Self { entry: entry.clone(), extract, timing, files, sections, losses })
            }))
        });
        found.await.map_err(unreadable)?
    }

    /// The bytes in `ranges` of the command's output, to be read later.
    pub fn select(&self, ranges: &[Range<u64>]) -> Selection {
        Selection::of_file(self.files.clone(), ranges, self.sections.clone(), self.losses.clone())
    }
}

/// A command as a listing shows it.
#[derive(Debug)]
pub struct PastCommand {
    pub id: u64,
    /// Its text, or the start of a long one.
    pub command: String,
    pub cwd: String,
    pub by: Role,
    pub started_ms: u64,
    /// Its status, and when it ended.
    pub end: Option<(i32, u64)>,
}

impl PastCommand {
    const LONGEST_TEXT: usize = 1000;

    fn new(Began { id, command, cwd, by, time_ms, .. }: Began, end: Option<(i32, u64)>) -> Self {
        let start = first_chars(&command, Self::LONGEST_TEXT);
        let command = if start.len() < command.len() { format!("{start}…") } else { command };
        let by = if by == Author::Agent { Role::Agent } else { Role::Person };
        Self { id, command, cwd, by, started_ms: time_ms, end }
    }
}

/// The latest `count` commands that have been flushed to `folder`, the oldest first. An error is
/// the text for a refusal.
pub fn latest_commands(
    disk: &Disk,
    folder: Folder,
    count: u32,
) -> impl Future<Output = Result<Vec<PastCommand>, String>> + use<> {
    let listing = Snapshot::read(disk, &disk.open(folder), move |snapshot| {
        list(&snapshot.journal, count as usize)
    });
    async { listing.await.map_err(unreadable) }
}

fn list(journal: &Journal, count: usize) -> io::Result<Vec<PastCommand>> {
    let (mut commands, mut ends, mut seen) = (Vec::new(), HashMap::new(), HashSet::new());
    journal.rfind(|record| {
        match record {
            Record::Ended(ended) => drop(ends.insert(ended.id, (ended.status, ended.time_ms))),
            // After a crash, a command can be recorded twice.
            Record::Began(began)
                if commands.len() < count
                    && !began.forgotten
                    && seen.insert((began.id, began.start)) =>
            {
                let end = ends.remove(&began.id);
                commands.push(PastCommand::new(began, end));
            }
            _ => {}
        }
        commands.len() == count
    })?;
    commands.reverse();
    Ok(commands)
}
