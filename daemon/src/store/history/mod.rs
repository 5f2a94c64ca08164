//! One session's history, as its task sees it: it takes output and commands, and hands them to the
//! disk thread in batches.

mod opening;
mod select;
#[cfg(test)]
mod tests;
mod times;

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cleat_proto::config::Config;
use cleat_proto::{Role, SessionName};
use memmap2::MmapMut;
use tokio::sync::oneshot;

use self::times::Times;
use super::disk::Disk;
use super::files::Files;
use super::folder::Resumption;
use super::ids::LastId;
use super::journal::record::{self, Author, Record, now_ms};
use super::loss::Point;
use super::ring::Ring;
use super::section::{Layout, LineTally, Section};
use super::writer::{Batch, Writer};
use crate::engine::{Began, Ended, Source};

/// A batch goes to the disk thread when it reaches this size, if no flush comes first.
const BATCH: usize = 128 << 10;
/// More ranges of background output than this in one section are joined.
const MOST_BACKGROUND: usize = 128;
/// The most closed sections that are kept in memory. The journal has the older ones.
const MOST_SECTIONS: usize = 512;
/// How many command ids are reserved on disk ahead of their use. A power cut skips the unused ones.
const IDS_AHEAD: u64 = 1000;
/// The longest that [`History::flushed`] waits.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);

/// What is stored of a session.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    is_stored: bool,
    /// The most bytes for one section.
    cap: u64,
}

impl Policy {
    pub fn of(config: &Config) -> Self {
        Self {
            is_stored: config.store_history,
            cap: u64::from(config.max_command_output_mib.get()) << 20,
        }
    }
}

/// The latest output and journal lines, in memory that outlives the daemon. Most reads need no
/// more, so they work on a full disk too. After a crash, what the disk lacks comes from here.
#[derive(Debug)]
pub struct Memory {
    output: Ring,
    records: Ring,
}

impl Memory {
    /// The sizes of the two mappings that it needs.
    pub const SIZES: [usize; 2] = [256 << 10, 32 << 10];

    pub fn new([output, records]: [MmapMut; 2]) -> Self {
        Self { output: Ring(output), records: Ring(records) }
    }
}

/// The section that is being written.
#[derive(Debug, Clone)]
struct OpenSection {
    section: Section,
    tally: LineTally,
    /// The parts of it that background jobs printed.
    background: Vec<Range<u64>>,
}

impl OpenSection {
    /// An empty section at log offset `start` and file offset `offset`.
    fn at(start: u64, offset: u64, Policy { cap, .. }: Policy) -> Self {
        let layout = Layout { offset, head: cap / 2, ring: cap / 2 };
        let section = Section { start, length: 0, lines: Some(0), layout, cut: None };
        Self { section, tally: LineTally::default(), background: Vec::new() }
    }

    fn end(&self) -> Point {
        Point { offset: self.section.end(), lines: self.section.lines }
    }

    fn record(&self) -> Record {
        Record::Section { section: self.section.into(), background: self.background.clone() }
    }
}

/// The output log and the journal of one session name.
#[derive(Debug)]
pub struct History {
    disk: Disk,
    files: Arc<Files>,
    policy: Policy,
    /// The sections with output to read, from log offset `closed_from` up to the open one.
    closed: VecDeque<Section>,
    closed_from: u64,
    open: OpenSection,
    /// The open section's length, so that a reader can tell when its ring has gone round.
    open_length: Arc<AtomicU64>,
    times: Times,
    memory: Memory,
    /// How many bytes of journal this session has made.
    recorded: u64,
    batch: Batch,
    /// The log's length at the last flush.
    flushed_to: u64,
    /// Where this session's part of the log starts, if it is not stored.
    unstored_from: Option<u64>,
    /// Where the latest output of a background job ends.
    background_end: u64,
    /// The highest command id that has been given out, and the highest that is reserved on disk.
    last_id: u64,
    reserved_id: u64,
}

impl History {
    fn record(&mut self, record: &Record) {
        let start = self.batch.records.len();
        record.write(&mut self.batch.records);
        self.memory.records.write(self.recorded, &self.batch.records[start..]);
        self.recorded += (self.batch.records.len() - start) as u64;
    }

