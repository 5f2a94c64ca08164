//! One session's history, as its task sees it.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use cleat_proto::paths::{Paths, fingerprint};
use cleat_proto::{Role, SessionName};
use tokio::sync::oneshot;

use super::disk::{Batch, Disk, Files};
use super::journal::{self, Author, PastCommand, Record};
use super::section::{Layout, Section, Tally};
use super::selection::{Piece, Selection};
use crate::engine::text::Gap;
use crate::engine::{Began, Ended, Entry};

/// At least this much of the latest output stays in memory. Most reads need no more, and they
/// work on a full disk too.
const RECENT: usize = 128 << 10;

/// A batch goes to the disk thread when it reaches this size, if no flush comes first.
const BATCH: usize = 256 << 10;

/// The output log and the journal of one session name.
#[derive(Debug)]
pub struct History {
    disk: Disk,
    files: Arc<Files>,
    /// The most bytes stored for one section.
    cap: u64,
    closed: Vec<Section>,
    open: Section,
    tally: Tally,
    /// The open section's length, for readers who race with its ring.
    open_length: Arc<AtomicU64>,
    recent: Vec<u8>,
    batch: Batch,
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

/// The commands of earlier sessions, and the length of the log file.
fn load(files: &Files) -> io::Result<(Vec<(Section, Entry)>, u64)> {
    let mut commands = Vec::new();
    journal::read(&files.journal(), |began, ended| {
        commands.push((
            began.id,
            began.cols,
            began.layout,
            ended.map(|end| (end.status, end.length, end.cut)),
        ));
    })?;
    let mut file_end = std::fs::metadata(files.log()).map_or(0, |metadata| metadata.len());
    let next_offsets: Vec<_> =
        commands.iter().skip(1).map(|command| command.2.offset).chain([file_end]).collect();

    let (mut past, mut start) = (Vec::new(), 0);
    for ((id, cols, layout, end), next_offset) in commands.into_iter().zip(next_offsets) {
        // Without an end record, a ring that may have gone round cannot be put in order.
        let written = next_offset.saturating_sub(layout.offset);
        let readable = if written < layout.head + layout.ring { written } else { layout.head };
        let (status, length, cut) =
            end.map_or((None, readable, None), |end| (Some(end.0), end.1, end.2));
        past.push((
            Section { start, length, layout, cut },
            Entry { id, range: start..start + length, status, cols },
        ));
        file_end = file_end.max(layout.offset + layout.stored(length));
        start += length;
    }
    Ok((past, file_end))
}

impl History {
    /// Opens the history of a session name, and returns the commands that it holds.
    pub async fn open(
        disk: Disk,
        paths: &Paths,
        project: &Path,
        name: &SessionName,
        cap: u64,
    ) -> io::Result<(Self, Vec<Entry>)> {
        let key = fingerprint(&project.join(name.as_str()));
        let folder =
            paths.state.join("history").join(&paths.host).join(format!("{name}-{key:016x}"));
        let files = Arc::new(Files::new(folder));
        let loading = files.clone();
        let loaded = disk.then(move || load(&loading)).await.map_err(io::Error::other).flatten();
        let (past, offset) = loaded
            .map_err(|error| io::Error::other(format!("{}: {error}", files.journal().display())))?;

        let (closed, entries): (Vec<Section>, _) = past.into_iter().unzip();
        let start = closed.last().map_or(0, |section| section.start + section.length);
        let history = Self {
            disk,
            files,
            cap,
            closed,
            open: Self::section(start, offset, cap),
            tally: Tally::default(),
            open_length: Arc::default(),
            recent: Vec::new(),
            batch: Batch { range: start..start, ..Batch::default() },
        };
        Ok((history, entries))
    }

    /// Records that a session has been opened under the name.
    pub fn opened(&mut self, project: &Path, name: &SessionName) {
        let (project, session) = (project.to_string_lossy().into(), name.to_string());
        Record::Opened { format: journal::FORMAT, project, session }.write(&mut self.batch.records);
    }

    /// The latest `count` commands, the oldest first.
    pub fn latest(&mut self, count: u32) -> oneshot::Receiver<Vec<PastCommand>> {
        self.flush();
        let path = self.files.journal();
        self.disk.then(move || {
            let mut latest = VecDeque::new();
            // The journal was readable when the session opened. What can still be read is given.
            let _ = journal::read(&path, |began, ended| {
                latest.push_back(PastCommand::new(began, ended));
                if latest.len() > count as usize {
                    latest.pop_front();
                }
            });
            latest.into()
        })
    }

    fn section(start: u64, offset: u64, cap: u64) -> Section {
        Section {
            start,
            length: 0,
            layout: Layout { offset, head: cap / 2, ring: cap / 2 },
            cut: None,
        }
    }

    /// The log's length.
    pub fn end(&self) -> u64 {
        self.open.start + self.open.length
    }

