//! The thread that writes history. A slow or full disk costs output, and never stalls a terminal.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use tokio::sync::oneshot;

/// The most output that may wait for the disk, over all sessions.
const MOST_QUEUED: usize = 24 << 20;

/// The files of one session name.
#[derive(Debug)]
pub struct Files {
    folder: PathBuf,
    losses: Mutex<Losses>,
}

/// What could not be written.
#[derive(Debug, Default)]
pub struct Losses {
    /// Ranges of the log, in order.
    pub ranges: Vec<Range<u64>>,
    /// Why writing began to fail, until someone has been told.
    pub news: Option<String>,
    failing: bool,
}

impl Files {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, losses: Mutex::default() }
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("output")
    }

    pub fn journal(&self) -> PathBuf {
        self.folder.join("journal")
    }

    pub fn losses(&self) -> std::sync::MutexGuard<'_, Losses> {
        self.losses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, range: Range<u64>, outcome: io::Result<()>) {
        let mut losses = self.losses();
        let was_failing = std::mem::replace(&mut losses.failing, outcome.is_err());
        let Err(error) = outcome else { return };
        if !was_failing {
            tracing::warn!(folder = %self.folder.display(), %error, "cannot store history");
            losses.news = Some(error.to_string());
        }
        match losses.ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => losses.ranges.push(range),
        }
        losses.ranges.sort_by_key(|range| range.start);
    }
}

/// Writes that belong together.
#[derive(Debug, Default)]
pub struct Batch {
    /// The part of the log that `output` holds.
    pub range: Range<u64>,
    /// Bytes, each run with its offset in the file.
    pub output: Vec<(u64, Vec<u8>)>,
    /// Whole lines for the journal.
    pub records: Vec<u8>,
}

impl Batch {
    pub fn output_size(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    fn write(&self, files: &Files) -> io::Result<()> {
        let open = |path: &Path| {
            File::options().create(true).truncate(false).read(true).write(true).open(path)
        };
        let log = open(&files.log())
            .or_else(|_| fs::create_dir_all(&files.folder).and_then(|()| open(&files.log())))?;
        let output =
            self.output.iter().try_for_each(|(offset, bytes)| log.write_all_at(bytes, *offset));
        if !self.records.is_empty() {
            let mut journal =
                File::options().create(true).read(true).append(true).open(files.journal())?;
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
        output
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// A handle on the thread. Jobs run in the order that they were given.
#[derive(Debug, Clone)]
pub struct Disk {
    jobs: mpsc::Sender<Job>,
    queued: Arc<AtomicUsize>,
}

impl Disk {
    /// Starts the thread.
    pub fn start() -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        std::thread::Builder::new().name("disk".into()).spawn(move || {
            for job in queue {
                // The panic is logged, and whoever waits for the job sees its sender dropped.
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(job));
            }
        })?;
        Ok(Self { jobs, queued: Arc::default() })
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

    pub(super) fn write(&self, files: &Arc<Files>, mut batch: Batch) {
        if self.queued.load(Ordering::Relaxed) > MOST_QUEUED {
            files.note(batch.range.clone(), Err(io::Error::other("the disk cannot keep up")));
            if batch.records.is_empty() {
                return;
            }
            batch = Batch { records: batch.records, ..Batch::default() };
        }
        let (files, queued) = (files.clone(), self.queued.clone());
        queued.fetch_add(batch.output_size(), Ordering::Relaxed);
        let _ = self.jobs.send(Box::new(move || {
            files.note(batch.range.clone(), batch.write(&files));
            queued.fetch_sub(batch.output_size(), Ordering::Relaxed);
        }));
    }
}
