//! One session's history, as its task sees it.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cleat_proto::config::Config;
use cleat_proto::{Role, SessionName};
use memmap2::MmapMut;
use tokio::sync::oneshot;

use super::disk::{Batch, Disk};
use super::files::{Files, Folder, Progress, Resumption};
use super::index::Index;
use super::journal::{self, Author, PastCommand, Record, now_ms};
use super::ring::Ring;
use super::section::{Layout, Section, Tally};
use crate::engine::{Began, Ended, Past, Source};
use crate::saved::v2 as saved;

mod select;

/// A batch goes to the disk thread when it reaches this size, if no flush comes first.
const BATCH: usize = 128 << 10;
/// More ranges of background output than this in one section are joined.
const MOST_BACKGROUND: usize = 128;

/// What is stored of a session.
#[derive(Debug, Clone, Copy, Default)]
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

/// The latest output and journal lines. Most reads need no more, so they work on a full disk too,
/// and after a crash the disk gets from here what it had not been given.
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

    /// Memory for a history that is only read.
    pub fn unused() -> io::Result<Self> {
        Ok(Self::new([MmapMut::map_anon(64)?, MmapMut::map_anon(64)?]))
    }
}

/// The section that is being written.
#[derive(Debug, Clone)]
struct Open {
    section: Section,
    tally: Tally,
    background: Vec<Range<u64>>,
}

impl Open {
    fn at(start: u64, offset: u64, Policy { cap, .. }: Policy) -> Self {
        let section = Section {
            start,
            length: 0,
            layout: Layout { offset, head: cap / 2, ring: cap / 2 },
            cut: None,
        };
        Self { section, tally: Tally::default(), background: Vec::new() }
    }
}

/// The output log and the journal of one session name.
#[derive(Debug)]
pub struct History {
    disk: Disk,
    files: Arc<Files>,
    policy: Policy,
    closed: Vec<Section>,
    open: Open,
    /// The open section's length, for readers who race with its ring.
    open_length: Arc<AtomicU64>,
    memory: Memory,
    /// How many bytes of journal this session has made.
    recorded: u64,
    batch: Batch,
    /// The log's length at the last whole flush.
    flushed_to: u64,
}

/// Runs `job` on the disk thread, and names the journal in its error.
async fn consult<T: Send + 'static>(
    disk: &Disk,
    folder: &Folder,
    job: impl FnOnce(&Folder) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (journal, folder) = (folder.journal(), folder.clone());
    let outcome = disk.then(move || job(&folder)).await.map_err(io::Error::other).flatten();
    outcome.map_err(|error| io::Error::other(format!("{}: {error}", journal.display())))
}

impl History {
    fn new(
        disk: Disk,
        files: Arc<Files>,
        policy: Policy,
        index: &mut Index,
        open: Open,
        memory: Memory,
    ) -> Self {
        index.losses.drain(..).for_each(|range| files.progress().lose(range));
        let mut closed = std::mem::take(&mut index.sections);
        closed.retain(|section| section.length > 0 && section.start < open.section.start);
        let (end, open_length) = (open.section.end(), Arc::new(open.section.length.into()));
        let batch = Batch { range: end..end, ..Batch::default() };
        Self {
            disk,
            files,
            policy,
            closed,
            open,
            open_length,
            memory,
            recorded: 0,
            batch,
            flushed_to: end,
        }
    }

    /// Opens the history of a session name, and returns what it holds.
    pub async fn open(
        disk: Disk,
        folder: Folder,
        policy: Policy,
        mut memory: Memory,
    ) -> io::Result<(Self, Past)> {
        let files = disk.open(folder, Progress::default());
        let load = |folder: &Folder| {
            let unrecorded = std::fs::read(folder.open_section()).unwrap_or_default();
            Ok((Index::load(folder, &unrecorded)?, unrecorded))
        };
        let (mut index, unrecorded) = consult(&disk, &files.folder, load).await?;
        let end = index.past.end;
        memory.output.begin_at(end);
        files.progress().settled = end;
        index.losses.extend((!policy.is_stored).then_some(end..u64::MAX));
        let open = Open::at(end, index.file_end, policy);
        let mut history = Self::new(disk, files, policy, &mut index, open, memory);
        // This session will need the `open` file for itself.
        serde_json::from_slice(&unrecorded).iter().for_each(|record| history.record(record));
        Ok((history, index.past))
    }

    pub fn save(&self) -> saved::History {
        let Open { section, tally, background } = &self.open;
        saved::History {
            policy: saved::Policy { is_stored: self.policy.is_stored, cap: self.policy.cap },
            open: saved::OpenSection {
                section: section.save(),
                tally: tally.save(),
                background: background.clone(),
            },
            recorded: self.recorded,
            progress: self.files.progress().save(),
        }
    }

