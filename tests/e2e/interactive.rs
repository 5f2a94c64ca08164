//! Programs that want input.

use serde_json::json;

use crate::support::*;

#[test]
#[cfg(target_os = "linux")]
fn a_repl_is_noticed_driven_and_protected() {
    each(ALL, |user| {
        let agent = user.agent();
        assert_has(
            &agent.run("python3 -q"),
            json!({
                "exit_code": null,
                "completed": false,
                "state": "awaiting-input",
                "command_id": 1,
            }),
        );
        let refusal = agent.refusal("run_command", json!({"command": "ls"}));
        for part in ["python3 -q", "awaiting-input", "send_keys", "interrupt"] {
            assert_mentions(&refusal, part);
        }
        assert_mentions(&agent.enter("sum(range(3_000_000))")["screen"], "4499998500000");
        assert_has(
            &agent.enter("exit(3)"),
            json!({"exit_code": 3, "completed": true, "state": "idle"}),
        );
    });
}

#[test]
fn a_file_is_edited_in_vim() {
    let user = User::new();
    let agent = user.agent();
    let opened = agent.run("vim -u NONE -N note");
    assert_has(&opened, json!({"stdout": "", "state": "tui"}));
    assert_mentions(&opened["screen"], r"\n~\n~");
    assert_eq!(agent.call("send_keys", json!({"keys": "iword"}))["cursor"], json!([4, 0]));
    assert_has(&agent.call("read_screen", json!({})), json!({"size": [120, 40], "state": "tui"}));
    agent.enter("\x1b:wq");
    user.await_state("idle");
    assert_eq!(agent.out("cat note"), "word");
}

#[test]
fn a_password_needs_consent_and_is_kept_nowhere() {
    let user = User::new();
    let agent = user.agent();
    assert_eq!(agent.run("read -rs secret; echo length=${#secret}")["state"], "password");
    let mut keys = json!({"keys": "hunter2", "enter": true});
    assert_mentions(agent.refusal("send_keys", keys.clone()), "confirm_password_prompt");
    keys["confirm_password_prompt"] = true.into();
    assert_mentions(&agent.call("send_keys", keys.clone())["screen"], "length=7");
    assert_mentions(agent.refusal("send_keys", keys), "no password prompt");

    agent.run("read -rs secret");
    assert_eq!(agent.call("send_keys", json!({"keys": "\x03"}))["exit_code"], 130);
    user.ctl_text(&["daemon", "stop"]);
    assert!(user.state_holds("length=7") && !user.state_holds("hunter2"));
}

#[test]
fn keys_for_a_command_that_has_ended_are_refused_once() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running(&format!("echo ready; {}; (exit 4)", until_exists("go")));
    user.write("go", "");
    user.await_state("idle");
    assert_mentions(
        agent.refusal("send_keys", json!({"keys": "touch late", "enter": true})),
        "status 4",
    );
    assert!(!user.has("late"));
    assert_has(&agent.enter("(exit 6)"), json!({"exit_code": 6, "completed": true}));
}

#[test]
fn the_terminal_answers_queries() {
    let script = r"stty -echo -icanon; printf '\033[5;9H\033[6n\033[c'
        read -rd c answer; stty sane; echo ${answer//$'\e'/}";
    let user = User::new();
    assert_eq!(
        user.agent().run_with(script, json!({"on_timeout": "recover"}))["stdout"]
            .as_str()
            .unwrap()
            .trim(),
        "[5;9R[?62;22"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn input_larger_than_the_kernels_queue_arrives() {
    let user = User::new();
    let agent = user.agent();
    agent.run("wc -l");
    agent.call("send_keys", json!({"keys": "line\n".repeat(30_000)}));
    assert_mentions(&agent.call("send_keys", json!({"keys": "\x04"}))["screen"], "30000");
}

/// Guards against `awaiting-input` for a program that was reading when it was stopped.
#[test]
#[cfg(target_os = "linux")]
fn a_stopped_reader_does_not_await_input() {
    let user = User::new();
    let agent = user.agent();
    let reading = agent.run(r#"sh -c 'sh -c "echo \$\$ >pid; exec cat"; :'"#);
    assert_has(&reading, json!({"state": "awaiting-input"}));
    signal(user.read("pid").trim().parse().unwrap(), rustix::process::Signal::STOP);
    eventually("it no longer counts as reading", || {
        agent.call("read_screen", json!({}))["state"] == "running"
    });
}
