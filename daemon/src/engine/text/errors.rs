//! Picks the lines that most likely say why a command failed, from output that is being cut.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{first_chars, line_ends};

const LONGEST_LINE: usize = 300;
const MOST_KEPT: usize = 200;

/// Lines after an error often hold its place in the source, or the values that differed.
const CONTEXT_LINES: usize = 2;

static ERROR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i-u)\berror\b").expect("the pattern is valid"));

#[derive(Debug)]
struct Found {
    number: u64,
    /// The line and those after it.
    lines: Vec<String>,
}

/// The error-like lines seen so far.
#[derive(Debug, Default)]
pub struct Errors {
    found: Vec<Found>,
    /// The kept lines without their digits, so that a repeated message is kept once.
    shapes: HashSet<String>,
}

impl Errors {
    /// Looks through `text`, which follows `lines_before` whole lines.
    pub fn scan(&mut self, text: &str, mut lines_before: u64) {
        let mut rest = text;
        while self.found.len() < MOST_KEPT
            && let Some(hit) = ERROR.find(rest.as_bytes())
        {
            let start =
                memchr::memrchr(b'\n', &rest.as_bytes()[..hit.start()]).map_or(0, |at| at + 1);
            lines_before += line_ends(&rest[..start]);
            let mut lines = rest[start..].split('\n').map(|line| first_chars(line, LONGEST_LINE));
            let line = lines.next().unwrap_or_default();
            if self.shapes.insert(line.replace(|c: char| c.is_ascii_digit(), "")) {
                let context = lines.take(CONTEXT_LINES).take_while(|line| line.starts_with(' '));
                let lines = [line].into_iter().chain(context).map(String::from).collect();
                self.found.push(Found { number: lines_before + 1, lines });
            }
            rest = rest[start..].split_once('\n').map_or("", |(_, rest)| rest);
            lines_before += 1;
        }
    }

    /// The best lines before line `end` that fit into `room` characters, each with its number
    /// and as `NUMBER:line`. The numbers shown are moved by `offset`.
    pub fn select(&self, end: u64, mut room: usize, offset: u64) -> Vec<(u64, String)> {
        let mut chosen = std::collections::BTreeMap::new();
        for depth in 0..=CONTEXT_LINES {
            for found in &self.found {
                let number = found.number + depth as u64;
                let Some(line) = found.lines.get(depth).filter(|_| number < end) else { continue };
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
