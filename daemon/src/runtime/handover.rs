//! Passes the sessions on to the next daemon, with `exec`.
//!
//! The records are always current enough for a crash. A handover only adds what is too costly to
//! save all the time, such as the whole scrollback, and waits for the disk.

use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use cleat_proto::ClientId;
use futures_util::future::join_all;
use tokio::io::Interest;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::context::{Daemon, LAST_WRITES};
use super::handle::Message;
use super::offload;
use super::registry::CallKey;
use crate::os::{keeper, keeper_link, kept};
use crate::saved::FORMAT;

/// What a program prints for `--can-resume` if it can take over. Every release looks for this text.
const CONFIRMATION: &str = "cleatd can take over";
/// How long it may take to say that.
const CHECK_TIME: Duration = Duration::from_secs(5);
/// How many restarts are remembered for the sake of their calls' retries.
const MOST_RESTARTS: usize = 64;

/// Answers the check that a daemon makes before it hands over to this program.
pub fn confirm_format(format: u32) -> anyhow::Result<()> {
    ensure!(
        format <= FORMAT,
        "cleat {} is too old for the running daemon's sessions",
        cleat_proto::VERSION
    );
    println!("{CONFIRMATION}");
    Ok(())
}

/// Refuses a program that could not take over.
async fn check(program: &Path) -> anyhow::Result<()> {
    let mut command = tokio::process::Command::new(program);
    command.arg(format!("--can-resume={FORMAT}")).stdin(Stdio::null()).kill_on_drop(true);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    // Spawning waits for `exec`, and the program may be on a hung mount.
    let child = offload::run_within(CHECK_TIME, move || command.spawn()).await;
    let output = child.context("it cannot be read")??.wait_with_output();
    let output = timeout(CHECK_TIME, output).await.ok().context("it does not answer")??;
    if output.stdout.trim_ascii() != CONFIRMATION.as_bytes() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint = complaint.lines().next().map_or(String::new(), |line| format!(": {line}"));
        bail!("it does not answer as cleatd does ({}){complaint}", output.status);
    }
    Ok(())
}

/// Hands over to `program` for a client's `call`. In the daemon that is asked, this returns only
/// with an error. The next daemon gets the call's retry, and there it returns how that went.
pub async fn restart(daemon: &Daemon, program: &Path, call: CallKey) -> anyhow::Result<()> {
    let upgrade = &daemon.handover.upgrade;
    if let Some((_, fault)) = upgrade.borrow().calls.iter().find(|known| known.0 == call) {
        return fault.clone().map_or(Ok(()), |fault| Err(anyhow!(fault)));
    }
    let attempt = async {
        check(program).await?;
        hand_over(daemon, Some((program, call))).await
    };
    attempt.await.with_context(|| program.display().to_string())
}

/// Hands over to the installed program, as SIGHUP asks.
pub async fn restart_installed(daemon: Rc<Daemon>) {
    let call = (ClientId(0), getrandom::u64().unwrap_or_default());
    if let Err(error) = restart(&daemon, &daemon.program(), call).await {
        tracing::error!("cannot restart: {error:#}");
    }
}

/// Carries messages to and from the keeper. If that ends, the daemon gets itself another.
pub async fn serve_keeper(daemon: Rc<Daemon>) {
    let Some(Ok(link)) = keeper_link::register() else { return };
    daemon.orphans.set_has_keeper(true);
    let receive = async {
        let next = |link: &_| keeper_link::receive_status(*link);
        while let Ok(Some((pid, status))) = link.async_io(Interest::READABLE, next).await {
            daemon.orphans.note_exit(pid, status);
        }
    };
    let send = async {
        loop {
            keeper_link::backed_up().await;
            let _ = link.async_io(Interest::WRITABLE, |_| keeper_link::flush()).await;
            // The record says whether the keeper is current.
            daemon.save();
        }
    };
    tokio::select! { () = receive => {}, () = send => {} }
    tracing::warn!("the keeper has gone");
    daemon.orphans.set_has_keeper(false);
    if let Err(error) = hand_over(&daemon, None).await {
        tracing::error!("cannot get a new keeper: {error:#}");
    }
}

/// Has every session write its last checkpoint. They stand still until the guards are dropped.
async fn freeze_sessions(daemon: &Daemon) -> anyhow::Result<Vec<oneshot::Sender<()>>> {
    let handles = daemon.registry.borrow().handles();
    let answers = join_all(handles.iter().map(|handle| handle.request(Message::Freeze))).await;
    // A session that has closed meanwhile gives no answer, and needs no guard.
    let guards =
        answers.into_iter().flatten().collect::<Result<_, _>>().map_err(|why| anyhow!(why));
    let _ = daemon.disk.then(|| ()).await;
    guards
}

/// Hands over to the program in `request`, or else to this same program under a new keeper.
async fn hand_over(daemon: &Daemon, request: Option<(&Path, CallKey)>) -> anyhow::Result<()> {
    let _no_session_opens_or_closes = daemon.handover_lock.write().await;
    let state = &daemon.handover;
    let is_saved = daemon.registry.borrow().all().all(|entry| entry.memory.is_some());
    let root = state.memory.number().filter(|_| is_saved);
    let root = root.context("`ulimit -f` keeps this daemon from saving its sessions")?;
    let frozen = timeout(LAST_WRITES, freeze_sessions(daemon)).await;
    let _guards = frozen.ok().context("the disk has not caught up")??;

    let before = state.upgrade.borrow().clone();
    let program = match request {
        Some((program, call)) => {
            let mut upgrade = state.upgrade.borrow_mut();
            upgrade.successor = Some(program.into());
            upgrade.calls.drain(..before.calls.len().saturating_sub(MOST_RESTARTS));
            upgrade.calls.push((call, None));
            program.into()
        }
        None => keeper::path_of_program(&state.program)?,
    };
    tracing::info!("restarting");
    let error = match daemon.try_save() {
        Ok(()) => kept::exec(&program, root, request.is_some()),
        Err(error) => error,
    };
    state.upgrade.replace(before);
    daemon.save();
    Err(error.into())
}
