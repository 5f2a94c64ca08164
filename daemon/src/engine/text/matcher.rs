//! Looks for a pattern in text that arrives in pieces.

use regex::Regex;

use super::{Renderer, Sink};

/// A match may start this far before the piece in which it ends.
const OVERLAP: usize = 16 << 10;

/// A sink that finds the first match that starts at or after a given offset in the text.
#[derive(Debug)]
pub struct Matcher {
    pattern: Regex,
    from: u64,
    /// The latest text, and the offset at which it starts.
    window: String,
    offset: u64,
    found: Option<u64>,
}

impl Matcher {
    /// A matcher that ignores the first `from` bytes.
    pub fn new(pattern: Regex, from: u64) -> Self {
        Self { pattern, from, window: String::new(), offset: 0, found: None }
    }

    /// Where the match ends, counting the lines that `renderer` could still redraw.
    pub fn find(renderer: &mut Renderer<Self>) -> Option<u64> {
        let (matcher, pending) = renderer.sink_and_pending();
        let length = matcher.window.len();
        matcher.window.push_str(pending);
        matcher.search();
        matcher.window.truncate(length);
        matcher.found
    }

    fn search(&mut self) {
        let start = usize::try_from(self.from.saturating_sub(self.offset)).unwrap_or(usize::MAX);
        if self.found.is_none() && start <= self.window.len() {
            let found = self.pattern.find_at(&self.window, self.window.floor_char_boundary(start));
            self.found = found.map(|found| self.offset + found.end() as u64);
        }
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
        self.found.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(from: u64, chunks: &[&str]) -> Vec<Option<u64>> {
        let mut renderer = Renderer::new(Matcher::new(Regex::new("ready on").unwrap(), from), 80);
        let step = |chunk: &&str| {
            renderer.feed(chunk.as_bytes());
            Matcher::find(&mut renderer)
        };
        chunks.iter().map(step).collect()
    }

    #[test]
    fn a_match_spans_chunks_and_colours_on_an_unfinished_line() {
        assert_eq!(find(0, &["rea", "dy\x1b[1m on"]), [None, Some(8)]);
    }

    #[test]
    fn each_match_is_found_once() {
        let output = ["ready on\r\nready on\r\n"];
        assert_eq!([0, 8, 17].map(|from| find(from, &output)[0]), [Some(8), Some(17), None]);
    }

    #[test]
    fn a_match_far_back_in_one_chunk_is_found() {
        assert_eq!(find(0, &[&format!("ready on{}", "\r\nfiller".repeat(100_000))]), [Some(8)]);
    }
}
