//! Output that has not been emulated yet, and the part of it that never needs to be.

use cleat_proto::Size;

use crate::engine::escape::{self, ESC, Token};

/// Longer than two full screens of the largest size, so that skipping can always shorten it.
const LONG: usize = 1 << 20;

/// Whether `sequence` touches nothing but the pen and the cursor's row.
pub fn stays_on_its_row(sequence: &[u8]) -> bool {
    escape::is_style(sequence)
        || matches!(sequence, [ESC, b'[', b'K'] | [ESC, b'[', b'0'..=b'2', b'K'])
}

/// Text, and sequences that [`stays_on_its_row`] accepts.
#[derive(Debug, Default)]
pub struct Backlog {
    bytes: Vec<u8>,
}

impl Backlog {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn is_long(&self) -> bool {
        self.bytes.len() > LONG
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    /// Drops what would scroll off a screen of `size` that has no scroll region.
    ///
    /// One screenful of rows brings the cursor to the bottom from anywhere, and a second scrolls
    /// everything before it away.
    pub fn skip_unseen(&mut self, size: Size) {
        let (cols, rows) = (usize::from(size.cols.get()), 2 * usize::from(size.rows.get()));
        let line_ends = memchr::memrchr_iter(b'\n', &self.bytes);
        let cut = line_ends.skip(rows).find(|&at| self.bytes[..at].ends_with(b"\r"));
        if let Some(line_end) = cut {
            let styles = styles_in_force(&self.bytes[..line_end]);
            self.bytes.splice(..line_end - 1, styles);
        }

        // Within one endless line, whole rows can go.
        let most = cols * (rows + 1);
        if self.bytes.len() > most {
            let run =
                self.bytes.iter().rev().take_while(|byte| matches!(byte, b' '..=b'~')).count();
            // The start of the run may be the end of a sequence.
            let excess = run.saturating_sub(most + escape::LONGEST_CSI) / cols * cols;
            let end = self.bytes.len() - most;
            self.bytes.drain(end - excess..end);
        }
    }
}

/// The style sequences in `bytes` since the last reset.
fn styles_in_force(bytes: &[u8]) -> Vec<u8> {
    let resets =
        |at: &usize| [&b"[m"[..], b"[0m"].iter().any(|reset| bytes[at + 1..].starts_with(reset));
    let start = memchr::memrchr_iter(ESC, bytes).find(resets).unwrap_or(0);
    let mut styles = vec![];
    for token in escape::tokens(&bytes[start..]) {
        if let Token::Sequence(sequence) = token
            && escape::is_style(sequence)
        {
            styles.extend_from_slice(sequence);
        }
    }
    styles
}
