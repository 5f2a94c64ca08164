//! How a client tells the daemon which of its calls it will never send again.
//!
//! The daemon keeps a record of each write, so that a retry is not carried out twice. It may drop
//! a record only once the client has settled that call: had its reply, or given it up.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A set of settled calls of one client. The default holds none.
///
/// A settled call stays settled, so an old set is incomplete but never wrong.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acknowledged {
    /// Every call with a lower sequence number is settled, unless it is in `open`.
    below: u64,
    open: Vec<Range<u64>>,
}

impl Acknowledged {
    /// Every call below the sequence number `below`, but for those in `open`, which should ascend.
    pub fn new(below: u64, open: impl IntoIterator<Item = u64>) -> Self {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for sequence in open.into_iter().filter(|sequence| *sequence < below) {
            match ranges.last_mut() {
                Some(last) if last.end == sequence => last.end += 1,
                _ => ranges.push(sequence..sequence + 1),
            }
        }
        Self { below, open: ranges }
    }

    /// Whether the client will never send the call with this sequence number again.
    pub fn is_settled(&self, sequence: u64) -> bool {
        sequence < self.below && !self.open.iter().any(|range| range.contains(&sequence))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_earlier_calls_that_are_not_open_are_settled() {
        let acknowledged = Acknowledged::new(8, [2, 3, 4, 6, 8, 10]);
        let settled: Vec<_> = (1..12).filter(|call| acknowledged.is_settled(*call)).collect();
        assert_eq!(settled, [1, 5, 7]);
        assert_eq!(acknowledged.open, [2..5, 6..7]);
        assert!(!Acknowledged::default().is_settled(0));
    }
}
