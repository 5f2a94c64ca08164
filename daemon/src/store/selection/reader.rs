//! Reads a [`Selection`], and turns whatever is missing from it into gaps.
//!
//! Missing output that is contiguous makes one gap, whatever its causes. The lines in a gap are
//! known if the line counts at both its ends are.

use std::fs::File;
use std::io;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering;

use super::{Part, Selection, Span};
use crate::engine::escape::Framer;
use crate::engine::text::Gap;
use crate::store::folder::if_found;
use crate::store::loss::Point;
use crate::store::section::Section;

/// The most that is read from the file at once.
const BLOCK: u64 = 64 << 10;
/// The most that is passed on between two looks at the cancellation.
const PIECE: usize = 8 << 10;

pub struct Reader<'a> {
    selection: &'a Selection,
    visit: &'a mut dyn FnMut(Part<'_>) -> ControlFlow<()>,
    file: Option<File>,
    framer: Framer,
    /// Missing output that has not been reported yet, since more may follow.
    missing: Option<Missing>,
}

struct Missing {
    range: Range<Point>,
    /// The lines to report if the ends of `range` do not give them.
    lines: Option<u64>,
}

impl<'a> Reader<'a> {
    pub fn new(
        selection: &'a Selection,
        visit: &'a mut dyn FnMut(Part<'_>) -> ControlFlow<()>,
    ) -> Self {
        Self { selection, visit, file: None, framer: Framer::default(), missing: None }
    }

    pub fn read(mut self) -> ControlFlow<()> {
        for (index, span) in self.selection.spans.iter().enumerate() {
            if index > 0 {
                self.interrupt(Part::Break)?;
            }
            self.read_span(span)?;
        }
        (self.visit)(Part::Bytes(&self.framer.take_rest()))
    }

    fn read_span(&mut self, span: &Span) -> ControlFlow<()> {
        let (sections, Range { start: mut at, end }) =
            (&self.selection.sections, span.in_file.clone());
        while at < end {
            // Line counts start again in each section.
            self.report_missing()?;
            let next = sections.iter().find(|section| section.end() > at);
            let until = match next {
                Some(section) if section.start <= at => {
                    self.read_section(section, at..end.min(section.end()))?;
                    section.end()
                }
                _ => {
                    let until = next.map_or(end, |section| section.start.min(end));
                    self.missing =
                        Some(Missing { range: Point::at(at)..Point::at(until), lines: None });
                    until
                }
            };
            at = until;
        }
        if let Some(Missing { range, .. }) = &mut self.missing {
            range.end.lines = range.end.lines.or(span.lines_before_memory);
        }
        self.report_missing()?;
        self.pass_on(&span.from_memory)
    }

    fn read_section(&mut self, section: &Section, range: Range<u64>) -> ControlFlow<()> {
        let (dropped, mut at, mut block) = (section.dropped(), range.start, Vec::new());
        while at < range.end {
            if dropped.contains(&at) {
                at = self.skip_cut(section, at..range.end.min(dropped.end));
                continue;
            }
            let end = if at < dropped.start { range.end.min(dropped.start) } else { range.end };
            match self.read_block(section, at..end, &mut block) {
                Ok(()) => {
                    self.report_missing()?;
                    self.pass_on(&block)?;
                    at += block.len() as u64;
                }
                Err(lost) => at = self.skip(section, lost, None),
            }
        }
        ControlFlow::Continue(())
    }

    /// Reads some of the start of `range` into `block`, or says how much of that start is lost.
    fn read_block(
        &mut self,
        section: &Section,
        range: Range<u64>,
        block: &mut Vec<u8>,
    ) -> Result<(), Range<Point>> {
        let unknown = |range: &Range<u64>| Point::at(range.start)..Point::at(range.end);
        let mut runs = section.layout.runs(range.start - section.start..range.end - section.start);
        let (run, offset) = runs.next().ok_or(unknown(&range))?;
        let run = range.start..section.start + run.end;
        block.resize((run.end - run.start).min(BLOCK) as usize, 0);
        let length = self.read_file(block, offset).unwrap_or_else(|error| {
            let file = self.selection.files.folder.log();
            tracing::warn!(file = %file.display(), %error, "cannot read output");
            0
        });
        block.truncate(length);

        // A loss is noted before the file changes, so looking after the read cannot miss one.
        let shared = self.selection.files.progress().losses.first_in(&run, offset);
        let own = self.selection.losses.first_in(&run, offset);
        match shared.into_iter().chain(own).min_by_key(|lost| lost.start.offset) {
            Some(lost) if lost.start.offset == run.start => return Err(lost),
            Some(lost) => block.truncate((lost.start.offset - run.start) as usize),
            None => {}
        }
        if block.is_empty() {
            Err(unknown(&run))
        } else if self.is_overwritten(section, run.start) {
            Err(unknown(&(run.start..run.start + block.len() as u64)))
        } else {
            Ok(())
        }
    }

    /// Reads from the log's file. A missing file is like an empty one.
    fn read_file(&mut self, block: &mut [u8], offset: u64) -> io::Result<usize> {
        if self.file.is_none() {
            self.file = if_found(File::open(self.selection.files.folder.log()))?;
        }
        self.file.as_ref().map_or(Ok(0), |file| file.read_at(block, offset))
    }

    /// Whether the ring of a growing section has reached the byte at log offset `at` again.
    fn is_overwritten(&self, section: &Section, at: u64) -> bool {
        let growing = self.selection.growing.as_ref().filter(|it| it.start == section.start);
        let (place, layout) = (at - section.start, section.layout);
        place >= layout.head
            && growing.is_some_and(|it| it.length.load(Ordering::Acquire) > place + layout.ring)
    }

    /// Skips `range` of what the section's ring has dropped, and returns its end.
    fn skip_cut(&mut self, section: &Section, range: Range<u64>) -> u64 {
        let dropped = section.dropped();
        let cut = section.cut.filter(|cut| section.start + cut.end == dropped.end);
        let (has_start, has_end) = (range.start == dropped.start, range.end == dropped.end);
        let before = cut.and_then(|cut| cut.lines_before);
        let after = cut.zip(before).map(|(cut, before)| before + cut.lines);
        let start = Point { offset: range.start, lines: before.filter(|_| has_start) };
        let end = Point { offset: range.end, lines: after.filter(|_| has_end) };
        // If a cut is read in two parts, the second gets all its lines, so that they add up.
        self.skip(section, start..end, cut.map(|cut| if has_end { cut.lines } else { 0 }))
    }

    /// Notes that `range` of `section` is missing, and returns its end.
    fn skip(&mut self, section: &Section, mut range: Range<Point>, lines: Option<u64>) -> u64 {
        // A count that was taken on the border of two sections may belong to the other one.
        if range.start.offset == section.start {
            range.start.lines = Some(0);
        }
        if range.end.offset == section.end() {
            range.end.lines = section.lines;
        }
        let end = range.end;
        self.missing = Some(match self.missing.take() {
            Some(earlier) => Missing { range: earlier.range.start..end, lines: None },
            None => Missing { range, lines },
        });
        end.offset
    }

    fn report_missing(&mut self) -> ControlFlow<()> {
        let Some(Missing { range: Range { start, end }, lines }) = self.missing.take() else {
            return ControlFlow::Continue(());
        };
        let counted = end.lines.zip(start.lines).and_then(|(end, start)| end.checked_sub(start));
        self.interrupt(Part::Gap(Gap {
            bytes: end.offset - start.offset,
            lines: counted.or(lines),
        }))
    }

    fn pass_on(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        bytes.chunks(PIECE).try_for_each(|piece| {
            let mut flow = ControlFlow::Continue(());
            if self.selection.cancellation.is_set() {
                return ControlFlow::Break(());
            }
            self.framer.push(piece, |whole| flow = (self.visit)(Part::Bytes(whole)));
            flow
        })
    }

    /// Passes on a part that nothing before it can continue across.
    fn interrupt(&mut self, part: Part<'_>) -> ControlFlow<()> {
        (self.visit)(Part::Bytes(&self.framer.take_rest()))?;
        (self.visit)(part)
    }
}
