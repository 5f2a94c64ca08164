//! Output that has not been emulated yet, and the part of it that never needs to be.

use super::emulator::Emulator;
use super::scrollback;
use crate::engine::escape::{self, ESC, Token};

/// Longer than two full screens of the largest size and the scrollback, so that skipping can always
/// shorten it.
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

    /// Gives `emulator` everything.
    pub fn drain_into(&mut self, emulator: &mut Emulator) {
        self.skip_unseen(emulator);
        emulator.write(&std::mem::take(&mut self.bytes));
    }

    /// Moves what would scroll off the screen straight into the scrollback.
    ///
    /// One screenful of lines brings the cursor to the bottom from anywhere, and one more fills
    /// the screen. Whatever lies between those two is never on it.
    pub fn skip_unseen(&mut self, emulator: &mut Emulator) {
        if emulator.page().region.is_some() {
            return;
        }
        let (cols, rows) =
            (usize::from(emulator.size().cols.get()), usize::from(emulator.size().rows.get()));
        let bytes = &self.bytes;
        let after_line = |at: usize| bytes[..at].ends_with(b"\r").then_some(at + 1);
        let start = memchr::memchr_iter(b'\n', bytes).skip(rows).find_map(after_line);
        let end =
            start.and_then(|_| memchr::memrchr_iter(b'\n', bytes).skip(rows).find_map(after_line));
        if let Some((start, end)) = start.zip(end).filter(|(start, end)| start < end) {
            emulator.write(&bytes[..start]);
            emulator.feed(("\n".repeat(rows - 1) + "\x1b[H").as_bytes());
            if !emulator.screen().alternate_screen() {
                let pen = emulator.screen().attributes_formatted();
                [pen.as_bytes(), &bytes[start..end - 2], b"\x1b[m\r\n"]
                    .into_iter()
                    .for_each(|part| emulator.scrollback().push(part));
            }
            let styles = styles_in_force(&bytes[start..end]);
            self.bytes.splice(..end, styles);
        }

        // Within one endless line, whole rows can go.
        let most = cols * (rows + 1) + scrollback::KEPT;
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
