//! Fits any amount of text into a limit: the head, the error-like lines, and the tail.

use super::errors::ErrorLines;
use super::{Gap, Sink, first_chars, line_ends};

/// Room for the line that says what is missing, and the line ends around it.
const NOTE_ROOM: usize = 130;

/// How the lines of a digest are found again in stored output.
#[derive(Debug, Clone, Copy)]
pub enum Numbering {
    /// They are lines of one command, after `lines_before` others.
    Command {
        /// The command.
        id: u64,
        /// Its lines that come before the text.
        lines_before: u64,
    },
    /// They are not consecutive lines of one command.
    None,
}

/// Text within a limit.
#[derive(Debug, PartialEq, Eq)]
pub struct Excerpt {
    /// The text.
    pub text: String,
    /// The lines and bytes of the whole, if the text is only part of it.
    pub cut_from: Option<(u64, u64)>,
}

/// A sink that keeps what a reader needs most.
#[derive(Debug)]
pub struct Digest {
    limit: usize,
    trim_start: bool,
    trim_end: bool,
    /// Set once the text has passed the limit.
    overflow: Option<Overflow>,
    /// All the text until then, and the latest text afterwards.
    tail: String,
    tail_chars: usize,
    /// Leading empty lines, which are dropped but keep their numbers.
    skipped_lines: u64,
    line_ends: u64,
    bytes: u64,
    /// The value of `bytes` just after the latest gap.
    last_gap_end: Option<u64>,
    /// Whether a gap has made it impossible to work out the numbers of the lines that are cut.
    has_lost_count: bool,
}

/// What is kept besides the tail, once the text no longer fits.
#[derive(Debug)]
struct Overflow {
    head: String,
    errors: ErrorLines,
    /// Bytes that have left the tail or were never stored.
    dropped: u64,
}

impl Digest {
    /// Keeps at most `limit` characters, without leading newlines and trailing white space.
    pub fn new(limit: usize) -> Self {
        Self { trim_start: true, ..Self::for_page(limit) }
    }

    /// As [`Digest::new`], but leading empty lines stay, since they were asked for by number.
    pub fn for_page(limit: usize) -> Self {
        Self { trim_end: true, ..Self::untrimmed(limit) }
    }

    /// As [`Digest::new`], but all white space stays.
    pub fn untrimmed(limit: usize) -> Self {
        Self {
            limit,
            trim_start: false,
            trim_end: false,
            overflow: None,
            tail: String::new(),
            tail_chars: 0,
            skipped_lines: 0,
            line_ends: 0,
            bytes: 0,
            last_gap_end: None,
            has_lost_count: false,
        }
    }

    /// Whether the text has passed the limit.
    pub fn overflows(&self) -> bool {
        self.overflow.is_some()
    }

    /// The characters that are left for text, beside the note.
    fn room(&self) -> usize {
        self.limit.saturating_sub(NOTE_ROOM)
    }

    /// Sets the head aside, ending at a line's end if one is near.
    fn split_head(&mut self) {
        let most = first_chars(&self.tail, self.room() / 3);
        let length = most.rfind('\n').map(|at| at + 1).filter(|&end| end > most.len() / 2);
        let head: String = self.tail.drain(..length.unwrap_or(most.len())).collect();
        self.tail_chars -= head.chars().count();
        let mut errors = ErrorLines::default();
        errors.scan(&self.tail, self.skipped_lines + line_ends(&head));
        self.overflow = Some(Overflow { head, errors, dropped: 0 });
    }

