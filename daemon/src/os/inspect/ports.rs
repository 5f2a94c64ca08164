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
    let mut sockets = Vec::new();
    for &pid in processes {
        for entry in std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten() {
            let socket = || {
                let target = std::fs::read_link(entry.path()).ok()?;
                let inode =
                    target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()?;
                Some((pid, entry.file_name().to_str()?.parse().ok()?, inode))
            };
            sockets.extend(socket());
        }
    }
    super::sockets::listening_ports(&sockets)
}

/// Every listening socket on this host. Sockets on one port cannot be told apart.
#[cfg(not(target_os = "linux"))]
pub fn listeners() -> Vec<Listener> {
    let Ok(output) =
        std::process::Command::new("/usr/sbin/netstat").args(["-an", "-p", "tcp"]).output()
    else {
        return Vec::new();
    };
    // tcp4  0  0  127.0.0.1.8000  *.*  LISTEN
    let parse =
        |line: &str| Some((line.split_whitespace().nth(3)?.rsplit('.').next()?.parse().ok()?, 0));
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter(|line| line.contains("LISTEN"))
        .filter_map(parse)
        .collect()
}

/// Without `/proc`, a socket's process is not known.
#[cfg(not(target_os = "linux"))]
pub fn of(_processes: &[Pid]) -> Vec<u16> {
    Vec::new()
}
