//! How one command's output, or the output between two commands, is laid out in the log file.
//!
//! Its head is stored as it comes. Its tail goes round a ring that follows the head in the file,
//! so that a section never takes more room than the two together.

use std::collections::VecDeque;
use std::ops::Range;

use crate::engine::text::line_ends;
use crate::saved::v2 as saved;

/// A section's place in the file, and its room there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// Where it starts in the file.
    pub offset: u64,
    /// The size of the head.
    pub head: u64,
    /// The size of the ring.
    pub ring: u64,
}

impl Layout {
    /// The bytes of the file that a section of `length` takes.
    pub fn stored(&self, length: u64) -> u64 {
        length.min(self.head + self.ring)
    }

    /// Splits a range of the section into runs that are contiguous in the file. Each is given
    /// as its range in the section and its offset in the file.
    pub fn runs(self, mut range: Range<u64>) -> impl Iterator<Item = (Range<u64>, u64)> {
        std::iter::from_fn(move || {
            let (at, room) = match range.start.checked_sub(self.head) {
                None => (range.start, self.head - range.start),
                Some(past) => {
                    let turn = past.checked_rem(self.ring)?;
                    (self.head + turn, self.ring - turn)
                }
            };
            let run = range.start..range.end.min(range.start + room);
            range.start = run.end;
            (!run.is_empty()).then_some((run, self.offset + at))
        })
    }
}

/// The middle of a section that outgrew its room. It starts where the head ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cut {
    /// Where in the section the stored tail starts.
    pub end: u64,
    /// The line ends that were dropped.
    pub lines: u64,
    /// The line ends in the head. Release 0.1 did not record them.
    pub lines_before: Option<u64>,
}

/// One command's output, or all that came between two commands.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Section {
    /// Where it starts in the log, which counts every byte ever shown.
    pub start: u64,
    /// How many bytes were shown.
    pub length: u64,
    /// The line ends among them, if they were counted.
    pub lines: Option<u64>,
    /// Where they are in the file.
    pub layout: Layout,
    /// Which of them are gone.
    pub cut: Option<Cut>,
}

/// Counts a growing section's lines, so that those after a cut keep their numbers.
#[derive(Debug, Clone, Default)]
pub struct LineTally {
    lines: u64,
    lines_in_head: u64,
    /// Places where the tail could start, each with the line ends before it.
    boundaries: VecDeque<(u64, u64)>,
}

impl Section {
    /// Where it ends in the log.
    pub fn end(&self) -> u64 {
        self.start + self.length
    }

    /// Where it ends in the file.
    pub fn file_end(&self) -> u64 {
        self.layout.offset + self.layout.stored(self.length)
    }

    /// The part of the log that the ring has overwritten. With no record of a cut, the ring cannot
    /// be put in order, so that is all of it.
    pub fn dropped(&self) -> Range<u64> {
        let Layout { head, ring, .. } = self.layout;
        let end = match self.cut {
            Some(cut) => cut.end.max(self.length.saturating_sub(ring)),
            None if self.length > head + ring => self.length,
            None => head,
        };
        self.start + head..self.start + end
    }

    /// Adds `bytes` to the section's length, and moves the cut if the ring overflows.
    pub fn grow(&mut self, bytes: &[u8], tally: &mut LineTally) {
        let Layout { head, ring, .. } = self.layout;
        let (in_head, rest) =
            bytes.split_at(head.saturating_sub(self.length).min(bytes.len() as u64) as usize);
        let head_lines = line_ends(in_head);
        tally.lines_in_head += head_lines;
        tally.lines += head_lines + line_ends(rest);
        self.length += bytes.len() as u64;
        self.lines = Some(tally.lines);

        let last = tally.boundaries.back().map_or(head, |boundary| boundary.0);
        if self.length >= last + ring / 64 {
            tally.boundaries.push_back((self.length, tally.lines));
        }
        if self.length > head + ring {
            while tally
                .boundaries
                .pop_front_if(|boundary| boundary.0 < self.length - ring)
                .is_some()
            {}
            let (end, lines) =
                tally.boundaries.front().copied().unwrap_or((self.length, tally.lines));
            let lines_before = Some(tally.lines_in_head);
            self.cut = Some(Cut { end, lines: lines - tally.lines_in_head, lines_before });
        }
    }

    pub fn save(&self) -> saved::Section {
        let Self { start, length, layout: Layout { offset, head, ring }, cut, .. } = *self;
        let cut = cut.map(|Cut { end, lines, .. }| saved::Cut { end, lines });
        saved::Section { start, length, layout: saved::Layout { offset, head, ring }, cut }
    }

    /// The section in a checkpoint, with the line counts that its `tally` holds.
    pub fn restore(saved: saved::Section, tally: &LineTally) -> Self {
        let saved::Section { start, length, layout: saved::Layout { offset, head, ring }, cut } =
            saved;
        let (lines, lines_before) = (Some(tally.lines), Some(tally.lines_in_head));
        let cut = cut.map(|saved::Cut { end, lines }| Cut { end, lines, lines_before });
        Self { start, length, lines, layout: Layout { offset, head, ring }, cut }
    }
}

impl LineTally {
    pub fn save(&self) -> saved::Tally {
        let boundaries = self.boundaries.iter().copied().collect();
        saved::Tally { lines: self.lines, lines_in_head: self.lines_in_head, boundaries }
    }

    pub fn restore(saved::Tally { lines, lines_in_head, boundaries }: saved::Tally) -> Self {
        Self { lines, lines_in_head, boundaries: boundaries.into() }
    }
}
