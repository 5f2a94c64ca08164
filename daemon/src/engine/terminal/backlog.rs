//! Output that has not been emulated yet, and the part of it that never needs to be.

use super::emulator::Emulator;
use super::scrollback;
use crate::engine::escape::{self, ESC, Token};
use crate::engine::text::line_ends;

/// The most bytes that wait. It is more than three screens of the largest size and the scrollback,
/// so skipping shortens a backlog of ordinary lines that reaches it.
const MOST_BYTES: usize = 1 << 20;

/// Erasing or scrolling a row costs as much as a row of text. About this many of those may wait,
/// unless they are in lines that will be skipped.
const MOST_ROW_OPERATIONS: usize = 1024;

/// This much plain text can wait for any time, and takes little memory and little time later.
const FEW_BYTES: usize = 2 << 10;

/// VT and FF, which scroll as a line feed does.
const OTHER_FEEDS: [u8; 2] = [0x0b, 0x0c];

/// The characters that put G1 and G0 in use.
const SHIFT_OUT: u8 = 0x0e;
const SHIFT_IN: u8 = 0x0f;

/// Whether `sequence` touches nothing but the current style and the cursor's row.
pub fn stays_on_its_row(sequence: &[u8]) -> bool {
    escape::is_style(sequence)
        || matches!(sequence, [ESC, b'[', b'K'] | [ESC, b'[', b'0'..=b'2', b'K'])
}

/// Text, and sequences that [`stays_on_its_row`] accepts, for an emulator that is plain.
#[derive(Debug, Default)]
pub struct Backlog {
    bytes: Vec<u8>,
    /// Where the bytes start that [`Backlog::limit`] has not yet found cheap to leave.
    unchecked_from: usize,
    /// The erasures among those, and the scrolls that are not ordinary line ends.
    row_operations: usize,
}

impl Backlog {
    /// Adds `bytes`, which hold this many `erasures`.
    pub fn push(&mut self, bytes: &[u8], erasures: usize) {
        if bytes.is_empty() {
            return;
        }
        self.bytes.extend_from_slice(bytes);
        let [vertical_tab, form_feed] = OTHER_FEEDS;
        self.row_operations +=
            erasures + memchr::memchr2_iter(vertical_tab, form_feed, bytes).count();
        // Output without a CR before its line feeds cannot be skipped.
        let start = self.bytes.len() - bytes.len();
        if memchr::memrchr(b'\n', bytes)
            .is_some_and(|at| !self.bytes[..start + at].ends_with(b"\r"))
        {
            self.row_operations += line_ends(bytes) as usize;
        }
    }

    /// Skips or emulates output, so that the rest takes bounded memory and little time to catch up.
    pub fn limit(&mut self, emulator: &mut Emulator) {
        let rows = usize::from(emulator.size().rows.get());
        let mut must_drain = false;
        if self.row_operations > MOST_ROW_OPERATIONS.max(8 * rows) {
            // Only the first and the last screenfuls of whole lines are ever emulated.
            let mut line_ends =
                memchr::memmem::find_iter(&self.bytes[self.unchecked_from..], b"\r\n");
            must_drain = line_ends.nth(rows).is_none();
            (self.unchecked_from, self.row_operations) = (self.bytes.len(), 0);
        }
        if !must_drain && self.bytes.len() > MOST_BYTES {
            self.skip_unseen(emulator);
            self.unchecked_from = self.bytes.len();
            must_drain = self.bytes.len() > MOST_BYTES;
        }
        if must_drain {
            self.drain_into(emulator);
        }
    }

    /// Whether it holds only a little text, with no change of style or character set.
    pub fn is_short_plain_text(&self) -> bool {
        self.bytes.len() <= FEW_BYTES
            && memchr::memchr3(ESC, SHIFT_OUT, SHIFT_IN, &self.bytes).is_none()
    }

    /// Whether the cursor will be in the first column, if its last bytes show that.
    pub fn ends_at_line_start(&self) -> Option<bool> {
        match self.bytes[..] {
            [.., b'\r'] | [.., b'\r', b'\n'] => Some(true),
            [.., b' '..=b'~'] if self.is_short_plain_text() => Some(false),
            _ => None,
        }
    }

