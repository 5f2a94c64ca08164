//! Works out from part of a journal what is where in its log.

use std::io;
use std::ops::{ControlFlow, Range};

use super::ids::LastId;
use super::journal::Journal;
use super::journal::record::{Began, Ended, Record};
use super::loss::{Loss, Losses};
use super::section::{Layout, Section};
use crate::engine::{Entry, Past};

/// What a run of consecutive records says.
#[derive(Debug, Default)]
pub struct Index {
    pub past: Past,
    /// The sections that hold commands' or background jobs' output, in order.
    pub sections: Vec<Section>,
    pub losses: Losses,
    /// The latest command, while no record has said where its output ends.
    unended: Option<Unended>,
}

/// What is known about a command without an `ended` record.
#[derive(Debug, Default)]
struct Unended {
    /// The furthest log offset that a loss recorded since its start reaches.
    lost_until: u64,
    /// Whether a `section` record has given its length.
    is_measured: bool,
    /// Whether another session has opened since, which explains a jump in the ids.
    is_from_earlier_session: bool,
}

/// What follows a command without an `ended` record, and so limits its output.
#[derive(Debug)]
pub struct Successor {
    pub log_offset: u64,
    pub file_offset: u64,
    /// Whether commands whose records are gone may have run in between.
    pub may_skip_commands: bool,
}

impl Index {
    /// Reads `journal` from `offset`, up to the first command that `is_wanted` refuses. After that
    /// it takes only losses, which can be recorded long after the output that they cost.
    pub fn load(
        journal: &Journal,
        offset: u64,
        mut is_wanted: impl FnMut(&Began) -> bool,
    ) -> io::Result<Self> {
        let mut index = Self::default();
        if offset > 0 {
            // The first record gives the format, and says what has been pruned.
            journal.read_from(0, |record, _| {
                if matches!(record, Record::Pruned { .. }) {
                    index.add(record);
                }
                ControlFlow::Break(())
            })?;
        }
        let mut refused_from = None;
        journal.read_from(offset, |record, _| {
            match (record, refused_from) {
                (Record::Began(began), None) if !is_wanted(&began) => {
                    index.end_before(&began);
                    refused_from = Some(began.start);
                }
                (record, None) => index.add(record),
                (record, Some(end)) => {
                    index.losses.extend(loss_in(&record).filter(|loss| loss.start.offset < end))
                }
            }
            ControlFlow::Continue(())
        })?;
        Ok(index)
    }

    /// The latest commands of `journal`, whose log's file has `file_length`. They tell where the
    /// log ends and which id was the last.
    pub fn of_latest(journal: &Journal, file_length: u64) -> io::Result<Self> {
        // Ids can be a little out of order, so more than the last command is read.
        let mut index = Self::load(journal, journal.start_of_last(256)?, |_| true)?;
        index.end_at_file_end(file_length, None);
        Ok(index)
    }

    fn add(&mut self, record: Record) {
        if let Some(loss) = loss_in(&record) {
            self.losses.add(loss);
            if let Some(unended) = &mut self.unended {
                unended.lost_until = unended.lost_until.max(loss.end.offset);
            }
        }
        match record {
            Record::Opened { .. } => {
                self.unended.iter_mut().for_each(|unended| unended.is_from_earlier_session = true)
            }
            Record::Began(began) => self.add_began(&began),
            Record::Ended(ended) => self.add_ended(&ended),
            Record::Section { section, background } => self.add_section(section.into(), background),
            Record::Pruned { last_id, .. } => self.past.last_id = self.past.last_id.max(last_id),
            Record::Lost(_) | Record::Gap(_) | Record::Times(_) => {}
        }
    }

    fn add_began(&mut self, began: &Began) {
        let &Began { id, cols, start, layout, .. } = began;
        // A daemon that crashed can have written records which the next one then makes again.
        let later = self.past.entries.iter().rev().take_while(|entry| entry.range.start >= start);
        if later.clone().any(|entry| entry.id == id) {
            self.past.entries.truncate(self.past.entries.len() - later.count());
            self.sections.retain(|section| section.start < start);
            self.past.background.retain(|range| range.start < start);
            self.unended = None;
        }
        self.end_before(began);
        self.past.last_id = self.past.last_id.max(id);
        self.past.entries.push(Entry { id, range: start..start, status: None, cols });
        self.sections.push(Section {
            start,
            length: 0,
            lines: None,
            layout: layout.into(),
            cut: None,
        });
        self.unended = Some(Unended::default());
    }

