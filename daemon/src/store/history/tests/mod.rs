//! Drives a [`History`] as a session does, on real files.

mod faults;
mod forgetting;
mod long_histories;

use std::fs;
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::path::{Path, PathBuf};

use cleat_proto::Role;
use memmap2::MmapMut;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::*;
use crate::engine::text::Gap;
use crate::engine::{Began, Ended, Past, Source};
use crate::saved::{fixtures, v2 as saved};
use crate::store::{Folder, Part, Selection, StoredCommand, latest_commands};

const STORED: Policy = Policy { is_stored: true, cap: 8 << 20 };

/// What reading gives, with neighbouring bytes joined.
#[derive(Debug, PartialEq)]
enum Read {
    Text(String),
    /// Its size, and its line ends if they are known.
    Gap(u64, Option<u64>),
}

fn read(mut selection: Selection) -> Vec<Read> {
    let mut parts = Vec::new();
    selection.read(|part| {
        match (part, parts.last_mut()) {
            (Part::Bytes([]) | Part::Break, _) => {}
            (Part::Bytes(more), Some(Read::Text(text))) => *text += str::from_utf8(more).unwrap(),
            (Part::Bytes(bytes), _) => {
                parts.push(Read::Text(str::from_utf8(bytes).unwrap().into()))
            }
            (Part::Gap(Gap { bytes, lines }), _) => parts.push(Read::Gap(bytes, lines)),
        }
        ControlFlow::Continue(())
    });
    parts
}

/// Numbered lines of ten bytes each.
fn lines(numbers: RangeInclusive<u64>) -> String {
    numbers.map(|number| format!("{number:08}\r\n")).collect()
}

fn text(numbers: RangeInclusive<u64>) -> Read {
    Read::Text(lines(numbers))
}

fn gap(numbers: RangeInclusive<u64>) -> Read {
    let count = numbers.count() as u64;
    Read::Gap(count * 10, Some(count))
}

/// A state folder with one session name, and a daemon's disk thread.
struct Store {
    scratch: TempDir,
    folder: Folder,
    disk: Disk,
    runtime: Runtime,
}

impl Store {
    /// One whose first command had printed lines 1 to 5 when the power failed.
    fn cut_off_in_a_command() -> Self {
        let mut store = Self::new();
        let mut session = store.open(STORED);
        session.begin();
        session.print(1..=5);
        session.flush();
        store.reboot();
        store
    }

    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        fs::create_dir(scratch.path().join("state")).unwrap();
        let folder = Folder(scratch.path().join("state/history/host/name-0123456789abcdef"));
        let runtime = Builder::new_current_thread().enable_time().build().unwrap();
        Self { scratch, folder, disk: Disk::start().unwrap(), runtime }
    }

    fn state(&self) -> PathBuf {
        self.scratch.path().join("state")
    }

    fn memory(&self) -> Memory {
        Memory::new(Memory::SIZES.map(|size| MmapMut::map_anon(size).unwrap()))
    }

    fn open(&self, policy: Policy) -> Session {
        let opening = History::open(self.disk.clone(), self.folder.clone(), policy, self.memory());
        let (mut history, past) = self.runtime.block_on(opening).unwrap();
        history.opened(Path::new("/project"), &"name".parse().unwrap());
        Session { history, last_id: past.last_id, start: 0, past }
    }

    /// Starts another daemon, which has only the files.
    fn reboot(&mut self) {
        self.disk.stop_writing();
        self.disk.then(|| ()).blocking_recv().unwrap();
        self.disk = Disk::start().unwrap();
    }

    /// Starts another daemon, which also has the session's checkpoint and memory.
    fn crash(&mut self, mut session: Session) -> Session {
        let saved = session.history.save();
        let memory = std::mem::replace(&mut session.history.memory, self.memory());
        self.reboot();
        let restoring = History::restore(self.disk.clone(), self.folder.clone(), saved, memory);
        let (history, past) = self.runtime.block_on(restoring);
        Session { history, past, ..session }
    }

    /// Makes `path` unusable during `work`, as a full disk does, and then puts it back.
    fn without(&self, path: &Path, work: impl FnOnce()) {
        let settle = || self.disk.then(|| ()).blocking_recv().unwrap();
        let aside = self.scratch.path().join("aside");
        settle();
        fs::rename(path, &aside).unwrap();
        // A link to itself can be neither opened nor created.
        std::os::unix::fs::symlink(path, path).unwrap();
        work();
        settle();
        fs::remove_file(path).unwrap();
        fs::rename(&aside, path).unwrap();
    }

    fn find(&self, id: u64) -> Result<Option<StoredCommand>, String> {
        self.runtime.block_on(StoredCommand::find(&self.disk, self.folder.clone(), Some(id)))
    }

    /// A command's output, by the journal.
    fn output(&self, id: u64) -> Vec<Read> {
        let command = self.find(id).unwrap().unwrap();
        read(command.select(&command.extract.ranges))
    }

    fn latest_ids(&self, count: u32) -> Vec<u64> {
        let latest = self.runtime.block_on(latest_commands(&self.disk, self.folder.clone(), count));
        latest.unwrap().iter().map(|command| command.id).collect()
    }
}

