//! The released tools, flags and result keys are all still there.
//!
//! Each part of the interface is described as a set of lines, such as
//! `run_command.timeout: number`. `tests/fixtures/interface-1` holds the release's lines, and this
//! build's must include them all. So these tests need no released programs, except the one that
//! checks the fixtures.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::with_release;
use crate::support::*;

type Lines = BTreeSet<String>;

fn fixture_path(part: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/interface-1/{part}.txt"))
}

fn fixture(part: &str) -> Lines {
    fs::read_to_string(fixture_path(part)).unwrap().lines().map(String::from).collect()
}

#[track_caller]
fn assert_nothing_gone(part: &str, now: &Lines) {
    let released = fixture(part);
    let gone: Vec<_> = released.difference(now).collect();
    assert!(!released.is_empty() && gone.is_empty(), "gone or changed: {gone:#?}");
}

#[test]
fn tools_keep_their_arguments() {
    assert_nothing_gone("tools", &tools(&User::new()));
}

#[test]
fn programs_keep_their_flags() {
    let user = User::new();
    assert_nothing_gone("flags", &flags(&user));
    // No help lists this one. The hooks of a Claude Code that the release left open still use it.
    user.ctl_text(&["claude", "--record", "events", "--help"]);
}

#[test]
fn results_keep_their_keys() {
    assert_nothing_gone("results", &results(&User::new()));
}

/// It also records them: a fixture that differs or is missing is written to `target/tmp`.
#[test]
#[ignore = "needs the released programs"]
fn the_fixtures_describe_the_release() {
    let parts = with_release(&mut User::new(), |user| {
        [("tools", tools(user)), ("flags", flags(user)), ("results", results(user))]
    });
    let mut differing = Vec::new();
    for (part, lines) in parts {
        let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
        if fs::read_to_string(fixture_path(part)).ok().as_ref() != Some(&text) {
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{part}.txt"));
            fs::write(&path, text).unwrap();
            differing.push(path);
        }
    }
    assert!(differing.is_empty(), "the release gives {differing:?}");
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Each tool's arguments, with their types, choices and defaults, and which are required.
fn tools(user: &User) -> Lines {
    let mut lines = Lines::new();
    for tool in items(&user.agent().request("tools/list", json!({}))["tools"]) {
        let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
        let required: BTreeSet<_> = items(&schema["required"]).map(Value::as_str).collect();
        lines.insert(format!("{name} requires {:?}", Vec::from_iter(required.iter().flatten())));
        for (argument, schema) in entries(&schema["properties"]) {
            describe_schema(&format!("{name}.{argument}"), schema, &mut lines);
        }
    }
    lines
}

fn describe_schema(place: &str, schema: &Value, lines: &mut Lines) {
    lines.insert(format!("{place}: {}", schema["type"].as_str().unwrap_or("any")));
    lines.extend(items(&schema["enum"]).map(|choice| format!("{place} can be {choice}")));
    lines.extend(schema.get("default").map(|value| format!("{place} defaults to {value}")));
    for inner in ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key)) {
        describe_schema(&format!("{place}[]"), inner, lines);
    }
}

/// The subcommands, operands, flags and choices in the programs' help.
fn flags(user: &User) -> Lines {
    let mut lines = Lines::new();
    for program in ["cleatctl", "cleat-mcp", "cleatd"] {
        describe_help(user, &[program], &mut lines);
    }
    lines
}