    /// Records that a session has been opened under the name.
    pub fn opened(&mut self, project: &Path, name: &SessionName) {
        let (project, session) = (project.to_string_lossy().into(), name.to_string());
        self.record(&Record::Opened {
            format: record::FORMAT,
            project,
            session,
            time_ms: now_ms(),
        });
        self.reserve_ids();
    }

    /// Notes that a command has been given `id`, whether or not it has begun.
    pub fn note_id(&mut self, id: u64) {
        self.last_id = self.last_id.max(id);
        if self.last_id + IDS_AHEAD / 2 > self.reserved_id {
            self.reserve_ids();
        }
    }

    fn reserve_ids(&mut self) {
        self.reserved_id = self.last_id + IDS_AHEAD;
        let reserved = LastId::Reserved(self.reserved_id);
        if !self.files.folder.belongs_to_fork() {
            drop(self.disk.change(self.files.clone(), move |writer| writer.set_last_id(reserved)));
        }
    }

    /// Removes all that has been stored, and stores no more.
    pub fn discard(&mut self) {
        self.policy.is_stored = false;
        drop(self.disk.change(self.files.clone(), Writer::remove_folder));
    }

    /// Removes the command with this `id`, or else all. It also empties [`Memory`], so
    /// [`History::flush`] must come first. An error is the text for a refusal.
    pub async fn forget(&mut self, id: Option<u64>) -> Result<(), String> {
        self.flushed().await;
        let end = self.end();
        // After a crash, what memory has and the disk lacks would be written again.
        self.memory.output.erase(end);
        self.memory.records.erase(self.recorded);
        super::forget(&self.disk, self.files.folder.clone(), id, Some(end)).await
    }

    /// Records how to resume the session.
    pub fn set_resumption(&mut self, resumption: Resumption) {
        self.batch.resumption = Some(resumption);
    }

    /// Writes what is left. Unless the session `may_resume`, the next of its name starts afresh.
    pub fn close(&mut self, may_resume: bool) -> oneshot::Receiver<()> {
        self.next_section(None);
        self.flush();
        let used = LastId::Used(self.last_id);
        self.disk.change(self.files.clone(), move |writer| {
            if !may_resume {
                writer.remove_resumption();
            }
            if !writer.files.folder.belongs_to_fork() {
                writer.set_last_id(used);
            }
        })
    }

    /// The log's length.
    pub fn end(&self) -> u64 {
        self.open.section.end()
    }

    /// The log from `offset` on, as far as it is in memory.
    pub fn recent(&self, offset: u64) -> Vec<u8> {
        self.memory.output.read(offset..self.end())
    }

    /// Appends to the log.
    pub fn append(&mut self, bytes: &[u8], source: Source) {
        let start = self.end();
        if source == Source::Command {
            self.times.note(start, now_ms());
        }
        let OpenSection { section, tally, background } = &mut self.open;
        section.grow(bytes, tally);
        if source == Source::Background {
            let is_full = background.len() == MOST_BACKGROUND;
            let joined = background.pop_if(|last| last.end == start || is_full);
            background.push(joined.map_or(start, |last| last.start)..section.end());
            self.background_end = section.end();
        }
        self.open_length.store(section.length, Ordering::Release);
        self.memory.output.write(start, bytes);
        self.queue(self.open.section, start, bytes);
        self.batch.end = self.open.end();
        if self.batch.output_size() >= BATCH {
            self.send_batch();
        }
    }

    /// Adds to the batch the `bytes` of `section` that are at `start` in the log.
    fn queue(&mut self, section: Section, start: u64, bytes: &[u8]) {
        let first = start - section.start;
        for (run, offset) in section.layout.runs(first..first + bytes.len() as u64) {
            let run = &bytes[(run.start - first) as usize..(run.end - first) as usize];
            match self.batch.output.last_mut() {
                Some((last, joined)) if *last + joined.len() as u64 == offset => {
                    joined.extend_from_slice(run)
                }
                _ => {
                    // A long run starts a flood, so it gets room for a whole batch at once.
                    let room = if run.len() > BATCH / 64 { 2 * BATCH } else { run.len() };
                    self.batch
                        .output
                        .push_mut((offset, Vec::with_capacity(room)))
                        .1
                        .extend_from_slice(run);
                }
            }
        }
    }

