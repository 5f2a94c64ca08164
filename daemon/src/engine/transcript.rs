//! What lies where in a session's output log.
//!
//! The log holds everything that the terminal showed. Commands' and background jobs' output is
//! for reading; prompts and echoes, in between, are only for the screen.

use crate::saved::v2 as saved;
use std::collections::VecDeque;
use std::ops::Range;

/// Older stretches can no longer be read as unread output, though commands stay readable by id.
const MOST_STRETCHES: usize = 4096;

/// A command in the log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Its number.
    pub id: u64,
    /// Its output.
    pub range: Range<u64>,
    /// Its status, unless it runs still or ran when the daemon stopped.
    pub status: Option<i32>,
    /// The terminal's width when it started.
    pub cols: u16,
}

/// Parts of the log, with what rendering them needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Extract {
    /// The parts, in order.
    pub ranges: Vec<Range<u64>>,
    /// The terminal's width.
    pub cols: u16,
    /// Whether a full-screen program is open where the first part starts.
    pub in_alternate_screen: bool,
}

/// Where some output came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The running command.
    Command,
    /// A background job.
    Background,
    /// The shell's prompt and line editor.
    Shell,
}

/// How far a client has read. A command's result skips over background output, which stays unread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    /// The offset in commands' output.
    pub commands: u64,
    /// The offset in background output.
    pub background: u64,
    /// Whether a full-screen program was open at `commands`.
    pub in_alternate_screen: bool,
}

impl Position {
    /// The position of a client that has read everything before `offset`.
    pub fn at(offset: u64) -> Self {
        Self { commands: offset, background: offset, in_alternate_screen: false }
    }
}

#[derive(Debug)]
struct Stretch {
    range: Range<u64>,
    source: Source,
    /// The command that printed it, or that ran last before it.
    owner: u64,
}

/// What the store knows of a log.
#[derive(Debug, Default)]
pub struct Past {
    /// The commands, in the order that they started.
    pub entries: Vec<Entry>,
    /// What background jobs printed, in order.
    pub background: Vec<Range<u64>>,
    /// The highest number that a command has had.
    pub last_id: u64,
    /// The log's length.
    pub end: u64,
}

/// The index of a log. A checkpoint holds only its end, and the store gives the rest back.
#[derive(Debug)]
pub struct Transcript {
    /// Where this session's part starts. Earlier output is never unread.
    start: u64,
    end: u64,
    entries: Vec<Entry>,
    stretches: VecDeque<Stretch>,
}

impl Transcript {
    /// The index for a new session.
    pub fn new(past: Past) -> Self {
        let mut transcript = Self {
            start: past.end,
            end: past.end,
            entries: Vec::new(),
            stretches: VecDeque::new(),
        };
        transcript.refill(past);
        transcript
    }

    /// Adds what came before the latest command.
    pub fn refill(&mut self, Past { mut entries, background, .. }: Past) {
        entries.retain(|entry| self.entry(entry.id).is_none());
        self.entries.splice(..0, entries);
        let own =
            self.entries.iter().rev().take(MOST_STRETCHES).filter(|entry| !entry.range.is_empty());
        let own = own.map(|entry| Stretch {
            range: entry.range.clone(),
            source: Source::Command,
            owner: entry.id,
        });
        let background = background.into_iter().filter_map(|range| {
            let earlier = self.entries.partition_point(|entry| entry.range.start <= range.start);
            let owner = self.entries.get(earlier.checked_sub(1)?)?.id;
            Some(Stretch { range, source: Source::Background, owner })
        });
        let mut stretches: Vec<_> = own.chain(background).collect();
        stretches.sort_by_key(|stretch| stretch.range.start);
        self.stretches = stretches.split_off(stretches.len().saturating_sub(MOST_STRETCHES)).into();
    }

