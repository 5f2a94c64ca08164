//! Keeps the screen with vt100. Modes and sequences that vt100 lacks, such as insert mode and tab
//! stops, are tracked here and rewritten as sequences that it knows.

use std::borrow::Cow;
use std::fmt::Write;
use std::num::NonZeroU16;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cleat_proto::Size;
use unicode_width::UnicodeWidthChar;

use super::modes::{Modes, ScreenModes};
use super::scrollback::Scrollback;
use crate::engine::escape::{self, Csi, ESC, Token, line_drawing, safe_text};

/// Nothing that takes a count needs a larger one on the largest screen.
const LARGEST_COUNT: u16 = 1000;

pub struct Emulator {
    parser: vt100::Parser<Scrollback>,
    size: Size,
    pub modes: Modes,
    /// Whether vt100 has had nothing since it was reset. A reset allocates every cell anew.
    is_reset: bool,
}

pub fn rows_and_cols(size: Size) -> (NonZeroU16, NonZeroU16) {
    let count = |cells: u16| NonZeroU16::new(cells).unwrap_or(NonZeroU16::MIN);
    (count(size.rows.get()), count(size.cols.get()))
}

impl Emulator {
    pub fn new(size: Size, scrollback: Scrollback) -> Self {
        let (rows, cols) = rows_and_cols(size);
        let parser = vt100::Parser::new_with_callbacks(rows, cols, 0, scrollback);
        Self { parser, size, modes: Modes::default(), is_reset: true }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn scrollback(&mut self) -> &mut Scrollback {
        self.parser.callbacks_mut()
    }

    /// The modes of the screen that is showing.
    pub fn screen_modes(&self) -> &ScreenModes {
        &self.modes.screens[usize::from(self.screen().alternate_screen())]
    }

    fn screen_modes_mut(&mut self) -> &mut ScreenModes {
        &mut self.modes.screens[usize::from(self.parser.screen().alternate_screen())]
    }

    /// The screen as it would be after `sequence`, and then at `size`.
    pub fn preview(&self, sequence: &[u8], size: Size) -> Cow<'_, vt100::Screen> {
        if sequence.is_empty() && size == self.size {
            return Cow::Borrowed(self.screen());
        }
        let smallest = || vt100::Parser::new(NonZeroU16::MIN, NonZeroU16::MIN, 0);
        let mut copy = smallest();
        *copy.screen_mut() = self.screen().clone();
        let (rows, cols) = rows_and_cols(size);
        let change = AssertUnwindSafe(|| {
            copy.process(sequence);
            copy.set_size(rows, cols);
        });
        if catch_unwind(change).is_err() {
            copy = vt100::Parser::new(rows, cols, 0);
        }
        Cow::Owned(std::mem::replace(copy.screen_mut(), smallest().screen().clone()))
    }

    /// Takes any output.
    pub fn feed(&mut self, bytes: &[u8]) {
        for token in escape::tokens(bytes) {
            match token {
                Token::Text(text) => self.write(text),
                Token::Sequence(sequence) => self.apply(sequence),
            }
        }
    }

    /// Takes text. While the modes are plain it may hold style sequences.
    pub fn write(&mut self, bytes: &[u8]) {
        if bytes.is_ascii() && self.modes.is_plain() {
            return self.process(bytes);
        }
        let text = safe_text(bytes);
        if self.modes.is_plain() {
            return self.process(text.as_bytes());
        }
        text.chars().for_each(|c| self.write_char(c));
    }

    fn write_char(&mut self, c: char) {
        let charsets = &mut self.modes.charsets;
        let c = match c {
            '\x0e' | '\x0f' => return charsets.shifted = c == '\x0e',
            '\t' => return self.tab_forward(1),
            _ if charsets.draws_lines[usize::from(charsets.shifted)] => line_drawing(c),
            _ => c,
        };
        let (width, cols) = (c.width().unwrap_or(0) as u16, self.size.cols.get());
        if self.modes.no_wrap && self.column() + width > cols {
            self.move_to_column(cols - width);
        }
        let mut output = String::new();
        if self.modes.inserts && width > 0 && self.column() + width <= cols {
            let _ = write!(output, "\x1b[{width}@");
        }
        output.push(c);
        self.process(output.as_bytes());
        if self.modes.no_wrap && self.column() == cols {
            self.move_to_column(cols - 1);
        }
    }

    /// The cursor's column. After a character in the last column, it equals the screen's width.
    fn column(&self) -> u16 {
        self.screen().cursor_position().1
    }

    fn move_to_column(&mut self, column: u16) {
        self.process(format!("\x1b[{}G", column + 1).as_bytes());
    }

    fn tab_forward(&mut self, count: u16) {
        let (column, cols) = (self.column(), self.size.cols.get());
        let mut ahead = self.modes.tab_columns(cols).into_iter().filter(|&stop| stop > column);
        self.move_to_column(ahead.nth(usize::from(count) - 1).unwrap_or(cols));
    }

    fn tab_back(&mut self, count: u16) {
        let column = self.column();
        let mut behind =
            self.modes.tab_columns(self.size.cols.get()).into_iter().filter(|&stop| stop < column);
        self.move_to_column(behind.nth_back(usize::from(count) - 1).unwrap_or(0));
    }

