//! Shows the person what a tool call has run and how that stands. Claude Code itself shows only
//! that cleat was called. The model never gets these lines.

use cleat_proto::config::Look;
use cleat_proto::text::{first_chars, quote};
use serde_json::{Value, json};

use super::show::{escape_controls, with_glyph};
use super::{Event, is_among};
use crate::print::{plain, span};
use crate::schema::json;

/// How much of a command is shown.
const MOST_LINES: usize = 12;
const MOST_CHARS: usize = 1000;

/// The answer to a `PostToolUse` event.
pub fn answer(event: &Event, look: Look) -> Option<Value> {
    let tool = event.tool_name.rsplit("__").next()?;
    let (input, result) = (&event.tool_input, result_in(&event.tool_response)?);
    let is_password = result["state"] == "password";
    let subject = match tool {
        "run_command" => excerpt(input["command"].as_str()?),
        "start_session" => excerpt(&program(input).unwrap_or("a new shell".into())),
        "send_keys" => keys(input),
        // A wait is news only when it brings an end or a password prompt.
        _ if is_among("wait_for interrupt", tool) && result["exit_code"].is_i64()
            || is_password =>
        {
            "the running command".into()
        }
        _ => return None,
    };
    let status = result["exit_code"].as_i64();
    let standing = match (status, result["state"].as_str()) {
        (Some(status), _) => format!("exit {status}"),
        (None, Some("password")) => "asks for a password".into(),
        (None, Some("awaiting-input")) => "waiting for input".into(),
        (None, Some("tui")) => "full screen".into(),
        (None, Some("idle")) => "at the prompt".into(),
        (None, _) => "running".into(),
    };
    let took = result["duration_ms"].as_u64().map(std::time::Duration::from_millis).map(span);
    let session = result["session"].as_str().or(input["session"].as_str());
    let place = session.map(|name| format!("in {}", plain(first_chars(name, 64))));
    let details: Vec<_> =
        [Some(subject), Some(standing), took, place].into_iter().flatten().collect();
    let mut answer = json!({"systemMessage": with_glyph(status.map(|it| it == 0), &details, look)});
    if is_password {
        answer["terminalSequence"] = "\x07".into();
    }
    Some(answer)
}

/// The tool's result, which is JSON in the first block of text.
fn result_in(response: &Value) -> Option<Value> {
    let blocks = if response.is_object() { &response["content"] } else { response };
    serde_json::from_str(blocks.as_str().or(blocks[0]["text"].as_str())?).ok()
}

fn excerpt(text: &str) -> String {
    let text = text.trim();
    let lines: Vec<_> = first_chars(text, MOST_CHARS).split('\n').take(MOST_LINES).collect();
    let start = lines.join("\n");
    escape_controls(&start) + if start.len() < text.len() { " …" } else { "" }
}

fn program(input: &Value) -> Option<String> {
    let arguments = json::texts(input["args"].clone()).unwrap_or_default();
    Some(quote([json::text(input["command"].clone())?].into_iter().chain(arguments)))
}

fn keys(input: &Value) -> String {
    let is_set = |name: &str| json::boolean(&input[name]) == Some(true);
    if let Some(name) = json::text(input["secret"].clone()) {
        return excerpt(&format!("typed the secret {name}"));
    } else if is_set("confirm_password_prompt") {
        return "typed a password".into();
    }
    let text = json::text(input["keys"].clone()).filter(|keys| !keys.is_empty());
    let pressed = json::texts(input["press"].clone()).unwrap_or_default();
    let enter = is_set("enter").then(|| "Enter".to_owned());
    let all: Vec<_> = text.into_iter().chain(pressed).chain(enter).collect();
    excerpt(&format!("typed {}", all.join(" ")))
}
