//! Writes the terminal's state as escape sequences. They redraw it on a viewer's terminal, and
//! rebuild it here at a new size.

use std::borrow::Cow;
use std::fmt::Write;

use cleat_proto::Size;
use cleat_proto::text::LEAVE_ALTERNATE_SCREEN;
use vt100::Screen;

use super::emulator::Emulator;
use super::{Terminal, cells};
use crate::engine::escape::UNDECODABLE;

/// `text` with U+FFFD back in place of its stand-in.
fn for_viewer(text: &str) -> Vec<u8> {
    text.replace(UNDECODABLE, "\u{fffd}").into_bytes()
}

/// Appends a screen's text as lines that wrap by themselves, split at the cursor. Returns whether
/// it reaches the bottom row.
fn write_lines(screen: &Screen, [before, after]: &mut [String; 2]) -> bool {
    let ((rows, cols), (cursor_row, cursor_col)) = (screen.size(), screen.cursor_position());
    let last = (cursor_row..rows.get())
        .rfind(|&row| cells::used_width(screen, row) > 0)
        .unwrap_or(cursor_row);
    for row in 0..=last {
        let wraps = screen.row_wrapped(row);
        let width = if wraps { cols.get() } else { cells::used_width(screen, row) };
        let split = if row == cursor_row {
            cursor_col
        } else if row < cursor_row {
            width
        } else {
            0
        };
        cells::write_styled(screen, row, 0..split, before);
        cells::write_styled(screen, row, split..width, after);
        if !wraps && row < last {
            *(if row < cursor_row { &mut *before } else { &mut *after }) += "\r\n";
        }
    }
    last + 1 == rows.get()
}

impl Terminal {
    /// The output that clears a terminal of size `window`, and leaves the last `count` lines of
    /// scrollback in that terminal's own.
    pub fn scroll_in(&mut self, count: usize, window: Size) -> Vec<u8> {
        self.catch_up();
        let lines = self.emulator.scrollback().last_lines(count);
        if lines.is_empty() {
            return Vec::new();
        }
        let rows = usize::from(window.rows.get()) - usize::from(lines.ends_with(b"\n"));
        for_viewer(&format!(
            "\x1b[H\x1b[J{}\x1b[m{}",
            String::from_utf8_lossy(lines),
            "\n".repeat(rows)
        ))
    }

    /// The output that brings a terminal in its default modes to this one's state.
    pub fn redraw(&mut self) -> Vec<u8> {
        self.catch_up();
        let mut output = String::new();
        // Clearing it all at once would have some terminals keep the old screen as scrollback.
        for row in 1..=self.size().rows.get() {
            let _ = write!(output, "\x1b[{row}H\x1b[K");
        }
        output += &self.main_screen().contents_formatted();
        for_viewer(&(output + &self.after_main_screen(self.size())))
    }

    /// The main screen, as it will be once any full-screen program has ended.
    fn main_screen(&self) -> Cow<'_, Screen> {
        let leave = if self.in_alternate_screen() { LEAVE_ALTERNATE_SCREEN } else { "" };
        self.emulator.preview(leave.as_bytes(), self.size())
    }

    /// The rest of a redraw at `size`, after the main screen: the alternate screen and the modes.
    fn after_main_screen(&self, size: Size) -> String {
        let (modes, showing) = (&self.emulator.modes, self.emulator.screen_modes());
        let screen = self.emulator.preview(b"", size);
        let mut output = modes.screens[0].keyboard_sequences();
        if screen.alternate_screen() {
            output += "\x1b[?1049h";
            output += &(screen.contents_formatted() + &showing.keyboard_sequences());
        }
        // A change of size ends the region.
        let region = showing.region.filter(|_| size == self.size());
        if region.is_some() || modes.tab_stops.is_some() {
            output += &format!("\x1b7{}", modes.tab_sequences());
            if let Some((top, bottom)) = region {
                let _ = write!(output, "\x1b[{top};{bottom}r");
            }
            output += "\x1b8";
        }
        if let Some((top, _)) = region.filter(|_| showing.origin) {
            let (row, col) = screen.cursor_position();
            let _ = write!(output, "\x1b[?6h\x1b[{};{}H", (row + 2).saturating_sub(top), col + 1);
        }
        output + &screen.attributes_formatted() + &modes.text_sequences() + &self.input_modes()
    }

    /// The sequences for the modes that bear on the keyboard, the mouse and the cursor's look.
    fn input_modes(&self) -> String {
        let (screen, modes) = (self.emulator.screen(), &self.emulator.modes);
        let mut output = screen.input_mode_formatted();
        output += if screen.hide_cursor() { "\x1b[?25l" } else { "\x1b[?25h" };
        if modes.reports_focus {
            output += "\x1b[?1004h";
        }
        if modes.modify_other_keys > 0 {
            let _ = write!(output, "\x1b[>4;{}m", modes.modify_other_keys);
        }
        output
    }

    /// Changes the size. The main screen's lines wrap again, so narrowing loses nothing.
    pub fn resize(&mut self, size: Size) {
        let mut text = [String::new(), String::new()];
        self.catch_up();
        let is_full = write_lines(&self.main_screen(), &mut text);
        let mut scrollback = std::mem::take(self.emulator.scrollback());
        let earlier = scrollback.pop_lines(if is_full { size.rows.get().into() } else { 0 });

        let mut emulator = Emulator::new(size, scrollback);
        emulator.feed(&[&earlier, &b"\x1b[m"[..], text[0].as_bytes()].concat());
        let ((row, col), scrolled) =
            (emulator.screen().cursor_position(), emulator.scrollback().rows_scrolled);
        if !text[1].is_empty() {
            emulator.feed(text[1].as_bytes());
            let row = u64::from(row).saturating_sub(emulator.scrollback().rows_scrolled - scrolled);
            emulator.feed(format!("\x1b[{};{}H", row + 1, col + 1).as_bytes());
        }
        emulator.feed(self.after_main_screen(size).as_bytes());
        self.emulator = emulator;
    }

    /// Paints as much of the screen as fits a terminal of another size, with the cursor in view.
    pub fn frame(&mut self, window: Size) -> Vec<u8> {
        let (cols, rows, (col, row)) = (window.cols.get(), window.rows.get(), self.cursor());
        let (left, top) = ((col + 1).saturating_sub(cols), (row + 1).saturating_sub(rows));
        let screen = self.emulator.screen();
        // With wrapping off, a wide character at the edge cannot spill over.
        let mut output = String::from("\x1b[?2026h\x1b[?7l");
        for line in 0..rows {
            let _ = write!(output, "\x1b[{}H\x1b[K", line + 1);
            let end = cells::used_width(screen, top + line).min(left + cols);
            cells::write_styled(screen, top + line, left..end, &mut output);
        }
        let _ = write!(output, "\x1b[{};{}H\x1b[?7h", row - top + 1, col - left + 1);
        (output + "\x1b[?1000;1002;1003;1004;1006l" + &self.input_modes() + "\x1b[?2026l")
            .into_bytes()
    }
}
