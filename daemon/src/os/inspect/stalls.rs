//! Says what a command is doing, when a wait for it has timed out.
//!
//! Each thread of the foreground processes and their descendants is classed by its state and by the
//! system call that it is in. The most telling [`Cause`] wins, which passes over the shells,
//! wrappers and ends of pipelines that only wait for it.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;

use rustix::process::Pid;

use super::connections::{self, Connection};
use super::family::{children, descendants};
use super::procfs;
use super::rough_stalls::{LOOK_INTERVAL, LOOKS, name};
use super::threads::{Blocked, Thread, threads};
use super::{TerminalProcesses, locks};

/// What a thread is doing. A later variant says more about a command than an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// It waits for a child, or for something unknown while it has children.
    Children,
    Pipe,
    /// It sleeps, and the kernel does not say for what.
    Unknown,
    Timer,
    Receiving(SocketAddr),
    /// A server also has connections open, and does not depend on them.
    Accepting,
    Sending(SocketAddr),
    Connecting(SocketAddr),
    Stopped,
    /// With the descriptor of the file.
    Lock(i32),
    Disk,
    Cpu,
}

/// One sentence on the `group` in the foreground of a terminal, and on what that has started.
pub fn describe(terminal: &TerminalProcesses, group: Pid, shell: Option<Pid>) -> Option<String> {
    let mut busy = Vec::new();
    for look in 0..LOOKS {
        if look > 0 {
            std::thread::sleep(LOOK_INTERVAL);
        }
        busy.extend(
            involved(terminal, group, shell).into_iter().filter_map(by_state).max_by_key(cause),
        );
    }
    let is_lasting =
        |found: &(Pid, Cause)| busy.iter().filter(|it| it.1 == found.1).count() > LOOKS / 2;
    let at_work = busy.iter().filter(|found| is_lasting(found)).copied();
    let waiting = involved(terminal, group, shell).into_iter().filter_map(by_system_call);
    let (pid, cause) = waiting.chain(at_work).max_by_key(cause)?;
    // A short-lived process may have ended by now, and then the first of the command is named.
    Some(format!("{} {}.", name(pid).or_else(|| name(group))?, explain(pid, cause)))
}

fn cause((_, cause): &(Pid, Cause)) -> Cause {
    *cause
}

/// The processes that the command consists of. The `shell`'s jobs count only if it waits for them.
fn involved(terminal: &TerminalProcesses, group: Pid, shell: Option<Pid>) -> Vec<Pid> {
    let mut all = terminal.in_group(group);
    let waits_for_jobs = |pid| all == [pid] && threads(pid).any(|thread| waits_for_child(&thread));
    let parents: Vec<_> =
        all.iter().copied().filter(|&pid| Some(pid) != shell || waits_for_jobs(pid)).collect();
    all.extend(descendants(&parents));
    all
}

fn waits_for_child(thread: &Thread) -> bool {
    const CALLS: [libc::c_long; 3] = [libc::SYS_wait4, libc::SYS_waitid, libc::SYS_rt_sigsuspend];
    matches!(thread.blocked_in(), Ok(Some(blocked)) if CALLS.contains(&blocked.call))
}

fn by_state(pid: Pid) -> Option<(Pid, Cause)> {
    let cause = |thread: Thread| match thread.state()? {
        'R' => Some(Cause::Cpu),
        'D' => Some(Cause::Disk),
        _ => None,
    };
    Some((pid, threads(pid).filter_map(cause).max()?))
}

fn by_system_call(pid: Pid) -> Option<(Pid, Cause)> {
    let sockets =
        LazyCell::new(|| Sockets::from_iter(connections::read(&format!("/proc/{pid}/net"))));
    let has_children = !children(pid).is_empty();
    let cause = |thread: Thread| match thread.state()? {
        'T' | 't' => Some(Cause::Stopped),
        'S' => {
            let blocked = thread.blocked_in().ok().flatten().filter(|it| !it.is_foreign);
            let cause = blocked.and_then(|it| classify(&thread, it, &|| &*sockets, has_children));
            Some(cause.unwrap_or(if has_children { Cause::Children } else { Cause::Unknown }))
        }
        _ => None,
    };
    Some((pid, threads(pid).filter_map(cause).max()?))
}

