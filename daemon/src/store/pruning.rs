//! Removes the oldest commands, to keep history within its age and its size.
//!
//! Offsets never move: a hole takes the place of the output, and the journal loses its first lines.
//! A `pruned` record stays behind, so that a command's number is never used again.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cleat_proto::config::Config;

use super::disk::{Disk, replace};
use super::files::Folder;
use super::index::Index;
use super::journal::{self, FORMAT, Record, now_ms};

/// A command, with all that follows it up to the next.
#[derive(Debug, Clone, Copy)]
struct Item {
    /// When it was last known to run.
    time_ms: u64,
    /// Where it starts in the journal, in the log and in the log's file.
    line: u64,
    start: u64,
    offset: u64,
}

fn items(folder: &Folder) -> io::Result<Vec<Item>> {
    let mut items = Vec::<Item>::new();
    journal::read(journal::lines(&folder.journal())?, |record, line| {
        match (record, items.last_mut()) {
            (Record::Began(began), _) => items.push(Item {
                time_ms: began.time_ms,
                line,
                start: began.start,
                offset: began.layout.offset,
            }),
            (Record::Ended(ended), Some(last)) => last.time_ms = ended.time_ms,
            _ => {}
        }
    })?;
    Ok(items)
}

fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

/// The folders that hold something too old, and the time before which everything must go.
fn survey(root: &Path, oldest_ms: u64, most_bytes: u64) -> (Vec<Folder>, u64) {
    let (mut sizes, mut firsts) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let folder = Folder(entry.path());
        // What a later release wrote is left alone.
        let Ok(items) = items(&folder) else { continue };
        let ends = items.iter().skip(1).map(|next| next.line + next.offset);
        let ends = ends.chain([length(&folder.journal()) + length(&folder.log())]);
        sizes.extend(
            items
                .iter()
                .zip(ends)
                .map(|(item, end)| (item.time_ms, end.saturating_sub(item.line + item.offset))),
        );
        let untouched_ms = || Some(fs::metadata(folder.log()).ok()?.mtime() as u64 * 1000);
        firsts.extend(
            items.first().map(|item| item.time_ms).or_else(untouched_ms).map(|time| (folder, time)),
        );
    }
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    let mut total = 0;
    let too_much = sizes.into_iter().find(|(_, size)| {
        total += size;
        total > most_bytes
    });
    let cutoff = too_much.map_or(0, |(time, _)| time + 1).max(oldest_ms);
    (
        firsts.into_iter().filter(|(_, time)| *time < cutoff).map(|(folder, _)| folder).collect(),
        cutoff,
    )
}

/// Replaces the file with `start`, a hole up to `to`, and its own bytes past `from`.
fn keep_end(path: &Path, start: &[u8], from: u64, to: u64) -> io::Result<()> {
    replace(path, |new| {
        let mut old = File::open(path)?;
        new.write_all(start)?;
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
        use rustix::fs::{FallocateFlags as Flags, fallocate};
        let file = File::options().write(true).open(path)?;
        if offset == 0 || fallocate(file, Flags::PUNCH_HOLE | Flags::KEEP_SIZE, 0, offset).is_ok() {
            return Ok(());
        }
    }
    keep_end(path, &[], offset, offset)
}

/// Removes the folder's commands from before `cutoff`. An open session keeps its latest.
fn trim(disk: &Disk, folder: &Folder, cutoff: u64) -> io::Result<()> {
    let (items, users) = (items(folder)?, disk.users_of(folder));
    let recent = items.iter().position(|item| item.time_ms >= cutoff);
    let first_kept = recent.or((!users.is_empty()).then(|| items.len().saturating_sub(1)));
    if first_kept == Some(0) {
        return Ok(());
    }
    let (kept, past) = (first_kept.map(|index| items[index]), Index::load(folder, &[])?.past);
    let (end, mut header) = (kept.map_or(past.end, |item| item.start), Vec::new());
    Record::Pruned { format: FORMAT, last_id: past.last_id, end }.write(&mut header);
    users.iter().for_each(|files| files.progress().lose(0..end));
    // The output goes first, which leaves room for the new journal on a full disk.
    match kept {
        Some(item) => free_start(&folder.log(), item.offset)?,
        None => {
            [folder.log(), folder.resume()].into_iter().for_each(|path| drop(fs::remove_file(path)))
        }
    }
    let from = kept.map_or(length(&folder.journal()), |item| item.line);
    keep_end(&folder.journal(), &header, from, header.len() as u64)
}

/// Brings the history under `root` within the limits, with room for what may come before the next
/// call, which [`Disk::grown`] asks for.
pub async fn prune(disk: &Disk, root: PathBuf, config: &Config) {
    let limit = u64::from(config.max_history_mib.get()) << 20;
    let oldest_ms =
        config.max_history_age.0.map_or(0, |age| now_ms().saturating_sub(age.as_millis() as u64));
    disk.allow(limit / 16);
    let surveyed =
        tokio::task::spawn_blocking(move || survey(&root, oldest_ms, limit - limit / 16)).await;
    let (folders, cutoff) = surveyed.unwrap_or_default();
    // One at a time, so that sessions' writes get their turns.
    for folder in folders {
        let own = disk.clone();
        if let Ok(Err(error)) = disk.then(move || trim(&own, &folder, cutoff)).await {
            tracing::warn!(%error, "cannot prune history");
        }
    }
}
