//! Sessions that are started with a program, or with chosen settings.

use serde_json::json;

use crate::support::*;

#[test]
fn a_program_runs_with_its_own_settings_and_stays_readable() {
    let user = User::new();
    user.write("sub/file", "");
    let agent = user.agent();
    let script = r#"echo "$1 $WORD $(stty size) $(ls)"; read x; exit 4"#;
    let start = json!({
        "session": "app", "command": "sh", "args": ["-c", script, "sh", "$(a b)"], "cwd": "sub",
        "env": {"WORD": "hi"}, "cols": 80, "rows": 24,
    });
    let first = json!({"session": "app", "screen": "$(a b) hi 24 80 file", "size": [80, 24]});
    assert_has(&agent.call("start_session", start.clone()), first.clone());
    assert_mentions(agent.refusal("start_session", start.clone()), "open already");
    assert_mentions(
        agent.refusal("run_command", json!({"session": "app", "command": "ls"})),
        "no shell",
    );

    let app = json!({"session": "app"});
    agent.call("resize", json!({"session": "app", "cols": 50, "rows": 9}));
    let ended = json!({"state": "exited", "exit_code": 4});
    assert_has(&agent.call("send_keys", json!({"session": "app", "enter": true})), ended.clone());
    for tool in ["read_screen", "wait_for", "read_output", "interrupt"] {
        assert_has(&agent.call(tool, app.clone()), ended.clone());
    }
    assert_mentions(
        agent.refusal("send_keys", json!({"session": "app", "keys": "x"})),
        "restart_session",
    );
    assert_has(&agent.call("restart_session", app.clone()), first.clone());
    assert_has(
        &agent.call("interrupt", app),
        json!({"state": "exited", "exit_code": 130, "recovered": "interrupt"}),
    );
    assert_has(&agent.call("start_session", start), first);
}

#[test]
fn a_program_that_will_not_stop_is_killed() {
    let user = User::new();
    let agent = user.agent();
    let script = "trap '' INT TERM; echo ready; while :; do sleep 1; done";
    assert_has(
        &agent.call(
            "start_session",
            json!({"session": "app", "command": "sh", "args": ["-c", script]}),
        ),
        json!({"screen": "ready"}),
    );
    assert_has(
        &agent.call("interrupt", json!({"session": "app"})),
        json!({"state": "exited", "exit_code": 137, "recovered": "kill"}),
    );
}

#[test]
fn what_cannot_start_is_named_and_leaves_no_session() {
    let user = User::new();
    let agent = user.agent();
    agent.out("printf '#!/no/such/python' > script; chmod +x script; touch plain");
    for (mut arguments, cause) in [
        (json!({"command": "no-such"}), "no-such"),
        (json!({"command": "./plain"}), "./plain"),
        (json!({"command": "./script"}), "/no/such/python"),
        (json!({"cwd": "/absent"}), "/absent"),
        (json!({"cwd": "plain"}), "not a directory"),
        (json!({"shell": "python3"}), "python3"),
        (json!({"args": ["-l"]}), "`command`"),
        (json!({"env": {"A=B": "1"}}), "A=B"),
        (json!({"cols": 1}), "`cols`"),
    ] {
        arguments["session"] = "app".into();
        assert_mentions(agent.refusal("start_session", arguments), cause);
    }
    assert_eq!(user.ctl_json(&["status"])["sessions"], 1);
}

#[test]
fn a_shell_can_skip_its_start_up_files_and_restarts_clean() {
    each(ALL, |user| {
        user.rc("export FROM_RC=yes");
        let (agent, own) = (user.agent(), json!({"session": "bare"}));
        assert_eq!(
            agent.call("start_session", json!({"session": "bare", "rc": false}))["state"],
            "idle"
        );
        let changed =
            agent.run_with("sleep 90 & cd /usr; export LATER=yes; echo \"$FROM_RC\"", own.clone());
        assert_lacks(&changed["stdout"], "yes");
        assert_lacks(&agent.call("restart_session", own.clone())["screen"], "LATER");
        assert_eq!(
            agent.run_with("echo \"$LATER$PWD\"", own)["stdout"].as_str(),
            user.project.to_str()
        );
    });
}

#[test]
fn scripts_can_do_what_agents_can() {
    let user = User::new();
    assert_eq!(user.ctl_text(&["start", "calc", "--env", "A=6", "--", "python3", "-q"]), ">>>\n");
    assert_mentions(
        user.ctl_text(&["send", "calc", "import os; int(os.environ['A']) * 7", "--enter"]),
        "\n42\n",
    );
    assert_eq!(
        user.ctl(&["send", "calc", "--pattern", "never", "--timeout", "0.1"]).status.code(),
        Some(1)
    );
    assert_has(
        &user.ctl_json(&["send", "calc", "--press", "Ctrl+D"]),
        json!({"state": "exited", "exit_code": 0}),
    );
    assert_mentions(user.ctl_text(&["screen"]), "42");
    assert_eq!(user.ctl_text(&["restart", "calc"]), ">>>\n");
}
