//! Converts between bytes and columns in a line, without measuring it from its start each time.

use unicode_width::UnicodeWidthChar;

/// About how many bytes lie between two marks. A look-up measures no more than this.
const STEP: usize = 64;

/// The columns that `c` takes when it is written at `column`.
pub fn width(c: char, column: usize) -> usize {
    if c == '\t' { 8 - column % 8 } else { c.width().unwrap_or(0) }
}

/// The column after `text`, when it is written at `column`.
pub fn column_after(text: &str, column: usize) -> usize {
    if text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
        return column + text.len();
    }
    text.chars().fold(column, |column, c| column + width(c, column))
}

/// A place in a line.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mark {
    /// Its distance in bytes from the line's start.
    pub offset: usize,
    pub column: usize,
}

/// Marks at intervals along a line, as far as it has been measured.
///
/// Each method takes text that starts with the line, and may go on with later lines.
#[derive(Debug, Default)]
pub struct Ruler {
    marks: Vec<Mark>,
}

impl Ruler {
    /// Forgets the line, for another.
    #[inline]
    pub fn clear(&mut self) {
        self.marks.clear();
    }

    /// Forgets the line after `offset`, where it is about to change.
    pub fn truncate(&mut self, offset: usize) {
        self.marks.truncate(self.marks.partition_point(|mark| mark.offset <= offset));
    }

    /// The column at `offset`.
    pub fn column_at(&mut self, line: &str, offset: usize) -> usize {
        let mark = self.last_mark(line, |mark| mark.offset <= offset);
        column_after(&line[mark.offset..offset], mark.column)
    }

    /// The last mark that `is_before` accepts, or else the line's start.
    pub fn last_mark(&mut self, line: &str, is_before: impl Fn(&Mark) -> bool) -> Mark {
        let mut last = self.marks.last().copied().unwrap_or_default();
        while is_before(&last) && last.offset + STEP <= line.len() {
            let step = &line[last.offset..line.ceil_char_boundary(last.offset + STEP)];
            if memchr::memchr(b'\n', step.as_bytes()).is_some() {
                break;
            }
            last =
                Mark { offset: last.offset + step.len(), column: column_after(step, last.column) };
            self.marks.push(last);
        }
        let accepted = &self.marks[..self.marks.partition_point(is_before)];
        accepted.last().copied().unwrap_or_default()
    }
}
