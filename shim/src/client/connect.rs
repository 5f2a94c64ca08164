//! Reaches the daemon, starting it if none answers.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use cleat_proto::handshake::{self, PROTOCOL};
use cleat_proto::paths::Paths;
use tokio::net::UnixStream;
use tokio::process::Command;

use super::Error;

/// How long a daemon may take to answer the handshake.
const PATIENCE: Duration = Duration::from_secs(15);

/// A daemon that was found may be stopping, and then another is started.
const ATTEMPTS: usize = 3;

pub async fn to_running(paths: &Paths) -> Result<UnixStream, Error> {
    let failed = |error: io::Error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => Error::NotRunning,
        ErrorKind::ConnectionReset | ErrorKind::BrokenPipe | ErrorKind::UnexpectedEof => {
            Error::NotRunning
        }
        _ => Error::Connect(paths.socket.clone(), error),
    };
    let mut stream = UnixStream::connect(&paths.socket).await.map_err(failed)?;
    let owner = stream.peer_cred().map_err(failed)?.uid();
    if owner != rustix::process::geteuid().as_raw() {
        return Err(failed(io::Error::other(format!(
            "it is served by another user (uid {owner})"
        ))));
    }
    let greeted = tokio::time::timeout(PATIENCE, handshake::exchange(&mut stream)).await;
    match greeted.map_err(io::Error::from).flatten().map_err(failed)? {
        daemon @ ..PROTOCOL => Err(Error::TooOld { daemon, needed: PROTOCOL }),
        _ => Ok(stream),
    }
}

pub async fn starting_if_needed(paths: &Paths) -> Result<UnixStream, Error> {
    for _ in 0..ATTEMPTS {
        match to_running(paths).await {
            Err(Error::NotRunning) => start_daemon().await?,
            outcome => return outcome,
        }
    }
    Err(Error::Start(format!("it does not answer on {}", paths.socket.display())))
}

/// Returns once a daemon listens, whether this one or one that won the race to start.
async fn start_daemon() -> Result<(), Error> {
    let beside = std::env::current_exe().map(|program| program.with_file_name("cleatd"));
    let program =
        beside.ok().filter(|program| program.exists()).unwrap_or_else(|| PathBuf::from("cleatd"));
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
