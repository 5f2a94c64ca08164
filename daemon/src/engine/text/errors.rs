//! Picks the lines that most likely say why a command failed, from output that is being cut.
//!
//! Builds and test runs are full of harmless uses of "error": file names, flags, passing tests.
//! So a line in the form that tools give their failures outranks one that only has such a word.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Renderer, first_chars, line_ends};

const LONGEST_LINE: usize = 300;

/// The most lines kept of each rank. The cause of a failure comes before its consequences.
const MOST_KEPT: usize = 200;

/// How many lines that differ only in their numbers are kept.
const MOST_ALIKE: u8 = 3;

/// Lines after a failure often hold its place in the source, or the values that differed.
const CONTEXT_LINES: usize = 3;

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?x-u){pattern}")).expect("the pattern is valid")
}

/// Finds every line that the other patterns could match. It is only literals, so it is fast.
static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"rror | RROR | ERR! | ail | FAIL | atal | FATAL | CRITICAL | xception | anic | not\x20ok
        | \*\*\* | ndefined | raceback | egmentation | annot | enied | ot\x20found | o\x20such
        | imed\x20out | efused | No\x20space | Killed | Aborted | ut\x20of\x20memory
        | E\x20\x20\x20 | \xE2\x9C[\x95-\x98]",
    )
});

/// A line in the form that tools give their failures.
static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"# Compilers
        (?: ^ | [\s:\]] ) (?: error | fatal | panic ) (?: \[\w+\] | \x20[A-Z]+\d+ )? :(?:[^:]|$)
        # Interpreters
        | (?: Error | Exception ) (?: \x20\[\w+\] )? :(?:[^:]|$) | Traceback\x20\(
        # Tests and logs. The last is a cross mark.
        | \b (?: FAIL | FAILED | FATAL | ERROR | CRITICAL ) \b | ^\s*not\x20ok\b | ^E\x20{3}
        | ^\s* \xE2\x9C[\x95-\x98]
        # Crashes, linkers and build tools
        | panicked\x20at | [Aa]ssertion.*failed | Segmentation\x20fault | undefined\x20reference
        | No\x20space\x20left | (?: ^ | \d\x20 ) (?: Killed | Aborted ) \b | [Oo]ut\x20of\x20memory
        | ^\S*make\S*:\x20\*\*\* | ^npm\x20 (?: ERR! | error )",
    )
});

/// A line that only has a word such as "error" or "failed".
static SUSPECT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i) (?: ^ | [\s(\[] )
        (?: errors? | failed | failures? | fatal | exception | cannot | denied | refused
          | not\x20found | no\x20such | timed\x20out )
        (?: $ | [\s:,;!)\]] | \.\s | \.$ )",
    )
});

/// A line that has such a word and reports success, as in "0 errors".
static SUCCESS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^\s* (?: ok\b | \#\x20Subtest | \xE2\x9C[\x93\x94] ) | \bPASS(?:ED)?\b | \.\.\.\x20ok$
        | \b (?: 0 | [Nn]o ) \x20 (?: errors | failed | failures )",
    )
});

/// Whether a `line` without a failure's form has a word that suggests one.
fn is_suspect(line: &[u8]) -> bool {
    SUSPECT.is_match(line) && !SUCCESS.is_match(line)
}

/// The first error-like line in some lines of a terminal's `output`, as text.
pub fn first_error_line(mut output: &[u8]) -> Option<String> {
    while let Some(hit) = CANDIDATE.find(output) {
        let start = memchr::memrchr(b'\n', &output[..hit.start()]).map_or(0, |at| at + 1);
        let end = memchr::memchr(b'\n', &output[start..]).map_or(output.len(), |at| start + at);
        let mut renderer = Renderer::new(String::new(), u16::MAX);
        renderer.feed(&output[start..end]);
        let line = renderer.finish();
        // The line that ends a traceback says more than the one that starts it.
        let is_failure = FAILURE.is_match(line.as_bytes()) && !line.contains("Traceback (");
        if is_failure || is_suspect(line.as_bytes()) {
            return Some(line);
        }
        output = &output[end..];
    }
    None
}

#[derive(Debug)]
struct ErrorLine {
    number: u64,
    /// The line and those after it.
    lines: Vec<String>,
}

/// The error-like lines seen so far.
#[derive(Debug, Default)]
pub struct ErrorLines {
    failures: Vec<ErrorLine>,
    suspects: Vec<ErrorLine>,
    /// Each kept line without its digits, paired with how many such lines were kept before it.
    seen_without_digits: HashSet<(String, u8)>,
}

