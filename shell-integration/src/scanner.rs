//! Finds the hooks' marks in a terminal's output.
//!
//! A mark is `ESC ] 133 ; KIND ; cleat=SECRET ; FIELDS BEL`. The scanner works on raw bytes and
//! ignores every other escape sequence, so one that a program left open cannot hide a mark, and
//! a mark can be longer than a terminal parser allows.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::marks::{Mark, parse};

/// How every mark starts, whether it is ours or another program's.
const OPENER: &[u8] = b"\x1b]133;";
static OPENER_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(OPENER));
/// What follows [`OPENER`] in a header, with `?` in place of the kind.
const BEFORE_SECRET: &[u8] = b"?;cleat=";
/// Where in a header the letter for the mark's kind is.
const KIND_INDEX: usize = OPENER.len();
const BEL: u8 = 7;

/// The most bytes kept of a mark's fields. Only the text of a typed command can pass it.
const LONGEST_FIELDS: usize = 1 << 20;

/// A stretch of the terminal's output.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Anything but a mark.
    Bytes(&'a [u8]),
    /// A mark that carries the secret.
    Mark(Mark),
    /// An end mark without the secret starts here. Its bytes follow as ordinary output.
    Forgery,
}

/// How far into a mark the output so far has got. It is part of what [`Scanner::save`] gives.
///
/// It is exhaustive on purpose: code that saves a scanner must not skip a state in silence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScanState<'a> {
    /// The output does not end inside a mark.
    Outside,
    /// It ends in these bytes, which match the start of a mark's header.
    Header(&'a [u8]),
    /// It ends after a whole header, and before the BEL that closes the mark.
    Fields {
        /// The mark's letter.
        kind: u8,
        /// The bytes after the header.
        fields: &'a [u8],
    },
}

/// A [`ScanState`] that owns its bytes.
#[derive(Debug)]
enum State {
    Outside,
    Header(Vec<u8>),
    Fields { kind: u8, fields: Vec<u8> },
}

/// Splits a terminal's output into marks and everything else, however it is cut into chunks.
#[derive(Debug)]
pub struct Scanner {
    /// Everything in a mark before its fields, with `?` in place of the kind.
    header: Vec<u8>,
    state: State,
}

impl Scanner {
    /// A scanner for the marks that carry `secret`.
    pub fn new(secret: &str) -> Self {
        let header = [OPENER, BEFORE_SECRET, secret.as_bytes(), b";"].concat();
        Self { header, state: State::Outside }
    }

    /// The header that it looks for, which holds the secret, and its state.
    pub fn save(&self) -> (&[u8], ScanState<'_>) {
        let state = match &self.state {
            State::Outside => ScanState::Outside,
            State::Header(held) => ScanState::Header(held),
            State::Fields { kind, fields } => ScanState::Fields { kind: *kind, fields },
        };
        (&self.header, state)
    }

    /// The scanner for which [`Scanner::save`] gave these values. It is `None` if the header is
    /// not a mark's, or the state holds more bytes than a scanner ever does.
    pub fn restore(header: &[u8], state: ScanState<'_>) -> Option<Self> {
        if !header.strip_prefix(OPENER)?.starts_with(BEFORE_SECRET) {
            return None;
        }
        let state = match state {
            ScanState::Outside => State::Outside,
            ScanState::Header(held) if held.len() < header.len() => State::Header(held.into()),
            ScanState::Fields { kind, fields } if fields.len() <= LONGEST_FIELDS => {
                State::Fields { kind, fields: fields.into() }
            }
            ScanState::Header(_) | ScanState::Fields { .. } => return None,
        };
        Some(Self { header: header.into(), state })
    }

