//! The keeper: the daemon's parent, which lets the shells outlive a crash.
//!
//! It holds a copy of each [kept](super::kept) descriptor, under the number that the daemon has it
//! under. When the daemon dies, the keeper starts a new one, which inherits the same descriptors as
//! after a restart. It also becomes the parent of the dead daemon's shells, and passes their exit
//! statuses on.
//!
//! A keeper outlives upgrades, so its messages and the arguments that it gives never change.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio, exit};
use std::time::Duration;

use rustix::io::{Errno, FdFlags};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags};
use rustix::process::{Pid, WaitOptions};

use super::fork::SingleThreaded;
use super::inspect::processes::shell_status;

/// The keeper gives up once this many daemons in a row have died before they served.
const MOST_FAILURES: u32 = 30;
/// The exit status of a daemon that was told to stop. It is not 0, since a broken program that is
/// installed in the daemon's place could exit with that.
pub const STOPPED: i32 = 99;

/// Two numbers. The daemon sends one of the kinds below and a descriptor's number. The keeper sends
/// the pid and the status of a child that has ended.
pub type Message = [u8; 8];

/// Hold the attached descriptor under this number.
pub const HOLD: i32 = 1;
/// Close the descriptor with this number.
pub const RELEASE: i32 = 2;
/// The program that is open at this number works. Start it after the next crash.
pub const SERVING: i32 = 3;

pub fn encode(first: i32, second: i32) -> Message {
    (i64::from(first) << 32 | i64::from(second as u32)).to_be_bytes()
}

pub fn decode(message: Message) -> (i32, i32) {
    let both = i64::from_be_bytes(message);
    ((both >> 32) as i32, both as i32)
}

/// The arguments that have a daemon take over from the one whose records are at `root`.
pub fn arguments(root: RawFd, link: Option<RawFd>) -> impl Iterator<Item = String> {
    [format!("--resume={root}")].into_iter().chain(link.map(|link| format!("--keeper={link}")))
}

/// A path that runs the program open at `file`, even if that has been replaced since.
pub fn path_of_program(file: impl AsFd) -> io::Result<PathBuf> {
    #[cfg(target_os = "linux")]
    return Ok(format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into());
    #[cfg(not(target_os = "linux"))]
    return Ok(rustix::fs::getpath(file)?.to_string_lossy().into_owned().into());
}

/// Forks. The parent becomes the keeper of `kept` and never returns. The child goes on as the
/// daemon, and gets its link to the keeper.
///
/// # Safety
///
/// Each number in `kept` must be an open descriptor, and must be there only once.
pub unsafe fn start(
    process: &SingleThreaded,
    kept: Vec<RawFd>,
    root: RawFd,
    program: RawFd,
) -> io::Result<OwnedFd> {
    let (link, own_end) = UnixStream::pair()?;
    let Some(daemon) = process.fork()? else { return Ok(link.into()) };
    #[cfg(target_os = "linux")]
    {
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        super::startup::set_name(c"cleat-keeper");
    }
    // No kept descriptor is ever 0, so none can need this number.
    if rustix::stdio::dup2_stdin(&own_end).is_err() {
        exit(1);
    }
    drop(own_end);
    // SAFETY: they are open, and this process never returns to the code that owned them.
    let held = kept.into_iter().map(|number| (number, unsafe { OwnedFd::from_raw_fd(number) }));
    Keeper { held: held.collect(), link: link.into(), root, program, daemon, failures: 0 }.run()
}

struct Keeper {
    held: BTreeMap<RawFd, OwnedFd>,
    /// The daemon's end of the link. What one daemon leaves unread there is for the next.
    link: OwnedFd,
    root: RawFd,
    program: RawFd,
    daemon: Pid,
    failures: u32,
}

