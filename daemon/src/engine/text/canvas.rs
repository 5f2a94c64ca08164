//! The latest lines of output, which a program can still redraw.
//!
//! Unlike a screen, a canvas never wraps a line and keeps tabs. Its lines share one string, so
//! the usual case, appending, is a copy and nothing more.

use unicode_width::UnicodeWidthChar;

use super::Sink;

/// At least this many bytes above and before the cursor can still be redrawn.
const REACH: usize = 64 << 10;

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
}

fn width(c: char, column: usize) -> usize {
    if c == '\t' { 8 - column % 8 } else { c.width().unwrap_or(0) }
}

fn columns(text: &str) -> usize {
    text.chars().fold(0, |column, c| column + width(c, column))
}

impl Canvas {
    /// The text that has not gone to a sink yet.
    pub fn pending(&self) -> &str {
        &self.text
    }

    /// The cursor's column.
    pub fn column(&self) -> usize {
        columns(&self.text[self.line..self.at]) + self.beyond
    }

    /// The width of the cursor's line.
    pub fn line_width(&self) -> usize {
        columns(&self.text[self.line..self.line_end()])
    }

    fn line_end(&self) -> usize {
        let rest = &self.text.as_bytes()[self.at..];
        self.at + memchr::memchr(b'\n', rest).unwrap_or(rest.len())
    }

    /// Whether the cursor is at the end of the last line.
    pub fn is_appending(&self) -> bool {
        self.at == self.text.len() && self.beyond == 0
    }

    /// Writes characters that hold no control codes.
    #[inline]
    pub fn write(&mut self, run: &str, sink: &mut impl Sink) {
        if self.is_appending() {
            self.text.push_str(run);
            self.at = self.text.len();
        } else {
            self.overwrite(run);
        }
        while self.at - self.line > 2 * REACH {
            self.commit(self.text.floor_char_boundary(self.line + REACH), sink);
        }
    }

    #[inline(never)]
    fn overwrite(&mut self, run: &str) {
        let wanted = self.beyond + columns(run);
        let (end, covered) = self.span(wanted, |covered, _| covered < wanted);
        let spaces = |count| " ".repeat(count);
        let written = spaces(self.beyond) + run;
        let remnant = spaces(covered.saturating_sub(wanted));
        self.text.replace_range(self.at..end, &(written.clone() + &remnant));
        (self.at, self.beyond) = (self.at + written.len(), 0);
    }

    /// Walks right from `at` while `go_on(columns so far, next width)` holds, for at most about
    /// `limit` columns. Returns where it stopped and the columns that it passed.
    fn span(&self, limit: usize, go_on: impl Fn(usize, usize) -> bool) -> (usize, usize) {
        let (mut end, mut covered, mut origin) = (self.at, 0, None);
        for c in self.text[self.at..].chars().take_while(|&c| c != '\n') {
            let column = match c {
                '\t' => *origin.get_or_insert_with(|| columns(&self.text[self.line..self.at])),
                _ => 0,
            };
            let next = width(c, column + covered);
            // A combining character goes with the one before it.
            if limit == 0 || (next > 0 && !go_on(covered, next)) {
                break;
            }
            end += c.len_utf8();
            covered += next;
        }
        (end, covered)
    }

    /// A tab is kept at the end of a line, and elsewhere only moves the cursor.
    pub fn tab(&mut self, sink: &mut impl Sink) {
        if self.at == self.line_end() {
            self.write("\t", sink);
        } else {
            self.set_column(self.column() / 8 * 8 + 8);
        }
    }

    /// Moves to the start of the next line, which is added if need be.
    #[inline]
    pub fn new_line(&mut self, sink: &mut impl Sink) {
        let end = if self.at == self.text.len() { self.at } else { self.line_end() };
        if end == self.text.len() {
            self.text.push('\n');
        }
        (self.line, self.at, self.beyond) = (end + 1, end + 1, 0);
        if self.line > 2 * REACH {
            let above = &self.text.as_bytes()[..self.line - REACH];
            self.commit(memchr::memrchr(b'\n', above).map_or(0, |at| at + 1), sink);
        }
    }

    /// Moves within the line.
    pub fn set_column(&mut self, column: usize) {
        self.at = self.line;
        let (at, covered) = self.span(column, |covered, next| covered + next <= column);
        (self.at, self.beyond) = (at, column - covered);
    }

    /// Moves one column left.
    pub fn backspace(&mut self) {
        match self.text.as_bytes()[self.line..self.at].last() {
            _ if self.beyond > 0 => self.beyond -= 1,
            Some(b' '..=b'~') => self.at -= 1,
            _ => self.set_column(self.column().saturating_sub(1)),
        }
    }

    /// Moves to the start of the line above, if there is one.
    pub fn line_up(&mut self) -> bool {
        let Some(end) = self.line.checked_sub(1) else { return false };
        self.line = self.text[..end].rfind('\n').map_or(0, |at| at + 1);
        (self.at, self.beyond) = (self.line, 0);
        true
    }

    /// Moves to the start of the line below, if there is one.
    pub fn line_down(&mut self) -> bool {
        let next = self.line_end() + 1;
        let exists = next <= self.text.len();
        if exists {
            (self.line, self.at, self.beyond) = (next, next, 0);
        }
        exists
    }

    /// Erases from the cursor to the end of its line.
    pub fn erase_right(&mut self) {
        self.text.replace_range(self.at..self.line_end(), "");
    }

    /// Erases from the cursor to the end of the last line.
    pub fn erase_below(&mut self) {
        self.text.truncate(self.at);
    }

    /// Erases the cursor's line.
    pub fn erase_line(&mut self) {
        let column = self.column();
        self.text.replace_range(self.line..self.line_end(), "");
        (self.at, self.beyond) = (self.line, column);
    }

    /// Blanks the columns in `range`, and leaves the cursor where it is.
    pub fn blank(&mut self, range: std::ops::Range<usize>) {
        let column = self.column();
        self.set_column(range.start);
        if range.end >= self.line_width() {
            self.erase_right();
        } else {
            self.overwrite(&" ".repeat(range.len()));
        }
        self.set_column(column);
    }

    /// Deletes `count` columns at the cursor, and closes the gap.
    pub fn delete(&mut self, count: usize) {
        let (end, _) = self.span(count, |covered, _| covered < count);
        self.text.replace_range(self.at..end, "");
    }

    /// Opens a gap of `count` columns at the cursor.
    pub fn insert(&mut self, count: usize) {
        let end = self.line_end();
        if self.at < end && end - self.line < REACH {
            self.text.insert_str(self.at, &" ".repeat(count));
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
            self.line = self.line.saturating_sub(length);
            self.at -= length;
        }
    }
}
