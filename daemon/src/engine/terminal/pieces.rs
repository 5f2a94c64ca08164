//! Divides output into pieces that each take about a millisecond to process.
//!
//! A few bytes can clear or scroll every cell of the screen, so one read from a terminal can hold
//! seconds of work. All sessions share a thread, so the others get a turn between pieces.

use super::Terminal;
use super::modes::dec;
use crate::engine::escape::{self, ALTERNATE_SCREEN_MODES, Csi, ESC, Token};

/// The work that one piece may take, counted in cells that are cleared. It is the largest screen.
const BUDGET: usize = 500 * 500;

/// The least that a sequence is charged. Moving the cursor to another line can make the renderer
/// measure that line, which may be far longer than the screen is wide.
const SEQUENCE_COST: usize = BUDGET / 32;

/// The most bytes in a piece that cannot wait in the backlog. Each of them may scroll the screen.
const MOST_EMULATED: usize = 1024;

/// Between side margins, scrolling copies cells. Copying one costs as much as clearing this many.
const COPY_COST: usize = 16;

/// Whether `sequence` may touch every cell: a reset, a clear, a scroll or a change of screen.
fn may_touch_every_cell(sequence: &[u8]) -> bool {
    let Some(csi) = Csi::parse(sequence) else { return matches!(sequence, b"\x1bc" | b"\x1b#8") };
    let is_screen = |mode| ALTERNATE_SCREEN_MODES.contains(&mode);
    match csi.action {
        b'J' | b'L' | b'M' | b'S' | b'T' | b'^' | b'b' | b'}' | b'~' => true,
        b'@' | b'A' => csi.intermediate.is_some(),
        // Mode 3 switches between 80 and 132 columns, which clears the screen.
        b'h' | b'l' => csi.numbers().any(|mode| mode == 3 || is_screen(mode)),
        _ => false,
    }
}

impl Terminal {
    /// How much of `output` to process before other sessions get a turn. That is all of an
    /// ordinary flood, and never nothing unless `output` is empty.
    pub fn piece_length(&self, output: &[u8]) -> usize {
        let cells = usize::from(self.size().cols.get()) * usize::from(self.size().rows.get());
        let can_wait = self.emulator.is_plain() && !self.emulator.is_on(dec::SIDE_MARGINS);
        let start = if can_wait { escape::styled_text(output).length } else { 0 };
        let most = match self.emulator.has_side_margins() {
            true => (BUDGET / (COPY_COST * cells)).clamp(1, MOST_EMULATED),
            false => MOST_EMULATED,
        };
        let mut rest = &output[start..output.len().min(start + most)];
        if self.emulator.is_on(dec::SIDE_MARGINS) {
            // An `s` may end the sequence that sets them, even if that began in an earlier piece.
            rest = rest.split_inclusive(|&byte| byte == b's').next().unwrap_or(rest);
        }
        let mut cost = 0;
        for token in escape::tokens(rest) {
            let Token::Sequence(sequence) = token else { continue };
            if matches!(sequence, [ESC, b'[', _, .., b's']) {
                cost = BUDGET;
            } else if may_touch_every_cell(sequence) {
                // A row that scrolls away is also turned into text, which costs more than clearing.
                cost += SEQUENCE_COST.max(4 * cells);
            } else if !escape::is_style(sequence) {
                cost += SEQUENCE_COST;
            }
            if cost >= BUDGET {
                return sequence.as_ptr_range().end.addr() - output.as_ptr().addr();
            }
        }
        start + rest.len()
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::terminal;

    #[test]
    fn floods_and_prompts_stay_whole() {
        let prompt = "\x1b[?2004h\x1b]0;title\x07\r\x1b[J\x1b[32m$\x1b[m ".to_owned();
        let floods = ["y\r\n", "\x1b[31m\x1b[Kerror\x1b[m\x1b[K\r\n"].map(|line| line.repeat(2000));
        for output in floods.iter().chain([&prompt]) {
            assert_eq!(terminal(120, 40, "").piece_length(output.as_bytes()), output.len());
        }
    }

    #[test]
    fn a_piece_holds_one_sequence_that_touches_all_of_a_large_screen() {
        let terminal = terminal(500, 200, "");
        let others = ["\x1b#8", "\x1b[?3l", "\x1b[?2J", "\x1b[9 @", "\x1b[?69h\x1b[2;9s"];
        let units = ["x\x1bc", "\x1b[41m\x1b[2J", "\x1b[?25;1049h", "\x1b[999S", "\x1b[999L"];
        for unit in [units, others].concat() {
            assert_eq!(terminal.piece_length(unit.repeat(500).as_bytes()), unit.len(), "{unit:?}");
        }
    }

    #[test]
    fn text_that_must_be_emulated_at_once_comes_in_short_pieces() {
        for modes in ["\x1b[2;9r", "\x1b[4h"] {
            assert_eq!(terminal(80, 24, modes).piece_length(&[b'\n'; 4096]), 1024);
        }
        assert_eq!(terminal(500, 200, "\x1b[?69h\x1b[2;499s").piece_length(b"\n\n"), 1);
        assert_eq!(terminal(500, 200, "\x1b[?69h").piece_length(b"499s\n\n"), 4);
    }
}
