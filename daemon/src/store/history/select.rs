//! Chooses parts of a session's log for reading, from memory as far as that reaches.

use std::ops::Range;

use super::History;
use crate::engine::text::line_ends;
use crate::store::lookup::Snapshot;
use crate::store::loss::Loss;
use crate::store::section::Section;
use crate::store::selection::{GrowingSection, Prerequisite, Selection, Span};

impl History {
    /// The bytes in `ranges` of the log, to be read later. The ranges are in order, and can be of
    /// any age: what is no longer stored reads as a gap.
    pub fn select(&mut self, ranges: &[Range<u64>]) -> Selection {
        let mut selection = Selection::new(self.files.clone());
        selection.spans = ranges.iter().map(|range| self.span(range)).collect();
        let in_file = selection.spans.iter().map(|span| &span.in_file).filter(|it| !it.is_empty());
        let Some(Range { start, end }) = in_file.cloned().reduce(|all, next| all.start..next.end)
        else {
            return selection;
        };
        selection.sections =
            self.sections_from(start).take_while(|section| section.start < end).copied().collect();
        selection.losses.extend(self.unstored_from.map(|from| Loss::of(from..u64::MAX)));
        let length = self.open_length.clone();
        selection.growing = Some(GrowingSection { start: self.open.section.start, length });
        if self.batch.start.offset < end {
            self.send_batch();
        }
        selection.prerequisite = Some(if start < self.closed_from {
            let snapshot = Snapshot::request(&self.disk, &self.files);
            Prerequisite::Journal(snapshot, start..end.min(self.closed_from))
        } else {
            Prerequisite::Writes(self.disk.inspect(self.files.clone(), |_, _| ()))
        });
        selection
    }

    fn span(&self, range: &Range<u64>) -> Span {
        let split = self.memory.output.start().clamp(range.start, range.end);
        let from_memory = self.memory.output.read(split..range.end);
        let has_both = split > range.start && split < range.end;
        let lines_before_memory = has_both.then(|| self.lines_before(split)).flatten();
        Span { in_file: range.start..split, from_memory, lines_before_memory }
    }

    /// The line ends between the start of a section and `offset` in it, counted back from its end.
    /// That needs all the rest of the section to be in memory.
    pub(super) fn lines_before(&self, offset: u64) -> Option<u64> {
        let section = self.sections_from(offset).next()?;
        let rest = self.memory.output.read(offset..section.end());
        let is_whole = section.start <= offset && offset + rest.len() as u64 == section.end();
        section.lines.filter(|_| is_whole)?.checked_sub(line_ends(rest))
    }

    /// The sections in memory that end after `offset`, and the open one.
    pub(super) fn sections_from(&self, offset: u64) -> impl Iterator<Item = &Section> {
        let first = self.closed.partition_point(|section| section.end() <= offset);
        self.closed.range(first..).chain([&self.open.section])
    }
}
