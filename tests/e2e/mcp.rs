//! The protocol, and bad arguments.

use serde_json::json;

use crate::support::*;

#[test]
fn the_tool_list_is_small_flat_and_annotated() {
    let user = User::new();
    let agent = user.agent();
    assert_eq!(agent.hello["serverInfo"]["name"], "cleat");
    let tools = agent.request("tools/list", json!({}))["tools"].take();
    assert!(tools.to_string().len() <= 10 << 10);
    for tool in tools.as_array().unwrap() {
        let reads =
            ["read_output", "wait_for", "read_screen", "list_sessions"].map(|name| json!(name));
        assert_eq!(tool["annotations"]["readOnlyHint"], reads.contains(&tool["name"]));
        for schema in tool["inputSchema"]["properties"].as_object().unwrap().values() {
            assert!(schema["type"].is_string(), "{tool}");
            assert!(schema.as_object().unwrap().keys().all(|key| {
                ["type", "description", "enum", "items", "additionalProperties"]
                    .contains(&key.as_str())
            }));
        }
    }
}

#[test]
fn a_client_may_open_with_discover_and_never_initialize() {
    let user = User::new();
    let agent = Agent::spawn(&mut user.command("cleat-mcp"));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    });
    let discovered = agent.request("server/discover", json!({"_meta": meta}));
    assert_mentions(&discovered["supportedVersions"], "2026-07-28");
    assert_mentions(&discovered["instructions"], "run_command");
    let call = agent.begin_request(
        "tools/call",
        json!({"_meta": meta, "name": "run_command", "arguments": {"command": "echo hi"}}),
    );
    assert_eq!(agent.finish(call).unwrap()["stdout"], "hi");
}

#[test]
fn a_long_wait_reports_progress_and_can_be_cancelled() {
    let user = User::new();
    let agent = user.agent();
    let arguments = json!({"command": format!("echo early; {}", until_exists("go"))});
    let call = agent.begin_request(
        "tools/call",
        json!({"_meta": {"progressToken": "p"}, "name": "run_command", "arguments": arguments}),
    );
    let progress = agent.receive(|message| message["method"] == "notifications/progress");
    assert_eq!(progress["params"]["progressToken"], "p");
    if progress["params"]["message"] != "early" {
        // A slow shell had not printed it yet.
        agent.receive(|message| message["params"]["message"] == "early");
    }

    agent.send(json!({"method": "notifications/cancelled", "params": {"requestId": call}}));
    eventually("no call waits any more", || {
        agent
            .refusal("run_command", json!({"command": "true", "timeout": 0.05}))
            .contains("still has this terminal")
    });
    user.write("go", "");
    assert_has(&agent.call("wait_for", json!({})), json!({"output": "early", "exit_code": 0}));
    assert!(agent.unclaimed.borrow().iter().all(|message| message["id"] != call));
}

#[test]
fn the_server_leaves_when_its_input_closes_and_the_command_goes_on() {
    let user = User::new();
    let mut agent = user.agent();
    agent.begin("run_command", json!({"command": "touch begun; sleep 90", "timeout": 90}));
    eventually("the command starts", || user.has("begun"));
    drop(agent.process.stdin.take());
    eventually("the server exits", || agent.process.try_wait().unwrap().is_some());
    assert_has(
        &user.ctl_json(&["list"])["sessions"][0],
        json!({"state": "running", "command": "touch begun; sleep 90"}),
    );
}

#[test]
fn a_bad_argument_is_refused_by_name_with_its_limit() {
    let user = User::new();
    let agent = user.agent();
    agent.out("kept=yes");
    for (tool, arguments, message) in [
        ("run_command", json!({}), "`command` is required"),
        ("run_command", json!({"command": ["ls"]}), "`command` must be a string"),
        ("run_command", json!({"command": "a\0b"}), "`command` holds a NUL"),
        ("run_command", json!({"command": "x".repeat((4 << 20) + 1)}), "the limit is 4 MiB"),
        (
            "run_command",
            json!({"command": "ls", "timeout": 0}),
            "`timeout` must be more than 0 and at most 3600",
        ),
        ("run_command", json!({"command": "ls", "timeout": "soon"}), "`timeout` must be a number"),
        ("run_command", json!({"command": "ls", "timout": 1}), "no argument `timout`"),
        ("run_command", json!({"command": "ls", "session": "../up"}), "`session` must be 1 to 64"),
        (
            "run_command",
            json!({"command": "ls", "on_timeout": "kill"}),
            r#"`on_timeout` must be "keep" or "recover""#,
        ),
        ("wait_for", json!({"max_chars": 199}), "`max_chars` must be from 200 to 4000000"),
        ("read_output", json!({"from_line": 0}), "`from_line` counts from 1"),
        ("read_output", json!({"lines": 1.5}), "`lines` must be a whole number"),
        ("send_keys", json!({"enter": "yes"}), "`enter` must be true or false"),
        ("resize", json!({"cols": 80, "rows": 501}), "`rows` must be from 2 to 500"),
    ] {
        assert_mentions(agent.refusal(tool, arguments), message);
    }
    let lenient = json!({"timeout": "25", "exact": "true", "max_chars": 300.0, "session": null});
    assert_eq!(agent.run_with("echo $kept", lenient)["stdout_exact"], "yes\n");
}
