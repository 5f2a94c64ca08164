//! Carries out text and escape sequences as xterm does, by its `ctlseqs` and DEC's manuals.
//!
//! This file says what each sequence means. The work is in:
//!
//! - `text`: printing, and the control characters
//! - `cursor`: moving, saving and restoring the cursor, the margins and the tab stops
//! - `editing`: erasing, inserting, deleting and scrolling

mod cursor;
mod editing;
#[cfg(test)]
mod tests;
mod text;

use cleat_proto::Size;

pub use self::cursor::{Cursor, SavedCursor};
use self::editing::Direction::{Down, Left, Right, Up};
use super::grid::{Area, Grid};
use super::kitty::FlagStack;
use super::modes::{Modes, dec};
use super::scrollback::Scrollback;
use super::style::{self, Style};
use crate::engine::escape::{self, Csi, ESC, Token};

/// No movement needs a larger count on the largest screen.
const LARGEST_MOVE: u16 = 1000;

pub struct Emulator {
    pub grid: Grid,
    pub modes: Modes,
    /// The area that scrolls. Both screens share it, as they share the cursor.
    pub margins: Area,
    /// What was saved on the main screen, and on the alternate screen.
    pub saved_cursors: [Option<SavedCursor>; 2],
    /// Where the cursor was when the alternate screen was entered.
    pub main_cursor: Cursor,
    /// Whether a wrap is pending at a right margin. vt100 knows of one at the screen's edge.
    wraps_at_margin: bool,
    /// The character that `CSI b` repeats.
    last_printed: Option<char>,
}

impl Emulator {
    pub fn new(size: Size, scrollback: Scrollback) -> Self {
        Self {
            grid: Grid::new(size, scrollback),
            modes: Modes::default(),
            margins: Area::whole(size),
            saved_cursors: [None; 2],
            main_cursor: Cursor::default(),
            wraps_at_margin: false,
            last_printed: None,
        }
    }

    pub fn size(&self) -> Size {
        self.grid.size()
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.grid.screen()
    }

    /// 0 while the main screen is showing, and 1 for the alternate screen.
    pub fn showing(&self) -> usize {
        self.screen().alternate_screen().into()
    }

    pub fn is_on(&self, mode: u16) -> bool {
        self.modes.dec.is_on(mode)
    }

    pub fn keyboard(&self) -> &FlagStack {
        &self.modes.keyboards[self.showing()]
    }

    pub fn has_margins(&self) -> bool {
        self.margins != Area::whole(self.size())
    }

    pub fn has_side_margins(&self) -> bool {
        self.margins.cols != (0..self.size().cols.get())
    }

