//! How a session's history begins: from the journal, or from the checkpoint of an earlier daemon.
//!
//! Only the end of the journal is read, so neither takes longer as commands pile up.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::{History, Memory, OpenSection, Policy};
use crate::engine::{Past, Transcript};
use crate::saved::v2 as saved;
use crate::store::disk::Disk;
use crate::store::files::Files;
use crate::store::folder::Folder;
use crate::store::ids::LastId;
use crate::store::index::{Index, Successor};
use crate::store::journal::Journal;
use crate::store::journal::record::Record;
use crate::store::lookup::Snapshot;
use crate::store::loss::Point;
use crate::store::section::{LineTally, Section};
use crate::store::writer::Batch;

/// Completes `journal` with those of a session's `latest` lines that it lacks. Returns its recent
/// commands that started by log offset `end`, and the lines that were lacking.
fn load_recent(mut journal: Journal, latest: &[u8], end: u64) -> io::Result<(Index, Vec<u8>)> {
    let unwritten = journal.unwritten_part(latest)?.to_vec();
    journal.append(&unwritten);
    let offset = journal.start_of_last(Transcript::MOST_ENTRIES)?;
    Ok((Index::load(&journal, offset, |began| began.start <= end)?, unwritten))
}

impl History {
    fn new(
        disk: Disk,
        files: Arc<Files>,
        policy: Policy,
        open: OpenSection,
        memory: Memory,
    ) -> Self {
        Self {
            disk,
            files,
            policy,
            closed: VecDeque::new(),
            closed_from: 0,
            open_length: Arc::new(open.section.length.into()),
            batch: Batch::starting_at(open.end()),
            flushed_to: open.section.end(),
            open,
            times: Default::default(),
            memory,
            recorded: 0,
            unstored_from: None,
            background_end: 0,
            last_id: 0,
            reserved_id: 0,
        }
    }

    /// Takes in the sections and losses of `index`, and returns its commands for the engine.
    fn adopt(&mut self, mut index: Index) -> Past {
        self.files.progress().losses.extend(index.losses.iter().copied());
        index
            .sections
            .retain(|section| section.length > 0 && section.start < self.open.section.start);
        self.closed_from = index.past.entries.first().map_or(0, |entry| entry.range.start);
        index.sections.into_iter().for_each(|section| self.keep_closed(section));
        self.last_id = self.last_id.max(index.past.last_id);
        Past {
            last_id: self.last_id,
            end: self.end(),
            background_end: self.background_end,
            ..index.past
        }
    }

    /// The history of a name that has had no session. It does not wait for the disk.
    pub fn empty(disk: Disk, folder: Folder, policy: Policy, memory: Memory) -> Self {
        let files = disk.open(folder);
        Self::starting_at(disk, files, policy, OpenSection::at(0, 0, policy), memory)
    }

    /// A new session's history, which goes on from the start of the `open` section.
    fn starting_at(
        disk: Disk,
        files: Arc<Files>,
        policy: Policy,
        open: OpenSection,
        mut memory: Memory,
    ) -> Self {
        let Section { start, layout, .. } = open.section;
        memory.output.begin_at(start);
        if policy.is_stored {
            let mut progress = files.progress();
            (progress.settled, progress.synced) = (open.end(), start);
            // If the file is shorter than this, the first write records the loss.
            progress.file_length = layout.offset;
            progress.is_failing = false;
        }
        let mut history = Self::new(disk, files, policy, open, memory);
        history.unstored_from = (!policy.is_stored).then_some(start);
        history
    }

    /// Opens the history of a session name, and returns its recent commands.
    pub async fn open(
        disk: Disk,
        folder: Folder,
        policy: Policy,
        memory: Memory,
    ) -> io::Result<(Self, Past)> {
        let files = disk.open(folder);
        let load = |mut snapshot: Snapshot| {
            let offset = snapshot.journal.start_of_last(Transcript::MOST_ENTRIES)?;
            Ok((snapshot.index(offset, |_| true)?, snapshot.last_id(), snapshot))
        };
        let ((index, unended), last_id, snapshot) = Snapshot::read(&disk, &files, load).await?;
        // Losses that the daemon remembers must not cover new output, even if the journal has gone.
        let end = index.log_end().max(files.progress().losses.end());
        let file_end = index.file_end().max(snapshot.file_length);
        let open = OpenSection::at(end, file_end, policy);
        let mut history = Self::starting_at(disk, files, policy, open, memory);
        history.last_id = last_id.map_or(0, LastId::highest);

        // This session will write past the file's present end, and will overwrite the `open` file.
        // So what those two say about the last session goes into the journal now.
        let open_section = Record::parse(&snapshot.open_section);
        open_section.iter().chain(&unended).for_each(|record| history.record(record));
        let past = history.adopt(index);
        Ok((history, past))
    }