    /// Scans the next chunk. Bytes that may start a mark are held until a later chunk decides.
    pub fn scan(&mut self, mut chunk: &[u8], mut emit: impl FnMut(Piece<'_>)) {
        while let Some(&next) = chunk.first() {
            match &mut self.state {
                State::Outside => {
                    let start =
                        OPENER_FINDER.find(chunk).unwrap_or_else(|| partial_opener_start(chunk));
                    if start > 0 {
                        emit(Piece::Bytes(&chunk[..start]));
                    }
                    chunk = &chunk[start..];
                    if !chunk.is_empty() {
                        self.state = State::Header(Vec::with_capacity(self.header.len()));
                    }
                }
                State::Header(held) => {
                    let fits_header = if held.len() == KIND_INDEX {
                        next.is_ascii_uppercase()
                    } else {
                        next == self.header[held.len()]
                    };
                    if fits_header {
                        held.push(next);
                        chunk = &chunk[1..];
                        if held.len() == self.header.len() {
                            self.state = State::Fields { kind: held[KIND_INDEX], fields: vec![] };
                        }
                    } else {
                        if held.get(KIND_INDEX) == Some(&b'D') {
                            emit(Piece::Forgery);
                        }
                        emit(Piece::Bytes(held));
                        self.state = State::Outside;
                    }
                }
                State::Fields { kind, fields } => {
                    let end = memchr::memchr(BEL, chunk);
                    let part = &chunk[..end.unwrap_or(chunk.len())];
                    fields.extend(part.iter().take(LONGEST_FIELDS - fields.len()));
                    let Some(end) = end else { return };
                    if let Some(mark) = parse(*kind, fields) {
                        emit(Piece::Mark(mark));
                    }
                    self.state = State::Outside;
                    chunk = &chunk[end + 1..];
                }
            }
        }
    }
}

/// Where an unfinished opener starts at the end of `chunk`, or else the chunk's length.
fn partial_opener_start(chunk: &[u8]) -> usize {
    let earliest = chunk.len().saturating_sub(OPENER.len());
    (earliest..chunk.len()).find(|&at| OPENER.starts_with(&chunk[at..])).unwrap_or(chunk.len())
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::End;

    /// The plain bytes, and each mark or forgery (`None`) with its position among them.
    type Scanned = (Vec<u8>, Vec<(usize, Option<Mark>)>);

    fn scan<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Scanned {
        let (mut scanner, mut bytes, mut marks) = (Scanner::new("S3"), vec![], vec![]);
        for chunk in chunks {
            // Every chunk boundary is also a point at which the daemon may restart.
            let (header, state) = scanner.save();
            scanner = Scanner::restore(header, state).expect("a state that was saved");
            scanner.scan(chunk, |piece| match piece {
                Piece::Bytes(more) => bytes.extend(more),
                Piece::Mark(mark) => marks.push((bytes.len(), Some(mark))),
                Piece::Forgery => marks.push((bytes.len(), None)),
            });
        }
        (bytes, marks)
    }

    #[test]
    fn an_end_mark_carries_any_directory() {
        let (bytes, marks) = scan([&b"a\x1b]133;D;cleat=S3;7;1 7;jobs;/a;b%0A%25\xff\x07z"[..]]);
        let directory = OsString::from_vec(b"/a;b\n%\xff".into()).into();
        let end = End { status: 7, pipeline: vec![1, 7], has_jobs: true, directory };
        assert_eq!((bytes, marks), (b"az".into(), vec![(1, Some(Mark::End(end)))]));
    }

    #[test]
    fn a_mark_without_the_secret_is_output() {
        let forged = b"\x1b]133;D;cleat=S4;0;;;/\x07\x1b]133;A\x07";
        assert_eq!(scan([&forged[..]]), (forged.into(), vec![(0, None)]));
    }

    #[test]
    fn an_open_sequence_cannot_hide_a_mark() {
        let (_, marks) = scan([&b"\x1b]133;\x1b]133;C;cleat=S3;\x07"[..]]);
        assert_eq!(marks, [(6, Some(Mark::Start))]);
    }

    #[test]
    fn a_state_that_no_scanner_has_is_refused() {
        let scanner = Scanner::new("S3");
        let (header, _) = scanner.save();
        let too_long = ScanState::Fields { kind: b'T', fields: &vec![b'x'; LONGEST_FIELDS + 1] };
        assert!(Scanner::restore(b"", ScanState::Outside).is_none());
        assert!(Scanner::restore(OPENER, ScanState::Outside).is_none());
        assert!(Scanner::restore(header, ScanState::Header(header)).is_none());
        assert!(Scanner::restore(header, too_long).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn chunk_boundaries_change_nothing(
            parts in prop::collection::vec(prop::sample::select(vec![
                "text", "\x1b", "\x1b]133;", "\x07", "D;cleat=S", "\x1b]133;D;0\x07", "é",
                "\x1b]133;C;cleat=S3;\x07", "\x1b]133;D;cleat=S3;2;;;/tmp\x07",
            ]), 0..20),
            size in 1..12usize,
        ) {
            let stream = parts.concat().into_bytes();
            prop_assert_eq!(scan(stream.chunks(size)), scan([&stream[..]]));
        }

        #[test]
        fn a_scanner_restored_with_any_held_bytes_finds_the_next_mark(
            held in prop::collection::vec(any::<u8>(), 0..b"\x1b]133;?;cleat=S3;".len()),
        ) {
            let restored = Scanner::restore(b"\x1b]133;?;cleat=S3;", ScanState::Header(&held));
            let mut last = None;
            restored.expect("a short header").scan(b"\x07\x1b]133;C;cleat=S3;\x07", |piece| {
                last = Some(piece == Piece::Mark(Mark::Start));
            });
            prop_assert_eq!(last, Some(true));
        }
    }
}
