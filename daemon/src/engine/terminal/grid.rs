//! The cells of the two screens, which vt100 keeps.
//!
//! vt100 is trusted to print, to wrap, and to erase and scroll at a given place. Where the cursor
//! goes, and what the modes make of a sequence, is the emulator's business. So rows and columns
//! here always count from the screen's corner, from 0.

use std::borrow::Cow;
use std::fmt::Write;
use std::num::NonZeroU16;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cleat_proto::Size;
use vt100::{Parser, Screen};

use super::cells;
use super::scrollback::Scrollback;
use super::style::Style;

/// A rectangle of cells.
#[derive(Debug, Clone, PartialEq)]
pub struct Area {
    pub rows: Range<u16>,
    pub cols: Range<u16>,
}

impl Area {
    pub fn whole(size: Size) -> Self {
        Self { rows: 0..size.rows.get(), cols: 0..size.cols.get() }
    }
}

pub struct Grid {
    parser: Parser<Scrollback>,
    size: Size,
    /// Whether vt100 has had nothing since it was reset. A reset allocates every cell anew.
    is_reset: bool,
}

fn rows_and_cols(size: Size) -> (NonZeroU16, NonZeroU16) {
    let count = |cells: u16| NonZeroU16::new(cells).unwrap_or(NonZeroU16::MIN);
    (count(size.rows.get()), count(size.cols.get()))
}

impl Grid {
    pub fn new(size: Size, scrollback: Scrollback) -> Self {
        let (rows, cols) = rows_and_cols(size);
        Self { parser: Parser::new_with_callbacks(rows, cols, 0, scrollback), size, is_reset: true }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// The screen that is showing.
    pub fn screen(&self) -> &Screen {
        self.parser.screen()
    }

    pub fn scrollback(&mut self) -> &mut Scrollback {
        self.parser.callbacks_mut()
    }

    /// The main screen, even while it is hidden.
    pub fn main_screen(&self) -> Cow<'_, Screen> {
        match self.screen().alternate_screen() {
            true => Cow::Owned(self.changed_copy(|copy| copy.process(b"\x1b[?47l"))),
            false => Cow::Borrowed(self.screen()),
        }
    }

    /// The screen that is showing, cut or padded to `size`.
    pub fn screen_at(&self, size: Size) -> Cow<'_, Screen> {
        let (rows, cols) = rows_and_cols(size);
        match size == self.size {
            true => Cow::Borrowed(self.screen()),
            false => Cow::Owned(self.changed_copy(|copy| copy.set_size(rows, cols))),
        }
    }

    fn changed_copy(&self, change: impl FnOnce(&mut Parser)) -> Screen {
        let smallest = || Parser::new(NonZeroU16::MIN, NonZeroU16::MIN, 0);
        let mut copy = smallest();
        *copy.screen_mut() = self.screen().clone();
        if catch_unwind(AssertUnwindSafe(|| change(&mut copy))).is_err() {
            copy = smallest();
        }
        std::mem::replace(copy.screen_mut(), smallest().screen().clone())
    }

    /// Gives vt100 some output. If that panics, only the screen's contents are lost.
    pub fn process(&mut self, output: impl AsRef<[u8]>) {
        self.is_reset = false;
        if catch_unwind(AssertUnwindSafe(|| self.parser.process(output.as_ref()))).is_err() {
            *self = Self::new(self.size, std::mem::take(self.scrollback()));
        }
    }

    /// Gives vt100 the control sequence with this one number.
    pub fn send(&mut self, number: u16, action: char) {
        self.process(format!("\x1b[{number}{action}"));
    }

    pub fn reset(&mut self) {
        if !self.is_reset {
            self.process("\x1bc");
            self.is_reset = true;
        }
    }

    pub fn move_to(&mut self, row: u16, col: u16) {
        self.process(format!("\x1b[{};{}H", row + 1, col + 1));
    }

    /// Sets the rows that scroll. It moves the cursor.
    pub fn set_scrolling_rows(&mut self, rows: &Range<u16>) {
        self.process(format!("\x1b[{};{}r", rows.start + 1, rows.end));
    }

    /// The style that characters are printed in.
    pub fn pen(&self) -> Style {
        Style::of_pen(self.screen())
    }

    pub fn set_pen(&mut self, style: Style) {
        self.process(style.to_string());
    }

    /// Carries out an erasure. vt100 would give the blanks all of the pen's style.
    pub fn erase_with(&mut self, erasure: impl AsRef<[u8]>) {
        let pen = self.pen();
        if pen == pen.for_blanks() {
            return self.process(erasure);
        }
        self.set_pen(pen.for_blanks());
        self.process(erasure);
        self.set_pen(pen);
    }

    /// Blanks `area`. It moves the cursor.
    pub fn erase(&mut self, area: &Area) {
        let mut erasure = String::new();
        area.rows.clone().for_each(|row| write_erasure(row, &area.cols, &mut erasure));
        self.erase_with(erasure);
    }

    /// As [`Grid::erase`], but spares the characters that are protected.
    pub fn erase_unprotected(&mut self, area: &Area) {
        let mut erasure = String::new();
        for row in area.rows.clone() {
            let runs = cells::protection_runs(self.screen(), row, area.cols.clone());
            for (cols, _) in runs.iter().filter(|(_, is_protected)| !is_protected) {
                write_erasure(row, cols, &mut erasure);
            }
        }
        self.erase_with(erasure);
    }

    /// Fills `area` with a narrow character. It moves the cursor.
    pub fn fill(&mut self, area: &Area, c: char) {
        let text = c.to_string().repeat(area.cols.len());
        for row in area.rows.clone() {
            self.move_to(row, area.cols.start);
            self.process(&text);
        }
    }

    /// Copies `area` to a place that has room for it. It moves the cursor.
    pub fn copy(&mut self, area: &Area, top: u16, left: u16) {
        let mut output = String::from("\x1b[m");
        for (row, target) in area.rows.clone().zip(top..) {
            let _ = write!(output, "\x1b[{};{}H", target + 1, left + 1);
            cells::write_stored(self.screen(), row, area.cols.clone(), &mut output);
        }
        self.process(output + &self.pen().to_string());
    }
}

fn write_erasure(row: u16, cols: &Range<u16>, output: &mut String) {
    if !cols.is_empty() {
        let _ = write!(output, "\x1b[{};{}H\x1b[{}X", row + 1, cols.start + 1, cols.len());
    }
}
