//! Picks lines by number and by pattern.

use regex::Regex;

use super::{Gap, Sink, line_ends};

/// A sink that finds the number of the last line with anything on it.
#[derive(Debug, Default)]
pub struct LineCount {
    /// The line ends so far.
    pub line_ends: u64,
    /// The last line that is not blank, from 1.
    pub last_line: u64,
}

impl Sink for LineCount {
    fn text(&mut self, text: &str) {
        let visible = text.trim_end();
        if !visible.is_empty() {
            self.last_line = self.line_ends + line_ends(visible) + 1;
        }
        self.line_ends += line_ends(text);
    }

    fn gap(&mut self, gap: Gap) {
        self.line_ends += gap.lines;
    }
}

/// A sink that passes chosen lines on to another.
#[derive(Debug)]
pub struct Pager<S> {
    inner: S,
    first: u64,
    remaining: u64,
    grep: Option<Regex>,
    /// The number of the line that the next text belongs to.
    line: u64,
    /// Whether part of that line has been passed on.
    started: bool,
}

impl<S: Sink> Pager<S> {
    /// Passes on at most `count` lines from line `first`. With `grep`, it passes only the lines
    /// that match, as `NUMBER:line`.
    pub fn new(inner: S, first: u64, count: u64, grep: Option<Regex>) -> Self {
        Self { inner, first, remaining: count, grep, line: 1, started: false }
    }

    /// The other sink.
    pub fn into_inner(self) -> S {
        self.inner
    }

    fn offer(&mut self, piece: &str) {
        match &self.grep {
            Some(grep) if !self.started => {
                if !grep.is_match(piece.strip_suffix('\n').unwrap_or(piece)) {
                    return;
                }
                self.inner.text(&format!("{}:{piece}", self.line));
            }
            _ => self.inner.text(piece),
        }
        self.started = true;
    }
}

impl<S: Sink> Sink for Pager<S> {
    fn text(&mut self, text: &str) {
        let ends = line_ends(text);
        if self.line + ends < self.first {
            self.line += ends;
            return;
        }
        for piece in text.split_inclusive('\n') {
            if self.is_satisfied() {
                return;
            }
            if self.line >= self.first {
                self.offer(piece);
            }
            if piece.ends_with('\n') {
                self.line += 1;
                self.remaining -= u64::from(std::mem::take(&mut self.started));
            }
        }
    }

    fn gap(&mut self, gap: Gap) {
        if !self.is_satisfied() && self.line + gap.lines >= self.first {
            self.inner.gap(gap);
            if self.grep.is_none() {
                let wanted = (self.line + gap.lines).saturating_sub(self.line.max(self.first));
                self.remaining = self.remaining.saturating_sub(wanted);
            }
        }
        self.line += gap.lines;
        self.started = false;
    }

    fn is_satisfied(&self) -> bool {
        self.remaining == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(first: u64, count: u64, grep: Option<&str>) -> String {
        let grep = grep.map(|pattern| Regex::new(pattern).unwrap());
        let mut pager = Pager::new(String::new(), first, count, grep);
        pager.text("one\ntwo\nthree\n");
        pager.gap(Gap { bytes: 30, lines: 6 });
        pager.text("ten\neleven");
        pager.into_inner()
    }

    #[test]
    fn lines_keep_their_numbers_after_a_gap() {
        assert_eq!(page(2, 2, None), "two\nthree\n");
        assert_eq!(page(11, 5, None), "eleven");
        let note = "[cleat: 30 bytes of output were not stored]";
        assert_eq!(page(5, 1, None), format!("\n{note}\n"));
        assert_eq!(page(3, 9, Some("^t")), format!("3:three\n\n{note}\n10:ten\n"));
    }
}
