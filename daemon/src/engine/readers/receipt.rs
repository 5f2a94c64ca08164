//! What one call has used up.
//!
//! Output and notices are given once. A reply therefore moves them from the client's reader to the
//! call's receipt, and is made from the receipt. If the reply is lost, the retry finds the same
//! receipt, whatever the client's other calls have taken meanwhile.

use crate::engine::call_records::Record;
use crate::engine::outcome::Outcome;
use crate::engine::transcript::Position;
use crate::saved::v2 as saved;

/// The receipt of a plain command is empty, and is not kept.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Receipt {
    /// Stretches of unread output, each from a position up to an offset in the log.
    pub output: Vec<(Position, u64)>,
    pub notices: Vec<String>,
    /// The end that it reported, unless the call gave that command and so has a record of it.
    pub outcome: Option<Outcome>,
    /// Other commands whose changed files it listed.
    pub files_of: Vec<u64>,
    /// Whether its pattern has matched or its port has opened.
    pub has_matched: bool,
}

impl Record for Receipt {}

impl Receipt {
    pub fn save(&self) -> saved::Receipt<'_> {
        saved::Receipt {
            output: self.output.iter().map(|(from, end)| (from.save(), *end)).collect(),
            notices: self.notices[..].into(),
            outcome: self.outcome.as_ref().map(Outcome::save),
            files_of: self.files_of[..].into(),
            has_matched: self.has_matched,
        }
    }

    pub fn restore(saved: saved::Receipt) -> Self {
        let output = saved.output.into_iter().map(|(from, end)| (Position::restore(from), end));
        Self {
            output: output.collect(),
            notices: saved.notices.into(),
            outcome: saved.outcome.map(Outcome::restore),
            files_of: saved.files_of.into(),
            has_matched: saved.has_matched,
        }
    }
}
