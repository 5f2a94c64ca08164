//! Keeps `SSH_AUTH_SOCK` working in old shells. A forwarded agent's socket goes with its login, so
//! shells are given a link to it. Once that leads nowhere, it is pointed at the latest client's.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use cleat_proto::Identity;
use cleat_proto::paths::{LONGEST_SOCKET_PATH, Paths, fingerprint};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};

use super::replace_link;

pub const VARIABLE: &str = "SSH_AUTH_SOCK";

fn folder(paths: &Paths) -> PathBuf {
    paths.socket.with_extension("agents")
}

fn links(paths: &Paths) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder(paths)).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_socket(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.file_type().is_socket())
}

/// Whether something listens there. A login that was cut off can leave its socket behind.
fn answers(path: &Path) -> bool {
    let connect = || {
        let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)
    };
    matches!(connect(), Ok(()) | Err(rustix::io::Errno::AGAIN))
}

/// The link that stands for the agent at `socket`, if one can.
pub fn link_for(paths: &Paths, socket: &Path) -> Option<PathBuf> {
    if socket.starts_with(folder(paths)) {
        return Some(socket.into());
    }
    let link = folder(paths).join(format!("{:08x}", fingerprint(socket) as u32));
    if !socket.is_absolute() || !is_socket(socket) || link.as_os_str().len() > LONGEST_SOCKET_PATH {
        return None;
    }
    fs::create_dir_all(folder(paths)).and_then(|()| replace_link(&link, socket)).ok()?;
    Some(link)
}

/// The socket of the client's agent, if it has one.
pub fn socket_of(client: &Identity) -> Option<PathBuf> {
    let (_, socket) = client.environment.iter().find(|(name, _)| name == VARIABLE)?;
    Some(socket.into())
}

/// Notes the agent at `socket` as the latest, and gives it to the shells whose own has gone.
pub fn offer(paths: &Paths, socket: &Path) {
    if socket.is_absolute() && !socket.starts_with(folder(paths)) && is_socket(socket) {
        let elsewhere =
            links(paths).filter(|link| fs::read_link(link).is_ok_and(|old| old != socket));
        let dead: Vec<_> = elsewhere.filter(|link| !answers(link)).collect();
        let _ = fs::create_dir_all(folder(paths));
        for link in dead.iter().chain([&folder(paths).join("latest")]) {
            let _ = replace_link(link, socket);
        }
    }
}

/// The latest client's agent, unless `link` leads there already. It reads only cleat's own folder.
pub fn replacement_for(link: &Path) -> Option<PathBuf> {
    let latest = fs::read_link(link.with_file_name("latest")).ok()?;
    (!fs::read_link(link).is_ok_and(|own| own == latest)).then_some(latest)
}

/// Points `link` at `replacement` if its own agent has gone.
pub fn replace_if_dead(link: &Path, replacement: &Path) {
    if !link.exists() {
        let _ = replace_link(link, replacement);
    }
}

/// Removes the links that lead nowhere. No session may be open.
pub fn remove_dead_links(paths: &Paths) {
    links(paths).filter(|link| !link.exists()).for_each(|link| drop(fs::remove_file(link)));
}
