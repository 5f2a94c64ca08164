//! Finds the files that a command changed.
//!
//! A watch has a thread that keeps a [`Tree`] of the files under its root. On Linux, events say
//! which paths to look at again, so the cost follows the changes. Elsewhere, and whenever events
//! are lost, it looks at everything.

#[cfg_attr(target_os = "linux", path = "events_linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "events_none.rs")]
mod events;
mod own_files;
mod records;
mod tree;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc;

use cleat_proto::FileChanges;
use cleat_proto::paths::Paths;
use tokio::sync::oneshot;

use self::own_files::OwnFiles;
use self::records::Records;
use self::tree::Tree;

/// What happened to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has events"))]
enum Touch {
    /// Its times or permissions changed.
    Attributes,
    /// It was created, removed or renamed.
    Name,
    /// It was written to.
    Contents,
}

/// The paths touched since the last look, or `None` if that is not known.
type Touched = Option<HashMap<PathBuf, Touch>>;

enum Job {
    Baseline(oneshot::Sender<()>),
    Collect(u64),
    MissedUpTo(u64),
    Missed(u64),
    Fetch(Vec<u64>, oneshot::Sender<FileChanges>),
    /// Passes what is on record to the watch that takes this one's place.
    HandOver(oneshot::Sender<Records>),
    TakeOver(oneshot::Receiver<Records>),
}

/// A handle on a watch. Its jobs run in order, and dropping it ends the watch.
#[derive(Debug)]
pub struct Watch {
    jobs: mpsc::Sender<Job>,
}

impl Watch {
    /// Starts watching `root`, but for cleat's own `paths`. It may create a file at `marker`.
    pub fn start(root: PathBuf, paths: Paths, marker: PathBuf) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        std::thread::Builder::new().name("watch".into()).spawn(move || {
            let mut tree = Tree::new(root, OwnFiles::new(paths), events::Events::start(marker));
            let mut records = Records::default();
            for job in queue {
                match job {
                    Job::Baseline(done) => {
                        tree.update();
                        let _ = done.send(());
                    }
                    Job::Collect(command) => records.add(command, tree.update()),
                    Job::MissedUpTo(command) => records.note_missed_up_to(command),
                    Job::Missed(command) => records.note_missed(command),
                    Job::HandOver(heir) => drop(heir.send(std::mem::take(&mut records))),
                    Job::TakeOver(earlier) => records = earlier.blocking_recv().unwrap_or_default(),
                    Job::Fetch(commands, reply) => {
                        if let Some(changes) = records.of(&commands) {
                            let _ = reply.send(changes);
                        }
                    }
                }
            }
        })?;
        Ok(Self { jobs })
    }

    /// Forgets the changes so far, which no command made. The receiver fires when that is done.
    pub fn baseline(&self) -> oneshot::Receiver<()> {
        let (done, result) = oneshot::channel();
        let _ = self.jobs.send(Job::Baseline(done));
        result
    }

    /// Records the changes so far as those of `command`.
    pub fn collect(&self, command: u64) {
        let _ = self.jobs.send(Job::Collect(command));
    }

    /// Notes that `command` and those before it began before the watch did, so that their lists are
    /// incomplete.
    pub fn note_missed_up_to(&self, command: u64) {
        let _ = self.jobs.send(Job::MissedUpTo(command));
    }

    /// The same for `command` alone.
    pub fn note_missed(&self, command: u64) {
        let _ = self.jobs.send(Job::Missed(command));
    }

    /// Keeps what an `earlier` watch has on record, for the calls that have yet to report it.
    pub fn take_over(&self, earlier: Self) {
        let (records, received) = oneshot::channel();
        let _ = earlier.jobs.send(Job::HandOver(records));
        let _ = self.jobs.send(Job::TakeOver(received));
    }

    /// The changes of `commands`. The sender is dropped if there are none on record.
    pub fn fetch(&self, commands: Vec<u64>) -> oneshot::Receiver<FileChanges> {
        let (reply, result) = oneshot::channel();
        let _ = self.jobs.send(Job::Fetch(commands, reply));
        result
    }
}
