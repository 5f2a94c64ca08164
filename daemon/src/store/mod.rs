//! History on disk: one output log and one journal for each session name.
//! `docs/storage.md` describes the format.
//!
//! A session's task only ever touches memory. One thread does all the writing ([`Disk`]), and
//! reading happens on a [`Selection`], which can be taken to another thread.

mod disk;
mod history;
mod journal;
mod section;
mod selection;

pub use disk::Disk;
pub use history::History;
pub use journal::PastCommand;
pub use selection::{Part, Selection};
