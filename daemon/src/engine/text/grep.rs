//! Finds the lines of a command's output that match a regex, at the speed of a search of the bytes.
//!
//! Most output is plain lines and colours, and is searched in large blocks without being rendered.
//! From the first thing that moves the cursor, the rest goes through the renderer, so that lines
//! and their numbers are always those that `read_output` gives.

use memchr::{memchr, memrchr};
use regex::bytes::Regex;

use super::canvas::REDRAWABLE;
use super::{Gap, LogReader, Sink, SplitRenderer, line_ends};
use crate::engine::escape::{self, ESC};

/// How much plain text gathers before it is searched.
const BLOCK: usize = 4 * REDRAWABLE;

/// Takes a matching line's number and its text.
type Report<'a> = &'a dyn Fn(u64, &[u8]);

/// A sink that reports the lines which match.
#[derive(Clone, Copy)]
pub struct MatchingLines<'a> {
    /// Built with `crlf`, since text that is not rendered keeps the CR before each LF.
    regex: &'a Regex,
    report: Report<'a>,
    /// The number of the line that the next text belongs to.
    line: u64,
}

impl<'a> MatchingLines<'a> {
    /// A sink for text that starts at line 1.
    pub fn new(regex: &'a Regex, report: Report<'a>) -> Self {
        Self { regex, report, line: 1 }
    }

    fn search(&mut self, text: &[u8]) {
        let (mut counted, mut next) = (0, 0);
        while next < text.len()
            && let Some(found) = self.regex.find_at(text, next)
        {
            let start = memrchr(b'\n', &text[..found.start()]).map_or(0, |at| at + 1);
            let end = memchr(b'\n', &text[start..]).map_or(text.len(), |at| start + at);
            let line = text[start..end].strip_suffix(b"\r").unwrap_or(&text[start..end]);
            self.line += line_ends(&text[counted..start]);
            // What was found can reach into the next line.
            if start < text.len()
                && (found.end() <= start + line.len() || self.regex.is_match(line))
            {
                (self.report)(self.line, line);
            }
            (counted, next) = (start, end + 1);
        }
        self.line += line_ends(&text[counted..]);
    }
}

impl Sink for MatchingLines<'_> {
    fn text(&mut self, text: &str) {
        self.search(text.as_bytes());
    }

    fn gap(&mut self, gap: Gap) {
        self.line += gap.lines.unwrap_or(0);
    }
}

/// The search of one command's output.
pub struct Grep<'a> {
    lines: MatchingLines<'a>,
    cols: u16,
    /// Plain text that has not been searched, without its colours.
    plain: Vec<u8>,
    renderer: Option<SplitRenderer<MatchingLines<'a>>>,
}

impl<'a> Grep<'a> {
    /// A search of output that was written to a terminal `cols` wide.
    pub fn new(lines: MatchingLines<'a>, cols: u16) -> Self {
        Self { lines, cols, plain: Vec::new(), renderer: None }
    }

    /// Searches what is left.
    pub fn finish(mut self) {
        match self.renderer {
            Some(renderer) => _ = renderer.finish(),
            None => self.lines.search(&self.plain),
        }
    }

    /// Adds `bytes` to the plain text, unless they need rendering.
    fn add_if_plain(&mut self, mut bytes: &[u8]) -> Option<()> {
        // A CR at the end has not been judged yet.
        let unchecked = self.plain.len().saturating_sub(1);
        while let Some(at) = memchr(ESC, bytes) {
            self.plain.extend_from_slice(&bytes[..at]);
            let erases_nothing = bytes[at..].starts_with(b"\x1b[K") && !self.plain.ends_with(b"\r");
            let length = escape::style_length(&bytes[at..]).or(erases_nothing.then_some(3))?;
            bytes = &bytes[at + length..];
        }
        self.plain.extend_from_slice(bytes);
        (!moves_cursor(&self.plain[unchecked..])).then_some(())
    }

    fn renderer(&mut self) -> &mut SplitRenderer<MatchingLines<'a>> {
        self.renderer.get_or_insert_with(|| {
            let stderr = MatchingLines { line: 1, ..self.lines };
            let mut renderer = SplitRenderer::new([self.lines, stderr], self.cols);
            renderer.feed(&std::mem::take(&mut self.plain));
            renderer
        })
    }
}

/// Whether `text` has a control character besides tabs and line ends. A CR may be its last byte.
fn moves_cursor(text: &[u8]) -> bool {
    let is_control = |byte: u8| (byte < b' ') & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f);
    // Without branches, the compiler does this many bytes at a time.
    let pairs = text.iter().zip(text.get(1..).unwrap_or_default());
    let found = pairs.fold(false, |found, (&byte, &next)| {
        found | is_control(byte) & !((byte == b'\r') & (next == b'\n'))
    });
    found || text.last().is_some_and(|&last| is_control(last) && last != b'\r')
}

impl LogReader for Grep<'_> {
    fn feed(&mut self, bytes: &[u8]) {
        let earlier = self.plain.len();
        if self.renderer.is_some() || self.add_if_plain(bytes).is_none() {
            self.plain.truncate(earlier);
            return self.renderer().feed(bytes);
        }
        if self.plain.len() >= BLOCK {
            // Later output can still redraw the last part.
            match memrchr(b'\n', &self.plain[..self.plain.len() - REDRAWABLE]) {
                Some(end) => self.lines.search(self.plain.drain(..=end).as_slice()),
                None => _ = self.renderer(),
            }
        }
    }

    fn gap(&mut self, gap: Gap) {
        match &mut self.renderer {
            Some(renderer) => renderer.gap(gap),
            None => {
                self.lines.search(self.plain.drain(..).as_slice());
                self.lines.gap(gap);
            }
        }
    }

    fn separate(&mut self) {
        self.renderer().separate();
    }

    fn is_satisfied(&mut self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;
    use regex::bytes::RegexBuilder;

    use super::super::Renderer;
    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 100,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_finds_what_a_search_of_each_rendered_line_does(
            filler in select(&[0, 3000][..]),
            pieces in prop::collection::vec(
                select(&[
                    "a", "b", "é", " ", "\r\n", "\r\n", "\r", "\x08",
                    "\x1b[31m", "\x1b[K", "\x1b[A",
                ][..]),
                0..30,
            ),
            pattern in select(&["ab", "^a", "b$", "a[^z]*b", "é"][..]),
        ) {
            let line = format!("{}\r\n", "z".repeat(100));
            let output: Vec<_> = std::iter::repeat_n(&line[..], filler).chain(pieces).collect();
            let regex = RegexBuilder::new(pattern).multi_line(true).crlf(true).build().unwrap();
            let found = RefCell::new(Vec::new());
            let report = |number, line: &[u8]| found.borrow_mut().push((number, line.to_vec()));

            let mut grep = Grep::new(MatchingLines::new(&regex, &report), 200);
            let mut renderer = Renderer::new(String::new(), 200);
            for piece in output {
                grep.feed(piece.as_bytes());
                renderer.feed(piece.as_bytes());
            }
            grep.finish();

            let text = renderer.finish();
            let lines = (1..).zip(text.lines().map(|line| line.as_bytes().to_vec()));
            let expected: Vec<_> = lines.filter(|(_, line)| regex.is_match(line)).collect();
            prop_assert_eq!(found.into_inner(), expected);
        }
    }
}
