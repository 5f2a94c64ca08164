//! Runs a command in the prompt box's own session.

use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use cleat_proto::config::{Mode, PromptBox};
use cleat_proto::v2::{Close, Describe, Field, History, Interrupt, Report, Run, Start, field};
use cleat_proto::{MaxChars, Refusal, SessionName, State, Target, Timeout};

use super::gate;
use super::syntax::Dialect;
use crate::client::{Client, Error};
use crate::print;

/// The most of a command's output that is looked at for its first lines.
const MOST_CHARS: i64 = 2_000_000;
/// The seconds that a new shell gets to show its prompt.
pub const START_TIME: u16 = 10;

/// A command's result.
pub struct Execution {
    pub report: Report,
    pub output: String,
    /// Whether it was interrupted at the timeout.
    pub is_stopped: bool,
    pub took: Duration,
}

fn target() -> Target {
    Target::Name(SessionName::prompt_box())
}

/// The call that describes the session.
pub fn describe() -> Describe {
    Describe::default().session(target())
}

/// The command `cleatctl VERB` for the session, in a form that works from any directory.
pub fn command_line(client: &Client, verb: &str, command_id: Option<u64>) -> String {
    let (name, project) = (SessionName::prompt_box(), client.project().to_string_lossy());
    let id = command_id.map(|id| id.to_string());
    let words =
        [verb, name.as_str()].into_iter().chain(id.as_deref()).chain(["--project", &project]);
    client.paths().command_line(&words.collect::<Vec<_>>())
}

/// Closes the session, if there is one.
pub async fn close(client: &Client) -> Result<(), Error> {
    match client.invoke(Close::default().session(target())).await {
        Ok(_) | Err(Error::Refused(Refusal::NoSession(_))) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Starts the session in `directory`, or else in this process's.
pub async fn start(client: &Client, directory: Option<&String>) -> Result<Report, Error> {
    let directory =
        directory.filter(|folder| std::path::Path::new(folder).is_dir()).map(Into::into);
    let start = Start::default().session(target()).cwd(directory);
    client.invoke(start.timeout(Timeout::seconds(START_TIME))).await
}

/// Starts or replaces the session as `mode` requires, and returns its shell's dialect.
async fn prepare(client: &Client, mode: Mode) -> anyhow::Result<Dialect> {
    let describe = || client.invoke(describe());
    match describe().await {
        Ok(old) if field!(old, Command).is_some() || mode == Mode::Shell => {}
        Ok(old) => {
            close(client).await?;
            start(client, field!(old, Cwd).filter(|_| mode == Mode::Cwd)).await?;
        }
        Err(Error::Refused(Refusal::NoSession(_))) => {
            // Another prompt box may have just started it.
            if let Err(error) = start(client, None).await
                && describe().await.is_err()
            {
                return Err(error.into());
            }
        }
        Err(error) => return Err(error.into()),
    }
    let session = describe().await?;
    let advice = format!(
        "Answer it with `{}`, or type `cleat restart`.",
        command_line(client, "attach", None)
    );
    match (field!(session, Command), field!(session, State)) {
        (Some(command), _) => bail!("`{command}` is still open. {advice}"),
        (None, Some(State::Idle | State::Running)) => {}
        (None, _) => {
            bail!("the shell's start-up files want input, or have started another shell. {advice}")
        }
    }
    match field!(session, Shell).map(String::as_str) {
        Some("bash") => Ok(Dialect::Bash),
        Some("zsh") => Ok(Dialect::Zsh),
        Some("fish") => Ok(Dialect::Fish),
        _ => bail!("the session has no shell. Type `cleat restart`."),
    }
}

/// Runs `line` if the gate admits it, and interrupts it at the timeout.
pub async fn run(client: &Client, line: &str, settings: &PromptBox) -> anyhow::Result<Execution> {
    let called = Instant::now();
    let dialect = prepare(client, settings.mode).await?;
    let text = match settings.trust {
        true => line.into(),
        false => gate::admit(line, dialect, &settings.allow, client.project())
            .map_err(anyhow::Error::msg)?,
    };
    let command = text.try_into().map_err(|invalid| anyhow!("the command {invalid}"))?;
    // A slow start counts against the limit, so that the hook itself never runs out of time.
    let limit = settings.timeout.0.saturating_sub(called.elapsed().as_secs() as u16);
    let began = Instant::now();
    let max_chars = MaxChars::try_from(MOST_CHARS).unwrap_or_default();
    let run = Run::default().session(target()).command(command).max_chars(max_chars);
    let mut report = client.invoke(run.timeout(Timeout::seconds(limit.max(1)))).await?;
    let output = print::cell(field!(report, Screen).or(field!(report, Stdout)));
    let is_stopped =
        field!(report, State) == Some(&State::Running) && field!(report, Completed) == Some(&false);
    if is_stopped {
        // The status comes from the interruption, but the count of lines must go with `output`.
        let total_lines =
            report.0.into_iter().filter(|field| matches!(field, Field::TotalLines(_)));
        report = client.invoke(Interrupt::default().session(target()).force(true)).await?;
        report.0.splice(..0, total_lines);
    }
    Ok(Execution { report, output, is_stopped, took: began.elapsed() })
}

/// The number of the session's latest command.
pub async fn latest_id(client: &Client) -> Option<u64> {
    let history = client.invoke(History::default().session(target()).last(1)).await.ok()?;
    field!(field!(history, History)?.last()?, CommandId).copied()
}
