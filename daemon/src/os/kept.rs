//! Descriptors that outlive this daemon, under the same numbers: through `exec` for a restart, and
//! in the [keeper](super::keeper) for a crash. A checkpoint can so name them by number.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::io::{Errno, FdFlags};
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::Pid;
use tokio::io::unix::AsyncFd;

use super::keeper::{self, HOLD, Message, RELEASE, SERVING};

// Like the descriptor table that they describe, these belong to the whole process.
static NUMBERS: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());
static LINK: OnceLock<OwnedFd> = OnceLock::new();
static IS_SERVING: AtomicBool = AtomicBool::new(false);

/// A new program that is not serving by then is ended, and the keeper goes back to the old one.
const SECONDS_TO_SERVE: u32 = 8;

/// Has the kernel end this process, whatever it runs by then, after so many seconds. 0 calls that
/// off.
fn set_alarm(seconds: u32) {
    // SAFETY: it takes and returns plain numbers.
    unsafe { libc::alarm(seconds) };
}

fn numbers() -> MutexGuard<'static, BTreeSet<RawFd>> {
    NUMBERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Sends the keeper a message. If it has gone, the next gets everything by forking.
fn tell(kind: i32, file: BorrowedFd<'_>) {
    let Some(link) = LINK.get() else { return };
    let (files, message) = ([file], keeper::encode(kind, file.as_raw_fd()));
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if kind == HOLD {
        attached.push(SendAncillaryMessage::ScmRights(&files));
    }
    let send =
        || rustix::net::sendmsg(link, &[IoSlice::new(&message)], &mut attached, SendFlags::empty());
    if let Err(error) = rustix::io::retry_on_intr(send) {
        tracing::warn!(%error, "cannot reach the keeper");
    }
}

/// A file that the next daemon gets too, unless this is dropped.
#[derive(Debug)]
pub struct Kept(File);

impl Kept {
    pub fn new(file: impl Into<OwnedFd>) -> Self {
        let file = File::from(file.into());
        numbers().insert(file.as_raw_fd());
        tell(HOLD, file.as_fd());
        Self(file)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        numbers().remove(&self.0.as_raw_fd());
        // A daemon that fails to take over must leave everything to the next.
        if IS_SERVING.load(Ordering::Relaxed) {
            tell(RELEASE, self.0.as_fd());
        }
    }
}

impl Deref for Kept {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl AsFd for Kept {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Kept {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// What the last daemon kept. Dropping it closes whatever nobody has claimed.
#[derive(Debug, Default)]
pub struct Inheritance(BTreeMap<RawFd, Kept>);

impl Inheritance {
    /// Takes every open descriptor past the standard ones, so no file may have been opened yet.
    pub fn collect(link: Option<RawFd>) -> io::Result<Self> {
        let entries = std::fs::read_dir("/dev/fd")?.flatten();
        let listed: Vec<RawFd> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        let mut files = BTreeMap::new();
        for number in listed.into_iter().filter(|&number| number > 2) {
            // SAFETY: the call takes any number, and fails for the listing's own descriptor.
            if unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) } != 0 {
                continue;
            }
            // SAFETY: it is open, and nothing in this process owns it.
            let file = unsafe { OwnedFd::from_raw_fd(number) };
            if Some(number) == link {
                LINK.get_or_init(|| file);
            } else {
                numbers().insert(number);
                files.insert(number, Kept(file.into()));
            }
        }
        Ok(Self(files))
    }

    pub fn take(&mut self, number: RawFd) -> io::Result<Kept> {
        self.0
            .remove(&number)
            .ok_or_else(|| io::Error::other(format!("descriptor {number} was not inherited")))
    }
}

/// Goes on as the child of a new keeper, unless there is one. No thread may have been started.
pub fn ensure_keeper(root: RawFd, program: &Kept) -> io::Result<()> {
    if LINK.get().is_none() {
        let kept = numbers().iter().copied().collect();
        let link = keeper::start(kept, root, program.as_raw_fd())?;
        LINK.get_or_init(|| link);
    }
    Ok(())
}

/// Tells the keeper that `program` works, and is the one to start after a crash.
pub fn announce_serving(program: &Kept) {
    set_alarm(0);
    tell(SERVING, program.as_fd());
    IS_SERVING.store(true, Ordering::Relaxed);
}

/// The link to the keeper, which is readable when [`receive_status`] has something to say.
pub fn link() -> Option<BorrowedFd<'static>> {
    LINK.get().map(AsFd::as_fd)
}

/// Registers the link with the runtime.
pub fn watch(link: BorrowedFd<'static>) -> io::Result<AsyncFd<BorrowedFd<'static>>> {
    // SAFETY: the descriptor is never closed.
    Ok(unsafe { AsyncFd::register(link) }?)
}

/// The next orphan that has ended, with its status. `None` means that the keeper has gone.
pub fn receive_status(link: BorrowedFd<'_>) -> io::Result<Option<(Pid, i32)>> {
    let mut message = Message::default();
    match rustix::net::recv(link, &mut message, RecvFlags::DONTWAIT) {
        Ok((1.., _)) => {
            let (pid, status) = keeper::decode(message);
            Ok(Pid::from_raw(pid).map(|pid| (pid, status)))
        }
        Err(Errno::AGAIN | Errno::INTR) => Err(io::ErrorKind::WouldBlock.into()),
        _ => Ok(None),
    }
}

/// Replaces this process with the daemon `program`. It returns only if that fails.
pub fn exec(program: &Path, root: RawFd, has_keeper: bool) -> io::Error {
    let link = link().filter(|_| has_keeper).map(|link| link.as_raw_fd());
    let set_flags = |flags| {
        for &number in numbers().iter().chain(&link) {
            // SAFETY: a number is in the set only while it is open.
            let _ = rustix::io::fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, flags);
        }
    };
    set_flags(FdFlags::empty());
    set_alarm(if has_keeper { SECONDS_TO_SERVE } else { 0 });
    let error = Command::new(program).arg0("cleatd").args(keeper::arguments(root, link)).exec();
    set_alarm(0);
    set_flags(FdFlags::CLOEXEC);
    // `exec` has put SIGPIPE back to its default, which would end this daemon.
    super::startup::ignore(libc::SIGPIPE);
    error
}
