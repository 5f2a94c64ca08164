//! How far a session's output log has been written.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub policy: Policy,
    pub open: OpenSection,
    pub recorded: u64,
    pub progress: Progress,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub is_stored: bool,
    pub cap: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenSection {
    pub section: Section,
    pub tally: Tally,
    pub background: Vec<Range<u64>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub start: u64,
    pub length: u64,
    pub layout: Layout,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub offset: u64,
    pub head: u64,
    pub ring: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    pub end: u64,
    pub lines: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub lines: u64,
    pub lines_in_head: u64,
    pub boundaries: Vec<(u64, u64)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub settled: u64,
    pub losses: Vec<Range<u64>>,
    pub news: Option<String>,
    pub is_failing: bool,
}
