//! Removes the oldest commands, to keep history within its age and its size.
//!
//! Offsets never move: a hole takes the place of the output, and the journal loses its first lines.
//! A `pruned` record stays behind, to say what has gone. Of a fork nothing stays.
//!
//! A round reads every journal, so it has a thread of its own that gives way to the shells, and
//! takes its memory with it when it ends. The disk thread only changes the files.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::UNIX_EPOCH;

use cleat_proto::config::Config;
use tokio::sync::oneshot;

use super::disk::Disk;
use super::folder::{Folder, file_length, if_found, keeping_time, replace};
use super::index::Index;
use super::journal::Journal;
use super::journal::record::{FORMAT, Record, now_ms};
use super::loss::Loss;
use super::section::Layout;
use crate::os::startup::give_way;

/// A place at which a folder's history can be divided: the start of a command, or the end of one.
#[derive(Debug, Clone, Copy)]
struct Boundary {
    /// When the command was last known to run.
    time_ms: u64,
    journal_offset: u64,
    log_offset: u64,
    file_offset: u64,
}

impl Boundary {
    /// How much of the folder's two files comes before it.
    fn bytes_before(&self) -> u64 {
        self.journal_offset + self.file_offset
    }
}

/// What to remove from one folder.
#[derive(Debug)]
struct Plan {
    /// What stays starts here. Without it, nothing stays.
    keep_from: Option<Boundary>,
    /// The log offset up to which output is removed.
    log_end: u64,
    last_id: u64,
    /// The journal's file when the plan was made.
    journal: fs::Metadata,
}

fn modified_ms(path: &Path) -> Option<u64> {
    let since_1970 = fs::metadata(path).ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(since_1970.as_millis() as u64)
}

