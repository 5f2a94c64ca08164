//! The terminal that programs talk to: it keeps the screen and answers their queries.
//!
//! Emulation is lazy. Plain text waits in a [`Backlog`] until something needs the screen, and
//! whatever has scrolled away by then is never emulated.

mod backlog;
mod queries;
mod rewrite;

use std::num::NonZeroU16;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cleat_proto::Size;

use self::backlog::Backlog;
pub use self::rewrite::as_typed;
use super::escape::{self, ESC, Token};

/// Undoes the modes that a killed program leaves on: cursor keys, keypad, mouse, focus reports,
/// bracketed paste, a hidden cursor, colours, character set and the scroll region.
pub const RESET_MODES: &[u8] = b"\x1b[?1l\x1b>\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\
    \x1b[?1004l\x1b[?2004l\x1b[?25h\x1b[m\x1b(B\x1b7\x1b[r\x1b8";

/// Returns from a full-screen program's screen to the main one.
pub const LEAVE_ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049l";

/// vt100 panics on this variation selector in the last column.
const EMOJI_SELECTOR: &[u8] = "\u{fe0f}".as_bytes();

/// A screen, and the state that answers to queries depend on.
pub struct Terminal {
    emulator: vt100::Parser,
    size: Size,
    backlog: Backlog,
    has_scroll_region: bool,
}

fn rows_and_cols(size: Size) -> (NonZeroU16, NonZeroU16) {
    let count = |cells: u16| NonZeroU16::new(cells).unwrap_or(NonZeroU16::MIN);
    (count(size.rows.get()), count(size.cols.get()))
}

fn new_emulator(size: Size) -> vt100::Parser {
    let (rows, cols) = rows_and_cols(size);
    vt100::Parser::new(rows, cols, 0)
}

impl Terminal {
    /// A blank terminal.
    pub fn new(size: Size) -> Self {
        Self {
            emulator: new_emulator(size),
            size,
            backlog: Backlog::default(),
            has_scroll_region: false,
        }
    }

    /// Takes whole sequences and characters. Returns the same without queries, whose answers are
    /// appended to `answers`, so that a viewer's own terminal does not answer a second time.
    pub fn feed(&mut self, bytes: &[u8], answers: &mut Vec<u8>) -> Vec<u8> {
        let mut shown = Vec::with_capacity(bytes.len());
        let mut queued = 0;
        for token in escape::tokens(bytes) {
            match token {
                Token::Text(plain) => shown.extend_from_slice(plain),
                Token::Sequence(plain) if backlog::stays_on_its_row(plain) => {
                    shown.extend_from_slice(plain)
                }
                Token::Sequence(sequence) => {
                    self.backlog.push(&shown[queued..]);
                    match queries::answer(sequence, self) {
                        Some(answer) => answers.extend_from_slice(answer.as_bytes()),
                        None => {
                            shown.extend_from_slice(sequence);
                            self.apply(sequence);
                        }
                    }
                    queued = shown.len();
                }
            }
        }
        self.backlog.push(&shown[queued..]);
        if self.backlog.is_long() {
            self.skip_unseen();
            if self.backlog.is_long() {
                self.catch_up();
            }
        }
        shown
    }

    fn apply(&mut self, sequence: &[u8]) {
        match sequence {
            // Titles and other strings leave the screen as it is.
            [ESC, b']' | b'P' | b'X' | b'^' | b'_', ..] => return,
            [ESC, b'[', region @ .., b'r'] => self.has_scroll_region = !region.is_empty(),
            _ => {}
        }
        self.catch_up();
        // vt100 takes time in proportion to these counts, and a larger one changes little.
        if let [ESC, b'[', digits @ .., action @ (b'b' | b'@' | b'L' | b'M' | b'S' | b'T')] =
            sequence
            && digits.len() > 3
        {
            return self.emulate(&[b"\x1b[999", &[*action][..]].concat());
        }
        self.emulate(sequence);
    }

    fn skip_unseen(&mut self) {
        if !self.has_scroll_region {
            self.backlog.skip_unseen(self.size);
        }
    }

    fn catch_up(&mut self) {
        self.skip_unseen();
        let backlog = self.backlog.take();
        let mut start = 0;
        for at in memchr::memmem::find_iter(&backlog, EMOJI_SELECTOR) {
            self.emulate(&backlog[start..at]);
            start = at + EMOJI_SELECTOR.len();
        }
        self.emulate(&backlog[start..]);
    }

