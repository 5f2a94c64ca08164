//! The plugin's monitor. Each line that it prints starts a turn of an idle model.
//!
//! No line holds a command's output, which could pose as instructions. The monitor never exits by
//! itself, since that starts a turn too, and Claude Code would not start it again.

use std::io;
use std::time::Duration;

use cleat_proto::State;
use cleat_proto::v2::{EventKind, Events, Report, field};
use rustix::process::{Pid, test_kill_process};

use crate::client::Client;
use crate::print;

/// How often the monitor looks for a daemon while none runs.
const DAEMON_INTERVAL: Duration = Duration::from_secs(2);
/// How often it checks that Claude Code is still there.
const AGENT_INTERVAL: Duration = Duration::from_secs(30);

/// Prints the news for the Claude Code in process `agent`, until that has ended.
pub async fn run(client: &Client, agent: Pid) -> io::Result<()> {
    let agent_has_ended = async {
        while test_kill_process(agent).is_ok() {
            tokio::time::sleep(AGENT_INTERVAL).await;
        }
    };
    tokio::select! {
        () = agent_has_ended => Ok(()),
        failed = print_news(client, agent) => failed,
    }
}

async fn print_news(client: &Client, agent: Pid) -> io::Result<()> {
    let call = Events::default().agent(Some(agent.as_raw_pid() as u32));
    loop {
        // A daemon that the person has stopped stays stopped.
        if let Ok(mut events) = client.start_if_running(call.clone()).await {
            while let Ok(Some(event)) = events.next_item().await {
                news(client, &event).map(print::line).transpose()?;
            }
        }
        tokio::time::sleep(DAEMON_INTERVAL).await;
    }
}

fn news(client: &Client, event: &Report) -> Option<String> {
    let session = match *field!(event, Project)? == client.project().to_string_lossy() {
        true => field!(event, Session)?.to_string(),
        false => field!(event, Id)?.to_string(),
    };
    let id = field!(event, CommandId)?;
    if field!(event, Closed).is_some() {
        return Some(format!(
            "cleat: the person has closed or restarted session {session}, which has ended command \
             {id}. read_output with that session and command_id gives its output."
        ));
    }
    let (standing, step) = match (field!(event, Event)?, field!(event, State)) {
        (EventKind::Ended, _) => {
            let status = field!(event, ExitCode).copied().flatten()?;
            (format!("has ended with status {status}"), "the rest of its output")
        }
        (EventKind::Input, Some(State::Password)) => ("asks for a password".into(), "its prompt"),
        (EventKind::Input, Some(state)) => (format!("wants input ({state})"), "its question"),
        _ => return None,
    };
    Some(format!(
        "cleat: command {id} in session {session} {standing}. wait_for with session \"{session}\" \
         gives {step}."
    ))
}
