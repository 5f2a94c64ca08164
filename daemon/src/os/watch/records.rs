//! The changes of a watch's latest commands, kept for callers who ask late.

use std::collections::VecDeque;

use cleat_proto::FileChanges;

/// How many lists of changes are kept.
const REMEMBERED: usize = 16;

#[derive(Default)]
pub struct Records {
    /// Each list with its command's id, the oldest first. A command can have several.
    latest: VecDeque<(u64, FileChanges)>,
    /// The changes of commands up to this one are not all on record.
    missed_up_to: u64,
}

impl Records {
    pub fn add(&mut self, command: u64, changes: FileChanges) {
        if self.latest.len() >= REMEMBERED
            && let Some((oldest, _)) = self.latest.pop_front()
        {
            self.note_missed_up_to(oldest);
        }
        self.latest.push_back((command, changes));
    }

    pub fn note_missed_up_to(&mut self, command: u64) {
        self.missed_up_to = self.missed_up_to.max(command);
    }

    pub fn note_missed(&mut self, command: u64) {
        self.add(command, incomplete());
    }

    /// What `commands` changed between them, unless none of them is on record.
    pub fn of(&self, commands: &[u64]) -> Option<FileChanges> {
        let wanted = self.latest.iter().filter(|(id, _)| commands.contains(id));
        let missed = commands.iter().any(|id| *id <= self.missed_up_to).then(incomplete);
        wanted.map(|(_, changes)| changes.clone()).chain(missed).reduce(join)
    }
}

fn incomplete() -> FileChanges {
    FileChanges { truncated: true, ..FileChanges::default() }
}

/// What two commands changed between them.
fn join(mut first: FileChanges, second: FileChanges) -> FileChanges {
    let take = |list: &mut Vec<String>, path: &String| {
        list.extract_if(.., |known| known == path).count() > 0
    };
    for path in second.created {
        if take(&mut first.deleted, &path) { &mut first.modified } else { &mut first.created }
            .push(path);
    }
    first.modified.extend(second.modified.into_iter().filter(|path| !first.created.contains(path)));
    for path in second.deleted {
        take(&mut first.modified, &path);
        if !take(&mut first.created, &path) {
            first.deleted.push(path);
        }
    }
    for list in [&mut first.created, &mut first.modified, &mut first.deleted] {
        list.sort_unstable();
        list.dedup();
    }
    FileChanges { truncated: first.truncated || second.truncated, ..first }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_bounded_and_a_command_that_has_left_them_is_incomplete() {
        let created = FileChanges { created: vec!["/new".into()], ..FileChanges::default() };
        let mut records = Records::default();
        for command in 1..=100 {
            records.note_missed(command);
            records.add(command, created.clone());
        }
        assert_eq!(records.latest.len(), REMEMBERED);
        assert_eq!(records.of(&[1]), Some(incomplete()));
        assert_eq!(records.of(&[100]), Some(FileChanges { truncated: true, ..created }));
        assert_eq!(records.of(&[101]), None);
    }
}