    /// Goes on from a checkpoint, and writes whatever the last daemon did not get to.
    pub async fn restore(
        disk: Disk,
        folder: Folder,
        saved: saved::History,
        memory: Memory,
    ) -> (Self, Past) {
        let saved::History { policy, open, recorded, progress } = saved;
        let policy = Policy { is_stored: policy.is_stored, cap: policy.cap };
        let open = Open {
            section: Section::restore(open.section),
            tally: Tally::restore(open.tally),
            background: open.background,
        };
        let progress = Progress::restore(progress);
        let (settled, end) = (progress.settled, open.section.end());
        let files = disk.open(folder, progress);
        let mut latest = memory.records.read(0..recorded);
        if memory.records.start() > 0 {
            latest.drain(..memchr::memchr(b'\n', &latest).map_or(latest.len(), |at| at + 1));
        }
        let load = move |folder: &Folder| {
            let missing = journal::missing(&folder.journal(), latest)?;
            Ok((Index::load(folder, &missing)?, missing))
        };
        // A journal that cannot be read is no reason to lose a shell.
        let (mut index, missing) = consult(&disk, &files.folder, load).await.unwrap_or_default();
        index.past.background.extend(open.background.iter().cloned());
        let mut history = Self::new(disk, files, policy, &mut index, open, memory);
        (history.recorded, history.batch.records) = (recorded, missing);

        let start = history.memory.output.start().clamp(settled.min(end), end);
        if start > settled && policy.is_stored {
            history.files.progress().lose(settled..start);
            history.record(&Record::Lost(settled..start));
        }
        let sections = history.sections_from(start).copied().collect::<Vec<_>>();
        for section in sections {
            let from = start.max(section.start);
            history.queue(section, from, &history.memory.output.read(from..section.end()));
        }
        history.batch.range.start = start;
        (history, index.past)
    }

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
            format: journal::FORMAT,
            project,
            session,
            time_ms: now_ms(),
        });
    }

    /// Records how to resume the session.
    pub fn set_resumption(&mut self, resumption: Resumption) {
        self.batch.resumption = Some(resumption);
    }

    /// Writes what is left. Unless the session `may_resume`, the next of its name starts afresh.
    pub fn close(&mut self, may_resume: bool) -> oneshot::Receiver<()> {
        self.next_section(false);
        self.flush();
        let resume = self.files.folder.resume();
        self.disk.then(move || {
            if !may_resume {
                let _ = std::fs::remove_file(resume);
            }
        })
    }

    /// The latest `count` commands that have been flushed, the oldest first.
    pub fn latest(&self, count: u32) -> oneshot::Receiver<Vec<PastCommand>> {
        let path = self.files.folder.journal();
        self.disk.then(move || journal::latest(&path, count as usize))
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
        let Open { section, tally, background } = &mut self.open;
        section.grow(bytes, tally);
        if source == Source::Background {
            let is_full = background.len() == MOST_BACKGROUND;
            let joined = background.pop_if(|last| last.end == start || is_full);
            background.push(joined.map_or(start, |last| last.start)..section.end());
        }
        self.open_length.store(section.length, Ordering::Release);
        self.memory.output.write(start, bytes);
        self.queue(self.open.section, start, bytes);
        self.batch.range.end = self.end();
        if self.batch.output_size() >= BATCH {
            self.flush_output();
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
                    // A long run is the start of a flood, and growing to fit that would copy it
                    // again.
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

    fn next_section(&mut self, was_command: bool) {
        let next = Open::at(self.end(), self.open.section.file_end(), self.policy);
        let Open { section, background: ranges, .. } = std::mem::replace(&mut self.open, next);
        self.open_length = Arc::default();
        // Nothing reads a section that holds only a prompt.
        if was_command || !ranges.is_empty() {
            self.closed.push(section);
        }
        if !ranges.is_empty() {
            self.record(&Record::Section { section, background: ranges });
        }
    }

    /// Records the start of a command.
    pub fn began(&mut self, Began { id, text, directory, by, cols }: &Began) {
        self.next_section(false);
        self.record(&Record::Began(journal::Began {
            id: *id,
            command: text.clone(),
            cwd: directory.to_string_lossy().into(),
            by: if *by == Role::Agent { Author::Agent } else { Author::Person },
            time_ms: now_ms(),
            cols: *cols,
            start: self.end(),
            layout: self.open.section.layout,
        }));
    }

    /// Records the end of a command.
    pub fn ended(&mut self, &Ended { id, status, output_end, ref directory }: &Ended) {
        let Section { start, cut, .. } = self.open.section;
        let (cwd, length) = (directory.to_string_lossy().into(), output_end - start);
        self.record(&Record::Ended(journal::Ended {
            id,
            status,
            cwd,
            time_ms: now_ms(),
            length,
            cut,
        }));
        self.next_section(true);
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

    /// Hands what has gathered to the disk thread. A checkpoint must cover it, or after a crash its
    /// journal lines would be made a second time.
    pub fn flush(&mut self) {
        // Without this, a power cut would leave such output on disk with nothing to say what it is.
        let Open { section, background, .. } = &self.open;
        if self.is_dirty() && (section.cut.is_some() || !background.is_empty()) {
            Record::Section { section: *section, background: background.clone() }
                .write(&mut self.batch.open_section);
        }
        self.send_batch();
        self.flushed_to = self.end();
    }

    fn send_batch(&mut self) {
        let next = Batch { range: self.end()..self.end(), ..Batch::default() };
        let is_wanted = (self.is_dirty() || !self.batch.output.is_empty()) && self.policy.is_stored;
        let batch = std::mem::replace(&mut self.batch, next);
        if is_wanted {
            self.disk.write(&self.files, batch);
        }
    }

    /// Waits, though not for ever, until what has been flushed is written.
    pub async fn flushed(&self) {
        let _ =
            tokio::time::timeout(std::time::Duration::from_secs(5), self.disk.then(|| ())).await;
    }

    /// The same for the output alone, which can be written twice.
    fn flush_output(&mut self) {
        let held = (std::mem::take(&mut self.batch.records), self.batch.resumption.take());
        self.send_batch();
        (self.batch.records, self.batch.resumption) = held;
    }

    /// Why writing has begun to fail, said once.
    pub fn take_failure(&self) -> Option<String> {
        self.files.progress().news.take()
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.flush();
    }
}
