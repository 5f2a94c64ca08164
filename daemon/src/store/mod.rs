//! History on disk: one output log and one journal for each session name.
//! `docs/storage.md` describes the files, and what happens when they cannot be written.
//!
//! - A session's task owns a [`History`], which only ever touches memory.
//! - One thread does all the writing ([`Disk`]), in batches that `writer` carries out.
//! - Output is read through a [`Selection`], which can be taken to another thread.
//! - A command that no session has in memory is found in the journal ([`StoredCommand`]).
//!
//! A *log offset* counts every byte that the terminal has shown. A *file offset* is a place in the
//! `output` file, which leaves out the middle of very long output. A `Section` relates the two.

mod archive;
mod disk;
mod files;
mod folder;
mod forgetting;
mod history;
mod ids;
mod index;
mod journal;
mod lookup;
mod loss;
pub mod pruning;
mod ring;
mod section;
mod selection;
mod sync;
mod timing;
mod writer;

pub use archive::Archive;
pub use disk::Disk;
pub use folder::{Folder, Resumption, writable};
pub use forgetting::forget;
pub use history::{History, Memory, Policy};
pub use lookup::{PastCommand, StoredCommand, latest_commands};
pub use ring::Ring;
pub use selection::{Part, Selection};
