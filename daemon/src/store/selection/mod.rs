//! Parts of a log that have been chosen on a session's task, to be read on any thread.

mod reader;

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tokio::sync::oneshot;

use self::reader::Reader;
use super::files::Files;
use super::lookup::Snapshot;
use super::loss::{Loss, Losses};
use super::section::Section;
use crate::engine::escape;
use crate::engine::text::{Cancellation, Gap};

/// The most output that is rendered on the thread that all sessions share, if it is styled text.
const MOST_QUICK_TEXT: usize = 32 << 10;
/// The same if it moves the cursor or erases, which can cost far more for each byte.
const MOST_QUICK_REDRAWS: usize = 2 << 10;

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

/// One selected range: a start that is in the file, and a rest that was still in memory.
#[derive(Debug, Default)]
pub(super) struct Span {
    pub in_file: Range<u64>,
    pub from_memory: Vec<u8>,
    /// The line ends in the section before the part from memory, if they are known.
    pub lines_before_memory: Option<u64>,
}

/// What the disk thread has to do before the file is read.
#[derive(Debug)]
pub(super) enum Prerequisite {
    /// Write the output that it has been given.
    Writes(oneshot::Receiver<()>),
    /// Do that and open the journal, which alone has the sections for this range of the log.
    Journal(oneshot::Receiver<io::Result<Snapshot>>, Range<u64>),
}

/// The section that is still being written, whose ring may go round while it is read.
#[derive(Debug)]
pub(super) struct GrowingSection {
    pub start: u64,
    pub length: Arc<AtomicU64>,
}

/// Parts of a log.
#[derive(Debug)]
pub struct Selection {
    pub(super) files: Arc<Files>,
    pub(super) spans: Vec<Span>,
    /// The sections that the parts in the file lie in, in order.
    pub(super) sections: Vec<Section>,
    /// Losses besides those that `files` knows.
    pub(super) losses: Losses,
    pub(super) growing: Option<GrowingSection>,
    pub(super) prerequisite: Option<Prerequisite>,
    cancellation: Cancellation,
}

impl Selection {
    /// A selection of nothing, yet.
    pub(super) fn new(files: Arc<Files>) -> Self {
        Self {
            files,
            spans: Vec::new(),
            sections: Vec::new(),
            losses: Losses::default(),
            growing: None,
            prerequisite: None,
            cancellation: Cancellation::default(),
        }
    }

    /// A selection of `ranges` that have been written, in `sections` that no longer grow.
    pub(super) fn of_file(
        files: Arc<Files>,
        ranges: &[Range<u64>],
        sections: Vec<Section>,
        losses: Losses,
    ) -> Self {
        let span = |range: &Range<u64>| Span { in_file: range.clone(), ..Span::default() };
        Self { spans: ranges.iter().map(span).collect(), sections, losses, ..Self::new(files) }
    }

    /// Makes reading stop early once `cancellation` is set.
    pub fn stop_on(&mut self, cancellation: Cancellation) {
        self.cancellation = cancellation;
    }

    /// Whether reading needs the disk or rendering may be slow, so that both belong on a thread
    /// that may block.
    pub fn blocks(&self) -> bool {
        let length: usize = self.spans.iter().map(|span| span.from_memory.len()).sum();
        let redraws = |Span { from_memory: bytes, .. }: &Span| {
            escape::styled_text(bytes).length < bytes.len()
        };
        self.spans.iter().any(|span| !span.in_file.is_empty())
            || length > MOST_QUICK_TEXT
            || length > MOST_QUICK_REDRAWS && self.spans.iter().any(redraws)
    }

    /// Passes the parts to `visit`, until it breaks. It can be called again.
    pub fn read(&mut self, mut visit: impl FnMut(Part<'_>) -> ControlFlow<()>) {
        match self.prerequisite.take() {
            Some(Prerequisite::Writes(done)) => drop(done.blocking_recv()),
            Some(Prerequisite::Journal(snapshot, range)) => {
                let snapshot = snapshot.blocking_recv().map_err(io::Error::other).flatten();
                match snapshot.and_then(|snapshot| snapshot.locate(range.clone())) {
                    Ok((sections, losses)) => {
                        self.add_older(sections, losses.iter().copied(), range.end)
                    }
                    // Output without a section is reported as a gap.
                    Err(error) => tracing::warn!(%error, "cannot read a journal"),
                }
            }
            None => {}
        }
        let _ = Reader::new(self, &mut visit).read();
    }

    /// Adds what the journal says about the log before `end`.
    fn add_older(&mut self, sections: Vec<Section>, losses: impl Iterator<Item = Loss>, end: u64) {
        self.sections.splice(..0, sections.into_iter().filter(|section| section.start < end));
        self.losses.extend(losses.filter(|loss| loss.start.offset < end));
    }
}
