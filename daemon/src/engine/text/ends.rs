//! The two ends of a text of any length, and how much of the output each stands for.

use std::collections::VecDeque;
use std::ops::Range;

use super::repeats::Folded;
use super::{first_chars, line_ends};

/// A count of repeats in the text.
#[derive(Debug)]
struct Count {
    /// Where it is, in bytes from the text's start.
    place: Range<u64>,
    /// How much more output it stands for than it takes itself.
    extra: Amount,
}

/// An amount of output.
#[derive(Debug, Clone, Copy, Default)]
pub struct Amount {
    pub line_ends: u64,
    pub bytes: u64,
}

/// One end of the text.
pub struct End<'a> {
    pub text: &'a str,
    pub stands_for: Amount,
}

#[derive(Debug)]
pub struct Ends {
    /// At least this many characters are kept of each end.
    limit: usize,
    /// Empty until the middle is first dropped.
    head: String,
    /// All the text until then, and the latest text afterwards.
    tail: String,
    tail_chars: usize,
    /// Where `tail` starts in the text.
    tail_start: u64,
    head_counts: Vec<Count>,
    tail_counts: VecDeque<Count>,
}

impl Ends {
    pub fn new(limit: usize) -> Self {
        let (head, tail, head_counts, tail_counts) = Default::default();
        Self { limit, head, tail, tail_chars: 0, tail_start: 0, head_counts, tail_counts }
    }

    pub fn push(&mut self, piece: Folded) {
        let text = match piece {
            Folded::Text(text) => text,
            Folded::Count { note, lines, bytes } => {
                let (start, length) = (self.length(), note.len() as u64);
                let extra = Amount { line_ends: lines - 1, bytes: bytes - length };
                self.tail_counts.push_back(Count { place: start..start + length, extra });
                note
            }
        };
        if self.tail_start > 0 && text.len() > 2 * self.limit {
            // A large piece displaces the whole tail, and only its own end is worth copying.
            let end = last_chars(text, self.limit);
            if end.len() < text.len() {
                self.drop_up_to(self.length() + (text.len() - end.len()) as u64);
                (self.tail, self.tail_chars) = (end.into(), self.limit);
                return;
            }
        }
        self.tail.push_str(text);
        self.tail_chars += text.chars().count();
        if self.tail_chars > 2 * self.limit {
            let excess = self.tail.len() - last_chars(&self.tail, self.limit).len();
            self.drop_up_to(self.tail_start + excess as u64);
            self.tail.drain(..excess);
            self.tail_chars = self.limit;
        }
    }

    /// Notes that the tail is to start at `start`. The first time, the head is set aside.
    fn drop_up_to(&mut self, start: u64) {
        let dropped = self.tail_counts.partition_point(|count| count.place.end <= start);
        let dropped = self.tail_counts.drain(..dropped);
        if self.tail_start == 0 {
            self.head = first_chars(&self.tail, self.limit).into();
            self.head_counts.extend(dropped);
        }
        self.tail_start = start;
    }

    fn length(&self) -> u64 {
        self.tail_start + self.tail.len() as u64
    }

    /// The whole text, unless some has been dropped.
    pub fn whole(&self) -> Option<&str> {
        (self.tail_start == 0).then_some(&self.tail)
    }

    /// How many characters the whole text has. Past twice the limit, they are not counted.
    pub fn chars(&self) -> usize {
        self.whole().map_or(usize::MAX, |_| self.tail_chars)
    }

    pub fn has_counts(&self) -> bool {
        !self.head_counts.is_empty() || !self.tail_counts.is_empty()
    }

    /// Removes the white space at the end, and returns how much that was.
    pub fn trim_end(&mut self) -> Amount {
        let space = self.tail.split_off(self.tail.trim_end().len());
        self.tail_chars -= space.chars().count();
        Amount { line_ends: line_ends(&space), bytes: space.len() as u64 }
    }

    /// At most the first `count` characters, up to a line's end if one is near.
    pub fn head(&self, count: usize) -> End<'_> {
        let most = first_chars(self.whole().unwrap_or(&self.head), count);
        let end = most.rfind('\n').map(|at| at + 1).filter(|&end| end > most.len() / 2);
        let text = &most[..end.unwrap_or(most.len())];
        let counts = self.head_counts.iter().chain(&self.tail_counts);
        End::new(text, counts.filter(|count| count.place.end <= text.len() as u64))
    }

    /// At most the last `count` characters, from a line's start if one is near.
    pub fn tail(&self, count: usize) -> End<'_> {
        let most = last_chars(&self.tail, count);
        let skipped = most.find('\n').map(|at| at + 1).filter(|&start| start < most.len() / 2);
        let start = self.length() - (most.len() - skipped.unwrap_or(0)) as u64;
        // A count means nothing without the line above it.
        let orphan = self.tail_counts.iter().find(|count| count.place.contains(&start));
        let start = orphan.map_or(start, |count| count.place.end.min(self.length()));
        let text = &self.tail[(start - self.tail_start) as usize..];
        End::new(text, self.tail_counts.iter().filter(|count| count.place.start > start))
    }

    /// Whether `tail`, which is from [`Ends::tail`], starts a line.
    pub fn starts_a_line(&self, tail: &str) -> bool {
        self.tail[..self.tail.len() - tail.len()].ends_with('\n')
    }
}

impl<'a> End<'a> {
    fn new(text: &'a str, counts: impl Iterator<Item = &'a Count>) -> Self {
        let own = Amount { line_ends: line_ends(text), bytes: text.len() as u64 };
        Self { text, stands_for: counts.fold(own, |sum, count| sum + count.extra) }
    }
}

impl std::ops::Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { line_ends: self.line_ends + other.line_ends, bytes: self.bytes + other.bytes }
    }
}

/// The last `count` characters of `text`.
fn last_chars(text: &str, count: usize) -> &str {
    if let Some(end) = text.get(text.len().saturating_sub(count)..).filter(|end| end.is_ascii()) {
        return end;
    }
    let start = text.char_indices().rev().take(count).last().map_or(text.len(), |(at, _)| at);
    &text[start..]
}
