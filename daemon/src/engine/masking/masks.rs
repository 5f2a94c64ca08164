//! Finds the secrets in a view of some output, and any that its end may be the start of.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use aho_corasick::AhoCorasick;

use super::forms::{self, Breaks};
use super::shapes::{self, KEY_HEADERS, TOKENS};
use super::view::View;

/// This much of a line tells whether it is wrapped base64, or the last line of a key.
pub const LOOK_BACK: usize = 16;

/// The automaton looks for this much of each needle, which keeps it small. The rest is compared.
const ANCHOR: usize = 12;

/// What is to be masked.
#[derive(Default)]
pub struct Masks {
    /// In the order of their texts.
    needles: Vec<Needle>,
    automaton: Option<AhoCorasick>,
    longest: usize,
}

/// A text to search for: one form of a value, or the start of a token or a key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Needle {
    text: Vec<u8>,
    kind: Kind,
    name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Value(Breaks),
    /// The start of the token at this index in [`TOKENS`].
    Token(usize),
    KeyHeader,
}

/// A secret in a view.
pub struct Found<'a> {
    /// Where its needle starts. For a key that is in the header, before the part to mask.
    pub start: usize,
    /// The part to mask.
    pub range: Range<usize>,
    pub name: &'a str,
}

impl Masks {
    /// Masks for each name's value, and for well-known shapes if it `has_shapes`.
    pub fn new(values: &BTreeSet<(String, String)>, has_shapes: bool) -> anyhow::Result<Self> {
        let needle = |text: Vec<u8>, kind, name: &str| Needle { text, kind, name: name.into() };
        let mut needles = Vec::new();
        for (name, value) in values {
            let forms = forms::of(value).into_iter().filter(|form| !form.text.is_empty());
            needles.extend(forms.map(|form| needle(form.text, Kind::Value(form.breaks), name)));
        }
        if has_shapes {
            let tokens = TOKENS.iter().enumerate();
            needles.extend(tokens.map(|(at, it)| needle(it.0.into(), Kind::Token(at), "token")));
            needles.extend(KEY_HEADERS.map(|it| needle(it.into(), Kind::KeyHeader, "private key")));
        }
        needles.sort();
        let texts = || needles.iter().map(|needle| &needle.text);
        let anchors = texts().map(|text| &text[..text.len().min(ANCHOR)]);
        let automaton = (!needles.is_empty()).then(|| AhoCorasick::new(anchors)).transpose()?;
        let longest = texts().map(Vec::len).max().unwrap_or(0);
        Ok(Self { needles, automaton, longest })
    }

    /// Whether nothing would ever be masked.
    pub fn is_empty(&self) -> bool {
        self.needles.is_empty()
    }

    /// The secrets from place `from` on, by their start and then the longest first. Also the places
    /// at which one may start that more text would complete or lengthen, in order.
    pub fn search(&self, view: &View, from: usize) -> (Vec<Found<'_>>, Vec<usize>) {
        let (mut found, mut open) = (Vec::new(), Vec::new());
        for hit in self.automaton.iter().flat_map(|it| it.find_overlapping_iter(&view.text[from..]))
        {
            let (needle, start) = (&self.needles[hit.pattern()], from + hit.start());
            let end = start + needle.text.len();
            if !view.text[start..].starts_with(&needle.text) || !needle.fits(view, start, end) {
                continue;
            }
            let (masked_from, body) = match needle.kind {
                Kind::Value(_) => (start, shapes::Body { end, is_secret: true, is_open: false }),
                Kind::Token(kind) => (start, shapes::token(view, start, kind)),
                Kind::KeyHeader => (end, shapes::key(view, end)),
            };
            let range = masked_from..body.end;
            found.extend(body.is_secret.then_some(Found { start, range, name: &needle.name }));
            open.extend(body.is_open.then_some(start));
        }
        let length = view.text.len();
        let tail = from.max(length.saturating_sub(self.longest))..length;
        open.extend(tail.filter(|&start| self.may_start_at(view, start)));
        found.sort_by_key(|it| (it.start, std::cmp::Reverse(it.range.end)));
        open.sort_unstable();
        (found, open)
    }

    /// Whether the text from `start` to the view's end is the start of a needle, and no more.
    fn may_start_at(&self, view: &View, start: usize) -> bool {
        let rest = &view.text[start..];
        let longer = &self.needles[self.needles.partition_point(|needle| *needle.text <= *rest)..];
        let mut fitting = longer.iter().take_while(|needle| needle.text.starts_with(rest));
        fitting.any(|needle| needle.fits(view, start, view.text.len() + 1))
    }
}

impl Needle {
    /// Whether it can be at this range of the `view`, given the line breaks and what comes before.
    fn fits(&self, view: &View, start: usize, end: usize) -> bool {
        let Some(first_break) = view.break_after(start).filter(|&at| at < end) else {
            return match self.kind {
                Kind::Value(_) => true,
                Kind::Token(_) => view.starts_word(start),
                Kind::KeyHeader => !shapes::is_footer(view.line_before(start, LOOK_BACK)),
            };
        };
        match self.kind {
            Kind::Value(Breaks::After(length)) => first_break - start == length,
            Kind::Value(Breaks::Wrapped) => {
                let line = view.line_before(first_break, LOOK_BACK);
                let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
                line.len() >= 8 && line.iter().all(is_base64)
            }
            _ => false,
        }
    }
}

/// Leaves the needles out, so that no secret can reach a log.
impl fmt::Debug for Masks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Masks").finish_non_exhaustive()
    }
}