struct Session {
    history: History,
    /// What the store gave when the session was opened or restored.
    past: Past,
    last_id: u64,
    /// Where the latest command's output starts.
    start: u64,
}

impl Session {
    fn begin(&mut self) {
        self.history.append(b"$ command\r\n", Source::Shell);
        (self.last_id, self.start) = (self.last_id + 1, self.history.end());
        let (id, text, directory) = (self.last_id, "command".into(), "/".into());
        self.history.began(&Began { id, text, directory, by: Role::Agent, cols: 80, rows: 24 });
    }

    fn print(&mut self, numbers: RangeInclusive<u64>) {
        let output = lines(numbers);
        output
            .as_bytes()
            .chunks(4000)
            .for_each(|chunk| self.history.append(chunk, Source::Command));
    }

    fn end(&mut self) -> Range<u64> {
        let output_end = self.history.end();
        self.history.append(b"\r\nafter the output\r\n", Source::Shell);
        self.history.ended(&Ended {
            id: self.last_id,
            status: 0,
            output_end,
            directory: "/".into(),
        });
        self.flush();
        self.start..output_end
    }

    fn run(&mut self, numbers: RangeInclusive<u64>) -> Range<u64> {
        self.begin();
        self.print(numbers);
        self.end()
    }

    fn flush(&mut self) {
        self.history.flush();
        self.history.disk.inspect(self.history.files.clone(), |_, _| ()).blocking_recv().unwrap();
    }

    fn read(&mut self, range: Range<u64>) -> Vec<Read> {
        read(self.history.select(&[range]))
    }

    fn close(mut self) {
        self.history.close(false).blocking_recv().unwrap();
    }
}

#[test]
fn each_released_history_restores_and_saves_to_the_same_value() {
    let records =
        || fixtures::checkpoints().into_iter().map(|old| saved::Checkpoint::from(old).history);
    for (record, expected) in records().zip(records()) {
        let store = Store::new();
        let history =
            History::from_saved(store.disk.clone(), store.folder.clone(), record, store.memory());
        assert_eq!(history.save(), expected);
    }
}

#[test]
fn output_past_the_cap_keeps_its_head_and_tail_and_their_line_numbers() {
    let store = Store::new();
    let mut session = store.open(Policy { cap: 1_000_000, ..STORED });
    let range = session.run(1..=300_000);
    let expected = [text(1..=50_000), gap(50_001..=250_800), text(250_801..=300_000)];
    assert_eq!(session.read(range), expected);
    session.close();
    assert_eq!(store.output(1), expected);
}

#[test]
fn a_cancelled_selection_stops_within_one_piece() {
    let store = Store::new();
    let mut session = store.open(STORED);
    let range = session.run(1..=100_000);
    let (mut selection, mut seen) = (session.history.select(&[range]), 0);
    let mut caller = Some(crate::engine::text::CancelOnDrop::default());
    selection.stop_on(caller.as_ref().unwrap().flag());
    selection.read(|part| {
        if let Part::Bytes(bytes) = part {
            (seen, caller) = (seen + bytes.len(), None);
        }
        ControlFlow::Continue(())
    });
    assert_eq!(seen, 8192);
}
