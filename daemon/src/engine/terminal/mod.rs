//! The terminal that programs talk to: it keeps the screen and answers their queries.
//!
//! Emulation is lazy. Plain text waits in a [`Backlog`] until something needs the screen, and
//! whatever has scrolled away by then is never emulated.

mod backlog;
mod cells;
mod charsets;
mod emulator;
mod grid;
mod keys;
mod kitty;
mod modes;
mod picture;
mod pieces;
mod queries;
mod redraw;
mod restore;
mod rewrite;
mod scrollback;
mod style;

use cleat_proto::{Cells, Size};
use unicode_width::UnicodeWidthStr;

use self::backlog::Backlog;
pub use self::backlog::stays_on_its_row;
use self::emulator::{Cursor, Emulator};
pub use self::keys::Key;
use self::modes::dec;
pub use self::picture::Picture;
pub use self::restore::Spared;
pub use self::rewrite::{Place, as_typed};
use self::scrollback::Scrollback;
use super::escape::{self, StyledText, Token};

/// A screen, and the state that answers to queries depend on.
pub struct Terminal {
    emulator: Emulator,
    backlog: Backlog,
}

impl Terminal {
    /// A blank terminal.
    pub fn new(size: Size) -> Self {
        Self { emulator: Emulator::new(size, Scrollback::default()), backlog: Backlog::default() }
    }

    /// Takes whole sequences and characters. Returns the same without queries, whose answers are
    /// appended to `answers`, so that a viewer's own terminal does not answer a second time.
    pub fn feed(&mut self, bytes: &[u8], answers: &mut Vec<u8>) -> Vec<u8> {
        let mut shown = Vec::with_capacity(bytes.len());
        let can_wait = if self.emulator.is_plain() { bytes } else { &[] };
        let StyledText { length, mut erasures } = escape::styled_text(can_wait);
        shown.extend_from_slice(&bytes[..length]);
        // What comes after this in `shown` is on its way to the backlog, with its `erasures`.
        let mut queued = 0;
        for token in escape::tokens(&bytes[length..]) {
            match token {
                Token::Text(plain) if self.emulator.is_plain() => shown.extend_from_slice(plain),
                Token::Sequence(plain)
                    if self.emulator.is_plain() && backlog::stays_on_its_row(plain) =>
                {
                    erasures += usize::from(plain.ends_with(b"K"));
                    shown.extend_from_slice(plain)
                }
                Token::Text(other) | Token::Sequence(other) => {
                    self.backlog.push(&shown[queued..], std::mem::take(&mut erasures));
                    match queries::answer(other, self) {
                        Some(answer) => answers.extend_from_slice(answer.as_bytes()),
                        None => {
                            shown.extend_from_slice(other);
                            self.catch_up();
                            self.emulator.feed(other);
                        }
                    }
                    queued = shown.len();
                }
            }
        }
        self.backlog.push(&shown[queued..], erasures);
        self.backlog.limit(&mut self.emulator);
        shown
    }

    /// Emulates the backlog, so that the screen is current.
    fn catch_up(&mut self) {
        self.backlog.drain_into(&mut self.emulator);
    }

    fn screen(&mut self) -> &vt100::Screen {
        self.catch_up();
        self.emulator.screen()
    }

    /// The size.
    pub fn size(&self) -> Size {
        self.emulator.size()
    }

    /// Whether a full-screen program's screen is showing.
    pub fn in_alternate_screen(&self) -> bool {
        self.emulator.screen().alternate_screen()
    }

    /// Whether the program is in the middle of a synchronized update.
    pub fn is_synchronizing(&self) -> bool {
        self.emulator.is_on(dec::SYNCHRONIZED_UPDATE)
    }

    /// The cursor's column and row, from 0.
    pub fn cursor(&mut self) -> (u16, u16) {
        let Cursor { row, col, .. } = Cursor::of(self.screen());
        (col, row)
    }

    /// Whether the cursor is in the first column. Most often that needs no emulation.
    pub fn is_at_line_start(&mut self) -> bool {
        self.backlog.ends_at_line_start().unwrap_or_else(|| self.cursor().0 == 0)
    }

