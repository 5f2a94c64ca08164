//! Removes one command from a folder's history, or all of them.
//!
//! Offsets never move. The output is overwritten and recorded as lost. The command's record stays,
//! since it says where the log goes on, but without its text.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use tokio::sync::oneshot;

use super::disk::Disk;
use super::folder::{Folder, file_length, if_found, keeping_time, replace};
use super::index::Index;
use super::journal::Journal;
use super::journal::record::Record;
use super::loss::Loss;
use super::section::{Layout, Section};
use super::writer::Writer;

/// A place in the log, and in its file.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    log: u64,
    file: u64,
}

/// Removes the command with this `id`, or else all. An open session's log ends at `log_end`, and
/// must have been flushed. An error is the text for a refusal.
pub async fn forget(
    disk: &Disk,
    folder: Folder,
    id: Option<u64>,
    log_end: Option<u64>,
) -> Result<(), String> {
    let (sender, outcome) = oneshot::channel();
    let job = move |writer: &mut Writer| drop(sender.send(remove(writer, id, log_end)));
    drop(disk.change(disk.open(folder), job));
    let unanswered = |_| Err(io::Error::other("the daemon can no longer write to it"));
    let outcome = outcome.await.unwrap_or_else(unanswered);
    outcome.map_err(|error| format!("The history is not forgotten: {error}."))
}

fn remove(writer: &mut Writer, id: Option<u64>, log_end: Option<u64>) -> io::Result<()> {
    writer.catch_up();
    if writer.is_behind() {
        return Err(io::Error::other("earlier writes to it have failed"));
    }
    let folder = writer.files.folder.clone();
    let mut journal = Journal::open(&folder)?;
    journal.append(&if_found(fs::read(folder.open_section()))?.unwrap_or_default());
    let file_end = file_length(&folder.log());
    let index = Index::of_latest(&journal, file_end)?;
    let end = Place { log: log_end.unwrap_or(index.log_end()), file: file_end };
    let Some(old) = if_found(fs::read(folder.journal()))? else { return Ok(()) };
    let (new, found) = without_text(&old, id, end);
    let part = match (id, found) {
        (None, _) => Place::default()..end,
        (_, Some(part)) => part,
        // A session that stores nothing has commands that the journal lacks.
        (Some(_), None) if log_end.is_some() => return Ok(()),
        (Some(id), None) => return Err(io::Error::other(format!("it has no command {id}"))),
    };
    writer.files.progress().lose(Loss::of(part.start.log..part.end.log));
    // The output goes first, which leaves room for the new journal on a full disk.
    let (log, stored) = (folder.log(), part.start.file..part.end.file.min(end.file));
    if_found(keeping_time(&log, || erase(&log, stored)))?;
    replace(&folder.journal(), |file| file.write_all(&new).and_then(|()| file.sync_data()))?;
    writer.catch_up();
    // The `resume` file does not say which command its text is from.
    writer.forget_opener()
}

/// The `journal` without the text of command `id`, or of any. Also gives the part of the log to
/// erase, from the end of the command before to the start of the one after, or else to `end`. That
/// takes in the prompt, which shows the command's text, and what its jobs printed later.
fn without_text(journal: &[u8], id: Option<u64>, end: Place) -> (Vec<u8>, Option<Range<Place>>) {
    let mut kept = Vec::new();
    let (mut latest, mut latest_end) = (None, Place::default());
    let (mut from, mut to, mut sections_end) = (None, None, Place::default());
    for line in journal.split_inclusive(|&byte| byte == b'\n') {
        match Record::parse(line) {
            Some(Record::Began(mut began)) => {
                let layout = Layout::from(began.layout);
                latest = Some((began.start, layout));
                if id.is_none_or(|id| id == began.id) {
                    (from, to) = (from.or(Some(latest_end)), None);
                    (began.command, began.forgotten) = (String::new(), true);
                    Record::Began(began).write(&mut kept);
                    continue;
                }
                latest_end = Place { log: began.start, file: layout.offset };
                to = to.or(from.and(Some(latest_end)));
            }
            Some(Record::Ended(ended)) => {
                if let Some((start, layout)) = latest {
                    let file = layout.offset + layout.stored(ended.length);
                    latest_end = Place { log: start + ended.length, file };
                }
            }
            Some(Record::Section { section, .. }) => {
                let section = Section::from(section);
                let end = Place { log: section.end(), file: section.file_end() };
                sections_end = sections_end.max(end);
            }
            // No session shows the text of a later session's command. If the last command of the
            // earlier one never ended, only a `section` record says how far its output goes.
            Some(Record::Opened { .. }) => latest_end = latest_end.max(sections_end),
            // A torn record can hold part of a command.
            None if line.starts_with(br#"{"began""#) => continue,
            _ => {}
        }
        kept.extend_from_slice(line);
    }
    (kept, from.map(|from| from..to.unwrap_or(end)))
}

/// Makes `range` of the file read as zeros.
fn erase(path: &Path, range: Range<u64>) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    let length = range.end.saturating_sub(range.start);
    #[cfg(target_os = "linux")]
    if super::folder::punch_hole(&file, range.clone()) {
        return file.sync_data();
    }
    file.seek(SeekFrom::Start(range.start))?;
    io::copy(&mut io::repeat(0).take(length), &mut file)?;
    file.sync_data()
}
