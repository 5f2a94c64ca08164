//! The lock that makes one daemon the only one, and the socket that it then binds.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use cleat_proto::paths::{Paths, make_private};
use rustix::fs::FlockOperation;
use rustix::process::Signal;

use super::kept::{InheritedFiles, Kept};
use crate::saved::{Bytes, v2 as saved};

/// How long another daemon may hold the lock without answering, as it starts or stops.
const PATIENCE: Duration = Duration::from_secs(10);

/// The lock and the socket, which together make this the daemon that clients reach.
#[derive(Debug)]
pub struct Claim {
    /// The file is never deleted, or two daemons could lock two files.
    lock: Kept,
    listener: Kept,
    address: Address,
}

/// Where a listener is.
#[derive(Debug, Clone)]
struct Address {
    path: PathBuf,
    inode: Option<u64>,
    /// False if systemd bound it.
    is_own: bool,
}

/// The inode of `path` itself, and not of what a link there leads to.
pub fn inode(path: &Path) -> Option<u64> {
    Some(fs::symlink_metadata(path).ok()?.ino())
}

fn bind(paths: &Paths) -> anyhow::Result<(Kept, Address)> {
    make_private(paths.socket_folder())?;
    let path = paths.socket.clone();
    // With the lock held, a socket that exists is no other daemon's.
    let _ = fs::remove_file(&path);
    let listener = UnixListener::bind(&path)
        .with_context(|| format!("cannot listen on {}", path.display()))?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))
        .with_context(|| format!("cannot make {} private", path.display()))?;
    Ok((Kept::new(listener), Address { inode: inode(&path), path, is_own: true }))
}

/// Takes the lock, unless another daemon serves the socket.
pub fn lock(paths: &Paths) -> anyhow::Result<Option<File>> {
    make_private(&paths.state)?;
    let path = paths.of_host("lock");
    let lock = File::options().create(true).append(true).open(&path);
    let lock = lock.with_context(|| format!("cannot open {}", path.display()))?;
    let deadline = Instant::now() + PATIENCE;
    while let Err(error) = fs2::FileExt::try_lock_exclusive(&lock) {
        if error.kind() != fs2::lock_contended_error().kind() {
            return Err(error).with_context(|| format!("cannot lock {}", path.display()));
        }
        // A client that looks at the lock holds it for a moment too.
        if paths.is_claimed() && UnixStream::connect(&paths.socket).is_ok() {
            return Ok(None);
        }
        anyhow::ensure!(
            Instant::now() < deadline,
            "another daemon holds {} but does not answer on {}",
            path.display(),
            paths.socket.display()
        );
        paths.signal_daemon(Signal::USR1);
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(Some(lock))
}

/// Lets [`Paths::signal_daemon`] find this process, for as long as the file stays open.
pub fn lock_pid_file(paths: &Paths) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(paths.of_host("pid"))?;
    rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)?;
    Ok(file)
}

impl Claim {
    /// Binds the socket, unless systemd has and passed it as `activated`.
    pub fn new(paths: &Paths, lock: File, activated: Option<Kept>) -> anyhow::Result<Self> {
        let (listener, address) = match activated {
            None => bind(paths)?,
            Some(listener) => {
                let address =
                    UnixListener::from(listener.as_fd().try_clone_to_owned()?).local_addr();
                let path = address.ok().and_then(|address| Some(address.as_pathname()?.to_owned()));
                let path = path.context("the socket that was passed is not a named unix socket")?;
                (listener, Address { inode: inode(&path), path, is_own: false })
            }
        };
        Ok(Self { lock: Kept::new(lock), listener, address })
    }

    pub fn save(&self) -> saved::Claim<'_> {
        saved::Claim {
            lock: self.lock.as_raw_fd(),
            listener: self.listener.as_raw_fd(),
            address: saved::Address {
                path: Bytes::of_path(&self.address.path),
                inode: self.address.inode,
                is_own: self.address.is_own,
            },
        }
    }

    pub fn restore(saved: saved::Claim, inherited: &mut InheritedFiles) -> io::Result<Self> {
        Ok(Self {
            lock: inherited.take(saved.lock)?,
            listener: inherited.take(saved.listener)?,
            address: Address {
                path: saved.address.path.into_path(),
                inode: saved.address.inode,
                is_own: saved.address.is_own,
            },
        })
    }

    pub fn listener(&self) -> io::Result<tokio::net::UnixListener> {
        let listener = UnixListener::from(self.listener.as_fd().try_clone_to_owned()?);
        listener.set_nonblocking(true)?;
        tokio::net::UnixListener::from_std(listener)
    }

    /// Whether the lock is still the one that other daemons would try.
    fn is_in_force(&self, paths: &Paths) -> bool {
        self.lock.metadata().is_ok_and(|lock| inode(&paths.of_host("lock")) == Some(lock.ino()))
    }

    /// Whether the state folder has been emptied or replaced. The loss of the lock's file alone
    /// leaves clients and shells working.
    pub fn is_lost(&self, paths: &Paths) -> bool {
        // Any other error may pass, as on a network file system.
        let is_gone = |path: &Path, own: Option<u64>| match fs::symlink_metadata(path) {
            Ok(found) => own.is_some_and(|own| own != found.ino()),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        is_gone(&paths.of_host("lock"), self.lock.metadata().ok().map(|lock| lock.ino()))
            && (is_gone(&self.address.path, self.address.inode) || is_gone(&paths.state, None))
    }

    /// Binds the socket again if it has been deleted or replaced, and returns the old listener.
    pub fn rebind(&mut self, paths: &Paths) -> anyhow::Result<Option<Kept>> {
        if inode(&self.address.path) == self.address.inode || !self.is_in_force(paths) {
            return Ok(None);
        }
        let (listener, address) = bind(paths)?;
        self.address = address;
        Ok(Some(std::mem::replace(&mut self.listener, listener)))
    }

    /// Removes the socket's file, so that no new client finds this daemon.
    pub fn remove_socket(&self) {
        if self.address.is_own && inode(&self.address.path) == self.address.inode {
            let _ = fs::remove_file(&self.address.path);
        }
    }

    /// Lets another daemon start, although the keeper's copy of the lock is still open.
    pub fn unlock(&self) {
        let _ = fs2::FileExt::unlock(&*self.lock);
    }
}
