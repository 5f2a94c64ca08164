//! Reads what each foreground thread is blocked in from `/proc/PID/task/TID/syscall`, and finds
//! out which descriptors that call waits on.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Dev, FileType, StatxFlags, makedev};
use rustix::io::Errno;
use rustix::process::Pid;

use super::procfs::Stat;
use super::{Effort, Query, processes, sockets};
use crate::engine::Activity;

/// The device numbers of /dev/tty, and of /dev/ptmx, which every terminal's master is opened from.
const OWN_TERMINAL: Dev = libc::makedev(5, 0);
pub const ANY_MASTER: Dev = libc::makedev(5, 2);

/// The most descriptors looked at for one call.
const MOST_DESCRIPTORS: usize = 1024;

/// A program that polls the terminal for less than this is checking for keys between pieces of
/// work.
const SHORT_POLL: Duration = Duration::from_secs(1);

/// A poll with a shorter limit than this may be an event loop's tick, which the engine waits out.
const PAUSE: Duration = Duration::from_millis(250);

/// The most threads that a quick look goes through, and the most descriptors for each.
const MOST_QUICK_THREADS: usize = 16;
const MOST_QUICK_DESCRIPTORS: usize = 16;

/// Calls in which a thread sleeps without holding its process's memory lock, apart from the
/// [`WaitCall`]s.
const PLAIN_SLEEPS: [libc::c_long; 6] = [
    libc::SYS_futex,
    libc::SYS_wait4,
    libc::SYS_waitid,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_rt_sigsuspend,
];

/// A system call that a thread is blocked in. Its number is -1 for a page fault.
#[derive(Clone, Copy, PartialEq)]
pub struct Blocked {
    pub call: libc::c_long,
    pub arguments: [u64; 6],
    /// Whether it is a 32-bit program's on a 64-bit system, whose calls have other numbers.
    pub is_foreign: bool,
}

/// The input that a blocked thread waits for.
pub struct Wait {
    pub descriptors: Vec<i32>,
    /// Whether it reads the one descriptor, and does not poll.
    pub is_read: bool,
    timeout: Option<Duration>,
}

pub struct Thread {
    pid: Pid,
    pub folder: PathBuf,
}

/// What the processes of `group` are doing with the terminal, and the limit on their wait for it if
/// that is very short. It gives up only with [`Effort::Quick`].
pub fn activity(
    group: &[Pid],
    query: Query,
    effort: Effort,
) -> Option<(Activity, Option<Duration>)> {
    let (mut blocked, mut is_hidden) = (Vec::new(), false);
    for (index, thread) in group.iter().copied().flat_map(threads).enumerate() {
        if effort == Effort::Quick && index == MOST_QUICK_THREADS {
            return None;
        }
        match thread.blocked_in() {
            Ok(Some(call)) if call.is_foreign => is_hidden = true,
            Ok(Some(call)) => blocked.push((thread, call)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                is_hidden |= processes::name(thread.pid).is_some();
            }
            // A kernel can be built without this file.
            Err(_) if thread.folder.exists() && !thread.folder.join("syscall").exists() => {
                return (effort == Effort::Full).then_some((Activity::Unknown, None));
            }
            Ok(None) | Err(_) => return Some((Activity::Working, None)),
        }
    }
    // Reading a process's memory hangs if one of its threads is stuck with the memory lock held.
    let is_safe_to_read = !is_hidden && blocked.iter().all(|(_, blocked)| blocked.is_plain_wait());
    if effort == Effort::Quick && !is_safe_to_read {
        return None;
    }

    let (mut reads, mut watches, mut pause, mut sockets) = (false, false, None, Vec::new());
    for (thread, call) in blocked {
        let Some(Wait { descriptors, is_read, timeout }) = thread.decode(call) else { continue };
        if effort == Effort::Quick && descriptors.len() > MOST_QUICK_DESCRIPTORS {
            return None;
        }
        let waits_for_one =
            descriptors.len() == 1 && timeout.is_none_or(|timeout| timeout > SHORT_POLL);
        for descriptor in descriptors {
            match thread.open_file(descriptor) {
                Some(OpenFile::Device(device))
                    if device == query.device
                        || device == OWN_TERMINAL && query.device != ANY_MASTER =>
                {
                    // It may have been reading a pipe, and have opened the terminal under the same
                    // number since, as a shell does after `$(...)`.
                    if is_read && thread.blocked_in().ok().flatten() != Some(call) {
                        return Some((Activity::Working, None));
                    }
                    // A stopped thread still shows the call that it was in, as after Ctrl-Z.
                    if thread.state() == Some('T') {
                        break;
                    }
                    reads |= is_read || waits_for_one || !query.is_line_mode;
                    watches = true;
                    pause = timeout.filter(|timeout| *timeout <= PAUSE);
                }
                Some(OpenFile::Socket(inode)) => sockets.push((thread.pid, descriptor, inode)),
                _ => {}
            }
        }
    }
    let activity = match () {
        // Finding out whether a socket listens can take milliseconds.
        () if reads && !sockets.is_empty() && effort == Effort::Quick => return None,
        // A server that also takes keys is at work.
        () if reads && sockets::listening_ports(&sockets).is_empty() => Activity::Reading,
        () if watches => Activity::Watching,
        () if is_hidden => Activity::Unknown,
        () => Activity::Working,
    };
    Some((activity, pause))
}

