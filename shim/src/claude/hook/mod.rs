//! Answers Claude Code's hooks.
//!
//! - `rules` applies the person's permission rules to the agent's commands.
//! - `monitor` wakes the model, and `calls` shows the person what the model has run.
//! - `prompt` takes a command from the prompt box. `gate` decides whether the command may run,
//!   `shell` runs it, and `show` presents the result.
//! - `verbs` are the `cleat ...` prompts, which change the `settings`.
//! - `syntax` parses shell text, for `rules` and `gate`.

mod calls;
mod gate;
pub mod monitor;
mod prompt;
pub mod rules;
mod settings;
mod shell;
mod show;
mod syntax;
pub mod verbs;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use cleat_proto::config::KnownSettings;
use cleat_proto::paths::Paths;
use cleat_proto::{Request, Role};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Client, project_around};
use crate::mcp::instructions;

/// How long the `SessionStart` hook waits for the daemon's list of sessions.
const LISTING_TIME: Duration = Duration::from_secs(3);

/// What Claude Code sends.
#[derive(Deserialize)]
pub struct Event {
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

/// Whether `word` is in the space-separated `list`.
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
        // The list is for the model, and an agent's role keeps private sessions out of it.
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
}