    fn emulate(&mut self, bytes: &[u8]) {
        self.contain(|emulator| emulator.process(bytes));
    }

    /// A fault in the emulator costs the screen's contents, and not the session.
    fn contain(&mut self, change: impl FnOnce(&mut vt100::Parser)) {
        if catch_unwind(AssertUnwindSafe(|| change(&mut self.emulator))).is_err() {
            self.emulator = new_emulator(self.size);
        }
    }

    fn screen(&mut self) -> &vt100::Screen {
        self.catch_up();
        self.emulator.screen()
    }

    /// The size.
    pub fn size(&self) -> Size {
        self.size
    }

    /// Changes the size.
    pub fn resize(&mut self, size: Size) {
        self.catch_up();
        self.size = size;
        let (rows, cols) = rows_and_cols(size);
        self.contain(|emulator| emulator.set_size(rows, cols));
    }

    /// Whether a full-screen program's screen is showing.
    pub fn in_alternate_screen(&self) -> bool {
        self.emulator.screen().alternate_screen()
    }

    /// The cursor's column and row, from 0.
    pub fn cursor(&mut self) -> (u16, u16) {
        let (row, col) = self.screen().cursor_position();
        (col.min(self.size.cols.get() - 1), row)
    }

    fn rows(&mut self) -> impl Iterator<Item = String> {
        let cols = self.size.cols.get();
        self.screen().rows(0, cols)
    }

    /// The cursor's line up to the cursor, with the row above if it wrapped from there.
    pub fn line_before_cursor(&mut self) -> String {
        let (col, row) = self.cursor();
        let screen = self.screen();
        let first = row.checked_sub(1).filter(|&above| screen.row_wrapped(above)).unwrap_or(row);
        let line = screen.contents_between(first, 0, row, col);
        // An editor may step over the prompt's last space and never write it.
        let stepped_over = col
            .checked_sub(1)
            .and_then(|col| screen.cell(row, col))
            .is_some_and(|cell| !cell.has_contents());
        if stepped_over { line + " " } else { line }
    }

    /// The rows, each trimmed on the right, without the empty ones at the bottom.
    pub fn text(&mut self) -> String {
        let mut text = String::new();
        for row in self.rows() {
            text += row.trim_end();
            text.push('\n');
        }
        text.truncate(text.trim_end_matches('\n').len());
        text
    }

    /// What brings another terminal to this one's contents and modes.
    pub fn redraw(&mut self) -> Vec<u8> {
        let switch = if self.in_alternate_screen() { "\x1b[?1049h" } else { "\x1b[?1049l" };
        (switch.to_owned() + &self.screen().state_formatted()).into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use cleat_proto::Cells;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn terminal(cols: u16, rows: u16, output: &str) -> Terminal {
        let mut terminal =
            Terminal::new(Size { cols: Cells::nearest(cols), rows: Cells::nearest(rows) });
        terminal.feed(output.as_bytes(), &mut vec![]);
        terminal
    }

    #[test]
    fn queries_are_answered_and_not_shown() {
        let mut answers = vec![];
        let shown = terminal(20, 5, "").feed(b"a\r\nbc\x1b[6n\x1b[cd", &mut answers);
        assert_eq!((&shown[..], &answers[..]), (&b"a\r\nbcd"[..], &b"\x1b[2;3R\x1b[?62;22c"[..]));
    }

    #[test]
    fn an_emoji_in_the_last_column_keeps_the_screen() {
        assert_eq!(terminal(4, 3, "abc❤\u{fe0f}\r\nz").text(), "abc❤\nz");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn skipping_what_scrolled_away_changes_nothing(
            parts in prop::collection::vec((prop::sample::select(vec![
                "ab\r\n", "x", "界", "\n", "\r", "\x1b[31m", "\x1b[1m", "\x1b[0m", "\x1b[K", "\t",
                "\x1b[2;3r", "\x1b[r", "\x1b[H",
            ]), 1..90usize), 0..12),
        ) {
            let output: String = parts.iter().map(|(part, count)| part.repeat(*count)).collect();
            let mut lazy = terminal(7, 4, &output);
            let mut eager = new_emulator(lazy.size);
            eager.process(output.as_bytes());
            prop_assert_eq!(lazy.screen().state_formatted(), eager.screen().state_formatted());
        }
    }
}
