//! Searches with a client's regex in a way that can be cancelled.
//!
//! A search takes up to the size of the pattern times the length of the text, which can be minutes,
//! and `regex` cannot be interrupted. So when that product is large, the same automata are run
//! here a byte at a time: the lazy DFA if it can cope, and otherwise the NFA.

use regex::Regex;
use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, NFA, State, WhichCaptures};
use regex_automata::util::primitives::StateID;
use regex_automata::util::syntax;

use super::Cancellation;

/// The most NFA states times bytes that are left to `regex`. At worst that is a tenth of a second.
const MOST_UNINTERRUPTED: usize = 10_000_000;

/// A regex that was compiled with `multi_line` and no other flag.
#[derive(Debug)]
pub struct Pattern {
    regex: Regex,
    /// Built on first use, which is on the thread that searches.
    automata: Option<Option<Automata>>,
    pub cancellation: Cancellation,
}

#[derive(Debug)]
struct Automata {
    nfa: NFA,
    /// Built when it is first needed, if the NFA is not too large for that.
    dfa: Option<(DFA, Cache)>,
    has_tried_dfa: bool,
    can_match_line_end: bool,
}

impl Pattern {
    pub fn new(regex: Regex) -> Self {
        Self { regex, automata: None, cancellation: Cancellation::default() }
    }

    fn automata(&mut self) -> Option<&mut Automata> {
        self.automata.get_or_insert_with(|| Automata::new(self.regex.as_str())).as_mut()
    }

    /// Whether a match can reach from one line into the next.
    pub fn can_span_lines(&mut self) -> bool {
        self.automata().is_none_or(|automata| automata.can_match_line_end)
    }

    /// Whether `text` holds a match. It does not once the search is cancelled.
    pub fn is_match(&mut self, text: &str) -> bool {
        self.search_if_large(text, 0).unwrap_or_else(|| self.regex.is_match(text))
    }

    /// Where the first match from `start` on ends. There is none once the search is cancelled.
    pub fn find_end(&mut self, text: &str, start: usize) -> Option<usize> {
        if self.search_if_large(text, start) == Some(false) {
            return None;
        }
        self.regex.find_at(text, start).map(|found| found.end())
    }

    /// Whether there is a match from `start` on, unless the search is small enough for `regex`.
    fn search_if_large(&mut self, text: &str, start: usize) -> Option<bool> {
        let states = self.automata()?.nfa.states().len();
        if states.saturating_mul(text.len() - start) <= MOST_UNINTERRUPTED {
            return None;
        }
        let automata = self.automata.as_mut()?.as_mut()?;
        let by_dfa = automata.run_dfa(text, start, &self.cancellation);
        Some(by_dfa.unwrap_or_else(|| automata.run_nfa(text, start, &self.cancellation)))
    }
}

/// The state that `state` leads to on `byte`, if it takes that byte.
fn next_state(state: &State, byte: u8) -> Option<StateID> {
    match state {
        State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
        State::Sparse(transitions) => transitions.matches_byte(byte),
        State::Dense(transitions) => transitions.matches_byte(byte),
        _ => None,
    }
}

impl Automata {
    fn new(pattern: &str) -> Option<Self> {
        let nfa = NFA::compiler()
            .syntax(syntax::Config::new().multi_line(true))
            .configure(thompson::Config::new().which_captures(WhichCaptures::None))
            .build(pattern)
            .ok()?;
        // One such state belongs to the loop that lets a match start anywhere.
        let taking_line_end =
            nfa.states().iter().filter(|state| next_state(state, b'\n').is_some());
        let can_match_line_end =
            taking_line_end.count() > usize::from(!nfa.is_always_start_anchored());
        Some(Self { nfa, dfa: None, has_tried_dfa: false, can_match_line_end })
    }

