//! Applies a stream of output to a [`Canvas`].

use super::alternate::{AlternateScreen, Verdict};
use super::canvas::Canvas;
use super::{Gap, Sink};
use crate::engine::escape::{self, Token};

/// No terminal is larger, so no movement needs to be.
const LARGEST_MOVE: usize = 500;

/// Reduces output to its last frame, without escape codes.
pub struct Renderer<S> {
    parser: vte::Parser,
    performer: Performer<S>,
    alternate: AlternateScreen,
}

/// Carries out what the parser finds.
struct Performer<S> {
    canvas: Canvas,
    sink: S,
    /// The terminal's width, which decides how many rows a program counts for a long line.
    cols: usize,
    /// The rows of the cursor's line that lie above the cursor, once a redraw needs to know.
    rows_above: Option<usize>,
    /// How many lines below the saved cursor this one is, and the saved column.
    saved: Option<(isize, usize)>,
    /// The program has saved the cursor and jumped away, to draw a status bar.
    in_status_bar: bool,
    /// Letters stand for DEC's line drawing characters.
    draws_lines: bool,
}

impl<S: Sink> Renderer<S> {
    /// A renderer for output that was written to a terminal `cols` wide.
    pub fn new(sink: S, cols: u16) -> Self {
        let performer = Performer {
            canvas: Canvas::default(),
            sink,
            cols: cols.max(1).into(),
            rows_above: None,
            saved: None,
            in_status_bar: false,
            draws_lines: false,
        };
        Self { parser: vte::Parser::new(), performer, alternate: AlternateScreen::default() }
    }

    /// Says that the output starts while a full-screen program is open.
    pub fn start_in_alternate_screen(&mut self) {
        self.alternate.is_showing = true;
    }

    /// Renders bytes that end at a [`escape::Framer`]'s boundary.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        // Most output is valid text and colours, which need no parser.
        if !self.alternate.is_showing
            && let Ok(text) = std::str::from_utf8(bytes)
        {
            bytes = self.performer.text(text).as_bytes();
        }
        for token in escape::tokens(bytes) {
            match self.alternate.judge(&token) {
                Verdict::Render => self.render(token),
                Verdict::Skip => {}
                Verdict::Reveal(held) => escape::tokens(&held).for_each(|token| self.render(token)),
            }
        }
    }

    fn render(&mut self, token: Token) {
        match token {
            Token::Sequence(sequence) if escape::is_style(sequence) => {}
            Token::Sequence(sequence) => self.parser.advance(&mut self.performer, sequence),
            Token::Text(text) => {
                self.performer.text(
                    &std::str::from_utf8(text)
                        .map_or_else(|_| String::from_utf8_lossy(text), Into::into),
                );
            }
        }
    }

    /// Notes that output is missing here.
    pub fn gap(&mut self, gap: Gap) {
        self.performer.canvas.commit_all(&mut self.performer.sink);
        self.performer.sink.gap(gap);
    }

    /// Notes that what follows comes from another source, and starts on a line of its own.
    pub fn separate(&mut self) {
        let Performer { canvas, sink, .. } = &mut self.performer;
        let unfinished = !canvas.pending().is_empty() && !canvas.pending().ends_with('\n');
        canvas.commit_all(sink);
        if unfinished {
            sink.text("\n");
        }
        self.performer.forget_modes();
        self.alternate = AlternateScreen::default();
    }

    /// Hands over the lines above the cursor now, giving up the chance to redraw them.
    pub fn commit_lines(&mut self) {
        self.performer.canvas.commit_lines(&mut self.performer.sink);
    }

    /// The sink.
    pub fn sink(&mut self) -> &mut S {
        &mut self.performer.sink
    }

    /// The sink, and the text that it has not been given yet.
    pub fn sink_and_pending(&mut self) -> (&mut S, &str) {
        (&mut self.performer.sink, self.performer.canvas.pending())
    }

    /// Hands over the rest, and returns the sink.
    pub fn finish(mut self) -> S {
        self.performer.canvas.commit_all(&mut self.performer.sink);
        self.performer.sink
    }
}

impl<S: Sink> Performer<S> {
    fn forget_modes(&mut self) {
        (self.in_status_bar, self.draws_lines) = (false, false);
    }

