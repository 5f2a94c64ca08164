//! Joins the engine, the system and the store, on one tokio thread.
//!
//! - `connection` reads a client's messages, and gives each call a task.
//! - `calls` carries a call out. `opening` finds its session in the `registry`, or creates it.
//! - `host` is the task that owns a session. `shell` is its terminal and `viewers` its audience.
//! - `results`, `stream`, `conditions` and `past` do what takes time, away from the host.
//! - `succession` passes everything on to the next daemon, and `orphans` follows the shells that
//!   have lived through a crash.
//! - `housekeeping` closes idle sessions and prunes history.

mod calls;
mod connection;
mod handle;
mod handover;
mod housekeeping;
mod orphans;
mod registry;
mod render;
mod search;
mod task;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::time::Duration;

use cleat_proto::config::Config;
use cleat_proto::paths::Paths;
use futures_util::FutureExt;
use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::signal::unix::signal;
use tokio::sync::{RwLock, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::handover::HandoverState;
pub use self::handover::{Startup, confirm_format};
use self::housekeeping::Housekeeping;
use self::orphans::Orphans;
use self::registry::Registry;
use self::task::Message;
use crate::os::channel::RunFolder;
use crate::os::fork::SingleThreaded;
use crate::os::{keeper, socket};
use crate::store::Disk;

/// How long the disk gets to finish when the daemon stops or restarts.
const LAST_WRITES: Duration = Duration::from_secs(5);
/// How many connections may be open without having said who they are. The oldest makes way.
const MOST_UNIDENTIFIED: usize = 256;

/// What all tasks share.
struct Daemon {
    paths: Paths,
    run_folder: RunFolder,
    disk: Disk,
    registry: RefCell<Registry>,
    office: HandoverState,
    orphans: Orphans,
    housekeeping: Housekeeping,
    /// Read while a session closes, and written while the daemon hands over.
    handover: RwLock<()>,
    /// Cancelled once the daemon is to stop.
    stopping: CancellationToken,
    /// The connections that may still bring calls.
    listening: TaskTracker,
}

/// Serves clients until one asks the daemon to stop, or a signal does.
pub fn serve(process: SingleThreaded, succession: Startup) -> anyhow::Result<()> {
    succession.ensure_keeper(process)?;
    let Startup { paths, office, registry, inherited } = succession;
    // A fault in the file is reported to whoever next asks for a session.
    crate::logging::start(&paths, Config::load(&paths.config).unwrap_or_default().log_level);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let daemon = Rc::new(Daemon {
        run_folder: RunFolder::of(&paths, office.lineage),
        paths,
        disk: Disk::start()?,
        registry: registry.into(),
        office,
        orphans: Orphans::default(),
        housekeeping: Housekeeping::default(),
        handover: RwLock::default(),
        stopping: CancellationToken::new(),
        listening: TaskTracker::new(),
    });
    let life = async {
        // With a handler, shells get the signal's usual action and the daemon still ignores it.
        let _ = signal(Signal::XFSZ.as_raw().into())?;
        handover::restore_sessions(&daemon, inherited)?;
        tracing::info!(version = cleat_proto::VERSION, pid = std::process::id(), "started");
        spawn_local(orphans::listen(daemon.clone()));
        spawn_local(housekeeping::run(daemon.clone()));
        accept(&daemon).await?;
        stop(&daemon).await;
        anyhow::Ok(())
    };
    // The process ends with its tasks in place. Dropping them would let go of every shell.
    let tasks = LocalSet::new();
    let outcome = tasks.block_on(&runtime, AssertUnwindSafe(life).catch_unwind());
    if let Ok(Err(error)) = &outcome {
        tracing::error!("{error:#}");
    }
    std::process::exit(if matches!(outcome, Ok(Ok(()))) { keeper::STOPPED } else { 1 })
}

async fn stop(daemon: &Daemon) {
    daemon.stopping.cancel();
    daemon.listening.close();
    daemon.listening.wait().await;
    daemon.office.claim.borrow().withdraw();
    let handles = daemon.registry.borrow().handles();
    join_all(handles.iter().map(|handle| handle.request(Message::Suspend))).await;
    let _ = tokio::time::timeout(LAST_WRITES, daemon.disk.then(|| ())).await;
    tracing::info!("stopped");
    // Clients take their connection's end to mean that a new daemon can start.
    daemon.office.claim.borrow().unlock();
}

async fn accept(daemon: &Rc<Daemon>) -> anyhow::Result<()> {
    let [terminate, interrupt, restart, rebind] =
        [Signal::TERM, Signal::INT, Signal::HUP, Signal::USR1]
            .map(|kind| signal(kind.as_raw().into()));
    let (mut terminate, mut interrupt, mut restart, mut rebind) =
        (terminate?, interrupt?, restart?, rebind?);
    let _reachable = socket::take_signals(&daemon.paths);
    daemon.rebind_socket();
    let mut listener = daemon.office.claim.borrow().listener()?;
    let mut unidentified = VecDeque::<oneshot::Sender<()>>::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    unidentified.retain(|stranger| !stranger.is_closed());
                    unidentified.drain(..unidentified.len().saturating_sub(MOST_UNIDENTIFIED));
                    let (welcome, evicted) = oneshot::channel();
                    unidentified.push_back(welcome);
                    spawn_local(connection::serve(daemon.clone(), stream, evicted));
                }
                Err(error) => {
                    // Descriptors have run out, and trying again at once would spin.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            _ = rebind.recv() => if daemon.rebind_socket() {
                listener = daemon.office.claim.borrow().listener()?;
            },
            _ = restart.recv() => drop(spawn_local(handover::restart_in_place(daemon.clone()))),
            () = daemon.stopping.cancelled() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        }
    }
}

impl Daemon {
    /// Binds the socket again if it has gone, and says whether it had.
    fn rebind_socket(&self) -> bool {
        let mended = self.office.claim.borrow_mut().mend(&self.paths);
        let old = mended.inspect_err(|error| tracing::warn!("{error:#}")).ok().flatten();
        // The old listener stays open until no record names it.
        old.inspect(|_| self.save()).is_some()
    }
}
