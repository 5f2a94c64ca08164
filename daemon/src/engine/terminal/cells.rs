//! Reads a screen's cells as plain or styled text.
//!
//! vt100 cannot hold everything, so its cells have stand-ins: code points that Unicode leaves
//! unassigned, each as wide as what it stands for. No text that leaves the terminal has them.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use vt100::{Cell, Screen};

use super::style::Style;

/// The most pieces of highlighted text that are reported.
const MOST_HIGHLIGHTS: usize = 50;

/// Characters and their stand-ins. vt100 drops the first. The second asks for an emoji, and vt100
/// then widens the cell, which programs do not expect, and panics in the last column.
const STAND_INS: [(char, char); 2] = [('\u{fffd}', '\u{fdd0}'), ('\u{fe0f}', '\u{fff0}')];

/// Marks a character that selective erasure spares. It is in the same cell, so the two move as one.
pub const PROTECTED: char = '\u{fff1}';

/// In UTF-8, [`PROTECTED`] and every character in [`STAND_INS`] start with this byte.
const FIRST_BYTE: u8 = 0xef;

/// Applies `change` to each character of `text`. It may alter only those with [`FIRST_BYTE`].
fn replace(text: &str, change: impl Fn(char) -> Option<char>) -> Cow<'_, str> {
    match memchr::memchr(FIRST_BYTE, text.as_bytes()) {
        Some(_) => text.chars().filter_map(change).collect(),
        None => text.into(),
    }
}

/// `text` with stand-ins, for vt100.
pub fn to_stored(text: &str) -> Cow<'_, str> {
    replace(text, |c| Some(STAND_INS.iter().find(|pair| pair.0 == c).map_or(c, |pair| pair.1)))
}

/// Text from vt100, without stand-ins.
pub fn to_shown(text: &str) -> Cow<'_, str> {
    replace(text, |c| {
        (c != PROTECTED).then(|| STAND_INS.iter().find(|pair| pair.1 == c).map_or(c, |pair| pair.0))
    })
}

/// A cell's characters. A blank is a space, and the second half of a wide character is nothing.
pub fn characters(cell: &Cell) -> Cow<'_, str> {
    let is_blank = !cell.has_contents() && !cell.is_wide_continuation();
    if is_blank { " ".into() } else { to_shown(cell.contents()) }
}

pub fn of_row(screen: &Screen, row: u16, columns: Range<u16>) -> impl Iterator<Item = &Cell> {
    columns.map_while(move |col| screen.cell(row, col))
}

/// The column in which the character that covers `col` starts.
pub fn character_start(screen: &Screen, row: u16, col: u16) -> u16 {
    col.saturating_sub(screen.cell(row, col).is_some_and(Cell::is_wide_continuation).into())
}

/// The columns of a row up to the last that shows anything.
pub fn used_width(screen: &Screen, row: u16) -> u16 {
    let shows = |cell: &Cell| {
        cell.is_wide_continuation()
            || !matches!(cell.contents(), "" | " ")
            || Style::of(cell).is_visible()
    };
    (0..screen.size().1.get())
        .rfind(|&col| screen.cell(row, col).is_some_and(shows))
        .map_or(0, |col| col + 1)
}

/// Divides part of a row into runs that are protected from selective erasure, or not.
pub fn protection_runs(screen: &Screen, row: u16, columns: Range<u16>) -> Vec<(Range<u16>, bool)> {
    let mut runs: Vec<(Range<u16>, bool)> = Vec::new();
    for (cell, col) in of_row(screen, row, columns.clone()).zip(columns) {
        let start = if cell.is_wide_continuation() {
            screen.cell(row, col.saturating_sub(1))
        } else {
            Some(cell)
        };
        let is_protected = start.is_some_and(|cell| cell.contents().contains(PROTECTED));
        match runs.last_mut() {
            Some((run, last)) if *last == is_protected => run.end = col + 1,
            _ => runs.push((col..col + 1, is_protected)),
        }
    }
    runs
}

/// As [`write_styled`], but with the stand-ins.
pub fn write_stored(screen: &Screen, row: u16, columns: Range<u16>, output: &mut String) {
    let mut current = Style::default();
    for (cell, col) in of_row(screen, row, columns.clone()).zip(columns.clone()) {
        if cell.is_wide_continuation() && col > columns.start {
            continue;
        }
        let style = Style::of(cell);
        if std::mem::replace(&mut current, style) != style {
            let _ = write!(output, "{style}");
        }
        let is_cut = cell.is_wide() && col + 1 == columns.end;
        *output += if cell.has_contents() && !is_cut { cell.contents() } else { " " };
    }
    if current != Style::default() {
        *output += "\x1b[0m";
    }
}

/// Appends part of a row, with its styles. It starts and ends in the default style. Half of a wide
/// character is a space.
pub fn write_styled(screen: &Screen, row: u16, columns: Range<u16>, output: &mut String) {
    let start = output.len();
    write_stored(screen, row, columns, output);
    if let Cow::Owned(shown) = to_shown(&output[start..]) {
        output.replace_range(start.., &shown);
    }
}

/// Every row, trimmed on the right, with or without its styles.
pub fn rows(screen: &Screen, is_styled: bool) -> Vec<String> {
    let (rows, cols) = screen.size();
    if !is_styled {
        return screen.rows(0, cols.get()).map(|row| to_shown(&row).trim_end().into()).collect();
    }
    let styled = |row| {
        let mut text = String::new();
        write_styled(screen, row, 0..used_width(screen, row), &mut text);
        text
    };
    (0..rows.get()).map(styled).collect()
}

/// Each run of text in reverse video.
pub fn highlighted(screen: &Screen) -> Vec<String> {
    let (cols, mut runs) = (screen.size().1.get(), Vec::new());
    for (row, text) in (0..).zip(screen.rows(0, cols)) {
        // Looking a cell up is slow, and there is no text in more cells than it has bytes.
        let used = text.len().min(cols.into()) as u16;
        let mut run = String::new();
        let cells = of_row(screen, row, 0..used).filter(|cell| !cell.is_wide_continuation());
        for cell in cells.map(Some).chain([None]) {
            if let Some(cell) = cell.filter(|cell| cell.inverse()) {
                run += &characters(cell);
            } else if !run.is_empty() {
                runs.push(std::mem::take(&mut run).trim().to_owned());
            }
        }
    }
    runs.into_iter().filter(|run| !run.is_empty()).take(MOST_HIGHLIGHTS).collect()
}
