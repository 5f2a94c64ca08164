//! Moves the cursor, within the margins and between the tab stops, and saves and restores it.

use std::ops::Range;

use super::Emulator;
use crate::engine::escape::Csi;
use crate::engine::terminal::cells;
use crate::engine::terminal::charsets::Charsets;
use crate::engine::terminal::grid::Area;
use crate::engine::terminal::modes::{dec, usual_tab_stops};
use crate::engine::terminal::style::Style;

/// A place on the screen, from its corner and from 0.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cursor {
    pub row: u16,
    pub col: u16,
    /// Whether a character has just been printed here, in the last column. The next one wraps.
    pub is_wrap_pending: bool,
}

impl Cursor {
    /// The cursor that vt100 has for `screen`. It shows a pending wrap by one more column.
    pub fn of(screen: &vt100::Screen) -> Self {
        let ((row, col), last) = (screen.cursor_position(), screen.size().1.get() - 1);
        Self { row, col: col.min(last), is_wrap_pending: col > last }
    }
}

/// The cursor, and what is saved with it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct SavedCursor {
    pub cursor: Cursor,
    pub pen: Style,
    pub charsets: Charsets,
    pub origin: bool,
    pub protects: bool,
}

/// The margins that `csi` gives, from 1 and inclusive, unless they hold fewer than two of `length`.
fn margins_in(csi: &Csi, length: u16) -> Option<Range<u16>> {
    let last = if csi.number(1) == 0 { length } else { csi.number(1).min(length) };
    (csi.count(0) < last).then(|| csi.count(0) - 1..last)
}

/// The lowest and highest places that can be reached from `place`, among `length`. A margin stops
/// the cursor unless that is already past it.
fn reach(place: u16, margins: &Range<u16>, length: u16) -> (u16, u16) {
    let lowest = if place >= margins.start { margins.start } else { 0 };
    (lowest, if place < margins.end { margins.end } else { length } - 1)
}

impl Emulator {
    pub fn cursor(&self) -> Cursor {
        let cursor = Cursor::of(self.screen());
        Cursor { is_wrap_pending: cursor.is_wrap_pending || self.wraps_at_margin, ..cursor }
    }

    /// Puts the cursor somewhere, whatever the margins are.
    pub(super) fn move_to(&mut self, row: u16, col: u16) {
        self.wraps_at_margin = false;
        self.grid.move_to(row, col);
    }

    pub(super) fn set_cursor(&mut self, Cursor { row, col, is_wrap_pending }: Cursor) {
        let is_at_edge = col + 1 == self.size().cols.get();
        if is_wrap_pending && is_at_edge {
            // Only printing leaves a wrap pending, so the last character is printed again.
            let start = cells::character_start(self.screen(), row, col);
            self.grid.copy(&Area { rows: row..row + 1, cols: start..col + 1 }, row, start);
        } else {
            self.grid.move_to(row, col);
        }
        self.wraps_at_margin = is_wrap_pending && !is_at_edge && col + 1 == self.margins.cols.end;
    }

    pub(super) fn cancel_wrap(&mut self) {
        if let Cursor { row, col, is_wrap_pending: true } = self.cursor() {
            self.move_to(row, col);
        }
    }

    /// The cells that a program can address.
    pub fn addressable(&self) -> Area {
        if self.is_on(dec::ORIGIN) { self.margins.clone() } else { Area::whole(self.size()) }
    }

    /// The cursor's row and column as a program addresses them, but from 0.
    pub fn position(&self) -> (u16, u16) {
        let (Cursor { row, col, .. }, Area { rows, cols }) = (self.cursor(), self.addressable());
        (row.saturating_sub(rows.start), col.saturating_sub(cols.start))
    }

    pub(super) fn set_position(&mut self, row: u16, col: u16) {
        let Area { rows, cols } = self.addressable();
        let within =
            |offset: u16, all: Range<u16>| all.start.saturating_add(offset).min(all.end - 1);
        self.move_to(within(row, rows), within(col, cols));
    }

    fn rows_in_reach(&self) -> (u16, u16) {
        reach(self.cursor().row, &self.margins.rows, self.size().rows.get())
    }

    pub(super) fn columns_in_reach(&self) -> (u16, u16) {
        reach(self.cursor().col, &self.margins.cols, self.size().cols.get())
    }

    pub(super) fn move_up(&mut self, count: u16) {
        let Cursor { row, col, .. } = self.cursor();
        self.move_to(row.saturating_sub(count).max(self.rows_in_reach().0), col);
    }

