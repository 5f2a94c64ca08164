//! Finds out which of some processes' sockets listen for TCP connections.

use std::io;
use std::net::TcpListener;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::connections::{self, Connection};
use super::ports::Listener;

/// A socket: its process, its descriptor there, and its inode.
pub type Socket = (Pid, i32, u64);

/// The ports that `sockets` listen on, sorted.
pub fn listening_ports(sockets: &[Socket]) -> Vec<u16> {
    let asked: io::Result<Vec<_>> =
        sockets.iter().map(|&(pid, descriptor, _)| listening_port(pid, descriptor)).collect();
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

/// Copies the descriptor out of its process, and gives its port if it is listening.
fn listening_port(pid: Pid, descriptor: i32) -> io::Result<Option<u16>> {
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
    let asked = [libc::AF_INET, libc::AF_INET6]
        .into_iter()
        .map(ask_for_listeners)
        .collect::<Option<Vec<_>>>();
    asked.map_or_else(read_listeners, |families| families.concat())
}

/// Asks the kernel for one family's listeners, as `man 7 sock_diag` describes.
fn ask_for_listeners(family: i32) -> Option<Vec<Listener>> {
    const BY_FAMILY: u16 = 20;
    const LISTENING: u32 = 1 << 10;
    let socket = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )
    .ok()?;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let header =
        [&72u32.to_ne_bytes()[..], &BY_FAMILY.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]]
            .concat();
    let request = [
        &header[..],
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &LISTENING.to_ne_bytes(),
        &[0; 48],
    ]
    .concat();
    net::send(&socket, &request, SendFlags::empty()).ok()?;

    let (mut listeners, mut block) = (Vec::new(), vec![0; 32 << 10]);
    loop {
        let (length, _) = net::recv(&socket, &mut block[..], RecvFlags::empty()).ok()?;
        let mut messages = &block[..length];
        while !messages.is_empty() {
            let word = |at: usize| Some(u32::from_ne_bytes(*messages.get(at..)?.first_chunk()?));
            match u16::from_ne_bytes(*messages.get(4..)?.first_chunk()?) {
                BY_FAMILY => listeners.push((
                    u16::from_be_bytes(*messages.get(20..)?.first_chunk()?),
                    word(84)?.into(),
                )),
                // A kernel without the module for TCP ends the dump with an error number.
                kind => {
                    return (i32::from(kind) == libc::NLMSG_DONE && word(16) == Some(0))
                        .then_some(listeners);
                }
            }
            messages = messages.get((word(0)? as usize).max(16).next_multiple_of(4)..)?;
        }
    }
}

/// The same from `/proc`, where the kernel walks its table of all connections, for milliseconds.
fn read_listeners() -> Vec<Listener> {
    let listener = |(inode, connection)| match connection {
        Connection::Listening(port) => Some((port, inode)),
        _ => None,
    };
    connections::read("/proc/net").into_iter().filter_map(listener).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_of_asking_find_a_listener() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let own =
            (listener.local_addr().unwrap().port(), rustix::fs::fstat(&listener).unwrap().st_ino);
        assert!(listeners().contains(&own) && read_listeners().contains(&own));
    }
}
