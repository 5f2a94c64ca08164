//! The lines that have scrolled off the main screen.
//!
//! They are kept as styled text and not as cells. Output that scrolls away unseen can then be
//! copied in without being emulated, and is only laid out in rows when somebody asks for it.

use std::fmt;

use vt100::capture::{BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

use super::cells;

/// At least this many bytes are kept.
pub const KEPT_BYTES: usize = 128 << 10;
/// At this size it is cut back to [`KEPT_BYTES`]. Each cut moves all that stays, so cuts are rare.
const MOST_BYTES: usize = KEPT_BYTES + (16 << 10);

/// Past this many bytes, room for all the rest is allocated at once.
const SMALL_BYTES: usize = 4 << 10;

#[derive(Debug, Default)]
pub struct Scrollback {
    text: Vec<u8>,
    /// How many rows the emulator has scrolled away.
    pub rows_scrolled: u64,
    /// Set by [`Scrollback::of_rows`]. Each row is then kept here by itself, and not in `text`.
    rows: Option<Vec<String>>,
}

impl Scrollback {
    /// One that keeps every row, and does not join those that have wrapped.
    pub fn of_rows() -> Self {
        Self { rows: Some(Vec::new()), ..Self::default() }
    }

    /// The last `count` rows of such a scrollback, each trimmed on the right.
    pub fn take_last_rows(&mut self, count: usize, is_styled: bool) -> Vec<String> {
        let finish = |row: &String| match is_styled && row.contains('\x1b') {
            true => format!("{row}\x1b[0m"),
            false => basic_formatted_to_plain(row).collect::<String>().trim_end().into(),
        };
        let rows = self.rows.take().unwrap_or_default();
        rows[rows.len().saturating_sub(count)..].iter().map(finish).collect()
    }

    /// Appends lines.
    pub fn push(&mut self, lines: &[u8]) {
        if self.text.len() + lines.len() > MOST_BYTES {
            let kept = tail(&self.text, KEPT_BYTES.saturating_sub(lines.len())).len();
            self.text.drain(..self.text.len() - kept);
        }
        // Pages take memory only once they are written, while doubling would leave each smaller
        // buffer behind in the heap.
        if self.text.len() > SMALL_BYTES {
            self.text.reserve_exact(MOST_BYTES.saturating_sub(self.text.len()));
        }
        self.text.extend_from_slice(tail(lines, KEPT_BYTES));
    }

    pub fn clear(&mut self) {
        self.text = Vec::new();
    }

    /// The last `count` lines. If the screen's top row continues a line, its start is one of them.
    pub fn last_lines(&self, count: usize) -> &[u8] {
        let body = self.text.strip_suffix(b"\n").unwrap_or(&self.text);
        let start = match count.checked_sub(1) {
            Some(skipped) => memchr::memrchr_iter(b'\n', body).nth(skipped).map_or(0, |at| at + 1),
            None => self.text.len(),
        };
        &self.text[start..]
    }

    /// Removes and returns the last `count` lines.
    pub fn pop_lines(&mut self, count: usize) -> Vec<u8> {
        self.text.split_off(self.text.len() - self.last_lines(count).len())
    }
}

/// At most the last `most` bytes of `text`, from the start of a line if there is one.
fn tail(text: &[u8], most: usize) -> &[u8] {
    let Some(start) = text.len().checked_sub(most).filter(|&start| start > 0) else { return text };
    let rest = &text[start..];
    &rest[memchr::memchr(b'\n', rest).filter(|at| at + 1 < rest.len()).map_or(0, |at| at + 1)..]
}

/// Notes whether the first thing written is a line end, and takes no more.
struct StartsWithLineEnd(bool);

impl fmt::Write for StartsWithLineEnd {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = text == "\n";
        Err(fmt::Error)
    }
}

impl vt100::Callbacks for Scrollback {
    fn on_scroll(&mut self, row: RowContents<'_>, alternate_screen: bool) {
        if alternate_screen {
            return;
        }
        let (mut text, mut state) = (String::new(), BasicFormattedCaptureState::new());
        let _ = row.write_formatted_basic(&mut text, &mut state);
        if let Some(rows) = &mut self.rows {
            return rows.push(cells::to_shown(&text).into());
        }
        if text.contains('\x1b') {
            text += "\x1b[m";
        }
        // vt100 only tells whether a row wrapped by how it starts the next.
        let mut ends_line = StartsWithLineEnd(false);
        let _ = row.write_formatted_basic(&mut ends_line, &mut state);
        if ends_line.0 {
            text += "\r\n";
        }
        self.push(cells::to_shown(&text).as_bytes());
        self.rows_scrolled += 1;
    }
}
