//! Writes the terminal's state as escape sequences. They redraw it on a viewer's terminal, and
//! rebuild it here at a new size.

use std::fmt::Write;
use std::ops::Range;

use cleat_proto::Size;
use vt100::Screen;

use super::charsets::Charsets;
use super::emulator::{Cursor, Emulator, SavedCursor};
use super::grid::Area;
use super::modes::{self, dec};
use super::{Terminal, cells};

/// Turns off what [`Modes::input_sequences`](modes::Modes::input_sequences) can turn on.
const RESET_INPUT: &str = "\x1b[?1;5;9;1000;1002;1003;1004;1005;1006;2004l\x1b>\x1b[?25h";

/// Origin mode cannot be reset without moving the cursor, so it is not among the usual resets.
pub(super) const RESET_ORIGIN: &str = "\x1b[?6l";

/// Appends part of a row, with its styles and its protection from erasure.
fn write_cells(screen: &Screen, row: u16, columns: Range<u16>, output: &mut String) {
    for (run, is_protected) in cells::protection_runs(screen, row, columns) {
        *output += if is_protected { "\x1b[1\"q" } else { "" };
        cells::write_styled(screen, row, run, output);
        *output += if is_protected { "\x1b[0\"q" } else { "" };
    }
}

/// Appends what draws `screen` on a blank one. Rows that have wrapped do so again.
fn write_screen(screen: &Screen, output: &mut String) {
    let ((rows, cols), mut continues) = (screen.size(), false);
    for row in 0..rows.get() {
        let wraps = screen.row_wrapped(row);
        let width = if wraps { cols.get() } else { cells::used_width(screen, row) };
        if !continues && width > 0 {
            let _ = write!(output, "\x1b[{}H", row + 1);
        }
        write_cells(screen, row, 0..width.max(continues.into()), output);
        continues = wraps;
    }
}

/// Appends a screen's text as lines that wrap by themselves, split at the `cursor`. Returns whether
/// it reaches the bottom row.
fn write_lines(screen: &Screen, cursor: Cursor, [before, after]: &mut [String; 2]) -> bool {
    let (rows, cols) = screen.size();
    let last = (cursor.row..rows.get())
        .rfind(|&row| cells::used_width(screen, row) > 0)
        .unwrap_or(cursor.row);
    for row in 0..=last {
        let wraps = screen.row_wrapped(row);
        let width = if wraps { cols.get() } else { cells::used_width(screen, row) };
        let split = if row == cursor.row {
            cells::character_start(screen, row, cursor.col + u16::from(cursor.is_wrap_pending))
        } else if row < cursor.row {
            width
        } else {
            0
        };
        write_cells(screen, row, 0..split, before);
        write_cells(screen, row, split..width, after);
        if !wraps && row < last {
            *(if row < cursor.row { &mut *before } else { &mut *after }) += "\r\n";
        }
    }
    last + 1 == rows.get()
}

/// The output that puts the cursor on a terminal that shows `screen`, and addresses this `area`.
/// The pen must have the default style.
pub(super) fn place_cursor(screen: &Screen, cursor: Cursor, area: &Area) -> String {
    let Cursor { row, col, is_wrap_pending } = cursor;
    // Only printing leaves a wrap pending, so the last character is printed again.
    let start = if is_wrap_pending { cells::character_start(screen, row, col) } else { col };
    let [down, right] =
        [row.saturating_sub(area.rows.start), start.saturating_sub(area.cols.start)];
    let mut output = format!("\x1b[{};{}H", down + 1, right + 1);
    if is_wrap_pending {
        write_cells(screen, row, start..col + 1, &mut output);
    }
    output
}

/// The output that has a terminal without margins take `saved` as its saved cursor, by the sequence
/// `save`. Its modes are the default ones before and after.
fn save_cursor(screen: &Screen, saved: SavedCursor, save: &str, size: Size) -> String {
    let SavedCursor { cursor, pen, charsets, origin, protects } = saved;
    let [origin, protects] = [(origin, "\x1b[?6h"), (protects, "\x1b[1\"q")]
        .map(|(is_set, sequence)| if is_set { sequence } else { "" });
    let (place, charsets) =
        (place_cursor(screen, cursor, &Area::whole(size)), charsets.sequences());
    let reset = Charsets::RESET;
    format!("{origin}{place}{pen}{charsets}{protects}{save}\x1b[m{reset}\x1b[0\"q{RESET_ORIGIN}")
}

impl Terminal {
    /// The output that clears a terminal of size `window`, and leaves the last `count` lines of
    /// scrollback in that terminal's own.
    pub fn scroll_in(&mut self, count: usize, window: Size) -> Vec<u8> {
        self.catch_up();
        let lines = self.emulator.grid.scrollback().last_lines(count);
        if lines.is_empty() {
            return Vec::new();
        }
        let rows = usize::from(window.rows.get()) - usize::from(lines.ends_with(b"\n"));
        let lines = String::from_utf8_lossy(lines);
        format!("\x1b[H\x1b[J{lines}\x1b[m{}", "\n".repeat(rows)).into_bytes()
    }

    /// The output that brings a terminal in its default modes to this one's state.
    pub fn redraw(&mut self) -> Vec<u8> {
        self.catch_up();
        // Clearing it all at once would have some terminals keep the old screen as scrollback.
        let clear_rows = "\x1b[K\x1b[B".repeat(self.size().rows.get().into());
        let mut output = format!("{RESET_ORIGIN}\x1b[H{clear_rows}");
        let main = self.emulator.grid.main_screen();
        write_screen(&main, &mut output);
        (output + &self.after_main_screen(&main, self.main_cursor(), self.size())).into_bytes()
    }