    /// The text, with a line that says what is missing and how to read it.
    pub fn finish(mut self, numbering: Numbering) -> Excerpt {
        let room = self.room();
        let kept = if self.trim_end { self.tail.trim_end().len() } else { self.tail.len() };
        let last_line = self.line_ends - line_ends(&self.tail[kept..]) + 1;
        self.tail.truncate(kept);
        let totals = (last_line, self.bytes);
        let Some(Overflow { head, errors, dropped }) = self.overflow else {
            return Excerpt { text: self.tail, cut_from: self.last_gap_end.map(|_| totals) };
        };
        let head_chars = head.chars().count();
        if dropped == 0 && head_chars + self.tail.chars().count() <= self.limit {
            let mut text = head + &self.tail;
            text.truncate(if self.trim_end { text.trim_end().len() } else { text.len() });
            return Excerpt { text, cut_from: self.last_gap_end.map(|_| totals) };
        }

        // The tail is numbered from its end, which a gap's note within it would throw off.
        let most_tail = last_chars(&self.tail, room - head_chars).len() as u64;
        let tail_has_gap = self.last_gap_end.is_some_and(|end| self.bytes - end < most_tail);
        let numbering =
            if self.has_lost_count || tail_has_gap { Numbering::None } else { numbering };
        let offset = match numbering {
            Numbering::Command { lines_before, .. } => Some(lines_before),
            Numbering::None => None,
        };
        let first_line_of = |tail: &str| last_line.saturating_sub(line_ends(tail));
        let shortest_tail = last_lines(&self.tail, room - head_chars - room / 3);
        let found =
            offset.map(|offset| errors.select(first_line_of(shortest_tail), room / 3, offset));
        let found_chars =
            found.iter().flatten().map(|(_, line)| line.chars().count()).sum::<usize>();
        let tail = last_lines(&self.tail, room - head_chars - found_chars);

        let missing = dropped + (self.tail.len() - tail.len()) as u64;
        let mut text = head;
        let from = self.skipped_lines + line_ends(&text) + 1;
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        let starts_a_line = self.tail[..self.tail.len() - tail.len()].ends_with('\n');
        let to = (first_line_of(tail) - u64::from(starts_a_line)).max(from);
        text += &match numbering {
            Numbering::Command { id, lines_before } => {
                let (from, to) = (from + lines_before, to + lines_before);
                format!(
                    "[cleat: cut {missing} bytes, lines {from}-{to}. See read_output \
                     command_id={id} from_line={from}]\n"
                )
            }
            Numbering::None => {
                format!(
                    "[cleat: cut {missing} bytes. Raise max_chars, or narrow read_output with \
                     from_line, lines or grep]\n"
                )
            }
        };
        text.extend(
            found.into_iter().flatten().filter(|(line, _)| *line <= to).map(|(_, line)| line),
        );
        text += tail;
        Excerpt { text, cut_from: Some(totals) }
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

/// At most the last `count` characters of `text`, from a line's start if one is near.
fn last_lines(text: &str, count: usize) -> &str {
    let most = last_chars(text, count);
    let start = most.find('\n').map(|at| at + 1).filter(|&start| start < most.len() / 2);
    &most[start.unwrap_or(0)..]
}

impl Sink for Digest {
    fn text(&mut self, mut text: &str) {
        self.bytes += text.len() as u64;
        if self.trim_start {
            let rest = text.trim_start_matches('\n');
            self.skipped_lines += (text.len() - rest.len()) as u64;
            self.line_ends = self.skipped_lines;
            self.trim_start = rest.is_empty();
            text = rest;
        }
        if let Some(overflow) = &mut self.overflow {
            overflow.errors.scan(text, self.line_ends);
        }
        self.line_ends += line_ends(text);
        if let Some(overflow) = &mut self.overflow
            && text.len() > 2 * self.limit
        {
            // A large piece displaces the whole tail, and only its own end is worth copying.
            let end = last_chars(text, self.limit);
            if end.len() < text.len() {
                overflow.dropped += (self.tail.len() + text.len() - end.len()) as u64;
                (text, self.tail_chars) = (end, 0);
                self.tail.clear();
            }
        }
        self.tail.push_str(text);
        self.tail_chars += text.chars().count();
        if self.overflow.is_none() && self.tail_chars > self.limit {
            self.split_head();
        }
        if let Some(overflow) = &mut self.overflow
            && self.tail_chars > 2 * self.limit
        {
            let excess = self.tail.len() - last_chars(&self.tail, self.limit).len();
            self.tail.drain(..excess);
            self.tail_chars = self.limit;
            overflow.dropped += excess as u64;
        }
    }

    fn gap(&mut self, gap: Gap) {
        let (line_ends, bytes) = (self.line_ends, self.bytes);
        // The head is numbered by counting its lines, and those of the note would be among them.
        self.has_lost_count |= self.overflow.is_none() || gap.lines.is_none();
        self.text(&format!("\n{}\n", gap.note()));
        self.line_ends = line_ends + gap.lines.unwrap_or(0);
        self.bytes = bytes + gap.bytes;
        // The note's own line ends may still be in the tail, which is numbered from its end.
        self.line_ends = self.line_ends.max(super::line_ends(&self.tail));
        self.last_gap_end = Some(self.bytes);
        if let Some(overflow) = &mut self.overflow {
            overflow.dropped += gap.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn digest(limit: usize, text: &str) -> Excerpt {
        let mut digest = Digest::new(limit);
        text.split_inclusive('\n').for_each(|line| digest.text(line));
        digest.finish(Numbering::Command { id: 3, lines_before: 0 })
    }

    fn numbers(range: std::ops::RangeInclusive<u32>) -> String {
        range.map(|number| format!("{number}\n")).collect()
    }

    #[test]
    fn text_that_fits_is_only_trimmed() {
        let line = "é".repeat(198);
        let excerpt = digest(200, &format!("\n\n  {line} \n\n"));
        assert_eq!(excerpt, Excerpt { text: format!("  {line}"), cut_from: None });
    }

    #[test]
    fn the_note_names_exactly_the_missing_lines() {
        let Excerpt { text, cut_from } = digest(200, &numbers(1..=1000));
        let note =
            "[cleat: cut 3823 bytes, lines 11-988. See read_output command_id=3 from_line=11]";
        assert_eq!(text, format!("{}{note}\n{}", numbers(1..=10), numbers(989..=1000).trim_end()));
        assert_eq!(cut_from, Some((1000, 3893)));
    }

    #[test]
    fn a_buried_error_keeps_its_line_number() {
        let output = numbers(1..=5000) + "a.c:7: error: no such field\n" + &numbers(1..=5000);
        assert!(digest(1000, &output).text.contains("\n5001:a.c:7: error: no such field\n"));
    }

    #[test]
    fn the_note_gives_line_numbers_after_a_gap_only_if_they_are_right() {
        let note = |before: u32, line_ends, after: u32| {
            let mut digest = Digest::new(400);
            digest.text(&numbers(1..=before));
            digest.gap(Gap { bytes: 5000, lines: line_ends });
            digest.text(&numbers(before + 1001..=before + 1000 + after));
            let text = digest.finish(Numbering::Command { id: 3, lines_before: 0 }).text;
            text.lines().find(|line| line.starts_with("[cleat: cut")).unwrap().to_owned()
        };
        assert!(note(1000, Some(1000), 1000).contains("lines 34-2964."));
        for unnumbered in
            [note(1000, None, 1000), note(2, Some(1000), 1000), note(1000, Some(1000), 2)]
        {
            assert!(!unnumbered.contains("from_line="), "{unnumbered}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn the_limit_always_holds(
            parts in prop::collection::vec((
                prop::sample::select(vec!["界", "x", "\n", " ", "error: no\n", "ok\n"]),
                1..400usize,
            ), 0..12),
            limit in 200..900usize,
        ) {
            let text: String = parts.iter().map(|(part, count)| part.repeat(*count)).collect();
            let excerpt = digest(limit, &text);
            prop_assert!(excerpt.text.chars().count() <= limit);
            if excerpt.cut_from.is_none() {
                prop_assert_eq!(excerpt.text, text.trim_start_matches('\n').trim_end());
            }
        }
    }
}
