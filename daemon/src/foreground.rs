//! The process that stays in the foreground for a terminal or a service manager. The daemon itself
//! always forks into the background, so that whatever ends this process need not end the shells.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use cleat_proto::paths::Paths;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

use crate::os::kept::Kept;
use crate::os::socket::inode;

/// Returns once the daemon has ended. If it `forwards_signals`, SIGINT and SIGTERM stop the daemon.
pub fn wait_for_daemon(paths: &Paths, forwards_signals: bool) -> anyhow::Result<()> {
    // The daemon and its keeper hold this lock exclusively for as long as they run.
    let lock = File::open(paths.of_host("lock"))?;
    if !forwards_signals {
        return Ok(lock.lock_shared()?);
    }
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let [mut terminate, mut interrupt] =
            [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let mut ended = tokio::task::spawn_blocking(move || lock.lock_shared());
        loop {
            tokio::select! {
                ended = &mut ended => return Ok(ended??),
                _ = terminate.recv() => paths.signal_daemon(Signal::TERM),
                _ = interrupt.recv() => paths.signal_daemon(Signal::TERM),
            };
        }
    })
}

/// Starts the service when a daemon runs already. That daemon is restarted, which moves it to the
/// installed program.
pub fn adopt_running_daemon(paths: &Paths, activated: Option<Kept>) -> anyhow::Result<()> {
    let bound = inode(&paths.socket);
    paths.signal_daemon(Signal::HUP);
    if let Some(listener) = activated {
        // systemd may have put its socket in the place of the daemon's, and the daemon then binds
        // its own again. Clients that have connected to systemd's meanwhile are dropped, so that
        // they connect again and reach the daemon. This goes on for up to 5 s.
        let listener = UnixListener::from(listener.as_fd().try_clone_to_owned()?);
        listener.set_nonblocking(true)?;
        for _ in (0..100).take_while(|_| paths.is_claimed()) {
            std::thread::sleep(Duration::from_millis(50));
            let is_replaced = inode(&paths.socket) != bound;
            // Clients are dropped in every round: the socket may have changed before `bound`.
            listener.incoming().map_while(Result::ok).for_each(drop);
            if is_replaced {
                break;
            }
        }
    }
    wait_for_daemon(paths, false)
}
