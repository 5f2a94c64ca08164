//! Removes the oldest commands, to keep history within its age and its size.
//!
//! Offsets never move: a hole takes the place of the output, and the journal loses its first lines.
//! A `pruned` record stays behind, so that a command's number is never used again.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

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

fn modified_ms(path: &Path) -> Option<u64> {
    Some(fs::metadata(path).ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis()
        as u64)
}

/// The folder's commands, and where a next one would start if the last has ended.
fn items(folder: &Folder) -> io::Result<(Vec<Item>, Option<Item>)> {
    let (mut items, mut layout, mut next) = (Vec::<Item>::new(), None, None);
    journal::read(journal::lines(&folder.journal())?, |record, line| {
        match (record, items.last_mut().zip(layout)) {
            (Record::Began(began), _) => {
                items.push(Item {
                    time_ms: began.time_ms,
                    line,
                    start: began.start,
                    offset: began.layout.offset,
                });
                (layout, next) = (Some(began.layout), None);
            }
            (Record::Ended(ended), Some((last, layout))) => {
                last.time_ms = ended.time_ms;
                next = Some(Item {
                    line,
                    start: last.start + ended.length,
                    offset: last.offset + layout.stored(ended.length),
                    ..*last
                });
            }
            _ => {}
        }
    })?;
    // The last command, or a job that it left, may have printed since.
    if let Some(last) = items.last_mut() {
        last.time_ms = last.time_ms.max(modified_ms(&folder.log()).unwrap_or(0));
    }
    Ok((items, next))
}

fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

/// The folders that hold something too old, and the time before which everything must go.
fn survey(disk: &Disk, root: &Path, oldest_ms: u64, most_bytes: u64) -> (Vec<Folder>, u64) {
    let (mut sizes, mut firsts) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let folder = Folder(entry.path());
        // What a later release wrote is left alone.
        let Ok((items, _)) = items(&folder) else { continue };
        // Only its age ends a session's chance to resume.
        if modified_ms(&folder.resume())
            .max(modified_ms(&folder.log()))
            .is_some_and(|time| time < oldest_ms)
            && disk.users_of(&folder).is_empty()
        {
            let _ = fs::remove_file(folder.resume());
        }
        let ends = items.iter().skip(1).map(|next| next.line + next.offset);
        let ends = ends.chain([length(&folder.journal()) + length(&folder.log())]);
        sizes.extend(
            items
                .iter()
                .zip(ends)
                .map(|(item, end)| (item.time_ms, end.saturating_sub(item.line + item.offset))),
        );
        let untouched_ms = || modified_ms(&folder.log());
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

/// Removes the folder's commands from before `cutoff`, except one that is running.
fn trim(disk: &Disk, folder: &Folder, cutoff: u64) -> io::Result<()> {
    let ((items, next), users) = (items(folder)?, disk.users_of(folder));
    let recent = items.iter().find(|item| item.time_ms >= cutoff).copied();
    // An open session goes on writing where it is.
    let kept = recent.or(next.or(items.last().copied()).filter(|_| !users.is_empty()));
    if !users.is_empty() && items.is_empty() || kept.is_some_and(|kept| kept.line == items[0].line)
    {
        return Ok(());
    }
    let past = Index::load(folder, &[])?.past;
    let (end, mut header) = (kept.map_or(past.end, |item| item.start), Vec::new());
    Record::Pruned { format: FORMAT, last_id: past.last_id, end }.write(&mut header);
    users.iter().for_each(|files| files.progress().lose(0..end));
    // The output goes first, which leaves room for the new journal on a full disk.
    match kept {
        Some(item) => free_start(&folder.log(), item.offset)?,
        None => [folder.log(), folder.open_section()]
            .into_iter()
            .for_each(|path| drop(fs::remove_file(path))),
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
    let own = disk.clone();
    let surveyed =
        tokio::task::spawn_blocking(move || survey(&own, &root, oldest_ms, limit - limit / 16))
            .await;
    let (folders, cutoff) = surveyed.unwrap_or_default();
    // One at a time, so that sessions' writes get their turns.
    for folder in folders {
        let own = disk.clone();
        if let Ok(Err(error)) = disk.then(move || trim(&own, &folder, cutoff)).await {
            tracing::warn!(%error, "cannot prune history");
        }
    }
}