pub fn threads(pid: Pid) -> impl Iterator<Item = Thread> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.map(move |entry| Thread { pid, folder: entry.path() })
}

impl Blocked {
    /// Whether the thread only waits for input, a timer, a child or another thread.
    fn is_plain_wait(&self) -> bool {
        PLAIN_SLEEPS.contains(&self.call) || WaitCall::of(self.call).is_some()
    }
}

/// The kinds of open file that matter here.
enum OpenFile {
    Device(Dev),
    /// With its inode.
    Socket(u64),
}

/// The system calls that wait for input.
enum WaitCall {
    Read,
    /// Its timeout is in milliseconds.
    Poll,
    /// Its timeout is a `timespec`.
    Ppoll,
    /// The second field of its timeout counts units of this many nanoseconds.
    Select(u64),
    /// Its timeout is in milliseconds.
    Epoll,
    /// Its timeout is a `timespec`.
    Epoll2,
}

impl WaitCall {
    fn of(number: libc::c_long) -> Option<Self> {
        Some(match number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_splice => Self::Read,
            libc::SYS_accept | libc::SYS_accept4 => Self::Read,
            libc::SYS_ppoll => Self::Ppoll,
            libc::SYS_pselect6 => Self::Select(1),
            libc::SYS_epoll_pwait => Self::Epoll,
            libc::SYS_epoll_pwait2 => Self::Epoll2,
            // A poll that was stopped and continued goes on under this number, with its arguments.
            libc::SYS_restart_syscall => Self::Poll,
            // Newer architectures have only the calls above.
            #[cfg(any(target_arch = "x86_64", target_arch = "x86", target_arch = "arm"))]
            libc::SYS_poll => Self::Poll,
            #[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
            libc::SYS_select => Self::Select(1000),
            #[cfg(any(target_arch = "x86_64", target_arch = "x86", target_arch = "arm"))]
            libc::SYS_epoll_wait => Self::Epoll,
            _ => return None,
        })
    }
}

impl Thread {
    /// The letter for its state, as in `ps`.
    pub fn state(&self) -> Option<char> {
        Stat::read(&self.folder.join("stat"))?.state()
    }

    /// The call that the thread is blocked in, or `None` if it is running.
    pub fn blocked_in(&self) -> io::Result<Option<Blocked>> {
        let line = fs::read_to_string(self.folder.join("syscall"))?;
        let mut words = line.split_whitespace();
        let Some(call) = words.next().and_then(|word| word.parse().ok()) else { return Ok(None) };
        let mut arguments = [0; 6];
        for (argument, word) in arguments.iter_mut().zip(words) {
            *argument = u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap_or(0);
        }
        // The line ends with the stack pointer and the program counter.
        let stack = line.split_whitespace().nth_back(1).unwrap_or_default();
        let is_foreign = usize::BITS == 64 && stack.len() <= "0xffffffff".len();
        Ok(Some(Blocked { call, arguments, is_foreign }))
    }

    fn open_file(&self, descriptor: i32) -> Option<OpenFile> {
        let path = self.folder.join(format!("fd/{descriptor}"));
        // The flag keeps the kernel from asking a file server, which may be hung.
        let wanted = StatxFlags::TYPE | StatxFlags::INO;
        let (mode, device, inode) =
            match rustix::fs::statx(CWD, &path, AtFlags::STATX_DONT_SYNC, wanted) {
                // Linux has had `statx` since 4.11.
                Err(Errno::NOSYS) => rustix::fs::stat(&path)
                    .ok()
                    .map(|file| (file.st_mode, file.st_rdev, file.st_ino))?,
                file => file.ok().map(|file| {
                    (
                        file.stx_mode.into(),
                        makedev(file.stx_rdev_major, file.stx_rdev_minor),
                        file.stx_ino,
                    )
                })?,
            };
        match FileType::from_raw_mode(mode) {
            FileType::CharacterDevice => Some(OpenFile::Device(device)),
            FileType::Socket => Some(OpenFile::Socket(inode)),
            _ => None,
        }
    }

