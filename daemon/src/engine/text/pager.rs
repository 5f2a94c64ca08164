//! Picks lines by number and by pattern.

use std::collections::VecDeque;

use regex::Regex;

use super::pattern::Pattern;
use super::{Cancellation, Gap, Numbering, Sink, line_ends};

/// A sink that finds the number of the last line with anything on it.
#[derive(Debug, Default)]
pub struct LineCount {
    /// The line ends so far.
    pub line_ends: u64,
    /// The last line that is not blank, from 1.
    pub last_line: u64,
    has_uncounted_gap: bool,
}

impl LineCount {
    /// How the lines of command `id` that follow the counted text are numbered.
    pub fn numbering_after(&self, id: u64) -> Numbering {
        match self.has_uncounted_gap {
            true => Numbering::None,
            false => Numbering::Command { id, lines_before: self.line_ends },
        }
    }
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
        // Missing lines count as not blank, so that a page of the last lines tells of them.
        let lines = gap.lines.unwrap_or(0);
        self.last_line = self.line_ends + lines.max(1);
        self.line_ends += lines;
        self.has_uncounted_gap |= gap.lines.is_none();
    }
}

/// A sink that passes chosen lines on to another.
#[derive(Debug)]
pub struct Pager<S> {
    inner: S,
    first: u64,
    remaining: u64,
    grep: Option<Pattern>,
    /// The number of the line that the next text belongs to.
    line: u64,
    /// Whether part of that line has been passed on.
    started: bool,
    /// Whether that line counts against `remaining`, which a line of context does not.
    counts: bool,
    /// How many lines around each match are passed on too, and how many are still due after one.
    context: usize,
    due: usize,
    /// The lines that would come before a match, with their numbers.
    earlier: VecDeque<(u64, String)>,
    cancellation: Cancellation,
}

impl<S: Sink> Pager<S> {
    /// Passes on at most `count` lines from line `first`. With `grep`, it passes only the lines
    /// that match, as `NUMBER:line`.
    pub fn new(inner: S, first: u64, count: u64, grep: Option<Regex>) -> Self {
        let (grep, cancellation) = (grep.map(Pattern::new), Cancellation::default());
        Self {
            inner,
            first,
            remaining: count,
            grep,
            line: 1,
            started: false,
            counts: false,
            context: 0,
            due: 0,
            earlier: VecDeque::new(),
            cancellation,
        }
    }

    /// Also passes on this many lines before and after each match, as `NUMBER-line`.
    pub fn with_context(self, context: usize) -> Self {
        Self { context, ..self }
    }

    /// Makes the pager stop early once `cancellation` is set.
    pub fn stop_on(mut self, cancellation: Cancellation) -> Self {
        self.grep.iter_mut().for_each(|grep| grep.cancellation = cancellation.clone());
        Self { cancellation, ..self }
    }

    /// The sink that the chosen lines went to.
    pub fn into_inner(self) -> S {
        self.inner
    }

    /// Passes on a line or part of one, unless `grep` rejects it.
    fn pass_on(&mut self, piece: &str) {
        let Some(grep) = self.grep.as_mut().filter(|_| !self.started) else {
            self.counts |= !std::mem::replace(&mut self.started, true);
            return self.inner.text(piece);
        };
        let line = piece.strip_suffix('\n').unwrap_or(piece);
        self.counts = self.remaining > 0 && grep.is_match(line);
        if self.counts {
            for (number, line) in self.earlier.drain(..).filter(|(number, _)| *number < self.line) {
                self.inner.text(&format!("{number}-{line}\n"));
            }
            self.due = self.context;
        } else if self.due > 0 {
            self.due -= 1;
        } else {
            return self.keep_for_context(line);
        }
        self.started = true;
        self.inner.text(&format!("{}{}{piece}", self.line, if self.counts { ':' } else { '-' }));
    }

    /// Keeps a line in case a match follows. Of one that comes in pieces it keeps the first.
    fn keep_for_context(&mut self, line: &str) {
        if self.context > 0 && self.earlier.back().is_none_or(|(number, _)| *number < self.line) {
            self.earlier.push_back((self.line, line.into()));
            self.earlier.drain(..self.earlier.len().saturating_sub(self.context));
        }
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
                self.pass_on(piece);
            }
            if piece.ends_with('\n') {
                self.line += 1;
                self.remaining -= u64::from(std::mem::take(&mut self.counts));
                self.started = false;
            }
        }
    }

    fn gap(&mut self, gap: Gap) {
        let next_line = self.line + gap.lines.unwrap_or(0);
        // A gap of unknown length bears on every later page, so it is told wherever the page is.
        if !self.is_satisfied() && (next_line >= self.first || gap.lines.is_none()) {
            let on_page = next_line.saturating_sub(self.line.max(self.first));
            self.inner.gap(Gap { bytes: gap.bytes, lines: gap.lines.map(|_| on_page) });
            if self.grep.is_none() {
                self.remaining = self.remaining.saturating_sub(on_page);
            }
        }
        self.line = next_line;
        (self.started, self.counts, self.due) = (false, false, 0);
        self.earlier.clear();
    }

    fn is_satisfied(&self) -> bool {
        self.remaining == 0 && self.due == 0 && !self.started || self.cancellation.is_set()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::text::CancelOnDrop;

    fn page(first: u64, count: u64, grep: Option<&str>) -> String {
        let grep = grep.map(|pattern| Regex::new(pattern).unwrap());
        let mut pager = Pager::new(String::new(), first, count, grep);
        pager.text("one\ntwo\nthree\n");
        pager.gap(Gap { bytes: 30, lines: Some(6) });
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

    #[test]
    fn context_repeats_no_line_and_does_not_count_as_a_match() {
        let grep = |count| {
            let mut pager =
                Pager::new(String::new(), 1, count, Regex::new("x").ok()).with_context(1);
            pager.text("x\na\nx\nb\nc\nd\nx");
            pager.into_inner()
        };
        assert_eq!(grep(9), "1:x\n2-a\n3:x\n4-b\n6-d\n7:x");
        assert_eq!(grep(1), "1:x\n2-a\n");
    }

    #[test]
    fn a_page_after_a_gap_of_unknown_length_says_so() {
        let mut pager = Pager::new(String::new(), 3, 1, None);
        pager.gap(Gap { bytes: 30, lines: None });
        pager.text("a\nb\nc\nd\n");
        let note = "30 bytes of output were not stored, so later line numbers are unknown";
        assert_eq!(pager.into_inner(), format!("\n[cleat: {note}]\nc\n"));
    }

    #[test]
    fn the_last_line_may_be_in_a_gap() {
        let mut count = LineCount::default();
        count.text("one\n");
        count.gap(Gap { bytes: 30, lines: Some(6) });
        assert_eq!(count.last_line, 7);
    }

    #[test]
    fn a_cancelled_grep_takes_no_more_lines() {
        let caller = CancelOnDrop::default();
        let mut pager =
            Pager::new(String::new(), 1, 9, Regex::new("o").ok()).stop_on(caller.flag());
        pager.text("one\n");
        drop(caller);
        pager.text("two\n");
        assert!(pager.is_satisfied());
        assert_eq!(pager.into_inner(), "1:one\n");
    }
}