    fn add_ended(&mut self, ended: &Ended) {
        if let Some((entry, section)) = self.past.entries.last_mut().zip(self.sections.last_mut())
            && entry.id == ended.id
            && self.unended.take().is_some()
        {
            section.length = ended.length;
            section.lines = ended.lines;
            section.cut = ended.cut.map(Into::into);
            entry.range.end = section.end();
            entry.status = Some(ended.status);
        }
    }

    fn add_section(&mut self, section: Section, background: Vec<Range<u64>>) {
        let last = self.sections.last().map(|last| (last.start, last.length));
        if let Some(unended) = &mut self.unended
            && last.is_some_and(|(start, _)| start == section.start)
        {
            unended.is_measured = true;
        } else if last >= Some((section.start, section.length)) {
            // The `open` file can be older than the journal.
            return;
        } else {
            self.end_unended(Successor {
                log_offset: section.start,
                file_offset: section.layout.offset,
                may_skip_commands: false,
            });
        }
        self.sections.pop_if(|last| last.start == section.start);
        self.sections.push(section);
        self.past.background.retain(|range| range.start < section.start);
        self.past.background.extend(background);
    }

    /// Ends the latest command, if it has not ended, where `next` begins.
    fn end_before(&mut self, next: &Began) {
        let is_next_id = self.past.entries.last().is_some_and(|last| last.id + 1 == next.id);
        let is_new_session = self.unended.as_ref().is_some_and(|it| it.is_from_earlier_session);
        self.end_unended(Successor {
            log_offset: next.start,
            file_offset: Layout::from(next.layout).offset,
            may_skip_commands: !is_next_id && !is_new_session,
        });
    }

    /// If the journal's last command has no end, gives it the rest of a log file of `file_length`.
    /// Returns records that say so, without which it would also get what a later session appends.
    pub fn end_at_file_end(&mut self, file_length: u64, last_id: Option<LastId>) -> Vec<Record> {
        let ended = self.end_unended(Successor {
            log_offset: u64::MAX,
            file_offset: file_length,
            may_skip_commands: matches!(last_id, Some(LastId::Used(id)) if id > self.past.last_id),
        });
        let Some((section, doubtful)) = ended else { return Vec::new() };
        let section = Record::Section { section: section.into(), background: Vec::new() };
        [section].into_iter().chain(doubtful.into_iter().flat_map(Record::of_loss)).collect()
    }

    /// Gives a command without an `ended` record the output up to `next`. Returns its section, and
    /// the part of that which cannot be trusted.
    pub fn end_unended(&mut self, next: Successor) -> Option<(Section, Option<Loss>)> {
        let unended = self.unended.take()?;
        let (entry, section) = self.past.entries.last_mut().zip(self.sections.last_mut())?;
        let (layout, measured) = (section.layout, section.length);
        let mut trusted = u64::MAX;
        if !unended.is_measured {
            section.length = layout.stored(next.file_offset.saturating_sub(layout.offset));
            if next.may_skip_commands {
                trusted = 0;
            } else if section.length == layout.head + layout.ring {
                // The ring is full, and may have gone round.
                trusted = layout.head;
            }
        }
        let end = section.end().max(unended.lost_until).min(next.log_offset);
        section.length = end.saturating_sub(section.start);
        section.lines = section.lines.filter(|_| section.length == measured);
        entry.range.end = section.end();
        let doubtful = (trusted < section.length).then(|| Loss::of(section.start + trusted..end));
        self.losses.extend(doubtful);
        Some((*section, doubtful))
    }

    /// The log offset after everything that the records tell of.
    pub fn log_end(&self) -> u64 {
        self.sections.iter().map(Section::end).fold(self.losses.end(), u64::max)
    }

    /// The length that the records say the log's file has.
    pub fn file_end(&self) -> u64 {
        self.sections.iter().map(Section::file_end).max().unwrap_or(0)
    }
}

fn loss_in(record: &Record) -> Option<Loss> {
    match record {
        Record::Lost(range) => Some(Loss::of(range.clone())),
        Record::Gap(gap) => Some((*gap).into()),
        Record::Pruned { end, .. } => Some(Loss::of(0..*end)),
        _ => None,
    }
}