    /// The input that the thread waits for, if it does.
    pub fn decode(&self, Blocked { call, arguments, .. }: Blocked) -> Option<Wait> {
        let [first, second, third, fourth, fifth, _] = arguments;
        let milliseconds = |value: u64| u64::try_from(value as i32).ok().map(Duration::from_millis);
        let (descriptors, timeout) = match WaitCall::of(call)? {
            WaitCall::Read => {
                return Some(Wait {
                    descriptors: vec![first as i32],
                    is_read: true,
                    timeout: None,
                });
            }
            // Other calls are restarted too, and their second argument is no small count.
            WaitCall::Poll if call == libc::SYS_restart_syscall && second >= 16 => return None,
            WaitCall::Poll => (self.poll_set(first, second)?, milliseconds(third)),
            WaitCall::Ppoll => (self.poll_set(first, second)?, self.time(third, 1)),
            WaitCall::Select(unit) => (self.select_set(first, second)?, self.time(fifth, unit)),
            WaitCall::Epoll => (self.epoll_set(first)?, milliseconds(fourth)),
            WaitCall::Epoll2 => (self.epoll_set(first)?, self.time(fourth, 1)),
        };
        Some(Wait { descriptors, is_read: false, timeout })
    }

    fn memory(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        File::open(self.folder.join("mem")).ok()?.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    /// The `timespec` or `timeval` at `address`, unless that is null. Its second field counts
    /// units of `nanoseconds`.
    fn time(&self, address: u64, nanoseconds: u64) -> Option<Duration> {
        const WORD: usize = size_of::<usize>();
        let bytes = self.memory(Some(address).filter(|&address| address != 0)?, 2 * WORD)?;
        let word = |index: usize| usize::from_ne_bytes(bytes.as_chunks::<WORD>().0[index]) as u64;
        let fraction = Duration::from_nanos(word(1).saturating_mul(nanoseconds));
        Some(Duration::from_secs(word(0)).saturating_add(fraction))
    }

    /// The descriptors that an array of `pollfd` asks to read.
    fn poll_set(&self, address: u64, count: u64) -> Option<Vec<i32>> {
        let bytes = self
            .memory(address, (count as usize).min(MOST_DESCRIPTORS) * size_of::<libc::pollfd>())?;
        let entries = bytes.as_chunks::<8>().0.iter();
        let wanted =
            entries.filter(|entry| i16::from_ne_bytes([entry[4], entry[5]]) & libc::POLLIN != 0);
        Some(
            wanted
                .map(|entry| i32::from_ne_bytes([entry[0], entry[1], entry[2], entry[3]]))
                .collect(),
        )
    }

    /// The descriptors below `limit` in the `fd_set` at `address`.
    fn select_set(&self, limit: u64, address: u64) -> Option<Vec<i32>> {
        const BITS: usize = usize::BITS as usize;
        let limit = (limit as usize).min(MOST_DESCRIPTORS);
        let bytes = self.memory(address, limit.div_ceil(BITS) * BITS / 8)?;
        let words = bytes.as_chunks::<{ BITS / 8 }>().0;
        let is_set = |bit: &usize| usize::from_ne_bytes(words[bit / BITS]) >> (bit % BITS) & 1 == 1;
        Some((0..limit).filter(is_set).map(|bit| bit as i32).collect())
    }

    /// The descriptors that an epoll instance asks to read.
    fn epoll_set(&self, instance: u64) -> Option<Vec<i32>> {
        let info =
            fs::read_to_string(self.folder.join(format!("fdinfo/{}", instance as i32))).ok()?;
        let parse = |line: &str| {
            // tfd: DESCRIPTOR events: MASK ...
            let mut words = line.strip_prefix("tfd:")?.split_whitespace();
            let (descriptor, events) =
                (words.next()?.parse().ok()?, u32::from_str_radix(words.nth(1)?, 16).ok()?);
            (events & libc::EPOLLIN as u32 != 0).then_some(descriptor)
        };
        Some(info.lines().filter_map(parse).take(MOST_DESCRIPTORS).collect())
    }
}
