//! The latest lines of output, which a program can still redraw.
//!
//! Unlike a screen, a canvas never wraps a line and keeps tabs. Its lines share one string, so
//! the usual case, appending, is a copy and nothing more.

use std::ops::Range;

use super::Sink;
use super::ruler::{Ruler, column_after, width};

/// At least this many bytes above and before the cursor can still be redrawn.
pub const REDRAWABLE: usize = 64 << 10;

/// Text that redraws have made longer than this goes to the sink, wherever the cursor is.
const MOST_TEXT: usize = 8 * REDRAWABLE;

/// Lines of text and a cursor.
#[derive(Debug, Default)]
pub struct Canvas {
    text: String,
    /// Where the cursor's line starts.
    line: usize,
    /// Where the character under the cursor starts.
    at: usize,
    /// Columns from `at` to the cursor: past the line's end, or into a wide character.
    beyond: usize,
    /// Measures the cursor's line.
    ruler: Ruler,
}

impl Canvas {
    /// The text that has not gone to a sink yet.
    pub fn pending(&self) -> &str {
        &self.text
    }

    fn column_at(&mut self, at: usize) -> usize {
        self.ruler.column_at(&self.text[self.line..], at - self.line)
    }

    /// The cursor's column.
    pub fn column(&mut self) -> usize {
        self.column_at(self.at) + self.beyond
    }

    /// The width of the cursor's line.
    pub fn line_width(&mut self) -> usize {
        self.column_at(self.line_end())
    }

    fn line_end(&self) -> usize {
        let rest = &self.text.as_bytes()[self.at..];
        self.at + memchr::memchr(b'\n', rest).unwrap_or(rest.len())
    }

    fn is_at_line_end(&self) -> bool {
        matches!(self.text.as_bytes().get(self.at), None | Some(b'\n'))
    }

    /// Puts the cursor at the start of the line that starts at `line`.
    #[inline]
    fn move_to_line(&mut self, line: usize) {
        (self.line, self.at, self.beyond) = (line, line, 0);
        self.ruler.clear();
    }

    /// Replaces the text from the cursor up to `end`.
    fn replace(&mut self, end: usize, text: &str) {
        self.ruler.truncate(self.at - self.line);
        self.text.replace_range(self.at..end, text);
    }

    /// Writes characters that hold no control codes.
    #[inline(always)]
    pub fn write(&mut self, run: &str, sink: &mut impl Sink) {
        if self.at == self.text.len() && self.beyond == 0 {
            self.text.push_str(run);
            self.at = self.text.len();
        } else {
            self.overwrite(run);
        }
        if self.text.len() > 2 * REDRAWABLE {
            self.commit_excess(sink);
        }
    }

    /// Hands over the start of a very long line, or everything if redraws have made too much.
    #[inline(never)]
    fn commit_excess(&mut self, sink: &mut impl Sink) {
        if self.text.len() > MOST_TEXT && self.at < self.text.len() {
            self.commit_all(sink);
        }
        while self.at - self.line > 2 * REDRAWABLE {
            self.commit(self.text.floor_char_boundary(self.line + REDRAWABLE), sink);
        }
    }

    #[inline(never)]
    fn overwrite(&mut self, run: &str) {
        let wanted = self.beyond + column_after(run, 0);
        let (end, covered) = self.cover(wanted);
        let written = " ".repeat(self.beyond) + run;
        let written_end = self.at + written.len();
        // What is left of a wide character or a tab becomes spaces.
        self.replace(end, &(written + &" ".repeat(covered.saturating_sub(wanted))));
        (self.at, self.beyond) = (written_end, 0);
    }

    /// The characters from `at` that take at least `columns`, or the rest of the line. Returns
    /// their end and their width.
    fn cover(&mut self, columns: usize) -> (usize, usize) {
        if columns == 0 {
            return (self.at, 0);
        }
        let start = self.column_at(self.at);
        let (end, column) = self.walk(self.at, start, |column, _| column < start + columns);
        (end, column - start)
    }

    /// Walks right from `at`, which is in `column`, while `takes(column, width)` holds for the
    /// next character. Returns where it stopped, and the column there.
    fn walk(
        &self,
        mut at: usize,
        mut column: usize,
        takes: impl Fn(usize, usize) -> bool,
    ) -> (usize, usize) {
        for c in self.text[at..].chars().take_while(|&c| c != '\n') {
            let width = width(c, column);
            // A combining character goes with the one before it.
            if width > 0 && !takes(column, width) {
                break;
            }
            at += c.len_utf8();
            column += width;
        }
        (at, column)
    }

    /// A tab is kept at the end of a line, and elsewhere only moves the cursor.
    pub fn tab(&mut self, sink: &mut impl Sink) {
        if self.is_at_line_end() {
            self.write("\t", sink);
        } else {
            let next_stop = self.column() / 8 * 8 + 8;
            self.set_column(next_stop);
        }
    }

    /// Moves to the start of the next line, which is added if need be.
    #[inline]
    pub fn new_line(&mut self, sink: &mut impl Sink) {
        let end = if self.at == self.text.len() { self.at } else { self.line_end() };
        if end == self.text.len() {
            self.text.push('\n');
        }
        self.move_to_line(end + 1);
        if self.line > 2 * REDRAWABLE {
            let above = &self.text.as_bytes()[..self.line - REDRAWABLE];
            self.commit(memchr::memrchr(b'\n', above).map_or(0, |at| at + 1), sink);
        }
    }

