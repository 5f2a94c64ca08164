//! The lock that makes one daemon the only one, and the socket that it then binds.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use anyhow::Context;
use cleat_proto::paths::{Paths, make_private};

/// How long another daemon may hold the lock without answering, as it starts or stops.
const PATIENCE: Duration = Duration::from_secs(10);

/// The right to serve.
#[derive(Debug)]
pub struct Claim {
    /// The bound socket.
    pub listener: UnixListener,
    /// Holds the lock. The file is never deleted, or two daemons could lock two files.
    pub lock: File,
}

/// Takes the lock and binds the socket. Returns `None` if another daemon serves it.
pub fn claim(paths: &Paths) -> anyhow::Result<Option<Claim>> {
    make_private(&paths.state)?;
    make_private(paths.socket_folder())?;
    let path = paths.state.join(format!("{}.lock", paths.host));
    let lock = File::options().create(true).append(true).open(&path);
    let lock = lock.with_context(|| format!("cannot open {}", path.display()))?;

    let deadline = Instant::now() + PATIENCE;
    while let Err(error) = fs2::FileExt::try_lock_exclusive(&lock) {
        if error.kind() != fs2::lock_contended_error().kind() {
            return Err(error).with_context(|| format!("cannot lock {}", path.display()));
        }
        if UnixStream::connect(&paths.socket).is_ok() {
            return Ok(None);
        }
        anyhow::ensure!(
            Instant::now() < deadline,
            "another daemon holds {} but does not answer on {}",
            path.display(),
            paths.socket.display()
        );
        std::thread::sleep(Duration::from_millis(2));
    }

    // With the lock held, a socket that exists was left by a daemon that died.
    let _ = fs::remove_file(&paths.socket);
    let listener = UnixListener::bind(&paths.socket)
        .with_context(|| format!("cannot listen on {}", paths.socket.display()))?;
    fs::set_permissions(&paths.socket, Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    Ok(Some(Claim { listener, lock }))
}