impl Keeper {
    fn run(mut self) -> ! {
        block_signals();
        // The link fills up if many children end while the daemon is stopped or is starting.
        let mut unsent = VecDeque::new();
        loop {
            self.receive();
            while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
                match shell_status(status) {
                    STOPPED if pid == self.daemon => exit(0),
                    _ if pid == self.daemon => self.replace_daemon(),
                    status => unsent.push_back(encode(pid.as_raw_pid(), status)),
                }
            }
            send_what_fits(io::stdin(), &mut unsent);
            await_link_or_child(!unsent.is_empty());
        }
    }

    /// Deals with every message that has arrived.
    fn receive(&mut self) {
        loop {
            let mut message = Message::default();
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut attached = RecvAncillaryBuffer::new(&mut space);
            let parts = &mut [IoSliceMut::new(&mut message)];
            match rustix::net::recvmsg(io::stdin(), parts, &mut attached, RecvFlags::DONTWAIT) {
                Ok(received) if received.bytes > 0 => {}
                Err(Errno::INTR) => continue,
                _ => return,
            }
            match (decode(message), attached.drain().next()) {
                ((HOLD, number), Some(RecvAncillaryMessage::ScmRights(mut copies))) => {
                    // The number must be free, or the copy would land on the next one that is.
                    self.held.remove(&number);
                    self.held.extend(
                        copies.next().and_then(|copy| Some((number, renumber(copy, number)?))),
                    );
                }
                ((RELEASE, number), _) => drop(self.held.remove(&number)),
                ((SERVING, number), _) => (self.program, self.failures) = (number, 0),
                _ => {}
            }
        }
    }

    fn replace_daemon(&mut self) {
        self.receive();
        while self.failures < MOST_FAILURES {
            std::thread::sleep(Duration::from_millis(10) * self.failures);
            self.failures += 1;
            if let Some(daemon) = self.start_daemon() {
                return self.daemon = daemon;
            }
        }
        exit(1);
    }

    fn start_daemon(&self) -> Option<Pid> {
        for file in self.held.values().chain([&self.link]) {
            let _ = rustix::io::fcntl_setfd(file, FdFlags::empty());
        }
        let mut command = Command::new(path_of_program(self.held.get(&self.program)?).ok()?);
        command
            .arg0("cleatd")
            .args(arguments(self.root, Some(self.link.as_raw_fd())))
            .arg("--after-crash");
        Some(Pid::from_child(&command.stdin(Stdio::null()).spawn().ok()?))
    }
}

/// Sends `messages` in order, and leaves those that the `link` has no room for.
fn send_what_fits(link: impl AsFd, messages: &mut VecDeque<Message>) {
    while let Some(message) = messages.front()
        && rustix::net::send(&link, message, SendFlags::DONTWAIT) != Err(Errno::AGAIN)
    {
        messages.pop_front();
    }
}

/// Moves `file` to `number`, which must be free.
fn renumber(file: OwnedFd, number: RawFd) -> Option<OwnedFd> {
    if file.as_raw_fd() == number {
        return Some(file);
    }
    rustix::io::fcntl_dupfd_cloexec(&file, number).ok()
}

/// Blocks every signal. If one is sent to all of cleat's processes, the daemon stops in good order
/// and the keeper exits after it.
fn block_signals() {
    extern "C" fn wake(_: i32) {}
    // SAFETY: the handler does nothing, and the set is filled in before it is used.
    unsafe {
        libc::signal(libc::SIGCHLD, wake as *const () as libc::sighandler_t);
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, std::ptr::null_mut());
    }
}

/// Sleeps until descriptor 0 has input or a child has ended, even if that was just before. If the
/// keeper `needs_room` there, that wakes it too.
fn await_link_or_child(needs_room: bool) {
    use std::ptr::{null, null_mut};
    // SAFETY: the sets are valid when zeroed, and outlive the calls.
    unsafe {
        let (mut input, mut output, mut blocked) = std::mem::zeroed();
        libc::FD_SET(0, &mut input);
        if needs_room {
            libc::FD_SET(0, &mut output);
        }
        libc::sigfillset(&mut blocked);
        libc::sigdelset(&mut blocked, libc::SIGCHLD);
        libc::pselect(1, &mut input, &mut output, null_mut(), null(), &blocked);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn statuses_that_the_link_has_no_room_for_are_sent_later_and_in_order() {
        const COUNT: i32 = 100_000;
        let (keepers_end, mut daemons_end) = UnixStream::pair().unwrap();
        [&keepers_end, &daemons_end].iter().for_each(|end| end.set_nonblocking(true).unwrap());
        let mut unsent = (0..COUNT).map(|pid| encode(pid, 7)).collect();
        send_what_fits(&keepers_end, &mut unsent);
        assert!(!unsent.is_empty(), "the link must fill up");
        for pid in 0..COUNT {
            let mut message = Message::default();
            daemons_end.read_exact(&mut message).unwrap();
            assert_eq!(decode(message), (pid, 7));
            send_what_fits(&keepers_end, &mut unsent);
        }
    }
}
