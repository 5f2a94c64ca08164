//! What the person does in a session is theirs, and `cleatctl` speaks to them in its own words.

use serde_json::json;

use crate::support::*;

#[test]
fn an_agent_cannot_end_a_command_that_the_attached_person_typed() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("true");
        let mut viewer = Viewer::attach(&user);
        viewer.press("sh -c 'touch begun; exec cat'\r");
        eventually("it starts", || user.has("begun"));
        user.await_state("awaiting-input");
        for (tool, arguments) in [
            ("run_command", json!({"command": "true"})),
            ("interrupt", json!({})),
            ("send_keys", json!({"press": ["Ctrl+C"]})),
            ("send_keys", json!({"press": ["Ctrl+Z"]})),
            ("send_keys", json!({"keys": "\x1c"})),
            ("restart_session", json!({})),
            ("close_session", json!({})),
        ] {
            assert_mentions(agent.refusal(tool, arguments), "the person is using this session");
        }
        assert_eq!(agent.run_with("echo beside", json!({"fork": true}))["stdout"], "beside");
        viewer.press("still-mine\r");
        viewer.expect("still-mine\r\nstill-mine");

        assert_eq!(agent.call("interrupt", json!({"force": true}))["state"], "idle");
        assert_eq!(agent.call("close_session", json!({}))["closed"], true);
    });
}

#[test]
fn a_person_who_only_watches_does_not_keep_an_agent_from_its_own_command() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running("echo ready; sleep 90");
    let _viewer = Viewer::attach(&user);
    assert_eq!(agent.call("interrupt", json!({}))["exit_code"], 130);
}

#[test]
fn a_wait_lasts_until_the_person_lets_go_also_across_a_restart() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    let viewer = Viewer::start(&user, &["attach", "--exclusive", "main"], (80, 24));
    let holder = || user.ctl_json(&["list"])["sessions"][0]["held_by"].clone();
    eventually("they hold it", || holder() == "exclusive");
    let early = agent.call("wait_for", json!({"timeout": 0.05}));
    assert_eq!(early["completed"], false);
    assert_mentions(&early["notices"], "still using this session");

    let wait = agent.begin("wait_for", json!({}));
    user.ctl_text(&["daemon", "restart"]);
    eventually("they hold it again", || holder() == "exclusive");
    agent.screen();
    assert!(agent.unclaimed.borrow().is_empty(), "the wait has returned");
    viewer.detach();
    assert_has(&agent.finish(wait).unwrap(), json!({"completed": true, "state": "idle"}));
    assert_eq!(agent.out("echo free"), "free");
}

#[test]
fn list_says_who_holds_a_session_and_its_last_status() {
    let user = User::new();
    user.ctl(&["run", "(exit 3)"]);
    let agent = user.agent();
    agent.out("true");
    let columns = |session: &str| {
        let listed = user.ctl_text(&["list"]);
        let row = listed.lines().find(|row| row.starts_with(session)).unwrap();
        row.split_whitespace().skip(4).take(3).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(columns("SESSION"), "HOLDER STATUS SANDBOX");
    assert_eq!(columns("cli"), "- 3 off");
    assert_eq!(columns("main"), "agent 0 off");
    let _viewer = Viewer::attach(&user);
    assert_eq!(columns("main"), "person 0 off");
}

#[test]
fn attach_can_create_its_session_and_says_how_to_leave() {
    let user = User::new();
    user.config("detach_key = 'Ctrl-]'");
    assert_eq!(Viewer::start(&user, &["attach", "new"], (80, 24)).status(), 1);
    let mut viewer = Viewer::start(&user, &["attach", "--create", "new"], (80, 24));
    viewer.expect("attached to new (@1); Ctrl-] detaches");
    user.await_state("idle");
    viewer.press("echo $((6*7))x\r");
    viewer.expect("42x");
    // The screen has pushed that line out of sight, so it is drawn over the corner too.
    viewer.expect("\x1b[0;7m attached to new");
    viewer.press("\x1d");
    assert_eq!(viewer.status(), 0);
}

#[test]
fn the_command_line_advises_its_own_commands_and_no_tool() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running("echo ready; sleep 90");
    agent.run_with("read -rs x", json!({"session": "login"}));
    agent.call("start_session", json!({"session": "repl", "command": "cat"}));
    let tools = agent.request("tools/list", json!({}));
    let names = tools["tools"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    let names: Vec<_> = names.filter(|name| name.contains('_')).collect();
    for (arguments, advice) in [
        (&["run", "-s", "main", "true"][..], "cleatctl interrupt main"),
        (&["run", "-s", "login", "true"], "cleatctl"),
        (&["run", "-s", "repl", "true"], "cleatctl send repl"),
        (&["send", "login", "text"], "--confirm-password-prompt"),
        (&["start", "main"], "main"),
        (&["log", "main", "99"], "99"),
        (&["screen", "none"], "none"),
    ] {
        let error = user.ctl_error(arguments);
        assert_mentions(&error, advice);
        assert!(!names.iter().any(|name| error.contains(name)), "{arguments:?}: {error}");
    }
}
