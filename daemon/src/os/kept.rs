//! Descriptors that outlive this daemon, under the same numbers: through `exec` for a restart, and
//! in the [keeper](super::keeper) for a crash. That lets a record name a descriptor by its number.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::FdFlags;

use super::fork::SingleThreaded;
use super::keeper;
use super::keeper_link::{self, SharedFile};

/// Every [`Kept`] file of this process, by number.
static KEPT: Mutex<BTreeMap<RawFd, SharedFile>> = Mutex::new(BTreeMap::new());

/// A new program that is not serving by then is ended, and the keeper goes back to the old one.
const SECONDS_TO_SERVE: u32 = 8;

fn all_kept() -> MutexGuard<'static, BTreeMap<RawFd, SharedFile>> {
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file that the next daemon gets too, unless this is dropped first.
#[derive(Debug)]
pub struct Kept(SharedFile);

impl Kept {
    pub fn new(file: impl Into<OwnedFd>) -> Self {
        let kept = Self::held_already(file.into());
        keeper_link::hold(&kept.0);
        kept
    }

    fn held_already(file: OwnedFd) -> Self {
        let file = SharedFile::new(file.into());
        all_kept().insert(file.as_raw_fd(), file.clone());
        Self(file)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        all_kept().remove(&self.0.as_raw_fd());
        keeper_link::release(&self.0);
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

/// The descriptors that this process was started with. Dropping it closes those not taken.
#[derive(Debug, Default)]
pub struct InheritedFiles(BTreeMap<RawFd, Kept>);

impl InheritedFiles {
    /// Takes every inherited descriptor past the standard ones. The one numbered `keeper_link`
    /// becomes the link to the keeper.
    pub fn collect(_: &SingleThreaded, keeper_link: Option<RawFd>) -> io::Result<Self> {
        let entries = std::fs::read_dir("/dev/fd")?.flatten();
        let listed: Vec<RawFd> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        let mut files = BTreeMap::new();
        for number in listed.into_iter().filter(|&number| number > 2) {
            // SAFETY: the call takes any number, and fails for one that is not open.
            if unsafe { libc::fcntl(number, libc::F_GETFD) } != 0 {
                continue;
            }
            // SAFETY: it is open and not close-on-exec. This program sets that flag on every
            // descriptor that it opens or takes, so nothing in it owns this one.
            let file = unsafe { OwnedFd::from_raw_fd(number) };
            rustix::io::fcntl_setfd(&file, FdFlags::CLOEXEC)?;
            if Some(number) == keeper_link {
                keeper_link::connect(file);
            } else {
                files.insert(number, Kept::held_already(file));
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

/// Goes on as the child of a new keeper, unless there is one.
pub fn ensure_keeper(process: &SingleThreaded, root: RawFd, program: &Kept) -> io::Result<()> {
    if keeper_link::socket().is_none() {
        let numbers = all_kept().keys().copied().collect();
        // SAFETY: a number is in the map only while it is open.
        keeper_link::connect(unsafe {
            keeper::start(process, numbers, root, program.as_raw_fd())
        }?);
    }
    Ok(())
}

/// Tells the keeper that `program` works, and is the one to start after a crash. Until this is
/// called, the daemon must change nothing that the program before it would need.
pub fn announce_serving(program: &Kept) {
    set_alarm(0);
    keeper_link::announce_serving(program.as_raw_fd());
}

/// Gives the keeper every kept descriptor again, in case it has missed or misplaced any.
pub fn resynchronize_keeper() {
    let files = all_kept().values().cloned().collect();
    keeper_link::resynchronize(files);
}

/// Has the kernel end this process after so many seconds, even if it has called `exec` by then.
/// 0 cancels that.
fn set_alarm(seconds: u32) {
    // SAFETY: it takes and returns plain numbers.
    unsafe { libc::alarm(seconds) };
}

/// Replaces this process with the daemon `program`. It returns only if that fails.
pub fn exec(program: &Path, root: RawFd, has_keeper: bool) -> io::Error {
    let link = keeper_link::socket().filter(|_| has_keeper);
    let set_flags = |flags| {
        for file in all_kept().values().map(|file| file.as_fd()).chain(link) {
            let _ = rustix::io::fcntl_setfd(file, flags);
        }
    };
    set_flags(FdFlags::empty());
    set_alarm(if has_keeper { SECONDS_TO_SERVE } else { 0 });
    let arguments = keeper::arguments(root, link.map(|link| link.as_raw_fd()));
    let error = Command::new(program).arg0("cleatd").args(arguments).exec();
    set_alarm(0);
    set_flags(FdFlags::CLOEXEC);
    // `exec` has put SIGPIPE back to its default, which would end this daemon.
    super::startup::ignore(libc::SIGPIPE);
    error
}
