//! `cleatctl claude`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use cleat_proto::SessionName;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{TIMED_OUT, read_input};
use crate::claude::{self, Failure, Options};
use crate::client::Client;
use crate::print;

/// Give the interactive Claude Code a prompt, and print the turn as `claude -p` would
///
/// The status is 0 if the turn succeeded, 124 at the timeout, and otherwise 1.
#[derive(clap::Args)]
pub struct Claude {
    /// The prompt. What is piped in follows it
    prompt: Option<String>,
    /// Changes nothing, so that this can stand in for `claude -p`
    #[arg(short, long)]
    print: bool,
    /// What to print
    #[arg(long, value_name = "FORMAT", default_value = "stream-json")]
    output_format: OutputFormat,
    /// Changes nothing, since `claude -p` needs it for stream-json
    #[arg(long)]
    verbose: bool,
    /// Keep Claude Code open in this session, for the next prompt
    #[arg(short, long, value_name = "NAME")]
    session: Option<SessionName>,
    /// Go on with this conversation
    #[arg(short, long, value_name = "ID")]
    resume: Option<String>,
    /// The id for a new conversation
    #[arg(long, value_name = "UUID")]
    session_id: Option<String>,
    /// Stop the turn after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Where Claude Code runs
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Run this skill, with the prompt as its arguments
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// Give Claude Code only this server from .mcp.json. It can be repeated
    #[arg(long, value_name = "NAME")]
    mcp_server: Vec<String>,
    /// More arguments for claude
    #[arg(last = true)]
    arguments: Vec<String>,
    /// Be one of the driver's hooks, and append its input to this file
    #[arg(long, hide = true)]
    record: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Passed on to claude")]
    own: ClaudeFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    /// The model's last text
    Text,
    /// The `result` line alone
    Json,
    /// A line of JSON for each message
    StreamJson,
}

impl OutputFormat {
    fn print(self, event: &Value) -> io::Result<()> {
        match self {
            Self::StreamJson => print::line(event),
            _ if event["type"] != "result" => Ok(()),
            Self::Json => print::line(event),
            // A failure is told on stderr.
            Self::Text if event["is_error"] == true => Ok(()),
            Self::Text => print::line(event["result"].as_str().unwrap_or_default()),
        }
    }
}

/// The common flags of `claude -p`, with their spelling there.
#[derive(clap::Args)]
struct ClaudeFlags {
    /// The model
    #[arg(long)]
    model: Option<String>,
    /// Go on with the latest conversation in the directory
    #[arg(short, long, conflicts_with = "resume")]
    r#continue: bool,
    /// Tools to allow. As with claude, every word up to the next flag is one
    #[arg(long = "allowedTools", alias = "allowed-tools", value_name = "TOOL", num_args = 1..)]
    allowed_tools: Vec<String>,
    /// Tools to deny
    #[arg(long = "disallowedTools", alias = "disallowed-tools")]
    #[arg(value_name = "TOOL", num_args = 1..)]
    disallowed_tools: Vec<String>,
    /// The permission mode
    #[arg(long, value_name = "MODE")]
    permission_mode: Option<String>,
    /// Text to add to the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,
    /// Text to replace the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system_prompt: Option<String>,
    /// A settings file, or JSON
    #[arg(long, value_name = "FILE")]
    settings: Option<String>,
    /// More directories that tools may use
    #[arg(long, value_name = "DIR", num_args = 1..)]
    add_dir: Vec<String>,
}

impl ClaudeFlags {
    /// Each value is joined to its flag, so that claude takes none for a flag or for the prompt.
    fn words(self) -> impl Iterator<Item = String> {
        let values = [
            ("model", Vec::from_iter(self.model)),
            ("allowedTools", self.allowed_tools),
            ("disallowedTools", self.disallowed_tools),
            ("permission-mode", Vec::from_iter(self.permission_mode)),
            ("append-system-prompt", Vec::from_iter(self.append_system_prompt)),
            ("system-prompt", Vec::from_iter(self.system_prompt)),
            ("settings", Vec::from_iter(self.settings)),
            ("add-dir", self.add_dir),
        ];
        let flags = values.into_iter().flat_map(|(name, values)| {
            values.into_iter().map(move |value| format!("--{name}={value}"))
        });
        flags.chain(self.r#continue.then(|| "--continue".into()))
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("must be a number of seconds above 0")
}

impl Claude {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        if let Some(file) = self.record {
            return Ok(claude::record_event(&file).map(|()| ExitCode::SUCCESS)?);
        }
        let Self {
            prompt,
            session,
            resume,
            session_id,
            timeout,
            cwd,
            skill,
            mcp_server,
            own,
            arguments,
            output_format,
            ..
        } = self;
        // As with `claude -p`, what is piped in follows the prompt. A caller may leave stdin open
        // and never write, so with a prompt at hand the wait for it is short.
        let patience = prompt.is_some().then_some(Timespec { tv_sec: 3, tv_nsec: 0 });
        let stdin = io::stdin();
        let has_input = !stdin.is_terminal()
            && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], patience.as_ref()) != Ok(0);
        let piped = if has_input { read_input()? } else { String::new() };
        let parts: Vec<_> = prompt
            .as_deref()
            .into_iter()
            .chain([piped.trim_end()])
            .filter(|part| !part.is_empty())
            .collect();
        ensure!(
            !parts.is_empty() || skill.is_some(),
            "give a prompt, on stdin or as an argument before any list of tools or directories"
        );
        let prompt = parts.join("\n");
        let stop = CancellationToken::new();
        let options = Options {
            session,
            resume,
            session_id,
            cwd,
            mcp_servers: mcp_server,
            arguments: own.words().chain(arguments).collect(),
            timeout,
            stop: stop.clone(),
        };
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut signal, stop) = (signal(kind)?, stop.clone());
            tokio::spawn(async move { signal.recv().await.map(|()| stop.cancel()) });
        }
        // If stdout has closed, the turn is stopped.
        let emit = |event: Value| output_format.print(&event).unwrap_or_else(|_| stop.cancel());
        let outcome = match skill {
            Some(name) => claude::send_skill_stream(client, &name, &prompt, &options, emit).await,
            None => claude::query_stream(client, &prompt, &options, emit).await,
        };
        let outcome = outcome.inspect_err(|error| {
            let result = format!("{error:#}");
            let _ = output_format.print(&json!({
                "type": "result",
                "subtype": "error_during_execution",
                "is_error": true,
                "result": result,
            }));
        })?;
        Ok(match outcome.failure {
            None => ExitCode::SUCCESS,
            Some(failure) => {
                print::note(&outcome.text);
                ExitCode::from(if failure == Failure::Timeout { TIMED_OUT } else { 1 })
            }
        })
    }
}
