//! Reads a screen's cells as plain or styled text.

use std::fmt::Write;
use std::ops::Range;

use vt100::{Cell, Color, Screen};

use crate::engine::escape::UNDECODABLE;

/// The most pieces of highlighted text that are reported.
const MOST_HIGHLIGHTS: usize = 50;

/// How a cell looks.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Style {
    pub foreground: Color,
    pub background: Color,
    pub bold: bool,
    pub dim: bool,
    pub italic: bool,
    pub underline: bool,
    pub inverse: bool,
}

impl Style {
    pub fn of(cell: &Cell) -> Self {
        Self {
            foreground: cell.fgcolor(),
            background: cell.bgcolor(),
            bold: cell.bold(),
            dim: cell.dim(),
            italic: cell.italic(),
            underline: cell.underline(),
            inverse: cell.inverse(),
        }
    }

    /// Whether even a blank cell shows it.
    fn is_visible(self) -> bool {
        self.background != Color::Default || self.inverse || self.underline
    }

    /// Appends the sequence that sets this style, whatever came before.
    fn write(self, output: &mut String) {
        *output += "\x1b[0";
        let flags = [
            (self.bold, ";1"),
            (self.dim, ";2"),
            (self.italic, ";3"),
            (self.underline, ";4"),
            (self.inverse, ";7"),
        ];
        output.extend(flags.into_iter().filter_map(|(is_set, code)| is_set.then_some(code)));
        for (color, base) in [(self.foreground, 30), (self.background, 40)] {
            let _ = match color {
                Color::Default => Ok(()),
                Color::Idx(index @ ..8) => write!(output, ";{}", base + index),
                Color::Idx(index @ ..16) => write!(output, ";{}", base + 52 + index),
                Color::Idx(index) => write!(output, ";{};5;{index}", base + 8),
                Color::Rgb(red, green, blue) => {
                    write!(output, ";{};2;{red};{green};{blue}", base + 8)
                }
            };
        }
        output.push('m');
    }
}

/// A cell's characters. A blank is a space, and the second half of a wide character is nothing.
pub fn characters(cell: &Cell) -> impl Iterator<Item = char> {
    let is_blank = !cell.has_contents() && !cell.is_wide_continuation();
    let own = cell.contents().chars().map(|c| if c == UNDECODABLE { '\u{fffd}' } else { c });
    own.chain(is_blank.then_some(' '))
}

pub fn of_row(screen: &Screen, row: u16, columns: Range<u16>) -> impl Iterator<Item = &Cell> {
    columns.map_while(move |col| screen.cell(row, col))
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

/// Appends part of a row, with its styles. It starts and ends in the default style.
pub fn write_styled(screen: &Screen, row: u16, columns: Range<u16>, output: &mut String) {
    let mut current = Style::default();
    for cell in of_row(screen, row, columns).filter(|cell| !cell.is_wide_continuation()) {
        let style = Style::of(cell);
        if std::mem::replace(&mut current, style) != style {
            style.write(output);
        }
        output.extend(characters(cell));
    }
    if current != Style::default() {
        *output += "\x1b[0m";
    }
}

/// Every row, trimmed on the right, with or without its styles.
pub fn rows(screen: &Screen, is_styled: bool) -> Vec<String> {
    let (rows, cols) = screen.size();
    if !is_styled {
        let trim = |row: String| row.trim_end().replace(UNDECODABLE, "\u{fffd}");
        return screen.rows(0, cols.get()).map(trim).collect();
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
                run.extend(characters(cell));
            } else if !run.is_empty() {
                runs.push(std::mem::take(&mut run).trim().to_owned());
            }
        }
    }
    runs.into_iter().filter(|run| !run.is_empty()).take(MOST_HIGHLIGHTS).collect()
}
