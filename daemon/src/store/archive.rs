//! All the commands that are stored under one name, for a search.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::files::Files;
use super::index::Index;
use super::lookup::{Snapshot, unreadable};
use super::{Disk, Folder, Selection};
use crate::engine::Entry;

/// A name's whole journal, as it was at one moment.
pub struct Archive {
    files: Arc<Files>,
    index: Index,
    /// The text of each command that has not been forgotten, by its id.
    texts: HashMap<u64, String>,
}

impl Archive {
    /// What has been flushed to `folder`. An error is the text for a refusal.
    pub async fn open(disk: &Disk, folder: Folder) -> Result<Self, String> {
        let files = disk.open(folder);
        let opened = Snapshot::read(disk, &files.clone(), move |mut snapshot| {
            let mut texts = HashMap::new();
            let (index, _) = snapshot.index(0, |began| {
                texts.extend((!began.forgotten).then(|| (began.id, began.command.clone())));
                true
            })?;
            Ok(Self { files, index, texts })
        });
        opened.await.map_err(unreadable)
    }

    /// Each command, its text and its output, the oldest first. The output includes what background
    /// jobs printed before the next command.
    pub fn commands(&self) -> impl Iterator<Item = (&Entry, &str, Selection)> {
        let entries = &self.index.past.entries;
        entries.iter().enumerate().filter_map(|(at, entry)| {
            let next = entries.get(at + 1).map_or(u64::MAX, |next| next.range.start);
            Some((entry, self.texts.get(&entry.id)?.as_str(), self.select(&entry.range, next)))
        })
    }

    /// Selects a command's `own` output, and that of jobs up to offset `next`.
    fn select(&self, own: &Range<u64>, next: u64) -> Selection {
        let Index { past, sections, losses, .. } = &self.index;
        let jobs = &past.background[past.background.partition_point(|it| it.start < own.end)..];
        let ranges = [own].into_iter().chain(jobs.iter().take_while(|it| it.start < next));
        let ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).cloned().collect();
        let later = &sections[sections.partition_point(|section| section.start < own.start)..];
        let sections = later.iter().take_while(|section| section.start < next).copied().collect();
        Selection::of_file(self.files.clone(), &ranges, sections, losses.clone())
    }
}