fn describe_help(user: &User, words: &[&str], lines: &mut Lines) {
    let command = words.join(" ");
    // The short help gives each entry on one line, unless it is long.
    let output = user.command(words[0]).args(&words[1..]).arg("-h").output().unwrap();
    let help = String::from_utf8(output.stdout).unwrap();
    let (mut section, mut subject) = ("", String::new());
    let (mut operands, mut required) = (0, 0);
    for line in help.lines().filter(|line| !line.is_empty()) {
        // An entry's name ends at the gap before its description.
        let name = line.trim_start().split("  ").next().unwrap();
        match section {
            _ if !line.starts_with(' ') => section = line,
            "Commands:" if name != "help" => describe_help(user, &[words, &[name]].concat(), lines),
            "Arguments:" if name.starts_with(['<', '[']) => {
                operands += 1;
                required += usize::from(name.starts_with('<'));
                let repeats = if name.ends_with("...") { "..." } else { "" };
                subject = format!("{command} OPERAND{operands}{repeats}");
                lines.insert(subject.clone());
            }
            _ if name.starts_with('-') => {
                let value = if name.contains('<') { " VALUE" } else { "" };
                for flag in name.split([',', ' ']).filter(|word| word.starts_with('-')) {
                    subject = format!("{command} {flag}{value}");
                    lines.insert(subject.clone());
                }
            }
            _ => {}
        }
        if let Some((_, rest)) = line.split_once("[possible values: ") {
            let choices = rest.split(']').next().unwrap().split(", ");
            lines.extend(choices.map(|choice| format!("{subject} can be {choice}")));
        }
    }
    assert!(output.status.success(), "{command} -h failed");
    lines.insert(format!("{command} requires {required} operands"));
}

/// The keys and types in the results of calls and commands that between them give most fields.
fn results(user: &User) -> Lines {
    user.config(r#"open_command = ["true"]"#);
    let (agent, mut lines) = (user.agent(), Lines::new());
    agent.out("true");
    let menu = r"printf '\033[?1049h\033[7mchosen\033[0m'; read line; printf '\033[?1049l'";
    let noisy = r"seq 5000; printf '\033]133;D;0\007'; false";
    let calls = [
        ("moved", "run_command", json!({"command": "mkdir a; cd a; false | true", "exact": true})),
        ("cut", "run_command", json!({"command": noisy, "max_chars": 300})),
        ("stored", "read_output", json!({"grep": "^7$"})),
        ("on", "watch_files", json!({"path": "."})),
        ("watched", "run_command", json!({"command": "touch file"})),
        ("off", "watch_files", json!({"path": ""})),
        ("menu", "run_command", json!({"command": menu})),
        ("menu", "send_keys", json!({"pattern": "chosen"})),
        ("menu", "read_screen", json!({})),
        ("menu", "list_sessions", json!({"history": 2})),
        ("menu", "wait_for", json!({})),
        ("menu", "interrupt", json!({"force": true})),
        ("shell", "resize", json!({"cols": 100, "rows": 30})),
        ("cat", "start_session", json!({"session": "cat", "command": "cat"})),
        ("cat", "send_keys", json!({"session": "cat", "keys": "a", "view": "output"})),
        ("cat", "restart_session", json!({"session": "cat"})),
        ("cat", "show_session", json!({"session": "cat"})),
        ("cat", "close_session", json!({"session": "cat"})),
    ];
    for (label, tool, arguments) in calls {
        describe_result(&format!("{tool}({label})"), &agent.call(tool, arguments), &mut lines);
    }
    agent.out("echo last");
    let commands = [
        "status",
        "config",
        "list",
        "history main",
        "log main",
        "screen main",
        "wait main",
        "start program cat",
        "send program text",
        "open program",
        "restart program",
        "interrupt program",
        "kill program",
    ];
    for command in commands {
        let words: Vec<_> = command.split(' ').collect();
        let output = user.ctl(&[&words[..1], &["--json"], &words[1..]].concat());
        let result = serde_json::from_slice(&output.stdout);
        let result = result.unwrap_or_else(|_| panic!("{command} gave {output:?}"));
        describe_result(&format!("cleatctl {}", words[0]), &result, &mut lines);
    }
    lines
}

fn describe_result(place: &str, value: &Value, lines: &mut Lines) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    lines.insert(format!("{place}: {kind}"));
    items(value).for_each(|item| describe_result(&format!("{place}[]"), item, lines));
    for (key, value) in entries(value) {
        // Whether a result has these depends on how long the call took. A history always has them.
        let is_timing = key == "notices" || key == "duration_ms" && !place.ends_with("history[]");
        if !is_timing {
            describe_result(&format!("{place}.{key}"), value, lines);
        }
    }
}