    /// Takes `text` up to its first sequence that is not a style, and returns the rest.
    fn text<'a>(&mut self, mut text: &'a str) -> &'a str {
        loop {
            let (run, rest) = text.split_at(escape::first_control(text.as_bytes()));
            if !run.is_empty() && !self.in_status_bar {
                if self.draws_lines {
                    self.canvas.write(
                        &run.chars().map(escape::line_drawing).collect::<String>(),
                        &mut self.sink,
                    );
                } else {
                    self.canvas.write(run, &mut self.sink);
                }
                self.rows_above = None;
            }
            let control = match *rest.as_bytes() {
                [escape::ESC, ..] if let Some(length) = escape::style_length(rest.as_bytes()) => {
                    text = &rest[length..];
                    continue;
                }
                [] | [escape::ESC, ..] => return rest,
                [b'\r', b'\n', ..] if !self.in_status_bar => {
                    self.new_line();
                    text = &rest[2..];
                    continue;
                }
                [control, ..] => control,
            };
            self.control(control);
            text = &rest[1..];
        }
    }

    #[inline]
    fn control(&mut self, byte: u8) {
        // A status bar is one line. Without this, a cursor never restored would hide the rest.
        self.in_status_bar &= byte != b'\n';
        match byte {
            _ if self.in_status_bar => {}
            b'\n' | 0x0b | 0x0c => self.new_line(),
            b'\r' => self.canvas.set_column(0),
            b'\t' => self.canvas.tab(&mut self.sink),
            0x08 => self.canvas.backspace(),
            _ => {}
        }
    }

    #[inline]
    fn new_line(&mut self) {
        self.canvas.new_line(&mut self.sink);
        self.rows_above = None;
        self.note_move(1);
    }

    /// Keeps the distance to the saved cursor true after a move of `lines` down.
    fn note_move(&mut self, lines: isize) {
        if let Some((distance, _)) = &mut self.saved {
            *distance += lines;
        }
    }

    /// How many rows the cursor's line takes on the terminal, less one.
    fn wrapped_rows(&mut self) -> usize {
        self.canvas.line_width().saturating_sub(1) / self.cols
    }

    /// A program counts the rows of a wrapped line, so some steps stay within one line here.
    fn up(&mut self, rows: usize) {
        let column = self.canvas.column();
        for _ in 0..rows {
            match self.rows_above.unwrap_or_else(|| self.wrapped_rows()) {
                0 if self.canvas.line_up() => {
                    self.rows_above = Some(self.wrapped_rows());
                    self.note_move(-1);
                }
                0 => break,
                above => self.rows_above = Some(above - 1),
            }
        }
        self.canvas.set_column(column % self.cols);
    }

    fn down(&mut self, lines: usize) {
        let column = self.canvas.column();
        let moved = (0..lines).take_while(|_| self.canvas.line_down()).count();
        self.note_move(moved as isize);
        self.canvas.set_column(column);
        self.rows_above = None;
    }

    /// Where a row of the screen lies in the text is unknown, so a jump starts a new line.
    fn jump(&mut self, column: usize) {
        if self.saved.is_some_and(|(distance, _)| distance == 0) {
            self.in_status_bar = true;
            return;
        }
        self.down(LARGEST_MOVE);
        if self.canvas.line_width() > 0 {
            self.new_line();
        }
        self.canvas.set_column(column);
    }

    fn save(&mut self) {
        self.saved = Some((0, self.canvas.column()));
    }

    fn restore(&mut self) {
        self.in_status_bar = false;
        let Some((distance, column)) = self.saved else { return };
        let lines = distance.unsigned_abs().min(LARGEST_MOVE);
        for _ in 0..lines {
            let _ = if distance > 0 { self.canvas.line_up() } else { self.canvas.line_down() };
        }
        self.canvas.set_column(column);
        self.saved = Some((0, column));
    }

    fn erase_in_line(&mut self, part: usize) {
        // The terminal's cursor stays on its row, though the line may now get shorter.
        if self.rows_above.is_none() {
            self.rows_above = Some(self.wrapped_rows());
        }
        match part {
            0 => self.canvas.erase_right(),
            1 => {
                let column = self.canvas.column();
                self.canvas.blank(0..column + 1)
            }
            _ => self.canvas.erase_line(),
        }
    }
}

impl<S: Sink> vte::Perform for Performer<S> {
    /// A control character in the middle of a sequence.
    fn execute(&mut self, byte: u8) {
        self.control(byte);
    }

