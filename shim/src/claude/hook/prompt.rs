//! Answers what the person types in the prompt box: `> COMMAND`, `>> COMMAND` and `cleat VERB`.

use std::path::Path;
use std::time::Duration;

use cleat_proto::Role;
use cleat_proto::config::{KnownSettings, Look, Mode, PromptBox};
use cleat_proto::paths::Paths;
use cleat_proto::v2::field;
use serde_json::{Value, json};

use super::{Event, gate, shell, show, verbs};
use crate::client::Client;

/// How long it may take to stop a command that has passed its timeout.
const RECOVERY_TIME: Duration = Duration::from_secs(9);
/// However short the timeout, a new shell gets its time to start, and the command a second.
const SHORTEST_LIMIT: u16 = shell::START_TIME + 1;

impl Event {
    pub(super) async fn take_prompt(&self, project: Option<&Path>) -> Option<Value> {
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
            let seconds = settings.timeout.0.max(SHORTEST_LIMIT);
            let limit = Duration::from_secs(seconds.into()) + RECOVERY_TIME;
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

/// Clears the prompt box and shows `message` to the person alone. With its next turn, the model
/// gets only the prompt and the `stopReason`.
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
