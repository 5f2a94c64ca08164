//! What lies where in a session's output log.
//!
//! The log holds everything that the terminal showed. Commands' and background jobs' output is
//! for reading; prompts and echoes, in between, are only for the screen.
//!
//! Only the recent commands are here. The store finds older ones in its journal.

use std::collections::VecDeque;
use std::ops::Range;

use crate::saved::v2 as saved;

/// The most segments that are kept. Background jobs can make any number for one command.
const MOST_SEGMENTS: usize = 4096;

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

impl Entry {
    /// The notice for the output of a command that has no status and is not running.
    pub const END_UNKNOWN: &str =
        "The command's end was never recorded, so the last of its output may not be stored.";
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

    /// The position's record for a checkpoint.
    pub fn save(self) -> saved::Position {
        let Self { commands, background, in_alternate_screen } = self;
        saved::Position { commands, background, in_alternate_screen }
    }

    /// The position in a record.
    pub fn restore(saved: saved::Position) -> Self {
        let saved::Position { commands, background, in_alternate_screen } = saved;
        Self { commands, background, in_alternate_screen }
    }
}

/// A part of the log that is for reading, and came from one source without a break.
#[derive(Debug)]
struct Segment {
    range: Range<u64>,
    source: Source,
    /// The command that printed it, or that ran last before it.
    owner: u64,
}

/// What the store knows of a log.
#[derive(Debug, Default)]
pub struct Past {
    /// The recent commands, in the order that they started.
    pub entries: Vec<Entry>,
    /// What background jobs printed since the first of those, in order.
    pub background: Vec<Range<u64>>,
    /// Where the latest output of this session's background jobs ends.
    pub background_end: u64,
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
    segments: VecDeque<Segment>,
    /// Where the latest output of each source ends, among the segments that have been dropped.
    dropped: Position,
}

impl Transcript {
    /// The most commands that are kept.
    pub const MOST_ENTRIES: usize = 256;

    /// The index for a new session.
    pub fn new(past: Past) -> Self {
        let mut transcript = Self::empty(past.end, past.end);
        transcript.refill(past);
        transcript
    }

    fn empty(start: u64, end: u64) -> Self {
        Self {
            start,
            end,
            entries: Vec::new(),
            segments: VecDeque::new(),
            dropped: Position::default(),
        }
    }

    /// The index's record for a checkpoint.
    pub fn save(&self) -> saved::Transcript {
        let save = |Entry { id, range, status, cols }| saved::Entry { id, range, status, cols };
        let entries = self.entries.last().cloned().map(save).into_iter().collect();
        saved::Transcript { start: self.start, end: self.end, entries }
    }

    /// The index as far as a checkpoint holds it. [`Transcript::refill`] adds the rest.
    pub fn restore(saved::Transcript { start, end, entries }: saved::Transcript) -> Self {
        let restore = |saved::Entry { id, range, status, cols }| Entry { id, range, status, cols };
        Self { entries: entries.into_iter().map(restore).collect(), ..Self::empty(start, end) }
    }

    /// Adds what came before the latest command.
    pub fn refill(&mut self, Past { mut entries, background, background_end, .. }: Past) {
        entries.retain(|entry| self.entry(entry.id).is_none());
        self.entries.splice(..0, entries);
        let own = self.entries.iter().filter(|entry| !entry.range.is_empty());
        let own = own.map(|entry| Segment {
            range: entry.range.clone(),
            source: Source::Command,
            owner: entry.id,
        });
        let background = background.into_iter().filter_map(|range| {
            let earlier = self.entries.partition_point(|entry| entry.range.start <= range.start);
            let owner = self.entries.get(earlier.checked_sub(1)?)?.id;
            Some(Segment { range, source: Source::Background, owner })
        });
        let mut segments: Vec<_> = own.chain(background).collect();
        segments.sort_by_key(|segment| segment.range.start);
        self.segments = segments.into();
        if self.entries.len() >= Self::MOST_ENTRIES {
            // The store has left older commands out, and with them any output before these.
            self.dropped.commands = self.entries[0].range.start;
            self.dropped.background = background_end.min(self.dropped.commands);
        }
        self.drop_oldest();
    }

    /// Keeps the commands and the segments within their bounds.
    fn drop_oldest(&mut self) {
        self.entries.drain(..self.entries.len().saturating_sub(Self::MOST_ENTRIES));
        let first_start = self.entries.first().map_or(0, |entry| entry.range.start);
        while let Some(oldest) = self.segments.front()
            && (oldest.range.start < first_start || self.segments.len() > MOST_SEGMENTS)
        {
            match oldest.source {
                Source::Background => self.dropped.background = oldest.range.end,
                _ => self.dropped.commands = oldest.range.end,
            }
            self.segments.pop_front();
        }
    }

