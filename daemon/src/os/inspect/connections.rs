//! The TCP sockets of a network namespace, from its tables in `/proc`.

use std::net::{IpAddr, SocketAddr};

/// What a TCP socket is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Connection {
    /// It listens on this port.
    Listening(u16),
    /// It has asked this peer for a connection, and has had no answer.
    Connecting(SocketAddr),
    Open(SocketAddr),
}

/// The sockets in a process's `net` folder, each with its inode. It takes milliseconds.
pub fn read(folder: &str) -> Vec<(u64, Connection)> {
    let tables = ["tcp", "tcp6"].map(|name| std::fs::read_to_string(format!("{folder}/{name}")));
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(parse).collect()
}

fn parse(line: &str) -> Option<(u64, Connection)> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let connection = match *fields.get(3)? {
        "0A" => Connection::Listening(address(fields[1])?.port()),
        "02" => Connection::Connecting(address(fields[2])?),
        _ => Connection::Open(address(fields[2])?),
    };
    Some((fields.get(9)?.parse().ok()?, connection))
}

/// Reads `HOST:PORT` in hexadecimal. The host is in words of 32 bits, in this machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(host.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..host.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let host = match <[u8; 16]>::try_from(&bytes[..]) {
        Ok(long) => IpAddr::from(long).to_canonical(),
        Err(_) => IpAddr::from(<[u8; 4]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}
