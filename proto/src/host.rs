//! The name that this machine's files have in the state folder, which several machines may share.
//!
//! It is the host name. But that can change under a running daemon: on a Mac it follows the
//! network. So a daemon writes what identifies its machine to `NAME.machine`, and from then on
//! that machine keeps the name.

use std::fs;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;

const RECORD: &str = "machine";

/// The name for the files in the folder `state`.
pub fn name_in(state: &Path) -> String {
    let (current, own) = (host_name(), machine_id());
    let file = |name: &str, kind: &str| state.join(format!("{name}.{kind}"));
    let is_own =
        |name: &String| own.is_some() && fs::read_to_string(file(name, RECORD)).ok() == own;
    if is_own(&current) {
        return current;
    }
    let files = fs::read_dir(state).into_iter().flatten().flatten();
    let names = files.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".lock")?.into()));
    let mut names: Vec<String> = names.collect();
    names.sort_by_key(|name| (*name != current, name.clone()));
    // Release 0.1 wrote no record. No other machine's daemon answers on its socket.
    let has_old_daemon = |name: &&String| {
        !file(name, RECORD).exists()
            && UnixStream::connect(file(name, "sock")).is_ok_and(|it| is_in_this_container(&it))
    };
    let found = names.iter().find(|name| is_own(name));
    found.or_else(|| names.iter().find(has_old_daemon)).cloned().unwrap_or(current)
}

/// Has this machine keep `name` in the folder `state`.
pub fn keep_name(state: &Path, name: &str) -> io::Result<()> {
    let (record, id) = (state.join(format!("{name}.{RECORD}")), machine_id().unwrap_or_default());
    // Writing empties the file for a moment, in which a client would not know it for its own.
    if fs::read_to_string(&record).ok().as_ref() != Some(&id) {
        fs::write(record, id)?;
    }
    Ok(())
}

/// The host name up to its first dot.
fn host_name() -> String {
    let system = rustix::system::uname();
    let name = system.nodename().to_string_lossy();
    let label: String = name
        .chars()
        .take_while(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
        .take(32)
        .collect();
    if label.is_empty() { "host".into() } else { label }
}

/// Machines that were cloned share their `machine-id`, and containers share the boot too. So this
/// has the boot and the root folder in it, and holds until the next boot.
#[cfg(target_os = "linux")]
fn machine_id() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let installation = fs::read_to_string("/etc/machine-id").unwrap_or_default();
    let all = format!("{boot}{installation}{:?}", root_of("self")?);
    Some(format!("{:016x}\n", crate::paths::fingerprint(all.as_ref())))
}

#[cfg(target_os = "linux")]
fn root_of(process: impl std::fmt::Display) -> Option<(u64, u64)> {
    crate::paths::identify(fs::File::open(format!("/proc/{process}/root")).ok()?)
}

#[cfg(target_os = "linux")]
fn is_in_this_container(daemon: &UnixStream) -> bool {
    // The process that made the socket has ended, but the daemon has its pid file locked.
    let pid_file =
        daemon.peer_addr().ok().and_then(|it| Some(it.as_pathname()?.with_extension("pid")));
    pid_file.and_then(|file| crate::paths::locker_of(&file)).and_then(root_of) == root_of("self")
}

/// The hardware's UUID. This has not been run on a Mac.
#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "no other call gives it")]
fn machine_id() -> Option<String> {
    let (mut uuid, patience) = ([0; 16], libc::timespec { tv_sec: 1, tv_nsec: 0 });
    // SAFETY: it writes 16 bytes, and both outlive the call.
    let status = unsafe { libc::gethostuuid(uuid.as_mut_ptr(), &patience) };
    (status == 0).then(|| format!("{:032x}\n", u128::from_be_bytes(uuid)))
}

#[cfg(target_os = "macos")]
fn is_in_this_container(_: &UnixStream) -> bool {
    true
}
