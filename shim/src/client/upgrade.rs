//! Moves an older daemon to the installed `cleatd`, which keeps every session.
//!
//! A client does that by itself, once for each lineage of daemons, and only towards a `cleatd` that
//! is newer than the running one. So two installations never take turns replacing each other's.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use cleat_proto::{Request, VERSION, handshake};
use tokio::process::Command;

use super::connect::{Peer, installed, sleep_while_running};
use super::{Client, Error};

/// How long `cleatd` may take to print its protocol or its version.
const ANSWER_TIME: Duration = Duration::from_secs(5);
/// How long a client waits for another's upgrade before it tries its own.
const LOCK_TIME: Duration = Duration::from_secs(15);
const LOCK_INTERVAL: Duration = Duration::from_millis(10);

/// The upgrade that a client has tried.
pub struct Attempt {
    lineage: u64,
    outcome: Result<(), String>,
}

/// How new a program is: its protocol first, and then the numbers of its version.
#[derive(PartialEq, PartialOrd)]
struct Release(u16, Vec<u64>);

impl Release {
    fn new(protocol: u16, version: &str) -> Self {
        Self(protocol, version.split(['.', '-', '+']).map_while(|part| part.parse().ok()).collect())
    }

    fn of_daemon(daemon: &Peer) -> Self {
        Self::new(daemon.protocol, &daemon.version)
    }

    async fn of_program(program: &Path) -> Result<Self, String> {
        let version = ask(program, "--version").await?;
        // Release 0.1.0 lacks the flag, and prints nothing on stdout.
        let protocol = ask(program, "--protocol").await?.parse().unwrap_or(1);
        Ok(Self::new(protocol, version.trim_start_matches("cleatd ")))
    }
}

/// What `program` prints when it is given `flag`.
async fn ask(program: &Path, flag: &str) -> Result<String, String> {
    let mut command = Command::new(program);
    let output = tokio::select! {
        output = command.arg(flag).stdin(Stdio::null()).kill_on_drop(true).output() => output,
        () = sleep_while_running(ANSWER_TIME) => Err(std::io::ErrorKind::TimedOut.into()),
    };
    let output = output.map_err(|error| format!("Cannot run {}: {error}.", program.display()))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Whether `daemon` is of an earlier release than this client.
pub fn is_older(daemon: &Peer) -> bool {
    Release::of_daemon(daemon) < Release::new(handshake::PROTOCOL, VERSION)
}

/// Waits until no other client is upgrading. The lock is on the state folder itself. Without it,
/// the worst outcome is a second restart, so the client goes on if it cannot have it.
async fn lock(folder: &Path) -> Option<File> {
    let folder = File::open(folder).ok()?;
    for _ in 0..LOCK_TIME.as_millis() / LOCK_INTERVAL.as_millis() {
        match folder.try_lock() {
            Ok(()) => return Some(folder),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_INTERVAL).await,
            Err(TryLockError::Error(_)) => break,
        }
    }
    None
}

impl Client {
    /// Makes sure that no daemon of an earlier protocol runs. It starts none.
    pub(crate) async fn upgrade_if_running(&self) -> Result<(), Error> {
        match self.link(false).await.map(|link| link.daemon()) {
            Ok(daemon) if is_older(&daemon) => self.upgrade(daemon, handshake::PROTOCOL).await,
            Ok(_) | Err(Error::NotRunning) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Upgrades `daemon`, unless that has been tried. It fails only if the daemon then speaks less
    /// than the protocol `needed`, since an older one can still serve most calls.
    pub(super) async fn upgrade(&self, daemon: Peer, needed: u16) -> Result<(), Error> {
        let mut last = self.upgrade.lock().await;
        if last.as_ref().is_none_or(|attempt| attempt.lineage != daemon.lineage) {
            let outcome = self.restart_if_older().await?;
            *last = Some(Attempt { lineage: daemon.lineage, outcome });
        }
        let Peer { protocol, version, .. } = self.link(true).await?.daemon();
        match last.as_ref().map(|attempt| &attempt.outcome) {
            _ if protocol >= needed => Ok(()),
            Some(Err(cause)) => Err(Error::Refused(
                format!(
                    "Nothing was done: the running cleatd {version} speaks protocol {protocol}, \
                     and this cleat {VERSION} needs {needed}. {cause} Once that is mended, run \
                     `cleatctl daemon restart`, which keeps every session."
                )
                .into(),
            )),
            _ => Err(Error::TooOld { version, daemon: protocol, needed }),
        }
    }

    /// The inner error says why the daemon stays as it is. The outer one is for a daemon that
    /// cannot be reached, which leaves the upgrade still to be tried.
    async fn restart_if_older(&self) -> Result<Result<(), String>, Error> {
        let _only_client = lock(&self.paths.state).await;
        // Another client may have done it meanwhile. A round trip brings the link up to date.
        self.call(Request::Status).await?;
        let (daemon, program) = (self.link(true).await?.daemon(), installed("cleatd"));
        if !is_older(&daemon) {
            return Ok(Ok(()));
        }
        Ok(match Release::of_program(&program).await {
            Ok(release) if release > Release::of_daemon(&daemon) => {
                let restarted = self.call(Request::Restart(program.into())).await;
                restarted.map(drop).map_err(|error| format!("The upgrade failed: {error}"))
            }
            Ok(_) => Err(format!("The installed {} is no newer.", program.display())),
            Err(cause) => Err(cause),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_ordered_by_protocol_and_then_by_number() {
        let releases = [(1, "0.9.0"), (2, "0.2.0"), (2, "0.9.1-rc.1"), (2, "0.10.0"), (3, "0.1.0")];
        assert!(releases.map(|(protocol, version)| Release::new(protocol, version)).is_sorted());
    }
}
