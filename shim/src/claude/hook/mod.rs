//! Answers Claude Code's hooks.
//!
//! - `rules` applies the person's permission rules to the agent's commands.
//! - `monitor` wakes the model, and `calls` shows the person what the model has run.
//! - `gate` decides what the prompt box may run. Both read a command with `syntax`.
//! - `shell` runs it, and `show` presents the result.
//! - `verbs` are the `cleat ...` prompts, which change the `settings`.

mod calls;
mod gate;
pub mod monitor;
pub mod rules;
mod settings;
mod shell;
mod show;
mod syntax;
pub mod verbs;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use cleat_proto::config::{KnownSettings, Look, Mode, PromptBox};
use cleat_proto::paths::Paths;
use cleat_proto::v2::field;
use cleat_proto::{Request, Role};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Client, project_around};
use crate::mcp::instructions;

/// The time past a command's limit that the recovery ladder may take.
const RECOVERY_TIME: Duration = Duration::from_secs(9);
/// How long the `SessionStart` hook waits for the daemon's list of sessions.
const LISTING_TIME: Duration = Duration::from_secs(3);

/// What Claude Code sends.
#[derive(Deserialize)]
pub struct Event {
    #[serde(default)]
    hook_event_name: Option<String>,
    cwd: Option<PathBuf>,
    #[serde(default)]
    prompt: String,
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    #[serde(default)]
    tool_response: Value,
    permission_mode: Option<String>,
}

/// Whether `word` is in a `list` that spaces part.
fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

impl Event {
    fn client(&self, role: Role, project: Option<&Path>) -> anyhow::Result<Client> {
        if let Some(folder) = &self.cwd {
            std::env::set_current_dir(folder)
                .with_context(|| format!("cannot use {}", folder.display()))?;
        }
        // `cwd` follows each `cd` in Claude Code's shell tool, so the variable names the project.
        let own = std::env::var_os("CLAUDE_PROJECT_DIR")
            .and_then(|folder| Path::new(&folder).canonicalize().ok());
        let own =
            own.filter(|folder| std::env::current_dir().is_ok_and(|cwd| cwd.starts_with(folder)));
        Ok(Client::new(role, project.or(own.as_deref().map(project_around)), None)?)
    }

    /// What to print for Claude Code. With `None`, it goes on as if there were no hook.
    pub async fn answer(&self, project: Option<&Path>) -> Option<Value> {
        match self.hook_event_name.as_deref() {
            Some("SessionStart") => {
                tokio::time::timeout(LISTING_TIME, self.list_sessions(project)).await.ok()?
            }
            Some("PreToolUse") => rules::answer(self, project).await,
            Some("PostToolUse") => {
                let config = KnownSettings::load(&Paths::discover().ok()?.config).config;
                calls::answer(self, show::look(config.prompt_box.style))
            }
            Some("UserPromptSubmit") | None => self.take_prompt(project).await,
            _ => None,
        }
    }

    async fn list_sessions(&self, project: Option<&Path>) -> Option<Value> {
        // As an agent, it is not told of private sessions.
        let client = self.client(Role::Agent, project).ok()?;
        // Protocol 1 is enough, and there is no time for an upgrade.
        let list = client.call_if_running(Request::List { all: false, history: 0 }).await.ok()?;
        let context = format!(
            "cleat's terminals in this project. {} Name one as `session` in cleat's tools.",
            instructions::earlier_sessions(&list.into())?
        );
        let output = json!({"hookEventName": "SessionStart", "additionalContext": context});
        Some(json!({"hookSpecificOutput": output}))
    }

    async fn take_prompt(&self, project: Option<&Path>) -> Option<Value> {
        let prompt = Some(self.prompt.trim())
            .filter(|prompt| !prompt.contains(['\n', '\r', '\u{2028}', '\u{2029}']))?;
        if let Some((verb, rest)) = prompt.strip_prefix("cleat ").and_then(verbs::parse) {
            let done =
                async { verbs::carry_out(&self.client(Role::Person, project)?, verb, rest).await };
            return Some(for_the_person(show::escape_controls(
                &done.await.unwrap_or_else(|error| format!("cleat: {error:#}")),
            )));
        }
        let line = prompt.strip_prefix('>')?;
        let (line, is_for_model) =
            line.strip_prefix('>').map_or((line, false), |line| (line, true));
        let client = self.client(Role::Person, project);
        let config = Paths::discover()
            .map_err(anyhow::Error::from)
            .and_then(|paths| Ok(KnownSettings::load(&paths.config).require("prompt_box")?));
        if !gate::is_command(
            line.trim(),
            config.as_ref().map_or(&[], |config| &config.prompt_box.allow),
        ) {
            return None;
        }
        // From here on, no fault may let the prompt through to the model.
        let attempt = async {
            let (client, mut settings) = (client?, config?.prompt_box);
            if gate::belongs_to(client.project(), &client.paths().config) {
                (settings.trust, settings.allow) = (false, Vec::new());
            }
            let limit = Duration::from_secs(settings.timeout.0.into()).max(Duration::from_secs(11))
                + RECOVERY_TIME;
            let answered =
                tokio::time::timeout(limit, run(&client, line.trim(), is_for_model, &settings))
                    .await;
            answered.unwrap_or_else(|_| {
                Ok(for_the_person("cleat: the shell does not answer. Type `cleat restart`.".into()))
            })
        };
        Some(attempt.await.unwrap_or_else(|error| {
            for_the_person(show::escape_controls(&format!("Not run: {error:#}")))
        }))
    }
}

/// Clears the prompt box and shows `message`, which the model never gets. It does get the prompt
/// and the reason, with its next turn.
fn for_the_person(message: String) -> Value {
    let reason = "cleat has dealt with this, and it is no request to the model.";
    json!({"continue": false, "stopReason": reason, "systemMessage": message})
}

async fn run(
    client: &Client,
    line: &str,
    is_for_model: bool,
    settings: &PromptBox,
) -> anyhow::Result<Value> {
    let execution = shell::run(client, line, settings).await?;
    let (output, rest) = show::excerpt(&execution, settings);
    let mut parts: Vec<_> = Some(output).filter(|output| !output.is_empty()).into_iter().collect();
    if let Some(rest) = rest {
        parts.push(format!(
            "{rest}: {}",
            shell::command_line(client, "log", shell::latest_id(client).await)
        ));
    }
    let is_open = field!(execution.report, Completed) == Some(&false);
    if !is_open && settings.mode == Mode::Stateless {
        shell::close(client).await?;
    }

    let mut remarks: Vec<_> = field!(execution.report, Notices)
        .into_iter()
        .flatten()
        .map(|notice| show::escape_controls(notice))
        .collect();
    if is_open {
        remarks.push(format!(
            "It is still open. Answer it with `{}`, or type `cleat restart`.",
            shell::command_line(client, "attach", None)
        ));
    }
    let look = show::look(settings.style);
    let status = |look| vec![show::status_line(line, &execution, settings, look)];
    if !is_for_model || is_open {
        return Ok(for_the_person([status(look), parts, remarks].concat().join("\n")));
    }
    let context = show::wrap_untrusted(&[status(Look::Plain), parts].concat().join("\n"));
    Ok(json!({
        "systemMessage": ([status(look), remarks].concat().join("\n")),
        "hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": context},
    }))
}
