//! Accepts connections and signals until the daemon stops.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::time::Duration;

use cleat_proto::config::Config;
use futures_util::FutureExt;
use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::signal::unix::signal;
use tokio::sync::oneshot;
use tokio::task::{LocalSet, spawn_local};

use super::context::{Daemon, LAST_WRITES};
use super::handle::Message;
use super::takeover::{self, Inheritance, Startup};
use super::{connection, handover, housekeeping, offload};
use crate::os::fork::SingleThreaded;
use crate::os::{keeper, scopes, socket};

/// How many connections may be open without having said who they are. Then the oldest is closed.
const MOST_UNIDENTIFIED: usize = 256;

/// Serves clients until one asks the daemon to stop, or a signal does.
pub fn serve(process: SingleThreaded, startup: Startup) -> anyhow::Result<()> {
    startup.ensure_keeper(process)?;
    let Startup { paths, handover, registry, inheritance } = startup;
    // A fault in the file is reported to whoever next asks for a session.
    crate::logging::start(&paths, Config::load(&paths.config).unwrap_or_default().log_level);
    crate::os::allocator::share_one_heap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(offload::MOST_THREADS)
        .build()?;
    let daemon = Rc::new(Daemon::new(paths, handover, registry)?);
    // The process ends with its tasks in place. Dropping them would let go of every shell.
    let tasks = LocalSet::new();
    let outcome =
        tasks.block_on(&runtime, AssertUnwindSafe(run(&daemon, inheritance)).catch_unwind());
    if let Ok(Err(error)) = &outcome {
        tracing::error!("{error:#}");
    }
    std::process::exit(if matches!(outcome, Ok(Ok(()))) { keeper::STOPPED } else { 1 })
}

async fn run(daemon: &Rc<Daemon>, inheritance: Inheritance) -> anyhow::Result<()> {
    // A write past `ulimit -f` must not kill the daemon. SIGXFSZ gets a handler and is not ignored,
    // since the shells would inherit that.
    let _ = signal(Signal::XFSZ.as_raw().into())?;
    takeover::restore_sessions(daemon, inheritance)?;
    tracing::info!(version = cleat_proto::VERSION, pid = std::process::id(), "started");
    if let Err(error) = daemon.paths.keep_host_name() {
        tracing::warn!(%error, "cannot record this machine's name");
    }
    scopes::separate_daemon(daemon.handover.memory.number().is_some());
    spawn_local(handover::serve_keeper(daemon.clone()));
    spawn_local(housekeeping::apply_limits(daemon.clone()));
    spawn_local(housekeeping::release_memory_after_calls(daemon.clone()));
    let mut terminate = signal(Signal::TERM.as_raw().into())?;
    let mut interrupt = signal(Signal::INT.as_raw().into())?;
    let serving = async {
        tokio::select! {
            failed = accept(daemon) => return failed,
            () = housekeeping::state_folder_lost(daemon) => {}
        }
        wind_down_stranded(daemon).await;
        Ok(())
    };
    tokio::select! {
        served = serving => served?,
        () = daemon.stopping.cancelled() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    stop(daemon).await;
    Ok(())
}

/// Accepts connections. It returns only with an error.
async fn accept(daemon: &Rc<Daemon>) -> anyhow::Result<()> {
    let mut restart = signal(Signal::HUP.as_raw().into())?;
    let mut rebind = signal(Signal::USR1.as_raw().into())?;
    let _pid_file = socket::lock_pid_file(&daemon.paths);
    rebind_socket(daemon);
    let mut listener = daemon.handover.claim.borrow().listener()?;
    // Dropping one of these closes its connection, unless that has said who it is.
    let mut unidentified = VecDeque::<oneshot::Sender<()>>::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    unidentified.retain(|connection| !connection.is_closed());
                    unidentified.drain(..unidentified.len().saturating_sub(MOST_UNIDENTIFIED));
                    let (place, evicted) = oneshot::channel();
                    unidentified.push_back(place);
                    spawn_local(connection::serve(daemon.clone(), stream, evicted));
                }
                Err(error) => {
                    // Descriptors have run out, and trying again at once would spin.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            _ = rebind.recv() => daemon.socket_check_due.notify_one(),
            () = daemon.socket_check_due.notified() => if rebind_socket(daemon) {
                listener = daemon.handover.claim.borrow().listener()?;
            },
            _ = restart.recv() => drop(spawn_local(handover::restart_installed(daemon.clone()))),
        }
    }
}

/// Binds the socket again if it has gone, and says whether it had.
fn rebind_socket(daemon: &Daemon) -> bool {
    let rebound = daemon.handover.claim.borrow_mut().rebind(&daemon.paths);
    let old = rebound.inspect_err(|error| tracing::warn!("{error:#}")).ok().flatten();
    // The old listener stays open until no record names it.
    old.inspect(|_| daemon.save()).is_some()
}

async fn suspend_sessions(daemon: &Daemon) {
    let handles = daemon.registry.borrow().handles();
    join_all(handles.iter().map(|handle| handle.request(Message::Suspend))).await;
}

/// Ends the sessions of a daemon whose state folder has gone, so that no shell lives on where
/// nobody can reach it. It then waits until each connected client has been told, or has left.
async fn wind_down_stranded(daemon: &Daemon) {
    tracing::warn!("the state folder has been deleted, so every session ends");
    daemon.is_stranded.set(true);
    // A new folder in the same place is another daemon's.
    daemon.disk.stop_writing();
    daemon.handover.claim.borrow().remove_socket();
    suspend_sessions(daemon).await;
    daemon.connections.close();
    daemon.connections.wait().await;
}

async fn stop(daemon: &Daemon) {
    daemon.stopping.cancel();
    daemon.connections.close();
    daemon.connections.wait().await;
    daemon.handover.claim.borrow().remove_socket();
    suspend_sessions(daemon).await;
    let _ = tokio::time::timeout(LAST_WRITES, daemon.disk.then(|| ())).await;
    tracing::info!("stopped");
    // Clients take their connection's end to mean that a new daemon can start.
    daemon.handover.claim.borrow().unlock();
}
