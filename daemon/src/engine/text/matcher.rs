//! Looks for a pattern in text that arrives in pieces.

use regex::Regex;

use super::{Cancellation, Renderer, Sink};
use crate::saved::v2 as saved;

/// A match may start this far before the piece in which it ends.
const OVERLAP: usize = 16 << 10;

/// How much of the line before a match's end is remembered.
const REMEMBERED: usize = 256;

/// Where a match ended: after `text`, which starts at `offset`. If a redraw has changed that text,
/// all of it is new.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bookmark {
    offset: u64,
    text: String,
}

/// A sink that finds the first match that starts after a [`Bookmark`].
#[derive(Debug)]
pub struct Matcher {
    pattern: Regex,
    from: Bookmark,
    /// The latest text, and the offset at which it starts.
    window: String,
    offset: u64,
    found: Option<Bookmark>,
    cancellation: Cancellation,
}

impl Matcher {
    /// A matcher that ignores the text before `from`.
    pub fn new(pattern: Regex, from: Bookmark) -> Self {
        let cancellation = Cancellation::default();
        Self { pattern, from, window: String::new(), offset: 0, found: None, cancellation }
    }

    /// Makes the matcher give up once `cancellation` is set.
    pub fn stop_on(self, cancellation: Cancellation) -> Self {
        Self { cancellation, ..self }
    }

    /// Where the match ends, counting the lines that `renderer` could still redraw.
    pub fn find(renderer: &mut Renderer<Self>) -> Option<Bookmark> {
        let (matcher, pending) = renderer.sink_and_pending();
        let length = matcher.window.len();
        matcher.window.push_str(pending);
        matcher.search();
        matcher.window.truncate(length);
        matcher.found.clone()
    }

    fn search(&mut self) {
        let start =
            usize::try_from(self.from.offset.saturating_sub(self.offset)).unwrap_or(usize::MAX);
        if self.is_satisfied() || start > self.window.len() {
            return;
        }
        let (start, seen) = (self.window.floor_char_boundary(start), self.from.text.as_str());
        let rest = &self.window[start..];
        // A long line comes in pieces, so this may be only the start of what was seen.
        let is_unchanged =
            self.from.offset >= self.offset && (rest.starts_with(seen) || seen.starts_with(rest));
        let start = if is_unchanged { start + seen.len().min(rest.len()) } else { start };
        self.found = self.pattern.find_at(&self.window, start).map(|found| {
            let before = &self.window[..found.end()];
            let line = before.rfind('\n').map_or(0, |at| at + 1);
            let start =
                line.max(before.floor_char_boundary(before.len().saturating_sub(REMEMBERED)));
            Bookmark { offset: self.offset + start as u64, text: before[start..].into() }
        });
    }
}

impl Sink for Matcher {
    fn text(&mut self, text: &str) {
        self.window.push_str(text);
        self.search();
        let excess = self.window.floor_char_boundary(self.window.len().saturating_sub(OVERLAP));
        // `^` must not match in the middle of a line.
        let excess = self.window[..excess]
            .rfind('\n')
            .filter(|at| excess - at < OVERLAP)
            .map_or(excess, |at| at + 1);
        self.window.drain(..excess);
        self.offset += excess as u64;
    }

    fn is_satisfied(&self) -> bool {
        self.found.is_some() || self.cancellation.is_set()
    }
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

    #[test]
    fn a_match_far_back_in_one_chunk_is_found() {
        assert_eq!(find(&[&format!("ready on{}", "\r\nfiller".repeat(100_000))]), [Some(8)]);
    }
}
