//! Fits any amount of text into a limit: the head, the error-like lines, and the tail. Runs of
//! identical lines are folded first, which may be enough.

use super::ends::{Amount, Ends};
use super::errors::ErrorLines;
use super::repeats::{Folded, Repeats};
use super::{Gap, Sink, line_ends};

/// Room for the line that says what is missing, and the line ends around it.
const NOTE_ROOM: usize = 130;

/// With a limit below `LEAST_FOR_NOTE`, that line only gives a size, and needs `SHORT_NOTE_ROOM`.
const LEAST_FOR_NOTE: usize = 200;
const SHORT_NOTE_ROOM: usize = 40;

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
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Excerpt {
    /// The text.
    pub text: String,
    /// Whether it is only part of the whole.
    pub is_cut: bool,
    /// The lines and bytes of the whole.
    pub totals: (u64, u64),
}

/// A sink that keeps what a reader needs most.
#[derive(Debug)]
pub struct Digest {
    limit: usize,
    trim_start: bool,
    /// Whether the text is for reading, and so may lose white space at its end and be folded.
    is_tidied: bool,
    ends: Ends,
    /// Set once the text has passed the limit.
    overflow: Option<Overflow>,
    /// Leading empty lines, which are dropped but keep their numbers.
    skipped_lines: u64,
    line_ends: u64,
    bytes: u64,
    /// The value of `bytes` just after the latest gap.
    last_gap_end: Option<u64>,
    /// Whether a gap has made it impossible to work out the numbers of the lines that are cut.
    has_lost_count: bool,
}

/// What is done to text that no longer fits.
#[derive(Debug, Default)]
struct Overflow {
    errors: ErrorLines,
    repeats: Repeats,
}

impl Digest {
    /// Keeps at most `limit` characters, without leading newlines and trailing white space.
    pub fn new(limit: usize) -> Self {
        Self { trim_start: true, ..Self::for_page(limit) }
    }

    /// One for stdout and one for stderr.
    pub fn pair(limit: usize) -> [Self; 2] {
        [Self::new(limit), Self::new(limit)]
    }

    /// As [`Digest::new`], but leading empty lines stay, since they were asked for by number.
    pub fn for_page(limit: usize) -> Self {
        Self { is_tidied: true, ..Self::untrimmed(limit) }
    }

    /// As [`Digest::new`], but all white space stays, and so do repeats.
    pub fn untrimmed(limit: usize) -> Self {
        Self {
            limit,
            trim_start: false,
            is_tidied: false,
            ends: Ends::new(limit),
            overflow: None,
            skipped_lines: 0,
            line_ends: 0,
            bytes: 0,
            last_gap_end: None,
            has_lost_count: false,
        }
    }

    /// Whether the text has passed the limit.
    fn overflows(&self) -> bool {
        self.overflow.is_some()
    }

    /// About how many characters the text would take if it were only folded.
    pub fn length(&self) -> usize {
        self.ends.chars()
    }

    /// Lowers the limit. No more text may follow.
    pub fn shrink(&mut self, limit: usize) {
        self.limit = limit.min(self.limit);
        if !self.overflows() && self.length() > self.limit {
            self.start_overflow("");
        }
    }

    /// Goes through the text so far once more, and then `more`, as text that does not fit.
    fn start_overflow(&mut self, more: &str) {
        let earlier = std::mem::replace(&mut self.ends, Ends::new(self.limit));
        let earlier = earlier.whole().unwrap_or_default();
        self.overflow = Some(Overflow::default());
        self.keep(earlier, self.skipped_lines);
        self.keep(more, self.skipped_lines + line_ends(earlier));
    }

    /// Takes `text`, which follows `lines_before` whole lines.
    fn keep(&mut self, text: &str, lines_before: u64) {
        let Some(Overflow { errors, repeats }) = &mut self.overflow else {
            return match self.length() + text.chars().count() > self.limit {
                true => self.start_overflow(text),
                false => self.ends.push(Folded::Text(text)),
            };
        };
        errors.scan(text, lines_before);
        match self.is_tidied {
            true => repeats.feed(text, |piece| self.ends.push(piece)),
            false => self.ends.push(Folded::Text(text)),
        }
    }

    /// Ends the text, and returns how much white space was dropped from its end.
    fn close(&mut self) -> Amount {
        let mut blank = Amount::default();
        if let Some(Overflow { repeats, .. }) = &mut self.overflow {
            (blank.line_ends, blank.bytes) = repeats.drop_blank_run();
            repeats.flush(|piece| self.ends.push(piece));
        }
        if self.is_tidied { blank + self.ends.trim_end() } else { blank }
    }

    /// The text, with a line that says what is missing and how to read it.
    pub fn finish(mut self, numbering: Numbering) -> Excerpt {
        let trimmed = self.close();
        let last_line = self.line_ends.saturating_sub(trimmed.line_ends) + 1;
        let totals = (if self.bytes == 0 { 0 } else { last_line }, self.bytes);
        match self.ends.whole().filter(|_| self.length() <= self.limit) {
            Some(text) => {
                let is_cut = self.last_gap_end.is_some() || self.ends.has_counts();
                Excerpt { text: text.into(), is_cut, totals }
            }
            None => {
                let bytes = self.bytes.saturating_sub(self.skipped_lines + trimmed.bytes);
                Excerpt { text: self.cut(numbering, last_line, bytes), is_cut: true, totals }
            }
        }
    }

