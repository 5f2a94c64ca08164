//! Shows a command as if it had been typed, in place of the line that ran it.
//!
//! The line is looked for on the screen and not in the output, because editors wrap, colour and
//! redraw it, each in its own way.

use super::Terminal;

/// A longer command is shown by its start.
const MOST_SHOWN: usize = 16 << 10;

/// How far above the cursor to look, besides the rows that the line itself needs.
const ROWS_SEARCHED: u16 = 6;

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
    /// The cells that `line` starts and ends in, if it is just above the cursor. White space is
    /// ignored, since editors add some where a line wraps.
    fn find(&mut self, line: &str) -> Option<((u16, u16), u16)> {
        let wanted: Vec<char> = line.chars().filter(|c| !c.is_whitespace()).collect();
        let (cols, bottom) = (self.size.cols.get(), self.cursor().1);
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

    /// Whether `line` is just above the cursor.
    pub fn shows_line(&mut self, line: &str) -> bool {
        self.find(line).is_some()
    }

    /// The output that replaces `line`, which has just been entered, with `command`.
    pub fn rewrite(&mut self, line: &str, command: &str) -> Vec<u8> {
        let mut output = String::new();
        let mut below = Vec::new();
        if let Some(((row, col), last_row)) = self.find(line) {
            let bottom = self.cursor().1;
            // The user's hooks may have printed something since.
            below.extend(self.rows().take(bottom.into()).skip(usize::from(last_row) + 1));
            if bottom > row {
                output += &format!("\x1b[{}A", bottom - row);
            }
            let indent = (line.len() - line.trim_start().len()) as u16;
            output += &format!("\x1b[{}G\x1b[J", col.saturating_sub(indent) + 1);
        }
        output += &as_typed(command);
        output.extend(below.into_iter().map(|row| row + "\r\n"));
        output.into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::terminal;

    fn rewritten(cols: u16, rows: u16, output: &str, command: &str) -> String {
        let mut terminal = terminal(cols, rows, output);
        let rewrite = terminal.rewrite("run the offer", command);
        terminal.feed(&rewrite, &mut vec![]);
        terminal.text()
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
