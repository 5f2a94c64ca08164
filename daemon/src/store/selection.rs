//! Reads parts of a log, from memory and from its file.

use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::oneshot;

use super::files::Files;
use crate::engine::escape::Framer;
use crate::engine::text::Gap;

const BLOCK: u64 = 64 << 10;

#[derive(Debug)]
pub(super) enum Piece {
    Memory(Vec<u8>),
    File {
        /// Its place in the log.
        range: Range<u64>,
        /// Its place in the file.
        offset: u64,
        /// For a ring still in use: the section's length, and the length at which the piece's
        /// first byte is overwritten.
        overwritten: Option<(Arc<AtomicU64>, u64)>,
    },
    Gap(Gap),
    Break,
}

/// What reading a [`Selection`] gives.
#[derive(Debug)]
pub enum Part<'a> {
    /// Output, in whole sequences and characters.
    Bytes(&'a [u8]),
    /// Output that is not stored.
    Gap(Gap),
    /// One selected range has ended, and another follows.
    Break,
}

/// Parts of a log.
#[derive(Debug)]
pub struct Selection {
    pub(super) files: Arc<Files>,
    pub(super) pieces: Vec<Piece>,
    /// Fires once the pieces in the file have been written.
    pub(super) written: Option<oneshot::Receiver<()>>,
}

impl Selection {
    /// Whether reading needs the disk, and so belongs on a thread that may block.
    pub fn blocks(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::File { .. }))
    }

    /// Passes the parts to `visit`, until it breaks. It can be called again.
    pub fn read(&mut self, mut visit: impl FnMut(Part<'_>) -> ControlFlow<()>) {
        if let Some(written) = self.written.take() {
            let _ = written.blocking_recv();
        }
        let file = self.blocks().then(|| File::open(self.files.folder.log()).ok()).flatten();
        let mut reader = Reader { framer: Framer::default(), missing: 0, visit: &mut visit };
        let _ =
            self.pieces.iter().chain([&Piece::Memory(vec![])]).try_for_each(|piece| match piece {
                Piece::Memory(bytes) => reader.bytes(bytes),
                Piece::Gap(gap) => reader.interrupt(Part::Gap(*gap)),
                Piece::Break => reader.interrupt(Part::Break),
                Piece::File { range, offset, overwritten } => {
                    let mut block = Vec::new();
                    let mut at = range.start;
                    while at < range.end {
                        let (end, lost) = self.next_block(at..range.end.min(at + BLOCK));
                        let distance = at - range.start;
                        block.resize((end - at) as usize, 0);
                        let read = !lost
                            && file.as_ref().is_some_and(|file| {
                                file.read_exact_at(&mut block, offset + distance).is_ok()
                            });
                        let intact = overwritten.as_ref().is_none_or(|(length, limit)| {
                            length.load(Ordering::Acquire) <= limit + distance
                        });
                        if read && intact {
                            reader.bytes(&block)?;
                        } else {
                            reader.missing += end - at;
                        }
                        at = end;
                    }
                    ControlFlow::Continue(())
                }
            });
        let rest = reader.framer.take_rest();
        let _ = visit(Part::Bytes(&rest));
    }

    /// Where the first part of `range` that is all written, or all lost, ends; and if it is lost.
    fn next_block(&self, range: Range<u64>) -> (u64, bool) {
        match self.files.progress().losses.iter().find(|lost| lost.end > range.start) {
            Some(lost) if lost.start <= range.start => (lost.end.min(range.end), true),
            Some(lost) => (lost.start.min(range.end), false),
            None => (range.end, false),
        }
    }
}

struct Reader<'a> {
    framer: Framer,
    /// Bytes that could not be read, and have not been reported yet.
    missing: u64,
    visit: &'a mut dyn FnMut(Part<'_>) -> ControlFlow<()>,
}

impl Reader<'_> {
    fn bytes(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        self.report_missing()?;
        let mut flow = ControlFlow::Continue(());
        self.framer.push(bytes, |whole| flow = (self.visit)(Part::Bytes(whole)));
        flow
    }

    fn interrupt(&mut self, part: Part<'_>) -> ControlFlow<()> {
        self.report_missing()?;
        (self.visit)(Part::Bytes(&self.framer.take_rest()))?;
        (self.visit)(part)
    }

    fn report_missing(&mut self) -> ControlFlow<()> {
        match std::mem::take(&mut self.missing) {
            0 => ControlFlow::Continue(()),
            bytes => self.interrupt(Part::Gap(Gap { bytes, lines: 0 })),
        }
    }
}