    /// Gives `emulator` everything.
    pub fn drain_into(&mut self, emulator: &mut Emulator) {
        if !self.bytes.is_empty() {
            self.skip_unseen(emulator);
            emulator.feed(&std::mem::take(self).bytes);
        }
    }

    /// Moves what would scroll off the screen straight into the scrollback.
    ///
    /// One screenful of lines brings the cursor to the bottom from anywhere. Two more fill the
    /// screen with rows that have all scrolled in. Whatever lies between is never on it.
    fn skip_unseen(&mut self, emulator: &mut Emulator) {
        let (cols, rows) =
            (usize::from(emulator.size().cols.get()), usize::from(emulator.size().rows.get()));
        let bytes = &self.bytes;
        let after_line = |at: usize| bytes[..at].ends_with(b"\r").then_some(at + 1);
        let start = memchr::memchr_iter(b'\n', bytes).skip(rows).find_map(after_line);
        let end = start
            .and_then(|_| memchr::memrchr_iter(b'\n', bytes).skip(2 * rows).find_map(after_line));
        if let Some((start, end)) = start.zip(end).filter(|(start, end)| start < end) {
            emulator.feed(&bytes[..start]);
            emulator.feed(format!("\x1b[{}S\x1b[H", rows - 1).as_bytes());
            if !emulator.screen().alternate_screen() {
                let style = emulator.grid.pen().to_string();
                [style.as_bytes(), &bytes[start..end - 2], b"\x1b[m\r\n"]
                    .into_iter()
                    .for_each(|part| emulator.grid.scrollback().push(part));
            }
            let styles = styles_in_force(&bytes[start..end]);
            self.bytes.splice(..end, styles);
        }

        // In one very long line of plain text, drop whole rows that would scroll out of the
        // scrollback. The rows after them then wrap in the same places.
        let most = cols * (rows + 1) + scrollback::KEPT_BYTES;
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

/// The style sequences in `bytes` since the last reset, and the last shift between character sets.
fn styles_in_force(bytes: &[u8]) -> Vec<u8> {
    let resets =
        |at: &usize| [&b"[m"[..], b"[0m"].iter().any(|reset| bytes[at + 1..].starts_with(reset));
    let start = memchr::memrchr_iter(ESC, bytes).find(resets).unwrap_or(0);
    let shift = memchr::memrchr2(SHIFT_OUT, SHIFT_IN, bytes).map(|at| bytes[at]);
    let mut styles = Vec::from_iter(shift);
    for token in escape::tokens(&bytes[start..]) {
        if let Token::Sequence(sequence) = token
            && escape::is_style(sequence)
        {
            styles.extend_from_slice(sequence);
        }
    }
    styles
}

#[cfg(test)]
mod tests {
    use super::super::tests::terminal;

    /// The most bytes that wait at any time while `unit` is repeated after `modes`.
    fn most_waiting(modes: &str, unit: &str) -> usize {
        let (mut terminal, chunk) = (terminal(80, 24, modes), unit.repeat(4000 / unit.len()));
        let feed = |_| {
            terminal.feed(chunk.as_bytes(), &mut Vec::new());
            terminal.backlog.bytes.len()
        };
        (0..50).map(feed).max().unwrap()
    }

    #[test]
    fn costly_output_does_not_pile_up_for_one_long_stall() {
        for unit in ["\r\x1b[K50%", "\r\x1b[2K50%", "\n", "\x0c", &("\x0b".repeat(500) + "\r\n")] {
            assert!(most_waiting("", unit) < 10_000, "{unit:?}");
        }
        assert_eq!(most_waiting("\x1b[2;9r", "line\r\n"), 0);
    }

    #[test]
    fn lines_that_will_be_skipped_wait() {
        for unit in ["y\r\n", "a \x1b[31m\x1b[Kmatch\x1b[m\x1b[K\r\n"] {
            assert!(most_waiting("", unit) > 190_000, "{unit:?}");
        }
    }
}