/// Calls `visit` with the start of each command in the folder, and returns the end of the last one
/// if it has ended. A journal can hold millions, so they are not collected.
fn visit_starts(
    folder: &Folder,
    journal: &Journal,
    mut visit: impl FnMut(Boundary),
) -> io::Result<Option<Boundary>> {
    let (mut latest, mut last_end) = (None::<(Boundary, Layout)>, None);
    journal.read_from(0, |record, journal_offset| {
        match (record, &mut latest) {
            (Record::Began(began), _) => {
                let layout = Layout::from(began.layout);
                let (time_ms, log_offset, file_offset) =
                    (began.time_ms, began.start, layout.offset);
                let start = Boundary { time_ms, journal_offset, log_offset, file_offset };
                if let Some((earlier, _)) = latest.replace((start, layout)) {
                    visit(earlier);
                }
                last_end = None;
            }
            (Record::Ended(ended), Some((start, layout))) => {
                start.time_ms = ended.time_ms;
                last_end = Some(Boundary {
                    time_ms: ended.time_ms,
                    journal_offset,
                    log_offset: start.log_offset + ended.length,
                    file_offset: start.file_offset + layout.stored(ended.length),
                });
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    if let Some((mut last, _)) = latest {
        // The last command, or a job that it left, may have printed since.
        last.time_ms = last.time_ms.max(modified_ms(&folder.log()).unwrap_or(0));
        visit(last);
    }
    Ok(last_end)
}

/// The length of the folder's two files, with the hole that pruning has left in the log.
fn length_of_files(folder: &Folder) -> u64 {
    file_length(&folder.journal()) + file_length(&folder.log())
}

/// The time before which commands must go, so that the rest take no more than `most_bytes`.
fn cutoff_for_size<'a>(folders: impl Iterator<Item = &'a Folder>, most_bytes: u64) -> u64 {
    // The time and the size of every command.
    let mut commands = Vec::new();
    for folder in folders {
        let mut starts = Vec::new();
        let note = |start| starts.push(start);
        if Journal::open(folder).and_then(|it| visit_starts(folder, &it, note)).is_err() {
            continue;
        }
        let ends = starts.iter().skip(1).map(Boundary::bytes_before);
        let spans = starts.iter().zip(ends.chain([length_of_files(folder)]));
        commands.extend(
            spans.map(|(start, end)| (start.time_ms, end.saturating_sub(start.bytes_before()))),
        );
    }
    commands.sort_unstable_by(|a, b| b.cmp(a));
    let mut total = 0;
    let first_too_many = commands.into_iter().find(|(_, size)| {
        total += size;
        total > most_bytes
    });
    first_too_many.map_or(0, |(time, _)| time.saturating_add(1))
}

/// Returns the folders that hold something too old, and the time before which everything must go.
/// On the way it removes the `resume` files that have expired.
fn survey(disk: &Disk, root: &Path, oldest_ms: u64, most_bytes: u64) -> (Vec<Folder>, u64) {
    let (mut total_bytes, mut oldest_of_each) = (0, Vec::new());
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let (folder, mut first) = (Folder(entry.path()), None);
        let note = |start| first = first.or(Some(start));
        // What a later release wrote is left alone.
        if Journal::open(&folder).and_then(|it| visit_starts(&folder, &it, note)).is_err() {
            continue;
        }
        // A lack of space never stops a session from resuming. Only age does.
        let last_used_ms = modified_ms(&folder.resume()).max(modified_ms(&folder.log()));
        let is_expired = last_used_ms.is_some_and(|time| time < oldest_ms);
        if is_expired && disk.in_use(&folder).is_none() && !disk.is_stopped() {
            let _ = fs::remove_file(folder.resume());
        }
        if let Some(first) = first {
            total_bytes += length_of_files(&folder).saturating_sub(first.bytes_before());
        }
        let oldest = first.map(|start| start.time_ms).or_else(|| modified_ms(&folder.log()));
        oldest_of_each.extend(oldest.map(|time| (folder, time)));
    }
    let mut cutoff = oldest_ms;
    if total_bytes > most_bytes {
        let folders = oldest_of_each.iter().map(|(folder, _)| folder);
        cutoff = cutoff.max(cutoff_for_size(folders, most_bytes));
    }
    let too_old = oldest_of_each.into_iter().filter(|(_, time)| *time < cutoff);
    (too_old.map(|(folder, _)| folder).collect(), cutoff)
}

/// How to remove the folder's commands from before `cutoff`, except one that is running.
fn plan(folder: &Folder, cutoff: u64, is_in_use: bool) -> io::Result<Option<Plan>> {
    let Some(metadata) = if_found(fs::metadata(folder.journal()))? else { return Ok(None) };
    let journal = Journal::open(folder)?;
    let (mut first, mut first_recent, mut last) = (None, None, None);
    let last_end = visit_starts(folder, &journal, |start| {
        first = first.or(Some(start.journal_offset));
        first_recent = first_recent.or((start.time_ms >= cutoff).then_some(start));
        last = Some(start);
    })?;
    // An open session goes on writing where it is.
    let keep_from = first_recent.or(last_end.or(last).filter(|_| is_in_use));
    let removes_nothing = match keep_from {
        Some(kept) => Some(kept.journal_offset) == first,
        None => is_in_use,
    };
    if removes_nothing {
        return Ok(None);
    }
    let index = Index::of_latest(&journal, file_length(&folder.log()))?;
    let log_end = keep_from.map_or(index.log_end(), |kept| kept.log_offset);
    Ok(Some(Plan { keep_from, log_end, last_id: index.past.last_id, journal: metadata }))
}

/// Rewrites the file so that its bytes from offset `from` on are at offset `to`. Before them come
/// `start` and then a hole.
fn keep_end(path: &Path, start: &[u8], from: u64, to: u64) -> io::Result<()> {
    replace(path, |new| {
        let mut old = File::open(path)?;
        new.write_all(start)?;
        new.set_len(to)?;
        old.seek(SeekFrom::Start(from))?;
        new.seek(SeekFrom::Start(to))?;
        io::copy(&mut old, new)?;
        new.sync_data()
    })
}

/// Frees the room that the file takes before `offset`.
fn free_start(path: &Path, offset: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        let file = File::options().write(true).open(path)?;
        if offset == 0 || super::folder::punch_hole(&file, 0..offset) {
            return Ok(());
        }
    }
    keep_end(path, &[], offset, offset)
}

/// Carries out `plan`, on the disk thread. If the folder has changed in a way that matters since
/// the plan was made, it is left for the next round.
fn trim(disk: &Disk, folder: &Folder, plan: &Plan) -> io::Result<()> {
    let (journal, in_use) = (fs::metadata(folder.journal())?, disk.in_use(folder));
    let is_current = match plan.keep_from {
        Some(_) => journal.len() >= plan.journal.len(),
        None => journal.len() == plan.journal.len() && in_use.is_none(),
    };
    if !is_current || journal.ino() != plan.journal.ino() || disk.is_stopped() {
        return Ok(());
    }
    // A fork's name is never used again, so no later command needs to know its last id. A shell
    // that can resume is no fork, whatever its name.
    if plan.keep_from.is_none() && folder.belongs_to_fork() && !folder.resume().exists() {
        return fs::remove_dir_all(&folder.0);
    }
    in_use.iter().for_each(|files| files.progress().losses.add(Loss::of(0..plan.log_end)));
    // The output goes first, which leaves room for the new journal on a full disk.
    let log = folder.log();
    match plan.keep_from {
        Some(kept) => if_found(keeping_time(&log, || free_start(&log, kept.file_offset)))?,
        None => {
            if_found(fs::remove_file(folder.open_section()))?;
            if_found(fs::remove_file(log))?
        }
    };
    let mut header = Vec::new();
    Record::Pruned { format: FORMAT, last_id: plan.last_id, end: plan.log_end }.write(&mut header);
    let from = plan.keep_from.map_or(journal.len(), |kept| kept.journal_offset);
    let path = folder.journal();
    keeping_time(&path, || keep_end(&path, &header, from, header.len() as u64))
}

fn prune_folder(disk: &Disk, folder: Folder, cutoff: u64) -> io::Result<()> {
    let Some(plan) = plan(&folder, cutoff, disk.in_use(&folder).is_some())? else { return Ok(()) };
    let own = disk.clone();
    disk.then(move || trim(&own, &folder, &plan)).blocking_recv().map_err(io::Error::other)?
}

fn prune_folders(disk: &Disk, root: &Path, oldest_ms: u64, most_bytes: u64) {
    // This also has the disk thread let go of the folders of closed sessions.
    let _ = disk.then(|| ()).blocking_recv();
    let (folders, cutoff) = survey(disk, root, oldest_ms, most_bytes);
    // One at a time, so that sessions' writes get their turns.
    for folder in folders {
        if let Err(error) = prune_folder(disk, folder.clone(), cutoff) {
            tracing::warn!(folder = %folder.0.display(), %error, "cannot prune history");
        }
    }
}

/// Brings the history under `root` within the limits. It leaves a sixteenth of the size free, and
/// [`Disk::grown`] returns when that has been used.
pub async fn prune(disk: &Disk, root: PathBuf, config: &Config) {
    let limit = u64::from(config.max_history_mib.get()) << 20;
    let oldest_ms =
        config.max_history_age.0.map_or(0, |age| now_ms().saturating_sub(age.as_millis() as u64));
    disk.allow(limit / 16);
    let (disk, (done, is_done)) = (disk.clone(), oneshot::channel());
    let started = thread::Builder::new().name("prune".into()).spawn(move || {
        give_way();
        prune_folders(&disk, &root, oldest_ms, limit - limit / 16);
        let _ = done.send(());
    });
    match started {
        Ok(_) => drop(is_done.await),
        Err(error) => tracing::warn!(%error, "cannot start a thread to prune history"),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::store::journal::record::{Author, Began};

    /// A folder with a command for each of `times_ms`, which was last written at the last of them.
    fn folder_with_commands(state: &Path, name: &str, times_ms: [u64; 2]) -> Folder {
        let folder = Folder(state.join(format!("history/host/{name}-1")));
        folder.create().unwrap();
        let mut journal = Vec::new();
        for (index, time_ms) in (0..).zip(times_ms) {
            let began = Began {
                id: index + 1,
                command: "true".into(),
                cwd: "/".into(),
                by: Author::Agent,
                time_ms,
                cols: 80,
                rows: None,
                start: index * 100,
                layout: Layout { offset: index * 100, head: 500, ring: 500 }.into(),
                forgotten: false,
            };
            Record::Began(began).write(&mut journal);
        }
        for (path, contents) in [(folder.journal(), journal), (folder.log(), vec![b'x'; 200])] {
            let mut file = File::create(path).unwrap();
            file.write_all(&contents).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_millis(times_ms[1])).unwrap();
        }
        folder
    }

    #[test]
    fn pruning_one_command_does_not_make_the_last_one_younger() {
        let (state, disk) = (tempfile::tempdir().unwrap(), Disk::start().unwrap());
        let folder = folder_with_commands(state.path(), "name", [1000, 5000]);
        let prune_before = |cutoff| {
            let plan = plan(&folder, cutoff, false).unwrap().expect("something is too old");
            trim(&disk, &folder, &plan).unwrap();
        };
        prune_before(2000);
        assert_eq!(fs::read(folder.log()).unwrap(), [[0; 100], [b'x'; 100]].concat());
        assert_eq!(folder.last_used(), Some(UNIX_EPOCH + Duration::from_secs(5)));
        prune_before(6000);
        assert!(!folder.log().exists());
    }

    #[test]
    fn nothing_is_left_of_a_fork_and_another_name_keeps_its_last_id() {
        let (state, disk) = (tempfile::tempdir().unwrap(), Disk::start().unwrap());
        let [fork, other] = ["fork-0123abcd", "fork-lift"].map(|name| {
            let folder = folder_with_commands(state.path(), name, [1000, 5000]);
            trim(&disk, &folder, &plan(&folder, 6000, false).unwrap().unwrap()).unwrap();
            folder
        });
        assert!(!fork.exists());
        let index = Index::of_latest(&Journal::open(&other).unwrap(), 0).unwrap();
        assert_eq!(index.past.last_id, 2);
    }
}