    /// The two ends and the error-like lines of a text of `bytes`, which ends in `last_line`.
    fn cut(&self, numbering: Numbering, last_line: u64, bytes: u64) -> String {
        let has_long_note = self.limit >= LEAST_FOR_NOTE;
        let room =
            self.limit.saturating_sub(if has_long_note { NOTE_ROOM } else { SHORT_NOTE_ROOM });
        let head = self.ends.head(room / 3);
        let rest = room - head.text.chars().count();
        let from = self.skipped_lines + head.stands_for.line_ends + 1;

        // The tail is numbered from its end, which a gap's note within it would throw off.
        let most_tail = self.ends.tail(rest).stands_for.bytes;
        let tail_has_gap = self.last_gap_end.is_some_and(|end| self.bytes - end <= most_tail);
        let numbering =
            if self.has_lost_count || tail_has_gap { Numbering::None } else { numbering };
        let found = match (numbering, &self.overflow) {
            (Numbering::Command { lines_before, .. }, Some(Overflow { errors, .. })) => {
                let shortest_tail = self.ends.tail(rest - room / 3).stands_for;
                let end = last_line.saturating_sub(shortest_tail.line_ends);
                errors.select(from..end, room / 3, lines_before)
            }
            _ => Vec::new(),
        };
        let found_chars: usize = found.iter().map(|(_, line)| line.chars().count()).sum();
        let tail = self.ends.tail(rest - found_chars);
        let before_tail = tail.stands_for.line_ends + u64::from(self.ends.starts_a_line(tail.text));
        let to = last_line.saturating_sub(before_tail).max(from);
        let missing = bytes.saturating_sub(head.stands_for.bytes + tail.stands_for.bytes);

        let mut text = head.text.to_owned();
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += &match numbering {
            _ if !has_long_note => format!("[cleat: cut {missing} bytes]\n"),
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
        text.extend(found.into_iter().filter(|(line, _)| *line <= to).map(|(_, line)| line));
        text + tail.text
    }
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
        self.keep(text, self.line_ends);
        self.line_ends += line_ends(text);
    }

    fn gap(&mut self, gap: Gap) {
        let (line_ends, bytes) = (self.line_ends, self.bytes);
        // The head is numbered by counting its lines, and those of the note would be among them.
        self.has_lost_count |= self.length() <= self.limit || gap.lines.is_none();
        self.text(&format!("\n{}\n", gap.note()));
        self.line_ends = line_ends + gap.lines.unwrap_or(0);
        self.bytes = bytes + gap.bytes;
        self.last_gap_end = Some(self.bytes);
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
        assert_eq!(excerpt, Excerpt { text: format!("  {line}"), is_cut: false, totals: (3, 403) });
    }

    #[test]
    fn the_note_names_exactly_the_missing_lines() {
        let Excerpt { text, totals, .. } = digest(200, &numbers(1..=1000));
        let note =
            "[cleat: cut 3823 bytes, lines 11-988. See read_output command_id=3 from_line=11]";
        assert_eq!(text, format!("{}{note}\n{}", numbers(1..=10), numbers(989..=1000).trim_end()));
        assert_eq!(totals, (1000, 3893));
    }

    #[test]
    fn repeats_are_folded_only_if_the_text_does_not_fit() {
        let text = "again\n".repeat(100) + "middle\n" + &"more\n".repeat(3) + &"\n".repeat(90);
        assert_eq!(digest(1000, &text).text, text.trim_end());
        let folded = "again\n[cleat: the line above came 100 times]\nmiddle\nmore\nmore\nmore";
        assert_eq!(
            digest(200, &text),
            Excerpt { text: folded.into(), is_cut: true, totals: (104, 712) }
        );
    }

    /// `text` with each count replaced by the lines that it stands for.
    fn unfold(text: &str) -> Vec<&str> {
        let mut lines = Vec::new();
        for line in text.lines() {
            let count = line.strip_prefix("[cleat: the line above came ");
            match count.and_then(|rest| rest.strip_suffix(" times]")) {
                Some(count) => {
                    lines.extend(vec![lines[lines.len() - 1]; count.parse::<usize>().unwrap() - 1])
                }
                None => lines.push(line),
            }
        }
        lines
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
        fn the_note_names_the_missing_lines_among_repeats(
            runs in prop::collection::vec(prop::sample::select(vec![1, 1, 1, 2, 40, 900]), 1..400),
            limit in 600..1500usize,
            share in 50..=100usize,
        ) {
            let run = |(number, count): (usize, &usize)| format!("{number}\n").repeat(*count);
            let text: String = runs.iter().enumerate().map(run).collect();
            let mut digest = Digest::new(limit);
            text.split_inclusive('\n').for_each(|line| digest.text(line));
            digest.shrink(limit * share / 100);
            let excerpt = digest.finish(Numbering::Command { id: 3, lines_before: 0 }).text;
            prop_assert!(excerpt.len() <= limit * share / 100);

            let (all, mut shown): (Vec<_>, _) = (text.lines().collect(), unfold(&excerpt));
            if let Some(at) = shown.iter().position(|line| line.starts_with("[cleat: cut")) {
                let words = shown[at].split(|c: char| !c.is_ascii_digit());
                let numbers: Vec<usize> = words.filter_map(|word| word.parse().ok()).collect();
                let missing = &all[numbers[1] - 1..numbers[2]];
                let bytes: usize = missing.iter().map(|line| line.len() + 1).sum();
                prop_assert_eq!(numbers[0], bytes);
                shown.splice(at..=at, missing.iter().copied());
            }
            prop_assert_eq!(shown, all);
        }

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
            if !excerpt.is_cut {
                prop_assert_eq!(excerpt.text, text.trim_start_matches('\n').trim_end());
            }
        }
    }
}