    /// Appends to the log.
    pub fn append(&mut self, bytes: &[u8]) {
        let before = self.open.length;
        self.open.grow(bytes, &mut self.tally);
        self.open_length.store(self.open.length, Ordering::Release);
        for (run, offset) in self.open.layout.runs(before..self.open.length) {
            let run = &bytes[(run.start - before) as usize..(run.end - before) as usize];
            match self.batch.output.last_mut() {
                Some((last, joined)) if *last + joined.len() as u64 == offset => {
                    joined.extend_from_slice(run)
                }
                _ => self.batch.output.push((offset, run.into())),
            }
        }
        self.batch.range.end = self.end();
        if self.batch.output_size() >= BATCH {
            self.flush();
        }
        if self.recent.len() > 2 * RECENT {
            self.recent.drain(..self.recent.len() - RECENT);
        }
        self.recent.extend_from_slice(bytes);
    }

    fn next_section(&mut self) {
        let Section { layout, length, .. } = self.open;
        let next = Self::section(self.end(), layout.offset + layout.stored(length), self.cap);
        self.closed.push(std::mem::replace(&mut self.open, next));
        (self.tally, self.open_length) = Default::default();
    }

    /// Records the start of a command.
    pub fn began(&mut self, Began { id, text, directory, by, cols }: Began) {
        self.next_section();
        let by = if by == Role::Agent { Author::Agent } else { Author::Person };
        let (cwd, layout) = (directory.to_string_lossy().into(), self.open.layout);
        Record::Began(journal::Began {
            id,
            command: text,
            cwd,
            by,
            time_ms: now_ms(),
            cols,
            layout,
        })
        .write(&mut self.batch.records);
    }

    /// Records the end of a command.
    pub fn ended(&mut self, &Ended { id, status, output_end, ref directory }: &Ended) {
        let (cwd, length) = (directory.to_string_lossy().into(), output_end - self.open.start);
        Record::Ended(journal::Ended {
            id,
            status,
            cwd,
            time_ms: now_ms(),
            length,
            cut: self.open.cut,
        })
        .write(&mut self.batch.records);
        self.next_section();
    }

    /// Whether anything waits for [`History::flush`].
    pub fn is_dirty(&self) -> bool {
        !self.batch.output.is_empty() || !self.batch.records.is_empty()
    }

    /// Hands what has gathered to the disk thread.
    pub fn flush(&mut self) {
        if self.is_dirty() {
            let next = Batch { range: self.end()..self.end(), ..Batch::default() };
            self.disk.write(&self.files, std::mem::replace(&mut self.batch, next));
        }
    }

    /// Why writing has begun to fail, said once.
    pub fn take_failure(&self) -> Option<String> {
        self.files.losses().news.take()
    }

    /// The bytes in `ranges` of the log, to be read later.
    pub fn select(&mut self, ranges: &[Range<u64>]) -> Selection {
        let recent_start = self.end() - self.recent.len() as u64;
        let mut pieces = Vec::new();
        for range in ranges {
            if !pieces.is_empty() {
                pieces.push(Piece::Break);
            }
            let split = recent_start.clamp(range.start, range.end);
            // Memory may hold part of a cut, whose lines must be counted only once.
            let split = if self.cuts_at(split) && split > range.start { range.end } else { split };
            self.select_stored(range.start..split, &mut pieces);
            if split < range.end {
                let in_recent =
                    (split - recent_start) as usize..(range.end - recent_start) as usize;
                pieces.push(Piece::Memory(self.recent[in_recent].into()));
            }
        }
        let on_disk = pieces.iter().any(|piece| matches!(piece, Piece::File { .. }));
        let written = on_disk.then(|| {
            self.flush();
            self.disk.then(|| ())
        });
        Selection { files: self.files.clone(), pieces, written }
    }

    fn sections_from(&self, offset: u64) -> impl Iterator<Item = &Section> {
        let first = self.closed.partition_point(|section| section.start + section.length <= offset);
        self.closed[first..].iter().chain([&self.open])
    }

    fn cuts_at(&self, offset: u64) -> bool {
        self.sections_from(offset).next().is_some_and(|section| {
            section.cut.is_some_and(|cut| {
                (section.layout.head..cut.end).contains(&(offset - section.start))
            })
        })
    }

    fn select_stored(&self, range: Range<u64>, pieces: &mut Vec<Piece>) {
        for section in
            self.sections_from(range.start).take_while(|section| section.start < range.end)
        {
            let Section { start, length, layout, cut } = *section;
            let within = |part: Range<u64>| {
                part.start.max(range.start.saturating_sub(start))..part.end.min(range.end - start)
            };
            let runs = |part| {
                layout.runs(within(part)).map(move |(run, offset)| {
                    let in_open_ring = start == self.open.start && run.start >= layout.head;
                    let overwritten =
                        in_open_ring.then(|| (self.open_length.clone(), run.start + layout.ring));
                    Piece::File { range: start + run.start..start + run.end, offset, overwritten }
                })
            };
            let Some(cut) = cut else {
                pieces.extend(runs(0..length));
                continue;
            };
            pieces.extend(runs(0..layout.head));
            let missing = within(layout.head..cut.end);
            if !missing.is_empty() {
                pieces
                    .push(Piece::Gap(Gap { bytes: missing.end - missing.start, lines: cut.lines }));
            }
            pieces.extend(runs(cut.end..length));
        }
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.flush();
    }
}
