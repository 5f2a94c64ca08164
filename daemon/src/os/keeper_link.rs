//! The daemon's end of its link to the [keeper](super::keeper).
//!
//! Sending never blocks, since a keeper can be stopped like any process. What the link has no room
//! for waits in a queue, and goes out in order once [`flush`] is called again.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::Pid;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

use super::keeper::{self, HOLD, Message, RELEASE, SERVING};

// These describe the descriptor table, so like it they belong to the whole process.
static SOCKET: OnceLock<OwnedFd> = OnceLock::new();
static QUEUE: Mutex<Queue> = Mutex::new(Queue { requests: VecDeque::new(), is_serving: false });
static BACKED_UP: Notify = Notify::const_new();

/// A descriptor that stays open for as long as a request in the queue names it.
pub type SharedFile = Arc<std::fs::File>;

/// Something that the keeper is to do.
enum Request {
    /// Hold a copy of this descriptor, under the same number.
    Hold(SharedFile),
    /// Close its copy. The daemon's own stays open until this is sent, so that the number cannot go
    /// to another file while the keeper still has the old one under it.
    Release(SharedFile),
    /// Close whatever it holds under this number, which the daemon does not keep.
    Clear(RawFd),
    /// Close whatever it holds under this descriptor's number, and hold a new copy.
    Replace(SharedFile),
    /// Start the program that is open at this number after a crash.
    Serving(RawFd),
}

struct Queue {
    requests: VecDeque<Request>,
    /// Nothing is sent until this is set. If this daemon fails to take over, the keeper must still
    /// hold everything for the program that it goes back to.
    is_serving: bool,
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes `socket` the link. There is only ever one.
pub fn connect(socket: OwnedFd) {
    SOCKET.get_or_init(|| socket);
}

/// The link, if this daemon has a keeper.
pub fn socket() -> Option<BorrowedFd<'static>> {
    SOCKET.get().map(AsFd::as_fd)
}

/// Without a link there is nobody to tell: a new keeper gets everything by forking.
fn submit(requests: impl IntoIterator<Item = Request>) {
    if socket().is_some() {
        queue().requests.extend(requests);
        if flush().is_err() {
            BACKED_UP.notify_one();
        }
    }
}

/// Has the keeper hold a copy of `file`.
pub fn hold(file: &SharedFile) {
    submit([Request::Hold(file.clone())]);
}

/// Has the keeper close its copy of `file`.
pub fn release(file: &SharedFile) {
    let is_its_hold =
        |request: &Request| matches!(request, Request::Hold(held) if Arc::ptr_eq(held, file));
    let mut queue = queue();
    // Cancelling the pair keeps the queue short, however long the keeper is stopped.
    if let Some(index) = queue.requests.iter().position(is_its_hold) {
        queue.requests.remove(index);
    } else {
        drop(queue);
        submit([Request::Release(file.clone())]);
    }
}

/// Tells the keeper that `program` works, and sends what has waited for that.
pub fn announce_serving(program: RawFd) {
    queue().is_serving = true;
    submit([Request::Serving(program)]);
}

/// Makes the keeper hold `files` and nothing else, each under its right number. They must come in
/// order of their numbers.
///
/// The keeper of release 0.1 takes the next free number when the right one is in use, and the
/// daemon of that release could leave one in use. So a misplaced copy always lies above its right
/// number, and going through the numbers from the bottom frees each before it is needed.
pub fn resynchronize(files: Vec<SharedFile>) {
    /// The keeper may hold descriptors of sessions that closed long ago, above any now open.
    const MARGIN: RawFd = 2048;
    let kept: BTreeSet<_> = files.iter().map(|file| file.as_raw_fd()).collect();
    let others = (0..kept.last().unwrap_or(&0) + MARGIN).filter(|number| !kept.contains(number));
    submit(others.map(Request::Clear).chain(files.into_iter().map(Request::Replace)));
}

/// Whether the keeper has been sent every request.
pub fn is_flushed() -> bool {
    queue().requests.is_empty()
}

/// Sends the queued requests. It fails with `WouldBlock` if the link fills up first.
pub fn flush() -> io::Result<()> {
    let mut queue = queue();
    let Some(socket) = socket().filter(|_| queue.is_serving) else { return Ok(()) };
    while let Some(request) = queue.requests.front() {
        match request.send(socket) {
            Ok(()) => {}
            // The second means that too many descriptors are on their way already.
            Err(Errno::AGAIN | Errno::TOOMANYREFS) => return Err(io::ErrorKind::WouldBlock.into()),
            Err(error) => tracing::debug!(%error, "cannot reach the keeper"),
        }
        queue.requests.pop_front();
    }
    Ok(())
}

/// Returns once a request has had to wait for room, so that [`flush`] needs calling.
pub async fn backed_up() {
    BACKED_UP.notified().await;
}

impl Request {
    fn send(&self, socket: BorrowedFd<'_>) -> Result<(), Errno> {
        let hold = |file: &SharedFile| send(socket, HOLD, file.as_raw_fd(), Some(file.as_fd()));
        let release = |number| send(socket, RELEASE, number, None);
        match self {
            Self::Hold(file) => hold(file),
            Self::Release(file) => release(file.as_raw_fd()),
            Self::Clear(number) => release(*number),
            // A crash between the two messages would lose the file, so they go out together.
            Self::Replace(_) if !has_room(socket) => Err(Errno::AGAIN),
            Self::Replace(file) => release(file.as_raw_fd()).and_then(|()| hold(file)),
            Self::Serving(number) => send(socket, SERVING, *number, None),
        }
    }
}

/// A socket polls as writable only while it has room for many messages of this size.
fn has_room(socket: BorrowedFd<'_>) -> bool {
    let mut polled = [PollFd::new(&socket, PollFlags::OUT)];
    rustix::event::poll(&mut polled, Some(&Timespec::default())) == Ok(1)
}

fn send(
    socket: BorrowedFd<'_>,
    kind: i32,
    number: RawFd,
    file: Option<BorrowedFd<'_>>,
) -> Result<(), Errno> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        attached.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    let message = keeper::encode(kind, number);
    let parts = [IoSlice::new(&message)];
    rustix::io::retry_on_intr(|| {
        rustix::net::sendmsg(socket, &parts, &mut attached, SendFlags::DONTWAIT).map(drop)
    })
}

/// The link, registered with the runtime, if this daemon has a keeper.
pub fn register() -> Option<io::Result<AsyncFd<BorrowedFd<'static>>>> {
    // SAFETY: the descriptor is never closed.
    socket().map(|socket| Ok(unsafe { AsyncFd::register(socket) }?))
}

/// The next of the keeper's children that has ended, with its status. `None` means that the keeper
/// itself has gone.
pub fn receive_status(socket: BorrowedFd<'_>) -> io::Result<Option<(Pid, i32)>> {
    let mut message = Message::default();
    match rustix::net::recv(socket, &mut message, RecvFlags::DONTWAIT) {
        Ok((1.., _)) => {
            let (pid, status) = keeper::decode(message);
            Ok(Pid::from_raw(pid).map(|pid| (pid, status)))
        }
        Err(Errno::AGAIN | Errno::INTR) => Err(io::ErrorKind::WouldBlock.into()),
        _ => Ok(None),
    }
}