    /// The cursor's line up to the cursor, with the row above if it wrapped from there.
    pub fn line_before_cursor(&mut self) -> String {
        let (col, row) = self.cursor();
        let screen = self.screen();
        let first = row.checked_sub(1).filter(|&above| screen.row_wrapped(above)).unwrap_or(row);
        let line = cells::to_shown(&screen.contents_between(first, 0, row, col)).into_owned();
        // An editor may step over the prompt's last space and never write it.
        let stepped_over = col
            .checked_sub(1)
            .and_then(|col| screen.cell(row, col))
            .is_some_and(|cell| !cell.has_contents());
        if stepped_over { line + " " } else { line }
    }

    /// The rows, each trimmed on the right, without the empty ones at the bottom.
    pub fn text(&mut self) -> String {
        self.text_with(0, false)
    }

    /// As [`Terminal::text`], but the spaces before the cursor stay, so that `>>> ` can match.
    pub fn text_to_match(&mut self) -> String {
        let (col, row) = self.cursor();
        let mut rows = cells::rows(self.screen(), false);
        if let Some(line) = rows.get_mut(usize::from(row)).filter(|line| !line.is_empty()) {
            *line += &" ".repeat(usize::from(col).saturating_sub(line.width()));
        }
        rows.join("\n").trim_end_matches('\n').into()
    }

    /// As [`Terminal::text`], after up to `scrollback` earlier rows, and with styles or without.
    pub fn text_with(&mut self, scrollback: usize, is_styled: bool) -> String {
        let showing = cells::rows(self.screen(), is_styled);
        let mut rows = self.earlier_rows(scrollback, is_styled);
        rows.extend(showing);
        rows.join("\n").trim_end_matches('\n').into()
    }

    /// The last `count` rows of the scrollback.
    fn earlier_rows(&mut self, count: usize, is_styled: bool) -> Vec<String> {
        let size = Size { rows: Cells::nearest(2), ..self.size() };
        let lines = self.emulator.grid.scrollback().last_lines(count);
        if lines.is_empty() {
            return Vec::new();
        }
        // They scroll through a small screen once more, and so wrap as they would now.
        let mut emulator = Emulator::new(size, Scrollback::of_rows());
        emulator.feed(lines);
        emulator.feed(if lines.ends_with(b"\n") { b"\n" } else { b"\n\n" });
        emulator.grid.scrollback().take_last_rows(count, is_styled)
    }

    /// Each run of text in reverse video.
    pub fn highlighted(&mut self) -> Vec<String> {
        cells::highlighted(self.screen())
    }
}