impl ErrorLines {
    /// Looks through `text`, which follows `lines_before` whole lines.
    pub fn scan(&mut self, text: &str, mut lines_before: u64) {
        let mut rest = text;
        while self.failures.len() < MOST_KEPT
            && let Some(hit) = CANDIDATE.find(rest.as_bytes())
        {
            let start =
                memchr::memrchr(b'\n', &rest.as_bytes()[..hit.start()]).map_or(0, |at| at + 1);
            lines_before += line_ends(&rest[..start]) + 1;
            let (line, after) = rest[start..].split_once('\n').unwrap_or((&rest[start..], ""));
            self.keep_if_error(lines_before, line, after);
            rest = after;
        }
    }

    fn keep_if_error(&mut self, number: u64, line: &str, after: &str) {
        let (list, context) = match line.as_bytes() {
            line if FAILURE.is_match(line) => (&mut self.failures, CONTEXT_LINES),
            line if is_suspect(line) => (&mut self.suspects, 0),
            _ => return,
        };
        let shorten = |line| first_chars(line, LONGEST_LINE).to_owned();
        let without_digits = shorten(line).replace(|c: char| c.is_ascii_digit(), "");
        if list.len() < MOST_KEPT
            && (0..MOST_ALIKE)
                .any(|count| self.seen_without_digits.insert((without_digits.clone(), count)))
        {
            // A line that ends in a colon introduces the next, indented or not.
            let belongs = |(index, next): &(usize, &str)| {
                next.starts_with([' ', '\t']) || *index == 0 && line.ends_with(':')
            };
            let context =
                after.lines().enumerate().take(context).take_while(belongs).map(|(_, next)| next);
            list.push(ErrorLine {
                number,
                lines: [line].into_iter().chain(context).map(shorten).collect(),
            });
        }
    }

    /// The best of the `wanted` lines that fit into `room` characters, each with its number
    /// and as `NUMBER:line`. The numbers shown are moved by `offset`.
    pub fn select(&self, wanted: Range<u64>, mut room: usize, offset: u64) -> Vec<(u64, String)> {
        let mut chosen = BTreeMap::new();
        let rounds =
            (0..=CONTEXT_LINES).map(|depth| (&self.failures, depth)).chain([(&self.suspects, 0)]);
        for (list, depth) in rounds {
            for found in list {
                let number = found.number + depth as u64;
                let is_wanted = wanted.contains(&number)
                    && !chosen.contains_key(&number)
                    && (depth == 0 || chosen.contains_key(&(number - 1)));
                let Some(line) = found.lines.get(depth).filter(|_| is_wanted) else { continue };
                let shown = format!("{}:{line}\n", number + offset);
                if let Some(left) = room.checked_sub(shown.chars().count()) {
                    room = left;
                    chosen.insert(number, shown);
                }
            }
        }
        chosen.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::engine::text::{Digest, Numbering, Sink};

    /// Each recording is a real tool's output around a failure. Its first `noise` lines are the
    /// harmless kind, and are repeated on both sides to bury the rest.
    #[test]
    fn the_cause_survives_and_the_noise_does_not() {
        for (recording, noise, causes) in [
            (
                include_str!("../../../recordings/cargo-build.txt"),
                6,
                &["error[E0308]: mismatched types", "--> src/lib.rs:152"][..],
            ),
            (
                include_str!("../../../recordings/cargo-test.txt"),
                3,
                &["panicked at src/lib.rs:702", "left: 4", "right: 5"],
            ),
            (
                include_str!("../../../recordings/make-gcc.txt"),
                5,
                &[
                    "undefined reference to `missing'",
                    "has no member named",
                    "No rule to make target",
                ],
            ),
            (
                include_str!("../../../recordings/pytest.txt"),
                3,
                &[
                    "test_error_case_400 FAILED",
                    "{'total': 41} != {'total': 42}",
                    "KeyError: 'price'",
                ],
            ),
            (
                include_str!("../../../recordings/npm-test.txt"),
                5,
                &["not ok 301 - handles error 300", "41 !== 42"],
            ),
            (
                include_str!("../../../recordings/npm-build.txt"),
                2,
                &["Error: Cannot find module 'left-pad'"],
            ),
        ] {
            let noise: Vec<_> = recording.split_inclusive('\n').take(noise).collect();
            let padding = noise.concat().repeat(500);
            let mut digest = Digest::new(4000);
            [&padding, recording, &padding].into_iter().for_each(|text| digest.text(text));
            let text = digest.finish(Numbering::Command { id: 1, lines_before: 0 }).text;

            let picked = text
                .lines()
                .filter_map(|line| line.split_once(':'))
                .filter(|(number, _)| number.parse::<u64>().is_ok());
            let picked: Vec<_> = picked.map(|(_, line)| line).collect();
            assert!(
                causes.iter().all(|cause| picked.iter().any(|line| line.contains(cause))),
                "{picked:#?}"
            );
            assert!(!picked.contains(&noise[0].trim_end()), "{picked:#?}");
        }
    }
}
