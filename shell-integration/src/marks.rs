//! Finds the hooks' marks in a terminal's output.
//!
//! A mark is `ESC ] 133 ; KIND ; cleat=SECRET ; FIELDS BEL`. The scanner works on raw bytes and
//! ignores every other escape sequence, so one that a program left open cannot hide a mark, and
//! a mark can be longer than a terminal parser allows.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

const OPENER: &[u8] = b"\x1b]133;";
static OPENERS: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(OPENER));
const BEL: u8 = 7;

/// The most bytes kept of a mark's fields. Only the text of a typed command can pass it.
const LONGEST_FIELDS: usize = 1 << 20;

/// What a shell reports.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mark {
    /// `A`: the prompt hooks are done, and the line editor is next.
    Prompt {
        /// The shell's directory.
        directory: PathBuf,
    },
    /// `C`: the command on offer starts.
    Start,
    /// `T`: a command that was typed starts.
    Typed {
        /// Its text.
        text: String,
        /// False if the text may be that of an earlier command.
        certain: bool,
    },
    /// `E`: what follows is the shell's own output, though the end mark is still to come.
    OutputEnd,
    /// `D`: the command has ended. The shell now waits for a line on its reply pipe.
    End(End),
    /// `P`: the shell has taken a key, or a nested one a line, and gives this answer.
    Answer(String),
    /// `X`: the shell is about to exit.
    Exiting {
        /// Its directory.
        directory: PathBuf,
    },
}

/// How a command ended.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct End {
    /// Its status.
    pub status: i32,
    /// The statuses in its last pipeline, where known.
    pub pipeline: Vec<i32>,
    /// Whether the shell has background jobs.
    pub has_jobs: bool,
    /// The shell's directory.
    pub directory: PathBuf,
}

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

#[derive(Debug, Serialize, Deserialize)]
enum State {
    Outside,
    /// Holds bytes that match a mark's header so far.
    Header(#[serde(with = "serde_bytes")] Vec<u8>),
    Fields {
        kind: u8,
        #[serde(with = "serde_bytes")]
        fields: Vec<u8>,
    },
}

/// Splits a terminal's output into marks and everything else, however it is cut into chunks.
#[derive(Debug, Serialize, Deserialize)]
pub struct Scanner {
    /// A whole header, with a placeholder for the kind.
    #[serde(with = "serde_bytes")]
    header: Vec<u8>,
    state: State,
}

impl Scanner {
    /// A scanner for the marks that carry `secret`.
    pub fn new(secret: &str) -> Self {
        let header = [OPENER, b"?;cleat=", secret.as_bytes(), b";"].concat();
        Self { header, state: State::Outside }
    }

    /// Scans the next chunk. Bytes that may start a mark are held until a later chunk decides.
    pub fn scan(&mut self, mut chunk: &[u8], mut emit: impl FnMut(Piece<'_>)) {
        while let Some(&next) = chunk.first() {
            match &mut self.state {
                State::Outside => {
                    let start = OPENERS.find(chunk).unwrap_or_else(|| open_tail(chunk));
                    if start > 0 {
                        emit(Piece::Bytes(&chunk[..start]));
                    }
                    chunk = &chunk[start..];
                    if !chunk.is_empty() {
                        self.state = State::Header(Vec::with_capacity(self.header.len()));
                    }
                }
                State::Header(held) => {
                    let is_kind = held.len() == OPENER.len() && next.is_ascii_uppercase();
                    if is_kind || (held.len() != OPENER.len() && next == self.header[held.len()]) {
                        held.push(next);
                        chunk = &chunk[1..];
                        if held.len() == self.header.len() {
                            self.state = State::Fields { kind: held[OPENER.len()], fields: vec![] };
                        }
                    } else {
                        if held.get(OPENER.len()) == Some(&b'D') {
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
fn open_tail(chunk: &[u8]) -> usize {
    let earliest = chunk.len().saturating_sub(OPENER.len());
    (earliest..chunk.len()).find(|&at| OPENER.starts_with(&chunk[at..])).unwrap_or(chunk.len())
}

fn parse(kind: u8, fields: &[u8]) -> Option<Mark> {
    let path = |field| PathBuf::from(OsString::from_vec(unescape(field)));
    let numbers = |field| -> Vec<i32> {
        String::from_utf8_lossy(field).split(' ').filter_map(|word| word.parse().ok()).collect()
    };
    let split = |count| fields.splitn(count, |&byte| byte == b';');
    Some(match kind {
        b'A' => Mark::Prompt { directory: path(fields) },
        b'X' => Mark::Exiting { directory: path(fields) },
        b'P' => Mark::Answer(String::from_utf8_lossy(fields).into()),
        b'C' => Mark::Start,
        b'E' => Mark::OutputEnd,
        b'T' => {
            let mut fields = split(2);
            let certain = fields.next()? == b"new";
            Mark::Typed { certain, text: String::from_utf8_lossy(&unescape(fields.next()?)).into() }
        }
        b'D' => {
            let mut fields = split(4);
            Mark::End(End {
                // The shell waits for an answer to every end mark, so none may be dropped.
                status: numbers(fields.next()?).first().copied().unwrap_or(1),
                pipeline: numbers(fields.next()?),
                has_jobs: !fields.next()?.is_empty(),
                directory: path(fields.next()?),
            })
        }
        _ => return None,
    })
}

/// Undoes percent-encoding.
fn unescape(mut field: &[u8]) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut bytes = Vec::with_capacity(field.len());
    while let [first, rest @ ..] = field {
        field = rest;
        if let (b'%', [high, low, rest @ ..]) = (first, rest)
            && let (Some(high), Some(low)) = (digit(high), digit(low))
        {
            bytes.push((high * 16 + low) as u8);
            field = rest;
        } else {
            bytes.push(*first);
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The plain bytes, and each mark or forgery (`None`) with its position among them.
    type Scanned = (Vec<u8>, Vec<(usize, Option<Mark>)>);

    fn scan<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Scanned {
        let (mut scanner, mut bytes, mut marks) = (Scanner::new("S3"), vec![], vec![]);
        for chunk in chunks {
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
    }
}