    pub(super) fn move_down(&mut self, count: u16) {
        let Cursor { row, col, .. } = self.cursor();
        self.move_to((row + count).min(self.rows_in_reach().1), col);
    }

    pub(super) fn move_right(&mut self, count: u16) {
        let Cursor { row, col, .. } = self.cursor();
        self.move_to(row, (col + count).min(self.columns_in_reach().1));
    }

    pub(super) fn move_left(&mut self, mut count: u16) {
        let (Cursor { mut row, mut col, is_wrap_pending }, (first, last)) =
            (self.cursor(), self.columns_in_reach());
        if self.is_on(dec::REVERSE_WRAP) && self.is_on(dec::AUTOWRAP) {
            count -= u16::from(is_wrap_pending);
            while count > col - first && row > 0 && self.screen().row_wrapped(row - 1) {
                (count, row, col) = (count - (col - first) - 1, row - 1, last);
            }
        }
        self.move_to(row, col.saturating_sub(count).max(first));
    }

    pub(super) fn carriage_return(&mut self) {
        self.wraps_at_margin = false;
        match self.columns_in_reach().0 {
            0 => self.grid.process("\r"),
            left => self.move_to(self.cursor().row, left),
        }
    }

    pub(super) fn tab_forward(&mut self, count: u16) {
        let (Cursor { row, col, .. }, last) = (self.cursor(), self.columns_in_reach().1);
        let stop = match &self.modes.tab_stops {
            Some(stops) => stops.iter().copied().filter(|&stop| stop > col).nth((count - 1).into()),
            None => Some((col / 8 + count) * 8),
        };
        // In the last column there is nowhere to go, and a wrap stays pending.
        if col < last {
            self.move_to(row, stop.map_or(last, |stop| stop.min(last)));
        }
    }

    pub(super) fn tab_back(&mut self, count: u16) {
        let (Cursor { row, col, .. }, first) = (self.cursor(), self.addressable().cols.start);
        let stops = self.modes.tab_columns(self.size().cols.get());
        let stop = stops.into_iter().filter(|&stop| stop < col).nth_back((count - 1).into());
        self.move_to(row, stop.unwrap_or(0).max(first));
    }

    pub(super) fn set_tab_stop(&mut self, is_set: bool) {
        let (col, cols) = (self.cursor().col, self.size().cols.get());
        let mut stops = self.modes.tab_columns(cols);
        stops.retain(|&stop| stop != col);
        // No tab ever leads to the first column.
        stops.extend((is_set && col > 0).then_some(col));
        stops.sort_unstable();
        // `reset` clears the stops and then sets the usual ones.
        self.modes.tab_stops = Some(stops).filter(|stops| *stops != usual_tab_stops(cols));
    }

    pub(super) fn set_margins(&mut self, margins: Area) {
        let cursor = self.cursor();
        self.grid.set_scrolling_rows(&margins.rows);
        self.margins = margins;
        self.set_cursor(cursor);
    }

    pub(super) fn set_top_and_bottom(&mut self, csi: &Csi) {
        if let Some(rows) = margins_in(csi, self.size().rows.get()) {
            self.set_margins(Area { rows, ..self.margins.clone() });
            self.set_position(0, 0);
        }
    }

    pub(super) fn set_left_and_right(&mut self, csi: &Csi) {
        if let Some(cols) = margins_in(csi, self.size().cols.get()) {
            self.margins.cols = cols;
            self.set_position(0, 0);
        }
    }

    pub(super) fn save_cursor(&mut self) {
        self.saved_cursors[self.showing()] = Some(SavedCursor {
            cursor: Cursor::of(self.screen()),
            pen: self.grid.pen(),
            charsets: self.modes.charsets,
            origin: self.is_on(dec::ORIGIN),
            protects: self.modes.protects,
        });
    }

    /// If nothing has been saved, the cursor goes to the corner and the rest to its defaults.
    pub(super) fn restore_cursor(&mut self) {
        let SavedCursor { cursor, pen, charsets, origin, protects } =
            self.saved_cursors[self.showing()].unwrap_or_default();
        (self.modes.charsets, self.modes.protects) = (charsets, protects);
        self.modes.dec.set(dec::ORIGIN, origin);
        self.grid.set_pen(pen);
        let Area { rows, cols } = self.addressable();
        let row = cursor.row.clamp(rows.start, rows.end - 1);
        self.set_cursor(Cursor { row, col: cursor.col.clamp(cols.start, cols.end - 1), ..cursor });
    }
}