    /// The history's record for a checkpoint.
    pub fn save(&self) -> saved::History {
        let OpenSection { section, tally, background } = &self.open;
        saved::History {
            policy: saved::Policy { is_stored: self.policy.is_stored, cap: self.policy.cap },
            open: saved::OpenSection {
                section: section.save(),
                tally: tally.save(),
                background: background.clone(),
            },
            recorded: self.recorded,
            unstored_from: self.unstored_from,
            background_end: self.background_end,
            last_id: self.last_id,
            progress: self.files.progress().save(),
        }
    }

    /// The history as far as its record and its memory hold it.
    pub(super) fn from_saved(
        disk: Disk,
        folder: Folder,
        saved: saved::History,
        memory: Memory,
    ) -> Self {
        let policy = Policy { is_stored: saved.policy.is_stored, cap: saved.policy.cap };
        let tally = LineTally::restore(saved.open.tally);
        let section = Section::restore(saved.open.section, &tally);
        let open = OpenSection { section, tally, background: saved.open.background };
        let files = disk.open(folder);
        files.progress().restore(saved.progress);
        let mut history = Self::new(disk, files, policy, open, memory);
        history.recorded = saved.recorded;
        history.unstored_from = saved.unstored_from;
        history.background_end = saved.background_end;
        history.last_id = saved.last_id;
        history
    }

    /// Goes on from a checkpoint, and writes whatever the last daemon did not get to.
    pub async fn restore(
        disk: Disk,
        folder: Folder,
        saved: saved::History,
        memory: Memory,
    ) -> (Self, Past) {
        let mut history = Self::from_saved(disk, folder, saved, memory);
        let (latest, open) = (history.latest_records(), history.open.section);
        let load = {
            let latest = latest.clone();
            move |snapshot: Snapshot| load_recent(snapshot.journal, &latest, open.start)
        };
        // A journal that cannot be read is no reason to lose a shell.
        let loaded = Snapshot::read(&history.disk, &history.files, load).await.or_else(|error| {
            history.files.report(error);
            load_recent(Journal::default(), &latest, open.start)
        });
        let (mut index, unwritten) = loaded.unwrap_or_default();
        if index.sections.last().is_some_and(|last| last.start < open.start) {
            let (log_offset, file_offset) = (open.start, open.layout.offset);
            index.end_unended(Successor { log_offset, file_offset, may_skip_commands: false });
        }
        index.past.background.retain(|range| range.start < open.start);
        index.past.background.extend(history.open.background.iter().cloned());
        let past = history.adopt(index);
        history.batch.records = unwritten;
        if history.policy.is_stored {
            history.queue_unsettled_output();
        }
        history.reserve_ids();
        (history, past)
    }

    /// The whole lines among the latest that this session made for the journal.
    fn latest_records(&self) -> Vec<u8> {
        let mut latest = self.memory.records.read(0..self.recorded);
        let first_end = memchr::memchr(b'\n', &latest).map_or(latest.len(), |at| at + 1);
        // Once the ring has gone round, it starts in the middle of a line.
        if Record::parse(&latest[..first_end]).is_none() {
            latest.drain(..first_end);
        }
        latest
    }

    /// Puts the output that the last daemon may not have written into the batch, as far as it is
    /// in memory. The writer records the rest as lost.
    fn queue_unsettled_output(&mut self) {
        let settled = self.files.progress().settled.offset;
        let start = self.memory.output.start().max(settled).min(self.end());
        let sections: Vec<_> = self.sections_from(start).copied().collect();
        for section in sections {
            let from = start.max(section.start);
            self.queue(section, from, &self.memory.output.read(from..section.end()));
        }
        self.batch.start = Point { offset: start, lines: self.lines_before(start) };
        if settled < self.end() {
            self.send_batch();
        }
    }
}
