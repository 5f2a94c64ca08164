//! Divides output into pieces that each take about a millisecond to process.
//!
//! A few bytes can clear or scroll every cell of the screen, so one read from a terminal can hold
//! seconds of work. All sessions share a thread, so the others get a turn between pieces.

use super::Terminal;
use crate::engine::escape::{self, Csi, ESC, Token};

/// The work that one piece may take, counted in cells that are cleared. It is the largest screen.
const BUDGET: usize = 500 * 500;

/// The least that a sequence is charged. Moving the cursor to another line can make the renderer
/// measure that line, which may be far longer than the screen is wide.
const SEQUENCE_COST: usize = BUDGET / 32;

/// The most bytes in a piece that cannot wait in the backlog. Each of them may scroll the screen.
const MOST_EMULATED: usize = 1024;

/// Whether `sequence` may touch every cell: a reset, a clear, a scroll or a change of screen.
fn may_touch_every_cell(sequence: &[u8]) -> bool {
    let Some(csi) = Csi::parse(sequence) else { return sequence == [ESC, b'c'] };
    match csi.action {
        b'J' | b'L' | b'M' | b'S' | b'T' | b'b' => true,
        b'h' | b'l' => csi.numbers().any(|mode| matches!(mode, 47 | 1047 | 1049)),
        _ => false,
    }
}

impl Terminal {
    /// How much of `output` to process before other sessions get a turn. That is all of an
    /// ordinary flood, and never nothing unless `output` is empty.
    pub fn piece_length(&self, output: &[u8]) -> usize {
        let can_wait =
            self.emulator.modes.is_plain() && self.emulator.screen_modes().region.is_none();
        let start = if can_wait { escape::styled_text(output).length } else { 0 };
        let rest = &output[start..output.len().min(start + MOST_EMULATED)];
        let cells = usize::from(self.size().cols.get()) * usize::from(self.size().rows.get());
        let mut cost = 0;
        for token in escape::tokens(rest) {
            let Token::Sequence(sequence) = token else { continue };
            if may_touch_every_cell(sequence) {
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
        for unit in ["x\x1bc", "\x1b[41m\x1b[2J", "\x1b[?25;1049h", "\x1b[999S", "\x1b[999L"] {
            assert_eq!(terminal.piece_length(unit.repeat(500).as_bytes()), unit.len(), "{unit:?}");
        }
    }

    #[test]
    fn text_that_must_be_emulated_at_once_comes_in_short_pieces() {
        for modes in ["\x1b[2;9r", "\x1b[4h"] {
            assert_eq!(terminal(80, 24, modes).piece_length(&[b'\n'; 4096]), 1024);
        }
    }
}
