//! The thread that makes written files safe from a power cut. That can take long, so it is not the
//! thread that writes.

use std::fs::File;
use std::io::{
    self,
    ErrorKind::{InvalidInput, Unsupported},
};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::files::Files;
use super::folder::if_found;
use super::loss::Loss;

/// How long writes gather before the kernel is made to put them on the disk.
const DELAY: Duration = Duration::from_millis(600);

/// Syncs each folder that arrives, until the sender has gone.
pub fn run(written: &mpsc::Receiver<Arc<Files>>) {
    while let Ok(first) = written.recv() {
        std::thread::sleep(DELAY);
        let mut folders: Vec<_> = written.try_iter().chain([first]).collect();
        folders.sort_by_key(Arc::as_ptr);
        folders.dedup_by_key(|files| Arc::as_ptr(files));
        folders.iter().for_each(|files| sync_folder(files, File::sync_data));
    }
}

/// Syncs a folder's files with `sync`, and reports any failure.
fn sync_folder(files: &Files, sync: impl Fn(&File) -> io::Result<()>) {
    let folder = &files.folder;
    let settled = files.progress().settled.offset;
    let paths = [
        folder.log(),
        folder.journal(),
        folder.open_section(),
        folder.resume(),
        folder.ids(),
        folder.0.clone(),
    ];
    for path in paths {
        let outcome = if_found(File::open(&path)).and_then(|file| {
            match file.as_ref().map_or(Ok(()), &sync) {
                // Some file systems cannot sync, or cannot sync a folder.
                Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
                // The kernel has dropped the data, and later reads give zeros or older bytes.
                Err(error) if path == folder.log() => {
                    let mut progress = files.progress();
                    let unsynced = progress.synced..progress.settled.offset;
                    progress.lose(Loss::of(unsynced));
                    Err(error)
                }
                outcome => outcome,
            }
        });
        if let Err(error) = outcome {
            files.report(format!("{} cannot be synced: {error}", path.display()));
        }
    }
    let mut progress = files.progress();
    progress.synced = progress.synced.max(settled);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Folder;
    use crate::store::loss::Point;

    #[test]
    fn a_failed_sync_is_reported_and_loses_what_it_covered() {
        let state = tempfile::tempdir().unwrap();
        let files = Files::new(Folder(state.path().join("history/host/name-1")));
        files.folder.create().unwrap();
        File::create(files.folder.log()).unwrap();
        files.progress().settled = Point::at(100);
        sync_folder(&files, |_| Ok(()));
        files.progress().settled = Point::at(250);
        sync_folder(&files, |_| Err(io::Error::other("the disk is failing")));
        let progress = files.progress();
        let failure = progress.untold_failure.as_ref().unwrap();
        assert!(failure.ends_with("output cannot be synced: the disk is failing"), "{failure}");
        assert!(progress.unrecorded.iter().eq(&[Loss::of(100..250)]));
    }
}
