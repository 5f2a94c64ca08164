//! Splits the terminal's output into the shells' marks and text.
//!
//! Each shell has a scanner that knows its secret. The session's own shell comes first, and what
//! is not one of its marks goes on to the scanner of the shell inside it. What none of them claims
//! is text, and is passed on in whole sequences and characters.

use cleat_shell_integration::{Mark, Piece, ScanState, Scanner};

use super::escape::Framer;
use crate::saved::v2 as saved;

#[derive(Debug, PartialEq)]
pub enum Decoded<'a> {
    Text(&'a [u8]),
    /// A mark of the shell at this depth, where the session's own is 0.
    Mark(Mark, usize),
    /// An end mark without any shell's secret. Its bytes follow as text.
    Forgery,
}

#[derive(Debug, Default)]
pub struct Decoder {
    scanners: Vec<Scanner>,
    framer: Framer,
}

impl Decoder {
    /// Recognises the marks of a new shell at `depth`, in place of any there or deeper.
    pub fn add_shell(&mut self, depth: usize, secret: &str) {
        self.keep_shells(depth);
        self.scanners.push(Scanner::new(secret));
    }

    /// Forgets all but the outermost `count` shells.
    pub fn keep_shells(&mut self, count: usize) {
        self.scanners.truncate(count);
    }

    pub fn feed(&mut self, chunk: &[u8], mut emit: impl FnMut(Decoded<'_>)) {
        scan(&mut self.scanners, 0, chunk, &mut self.framer, &mut emit);
    }

    /// Gives up an unfinished sequence, once nothing can complete it any more.
    pub fn take_rest(&mut self) -> Vec<u8> {
        self.framer.take_rest()
    }

    pub fn save(&self) -> saved::Decoder<'_> {
        let scanners = self.scanners.iter().map(|scanner| {
            let (header, state) = scanner.save();
            let state = match state {
                ScanState::Outside => saved::ScannerState::Outside,
                ScanState::Header(held) => saved::ScannerState::Header(held.into()),
                ScanState::Fields { kind, fields } => {
                    saved::ScannerState::Fields { kind, fields: fields.into() }
                }
            };
            saved::Scanner { header: header.into(), state }
        });
        saved::Decoder { scanners: scanners.collect(), framer: self.framer.save() }
    }

    /// The decoder in a record, unless that is damaged.
    pub fn restore(saved: saved::Decoder) -> Option<Self> {
        let scanners = saved.scanners.iter().map(|scanner| {
            let state = match &scanner.state {
                saved::ScannerState::Outside => ScanState::Outside,
                saved::ScannerState::Header(held) => ScanState::Header(held),
                saved::ScannerState::Fields { kind, fields } => {
                    ScanState::Fields { kind: *kind, fields }
                }
            };
            Scanner::restore(&scanner.header, state)
        });
        Some(Self {
            scanners: scanners.collect::<Option<_>>()?,
            framer: Framer::restore(saved.framer),
        })
    }
}

/// Takes out the marks of the shell at `depth`, then those of the shells inside it.
fn scan(
    scanners: &mut [Scanner],
    depth: usize,
    bytes: &[u8],
    framer: &mut Framer,
    emit: &mut dyn FnMut(Decoded<'_>),
) {
    let Some((scanner, inner)) = scanners.split_first_mut() else {
        return framer.push(bytes, |whole| emit(Decoded::Text(whole)));
    };
    scanner.scan(bytes, |piece| match piece {
        Piece::Bytes(bytes) => scan(inner, depth + 1, bytes, framer, emit),
        Piece::Mark(mark) => {
            let unfinished = framer.take_rest();
            if !unfinished.is_empty() {
                emit(Decoded::Text(&unfinished));
            }
            emit(Decoded::Mark(mark, depth));
        }
        // To an outer shell's scanner, an inner shell's end mark looks forged.
        Piece::Forgery if inner.is_empty() => emit(Decoded::Forgery),
        Piece::Forgery => {}
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mark_goes_to_the_shell_whose_secret_it_carries() {
        let mut decoder = Decoder::default();
        decoder.add_shell(0, "OUTER");
        decoder.add_shell(1, "INNER");
        let end = |secret| format!("\x1b]133;D;cleat={secret};0;;;/\x07");
        let output = [end("INNER"), "é".into(), end("OUTER"), end("GUESS")].concat();
        let (mut events, mut text) = (Vec::new(), String::new());
        for byte in output.as_bytes().chunks(1) {
            decoder.feed(byte, |decoded| match decoded {
                Decoded::Text(whole) => text += str::from_utf8(whole).unwrap(),
                Decoded::Mark(_, depth) => events.push(Some(depth)),
                Decoded::Forgery => events.push(None),
            });
        }
        assert_eq!((events, text), (vec![Some(1), Some(0), None], format!("é{}", end("GUESS"))));
    }
}
