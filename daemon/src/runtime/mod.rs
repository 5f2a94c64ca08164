//! Joins the engine, the system and the store, on one tokio thread.
//!
//! - `connection` reads a client's messages, and gives each call a task.
//! - `calls` carries a call out, finding its session in the `registry`.
//! - `host` is the task that owns a session. `shell` is its terminal and `viewers` its audience.
//! - `results`, `stream`, `conditions` and `past` do what takes time, away from the host.

mod calls;
mod conditions;
mod connection;
mod host;
mod past;
mod registry;
mod results;
mod shell;
mod stream;
mod viewers;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use cleat_proto::paths::Paths;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::{LocalSet, spawn_local};

use self::registry::Registry;
use crate::os::socket::Claim;
use crate::store::Disk;

/// How long the disk gets to finish when the daemon stops.
const LAST_WRITES: Duration = Duration::from_secs(5);

/// What all tasks share.
struct Daemon {
    paths: Paths,
    /// Holds the hooks, and the files of live shells.
    run_folder: PathBuf,
    disk: Disk,
    registry: RefCell<Registry>,
    stop: Notify,
}

/// Serves clients until one asks the daemon to stop, or a signal does.
pub fn serve(paths: Paths, run_folder: PathBuf, claim: Claim) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let daemon = Rc::new(Daemon {
        paths,
        run_folder,
        disk: Disk::start()?,
        registry: RefCell::default(),
        stop: Notify::new(),
    });
    let tasks = LocalSet::new();
    let outcome = tasks.block_on(&runtime, async {
        tracing::info!(version = cleat_proto::VERSION, pid = std::process::id(), "started");
        accept(&daemon, UnixListener::from_std(claim.listener)?).await?;
        let _ = std::fs::remove_file(&daemon.paths.socket);
        calls::close_all(&daemon).await;
        let _ = tokio::time::timeout(LAST_WRITES, daemon.disk.then(|| ())).await;
        tracing::info!("stopped");
        Ok(())
    });
    // Clients take their connection's end to mean that a new daemon can start.
    drop(claim.lock);
    drop(tasks);
    runtime.shutdown_background();
    outcome
}

async fn accept(daemon: &Rc<Daemon>, listener: UnixListener) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(spawn_local(connection::serve(daemon.clone(), stream))),
                Err(error) => {
                    // Descriptors have run out, and trying again at once would spin.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            () = daemon.stop.notified() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        }
    }
}
