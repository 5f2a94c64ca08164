//! Applies the person's `Bash(...)` rules to cleat's tools, as a PreToolUse hook.
//!
//! - `sources` reads the rules from Claude Code's files and `command_line`, and `rule` matches one.
//! - `broad` finds every command that a text may run, for deny and ask rules.
//! - `narrow` decides whether all of a text is allowed. Where it is unsure, there is no decision.
//! - `files` and `wrappers` know which words of a command name files, and other commands.

mod broad;
mod command_line;
mod files;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod narrow;
mod rule;
pub mod sources;
mod wrappers;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use cleat_proto::text::{first_chars, quote};
use cleat_proto::v2::{Locate, Report, field};
use cleat_proto::{Role, Target};
use serde_json::{Value, json};

use self::rule::Rule;
use self::sources::Settings;
use super::Event;
use super::syntax::Dialect;
use crate::environment;
use crate::schema::json;

/// What the tools' names start with, from the plugin and after `claude mcp add`.
const PREFIXES: [&str; 2] = ["mcp__plugin_cleat_cleat__", "mcp__cleat__"];
const READING_TOOLS: [&str; 4] = ["list_sessions", "read_output", "read_screen", "wait_for"];

/// A hook that runs out of time lets the tool run, so it waits no longer than this for the daemon.
const DAEMON_TIME: Duration = Duration::from_secs(3);

/// The hook's answer, or `None` to leave it to the tool's own permission.
pub async fn answer(event: &Event, project: Option<&Path>) -> Option<Value> {
    let tool = PREFIXES.iter().find_map(|prefix| event.tool_name.strip_prefix(prefix))?;
    decide(tool, event, project).await.unwrap_or_else(|error| Some(failure(&error)))
}

/// The answer when the rules cannot be applied.
pub fn failure(error: &anyhow::Error) -> Value {
    decision("deny", &format!("cleat cannot apply the permission rules: {error:#}"))
}

fn decision(verdict: &str, reason: &str) -> Value {
    json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": verdict,
        "permissionDecisionReason": reason,
    }})
}

async fn decide(
    tool: &str,
    event: &Event,
    project: Option<&Path>,
) -> anyhow::Result<Option<Value>> {
    if READING_TOOLS.contains(&tool) {
        return Ok(Some(decision("allow", "It only reads a terminal.")));
    }
    let arguments = &event.tool_input;
    ensure!(arguments.is_object(), "`tool_input` is not an object");
    let Some(text) = shell_text(tool, arguments)? else { return Ok(None) };
    let folder = std::env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from).or(event.cwd.clone());
    let folder = folder.context("Claude Code has named no directory")?;
    let folder = folder.canonicalize().unwrap_or(folder);
    let claude = environment::claude_pid();
    let settings = Settings::load(&folder, claude);

    let may_allow = tool == "run_command"
        && settings.can_allow()
        && ["secrets", "from"].iter().all(|name| is_empty(&arguments[name]))
        && event.permission_mode.as_deref() != Some("plan");
    let places = match may_allow || settings.limits().any(Rule::is_for_files) {
        true => locate(event, project, claude).await,
        false => None,
    };
    let directories = places.iter().flatten().filter_map(|place| field!(place, Cwd));
    let mut directories: Vec<_> = directories.map(PathBuf::from).collect();
    directories.push(folder.join(json::text(arguments["cwd"].clone()).unwrap_or_default()));

    let found = broad::Findings::of(&text, directories);
    for (verdict, rules) in [("deny", &settings.deny), ("ask", &settings.ask)] {
        if let Some((rule, what)) = rules.iter().find_map(|it| Some((it, found.matching(it)?))) {
            let reason = format!("The {verdict} rule {rule} matches `{}`.", first_chars(what, 200));
            return Ok(Some(decision(verdict, &reason)));
        }
    }
    if let Some(fault) = &settings.fault {
        return Ok(Some(decision("ask", &format!("cleat cannot tell the rules: {fault}"))));
    }
    // In a busy session the text waits for a command that may yet leave the project or open a
    // shell. A fork starts at once.
    let is_fork = json::boolean(&arguments["fork"]) == Some(true);
    let is_allowed_at = |place: &Report| {
        (is_fork || field!(place, Command).is_none())
            && is_allowed_in(place, &text, &settings, &folder) == Some(true)
    };
    let is_allowed =
        places.is_some_and(|it| may_allow && !it.is_empty() && it.iter().all(is_allowed_at));
    Ok(is_allowed.then(|| decision("allow", "The Bash rules allow every part of it.")))
}

/// Whether `text` is allowed in the session that `place` describes.
fn is_allowed_in(place: &Report, text: &str, settings: &Settings, folder: &Path) -> Option<bool> {
    let directory = Path::new(field!(place, Cwd)?).canonicalize().ok()?;
    // A fork, and text that fish cannot parse, run in bash.
    let dialects: &[_] = match field!(place, Shell).map(String::as_str) {
        Some("bash") => &[Dialect::Bash],
        Some("zsh") => &[Dialect::Bash, Dialect::Zsh],
        _ => &[Dialect::Bash, Dialect::Zsh, Dialect::Fish],
    };
    let judge = narrow::Judge { settings, folder, directory: &directory };
    Some(
        Path::new(field!(place, Project)?) == crate::client::project_around(folder)
            && directory.starts_with(folder)
            && field!(place, Inside).is_none()
            && (!settings.wants_sandbox || field!(place, Sandbox).is_some_and(|it| it != "off"))
            && dialects.iter().all(|&dialect| judge.allows(text, dialect)),
    )
}

/// The sessions that the call may run in, if the daemon says.
async fn locate(event: &Event, project: Option<&Path>, claude: Option<u32>) -> Option<Vec<Report>> {
    let session = match &event.tool_input["session"] {
        Value::Null => Target::Default,
        name => json::text(name.clone())?.parse().ok()?,
    };
    let call = Locate::default().session(session).agent(claude);
    let client = event.client(Role::Agent, project).ok()?;
    let report = tokio::time::timeout(DAEMON_TIME, client.invoke(call)).await.ok()?.ok()?;
    field!(report, Sessions).cloned()
}

/// The shell text that a call amounts to, or `None` if the tool runs no command. An argument of the
/// wrong type counts as absent, since the server refuses such a call.
fn shell_text(tool: &str, arguments: &Value) -> anyhow::Result<Option<String>> {
    let text = |name: &str| json::text(arguments[name].clone());
    let texts = |name: &str| json::texts(arguments[name].clone()).unwrap_or_default();
    Ok(Some(match tool {
        "run_command" => arguments["command"].as_str().context("`command` is not a string")?.into(),
        "start_session" => {
            let program = quote(text("command").into_iter().chain(texts("args")));
            // A shell runs what is in a variable such as PROMPT_COMMAND.
            let variables = json::pairs(arguments["env"].clone()).unwrap_or_default();
            let hooks = variables.into_iter().filter(|(name, _)| name.ends_with("COMMAND"));
            hooks.fold(program, |all, (_, value)| format!("{all}\n{value}"))
        }
        "send_keys" => {
            let pressed = texts("press").into_iter().map(|key| match key.to_lowercase().as_str() {
                "space" => " ".into(),
                _ if key.chars().count() == 1 => key,
                _ => "\n".into(),
            });
            // Enter, Ctrl-U and their like start a new command.
            let typed: String = text("keys").into_iter().chain(pressed).collect();
            typed.replace(|c: char| c.is_control() && c != '\t', "\n")
        }
        _ => return Ok(None),
    }))
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}
