//! The thread that writes history. A slow or full disk costs output, and never stalls a terminal.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak, mpsc};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};

use super::files::{Files, Folder, Progress, Resumption};
use crate::os::startup::give_way;

/// The most output that may wait for the disk, over all sessions.
const MOST_QUEUED: usize = 24 << 20;
/// How long written files gather before the kernel is made to put them on the disk.
const SYNC_DELAY: Duration = Duration::from_millis(600);

/// Writes that belong together.
#[derive(Debug, Default)]
pub struct Batch {
    /// The part of the log that `output` holds.
    pub range: Range<u64>,
    /// Bytes, each run with its offset in the file.
    pub output: Vec<(u64, Vec<u8>)>,
    /// Whole lines for the journal.
    pub records: Vec<u8>,
    /// What replaces the `resume` file.
    pub resumption: Option<Resumption>,
    /// What replaces the `open` file.
    pub open_section: Vec<u8>,
}

/// Replaces a file, with no moment in which it is partly written.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_extension("new");
    let written = File::create(&draft).and_then(|mut file| write(&mut file));
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

impl Batch {
    pub fn output_size(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    fn write(&self, folder: &Folder) -> io::Result<()> {
        let open = || File::options().create(true).truncate(false).write(true).open(folder.log());
        let log = open().or_else(|_| fs::create_dir_all(&folder.0).and_then(|()| open()))?;
        let output =
            self.output.iter().try_for_each(|(offset, bytes)| log.write_all_at(bytes, *offset));
        if !self.records.is_empty() {
            let mut journal =
                File::options().create(true).read(true).append(true).open(folder.journal())?;
            let mut last = [b'\n'];
            if let Some(offset) = journal.metadata()?.len().checked_sub(1) {
                journal.read_exact_at(&mut last, offset)?;
            }
            // Keeps a torn record from swallowing the next.
            if last != [b'\n'] {
                journal.write_all(b"\n")?;
            }
            journal.write_all(&self.records)?;
        }
        if !self.open_section.is_empty() {
            replace(&folder.open_section(), |file| file.write_all(&self.open_section))?;
        }
        if let Some(resumption) = &self.resumption {
            replace(&folder.resume(), |file| file.write_all(&serde_json::to_vec(resumption)?))?;
        }
        output
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// A handle on the thread. Jobs run in the order that they were given.
#[derive(Debug, Clone)]
pub struct Disk {
    jobs: mpsc::Sender<Job>,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    queued: AtomicUsize,
    unsynced: mpsc::Sender<PathBuf>,
    in_use: Mutex<Vec<Weak<Files>>>,
    /// How many more bytes may be written before `grown` is notified.
    allowance: AtomicU64,
    grown: Notify,
}

/// Makes the files in each folder that it is given safe from a power cut. That can take long, so
/// it has a thread of its own.
fn sync(written: &mpsc::Receiver<PathBuf>) {
    while let Ok(first) = written.recv() {
        std::thread::sleep(SYNC_DELAY);
        for folder in written.try_iter().chain([first]).collect::<BTreeSet<_>>() {
            let folder = Folder(folder);
            for file in [folder.log(), folder.journal(), folder.open_section(), folder.resume()]
                .map(File::open)
                .into_iter()
                .flatten()
            {
                let _ = file.sync_data();
            }
        }
    }
}

impl Disk {
    /// Starts the thread.
    pub fn start() -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        std::thread::Builder::new().name("disk".into()).spawn(move || {
            give_way();
            for job in queue {
                // The panic is logged, and whoever waits for the job sees its sender dropped.
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(job));
            }
        })?;
        let (unsynced, written) = mpsc::channel();
        std::thread::Builder::new().name("sync".into()).spawn(move || sync(&written))?;
        let shared = Shared {
            queued: 0.into(),
            unsynced,
            in_use: Mutex::default(),
            allowance: u64::MAX.into(),
            grown: Notify::new(),
        };
        Ok(Self { jobs, shared: shared.into() })
    }

    /// Runs `job` once everything given before it is written.
    pub fn then<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (done, result) = oneshot::channel();
        let _ = self.jobs.send(Box::new(move || drop(done.send(job()))));
        result
    }

    /// Has [`Disk::grown`] return once this many more bytes have been written.
    pub fn allow(&self, bytes: u64) {
        self.shared.allowance.store(bytes, Ordering::Relaxed);
    }

    pub async fn grown(&self) {
        self.shared.grown.notified().await;
    }

    /// Starts using `folder`.
    pub(super) fn open(&self, folder: Folder, progress: Progress) -> Arc<Files> {
        let files = Arc::new(Files::new(folder, progress));
        let mut in_use = self.shared.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|files| files.strong_count() > 0);
        in_use.push(Arc::downgrade(&files));
        files
    }

    pub(super) fn users_of(&self, folder: &Folder) -> Vec<Arc<Files>> {
        let in_use = self.shared.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.iter().filter_map(Weak::upgrade).filter(|files| files.folder == *folder).collect()
    }

    pub(super) fn write(&self, files: &Arc<Files>, mut batch: Batch) {
        if self.shared.queued.load(Ordering::Relaxed) > MOST_QUEUED {
            files.note(batch.range.clone(), Err(io::Error::other("the disk cannot keep up")));
            if batch.records.is_empty() {
                return;
            }
            (batch.range, batch.output) = (0..0, Vec::new());
        }
        let (files, shared) = (files.clone(), self.shared.clone());
        shared.queued.fetch_add(batch.output_size(), Ordering::Relaxed);
        let _ = self.jobs.send(Box::new(move || {
            files.note(batch.range.clone(), batch.write(&files.folder));
            let mut progress = files.progress();
            progress.settled = progress.settled.max(batch.range.end);
            shared.queued.fetch_sub(batch.output_size(), Ordering::Relaxed);
            let _ = shared.unsynced.send(files.folder.0.clone());
            let size = (batch.output_size() + batch.records.len()) as u64;
            if shared
                .allowance
                .try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(size))
                .is_err()
            {
                shared.grown.notify_one();
            }
        }));
    }
}
