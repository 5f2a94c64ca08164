//! What macOS tells of a process. This has not been run on a Mac.
//!
//! The `libc` crate lacks the structs for descriptors, so their fields are read by offset. Those
//! are from `sys/proc_info.h`, and are the same on x86-64 and arm64.

use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::fs::Dev;
use rustix::process::Pid;

use super::ports::Listener;
pub use super::processes::exists as is_process;
use super::start_block::StartBlock;
use super::waking::Sample;

/// For `proc_pidfdinfo`: each kind of question, and the size of its answer.
const VNODE_INFO: (i32, usize) = (1, 176);
const SOCKET_INFO: (i32, usize) = (3, 792);
/// This one is private. It gives a record of that size for each event that a kqueue waits for.
const KQUEUE_EVENTS: (i32, usize) = (9, 104);
/// The most descriptors, and the most events of a kqueue, that are looked at.
const MOST: usize = 1024;

pub fn all() -> impl Iterator<Item = Pid> {
    let mut pids = vec![0; 1 << 15];
    // SAFETY: the size given is that of the buffer.
    let count =
        unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.truncate(count.max(0) as usize);
    pids.into_iter().filter_map(Pid::from_raw)
}

/// What `proc_pidinfo` gives for this `kind`, and how many bytes of that it has filled in.
///
/// # Safety
///
/// `T` must be the struct of that kind, and hold only numbers.
unsafe fn info<T>(pid: Pid, kind: i32) -> Option<(T, usize)> {
    // SAFETY: zeros are a valid `T`, and the size given is its own.
    unsafe {
        let (mut info, size) = (std::mem::zeroed::<T>(), size_of::<T>() as i32);
        let length = libc::proc_pidinfo(pid.as_raw_pid(), kind, 0, (&raw mut info).cast(), size);
        (length > 0).then_some((info, length as usize))
    }
}

/// This answers for any user's process, and for one whose program has been deleted.
fn summary(pid: Pid) -> Option<libc::proc_bsdshortinfo> {
    // SAFETY: that is the kind's struct.
    unsafe { info(pid, libc::PROC_PIDT_SHORTBSDINFO) }.map(|(summary, _)| summary)
}

fn until_nul(text: &[libc::c_char]) -> Vec<u8> {
    text.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect()
}

/// The process's name, unless it has ended.
pub fn name(pid: Pid) -> Option<String> {
    let alive = summary(pid).filter(|summary| summary.pbsi_status != libc::SZOMB)?;
    Some(String::from_utf8_lossy(&until_nul(&alive.pbsi_comm)).into())
}

pub fn parent_of(pid: Pid) -> Option<Pid> {
    Pid::from_raw(summary(pid)?.pbsi_ppid.try_into().ok()?)
}

/// Orphans go to launchd, and never to the keeper.
pub fn is_sibling(_: Pid) -> bool {
    false
}

pub fn directory(pid: Pid) -> Option<PathBuf> {
    // SAFETY: that is the kind's struct.
    let (info, _) = unsafe { info::<libc::proc_vnodepathinfo>(pid, libc::PROC_PIDVNODEPATHINFO) }?;
    Some(std::ffi::OsString::from_vec(until_nul(info.pvi_cdir.vip_path.as_flattened())).into())
}

fn start_block(pid: Pid) -> Option<StartBlock> {
    // This is `kern.argmax`. With less room, the kernel gives the end of the block.
    let mut block = vec![0u8; 1 << 20];
    let (mut name, mut length) =
        ([libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw_pid()], 1 << 20);
    // SAFETY: the lengths given are those of the name and the buffer.
    let status = unsafe {
        let (old, new) = (block.as_mut_ptr().cast(), std::ptr::null_mut());
        libc::sysctl(name.as_mut_ptr(), 3, old, &mut length, new, 0)
    };
    StartBlock::parse(block.get(..length).filter(|_| status == 0)?)
}

