//! The parts of a log that were meant to be in its file and are not.

use std::ops::Range;

use crate::saved::v2 as saved;

/// With more losses than this, the two oldest are joined, and what lay between them is given up.
const MOST_LOSSES: usize = 256;

/// A place in the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Point {
    pub offset: u64,
    /// The line ends from the start of its section up to here, if they were counted. They let
    /// the lines after a loss keep their numbers.
    pub lines: Option<u64>,
}

impl Point {
    /// A place whose line number is not known.
    pub fn at(offset: u64) -> Self {
        Self { offset, lines: None }
    }

    pub fn save(self) -> saved::Point {
        saved::Point { offset: self.offset, lines: self.lines }
    }

    pub fn restore(saved::Point { offset, lines }: saved::Point) -> Self {
        Self { offset, lines }
    }
}

/// Output that cannot be read from the file. It may span several sections.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Loss {
    pub start: Point,
    pub end: Point,
    /// Only the bytes that belong at or past this file offset are lost. It is 0, unless the file
    /// was truncated to this length.
    pub file_offset: u64,
}

impl Loss {
    /// The loss of everything between two places.
    pub fn between(start: Point, end: Point) -> Self {
        Self { start, end, file_offset: 0 }
    }

    /// The loss of a `range` whose lines were not counted.
    pub fn of(range: Range<u64>) -> Self {
        Self::between(Point::at(range.start), Point::at(range.end))
    }

    pub fn save(&self) -> saved::Loss {
        saved::Loss {
            start: self.start.save(),
            end: self.end.save(),
            file_offset: self.file_offset,
        }
    }

    pub fn restore(saved::Loss { start, end, file_offset }: saved::Loss) -> Self {
        Self { start: Point::restore(start), end: Point::restore(end), file_offset }
    }

    /// The smallest loss that covers both.
    fn join(self, other: Self) -> Self {
        // Of two points at one offset, the one with a line count is taken.
        let start =
            std::cmp::min_by_key(self.start, other.start, |at| (at.offset, at.lines.is_none()));
        let end = std::cmp::max_by_key(self.end, other.end, |at| (at.offset, at.lines.is_some()));
        Self { start, end, file_offset: self.file_offset.min(other.file_offset) }
    }

    fn touches(&self, other: &Self) -> bool {
        self.file_offset == other.file_offset
            && self.start.offset <= other.end.offset
            && other.start.offset <= self.end.offset
    }
}

/// A bounded set of losses, the oldest first.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Losses(Vec<Loss>);

impl Losses {
    /// Adds a loss, and joins it with those that it touches. Adding one twice changes nothing.
    pub fn add(&mut self, loss: Loss) {
        if loss.start.offset >= loss.end.offset {
            return;
        }
        let joined = self.0.extract_if(.., |known| known.touches(&loss)).fold(loss, Loss::join);
        let index = self.0.partition_point(|known| known.end.offset <= joined.end.offset);
        self.0.insert(index, joined);
        if self.0.len() > MOST_LOSSES {
            let oldest = self.0.remove(0);
            self.0[0] = self.0[0].join(oldest);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Loss> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The log offset at which the latest loss ends.
    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |loss| loss.end.offset)
    }

    /// The first lost part of `run`, which is stored in one piece from `file_offset` on.
    pub fn first_in(&self, run: &Range<u64>, file_offset: u64) -> Option<Range<Point>> {
        let lost_part = |loss: &Loss| {
            let first_past_the_file = run.start + loss.file_offset.saturating_sub(file_offset);
            let start = loss.start.offset.max(first_past_the_file);
            let end = loss.end.offset.min(run.end);
            let point = |offset, known: Point| {
                if known.offset == offset { known } else { Point::at(offset) }
            };
            (start < end).then(|| point(start, loss.start)..point(end, loss.end))
        };
        self.iter()
            .filter_map(lost_part)
            .min_by_key(|part| (part.start.offset, part.start.lines.is_none()))
    }
}

impl Extend<Loss> for Losses {
    fn extend<I: IntoIterator<Item = Loss>>(&mut self, losses: I) {
        losses.into_iter().for_each(|loss| self.add(loss));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counted(offset: u64, lines: u64) -> Point {
        Point { offset, lines: Some(lines) }
    }

    #[test]
    fn losses_that_touch_are_joined_and_keep_their_outer_line_counts() {
        let mut losses = Losses::default();
        losses.extend([
            Loss::between(counted(30, 3), counted(40, 4)),
            Loss::between(counted(10, 1), counted(20, 2)),
            Loss::of(10..40),
        ]);
        assert_eq!(losses.0, [Loss::between(counted(10, 1), counted(40, 4))]);
        assert_eq!(losses.first_in(&(0..35), 0), Some(counted(10, 1)..Point::at(35)));
    }

    #[test]
    fn a_truncation_spares_the_start_of_the_file_and_later_output() {
        let mut losses = Losses::default();
        losses.add(Loss { file_offset: 50, ..Loss::of(0..1000) });
        assert_eq!(losses.first_in(&(900..1100), 40), Some(Point::at(910)..Point::at(1000)));
        assert_eq!(losses.first_in(&(900..910), 40), None);
        assert_eq!(losses.first_in(&(1000..1100), 60), None);
    }

    #[test]
    fn the_set_is_bounded_and_forgets_no_loss() {
        let mut losses = Losses::default();
        losses.extend((0..1000).map(|number| Loss::of(number * 10..number * 10 + 5)));
        assert_eq!(losses.0.len(), MOST_LOSSES);
        assert!(
            (0..1000).all(|number| losses.first_in(&(number * 10..number * 10 + 1), 0).is_some())
        );
        assert_eq!(losses.first_in(&(9985..9990), 0), None);
    }
}