/// By inode.
type Sockets = HashMap<u64, Connection>;

fn classify<'a>(
    thread: &Thread,
    blocked: Blocked,
    sockets: &dyn Fn() -> &'a Sockets,
    has_children: bool,
) -> Option<Cause> {
    let [first, second, ..] = blocked.arguments.map(|argument| argument as i32);
    let connection = |descriptor| sockets().get(&socket_inode(thread, descriptor)?).copied();
    let on_descriptor =
        |descriptor, when_open: fn(SocketAddr) -> Cause| match connection(descriptor) {
            Some(Connection::Listening(_)) => Some(Cause::Accepting),
            Some(Connection::Connecting(peer)) => Some(Cause::Connecting(peer)),
            Some(Connection::Open(peer)) => Some(when_open(peer)),
            None => target(thread, descriptor)?.starts_with("pipe:").then_some(Cause::Pipe),
        };
    match blocked.call {
        libc::SYS_flock => Some(Cause::Lock(first)),
        libc::SYS_fcntl if [libc::F_SETLKW, libc::F_OFD_SETLKW].contains(&second) => {
            Some(Cause::Lock(first))
        }
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep if !has_children => Some(Cause::Timer),
        libc::SYS_connect | libc::SYS_recvfrom | libc::SYS_recvmsg => {
            on_descriptor(first, Cause::Receiving)
        }
        libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_sendfile => on_descriptor(first, Cause::Sending),
        _ => {
            let wait = thread.decode(blocked)?;
            let causes =
                wait.descriptors.iter().filter_map(|&it| on_descriptor(it, Cause::Receiving));
            if wait.is_read {
                return causes.max();
            }
            // An event loop also watches its own pipes, and connections that it keeps for later. A
            // socket that is connecting is polled for writing, and so is not among those above.
            let is_telling = |cause: &Cause| match cause {
                Cause::Receiving(_) => !has_children,
                other => *other != Cause::Pipe,
            };
            let own = descriptors(thread).filter_map(|it| on_descriptor(it, Cause::Receiving));
            causes
                .filter(is_telling)
                .chain(own.filter(|it| matches!(it, Cause::Connecting(_))))
                .max()
        }
    }
}

fn descriptors(thread: &Thread) -> impl Iterator<Item = i32> {
    let entries = fs::read_dir(thread.folder.join("fd")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// What a descriptor is open on: a path, or a kind and an inode such as `socket:[7]`.
fn target(thread: &Thread, descriptor: i32) -> Option<String> {
    let link = fs::read_link(thread.folder.join(format!("fd/{descriptor}"))).ok()?;
    Some(link.to_string_lossy().into())
}

fn socket_inode(thread: &Thread, descriptor: i32) -> Option<u64> {
    procfs::socket_inode(&thread.folder.join(format!("fd/{descriptor}")))
}

fn explain(pid: Pid, cause: Cause) -> String {
    match cause {
        Cause::Children => "is waiting for a child process".into(),
        Cause::Pipe => "is blocked on a pipe".into(),
        Cause::Unknown | Cause::Timer => "is sleeping".into(),
        Cause::Receiving(peer) => format!("is waiting for data from TCP peer {peer}"),
        Cause::Accepting => "is waiting for connections".into(),
        Cause::Sending(peer) => format!("is blocked sending to TCP peer {peer}"),
        Cause::Connecting(peer) => format!("is connecting to TCP peer {peer}, with no answer"),
        Cause::Stopped => "is stopped".into(),
        Cause::Lock(descriptor) => {
            let path = threads(pid).find_map(|thread| target(&thread, descriptor));
            let holder = locks::holder(pid, descriptor).and_then(name);
            let holder = holder.map(|name| format!(", which {name} holds")).unwrap_or_default();
            format!("is waiting for a lock on {}{holder}", path.unwrap_or("a file".into()))
        }
        Cause::Disk => "is waiting for the disk".into(),
        Cause::Cpu => "is using the CPU".into(),
    }
}