    /// The log's length.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// The commands, in the order that they started.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The command with this number.
    pub fn entry(&self, id: u64) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.id == id)
    }

    /// The command that a client means: the one with `id`, or else the latest.
    pub fn find(&self, id: Option<u64>) -> Result<&Entry, String> {
        let latest = self.entries.last().ok_or("No command has run in this session yet.")?;
        let Some(id) = id else { return Ok(latest) };
        self.entry(id).ok_or_else(|| {
            format!(
                "command_id {id} is unknown in this session, whose latest command is {}.",
                latest.id
            )
        })
    }

    /// Starts a command.
    pub fn begin(&mut self, id: u64, cols: u16) {
        self.entries.push(Entry { id, range: self.end..self.end, status: None, cols });
    }

    /// Ends the latest command, and returns where its output ends.
    pub fn finish(&mut self, status: i32) -> u64 {
        let Some(entry) = self.entries.last_mut() else { return self.end };
        entry.status = Some(status);
        entry.range.end
    }

    /// Notes `length` more bytes in the log.
    pub fn append(&mut self, length: usize, source: Source) {
        let range = self.end..self.end + length as u64;
        self.end = range.end;
        let Some(entry) = self.entries.last_mut() else { return };
        match source {
            Source::Shell => return,
            Source::Command => entry.range.end = range.end,
            Source::Background => {}
        }
        match self.stretches.back_mut() {
            Some(last)
                if (last.range.end, last.source, last.owner) == (range.start, source, entry.id) =>
            {
                last.range.end = range.end;
            }
            _ => {
                if self.stretches.len() == MOST_STRETCHES {
                    self.stretches.pop_front();
                }
                self.stretches.push_back(Stretch { range, source, owner: entry.id });
            }
        }
    }

    /// The output past `position`, each part with the command that it belongs to.
    pub fn unread(&self, position: Position) -> impl Iterator<Item = (u64, Range<u64>)> {
        let earliest = position.commands.min(position.background).max(self.start);
        let first = self.stretches.partition_point(|stretch| stretch.range.end <= earliest);
        self.stretches.range(first..).filter_map(move |stretch| {
            let read = match stretch.source {
                Source::Background => position.background,
                _ => position.commands,
            };
            let range = stretch.range.start.max(read)..stretch.range.end;
            (!range.is_empty()).then_some((stretch.owner, range))
        })
    }

    /// A command's output up to offset `end`, with what background jobs printed before the next
    /// command. That keeps the output of `server &` within reach of paging and grep.
    pub fn stored(&self, entry: &Entry, end: u64) -> Extract {
        let first = self.stretches.partition_point(|stretch| stretch.range.start < entry.range.end);
        let after = self.stretches.range(first..).take_while(|stretch| stretch.owner == entry.id);
        let ranges = [&entry.range].into_iter().chain(after.map(|stretch| &stretch.range));
        let ranges = ranges.map(|range| range.start..range.end.min(end));
        let ranges = ranges.filter(|range| !range.is_empty()).collect();
        Extract { ranges, cols: entry.cols, in_alternate_screen: false }
    }
}

impl Position {
    pub fn save(self) -> saved::Position {
        let Self { commands, background, in_alternate_screen } = self;
        saved::Position { commands, background, in_alternate_screen }
    }

    pub fn restore(saved: saved::Position) -> Self {
        let saved::Position { commands, background, in_alternate_screen } = saved;
        Self { commands, background, in_alternate_screen }
    }
}

impl Transcript {
    pub fn save(&self) -> saved::Transcript {
        let latest = self.entries.last().cloned();
        let latest = latest.map(|Entry { id, range, status, cols }| saved::Entry {
            id,
            range,
            status,
            cols,
        });
        saved::Transcript {
            start: self.start,
            end: self.end,
            entries: latest.into_iter().collect(),
        }
    }

    /// The index as far as a checkpoint holds it. [`Transcript::refill`] adds the rest.
    pub fn restore(saved::Transcript { start, end, entries }: saved::Transcript) -> Self {
        let restore = |saved::Entry { id, range, status, cols }| Entry { id, range, status, cols };
        Self {
            start,
            end,
            entries: entries.into_iter().map(restore).collect(),
            stretches: VecDeque::new(),
        }
    }
}
