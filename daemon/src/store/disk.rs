//! The thread that writes history. A slow or full disk costs output, and never stalls a terminal.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot};

use super::files::Files;
use super::folder::Folder;
use super::loss::Loss;
use super::sync;
use super::writer::{Batch, Writer};
use crate::os::startup::give_way;

/// With this many bytes waiting for the disk, over all sessions, output is dropped. With twice as
/// many, so are the journal's records.
const MOST_QUEUED: usize = 24 << 20;
/// What a batch counts for in the queue, besides its contents.
const BATCH_OVERHEAD: usize = 256;
/// How often writes that failed are tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// The most folders of closed sessions whose failed writes are kept, to be tried again.
const MOST_CLOSED: usize = 256;

type Job = Box<dyn FnOnce(&mut Writers) + Send>;

/// A handle on the thread. Jobs run in the order that they were given.
#[derive(Debug, Clone)]
pub struct Disk {
    jobs: mpsc::Sender<Job>,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    /// The bytes that wait in the queue.
    queued: AtomicUsize,
    /// The folders that a session, a reader or an unfinished write uses.
    in_use: Mutex<Vec<Weak<Files>>>,
    /// How many more bytes may be written before `grown` is notified.
    allowance: AtomicU64,
    grown: Notify,
    /// Set by [`Disk::stop_writing`].
    is_stopped: AtomicBool,
}

/// The thread's state: a writer for each folder that has a session or is behind, oldest first.
struct Writers {
    all: Vec<Writer>,
    /// Gives the sync thread each folder that has been written to.
    unsynced: mpsc::Sender<Arc<Files>>,
    /// When to try failed writes again, if there are any.
    retry_at: Option<Instant>,
    shared: Arc<Shared>,
}

impl Writers {
    fn run(mut self, jobs: &mpsc::Receiver<Job>) {
        loop {
            let next = match self.retry_at {
                Some(at) if at <= Instant::now() => Err(RecvTimeoutError::Timeout),
                Some(at) => jobs.recv_timeout(at - Instant::now()),
                None => jobs.recv().map_err(Into::into),
            };
            let job = match next {
                Ok(job) => job,
                Err(RecvTimeoutError::Timeout) => Box::new(Self::retry),
                Err(RecvTimeoutError::Disconnected) => return,
            };
            // The panic is logged, and whoever waits for the job sees its sender dropped.
            let _ = catch_unwind(AssertUnwindSafe(|| job(&mut self)));
        }
    }

    fn find(&self, files: &Arc<Files>) -> Option<usize> {
        self.all.iter().position(|writer| Arc::ptr_eq(&writer.files, files))
    }

    /// Has the writer of `files` make a change, and sees that it is synced or tried again.
    fn change(&mut self, files: Arc<Files>, change: impl FnOnce(&mut Writer)) {
        if self.shared.is_stopped.load(Ordering::Relaxed) {
            return;
        }
        let index = self.find(&files).unwrap_or_else(|| {
            self.drop_unused();
            self.all.push(Writer::new(files.clone()));
            self.all.len() - 1
        });
        change(&mut self.all[index]);
        if self.all[index].is_behind() {
            self.retry_at.get_or_insert_with(|| Instant::now() + RETRY_INTERVAL);
        }
        let _ = self.unsynced.send(files);
    }

    fn retry(&mut self) {
        self.retry_at = None;
        if self.shared.is_stopped.load(Ordering::Relaxed) {
            return;
        }
        for writer in self.all.iter_mut().filter(|writer| writer.is_behind()) {
            writer.catch_up();
            if writer.is_behind() {
                self.retry_at = Some(Instant::now() + RETRY_INTERVAL);
            } else {
                let _ = self.unsynced.send(writer.files.clone());
            }
        }
        self.drop_unused();
    }

    /// Drops the writers of folders that nobody else uses, unless they have something to write.
    fn drop_unused(&mut self) {
        let is_unused = |writer: &Writer| Arc::strong_count(&writer.files) == 1;
        self.all.retain(|writer| !is_unused(writer) || writer.is_behind());
        let excess =
            self.all.iter().filter(|writer| is_unused(writer)).count().saturating_sub(MOST_CLOSED);
        self.all.extract_if(.., |writer| is_unused(writer)).take(excess).for_each(drop);
    }
}