/// The process's command line. Of another user's, only the program's name is known.
pub fn arguments(pid: Pid) -> Vec<String> {
    start_block(pid).map_or_else(|| name(pid).into_iter().collect(), |block| block.arguments)
}

/// Whether the process was started with `setting` in its environment.
pub fn has_setting(pid: Pid, setting: &str) -> bool {
    start_block(pid).is_some_and(|block| block.environment.iter().any(|found| found == setting))
}

pub fn sample(pid: Pid) -> Option<Sample> {
    // SAFETY: that is the kind's struct.
    let (task, _) = unsafe { info::<libc::proc_taskinfo>(pid, libc::PROC_PIDTASKINFO) }?;
    Some(Sample {
        switches: task.pti_csw as u64,
        is_running: task.pti_numrunning > 0,
        is_stopped: summary(pid)?.pbsi_status == libc::SSTOP,
        may_await_input: true,
    })
}

/// The process's descriptors of one `kind`, unless it is another user's.
fn descriptors(pid: Pid, kind: i32) -> Option<Vec<i32>> {
    // SAFETY: that kind gives an array of those structs.
    let (all, length) = unsafe { info::<[libc::proc_fdinfo; MOST]>(pid, libc::PROC_PIDLISTFDS) }?;
    let open = all.iter().take(length / size_of::<libc::proc_fdinfo>());
    Some(open.filter(|it| it.proc_fdtype == kind as u32).map(|it| it.proc_fd).collect())
}

/// The answer to a question about a descriptor, with room for `count` records, and the result.
fn ask(pid: Pid, descriptor: i32, (kind, size): (i32, usize), count: usize) -> (Vec<u8>, usize) {
    let mut answer = vec![0u8; size * count];
    // SAFETY: the size given is that of the buffer.
    let result = unsafe {
        let (buffer, room) = (answer.as_mut_ptr().cast(), answer.len() as i32);
        libc::proc_pidfdinfo(pid.as_raw_pid(), descriptor, kind, buffer, room)
    };
    (answer, result.max(0) as usize)
}

fn field<const N: usize>(record: &[u8], offset: usize) -> [u8; N] {
    record[offset..].first_chunk().copied().unwrap_or([0; N])
}

pub fn has_sockets(pid: Pid) -> Option<bool> {
    Some(!descriptors(pid, libc::PROX_FDTYPE_SOCKET)?.is_empty())
}

/// The process's listening TCP sockets.
pub fn listeners(pid: Pid) -> impl Iterator<Item = Listener> {
    let sockets = descriptors(pid, libc::PROX_FDTYPE_SOCKET).unwrap_or_default();
    sockets.into_iter().filter_map(move |descriptor| {
        let (info, _) = ask(pid, descriptor, SOCKET_INFO, 1);
        let [kind, port, state] = [256, 268, 344].map(|at| i32::from_ne_bytes(field(&info, at)));
        let generation = u64::from_ne_bytes(field(&info, 272));
        // Those are `SOCKINFO_TCP` and `TSI_S_LISTEN`.
        (kind == 2 && state == 1).then_some((u16::from_be(port as u16), generation))
    })
}

/// Whether one of the process's kqueues waits for input from the terminal with this `device`
/// number.
pub fn has_event_for(pid: Pid, device: Dev) -> bool {
    let is_terminal = |descriptor: u64| {
        let (info, _) = ask(pid, descriptor as i32, VNODE_INFO, 1);
        Dev::from_ne_bytes(field(&info, 140)) == device
    };
    descriptors(pid, libc::PROX_FDTYPE_KQUEUE).into_iter().flatten().any(|kqueue| {
        let (events, count) = ask(pid, kqueue, KQUEUE_EVENTS, MOST);
        events.chunks(KQUEUE_EVENTS.1).take(count).any(|event| {
            i16::from_ne_bytes(field(event, 8)) == libc::EVFILT_READ
                && is_terminal(u64::from_ne_bytes(field(event, 0)))
        })
    })
}