    /// The main screen's cursor, as it will be once any full-screen program has ended.
    fn main_cursor(&self) -> Cursor {
        let Emulator { saved_cursors: [saved, _], main_cursor, .. } = &self.emulator;
        match self.in_alternate_screen() {
            true => saved.map_or(*main_cursor, |saved| saved.cursor),
            false => self.emulator.cursor(),
        }
    }

    /// The rest of a redraw at `size`, once the `main` screen is drawn: the alternate screen, the
    /// cursors and the modes.
    fn after_main_screen(&self, main: &Screen, mut cursor: Cursor, size: Size) -> String {
        let (emulator, is_resized) = (&self.emulator, size != self.size());
        let (mut output, mut screen) = (emulator.modes.keyboards[0].sequences(), main);
        let alternate = self.in_alternate_screen().then(|| emulator.grid.screen_at(size));
        if let Some(alternate) = &alternate {
            let saved = SavedCursor { cursor, ..emulator.saved_cursors[0].unwrap_or_default() };
            // The pen's background would fill the new screen.
            output += &(save_cursor(main, saved, "\x1b[?1049h", size) + "\x1b[2J");
            write_screen(alternate, &mut output);
            output += &emulator.keyboard().sequences();
            screen = alternate;
            cursor = if is_resized { Cursor::of(screen) } else { emulator.cursor() };
        }
        if let Some(saved) = emulator.saved_cursors[emulator.showing()] {
            let is_wrap_pending = saved.cursor.is_wrap_pending && !is_resized;
            let saved = SavedCursor { cursor: Cursor { is_wrap_pending, ..saved.cursor }, ..saved };
            output += &save_cursor(screen, saved, "\x1b7", size);
        }
        // A change of size ends the margins.
        output += &self.layout_sequences(!is_resized);
        let area = if is_resized { Area::whole(size) } else { emulator.addressable() };
        output += &place_cursor(screen, cursor, &area);
        output + &self.other_mode_sequences() + &emulator.modes.modify_other_keys_sequence()
    }

    /// The sequences for the modes whose setting moves the cursor: the tab stops, origin mode, and
    /// the margins if the caller `wants_margins`.
    pub(super) fn layout_sequences(&self, wants_margins: bool) -> String {
        let (emulator, Area { rows, cols }) = (&self.emulator, &self.emulator.margins);
        let stops = emulator.modes.tab_stops.as_deref();
        let mut output = stops.map(modes::tab_sequences).unwrap_or_default();
        for mode in [dec::SIDE_MARGINS, dec::ORIGIN].into_iter().filter(|&it| emulator.is_on(it)) {
            let _ = write!(output, "\x1b[?{mode}h");
        }
        if wants_margins && emulator.has_margins() {
            let _ = write!(output, "\x1b[{};{}r", rows.start + 1, rows.end);
        }
        if wants_margins && emulator.has_side_margins() {
            let _ = write!(output, "\x1b[{};{}s", cols.start + 1, cols.end);
        }
        output
    }

    /// The sequences for the pen and the remaining modes, apart from the keyboard protocols.
    pub(super) fn other_mode_sequences(&self) -> String {
        let (pen, modes) = (self.emulator.grid.pen(), &self.emulator.modes);
        let pen = if pen == Default::default() { String::new() } else { pen.to_string() };
        pen + &modes.text_sequences() + &modes.input_sequences()
    }

    /// Changes the size. The main screen's lines wrap again, so narrowing loses nothing.
    pub fn resize(&mut self, size: Size) {
        let mut text = [String::new(), String::new()];
        self.catch_up();
        let is_full = write_lines(&self.emulator.grid.main_screen(), self.main_cursor(), &mut text);
        let mut scrollback = std::mem::take(self.emulator.grid.scrollback());
        let earlier = scrollback.pop_lines(if is_full { size.rows.get().into() } else { 0 });

        let mut emulator = Emulator::new(size, scrollback);
        emulator.feed(&[&earlier, &b"\x1b[m"[..], text[0].as_bytes()].concat());
        let (mut cursor, scrolled) = (emulator.cursor(), emulator.grid.scrollback().rows_scrolled);
        emulator.feed(text[1].as_bytes());
        let scrolled = emulator.grid.scrollback().rows_scrolled - scrolled;
        cursor.row = u64::from(cursor.row).saturating_sub(scrolled) as u16;
        let rest = self.after_main_screen(emulator.screen(), cursor, size);
        emulator.feed(rest.as_bytes());
        self.emulator = emulator;
    }

    /// Paints as much of the screen as fits a terminal of another size, with the cursor in view.
    pub fn frame(&mut self, window: Size) -> Vec<u8> {
        let (cols, rows, (col, row)) = (window.cols.get(), window.rows.get(), self.cursor());
        let (left, top) = ((col + 1).saturating_sub(cols), (row + 1).saturating_sub(rows));
        let screen = self.emulator.screen();
        // With wrapping off, a character that the viewer finds wider cannot spill over.
        let mut output = String::from("\x1b[?2026h\x1b[?7l");
        for line in 0..rows {
            let _ = write!(output, "\x1b[{}H\x1b[K", line + 1);
            let end = cells::used_width(screen, top + line).min(left + cols);
            cells::write_styled(screen, top + line, left..end, &mut output);
        }
        let _ = write!(output, "\x1b[{};{}H\x1b[?7h", row - top + 1, col - left + 1);
        let modes = &self.emulator.modes;
        output += &(RESET_INPUT.to_owned() + &modes.input_sequences());
        (output + &modes.modify_other_keys_sequence() + "\x1b[?2026l").into_bytes()
    }
}
