//! Finds out which of some processes' sockets listen for TCP connections.

use std::fs;
use std::io;
use std::net::TcpListener;

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::os::ports::Listener;

/// A socket: its process, its descriptor there, and its inode.
pub type Socket = (Pid, i32, u64);

/// The ports that `sockets` listen on, sorted.
pub fn listening_ports(sockets: &[Socket]) -> Vec<u16> {
    let asked: io::Result<Vec<_>> =
        sockets.iter().map(|&(pid, descriptor, _)| ask(pid, descriptor)).collect();
    let mut ports: Vec<_> = match asked {
        Ok(ports) => ports.into_iter().flatten().collect(),
        // Old kernels and container filters refuse that. The tables take milliseconds to read.
        Err(_) => {
            let is_given = |inode| sockets.iter().any(|socket| socket.2 == inode);
            listeners()
                .into_iter()
                .filter(|&(_, inode)| is_given(inode))
                .map(|(port, _)| port)
                .collect()
        }
    };
    ports.sort_unstable();
    ports.dedup();
    ports
}

/// Borrows the socket from its process, and asks it.
fn ask(pid: Pid, descriptor: i32) -> io::Result<Option<u16>> {
    let socket =
        pidfd_getfd(pidfd_open(pid, PidfdFlags::empty())?, descriptor, PidfdGetfdFlags::empty())?;
    let listens = rustix::net::sockopt::socket_acceptconn(&socket)?;
    // A unix socket has no such address.
    Ok(TcpListener::from(socket)
        .local_addr()
        .ok()
        .filter(|_| listens)
        .map(|address| address.port()))
}

/// The port and inode of every listening TCP socket on this host.
pub fn listeners() -> Vec<Listener> {
    let parse = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let port = u16::from_str_radix(fields.get(1)?.rsplit_once(':')?.1, 16).ok()?;
        (*fields.get(3)? == "0A").then_some((port, fields.get(9)?.parse().ok()?))
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|path| fs::read_to_string(path).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(parse).collect()
}
