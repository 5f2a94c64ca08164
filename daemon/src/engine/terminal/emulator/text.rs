//! Prints characters, and carries out the control characters between them.

use unicode_width::UnicodeWidthChar;

use super::editing::Direction;
use super::{Cursor, Emulator};
use crate::engine::escape::first_control;
use crate::engine::terminal::cells;
use crate::engine::terminal::modes::dec;

/// The most repeats of a character, and the most where each has to be printed by itself. Programs
/// ask for a row's worth at most.
const MOST_REPEATS: usize = 10_000;
const MOST_SLOW_REPEATS: usize = 1000;

/// How many cells `c` takes.
fn width(c: char) -> u16 {
    c.width().unwrap_or(0).min(2) as u16
}

impl Emulator {
    /// Takes output that holds no escape sequence.
    pub(super) fn write(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let mut rest = &*text;
        while let Some(&first) = rest.as_bytes().first() {
            let length = first_control(rest.as_bytes());
            if length == 0 {
                self.control(first);
            } else {
                self.print(&rest[..length]);
            }
            rest = &rest[length.max(1)..];
        }
    }

    fn control(&mut self, byte: u8) {
        match byte {
            // A backlog can hold a million of these, and vt100 moves the cursor ten times as fast.
            0x08 | b'\t' if self.is_plain() && !self.cursor().is_wrap_pending => {
                self.grid.process([byte])
            }
            0x08 => self.move_left(1),
            b'\t' => self.tab_forward(1),
            // A vertical tab and a form feed are line feeds too.
            b'\n'..=0x0c if self.modes.new_line => self.next_line(),
            b'\n'..=0x0c => self.index(),
            b'\r' => self.carriage_return(),
            0x0e => self.modes.charsets.in_use = 1,
            0x0f => self.modes.charsets.in_use = 0,
            _ => {}
        }
    }

    fn print(&mut self, text: &str) {
        self.last_printed = text.chars().rfind(|&c| width(c) > 0).or(self.last_printed);
        let text = cells::to_stored(text);
        if self.modes.prints_plainly() && !self.has_side_margins() {
            self.grid.process(&*text);
        } else {
            text.chars().for_each(|c| self.print_character(c));
        }
    }

    fn print_character(&mut self, c: char) {
        let c = self.modes.charsets.translate(c);
        let mut text = String::from(c);
        if width(c) == 0 {
            // vt100 adds it to the cell on the cursor's left.
            return self.grid.process(text);
        }
        self.make_room(width(c));
        let (Cursor { row, col, .. }, last) = (self.cursor(), self.columns_in_reach().1);
        if self.modes.inserts {
            self.shift_characters(Direction::Right, width(c));
        }
        text.extend(self.modes.protects.then_some(cells::PROTECTED));
        self.grid.process(text);
        if col + width(c) > last && last + 1 < self.size().cols.get() {
            self.set_cursor(Cursor { row, col: last, is_wrap_pending: true });
        }
    }

    /// Moves the cursor to where a character of this `width` goes.
    fn make_room(&mut self, width: u16) {
        let (cursor, last) = (self.cursor(), self.columns_in_reach().1);
        if !cursor.is_wrap_pending && cursor.col + width <= last + 1 {
            return;
        }
        if !self.is_on(dec::AUTOWRAP) {
            self.move_to(cursor.row, cursor.col.min(last + 1 - width));
        } else if self.has_side_margins() || self.modes.inserts {
            self.next_line();
        }
        // Otherwise vt100 wraps as it prints, and so notes that the two rows are one line.
    }

    /// Prints the last character `count` more times.
    pub(super) fn repeat(&mut self, count: u16) {
        let Some(c) = self.last_printed else { return };
        let (cols, count) = (self.margins.cols.len(), usize::from(count));
        // Once the screen is full, whole rows more change nothing on it. Between side margins each
        // row would copy all the others, so there the first is the last.
        let rows =
            if self.has_side_margins() { 1 } else { usize::from(self.size().rows.get()) + 1 };
        let per_row = cols / usize::from(width(c));
        let excess = count.saturating_sub(rows * per_row) / per_row * per_row;
        let most = if self.modes.prints_plainly() { MOST_REPEATS } else { MOST_SLOW_REPEATS };
        self.print(&c.to_string().repeat((count - excess).min(most)));
    }
}