    /// Whether lines of text come out as they do on a new terminal.
    pub fn is_plain(&self) -> bool {
        self.modes.prints_plainly()
            && self.modes.tab_stops.is_none()
            && !self.modes.new_line
            && !self.is_on(dec::REVERSE_WRAP)
            && !self.has_margins()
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

    fn apply(&mut self, sequence: &[u8]) {
        match sequence {
            _ if escape::is_style(sequence) => self.grid.process(style::simplify(sequence)),
            // Control characters in the middle of a sequence take effect first.
            [ESC, b'[', body @ ..] if body.iter().any(u8::is_ascii_control) => {
                let (controls, rest): (Vec<_>, _) = body.iter().partition(|b| b.is_ascii_control());
                self.write(&controls);
                self.apply(&[&b"\x1b["[..], &rest].concat());
            }
            _ if let Some(csi) = Csi::parse(sequence) => self.apply_csi(&csi),
            [ESC, slot @ b'('..=b'+', name @ ..] => {
                self.modes.charsets.designate((slot - b'(').into(), name)
            }
            [ESC, b'N'] => self.modes.charsets.single_shift = Some(2),
            [ESC, b'O'] => self.modes.charsets.single_shift = Some(3),
            [ESC, b'n'] => self.modes.charsets.in_use = 2,
            [ESC, b'o'] => self.modes.charsets.in_use = 3,
            [ESC, b'7'] => self.save_cursor(),
            [ESC, b'8'] => self.restore_cursor(),
            [ESC, b'='] => self.set_mode(dec::APPLICATION_KEYPAD, true),
            [ESC, b'>'] => self.set_mode(dec::APPLICATION_KEYPAD, false),
            [ESC, b'D'] => self.index(),
            [ESC, b'E'] => self.next_line(),
            [ESC, b'H'] => self.set_tab_stop(true),
            [ESC, b'M'] => self.reverse_index(),
            [ESC, b'c'] => self.reset(),
            [ESC, b'#', b'8'] => self.show_alignment_pattern(),
            // Titles and other strings leave the screen as it is.
            _ => {}
        }
    }

    fn apply_csi(&mut self, csi: &Csi) {
        let showing = self.showing();
        match (csi.prefix, csi.intermediate, csi.action) {
            (None, None, _) => self.apply_plain_csi(csi),
            (None, Some(intermediate), _) => self.apply_csi_with(intermediate, csi),
            (Some(b'?'), None, b'h' | b'l') => {
                csi.numbers().for_each(|mode| self.set_mode(mode, csi.action == b'h'))
            }
            (Some(b'?'), None, b's') => {
                csi.numbers().for_each(|mode| self.modes.saved_dec.set(mode, self.is_on(mode)))
            }
            (Some(b'?'), None, b'r') => csi
                .numbers()
                .filter(|&mode| dec::is_kept(mode))
                .for_each(|mode| self.set_mode(mode, self.modes.saved_dec.is_on(mode))),
            (Some(b'?'), None, b'J' | b'K') => {
                self.erase_selectively(csi.number(0), csi.action == b'J')
            }
            (Some(b'?'), None, b'W') if csi.number(0) == 5 => self.modes.tab_stops = None,
            (Some(b'>' | b'<' | b'='), None, b'u') => self.modes.keyboards[showing].change(csi),
            (Some(b'>'), None, b'm') if matches!(csi.number(0), 0 | 4) => {
                self.modes.modify_other_keys = csi.number(1)
            }
            (Some(b'>'), None, b'n') if csi.number(0) == 4 => self.modes.modify_other_keys = 0,
            _ => {}
        }
    }

    /// Takes a control sequence that has only numbers before its final byte.
    fn apply_plain_csi(&mut self, csi: &Csi) {
        let (count, (row, col)) = (csi.count(0).min(LARGEST_MOVE), self.position());
        match csi.action {
            b'A' => self.move_up(count),
            b'B' => self.move_down(count),
            b'C' => self.move_right(count),
            b'D' => self.move_left(count),
            b'E' => {
                self.move_down(count);
                self.carriage_return();
            }
            b'F' => {
                self.move_up(count);
                self.carriage_return();
            }
            b'G' | b'`' => self.set_position(row, count - 1),
            b'H' | b'f' => self.set_position(count - 1, csi.count(1) - 1),
            b'a' => self.set_position(row, col + count),
            b'd' => self.set_position(count - 1, col),
            b'e' => self.set_position(row + count, col),
            b'I' => self.tab_forward(count),
            b'Z' => self.tab_back(count),
            b'g' if csi.number(0) == 0 => self.set_tab_stop(false),
            b'g' if csi.number(0) == 3 => self.modes.tab_stops = Some(Vec::new()),
            b'r' => self.set_top_and_bottom(csi),
            b's' if self.is_on(dec::SIDE_MARGINS) => self.set_left_and_right(csi),
            b's' => self.save_cursor(),
            b'u' => self.restore_cursor(),
            b'J' if csi.number(0) == 3 => self.grid.scrollback().clear(),
            b'J' | b'K' => self.erase(csi.number(0), csi.action == b'J'),
            b'X' => self.erase_characters(count),
            b'@' => self.shift_characters(Right, count),
            b'P' => self.shift_characters(Left, count),
            b'L' => self.shift_lines(Down, count),
            b'M' => self.shift_lines(Up, count),
            b'S' => self.scroll(Up, count),
            // With more numbers it is about the mouse.
            b'T' | b'^' if csi.numbers().count() == 1 => self.scroll(Down, count),
            b'b' => self.repeat(csi.count(0)),
            b'h' | b'l' => csi.numbers().for_each(|mode| match mode {
                4 => self.modes.inserts = csi.action == b'h',
                20 => self.modes.new_line = csi.action == b'h',
                _ => {}
            }),
            _ => {}
        }
    }

    /// Takes a control sequence that has an `intermediate` byte before its final one.
    fn apply_csi_with(&mut self, intermediate: u8, csi: &Csi) {
        let count = csi.count(0).min(LARGEST_MOVE);
        match (intermediate, csi.action) {
            (b'!', b'p') => self.reset_softly(),
            (b' ', b'q') if csi.number(0) <= 6 => self.modes.cursor_shape = csi.number(0),
            (b'"', b'q') if csi.number(0) <= 2 => self.modes.protects = csi.number(0) == 1,
            (b' ', b'@') if self.is_inside_margins() => self.scroll(Left, count),
            (b' ', b'A') if self.is_inside_margins() => self.scroll(Right, count),
            (b'\'', b'}') => self.shift_columns(Right, count),
            (b'\'', b'~') => self.shift_columns(Left, count),
            _ => {}
        }
    }

    fn set_mode(&mut self, mode: u16, is_on: bool) {
        match mode {
            // A switch between 80 and 132 columns. The width stays, but the rest of it happens.
            3 => {
                self.set_margins(Area::whole(self.size()));
                self.move_to(0, 0);
                self.erase(2, true);
            }
            47 => self.switch_screen(is_on),
            1047 => {
                if !is_on && self.screen().alternate_screen() {
                    self.erase(2, true);
                }
                self.switch_screen(is_on);
            }
            1048 if is_on => self.save_cursor(),
            1048 => self.restore_cursor(),
            1049 if is_on => {
                self.save_cursor();
                self.switch_screen(true);
                self.erase(2, true);
                self.modes.keyboards[1] = FlagStack::default();
            }
            1049 => {
                self.switch_screen(false);
                self.restore_cursor();
            }
            dec::ORIGIN => {
                self.modes.dec.set(mode, is_on);
                self.set_position(0, 0);
            }
            dec::SIDE_MARGINS if !is_on => {
                self.modes.dec.set(mode, is_on);
                self.set_margins(Area { cols: 0..self.size().cols.get(), ..self.margins.clone() });
            }
            _ => self.modes.dec.set(mode, is_on),
        }
    }

    fn switch_screen(&mut self, to_alternate: bool) {
        if to_alternate == self.screen().alternate_screen() {
            return;
        }
        let cursor = self.cursor();
        if to_alternate {
            self.main_cursor = Cursor::of(self.screen());
        }
        self.grid.process(if to_alternate { "\x1b[?47h" } else { "\x1b[?47l" });
        // vt100 has margins and a cursor for each screen.
        self.grid.set_scrolling_rows(&self.margins.rows);
        self.set_cursor(cursor);
    }

    /// Fills the screen with the letter E.
    fn show_alignment_pattern(&mut self) {
        let whole = Area::whole(self.size());
        self.grid.set_pen(Style::default());
        self.erase(2, true);
        self.grid.fill(&whole, 'E');
        self.set_margins(whole);
        self.set_mode(dec::ORIGIN, false);
    }

    /// Resets the modes that a VT220's soft reset does. The text and the cursor stay.
    fn reset_softly(&mut self) {
        use dec::*;
        for mode in
            [APPLICATION_CURSOR_KEYS, APPLICATION_KEYPAD, ORIGIN, REVERSE_WRAP, SIDE_MARGINS]
        {
            self.modes.dec.set(mode, false);
        }
        self.modes.dec.set(AUTOWRAP, true);
        self.modes.dec.set(SHOW_CURSOR, true);
        self.modes.charsets = Default::default();
        (self.modes.inserts, self.modes.protects) = (false, false);
        self.saved_cursors[self.showing()] = None;
        self.grid.set_pen(Style::default());
        self.set_margins(Area::whole(self.size()));
    }

    /// Goes back to how a new terminal is. Only the scrollback stays.
    fn reset(&mut self) {
        self.grid.reset();
        (self.modes, self.margins) = (Modes::default(), Area::whole(self.size()));
        (self.saved_cursors, self.wraps_at_margin, self.last_printed) = ([None; 2], false, None);
    }
}
