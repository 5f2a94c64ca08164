//! Runs `notify_command` for the events that need the person.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, ensure};
use cleat_proto::State;
use cleat_proto::config::Notifications;
use tokio::sync::Semaphore;

use super::context::Daemon;
use super::events::{Change, Event};
use super::{offload, programs};

/// The program is killed after this long.
const PATIENCE: Duration = Duration::from_secs(30);
/// How many copies of it may run at once.
static RUNNING: Semaphore = Semaphore::const_new(8);

/// Tells the person of a password prompt or an end, which nobody else is there to see.
pub async fn notify(daemon: Rc<Daemon>, event: Event) {
    let _permit = RUNNING.acquire().await;
    if let Err(error) = try_notify(&daemon, event).await {
        tracing::warn!("notify_command has failed: {error:#}");
    }
}

async fn try_notify(daemon: &Daemon, event: Event) -> anyhow::Result<()> {
    let config = daemon.paths.config.clone();
    // The config is read each time, so that an edit counts for a command that is running already.
    // A fault in it is reported to whoever next asks for a session.
    let loaded = offload::look_up("config.toml", move || Notifications::load(&config)).await?;
    let Some(settings) = loaded.ok().filter(|it| !it.notify_command.is_empty()) else {
        return Ok(());
    };
    let Some(texts) = title_and_message(daemon, &event, &settings) else { return Ok(()) };

    let sandboxes: Vec<_> =
        daemon.registry.borrow().all().filter_map(|entry| entry.sandbox.clone()).collect();
    let start = move || {
        let environment: Vec<_> = std::env::vars_os().collect();
        let (words, project) = (&settings.notify_command, event.project.as_ref());
        anyhow::Ok(
            programs::command(words, &environment, project, &sandboxes)?.args(texts).spawn()?,
        )
    };
    let mut child = offload::look_up("notify_command", start).await??;
    let status =
        tokio::time::timeout(PATIENCE, child.wait()).await.context("it has not ended")??;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}

/// The command's text is in the title, since desktops read markup in the message.
fn title_and_message(
    daemon: &Daemon,
    Event { id, name, change, .. }: &Event,
    settings: &Notifications,
) -> Option<[String; 2]> {
    let (command, message) = match change {
        Change::Input { command, state: State::Password, .. } => {
            let attach = daemon.paths.command_line(&["attach", &id.to_string()]);
            (command, format!("Session {name} asks for a password. Answer with: {attach}"))
        }
        Change::Ended { command, status, duration_ms, .. }
            if Duration::from_millis(*duration_ms) >= settings.notify_after.0? =>
        {
            let took = match (duration_ms + 500) / 1000 {
                seconds @ ..60 => format!("{seconds} s"),
                seconds => format!("{} min {} s", seconds / 60, seconds % 60),
            };
            (command, format!("Ended with status {status} after {took}, in session {name}."))
        }
        _ => return None,
    };
    Some([format!("cleat, {name}: {command}"), message])
}
