//! Turns a terminal's output into the text that a person would read.
//!
//! A [`Renderer`] applies carriage returns, cursor movement and erasing, and hands finished text
//! to a [`Sink`]. The sinks decide what to keep: [`Digest`] fits it into a result, and [`Pager`]
//! picks lines. All of them take bounded memory, whatever the amount of output.

mod alternate;
mod cancellation;
mod canvas;
mod digest;
mod ends;
mod errors;
mod grep;
mod matcher;
mod pager;
mod pattern;
mod render;
mod repeats;
mod ruler;
mod streams;

pub use alternate::ABANDONED;
pub use cancellation::{CancelOnDrop, Cancellation};
pub use cleat_proto::text::first_chars;
pub use digest::{Digest, Excerpt, Numbering};
pub use errors::first_error_line;
pub use grep::{Grep, MatchingLines};
pub use matcher::{Bookmark, Matcher};
pub use pager::{LineCount, Pager};
pub use render::{Renderer, exact};
pub use streams::*;

/// Output that was printed but is not stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gap {
    /// Its size.
    pub bytes: u64,
    /// The line ends in it, if they were counted.
    pub lines: Option<u64>,
}

impl Gap {
    /// The line that stands in for the missing output.
    pub fn note(self) -> String {
        match self.lines {
            Some(_) => Self::note_for(self.bytes),
            None => format!(
                "[cleat: {} bytes of output were not stored, so later line numbers are unknown]",
                self.bytes
            ),
        }
    }

    /// The line that stands in for `bytes` of missing output, where lines have no numbers.
    pub fn note_for(bytes: u64) -> String {
        format!("[cleat: {bytes} bytes of output were not stored]")
    }
}

/// Takes rendered text, in pieces that end at a line's end unless the line is very long.
pub trait Sink {
    /// Takes the next piece.
    fn text(&mut self, text: &str);

    /// Notes that output is missing here.
    fn gap(&mut self, gap: Gap) {
        self.text(&format!("\n{}\n", gap.note()));
    }

    /// Whether more text would make no difference.
    fn is_satisfied(&self) -> bool {
        false
    }
}

impl Sink for String {
    fn text(&mut self, text: &str) {
        self.push_str(text);
    }
}

/// How many line ends `text` holds.
pub fn line_ends(text: impl AsRef<[u8]>) -> u64 {
    memchr::memchr_iter(b'\n', text.as_ref()).count() as u64
}

/// What takes the place of the [`brief`] of a command that has been forgotten.
pub const FORGOTTEN: &str = "(forgotten)";

/// The start of `text` on one line, for a sentence that names a command.
pub fn brief(text: &str) -> String {
    let text = text.trim();
    let start = first_chars(text, 200);
    let line = start.replace('\n', "; ").replace(char::is_control, " ");
    if start.len() < text.len() { line + "…" } else { line }
}
