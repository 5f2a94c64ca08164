//! Shows a command as if it had been typed, in place of the line that ran it.
//!
//! The line is looked for on the screen and not in the output, because editors wrap, colour and
//! redraw it, each in its own way.

use std::fmt::Write;

use super::{Terminal, cells};
use crate::engine::escape::{self, Csi, ESC, Token};

/// A longer command is shown by its start.
const MOST_SHOWN: usize = 16 << 10;

/// How far above the cursor to look, besides the rows that the line itself needs.
const ROWS_SEARCHED: u16 = 6;

/// A row, which can be found again after the screen has scrolled.
#[derive(Debug, Clone, Copy, Default)]
pub struct Place {
    row: u16,
    scrolled: u64,
}

/// A character on the screen, other than white space.
struct Glyph {
    c: char,
    row: u16,
    col: u16,
}

/// What a terminal shows when `command` is typed and entered.
pub fn as_typed(command: &str) -> String {
    let mut output = String::new();
    let command = command.trim_end();
    let shown = &command[..command.floor_char_boundary(MOST_SHOWN)];
    for c in shown.chars() {
        match c {
            '\n' => output += "\r\n",
            '\t' => output.push(c),
            '\0'..'\x20' | '\x7f' => output.extend(['^', char::from(c as u8 ^ 0x40)]),
            _ if c.is_control() => output.push(char::REPLACEMENT_CHARACTER),
            _ => output.push(c),
        }
    }
    output += if shown.len() < command.len() { "…\r\n" } else { "\r\n" };
    output
}

impl Terminal {
    /// The row and column where `line` starts and the row where it ends, if it is just above the
    /// cursor. White space is ignored, since editors add some where a line wraps.
    fn find_line(&mut self, line: &str) -> Option<((u16, u16), u16)> {
        let wanted: Vec<char> = line.chars().filter(|c| !c.is_whitespace()).collect();
        let (cols, bottom) = (self.size().cols.get(), self.cursor().1);
        let own_rows = u16::try_from(line.len() / usize::from(cols - 1)).unwrap_or(u16::MAX);
        let top = bottom.saturating_sub(own_rows.saturating_add(ROWS_SEARCHED));
        let screen = self.screen();
        let mut glyphs = Vec::new();
        for row in (top..=bottom).rev() {
            for col in (0..cols).rev() {
                let c = screen.cell(row, col).and_then(|cell| cell.contents().chars().next());
                glyphs.extend(c.filter(|c| !c.is_whitespace()).map(|c| Glyph { c, row, col }));
            }
            let matches =
                |run: &&[Glyph]| run.iter().zip(wanted.iter().rev()).all(|(seen, c)| seen.c == *c);
            // At the top of a tiny screen, the line's start may have scrolled away.
            let length = if row == 0 { wanted.len().min(glyphs.len()) } else { wanted.len() };
            if let Some(run) = glyphs.windows(length.max(1)).find(matches) {
                let (last, first) = (run.first()?, run.last()?);
                return Some(((first.row, first.col), last.row));
            }
        }
        None
    }

    /// Whether the line that was entered last ends in `text`.
    pub fn has_entered(&mut self, text: &str) -> bool {
        let (row, screen) = (self.cursor().1, self.emulator.screen());
        let above = screen.contents_between(0, 0, row, 0);
        cells::to_shown(&above).trim_end().ends_with(text.trim())
    }

    /// Where the cursor is now.
    pub fn place(&mut self) -> Place {
        let row = self.cursor().1;
        Place { row, scrolled: self.emulator.grid.scrollback().rows_scrolled }
    }

    /// Erases `line`, which has just been entered. Returns the sequence that did it, and any rows
    /// that the user's hooks had printed below it.
    pub fn erase_line(&mut self, line: &str) -> Option<(String, String)> {
        let ((row, col), last_row) = self.find_line(line)?;
        let (bottom, mut below) = (self.cursor().1, String::new());
        let screen = self.screen();
        for row in last_row + 1..bottom {
            cells::write_styled(screen, row, 0..cells::used_width(screen, row), &mut below);
            below += "\r\n";
        }
        let indent = (line.len() - line.trim_start().len()) as u16;
        let up = if bottom > row { format!("\x1b[{}A", bottom - row) } else { String::new() };
        let erasure = format!("{up}\x1b[{}G\x1b[J", col.saturating_sub(indent) + 1);
        self.feed(erasure.as_bytes(), &mut Vec::new());
        Some((erasure, below))
    }

    /// The output to send in place of `echo`, the editor's echo of a line that has since been
    /// erased. It leaves another terminal as this one is now, without ever showing that line. The
    /// echo began at `start`.
    pub fn stand_in(&mut self, echo: &[u8], start: Place) -> Vec<u8> {
        let scrolled = self.place().scrolled.saturating_sub(start.scrolled).min(500) as u16;
        let mut output = String::from("\x1b[m");
        if scrolled > 0 {
            output += &format!("\x1b[999H{}", "\n".repeat(scrolled.into()));
        }
        let ((col, last), screen) = (self.cursor(), self.emulator.screen());
        for row in start.row.saturating_sub(scrolled).min(last)..=last {
            let _ = write!(output, "\x1b[{}H\x1b[K", row + 1);
            let width = if row == last { col } else { cells::used_width(screen, row) };
            cells::write_styled(screen, row, 0..width, &mut output);
        }
        output += "\x1b[J";
        let mut output = output.into_bytes();
        for token in escape::tokens(echo) {
            if let Token::Sequence(sequence) = token
                && sets_mode(sequence)
            {
                output.extend(sequence);
            }
        }
        output
    }
}

/// Whether `sequence` may set a mode, such as bracketed paste or the cursor's shape.
fn sets_mode(sequence: &[u8]) -> bool {
    match Csi::parse(sequence) {
        Some(csi) => csi.prefix.is_some() || csi.intermediate.is_some(),
        None => matches!(sequence, [ESC, b'=' | b'>']),
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::terminal;

    /// The screen after the rewrite, which a viewer's must equal without having had the echo.
    fn rewritten(cols: u16, rows: u16, output: &str, command: &str) -> String {
        let (before, echo) = output.split_at(output.find("$ ").unwrap() + 2);
        let (mut viewer, mut terminal) =
            (terminal(cols, rows, before), terminal(cols, rows, before));
        let start = terminal.place();
        terminal.feed(echo.as_bytes(), &mut vec![]);
        let (_, below) = terminal.erase_line("run the offer").unwrap();
        viewer.feed(&terminal.stand_in(echo.as_bytes(), start), &mut vec![]);
        let [viewer, own] = [viewer, terminal].map(|mut terminal| {
            terminal.feed((super::as_typed(command) + &below).as_bytes(), &mut vec![]);
            terminal.text()
        });
        assert_eq!(viewer, own);
        own
    }

    #[test]
    fn a_wrapped_and_coloured_line_is_replaced() {
        let output = "old\r\n$ \x1b[32mrun\x1b[m the offer\r\nhook\r\n";
        assert_eq!(rewritten(9, 9, output, "ls\npwd"), "old\n$ ls\npwd\nhook");
    }

    #[test]
    fn a_line_that_partly_scrolled_away_is_replaced() {
        assert_eq!(rewritten(4, 3, "$ run the offer\r\n", "ls"), "ls");
    }

    #[test]
    fn a_commands_text_cannot_drive_the_terminal() {
        assert_eq!(rewritten(30, 3, "$ run the offer\r\n", "echo \x1b[2J"), "$ echo ^[[2J");
    }
}