    /// Closes the open section and starts another. If a command has just ended, `output` is the
    /// closing section without what the shell printed after the command's output.
    fn next_section(&mut self, output: Option<Section>) {
        let next = OpenSection::at(self.end(), self.open.section.file_end(), self.policy);
        let last = std::mem::replace(&mut self.open, next);
        self.open_length = Arc::default();
        if !last.background.is_empty() {
            self.record(&last.record());
            self.keep_closed(last.section);
        } else if let Some(output) = output {
            // What the shell itself prints, such as a prompt, is never read back.
            self.keep_closed(output);
        }
    }

    fn keep_closed(&mut self, section: Section) {
        if self.closed.len() == MOST_SECTIONS {
            self.closed_from = self.closed.pop_front().map_or(0, |oldest| oldest.end());
        }
        self.closed.push_back(section);
    }

    /// Records the start of a command.
    pub fn began(&mut self, Began { id, text, directory, by, cols, rows }: &Began) {
        let time_ms = now_ms();
        self.times = Times::starting_at(time_ms);
        self.note_id(*id);
        self.next_section(None);
        self.record(&Record::Began(record::Began {
            id: *id,
            command: text.clone(),
            cwd: directory.to_string_lossy().into(),
            by: if *by == Role::Agent { Author::Agent } else { Author::Person },
            time_ms,
            cols: *cols,
            rows: Some(*rows),
            start: self.end(),
            layout: self.open.section.layout.into(),
            forgotten: false,
        }));
    }

    /// Records the end of a command.
    pub fn ended(&mut self, &Ended { id, status, output_end, ref directory }: &Ended) {
        self.record_times();
        let Section { start, cut, .. } = self.open.section;
        let (length, lines) = (output_end - start, self.lines_before(output_end));
        self.record(&Record::Ended(record::Ended {
            id,
            status,
            cwd: directory.to_string_lossy().into(),
            time_ms: now_ms(),
            length,
            lines,
            cut: cut.map(Into::into),
        }));
        self.next_section(Some(Section { length, lines, ..self.open.section }));
    }

    /// Records when the running command's latest output came. A checkpoint should follow.
    pub fn record_times(&mut self) {
        if let Some(record) = self.times.take_record() {
            self.record(&record);
        }
    }

    /// Whether anything waits for [`History::flush`].
    pub fn is_dirty(&self) -> bool {
        self.flushed_to != self.end()
            || !self.batch.records.is_empty()
            || self.batch.resumption.is_some()
    }

    /// Whether so many journal lines wait that memory might soon no longer hold them all.
    pub fn is_overdue(&self) -> bool {
        self.batch.records.len() > Memory::SIZES[1] / 2
    }

    /// Hands what has gathered to the disk thread. A checkpoint should cover it, or after a crash
    /// its journal lines are written a second time.
    pub fn flush(&mut self) {
        if self.is_dirty() {
            self.send_batch();
        }
        self.flushed_to = self.end();
    }

    fn send_batch(&mut self) {
        let mut batch = std::mem::replace(&mut self.batch, Batch::starting_at(self.open.end()));
        if !self.policy.is_stored {
            return;
        }
        // The journal gets a section's cut and background ranges only when the section closes.
        // Until then the `open` file has them, in case the power fails.
        if self.open.section.cut.is_some() || !self.open.background.is_empty() {
            self.open.record().write(&mut batch.open_section);
        }
        self.disk.write(&self.files, batch);
    }

    /// Waits, though not for ever, until what has been flushed is written.
    pub async fn flushed(&self) {
        let _ = tokio::time::timeout(FLUSH_PATIENCE, self.disk.then(|| ())).await;
    }

    /// Why writing has begun to fail. Each run of failures is given once.
    pub fn take_failure(&self) -> Option<String> {
        self.files.progress().untold_failure.take()
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.flush();
    }
}
