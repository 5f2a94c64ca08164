//! The journal's records, as plain structs. Their names are the format in `docs/storage.md`.
//!
//! A reader skips a record or a field that it does not know, so adding one needs no new format.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::store::{loss, section};

/// The format that this release writes.
pub const FORMAT: u32 = 1;

/// No real id, offset or length comes near this, and sums of such numbers cannot overflow.
const LARGEST_NUMBER: u64 = 1 << 56;

/// A line of the journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// A session was opened under this name. Only `format` is sure to be in a later release's.
    Opened {
        format: u32,
        #[serde(default)]
        project: String,
        #[serde(default)]
        session: String,
        #[serde(default)]
        time_ms: u64,
    },
    /// A command started.
    Began(Began),
    /// It ended.
    Ended(Ended),
    /// How far a section has got, and the ranges of it that background jobs printed. A section is
    /// recorded only if it has such ranges, or if its command has no end.
    Section { section: Section, background: Vec<Range<u64>> },
    /// When parts of the running command's output came: each is a log offset, and milliseconds
    /// since 1970.
    Times(Vec<(u64, u64)>),
    /// This part of the log is not in the file.
    Lost(Range<u64>),
    /// The same with more detail. Release 0.1 would skip a `lost` record that had more fields.
    Gap(Gap),
    /// The records before this one have been removed, with the log up to `end`.
    Pruned { format: u32, last_id: u64, end: u64 },
}

/// The start of a command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Began {
    pub id: u64,
    pub command: String,
    pub cwd: String,
    pub by: Author,
    /// Milliseconds since 1970.
    pub time_ms: u64,
    pub cols: u16,
    /// Release 0.1 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u16>,
    /// Where its output starts in the log.
    pub start: u64,
    pub layout: Layout,
    /// Whether its text and output have been removed on request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
}

/// Who gave a command.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Agent,
    Person,
}

/// The end of a command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub id: u64,
    pub status: i32,
    /// The shell's directory afterwards.
    pub cwd: String,
    /// Milliseconds since 1970.
    pub time_ms: u64,
    /// The bytes of output, stored or not.
    pub length: u64,
    /// The line ends in those bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lines: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
}

/// The record of a [`section::Section`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Section {
    start: u64,
    length: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lines: Option<u64>,
    layout: Layout,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cut: Option<Cut>,
}

/// The record of a [`section::Layout`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    offset: u64,
    head: u64,
    ring: u64,
}

/// The record of a [`section::Cut`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    end: u64,
    lines: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lines_before: Option<u64>,
}

/// The record of a [`loss::Loss`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    start: u64,
    end: u64,
    lines_at_start: Option<u64>,
    lines_at_end: Option<u64>,
    file_offset: u64,
}

impl Record {
    /// The record on a line, unless the line is torn, damaged or of an unknown kind.
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line)
            .ok()
            .filter(|record: &Self| record.largest_number() < LARGEST_NUMBER)
    }

    fn largest_number(&self) -> u64 {
        let of_layout = |Layout { offset, head, ring }| offset.max(head).max(ring);
        let of_cut = |cut: Option<Cut>| {
            cut.map_or(0, |cut| cut.end.max(cut.lines).max(cut.lines_before.unwrap_or(0)))
        };
        match *self {
            Self::Opened { .. } | Self::Times(_) => 0,
            Self::Began(Began { id, start, layout, .. }) => id.max(start).max(of_layout(layout)),
            Self::Ended(Ended { length, cut, .. }) => length.max(of_cut(cut)),
            Self::Section { section: Section { start, length, layout, cut, .. }, .. } => {
                start.max(length).max(of_layout(layout)).max(of_cut(cut))
            }
            Self::Lost(Range { end, .. }) => end,
            Self::Gap(Gap { end, file_offset, .. }) => end.max(file_offset),
            Self::Pruned { last_id, end, .. } => last_id.max(end),
        }
    }

    /// Appends the record's line to `buffer`.
    pub fn write(&self, buffer: &mut Vec<u8>) {
        // Strings and numbers always serialise, and a vector takes any write.
        if serde_json::to_writer(&mut *buffer, self).is_ok() {
            buffer.push(b'\n');
        }
    }

    /// The records that tell of `loss`.
    pub fn of_loss(loss: loss::Loss) -> impl Iterator<Item = Self> {
        let loss::Loss { start, end, file_offset } = loss;
        let gap = Gap {
            start: start.offset,
            end: end.offset,
            lines_at_start: start.lines,
            lines_at_end: end.lines,
            file_offset,
        };
        let for_older_readers = (file_offset == 0).then_some(Self::Lost(gap.start..gap.end));
        [Self::Gap(gap)].into_iter().chain(for_older_readers)
    }

    /// Appends the lines that tell of `losses` to `buffer`.
    pub fn write_losses(losses: &loss::Losses, buffer: &mut Vec<u8>) {
        losses.iter().copied().flat_map(Self::of_loss).for_each(|record| record.write(buffer));
    }
}

impl From<Gap> for loss::Loss {
    fn from(gap: Gap) -> Self {
        Self {
            start: loss::Point { offset: gap.start, lines: gap.lines_at_start },
            end: loss::Point { offset: gap.end, lines: gap.lines_at_end },
            file_offset: gap.file_offset,
        }
    }
}

impl From<section::Section> for Section {
    fn from(section::Section { start, length, lines, layout, cut }: section::Section) -> Self {
        Self { start, length, lines, layout: layout.into(), cut: cut.map(Into::into) }
    }
}

impl From<Section> for section::Section {
    fn from(Section { start, length, lines, layout, cut }: Section) -> Self {
        Self { start, length, lines, layout: layout.into(), cut: cut.map(Into::into) }
    }
}

impl From<section::Layout> for Layout {
    fn from(section::Layout { offset, head, ring }: section::Layout) -> Self {
        Self { offset, head, ring }
    }
}

impl From<Layout> for section::Layout {
    fn from(Layout { offset, head, ring }: Layout) -> Self {
        Self { offset, head, ring }
    }
}

impl From<section::Cut> for Cut {
    fn from(section::Cut { end, lines, lines_before }: section::Cut) -> Self {
        Self { end, lines, lines_before }
    }
}

impl From<Cut> for section::Cut {
    fn from(Cut { end, lines, lines_before }: Cut) -> Self {
        Self { end, lines, lines_before }
    }
}

/// Milliseconds since 1970.
pub fn now_ms() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}
