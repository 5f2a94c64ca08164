//! The engine's state for one session.

use crate::saved::v1;
pub use crate::saved::v1::{
    Aside, Bookmark, Command, Delivery, Done, Exit, Ladder, Launchers, Nest, Nesting, Outcome,
    Pace, Pending, Phase, Reader, Readers, Rung, Scanner, ScannerState, Session, Setup, Stage,
    Typing, Writes,
};

pub(super) fn upgrade(old: v1::Session) -> Session {
    old
}