#[cfg(test)]
mod tests {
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
        assert_eq!(terminal(4, 3, "abc❤\u{fe0f}\r\nz").text(), "abc❤\u{fe0f}\nz");
    }

    #[test]
    fn narrowing_and_widening_lose_nothing() {
        let mut terminal = terminal(10, 3, "one\r\n0123456789ab\r\n$ x\x08");
        let (size, before) = (terminal.size(), (terminal.text(), terminal.cursor()));
        terminal.resize(Size { cols: Cells::nearest(4), ..size });
        assert_eq!(
            (terminal.text_with(9, false), terminal.cursor()),
            ("one\n0123\n4567\n89ab\n$ x".into(), (2, 2))
        );
        terminal.resize(size);
        assert_eq!((terminal.text(), terminal.cursor()), before);
    }

    #[test]
    fn scrollback_ends_where_the_screen_starts() {
        let lines: String = (1..=100_000).map(|number| format!("{number}\r\n")).collect();
        assert_eq!(terminal(10, 3, &lines).text_with(2, false), "99997\n99998\n99999\n100000");
        let all = terminal(10, 3, &lines).text_with(usize::MAX, false);
        assert!(all.lines().count() > 10_000 && lines.replace('\r', "").trim_end().ends_with(&all));
    }

    fn output(parts: &'static [&str], most: usize) -> impl Strategy<Value = String> {
        let parts = prop::collection::vec((prop::sample::select(parts), 1..most), 0..16);
        parts.prop_map(|parts| parts.iter().map(|(part, count)| part.repeat(*count)).collect())
    }

    /// Something of everything that a terminal keeps.
    pub fn varied_output() -> impl Strategy<Value = String> {
        #[rustfmt::skip]
        const PARTS: &[&str] = &[
            "ab\r\n", "qx", "界", "e\u{301}", "\x08", "\t", "\x1b[31m", "\x1b[7;44m", "\x1b[0m",
            "\x1b[2;3r", "\x1b[3;2H", "\x1b[2;6H", "\x1b[?1049h", "\x1b(0", "\x1b)0\x0e", "\x1b[4h",
            "\x1b[?7l", "\x1bH", "\x1b[?1;1002;1006;1004;2004h", "\x1b[>1u", "\x1b[>4;2m", "\x1b7",
            "\x1b[?6h", "\x1b[?69h\x1b[2;5s", "\x1b[1\"q", "\x1b[20h", "\x1b[?5;45h\x1b[?25l",
            "\x1b[5 q", "\x1b=", "\x1b[L", "\x1b[P", "\x1b[K",
        ];
        output(PARTS, 3)
    }

    /// Control sequences with small and huge numbers, other escape sequences, and awkward text.
    const SEQUENCES: &str = "(\x1b\\[\\??(0|1|2|3|7|69|65535)?(;[0-9])?[ '\"!]?[@-~]\
                             |\x1b[#(]?[0-~]|界|a\u{fe0f}|\x08|\n){0,40}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn skipping_what_scrolled_away_changes_nothing(output in output(&[
            "ab\r\n", "x", "界", "\n", "\r", "\x1b[31m", "\x1b[44m", "\x1b[0m", "\x1b[K", "\t",
            "\x1b[2;3r", "\x1b[r", "\x1b[H", "\x08", "\x0e", "\x0f",
        ], 90)) {
            let (mut lazy, mut eager) = (terminal(7, 4, &output), terminal(7, 4, ""));
            eager.emulator.feed(output.as_bytes());
            prop_assert_eq!(terminal(7, 4, &output).is_at_line_start(), eager.cursor().0 == 0);
            prop_assert_eq!(terminal(7, 4, &output).modes(), eager.modes());
            prop_assert_eq!(lazy.redraw(), eager.redraw());
            prop_assert_eq!(lazy.text_with(999, false), eager.text_with(999, false));
        }

        #[test]
        fn a_redraw_gives_a_terminal_that_goes_on_alike(output in varied_output()) {
            let mut original = terminal(7, 4, &output);
            let redraw = [original.scroll_in(99, original.size()), original.redraw()].concat();
            let mut copy = terminal(7, 4, str::from_utf8(&redraw).unwrap());
            for more in ["", "q\rq\tq\n\nqqqqqqqqq", "\x1b8q", "\x1b[?1049lq", "\x1b[?2J"] {
                let [original, copy] = [&mut original, &mut copy].map(|terminal| {
                    terminal.feed(more.as_bytes(), &mut vec![]);
                    let texts = [terminal.text_with(99, false), terminal.text_with(0, true)];
                    (texts, terminal.emulator.cursor(), terminal.emulator.modes.clone())
                });
                prop_assert_eq!(original, copy, "after {:?}", more);
            }
        }

        /// A panic outside vt100 would cost the session.
        #[test]
        fn no_sequence_panics(
            before in varied_output(),
            sequences in SEQUENCES,
            (cols, rows) in (2..9u16, 2..5u16),
        ) {
            let mut terminal = terminal(cols, rows, &(before + &sequences));
            let size = Size { cols: Cells::nearest(rows + 1), rows: Cells::nearest(cols) };
            terminal.frame(size);
            terminal.redraw();
            terminal.resize(size);
            terminal.feed(sequences.as_bytes(), &mut vec![]);
            prop_assert!(!terminal.text_with(9, false).contains(['\x1b', cells::PROTECTED]));
        }

        #[test]
        fn a_change_of_size_keeps_the_modes(output in varied_output(), cols in 2..12u16) {
            let mut terminal = terminal(7, 4, &output);
            terminal.catch_up();
            let modes = terminal.other_mode_sequences();
            terminal.resize(Size { cols: Cells::nearest(cols), rows: Cells::nearest(3) });
            prop_assert_eq!(terminal.other_mode_sequences(), modes);
        }
    }
}