    fn csi_dispatch(&mut self, params: &vte::Params, prefix: &[u8], _: bool, action: char) {
        let mut numbers = params.iter().map(|param| usize::from(param[0]));
        let first = numbers.next().unwrap_or(0);
        let count = first.clamp(1, LARGEST_MOVE);
        match action {
            _ if !prefix.is_empty() => {}
            'u' => self.restore(),
            _ if self.in_status_bar => {}
            'A' => self.up(count),
            'B' => self.down(count),
            'C' => self.canvas.move_right(count, LARGEST_MOVE),
            'D' => self.canvas.move_left(first.max(1)),
            'E' | 'F' => {
                if action == 'E' {
                    self.down(count)
                } else {
                    self.up(count)
                }
                self.canvas.set_column(0);
            }
            'G' | '`' => self.canvas.set_column(count - 1),
            'H' | 'f' => self.jump(numbers.next().unwrap_or(1).clamp(1, LARGEST_MOVE) - 1),
            'J' if first == 0 => self.canvas.erase_below(),
            'K' => self.erase_in_line(first),
            'P' => self.canvas.delete(count),
            'X' => {
                let column = self.canvas.column();
                self.canvas.blank(column..column + count)
            }
            '@' => self.canvas.insert(count),
            's' => self.save(),
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, action: u8) {
        match action {
            _ if intermediates == b"(" => self.draws_lines = action == b'0',
            _ if !intermediates.is_empty() => {}
            b'c' => self.forget_modes(),
            b'8' => self.restore(),
            _ if self.in_status_bar => {}
            b'7' => self.save(),
            b'M' => self.up(1),
            b'D' | b'E' => self.new_line(),
            _ => {}
        }
    }
}

/// Gives `sink` the bytes without their escape codes and the CR that a terminal puts before LF.
///
/// `held_return` carries a CR that ended one chunk over to the next.
pub fn exact(bytes: &[u8], held_return: &mut bool, sink: &mut impl Sink) {
    for token in escape::tokens(bytes) {
        if let Token::Text(text) = token {
            let held = if *held_return { "\r" } else { "" };
            let mut text = (held.to_owned() + &String::from_utf8_lossy(text)).replace("\r\n", "\n");
            *held_return = text.ends_with('\r') && text.pop().is_some();
            sink.text(&text);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::engine::escape::Framer;
    use crate::engine::text::ABANDONED;

    fn render<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
        let (mut framer, mut renderer) = (Framer::default(), Renderer::new(String::new(), 10));
        for chunk in chunks {
            framer.push(chunk, |whole| renderer.feed(whole));
        }
        renderer.feed(&framer.take_rest());
        renderer.finish()
    }

    #[test]
    fn redraws_leave_their_last_frame() {
        for (output, text) in [
            ("10%\r100%\r\n", "100%\n"),
            ("abcdef\rXY", "XYcdef"),
            ("working\r\x1b[Kok", "ok"),
            ("|\x08/\x08-", "-"),
            ("界x\x08\x08\x08ab", "abx"),
            ("界x\ra", "a x"),
            ("a\tb\r\n", "a\tb\n"),
            ("a\tb\rxy", "xy      b"),
            ("a\x1b[5Gb", "a   b"),
            ("abcd\x1b[3D\x1b[2P", "ad"),
            ("a 1\r\nb 1\r\n\x1b[2A\x1b[2Ka 2\r\n\x1b[2Kb 2\r\n", "a 2\nb 2\n"),
            ("a\r\nb\r\nc\r\n\x1b[2A\x1b[Jd", "a\nd"),
            ("\x1b(0lqk\x1b(Bq", "┌─┐q"),
            ("\x1b7one\x1b8two\x1b8six", "six"),
        ] {
            assert_eq!(render([output.as_bytes()]), text, "{output:?}");
        }
    }

    #[test]
    fn real_progress_displays_leave_their_last_frame() {
        for (recording, lines, last_frame) in [
            (&include_bytes!("../../../recordings/cargo-progress.bin")[..], 3, "Finished `dev`"),
            (include_bytes!("../../../recordings/curl-progress.bin"), 3, "100 1953k  100 1953k"),
            (include_bytes!("../../../recordings/git-progress.bin"), 6, "100% (6/6), done."),
            (include_bytes!("../../../recordings/npm-progress.bin"), 1, "added 2 packages"),
            (include_bytes!("../../../recordings/pip-progress.bin"), 5, "16.9/16.9 MB"),
        ] {
            let mut renderer = Renderer::new(String::new(), 120);
            renderer.feed(recording);
            let text = renderer.finish();
            assert!(text.trim().lines().count() == lines && text.contains(last_frame), "{text}");
        }
    }

    #[test]
    fn redrawing_a_wrapped_line_spares_the_line_above() {
        let output = b"kept\r\n0123456789wrapped\r\n\x1b[A\x1b[2K\x1b[A\x1b[2Knew\r\n";
        assert_eq!(render([&output[..]]), "kept\nnew\n");
    }

    #[test]
    fn status_bars_and_full_screens_vanish() {
        assert_eq!(render([&b"a\r\n\x1b7\x1b[40;0fProgress: 5%\x1b8b"[..]]), "a\nb");
        assert_eq!(render([&b"a\r\n\x1b[?1049h\x1b[Hmenu\x1b[?1049lb"[..]]), "a\nb");
    }

    #[test]
    fn what_follows_a_full_screen_program_that_died_is_kept() {
        let frame = "a\r\n\x1b[?1049h\x1b[Hmenu\r\nitem\x1b[9;1H";
        for (rest, text) in [
            (format!("b\r\n1\r2{ABANDONED}"), "a\nb\n2"),
            ("b\r\n\x1b[?1049hpage\x1b[?1049lc".into(), "a\nb\nc"),
            ("b\r\n\x1bc".into(), "a\nb\n"),
            ("status\x1b[?1049h\x1b(0\x1b[?1049lq".into(), "a\nq"),
            ("b\r\n".into(), "a\n"),
        ] {
            assert_eq!(render([frame.as_bytes(), rest.as_bytes()]), text, "{rest:?}");
        }
        let flood = "line\r\n".repeat(200_000);
        assert_eq!(render([frame.as_bytes(), flood.as_bytes()]).lines().count(), 200_001);
    }

    #[test]
    fn clearing_the_screen_loses_nothing() {
        assert_eq!(render([&b"before\x1b[H\x1b[2Jafter"[..]]), "before\nafter");
    }

    /// If each of these measured the whole line, the test would take many minutes.
    #[test]
    fn redraws_at_the_end_of_a_long_line_do_not_measure_it_again() {
        let line = "é".repeat(50_000);
        for (redraw, left) in
            [("\x1b[Ka", "a"), ("é\x08\x1b[K", ""), ("ab\x1b[2D\x1b[X\x1b[C\x1b[J\x08", " ")]
        {
            let text = render([line.as_bytes(), redraw.repeat(10_000).as_bytes()]);
            assert_eq!(
                text.trim_end(),
                (line.clone() + &left.repeat(10_000)).trim_end(),
                "{redraw:?}"
            );
        }
    }

    #[test]
    fn a_long_line_is_whole() {
        let line = "é".repeat(300_000);
        assert_eq!(render(line.as_bytes().chunks(4095)), line);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(2), cases: 2000, ..Default::default()
        })]

        #[test]
        fn chunk_boundaries_change_nothing(
            parts in prop::collection::vec(prop::sample::select(vec![
                &b"word"[..], b"a long stretch", "да".as_bytes(), "界".as_bytes(),
                "e\u{301}".as_bytes(), b"\xff", b"\xe7\x95", b"\r", b"\n", b"\r\n", b"\t", b"\x08",
                b"\x1b", b"\x1b[", b"\x1b[31m", b"\x1b[K", b"\x1b[1K", b"\x1b[2K", b"\x1b[2A",
                b"\x1b[B", b"\x1b[3C", b"\x1b[D", b"\x1b[4G", b"\x1b[J", b"\x1b[2;2H", b"\x1b[2P",
                b"\x1b[2@", b"\x1b[2X", b"\x1b7", b"\x1b8", b"\x1b]0;t", b"\x07", b"\x1b\\",
                b"\x1b[?1049h", b"\x1b[?1049l", ABANDONED.as_bytes(),
            ]), 0..40),
            size in 1..9usize,
        ) {
            let stream = parts.concat();
            prop_assert_eq!(render(stream.chunks(size)), render([&stream[..]]));
        }
    }
}
