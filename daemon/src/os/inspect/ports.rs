//! Which TCP ports are being listened on.

use rustix::process::Pid;

/// A listening socket: its port, and a number that tells it from an earlier one on that port.
pub type Listener = (u16, u64);

/// Every listening socket on this host. It can take milliseconds.
#[cfg(target_os = "linux")]
pub use super::sockets::listeners;

/// The ports that `processes` listen on, sorted.
#[cfg(target_os = "linux")]
pub fn of(processes: &[Pid]) -> Vec<u16> {
    super::sockets::listening_ports(&descriptors(processes).flatten().collect::<Vec<_>>())
}

/// Whether `processes` have few descriptors, and no socket among them. That is true of most shells
/// and REPLs. Finding it out cannot block, and takes less time than a thread switch.
#[cfg(target_os = "linux")]
pub fn plainly_none(processes: &[Pid]) -> bool {
    const FEW: usize = 32;
    descriptors(processes).enumerate().all(|(index, socket)| index < FEW && socket.is_none())
}

/// One item for each open descriptor of `processes`, which is the socket if it is one.
#[cfg(target_os = "linux")]
fn descriptors(processes: &[Pid]) -> impl Iterator<Item = Option<super::sockets::Socket>> {
    processes.iter().flat_map(|&pid| {
        let entries = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        entries.map(move |entry| {
            let inode = super::procfs::socket_inode(&entry.path())?;
            Some((pid, entry.file_name().to_str()?.parse().ok()?, inode))
        })
    })
}

/// Every listening socket of this user's.
#[cfg(target_os = "macos")]
pub fn listeners() -> Vec<Listener> {
    super::processes::all().flat_map(super::libproc::listeners).collect()
}

/// The ports that `processes` listen on, sorted.
#[cfg(target_os = "macos")]
pub fn of(processes: &[Pid]) -> Vec<u16> {
    let listeners = processes.iter().copied().flat_map(super::libproc::listeners);
    Vec::from_iter(listeners.map(|(port, _)| port).collect::<std::collections::BTreeSet<_>>())
}

/// Whether none of `processes` has a socket.
#[cfg(target_os = "macos")]
pub fn plainly_none(processes: &[Pid]) -> bool {
    processes.iter().all(|&pid| super::processes::has_sockets(pid) != Some(true))
}
