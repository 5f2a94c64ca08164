//! How far a session's output log has been written, and what is where in it.

use serde::{Deserialize, Serialize};

use crate::saved::v1;
pub use crate::saved::v1::{
    Cut, Entry, Framer, Layout, OpenSection, Policy, Position, Section, Tally, Transcript,
};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub policy: Policy,
    pub open: OpenSection,
    /// How many bytes of journal the session has made.
    pub recorded: u64,
    /// Where the session's part of the log starts, if it is not stored.
    pub unstored_from: Option<u64>,
    /// Where the latest output of a background job ends.
    pub background_end: u64,
    /// The highest command id that has been given out.
    pub last_id: u64,
    pub progress: Progress,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Everything before this place is written or lost.
    pub settled: Point,
    /// The least length of the log's file.
    pub file_length: u64,
    /// The losses that the journal does not have yet.
    pub unrecorded: Vec<Loss>,
    pub untold_failure: Option<String>,
    pub is_failing: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub start: Point,
    pub end: Point,
    pub file_offset: u64,
}

/// A log offset, with the line ends before it in its section.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub offset: u64,
    pub lines: Option<u64>,
}

/// Format 1 kept losses in memory alone, and a session without history as one loss with no end.
pub(super) fn upgrade(old: v1::History) -> History {
    let v1::Progress { settled, mut losses, news, is_failing } = old.progress;
    let unstored_from = losses.pop_if(|last| last.end == u64::MAX).map(|endless| endless.start);
    let point = |offset| Point { offset, lines: None };
    let unrecorded = losses.into_iter().filter(|_| old.policy.is_stored).map(|range| Loss {
        start: point(range.start),
        end: point(range.end),
        file_offset: 0,
    });
    History {
        progress: Progress {
            settled: point(settled),
            file_length: 0,
            unrecorded: unrecorded.collect(),
            untold_failure: news,
            is_failing,
        },
        unstored_from,
        // Format 1 does not say, so any output so far may have been a job's.
        background_end: old.open.section.start + old.open.section.length,
        // The journal gives it.
        last_id: 0,
        policy: old.policy,
        open: old.open,
        recorded: old.recorded,
    }
}
