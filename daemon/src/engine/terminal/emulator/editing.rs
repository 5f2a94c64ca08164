//! Erases, inserts, deletes and scrolls. New blanks take the pen's background colour.

use std::ops::Range;

use vt100::Color;

use super::{Cursor, Emulator};
use crate::engine::terminal::cells;
use crate::engine::terminal::grid::Area;

/// Where cells move to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Direction {
    Up,
    Down,
    Left,
    Right,
}

/// How a range changes when its contents move by some count.
struct Shift {
    /// The part that stays in the range, and where that will start.
    kept: Range<u16>,
    target: u16,
    vacated: Range<u16>,
}

impl Shift {
    fn new(Range { start, end }: Range<u16>, direction: Direction, count: u16) -> Self {
        let count = count.min(end - start);
        match direction {
            Direction::Up | Direction::Left => {
                Self { kept: start + count..end, target: start, vacated: end - count..end }
            }
            Direction::Down | Direction::Right => Self {
                kept: start..end - count,
                target: start + count,
                vacated: start..start + count,
            },
        }
    }
}

impl Emulator {
    /// Erases from the cursor to the end (`part` 0), from the start to the cursor (1), or all (2)
    /// of the cursor's row, or else of the `whole_screen`.
    ///
    /// While a wrap is pending, the last character counts as before the cursor. xterm erases it,
    /// and so loses a letter from each full row that `grep --color` prints.
    pub(super) fn erase(&mut self, part: u16, whole_screen: bool) {
        if part <= 2 {
            self.grid.erase_with([
                0x1b,
                b'[',
                b'0' + part as u8,
                if whole_screen { b'J' } else { b'K' },
            ]);
        }
        if matches!(part, 1 | 2) {
            self.cancel_wrap();
        }
    }

    /// As [`Emulator::erase`], but protected characters stay.
    pub(super) fn erase_selectively(&mut self, part: u16, whole_screen: bool) {
        let (Cursor { row, col, .. }, Area { rows, cols }) =
            (self.cursor(), Area::whole(self.size()));
        let (own_cols, other_rows) = match part {
            0 => (col..cols.end, row + 1..rows.end),
            1 => (0..col + 1, 0..row),
            2 => (cols.clone(), rows),
            _ => return,
        };
        self.grid.erase_unprotected(&Area { rows: row..row + 1, cols: own_cols });
        if whole_screen {
            self.grid.erase_unprotected(&Area { rows: other_rows, cols });
        }
        self.move_to(row, col);
    }

    pub(super) fn erase_characters(&mut self, count: u16) {
        self.cancel_wrap();
        self.grid.erase_with(format!("\x1b[{count}X"));
    }

    pub(super) fn is_inside_margins(&self) -> bool {
        let Cursor { row, col, .. } = self.cursor();
        self.margins.rows.contains(&row) && self.margins.cols.contains(&col)
    }

    fn has_background(&self) -> bool {
        self.screen().bgcolor() != Color::Default
    }

    /// Inserts or deletes characters, by moving those from the cursor on.
    pub(super) fn shift_characters(&mut self, direction: Direction, count: u16) {
        let Cursor { row, col, .. } = self.cursor();
        if self.margins.cols.contains(&col) {
            let area = Area { rows: row..row + 1, cols: col..self.margins.cols.end };
            self.shift(area, direction, count);
            self.move_to(row, col);
        }
    }

    /// Inserts or deletes columns, by moving those from the cursor's on.
    pub(super) fn shift_columns(&mut self, direction: Direction, count: u16) {
        let Cursor { row, col, .. } = self.cursor();
        if self.is_inside_margins() {
            let area = Area { cols: col..self.margins.cols.end, ..self.margins.clone() };
            self.shift(area, direction, count);
            self.move_to(row, col);
        }
    }

    /// Inserts or deletes lines, by moving those from the cursor's on.
    pub(super) fn shift_lines(&mut self, direction: Direction, count: u16) {
        let row = self.cursor().row;
        if self.is_inside_margins() {
            let area = Area { rows: row..self.margins.rows.end, ..self.margins.clone() };
            self.shift(area, direction, count);
            self.move_to(row, self.margins.cols.start);
        }
    }

    /// Moves everything inside the margins. The cursor stays.
    pub(super) fn scroll(&mut self, direction: Direction, count: u16) {
        let cursor = self.cursor();
        if direction == Direction::Up && !self.has_side_margins() {
            // Unlike deleted lines, these go to the scrollback.
            self.grid.send(count, 'S');
            if !self.has_background() {
                return;
            }
            let rows = Shift::new(self.margins.rows.clone(), direction, count).vacated;
            self.grid.erase(&Area { rows, ..self.margins.clone() });
        } else {
            self.shift(self.margins.clone(), direction, count);
        }
        self.set_cursor(cursor);
    }

    /// Moves the contents of `area`, which ends at the margins. It moves the cursor too.
    fn shift(&mut self, area: Area, direction: Direction, count: u16) {
        let (top, left) = (area.rows.start, area.cols.start);
        let is_vertical = matches!(direction, Direction::Up | Direction::Down);
        let Shift { kept, target, vacated } =
            Shift::new(if is_vertical { &area.rows } else { &area.cols }.clone(), direction, count);
        let with = |part: Range<u16>| match is_vertical {
            true => Area { rows: part, ..area.clone() },
            false => Area { cols: part, ..area.clone() },
        };
        // vt100 knows no side margins. Without them it is much quicker than copying.
        if self.has_side_margins() {
            let (top, left) = if is_vertical { (target, left) } else { (top, target) };
            self.grid.copy(&with(kept), top, left);
        } else if is_vertical {
            self.grid.move_to(top, 0);
            self.grid.send(count, if direction == Direction::Up { 'M' } else { 'L' });
        } else {
            for row in area.rows.clone() {
                self.grid.move_to(row, left);
                if cells::character_start(self.screen(), row, left) < left {
                    // A wide character cannot be split.
                    self.grid.erase_with("\x1b[X");
                }
                self.grid.send(count, if direction == Direction::Left { 'P' } else { '@' });
            }
        }
        if self.has_side_margins() || self.has_background() {
            self.grid.erase(&with(vacated));
        }
    }

    /// Goes down a row, or scrolls at the bottom margin.
    pub(super) fn index(&mut self) {
        self.cancel_wrap();
        let is_at_margin = self.cursor().row + 1 == self.margins.rows.end;
        if !is_at_margin || !self.has_side_margins() && !self.has_background() {
            self.grid.process("\n");
        } else if self.is_inside_margins() {
            self.scroll(Direction::Up, 1);
        }
    }

    pub(super) fn next_line(&mut self) {
        self.index();
        self.carriage_return();
    }

    /// Goes up a row, or scrolls at the top margin.
    pub(super) fn reverse_index(&mut self) {
        self.cancel_wrap();
        if self.cursor().row != self.margins.rows.start {
            self.move_up(1);
        } else if self.is_inside_margins() {
            self.scroll(Direction::Down, 1);
        }
    }
}
