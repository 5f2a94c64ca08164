//! Writes one folder's files, on the disk thread.
//!
//! Output is only written once the journal has every earlier record and loss. So whatever stops
//! the writing, and whenever, the file has no hole that the journal does not tell of, and no output
//! of a command that the journal does not know. At worst it ends early, which a reader notices.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::files::Files;
use super::folder::{Resumption, if_found, keeping_time, replace, writable};
use super::ids::LastId;
use super::journal::record::Record;
use super::loss::{Loss, Point};
use crate::engine::text::FORGOTTEN;

/// The most bytes of records that wait for room on the disk. The oldest are dropped first.
const MOST_UNWRITTEN: usize = 128 << 10;

/// Writes that belong together.
#[derive(Debug, Default)]
pub struct Batch {
    /// Where `output` starts in the log. Anything between the last batch and this is lost.
    pub start: Point,
    /// Where `output` ends.
    pub end: Point,
    /// Runs of bytes, each with its file offset.
    pub output: Vec<(u64, Vec<u8>)>,
    /// Whole lines for the journal.
    pub records: Vec<u8>,
    /// What replaces the `resume` file.
    pub resumption: Option<Resumption>,
    /// What replaces the `open` file.
    pub open_section: Vec<u8>,
}

impl Batch {
    pub fn starting_at(start: Point) -> Self {
        Self { start, end: start, ..Self::default() }
    }

    pub fn output_size(&self) -> usize {
        (self.end.offset - self.start.offset) as usize
    }
}

/// A folder's files, with what could not be written to them yet.
#[derive(Debug)]
pub struct Writer {
    pub files: Arc<Files>,
    /// Lines for the journal.
    records: Vec<u8>,
    resumption: Latest<Resumption>,
    last_id: Latest<LastId>,
}

/// The latest value for a file. It is kept after it is written, in case the file is deleted.
#[derive(Debug)]
struct Latest<T> {
    value: Option<T>,
    is_written: bool,
}

impl<T> Latest<T> {
    fn new(value: Option<T>) -> Self {
        Self { value, is_written: false }
    }

    fn unwritten(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.is_written)
    }

    fn write_with(&mut self, write: impl FnOnce(&T) -> io::Result<()>) -> io::Result<()> {
        self.unwritten().map(write).transpose()?;
        self.is_written = true;
        Ok(())
    }
}

impl Writer {
    pub fn new(files: Arc<Files>) -> Self {
        Self {
            files,
            records: Vec::new(),
            resumption: Latest::new(None),
            last_id: Latest::new(None),
        }
    }

    /// The lines that the journal is still to get.
    pub fn unwritten_records(&self) -> &[u8] {
        &self.records
    }

    /// The last id that this daemon has stored for the name, or has tried to.
    pub fn last_id(&self) -> Option<LastId> {
        self.last_id.value
    }

    pub fn set_last_id(&mut self, last_id: LastId) {
        self.last_id = Latest::new(Some(last_id));
        self.catch_up();
    }

    /// Removes the folder, and forgets what was still to be written there.
    pub fn remove_folder(&mut self) {
        *self = Self::new(self.files.clone());
        self.files.progress().unrecorded = Default::default();
        if let Err(error) = if_found(fs::remove_dir_all(&self.files.folder.0)) {
            self.files.report(error);
        }
    }

    /// Removes the `resume` file, so that the next session of the name starts afresh.
    pub fn remove_resumption(&mut self) {
        self.resumption = Latest::new(None);
        if let Err(error) = if_found(fs::remove_file(self.files.folder.resume())) {
            self.files.report(error);
        }
    }

    /// Removes from the `resume` file the text of the command that opened a nested shell. The file
    /// still says that the session was in one.
    pub fn forget_opener(&mut self) -> io::Result<()> {
        let folder = &self.files.folder;
        let Some(old) = folder.resumption().filter(|it| it.inside.is_some()) else { return Ok(()) };
        self.resumption = Latest::new(Some(Resumption { inside: Some(FORGOTTEN.into()), ..old }));
        keeping_time(&folder.resume(), || self.write_resumption())
    }

    fn write_resumption(&mut self) -> io::Result<()> {
        let folder = &self.files.folder;
        self.resumption.write_with(|resumption| {
            folder.create()?;
            replace(&folder.resume(), |file| file.write_all(&serde_json::to_vec(resumption)?))
        })
    }