    /// The log's length.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// The recent commands, in the order that they started.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The command with this number, if it is recent.
    pub fn entry(&self, id: u64) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.id == id)
    }

    /// The command that a client means: the one with `id`, or else the latest.
    pub fn find(&self, id: Option<u64>) -> Result<&Entry, String> {
        let latest = self.entries.last().ok_or("No command has run in this session yet.")?;
        let Some(id) = id else { return Ok(latest) };
        self.entry(id).ok_or_else(|| Self::unknown_id(id, latest.id))
    }

    /// The refusal for an `id` that no command has had.
    pub fn unknown_id(id: u64, latest: u64) -> String {
        format!("command_id {id} is unknown in this session, whose latest command is {latest}.")
    }

    /// Starts a command.
    pub fn begin(&mut self, id: u64, cols: u16) {
        self.entries.push(Entry { id, range: self.end..self.end, status: None, cols });
        self.drop_oldest();
    }

    /// Ends the latest command.
    pub fn finish(&mut self, status: i32) {
        if let Some(entry) = self.entries.last_mut() {
            entry.status = Some(status);
        }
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
        match self.segments.back_mut() {
            Some(last)
                if (last.range.end, last.source, last.owner) == (range.start, source, entry.id) =>
            {
                last.range.end = range.end;
            }
            _ => {
                self.segments.push_back(Segment { range, source, owner: entry.id });
                self.drop_oldest();
            }
        }
    }

    /// The output past `position`, each part with the command that it belongs to.
    pub fn unread(&self, position: Position) -> impl Iterator<Item = (u64, Range<u64>)> {
        let earliest = position.commands.min(position.background).max(self.start);
        let first = self.segments.partition_point(|segment| segment.range.end <= earliest);
        self.segments.range(first..).filter_map(move |segment| {
            let read = match segment.source {
                Source::Background => position.background,
                _ => position.commands,
            };
            let range = segment.range.start.max(read)..segment.range.end;
            (!range.is_empty()).then_some((segment.owner, range))
        })
    }

    /// The notice for a client at `position`, if some of its unread output is too old to be in
    /// [`Transcript::unread`].
    pub fn skipped_notice(&self, position: Position) -> Option<String> {
        let has_skipped = position.commands.max(self.start) < self.dropped.commands
            || position.background.max(self.start) < self.dropped.background;
        let oldest = self.segments.front().map(|segment| segment.owner);
        let id = oldest.or(self.entries.first().map(|entry| entry.id)).filter(|_| has_skipped)?;
        Some(format!(
            "Older unread output, from command_id {id} or before, is left out. read_output with a \
             command_id gives what is stored of it."
        ))
    }

    /// A command's output up to offset `end`, with what background jobs printed before the next
    /// command. That keeps the output of `server &` within reach of paging and grep.
    pub fn stored(&self, entry: &Entry, end: u64) -> Extract {
        let first = self.segments.partition_point(|segment| segment.range.start < entry.range.end);
        let after = self.segments.range(first..).take_while(|segment| segment.owner == entry.id);
        let ranges = [&entry.range].into_iter().chain(after.map(|segment| &segment.range));
        let ranges = ranges.map(|range| range.start..range.end.min(end));
        let ranges = ranges.filter(|range| !range.is_empty()).collect();
        Extract { ranges, cols: entry.cols, in_alternate_screen: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs commands with these ids, each of which prints ten bytes after a prompt of two.
    fn run(transcript: &mut Transcript, ids: std::ops::RangeInclusive<u64>) {
        for id in ids {
            transcript.append(2, Source::Shell);
            transcript.begin(id, 80);
            transcript.append(10, Source::Command);
            transcript.finish(0);
        }
    }

    #[test]
    fn only_recent_commands_are_kept_and_a_reader_is_told_what_it_has_missed() {
        let mut transcript = Transcript::new(Past::default());
        run(&mut transcript, 1..=1000);
        assert_eq!((transcript.entries.len(), transcript.segments.len()), (256, 256));
        assert_eq!(transcript.unread(Position::at(0)).next(), Some((745, 8930..8940)));
        assert!(transcript.skipped_notice(Position::at(0)).unwrap().contains("command_id 745"));
        let after_own_results = Position { commands: 744 * 12, ..Position::at(0) };
        assert_eq!(transcript.skipped_notice(after_own_results), None);

        transcript.append(5, Source::Background);
        run(&mut transcript, 1001..=1300);
        let after_own_results = Position { commands: transcript.end(), ..Position::at(0) };
        assert!(transcript.skipped_notice(after_own_results).is_some());
    }

    #[test]
    fn a_restored_transcript_still_tells_what_a_reader_has_missed() {
        let mut original = Transcript::new(Past::default());
        run(&mut original, 1..=1000);
        let mut restored = Transcript::restore(original.save());
        restored.refill(Past { entries: original.entries.clone(), ..Past::default() });
        assert!(restored.unread(Position::at(0)).eq(original.unread(Position::at(0))));
        assert!(restored.skipped_notice(Position::at(0)).is_some());
        assert_eq!(restored.skipped_notice(Position { commands: 9000, ..Position::at(0) }), None);
    }
}
