//! Reads the journal: one JSON record on each line, saying which command is where in the log.
//!
//! A line that does not parse is skipped, so a torn record costs only itself. Readers look for
//! their place from the end, so recent commands cost the same however long the journal is.

pub mod record;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;

use self::record::{FORMAT, Record};
use super::folder::{Folder, if_found};

/// The least that is read at a time, going backwards.
const BLOCK: u64 = 8 << 10;

/// A journal as it was at one moment. Later writes and pruning do not change it.
#[derive(Debug, Default)]
pub struct Journal {
    /// Absent if the folder has none.
    file: Option<File>,
    file_length: u64,
    /// Lines that follow those in the file, and are not in it yet.
    appended: Vec<u8>,
}

/// The record on `line`. It is an error if the record names a format that this release cannot read.
fn parse(line: &[u8]) -> io::Result<Option<Record>> {
    match Record::parse(line) {
        Some(Record::Opened { format, .. } | Record::Pruned { format, .. }) if format > FORMAT => {
            Err(io::Error::other(format!(
                "it has format {format}, and this cleat reads up to {FORMAT}; upgrade cleat"
            )))
        }
        record => Ok(record),
    }
}

impl Journal {
    pub fn open(folder: &Folder) -> io::Result<Self> {
        let file = if_found(File::open(folder.journal()))?;
        let file_length =
            file.as_ref().map(File::metadata).transpose()?.map_or(0, |file| file.len());
        Ok(Self { file, file_length, appended: Vec::new() })
    }

    /// Has the journal read as if it went on with `lines`.
    pub fn append(&mut self, lines: &[u8]) {
        // The line before may be torn.
        self.appended.push(b'\n');
        self.appended.extend_from_slice(lines);
    }

    fn reader(&self, offset: u64) -> io::Result<Box<dyn Read + '_>> {
        let appended = &self.appended[offset.saturating_sub(self.file_length) as usize..];
        let Some(mut file) = self.file.as_ref() else { return Ok(Box::new(appended)) };
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(file.take(self.file_length.saturating_sub(offset)).chain(appended)))
    }

    /// Calls `visit` with each record from `offset` on and the offset of its line, until it breaks.
    pub fn read_from(
        &self,
        mut offset: u64,
        mut visit: impl FnMut(Record, u64) -> ControlFlow<()>,
    ) -> io::Result<()> {
        for line in BufReader::new(self.reader(offset)?).split(b'\n') {
            let line = line?;
            if parse(&line)?.is_some_and(|record| visit(record, offset).is_break()) {
                break;
            }
            offset += line.len() as u64 + 1;
        }
        Ok(())
    }

    /// The offset of the last line that `is_wanted`, which is called for each line from the end.
    fn rfind_line(
        &self,
        mut is_wanted: impl FnMut(&[u8]) -> io::Result<bool>,
    ) -> io::Result<Option<u64>> {
        // `text` starts at `start`, and ends where the lines that have been looked at begin.
        let (mut start, mut text) = (self.file_length + self.appended.len() as u64, Vec::new());
        loop {
            while let Some(at) = memchr::memrchr(b'\n', &text) {
                if is_wanted(&text[at + 1..])? {
                    return Ok(Some(start + at as u64 + 1));
                }
                text.truncate(at);
            }
            if start == 0 {
                return Ok(is_wanted(&text)?.then_some(0));
            }
            // Doubling keeps a very long line from being copied many times.
            let length = BLOCK.max(text.len() as u64).min(start);
            start -= length;
            let mut earlier = vec![0; length as usize];
            self.reader(start)?.read_exact(&mut earlier)?;
            earlier.append(&mut text);
            text = earlier;
        }
    }

    /// The offset of the last record that `is_wanted`, which is called for each one from the end.
    pub fn rfind(&self, mut is_wanted: impl FnMut(Record) -> bool) -> io::Result<Option<u64>> {
        self.rfind_line(|line| Ok(parse(line)?.is_some_and(&mut is_wanted)))
    }

    /// The offset at which the last `count` commands start, or 0 if there are fewer.
    pub fn start_of_last(&self, count: usize) -> io::Result<u64> {
        let mut seen = 0;
        let found = self.rfind(|record| {
            seen += usize::from(matches!(record, Record::Began(_)));
            seen == count
        });
        Ok(found?.unwrap_or(0))
    }

    /// The end of `latest`, a session's latest lines, that the journal has not been given yet.
    pub fn unwritten_part<'a>(&self, latest: &'a [u8]) -> io::Result<&'a [u8]> {
        let lines = latest.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let lines: HashSet<_> = lines.collect();
        // The journal may end in a few commands that came after `latest`, but never in this many.
        let mut commands_left = lines.len() + 256;
        let mut written = 0;
        self.rfind_line(|line| {
            if lines.contains(line) {
                written = memchr::memmem::rfind(latest, line).map_or(0, |at| at + line.len() + 1);
                return Ok(true);
            }
            commands_left -= usize::from(matches!(parse(line)?, Some(Record::Began(_))));
            Ok(commands_left == 0)
        })?;
        Ok(latest.get(written..).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn journal(text: &str) -> Journal {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("journal"), text).unwrap();
        Journal::open(&Folder(folder.path().into())).unwrap()
    }

    fn lost(number: u64) -> String {
        format!("{{\"lost\":{{\"start\":0,\"end\":{number}}}}}\n")
    }

    #[test]
    fn both_directions_give_the_same_records_whatever_lies_between() {
        let damage = format!("{}\n\n{{\"later\":1}}\n{}", "x".repeat(200_000), lost(u64::MAX));
        let text: String =
            (0..5000).map(lost).chain([damage, lost(5000), "{\"torn".into()]).collect();
        let mut journal = journal(&text);
        journal.append(lost(5001).as_bytes());
        let expected: Vec<_> = (0..=5001).map(|end| Record::Lost(0..end)).collect();

        let (mut forward, mut backward) = (Vec::new(), Vec::new());
        let visit = |record, offset| {
            forward.push((record, offset));
            ControlFlow::Continue(())
        };
        journal.read_from(0, visit).unwrap();
        let found = journal.rfind(|record| {
            backward.insert(0, record);
            false
        });
        assert_eq!((found.unwrap(), &backward), (None, &expected));
        assert!(forward.iter().map(|(record, _)| record).eq(&expected));
        for (wanted, offset) in [0, 2500, 5000, 5001].map(|index| &forward[index]) {
            assert_eq!(journal.rfind(|record| record == *wanted).unwrap(), Some(*offset));
        }
    }

    #[test]
    fn only_lines_after_the_last_written_one_are_unwritten() {
        let latest = [2, 3, 4].map(lost).concat();
        for (written, unwritten) in [(&[1, 2, 9][..], &[3, 4][..]), (&[1], &[2, 3, 4]), (&[4], &[])]
        {
            let [written, unwritten] = [written, unwritten]
                .map(|all| all.iter().map(|&number| lost(number)).collect::<String>());
            assert_eq!(
                journal(&written).unwritten_part(latest.as_bytes()).unwrap(),
                unwritten.as_bytes()
            );
        }
    }
}