    /// Writes `batch`. Output that cannot be written is noted as lost, and the rest waits.
    pub fn write(&mut self, mut batch: Batch) {
        self.records.append(&mut batch.records);
        if batch.resumption.is_some() {
            self.resumption = Latest::new(batch.resumption.take());
        }
        let settled = self.files.progress().settled;
        self.files.progress().lose(Loss::between(settled, batch.start));
        match self.write_output(&batch) {
            Ok(()) if batch.output.is_empty() || self.is_behind_on_ids_or_resume() => {}
            Ok(()) => self.files.progress().is_failing = false,
            Err(error) => {
                self.files.report(error);
                self.files.progress().lose(Loss::between(batch.start, batch.end));
            }
        }
        self.files.progress().settled = batch.end;
        self.catch_up();
    }

    fn is_behind_on_ids_or_resume(&self) -> bool {
        self.last_id.unwritten().is_some() || self.resumption.unwritten().is_some()
    }

    /// Whether anything waits for [`Writer::catch_up`].
    pub fn is_behind(&self) -> bool {
        !self.records.is_empty()
            || !self.files.progress().unrecorded.is_empty()
            || self.is_behind_on_ids_or_resume()
    }

    /// Tries to write everything but output, which is never kept for later.
    pub fn catch_up(&mut self) {
        let journal = self.write_journal();
        let folder = &self.files.folder;
        let ids = self.last_id.write_with(|last_id| last_id.write(folder));
        let resume = self.write_resumption();
        if let Err(error) = journal.and(ids).and(resume) {
            self.files.report(error);
        }
        if let Some(excess) = self.records.len().checked_sub(MOST_UNWRITTEN + 1) {
            let line_end = memchr::memchr(b'\n', &self.records[excess..]);
            self.records = self.records.split_off(line_end.map_or(excess, |at| excess + at + 1));
        }
    }

    fn write_output(&mut self, batch: &Batch) -> io::Result<()> {
        let log = self.open_log(batch.start)?;
        self.write_journal()?;
        for (offset, bytes) in &batch.output {
            log.write_all_at(bytes, *offset)?;
            let mut progress = self.files.progress();
            progress.file_length = progress.file_length.max(offset + bytes.len() as u64);
        }
        if !batch.open_section.is_empty() {
            // Writing in place needs no room. Spaces cover the rest of a longer record.
            let file = writable().open(self.files.folder.open_section())?;
            let mut record = batch.open_section.clone();
            record.resize(record.len().max(file.metadata()?.len() as usize), b' ');
            file.write_all_at(&record, 0)?;
        }
        Ok(())
    }

    /// Opens the log's file, and notes what is lost before `next` if it is shorter than it was.
    fn open_log(&mut self, next: Point) -> io::Result<File> {
        let log = self.open(self.files.folder.log())?;
        let length = log.metadata()?.len();
        let mut progress = self.files.progress();
        if length < progress.file_length {
            progress.file_length = length;
            progress.lose(Loss { start: Point::at(0), end: next, file_offset: length });
        }
        Ok(log)
    }

    /// Opens a file in the folder, and creates both if need be.
    fn open(&mut self, path: std::path::PathBuf) -> io::Result<File> {
        if let Some(file) = if_found(writable().open(&path))? {
            return Ok(file);
        }
        self.files.folder.create()?;
        // If the folder was deleted, these may have gone with it.
        (self.resumption.is_written, self.last_id.is_written) = (false, false);
        writable().open(path)
    }

    /// Appends the waiting records to the journal, and then the losses.
    fn write_journal(&mut self) -> io::Result<()> {
        let losses = self.files.progress().unrecorded.clone();
        if self.records.is_empty() && losses.is_empty() {
            return Ok(());
        }
        let journal = self.open(self.files.folder.journal())?;
        append_lines(&journal, &mut self.records)?;
        let mut lines = Vec::new();
        Record::write_losses(&losses, &mut lines);
        append_lines(&journal, &mut lines)?;
        // If a loss has come meanwhile, all are recorded again, which does no harm.
        let mut progress = self.files.progress();
        if progress.unrecorded == losses {
            progress.unrecorded = Default::default();
        }
        Ok(())
    }
}

/// Appends `lines` to `file`, and leaves in `lines` those that were not written whole.
fn append_lines(file: &File, lines: &mut Vec<u8>) -> io::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let (mut end, mut last) = (file.metadata()?.len(), [b'\n']);
    if end > 0 {
        file.read_exact_at(&mut last, end - 1)?;
    }
    // Keeps a torn record from swallowing the next.
    if last != [b'\n'] {
        file.write_all_at(b"\n", end)?;
        end += 1;
    }
    if let Err(error) = file.write_all_at(lines, end) {
        // A record that lacks only its line end can be read, so it counts as written.
        let written = file.metadata()?.len().saturating_sub(end) as usize;
        let last_end = memchr::memrchr(b'\n', &lines[..lines.len().min(written + 1)]);
        lines.drain(..last_end.map_or(0, |at| at + 1));
        return Err(error);
    }
    *lines = Vec::new();
    Ok(())
}
