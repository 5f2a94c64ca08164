//! Reaches the daemon, starting it if none answers.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use cleat_proto::paths::{Paths, check_private};
use cleat_proto::{Codec, ToClient, handshake};
use futures_util::StreamExt;
use rustix::process::Signal;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::Command;
use tokio_util::codec::FramedRead;

use super::Error;

/// How long a daemon may take to answer.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY_INTERVAL: Duration = Duration::from_millis(5);
/// A daemon that was found may be stopping, and then another is started.
pub const ATTEMPTS: usize = 3;

/// A connection on which the daemon has introduced itself.
pub struct Connection {
    pub incoming: FramedRead<OwnedReadHalf, Codec<ToClient>>,
    pub outgoing: OwnedWriteHalf,
    pub daemon: Peer,
}

/// What a daemon says of itself.
#[derive(Debug, Clone)]
pub struct Peer {
    pub protocol: u16,
    pub version: String,
    pub lineage: u64,
}

async fn greet(paths: &Paths) -> io::Result<Connection> {
    let mut stream = UnixStream::connect(&paths.socket).await?;
    let owner = stream.peer_cred()?.uid();
    if owner != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!("it is served by another user (uid {owner})")));
    }
    let protocol = handshake::exchange(&mut stream).await?;
    let (reader, outgoing) = stream.into_split();
    let mut incoming = FramedRead::new(reader, Codec::default());
    let Some(Ok(ToClient::Hello { lineage, version })) = incoming.next().await else {
        return Err(ErrorKind::UnexpectedEof.into());
    };
    Ok(Connection { incoming, outgoing, daemon: Peer { protocol, version, lineage } })
}

pub async fn to_running(paths: &Paths) -> Result<Connection, Error> {
    check_private(&paths.state)?;
    check_private(paths.socket_folder())?;
    let attempts = async {
        loop {
            let error = match greet(paths).await {
                Ok(connection) => return Ok(connection),
                Err(error) => error,
            };
            use ErrorKind::*;
            match error.kind() {
                NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof
                    if !paths.is_claimed() =>
                {
                    return Err(Error::NotRunning);
                }
                // Its socket has been deleted or replaced, and this has it bind another.
                NotFound | ConnectionRefused => drop(paths.signal_daemon(Signal::USR1)),
                // It is restarting, or has too many connections waiting.
                ConnectionReset | BrokenPipe | UnexpectedEof | NotConnected | WouldBlock => {}
                _ => return Err(Error::Connect(paths.socket.clone(), error)),
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    };
    let silence = |_| Error::Connect(paths.socket.clone(), io::Error::other("it does not answer"));
    tokio::time::timeout(PATIENCE, attempts).await.map_err(silence)?
}

pub async fn starting_if_needed(paths: &Paths) -> Result<Connection, Error> {
    for _ in 0..ATTEMPTS {
        match to_running(paths).await {
            Err(Error::NotRunning) => start_daemon().await?,
            outcome => return outcome,
        }
    }
    Err(Error::Start(format!("it does not answer on {}", paths.socket.display())))
}

/// The one of cleat's programs that was installed with this one, or else the one on `PATH`.
pub fn installed(name: &str) -> PathBuf {
    let own = std::env::current_exe().ok();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let mut folders = own.and_then(|own| Some(own.parent()?.into())).into_iter().chain(on_path);
    folders
        .find_map(|folder| Some(folder.join(name)).filter(|file| file.exists()))
        .unwrap_or(name.into())
}

/// Returns once a daemon listens, whether this one or one that won the race to start.
async fn start_daemon() -> Result<(), Error> {
    let program = installed("cleatd");
    let mut command = Command::new(&program);
    // Its own group keeps a signal meant for this client from stopping it half-way.
    let started = command.arg("--detach").process_group(0).stdin(Stdio::null()).output().await;
    let output =
        started.map_err(|error| Error::Start(format!("{}: {error}", program.display())))?;
    if output.status.success() {
        return Ok(());
    }
    let message = String::from_utf8_lossy(&output.stderr);
    let message = message.trim().trim_start_matches("cleatd: ");
    Err(Error::Start(if message.is_empty() { output.status.to_string() } else { message.into() }))
}
