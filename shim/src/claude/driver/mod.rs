//! Drives the interactive Claude Code in a session.
//!
//! - `launch` starts it. Its `arguments` add hooks, which append its `events` to a file.
//! - `turn` gives it a prompt, and follows the `transcript` until those events end the turn.
//! - `screen` is only asked whether typing is safe, and whether anything is still happening.

mod arguments;
mod events;
mod launch;
mod screen;
mod transcript;
mod turn;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use cleat_proto::{MAX_INPUT, SessionName};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use self::events::record as record_event;
use self::launch::Instance;
use super::hook::verbs;
use crate::client::Client;

/// How Claude Code is started, and how long a turn may take.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The session in which it stays open between prompts. Without one it ends with the turn.
    pub session: Option<SessionName>,
    /// The conversation to go on with.
    pub resume: Option<String>,
    /// The UUID for a new conversation.
    pub session_id: Option<String>,
    /// Its working directory.
    pub cwd: Option<PathBuf>,
    /// The only MCP servers that it gets, by their names in `.mcp.json`.
    pub mcp_servers: Vec<String>,
    /// More arguments for `claude`.
    pub arguments: Vec<String>,
    /// The longest that the turn may take.
    pub timeout: Option<Duration>,
    /// Cancelling it interrupts the turn.
    pub stop: CancellationToken,
}

/// Why a turn did not succeed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// The API gave an error.
    Api,
    /// A person stopped the turn, or Claude Code did not take the prompt.
    Interrupted,
    /// Claude Code asked something, and nobody answered.
    Dialog,
    /// [`Options::timeout`] passed.
    Timeout,
    /// Claude Code ended.
    Exited,
}

/// How a turn ended.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// The model's last text, or what went wrong.
    pub text: String,
    /// Set unless the turn succeeded.
    pub failure: Option<Failure>,
    /// The conversation, for [`Options::resume`].
    pub session_id: Option<String>,
}

/// Gives Claude Code a prompt, and waits for the turn's end.
///
/// An error means that the turn could not be started. Dropping the future leaves it running.
pub async fn query(client: &Client, prompt: &str, options: &Options) -> anyhow::Result<Outcome> {
    query_stream(client, prompt, options, drop).await
}

/// As [`query`], and passes `emit` each event of `claude -p --output-format stream-json` as it
/// comes: `system`, then `assistant` and `user`, and last `result`.
pub async fn query_stream(
    client: &Client,
    prompt: &str,
    options: &Options,
    emit: impl FnMut(Value),
) -> anyhow::Result<Outcome> {
    let is_unseen = |c: char| {
        c.is_whitespace()
            || matches!(c, '\u{feff}' | '\u{ad}')
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}')
    };
    let seen = prompt.trim_matches(is_unseen);
    ensure!(!seen.is_empty(), "the prompt is empty");
    // Claude Code or cleat's own hook would run these, `!` and `>` without asking for any
    // permission.
    let is_command = seen.starts_with(['/', '>'])
        || matches!(seen, "exit" | "quit" | ":q" | ":q!" | ":wq" | ":wq!")
        || seen.strip_prefix("cleat ").and_then(verbs::parse).is_some();
    let text = match seen {
        _ if seen.starts_with('!') => format!(" {seen}"),
        _ if is_command => format!("\\{seen}"),
        _ => prompt.into(),
    };
    submit(client, &text, options, emit).await
}

/// As [`query`], for the skill `name` with its `arguments`.
pub async fn send_skill(
    client: &Client,
    name: &str,
    arguments: &str,
    options: &Options,
) -> anyhow::Result<Outcome> {
    send_skill_stream(client, name, arguments, options, drop).await
}

/// As [`query_stream`], for the skill `name` with its `arguments`.
pub async fn send_skill_stream(
    client: &Client,
    name: &str,
    arguments: &str,
    options: &Options,
    emit: impl FnMut(Value),
) -> anyhow::Result<Outcome> {
    let name = name.trim_start_matches('/');
    let is_name =
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c));
    ensure!(is_name, "{name:?} is not a skill's name");
    submit(client, &format!("/{name} {arguments}"), options, emit).await
}

async fn submit(
    client: &Client,
    text: &str,
    options: &Options,
    emit: impl FnMut(Value),
) -> anyhow::Result<Outcome> {
    ensure!(
        !text.contains(|c: char| c.is_control() && !"\n\r\t".contains(c)),
        "the prompt holds a control character, which Claude Code would take for a key"
    );
    // It is pasted with a space after it.
    ensure!(text.len() < MAX_INPUT, "the prompt must be shorter than {} MiB", MAX_INPUT >> 20);
    let instance = Instance::open(client, options, text).await?;
    let outcome = turn::run(&instance, text, options, emit).await;
    // A Claude Code that is stuck at its first dialog is closed too, or it would run the prompt
    // later, when someone answers.
    if options.session.is_none() || !instance.has_started() {
        instance.close().await;
    }
    outcome
}
