//! History on disk: one output log and one journal for each session name.
//! `docs/storage.md` describes the format.
//!
//! A session's task only ever touches memory. One thread does all the writing ([`Disk`]), and
//! reading happens on a [`Selection`], which can be taken to another thread.

mod disk;
mod files;
mod history;
mod index;
mod journal;
pub mod pruning;
mod ring;
mod section;
mod selection;

pub use disk::Disk;
pub use files::{Folder, Resumption};
pub use history::{History, Memory, Policy};
pub use journal::PastCommand;
pub use selection::{Part, Selection};