    /// Whether there is a match, unless the DFA cannot tell: its states may not fit its cache, and
    /// it cannot find word boundaries in text that is not ASCII.
    fn run_dfa(&mut self, text: &str, start: usize, cancellation: &Cancellation) -> Option<bool> {
        if !std::mem::replace(&mut self.has_tried_dfa, true) {
            let config = DFA::config()
                .unicode_word_boundary(true)
                .minimum_cache_clear_count(Some(3))
                .minimum_bytes_per_state(Some(10));
            let dfa = DFA::builder().configure(config).build_from_nfa(self.nfa.clone()).ok();
            let cache = dfa.as_ref().map(DFA::create_cache);
            self.dfa = dfa.zip(cache);
        }
        let (dfa, cache) = self.dfa.as_mut()?;
        let mut state = dfa.start_state_forward(cache, &Input::new(text).range(start..)).ok()?;
        cache.search_start(start);
        for (at, &byte) in text.as_bytes().iter().enumerate().skip(start) {
            cache.search_update(at);
            state = dfa.next_state(cache, state, byte).ok().filter(|state| !state.is_quit())?;
            // The DFA reports a match one byte late, and an empty one even inside a character.
            if state.is_match() {
                return text.is_char_boundary(at).then_some(true);
            } else if state.is_dead() || cancellation.is_set() {
                return Some(false);
            }
        }
        Some(dfa.next_eoi_state(cache, state).ok()?.is_match())
    }

    /// Whether there is a match, found by following every state that the text can lead to.
    fn run_nfa(&self, text: &str, start: usize, cancellation: &Cancellation) -> bool {
        let (nfa, bytes) = (&self.nfa, text.as_bytes());
        let mut visited_at = vec![usize::MAX; nfa.states().len()];
        let (mut current, mut next) = (Vec::new(), Vec::new());
        for at in (start..=bytes.len()).take_while(|_| !cancellation.is_set()) {
            current.extend(text.is_char_boundary(at).then(|| nfa.start_anchored()));
            while let Some(id) = current.pop() {
                if std::mem::replace(&mut visited_at[id], at) == at {
                    continue;
                }
                match nfa.state(id) {
                    State::Match { .. } => return true,
                    State::Union { alternates } => current.extend(alternates),
                    State::BinaryUnion { alt1, alt2 } => current.extend([alt1, alt2]),
                    State::Capture { next, .. } => current.push(*next),
                    State::Look { look, next } => {
                        current.extend(nfa.look_matcher().matches(*look, bytes, at).then_some(next))
                    }
                    state => next.extend(bytes.get(at).and_then(|&byte| next_state(state, byte))),
                }
            }
            std::mem::swap(&mut current, &mut next);
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::engine::text::CancelOnDrop;

    fn regex(pattern: &str) -> Regex {
        regex::RegexBuilder::new(pattern).multi_line(true).build().unwrap()
    }

    #[test]
    fn only_a_pattern_that_can_match_a_line_end_spans_lines() {
        let spans = |pattern| Pattern::new(regex(pattern)).can_span_lines();
        assert_eq!(["ready", r"^\w+: .*$", r"\Aa", ""].map(spans), [false; 4]);
        assert_eq!([r"a\nb", r"a\s+b", "a[^x]", "(?s)a.b", r"\A\n"].map(spans), [true; 5]);
    }

    /// `regex` would take minutes over each of these, whatever became of the caller.
    #[test]
    fn a_slow_search_of_one_long_line_stops_when_it_is_cancelled() {
        for (pattern, word) in [(r".{0,5000}\b\d", "größe "), (r"[a-z ]{20000}\d", "words ")] {
            let (mut pattern, caller) = (Pattern::new(regex(pattern)), CancelOnDrop::default());
            pattern.cancellation = caller.flag();
            let search =
                std::thread::spawn(move || pattern.is_match(&(word.repeat(500_000) + "1")));
            drop(caller);
            assert!(!search.join().unwrap());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(6), cases: 500, ..Default::default()
        })]

        #[test]
        fn both_automata_agree_with_regex(
            pattern in prop::collection::vec(prop::sample::select(vec![
                "a", "é", ".", "[^a]", r"\b", r"\B", r"(?-u:\B)", "^", "$", r"\A", r"\z", "|",
                "a*", "(b|é )+", "(?i:B)", r"\s", ".{2,3}",
            ]), 0..5),
            text in "[abé \n]{0,8}",
            start in 0..4usize,
        ) {
            let pattern = pattern.concat();
            let (start, never) = (text.floor_char_boundary(start), Cancellation::default());
            let (mut automata, expected) =
                (Automata::new(&pattern).unwrap(), regex(&pattern).find_at(&text, start).is_some());
            prop_assert_eq!(automata.run_nfa(&text, start, &never), expected);
            prop_assert_ne!(automata.run_dfa(&text, start, &never), Some(!expected));
        }
    }
}