    /// Moves within the line.
    pub fn set_column(&mut self, wanted: usize) {
        if wanted == 0 {
            (self.at, self.beyond) = (self.line, 0);
            return;
        }
        let mark = self.ruler.last_mark(&self.text[self.line..], |mark| mark.column <= wanted);
        let fits = |column, width| column + width <= wanted;
        let (at, column) = self.walk(self.line + mark.offset, mark.column, fits);
        (self.at, self.beyond) = (at, wanted - column);
    }

    /// Moves `count` columns left.
    pub fn move_left(&mut self, count: usize) {
        let column = self.column().saturating_sub(count);
        self.set_column(column);
    }

    /// Moves `count` columns right, but not past both the line's end and column `limit`.
    pub fn move_right(&mut self, count: usize, limit: usize) {
        let column = self.column() + count;
        self.set_column(column);
        if column > limit && self.is_at_line_end() {
            self.beyond = limit.saturating_sub(column - self.beyond);
        }
    }

    /// Moves one column left.
    pub fn backspace(&mut self) {
        match self.text.as_bytes()[self.line..self.at].last() {
            _ if self.beyond > 0 => self.beyond -= 1,
            Some(b' '..=b'~') => self.at -= 1,
            _ => self.move_left(1),
        }
    }

    /// Moves to the start of the line above, if there is one.
    pub fn line_up(&mut self) -> bool {
        let Some(end) = self.line.checked_sub(1) else { return false };
        let above = &self.text.as_bytes()[..end];
        self.move_to_line(memchr::memrchr(b'\n', above).map_or(0, |at| at + 1));
        true
    }

    /// Moves to the start of the line below, if there is one.
    pub fn line_down(&mut self) -> bool {
        let next = self.line_end() + 1;
        let exists = next <= self.text.len();
        if exists {
            self.move_to_line(next);
        }
        exists
    }

    /// Erases from the cursor to the end of its line.
    pub fn erase_right(&mut self) {
        self.replace(self.line_end(), "");
    }

    /// Erases from the cursor to the end of the last line.
    pub fn erase_below(&mut self) {
        self.replace(self.text.len(), "");
    }

    /// Erases the cursor's line.
    pub fn erase_line(&mut self) {
        (self.at, self.beyond) = (self.line, self.column());
        self.erase_right();
    }

    /// Blanks the columns in `range`, and leaves the cursor where it is.
    pub fn blank(&mut self, range: Range<usize>) {
        let column = self.column();
        self.set_column(range.end);
        let reaches_line_end = self.is_at_line_end();
        self.set_column(range.start);
        if reaches_line_end {
            self.erase_right();
        } else {
            self.overwrite(&" ".repeat(range.len()));
        }
        self.set_column(column);
    }

    /// Deletes `count` columns at the cursor, and closes the gap.
    pub fn delete(&mut self, count: usize) {
        let (end, _) = self.cover(count);
        self.replace(end, "");
    }

    /// Opens a gap of `count` columns at the cursor.
    pub fn insert(&mut self, count: usize) {
        let has_room = self.line_end() - self.line < REDRAWABLE && self.text.len() < MOST_TEXT;
        if has_room && !self.is_at_line_end() {
            self.replace(self.at, &" ".repeat(count));
        }
    }

    /// Hands the lines above the cursor to `sink`. They can no longer be redrawn.
    pub fn commit_lines(&mut self, sink: &mut impl Sink) {
        self.commit(self.line, sink);
    }

    /// Hands everything to `sink`.
    pub fn commit_all(&mut self, sink: &mut impl Sink) {
        (self.at, self.beyond) = (self.text.len(), 0);
        self.commit(self.at, sink);
    }

    #[inline(never)]
    fn commit(&mut self, length: usize, sink: &mut impl Sink) {
        if length > 0 {
            sink.text(&self.text[..length]);
            self.text.drain(..length);
            if length > self.line {
                self.ruler.clear();
            }
            self.line = self.line.saturating_sub(length);
            self.at -= length;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn redraws_cannot_grow_the_text_without_bound() {
        let (mut canvas, mut sink, marks) =
            (Canvas::default(), String::new(), "\u{301}".repeat(5000));
        for _ in 0..200 {
            canvas.set_column(0);
            canvas.write(&marks, &mut sink);
            assert!(canvas.pending().len() <= MOST_TEXT);
        }
        assert_eq!(sink.len() + canvas.pending().len(), 200 * marks.len());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn the_ruler_stays_true_through_every_edit(
            steps in prop::collection::vec((0..13, 1..150usize), 0..60),
        ) {
            let (mut canvas, mut sink) = (Canvas::default(), String::new());
            for (step, count) in steps {
                match step {
                    0 => canvas.write(&"a".repeat(count), &mut sink),
                    1 | 2 => canvas.write(&"界e\u{301}".repeat(count), &mut sink),
                    3 => canvas.tab(&mut sink),
                    4 => canvas.move_left(count),
                    5 => canvas.set_column(count * 3),
                    6 => canvas.delete(count),
                    7 => canvas.insert(count),
                    8 => canvas.blank(count..count * 2),
                    9 => canvas.erase_right(),
                    10 => canvas.new_line(&mut sink),
                    11 => canvas.commit_lines(&mut sink),
                    _ => drop(canvas.line_up()),
                }
                let measured = [canvas.at, canvas.line_end()]
                    .map(|end| column_after(&canvas.text[canvas.line..end], 0));
                prop_assert_eq!([canvas.column() - canvas.beyond, canvas.line_width()], measured);
            }
        }
    }
}
