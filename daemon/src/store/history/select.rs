//! Finds the pieces that make up a range of the log.

use std::ops::Range;

use super::History;
use crate::engine::text::Gap;
use crate::store::section::Section;
use crate::store::selection::{Piece, Selection};

impl History {
    /// The bytes in `ranges` of the log, to be read later.
    pub fn select(&mut self, ranges: &[Range<u64>]) -> Selection {
        let recent_start = self.memory.output.start();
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
                pieces.push(Piece::Memory(self.memory.output.read(split..range.end)));
            }
        }
        let on_disk = pieces.iter().any(|piece| matches!(piece, Piece::File { .. }));
        let written = on_disk.then(|| {
            self.flush_output();
            self.disk.then(|| ())
        });
        Selection { files: self.files.clone(), pieces, written }
    }

    pub(super) fn sections_from(&self, offset: u64) -> impl Iterator<Item = &Section> {
        let first = self.closed.partition_point(|section| section.end() <= offset);
        self.closed[first..].iter().chain([&self.open.section])
    }

    fn cuts_at(&self, offset: u64) -> bool {
        self.sections_from(offset).next().is_some_and(|section| {
            section.cut.is_some_and(|cut| {
                (section.layout.head..cut.end).contains(&offset.saturating_sub(section.start))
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
                    let in_open_ring = start == self.open.section.start && run.start >= layout.head;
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
