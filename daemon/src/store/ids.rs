//! The last command id of each session name, so that no id is given to two commands.
//!
//! The journal cannot promise that: it may be full, deleted, turned off, or a moment behind when
//! the power fails. So one file for the host has a line for each name. The lines have one width
//! and are overwritten in place, and blank ones are added ahead, so a full disk does not stop it.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use super::folder::{Folder, if_found, writable};

/// The length of a line without its line end.
const WIDTH: usize = 31;
/// A larger id would not fit its line, and can only come from damage to the file.
const LARGEST_ID: u64 = 1_000_000_000_000;
/// How many blank lines are added at a time. They fill a block of 4 KiB.
const BLANK_LINES: usize = 128;

/// A name's line in the file: `HASH ID`, with `+` after an id that is only reserved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LastId {
    /// The last session closed after giving out this id.
    Used(u64),
    /// A session is open, or was when the power failed. It may give out any id up to this one.
    Reserved(u64),
}

impl LastId {
    /// The highest id that a command may have had.
    pub fn highest(self) -> u64 {
        let (Self::Used(id) | Self::Reserved(id)) = self;
        id
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.trim();
        let id = text.trim_end_matches('+').parse().ok().filter(|id| *id < LARGEST_ID)?;
        Some(if text.ends_with('+') { Self::Reserved(id) } else { Self::Used(id) })
    }

    /// The last id of the name whose history is in `folder`, if it has had a session.
    pub fn read(folder: &Folder) -> io::Result<Option<Self>> {
        let (text, key) = (if_found(fs::read(folder.ids()))?.unwrap_or_default(), folder.key());
        let own = lines(&text).filter_map(|(_, line)| line.strip_prefix(key.as_bytes()));
        Ok(own.filter_map(Self::parse).max_by_key(|last| last.highest()))
    }

    /// Makes this the last id of the name whose history is in `folder`.
    pub fn write(self, folder: &Folder) -> io::Result<()> {
        let (mut file, mut text) = (writable().open(folder.ids())?, Vec::new());
        file.read_to_end(&mut text)?;
        let is_blank = |line: &[u8]| line == [b' '; WIDTH];
        // Failing to add blank lines matters only if none is left for this name.
        let mut extended = Ok(());
        if lines(&text).filter(|(_, line)| is_blank(line)).count() < BLANK_LINES / 2 {
            let torn_end = if text.last().is_some_and(|last| *last != b'\n') { "\n" } else { "" };
            let blanks = torn_end.to_owned() + &format!("{:WIDTH$}\n", "").repeat(BLANK_LINES);
            extended = file.write_all_at(blanks.as_bytes(), text.len() as u64);
            file.read_to_end(&mut text)?;
        }
        let key = folder.key();
        let own =
            lines(&text).find(|(_, line)| line.len() == WIDTH && line.starts_with(key.as_bytes()));
        let Some((offset, _)) = own.or_else(|| lines(&text).find(|(_, line)| is_blank(line)))
        else {
            return extended;
        };
        let line = match self {
            Self::Used(id) => format!("{key} {id}"),
            Self::Reserved(id) => format!("{key} {id}+"),
        };
        file.write_all_at(format!("{line:WIDTH$}\n").as_bytes(), offset)
    }
}

/// Each line of `text`, with its offset.
fn lines(text: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).map(move |end| {
        let start = std::mem::replace(&mut start, end + 1);
        (start as u64, &text[start..end])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_keeps_one_line_and_room_is_added_ahead() {
        let state = tempfile::tempdir().unwrap();
        let folder =
            |number: u64| Folder(state.path().join(format!("history/a.b/s-{number:016x}")));
        assert_eq!(LastId::read(&folder(1)).unwrap(), None);
        for number in 0..100 {
            LastId::Reserved(number + 1000).write(&folder(number)).unwrap();
            if number % 2 == 0 {
                LastId::Used(number).write(&folder(number)).unwrap();
            }
        }
        let read = [98, 99, 100].map(|number| LastId::read(&folder(number)).unwrap());
        assert_eq!(read, [Some(LastId::Used(98)), Some(LastId::Reserved(1099)), None]);
        assert_eq!(fs::metadata(state.path().join("a.b.commands")).unwrap().len(), 8192);
    }
}
