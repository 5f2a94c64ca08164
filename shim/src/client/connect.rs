//! Reaches the daemon, starting it if none answers.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use cleat_proto::handshake;
use cleat_proto::paths::{Paths, check_private};
use cleat_proto::v2::{FrameReader, ToClient};
use futures_util::StreamExt;
use rustix::process::Signal;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::Command;
use tokio_util::codec::FramedRead;

use super::Error;
use crate::environment;

/// How long a daemon may take to greet a new connection.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY_INTERVAL: Duration = Duration::from_millis(5);
/// How many daemons are tried for one call. One that is found may be just stopping.
pub const ATTEMPTS: usize = 3;

pub type Incoming = FramedRead<OwnedReadHalf, FrameReader<ToClient>>;

/// A connection on which the daemon has introduced itself.
pub struct Connection {
    pub incoming: Incoming,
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

/// Sleeps for `time` in short steps, so that time in which this process was stopped or busy does
/// not count. Otherwise a client that had been suspended would wake up and blame the daemon.
pub async fn sleep_while_running(time: Duration) {
    for _ in 0..time.as_secs() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// The error for a daemon that is there, but does not answer.
pub fn silence(paths: &Paths, was_sent: bool) -> Error {
    let outcome = match was_sent {
        true => "The call may have run, or may still run if cleatd wakes up",
        false => "The call was not sent, so nothing was done",
    };
    let cause = format!("it does not answer, and may have been stopped. {outcome}");
    Error::Connect(paths.socket.clone(), io::Error::new(ErrorKind::TimedOut, cause))
}

/// Whether `error` is one that [`silence`] gives.
pub fn is_silence(error: &Error) -> bool {
    matches!(error, Error::Connect(_, cause) if cause.kind() == ErrorKind::TimedOut)
}

async fn greet(paths: &Paths) -> io::Result<Connection> {
    let mut stream = UnixStream::connect(&paths.socket).await?;
    let owner = stream.peer_cred()?.uid();
    if owner != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!("it is served by another user (uid {owner})")));
    }
    let protocol = handshake::exchange(&mut stream).await?;
    let (reader, outgoing) = stream.into_split();
    let mut incoming = FramedRead::new(reader, FrameReader::default());
    let Some(Ok(Ok(ToClient::Hello { lineage, version }))) = incoming.next().await else {
        return Err(ErrorKind::UnexpectedEof.into());
    };
    Ok(Connection { incoming, outgoing, daemon: Peer { protocol, version, lineage } })
}

/// Connects to the daemon that runs, waiting for it if it is restarting.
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
                // Its socket has been deleted or replaced. The signal makes it bind a new one.
                NotFound | ConnectionRefused => drop(paths.signal_daemon(Signal::USR1)),
                // It is restarting, or has too many connections waiting.
                ConnectionReset | BrokenPipe | UnexpectedEof | NotConnected | WouldBlock => {}
                _ => return Err(Error::Connect(paths.socket.clone(), error)),
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    };
    tokio::select! {
        biased;
        outcome = attempts => outcome,
        () = sleep_while_running(PATIENCE) => Err(silence(paths, false)),
    }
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

/// The full path of the program `name`: beside this program, or else on `PATH`. If it is in neither
/// place, the result is the bare name.
pub fn installed(name: &str) -> PathBuf {
    let beside = std::env::current_exe().ok().map(|own| own.with_file_name(name));
    let folders = environment::search_path().into_iter().filter(|folder| folder.is_absolute());
    let on_path = folders.map(|folder| folder.join(name));
    beside.into_iter().chain(on_path).find(|file| file.exists()).unwrap_or(name.into())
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
