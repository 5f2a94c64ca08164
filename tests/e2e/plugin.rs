//! The plugin's launcher and its session-start hook. `scripts/test-claude` has the real client use
//! them.

use serde_json::{Value, json};

use crate::support::*;

fn hook(user: &User, event: &str, prompt: &str) -> Value {
    let mut run = user.command(concat!(env!("CARGO_MANIFEST_DIR"), "/shim/plugin/run"));
    user.hook(
        run.args([user.environment.get("PROGRAM").map_or("cleatctl", String::as_str), "hook"]),
        event,
        prompt,
    )
}

#[test]
fn a_new_conversation_is_told_which_shells_run() {
    let user = User::new();
    assert_eq!(hook(&user, "SessionStart", ""), Value::Null);
    assert_eq!(user.ctl(&["status"]).status.code(), Some(3), "it starts no daemon");
    user.agent().run_with("sleep 90", json!({"session": "web", "timeout": 0.01}));
    hook(&user, "UserPromptSubmit", "> pwd");
    let told =
        hook(&user, "SessionStart", "")["hookSpecificOutput"]["additionalContext"].to_string();
    assert!(
        told.contains("web in") && told.contains("`sleep 90`") && !told.contains("prompt-box"),
        "{told}"
    );
}

#[test]
fn the_person_is_shown_each_command_and_a_password_prompt_rings() {
    let mut user = User::new();
    user.environment.insert("NO_COLOR".into(), "1".into());
    let agent = user.agent();
    let shown = |tool: &str, input: Value| {
        let text = agent.call(tool, input.clone()).to_string();
        let event = json!({
            "hook_event_name": "PostToolUse",
            "cwd": user.project,
            "tool_name": format!("mcp__plugin_cleat_cleat__{tool}"),
            "tool_input": input,
            "tool_response": [{"type": "text", "text": text}],
        });
        user.hook_event(user.command("cleatctl").arg("hook"), &event)
    };
    agent.out("true");
    let failed = shown("run_command", json!({"command": "false '\x1b[2J'"}));
    let line = failed["systemMessage"].as_str().unwrap();
    assert!(line.contains("false") && line.contains("exit 1") && !line.contains('\x1b'), "{line}");
    assert!(failed["terminalSequence"].is_null());

    assert_eq!(shown("run_command", json!({"command": "read -rs x"}))["terminalSequence"], "\x07");
    let keys = json!({"keys": "made-up", "enter": true, "confirm_password_prompt": true});
    assert!(!shown("send_keys", keys).to_string().contains("made-up"));
    assert_eq!(shown("read_screen", json!({})), Value::Null);
}

#[test]
fn typed_keys_are_shown_as_the_tool_reads_them_and_a_password_never_is() {
    let mut user = User::new();
    user.environment.insert("NO_COLOR".into(), "1".into());
    let shown = |input: Value| {
        let event = json!({
            "hook_event_name": "PostToolUse",
            "tool_name": "mcp__cleat__send_keys",
            "tool_input": input,
            "tool_response": [{"type": "text", "text": r#"{"state": "running"}"#}],
        });
        user.hook_event(user.command("cleatctl").arg("hook"), &event)["systemMessage"].clone()
    };
    let password = json!({"keys": "made-up", "confirm_password_prompt": "true"});
    assert_eq!(shown(password), "typed a password, running");
    let keys = json!({"keys": 5, "press": r#"["Tab"]"#, "enter": "true"});
    assert_eq!(shown(keys), "typed 5 Tab Enter, running");
}

#[test]
fn missing_programs_are_mentioned_once_and_block_no_prompt() {
    let mut user = User::new();
    user.environment.insert("PROGRAM".into(), "cleatctl-that-is-not-installed".into());
    let first = hook(&user, "SessionStart", "");
    assert_mentions(&first["systemMessage"], "cleatctl setup");
    assert_eq!(first.as_object().unwrap().len(), 1);
    assert_eq!(hook(&user, "UserPromptSubmit", "> ls"), Value::Null);
}

#[test]
fn the_plugin_has_cleats_version() {
    let manifest: Value =
        serde_json::from_str(include_str!("../../shim/plugin/.claude-plugin/plugin.json")).unwrap();
    assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_verb_keeps_a_configs_comments_on_top_and_refuses_what_is_not_a_table() {
    let user = User::new();
    user.config("# mine\n");
    user.ctl_text(&["hook", "lines", "5"]);
    let config = std::fs::read_to_string(user.state.join("config.toml")).unwrap();
    assert!(config.starts_with("# mine\n") && config.ends_with("lines = 5\n"), "{config}");

    user.config("prompt_box = []");
    let refused = user.ctl(&["hook", "lines", "5"]);
    assert_eq!(refused.status.code(), Some(1), "{refused:?}");
    assert_mentions(String::from_utf8_lossy(&refused.stderr), "prompt_box");
}
