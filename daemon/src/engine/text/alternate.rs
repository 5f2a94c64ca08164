//! Keeps what is drawn on the alternate screen out of the text, unless nothing takes it away.
//!
//! A full-screen program that dies leaves its screen showing, and the rest of the command prints
//! there. No sequence says where the program's drawing ends. But it places the cursor to draw, and
//! ordinary output does not. So whatever follows the last such jump is held. It is dropped when the
//! screen is left, and becomes text if the screen turns out to have been abandoned.

use crate::engine::escape::{self, ALTERNATE_SCREEN_MODES, Csi, Token};

/// The daemon adds this to a command that ends on the alternate screen. It resets mode 0, which no
/// terminal has, and no program writes the number so.
pub const ABANDONED: &str = "\x1b[?00l";

/// Nothing that draws a screen prints this much without a jump.
const MOST_HELD: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct AlternateScreen {
    pub is_showing: bool,
    held: Vec<u8>,
    /// Whether the last of the held text is a line end.
    ends_line: bool,
}

/// What to make of some output.
pub enum Verdict {
    Render,
    Skip,
    /// Render this earlier output instead.
    Reveal(Vec<u8>),
}

/// Whether `sequence` enters the alternate screen or leaves it, if it does either.
fn switches(sequence: &[u8]) -> Option<bool> {
    let is_set = sequence.ends_with(b"h");
    let csi = (is_set || sequence.ends_with(b"l")).then(|| Csi::parse(sequence))??;
    let is_screen = csi.numbers().any(|mode| ALTERNATE_SCREEN_MODES.contains(&mode));
    (csi.prefix == Some(b'?') && is_screen).then_some(is_set)
}

impl AlternateScreen {
    pub fn judge(&mut self, token: &Token) -> Verdict {
        match *token {
            Token::Sequence(sequence) if !self.is_showing => {
                self.is_showing = switches(sequence) == Some(true);
                Verdict::Render
            }
            Token::Text(_) if !self.is_showing => Verdict::Render,
            Token::Text(text) => {
                self.ends_line = text.ends_with(b"\n");
                self.hold(text)
            }
            Token::Sequence(sequence) => self.judge_sequence(sequence),
        }
    }

    fn judge_sequence(&mut self, sequence: &[u8]) -> Verdict {
        match (sequence, switches(sequence)) {
            _ if sequence == ABANDONED.as_bytes() => self.start_anew(false, true),
            (_, Some(false)) => self.start_anew(false, false),
            // Another program's screen, or `reset`. A program can also enter twice, but only
            // ordinary output leaves a whole line behind.
            (_, Some(true)) => self.start_anew(true, self.ends_line),
            (b"\x1bc", _) => self.start_anew(false, self.ends_line),
            ([escape::ESC, b'[', .., b'H' | b'f' | b'd'], _) => self.start_anew(true, false),
            _ => self.hold(sequence),
        }
    }

    fn hold(&mut self, bytes: &[u8]) -> Verdict {
        self.held.extend_from_slice(bytes);
        if self.held.len() > MOST_HELD { self.start_anew(false, true) } else { Verdict::Skip }
    }

    fn start_anew(&mut self, is_showing: bool, reveals: bool) -> Verdict {
        (self.is_showing, self.ends_line) = (is_showing, false);
        if reveals {
            return Verdict::Reveal(std::mem::take(&mut self.held));
        }
        self.held.clear();
        Verdict::Skip
    }
}
