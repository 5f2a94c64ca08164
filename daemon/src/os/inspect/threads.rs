//! Reads what each foreground thread is blocked in from `/proc/PID/task/TID/syscall`, and finds
//! out which descriptors that call waits on.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::Dev;
use rustix::process::Pid;

use super::processes;
use super::sockets;
use crate::engine::Activity;

/// The most descriptors looked at for one call.
const MOST_DESCRIPTORS: usize = 1024;

/// A program that polls the terminal for less than this is checking for keys between pieces of
/// work.
const SHORT_POLL: Duration = Duration::from_secs(1);

/// A poll with a shorter limit than this may be an event loop's tick, which the engine waits out.
const PAUSE: Duration = Duration::from_millis(250);

/// What a blocked thread waits for.
enum Wait {
    Read(i32),
    Poll { descriptors: Vec<i32>, timeout: Option<Duration> },
    Other,
}

struct Thread {
    pid: Pid,
    folder: PathBuf,
}

/// What the processes of `group` are doing with the terminal `device`. If one waits for it with a
/// very short limit, `pause` is set to that.
pub fn activity(
    group: &[Pid],
    device: Dev,
    canonical: bool,
    pause: &mut Option<Duration>,
) -> Activity {
    let (mut reads, mut watches, mut hidden) = (false, false, false);
    let mut sockets = Vec::new();
    for thread in group.iter().copied().flat_map(threads) {
        let (descriptors, is_read, timeout) = match thread.wait() {
            Ok(None) => return Activity::Working,
            Ok(Some(Wait::Read(descriptor))) => (vec![descriptor], true, None),
            Ok(Some(Wait::Poll { descriptors, timeout })) => (descriptors, false, timeout),
            Ok(Some(Wait::Other)) => continue,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                hidden |= processes::name(thread.pid).is_some();
                continue;
            }
            // A kernel can be built without this file.
            Err(_) if thread.folder.exists() && !thread.folder.join("syscall").exists() => {
                return Activity::Unknown;
            }
            Err(_) => return Activity::Working,
        };
        let only_this =
            descriptors.len() == 1 && timeout.is_none_or(|timeout| timeout > SHORT_POLL);
        for descriptor in descriptors {
            let Ok(file) = fs::metadata(thread.folder.join(format!("fd/{descriptor}"))) else {
                continue;
            };
            // 5:0 is /dev/tty.
            if file.file_type().is_char_device()
                && [device, libc::makedev(5, 0)].contains(&file.rdev())
            {
                reads |= is_read || only_this || !canonical;
                watches = true;
                *pause = timeout.filter(|timeout| *timeout <= PAUSE);
            } else if file.file_type().is_socket() {
                sockets.push((thread.pid, descriptor, file.ino()));
            }
        }
    }
    match () {
        // A server that also takes keys is at work.
        () if reads && sockets::listening_ports(&sockets).is_empty() => Activity::Reading,
        () if watches => Activity::Watching,
        () if hidden => Activity::Unknown,
        () => Activity::Working,
    }
}

fn threads(pid: Pid) -> impl Iterator<Item = Thread> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.map(move |entry| Thread { pid, folder: entry.path() })
}

impl Thread {
    /// What the thread waits for, or `None` if it is running.
    fn wait(&self) -> io::Result<Option<Wait>> {
        let line = fs::read_to_string(self.folder.join("syscall"))?;
        let mut words = line.split_whitespace();
        let Some(call) = words.next().and_then(|word| word.parse::<libc::c_long>().ok()) else {
            return Ok(None);
        };
        let mut arguments = [0; 6];
        for (argument, word) in arguments.iter_mut().zip(words) {
            *argument = u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap_or(0);
        }
        Ok(Some(self.decode(call, arguments).unwrap_or(Wait::Other)))
    }

    fn decode(
        &self,
        call: libc::c_long,
        [first, second, third, fourth, fifth, _]: [u64; 6],
    ) -> Option<Wait> {
        let milliseconds = |value: u64| u64::try_from(value as i32).ok().map(Duration::from_millis);
        let (descriptors, timeout) = match call {
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_splice
            | libc::SYS_accept
            | libc::SYS_accept4 => {
                return Some(Wait::Read(first as i32));
            }
            libc::SYS_ppoll => (self.poll_set(first, second)?, self.time(third, 1)),
            libc::SYS_pselect6 => (self.select_set(first, second)?, self.time(fifth, 1)),
            libc::SYS_epoll_pwait => (self.epoll_set(first)?, milliseconds(fourth)),
            libc::SYS_epoll_pwait2 => (self.epoll_set(first)?, self.time(fourth, 1)),
            // Newer architectures have only the calls above.
            #[cfg(any(target_arch = "x86_64", target_arch = "x86", target_arch = "arm"))]
            libc::SYS_poll => (self.poll_set(first, second)?, milliseconds(third)),
            #[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
            libc::SYS_select => (self.select_set(first, second)?, self.time(fifth, 1000)),
            #[cfg(any(target_arch = "x86_64", target_arch = "x86", target_arch = "arm"))]
            libc::SYS_epoll_wait => (self.epoll_set(first)?, milliseconds(fourth)),
            // A poll that was stopped and continued goes on under this number, with its arguments.
            libc::SYS_restart_syscall if second < 16 => {
                (self.poll_set(first, second)?, milliseconds(third))
            }
            _ => return None,
        };
        Some(Wait::Poll { descriptors, timeout })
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