impl Disk {
    /// Starts the thread.
    pub fn start() -> io::Result<Self> {
        let ((jobs, queue), (unsynced, written)) = (mpsc::channel(), mpsc::channel());
        let shared = Arc::new(Shared {
            queued: 0.into(),
            in_use: Mutex::default(),
            allowance: u64::MAX.into(),
            grown: Notify::new(),
            is_stopped: false.into(),
        });
        let writers = Writers { all: Vec::new(), unsynced, retry_at: None, shared: shared.clone() };
        std::thread::Builder::new().name("disk".into()).spawn(move || {
            give_way();
            writers.run(&queue);
        })?;
        std::thread::Builder::new().name("sync".into()).spawn(move || sync::run(&written))?;
        Ok(Self { jobs, shared })
    }

    /// Writes, removes and prunes nothing from now on. It is for a daemon that has lost its state
    /// folder, whose paths may soon be another daemon's.
    /// Reading and [`Disk::then`] still work.
    pub fn stop_writing(&self) {
        self.shared.is_stopped.store(true, Ordering::Relaxed);
    }

    /// Whether [`Disk::stop_writing`] has been called.
    pub(super) fn is_stopped(&self) -> bool {
        self.shared.is_stopped.load(Ordering::Relaxed)
    }

    fn send<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Writers) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (done, result) = oneshot::channel();
        let _ = self.jobs.send(Box::new(move |writers| drop(done.send(job(writers)))));
        result
    }

    /// Runs `job` once everything given before it is written, as far as that is possible.
    pub fn then<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        self.send(move |writers| {
            writers.retry();
            job()
        })
    }

    /// Runs `look` after the jobs given before it, with the writer of `files` if there is one.
    pub(super) fn inspect<T: Send + 'static>(
        &self,
        files: Arc<Files>,
        look: impl FnOnce(&Files, Option<&Writer>) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        self.send(move |writers| {
            look(&files, writers.find(&files).map(|index| &writers.all[index]))
        })
    }

    /// Has the writer of `files` make a change.
    pub(super) fn change(
        &self,
        files: Arc<Files>,
        change: impl FnOnce(&mut Writer) + Send + 'static,
    ) -> oneshot::Receiver<()> {
        self.send(move |writers| writers.change(files, change))
    }

    /// Has [`Disk::grown`] return once this many more bytes have been written.
    pub fn allow(&self, bytes: u64) {
        self.shared.allowance.store(bytes, Ordering::Relaxed);
    }

    /// Waits until the bytes given to [`Disk::allow`] have been written.
    pub async fn grown(&self) {
        self.shared.grown.notified().await;
    }

    /// Starts using `folder`, together with whoever uses it already.
    pub(super) fn open(&self, folder: Folder) -> Arc<Files> {
        let mut in_use = self.shared.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|files| files.strong_count() > 0);
        find(&in_use, &folder).unwrap_or_else(|| {
            let files = Arc::new(Files::new(folder));
            in_use.push(Arc::downgrade(&files));
            files
        })
    }

    /// The state of `folder`, if a session, a reader or an unfinished write uses it.
    pub(super) fn in_use(&self, folder: &Folder) -> Option<Arc<Files>> {
        find(&self.shared.in_use.lock().unwrap_or_else(PoisonError::into_inner), folder)
    }

    /// Queues `batch`, without its output if the queue is full.
    pub(super) fn write(&self, files: &Arc<Files>, mut batch: Batch) {
        let queued = self.shared.queued.load(Ordering::Relaxed);
        if self.is_stopped() {
            return files.progress().losses.add(Loss::between(batch.start, batch.end));
        } else if queued > MOST_QUEUED {
            files.report("the disk cannot keep up");
            // The writer records the loss when it finds that a batch does not follow on.
            files.progress().losses.add(Loss::between(batch.start, batch.end));
            (batch.start, batch.output) = (batch.end, Vec::new());
            if queued > 2 * MOST_QUEUED {
                return;
            }
        }
        let shared = self.shared.clone();
        let size = batch.output_size() + batch.records.len();
        shared.queued.fetch_add(size + BATCH_OVERHEAD, Ordering::Relaxed);
        drop(self.change(files.clone(), move |writer| {
            shared.queued.fetch_sub(size + BATCH_OVERHEAD, Ordering::Relaxed);
            writer.write(batch);
            let spend = |left: u64| left.checked_sub(size as u64);
            if shared.allowance.try_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_err() {
                shared.grown.notify_one();
            }
        }));
    }
}

fn find(in_use: &[Weak<Files>], folder: &Folder) -> Option<Arc<Files>> {
    in_use.iter().filter_map(Weak::upgrade).find(|files| files.folder == *folder)
}
