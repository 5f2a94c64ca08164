//! Works out from a journal what is where in its log.

use std::io;
use std::ops::Range;

use super::files::Folder;
use super::journal::{self, Record};
use super::section::Section;
use crate::engine::{Entry, Past};

/// What a journal says.
#[derive(Debug, Default)]
pub struct Index {
    pub past: Past,
    /// The sections that hold commands' or background jobs' output, in order.
    pub sections: Vec<Section>,
    pub losses: Vec<Range<u64>>,
    /// Where the next section can go in the file.
    pub file_end: u64,
}

impl Index {
    /// Reads the folder's journal, as if it went on with the lines in `more`.
    pub fn load(folder: &Folder, more: &[u8]) -> io::Result<Self> {
        let mut index = Self::default();
        let more = more.split(|&byte| byte == b'\n').map(|line| Ok(line.to_vec()));
        journal::read(journal::lines(&folder.journal())?.chain(more), |record, _| {
            index.add(record)
        })?;
        index.file_end = std::fs::metadata(folder.log()).map_or(0, |log| log.len());
        index.close_unended(index.file_end);
        for section in &index.sections {
            index.file_end = index.file_end.max(section.file_end());
            index.past.end = index.past.end.max(section.end());
        }
        Ok(index)
    }

    fn add(&mut self, record: Record) {
        match record {
            Record::Opened { .. } => {}
            Record::Began(journal::Began { id, cols, start, layout, .. }) => {
                self.close_unended(layout.offset);
                self.shorten_to(start);
                self.past.last_id = self.past.last_id.max(id);
                self.past.entries.push(Entry { id, range: start..start, status: None, cols });
                self.sections.push(Section { start, length: 0, layout, cut: None });
            }
            Record::Ended(ended) => {
                if let Some((entry, section)) =
                    self.latest().filter(|(entry, _)| entry.id == ended.id)
                {
                    (section.length, section.cut) = (section.length.max(ended.length), ended.cut);
                    (entry.range.end, entry.status) =
                        (section.start + ended.length, Some(ended.status));
                }
            }
            Record::Section { section, .. }
                if self.sections.last().is_some_and(|last| {
                    (last.start, last.length) >= (section.start, section.length)
                }) => {}
            Record::Section { section, background } => {
                self.sections.pop_if(|last| last.start == section.start);
                self.sections.push(section);
                self.past.background.extend(background);
            }
            Record::Lost(range) => self.losses.push(range),
            Record::Pruned { last_id, end, .. } => {
                (self.past.last_id, self.past.end) = (last_id, end)
            }
        }
    }

    /// The latest command and its section, if no other section has followed.
    fn latest(&mut self) -> Option<(&mut Entry, &mut Section)> {
        let both = self.past.entries.last_mut().zip(self.sections.last_mut());
        both.filter(|(entry, section)| entry.range.start == section.start)
    }

    /// Gives a command without an end record the output up to `offset` in the file.
    fn close_unended(&mut self, offset: u64) {
        if let Some((entry, section)) = self.latest().filter(|(entry, _)| entry.status.is_none()) {
            // A ring that has gone round cannot be put in order without a record of its cut.
            let (written, layout) = (offset.saturating_sub(section.layout.offset), section.layout);
            if section.cut.is_none() {
                section.length =
                    if written < layout.head + layout.ring { written } else { layout.head };
            }
            entry.range.end = section.end();
        }
    }

    /// Keeps the latest command from reaching past `start`, where the next begins.
    fn shorten_to(&mut self, start: u64) {
        if let Some((entry, section)) = self.latest() {
            section.length = section.length.min(start.saturating_sub(section.start));
            entry.range.end = entry.range.end.min(section.end());
        }
    }
}
