//! Looks for a pattern in text that arrives in pieces.
//!
//! Only lines that are new or have been redrawn are searched. A pattern that can span lines also
//! needs what comes before them, so for that the whole window is searched, which is bounded.

use regex::Regex;

use super::pattern::Pattern;
use super::{Cancellation, Renderer, Sink};
use crate::saved::v2 as saved;

/// A match may start at least this far before the text that can still be redrawn.
const OVERLAP: usize = 16 << 10;

/// How much of the line before a match's end a [`Bookmark`] holds.
const BOOKMARK_LENGTH: usize = 256;

/// Where a match ended: after `text`, which starts at `offset`. If a redraw has changed that text,
/// all of it is new.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bookmark {
    offset: u64,
    text: String,
}

impl Bookmark {
    /// The bookmark for a checkpoint.
    pub(crate) fn save(&self) -> saved::Bookmark<'_> {
        saved::Bookmark { offset: self.offset, text: self.text.as_str().into() }
    }

    pub(crate) fn restore(saved: saved::Bookmark) -> Self {
        Self { offset: saved.offset, text: saved.text.into() }
    }
}

/// A sink that finds the first match that starts after a [`Bookmark`].
#[derive(Debug)]
pub struct Matcher {
    pattern: Pattern,
    from: Bookmark,
    /// The text as it was last searched, and the offset at which it starts.
    window: String,
    offset: u64,
    /// How much of `window` is final. The renderer can still redraw the rest.
    final_length: usize,
    found: Option<Bookmark>,
}

/// How many bytes two texts have in common at their start.
fn common_length(a: &[u8], b: &[u8]) -> usize {
    const BLOCK: usize = 64;
    let blocks = a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK)).take_while(|(a, b)| a == b);
    let start = blocks.count() * BLOCK;
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}

impl Matcher {
    /// A matcher that ignores the text before `from`.
    pub fn new(pattern: Regex, from: Bookmark) -> Self {
        let (pattern, window) = (Pattern::new(pattern), String::new());
        Self { pattern, from, window, offset: 0, final_length: 0, found: None }
    }

    /// Makes the matcher give up once `cancellation` is set.
    pub fn stop_on(mut self, cancellation: Cancellation) -> Self {
        self.pattern.cancellation = cancellation;
        self
    }

    /// Where the match ends, counting the lines that `renderer` could still redraw.
    pub fn find(renderer: &mut Renderer<Self>) -> Option<Bookmark> {
        let (matcher, pending) = renderer.sink_and_pending();
        if pending.is_empty() || matcher.window[matcher.final_length..] != *pending {
            matcher.search(pending);
        }
        matcher.found.clone()
    }

    /// Puts `latest` after the final text, and searches what that changes.
    fn search(&mut self, latest: &str) {
        let earlier = &self.window.as_bytes()[self.final_length..];
        let unchanged = self.final_length + common_length(earlier, latest.as_bytes());
        self.window.truncate(self.final_length);
        self.window.push_str(latest);
        let Some(start) = self.bookmark_end().filter(|_| !self.is_satisfied()) else { return };
        let start = match memchr::memrchr(b'\n', &self.window.as_bytes()[..unchanged]) {
            Some(line_end) if !self.pattern.can_span_lines() => start.max(line_end + 1),
            _ => start,
        };
        self.found = self.pattern.find_end(&self.window, start).map(|end| {
            let before = &self.window[..end];
            let line = before.rfind('\n').map_or(0, |at| at + 1);
            let start = line.max(before.floor_char_boundary(end.saturating_sub(BOOKMARK_LENGTH)));
            Bookmark { offset: self.offset + start as u64, text: before[start..].into() }
        });
    }

    /// Where in the window a new match may start, unless the text has not reached the bookmark.
    fn bookmark_end(&self) -> Option<usize> {
        let start = usize::try_from(self.from.offset.saturating_sub(self.offset)).ok();
        let start = self.window.floor_char_boundary(start.filter(|at| *at <= self.window.len())?);
        let (rest, seen) = (&self.window[start..], self.from.text.as_str());
        // A long line comes in pieces, so this may be only the start of what was seen.
        let is_unchanged =
            self.from.offset >= self.offset && (rest.starts_with(seen) || seen.starts_with(rest));
        Some(if is_unchanged { start + seen.len().min(rest.len()) } else { start })
    }
}