    fn set_tab_stop(&mut self, is_set: bool) {
        let (column, cols) = (self.column(), self.size.cols.get());
        let mut stops = self.modes.tab_columns(cols);
        stops.retain(|&stop| stop != column);
        stops.extend(is_set.then_some(column));
        stops.sort_unstable();
        // `reset` clears the stops and then sets the usual ones.
        self.modes.tab_stops =
            Some(stops).filter(|stops| *stops != Modes::default().tab_columns(cols));
    }

    /// Takes one escape sequence.
    pub fn apply(&mut self, sequence: &[u8]) {
        match sequence {
            _ if let Some(csi) = Csi::parse(sequence) => self.apply_csi(&csi, sequence),
            // Titles and other strings leave the screen as it is.
            [ESC, b']' | b'P' | b'X' | b'^' | b'_', ..] => {}
            [ESC, slot @ (b'(' | b')'), set] => {
                self.modes.charsets.draws_lines[usize::from(*slot == b')')] = *set == b'0'
            }
            [ESC, b'D'] => self.process(b"\n"),
            [ESC, b'E'] => self.process(b"\r\n"),
            [ESC, b'H'] => self.set_tab_stop(true),
            [ESC, b'7'] => {
                self.modes.saved_charsets = self.modes.charsets;
                self.process(sequence);
            }
            [ESC, b'8'] => {
                self.modes.charsets = self.modes.saved_charsets;
                self.process(sequence);
            }
            [ESC, b'c'] => {
                self.modes = Modes::default();
                if !self.is_reset {
                    self.process(sequence);
                    self.is_reset = true;
                }
            }
            _ => self.process(sequence),
        }
    }

    fn apply_csi(&mut self, csi: &Csi, sequence: &[u8]) {
        let count = csi.count(0).min(LARGEST_COUNT);
        match (csi.prefix, csi.intermediate, csi.action) {
            (Some(b'?'), None, b'h' | b'l') => {
                csi.numbers().for_each(|mode| self.set_mode(mode, csi.action == b'h'))
            }
            (None, None, b'h' | b'l') if csi.numbers().any(|mode| mode == 4) => {
                self.modes.inserts = csi.action == b'h'
            }
            (None, None, b's') => self.apply(b"\x1b7"),
            (None, None, b'u') => self.apply(b"\x1b8"),
            (Some(b'>' | b'<' | b'='), None, b'u') => self.screen_modes_mut().change_keyboard(csi),
            (Some(b'>'), None, b'm') if matches!(csi.number(0), 0 | 4) => {
                self.modes.modify_other_keys = csi.number(1)
            }
            (None, None, b'I') => self.tab_forward(count),
            (None, None, b'Z') => self.tab_back(count),
            (None, None, b'g') if csi.number(0) == 0 => self.set_tab_stop(false),
            (None, None, b'g') if csi.number(0) == 3 => self.modes.tab_stops = Some(Vec::new()),
            (None, None, b'a') => self.process(format!("\x1b[{count}C").as_bytes()),
            (None, None, b'e') => self.process(format!("\x1b[{count}B").as_bytes()),
            // vt100 takes time in proportion to this count.
            (None, None, b'b') => self.process(format!("\x1b[{count}b").as_bytes()),
            (None, None, b'J') if csi.number(0) == 3 => self.scrollback().clear(),
            (None, None, b'r') => {
                let rows = self.size.rows.get();
                let region =
                    (csi.count(0), if csi.number(1) == 0 { rows } else { csi.number(1).min(rows) });
                self.screen_modes_mut().region =
                    (region.0 < region.1 && region != (1, rows)).then_some(region);
                self.process(sequence);
                // vt100 goes to the region's top, and other terminals to the screen's.
                self.process(b"\x1b[H");
            }
            // A soft reset.
            (None, Some(b'!'), b'p') => {
                self.feed(b"\x1b7\x1b[r\x1b8\x1b[m\x1b[4l\x1b[?1l\x1b[?7;25h\x1b>\x0f\x1b(B\x1b)B")
            }
            _ => self.process(sequence),
        }
    }

    fn set_mode(&mut self, mode: u16, is_on: bool) {
        let in_alternate_screen = self.screen().alternate_screen();
        match mode {
            6 => self.screen_modes_mut().origin = is_on,
            7 => self.modes.no_wrap = !is_on,
            1004 => self.modes.reports_focus = is_on,
            1047 if is_on => return self.set_mode(47, true),
            1047 if in_alternate_screen => return self.process(b"\x1b[2J\x1b[?47l"),
            1048 => return self.apply(if is_on { b"\x1b7" } else { b"\x1b8" }),
            1049 if is_on => self.modes.screens[1] = ScreenModes::default(),
            2026 => self.modes.synchronizing = is_on,
            _ => {}
        }
        self.process(format!("\x1b[?{mode}{}", if is_on { 'h' } else { 'l' }).as_bytes());
    }

    fn process(&mut self, bytes: &[u8]) {
        self.catch_panic(|parser| parser.process(bytes));
    }

    /// Makes a change in vt100. If that panics, only the screen's contents are lost.
    fn catch_panic(&mut self, change: impl FnOnce(&mut vt100::Parser<Scrollback>)) {
        self.is_reset = false;
        if catch_unwind(AssertUnwindSafe(|| change(&mut self.parser))).is_err() {
            *self = Self::new(self.size, std::mem::take(self.scrollback()));
        }
    }
}
