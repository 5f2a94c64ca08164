//! How far a session's output log has been written, and what is where in it.

use crate::saved::v1;
pub use crate::saved::v1::{
    Cut, Entry, Framer, History, Layout, OpenSection, Policy, Position, Progress, Section, Tally,
    Transcript,
};

pub(super) fn upgrade(old: v1::History) -> History {
    old
}