impl Sink for Matcher {
    fn text(&mut self, text: &str) {
        if !self.window[self.final_length..].starts_with(text) {
            self.search(text);
        }
        self.final_length += text.len();
        let excess = self.window.floor_char_boundary(self.final_length.saturating_sub(OVERLAP));
        // `^` must not match in the middle of a line.
        let excess = self.window[..excess]
            .rfind('\n')
            .filter(|at| excess - at < OVERLAP)
            .map_or(excess, |at| at + 1);
        self.window.drain(..excess);
        self.final_length -= excess;
        self.offset += excess as u64;
    }

    fn is_satisfied(&self) -> bool {
        self.found.is_some() || self.pattern.cancellation.is_set()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where a match ends after each chunk, for a client that goes on from its last match.
    fn find(chunks: &[&str]) -> Vec<Option<u64>> {
        let (mut output, mut from) = (String::new(), Bookmark::default());
        let step = |chunk: &&str| {
            output += chunk;
            let mut renderer =
                Renderer::new(Matcher::new(Regex::new("ready on").unwrap(), from.clone()), 80);
            renderer.feed(output.as_bytes());
            from = Matcher::find(&mut renderer)?;
            Some(from.offset + from.text.len() as u64)
        };
        chunks.iter().map(step).collect()
    }

    #[test]
    fn a_match_spans_chunks_and_colours_on_an_unfinished_line() {
        assert_eq!(find(&["rea", "dy\x1b[1m on"]), [None, Some(8)]);
    }

    #[test]
    fn each_match_is_found_once() {
        assert_eq!(
            find(&["ready on\r\nready on ready on\r\n", "", "", ""]),
            [Some(8), Some(17), Some(26), None]
        );
    }

    #[test]
    fn a_line_that_is_redrawn_after_a_match_is_new() {
        assert_eq!(find(&["not ready on 1", "\r\x1b[Kready on 2"]), [Some(12), Some(8)]);
    }

    /// The number of the first chunk after which one wait finds `pattern`.
    fn first_match<'a>(pattern: &str, chunks: impl IntoIterator<Item = &'a str>) -> Option<usize> {
        let pattern = regex::RegexBuilder::new(pattern).multi_line(true).build().unwrap();
        let mut renderer = Renderer::new(Matcher::new(pattern, Bookmark::default()), 80);
        chunks.into_iter().position(|chunk| {
            renderer.feed(chunk.as_bytes());
            Matcher::find(&mut renderer).is_some()
        })
    }

    #[test]
    fn one_wait_sees_redraws_of_earlier_lines_and_matches_across_lines() {
        let redrawn = ["a: busy\r\nb: busy\r\n", "", "\x1b[2Aa: done\r\n\r\n"];
        assert_eq!(first_match("^a: done$", redrawn), Some(2));
        assert_eq!(first_match("^a: b$", ["a: busy\r\nb", "\x1b[A\x1b[5G\x1b[K"]), Some(1));
        assert_eq!(first_match(r"one\s+two\s+three", ["one\r\n", "two\r\n", "three"]), Some(2));
    }

    /// If each line had the 100 KB before it searched again, the test would take many minutes.
    #[test]
    fn a_slow_pattern_searches_each_line_once() {
        let line = "größe ".repeat(8) + "\r\n";
        let chunks = std::iter::repeat_n(line.as_str(), 4000).chain(["a b c d e 1"]);
        assert_eq!(first_match(r"(?:\b\w+\b ){5}\b\d", chunks), Some(4000));
    }

    #[test]
    fn a_match_far_back_in_one_chunk_is_found() {
        assert_eq!(find(&[&format!("ready on{}", "\r\nfiller".repeat(100_000))]), [Some(8)]);
    }
}
