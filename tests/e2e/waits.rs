//! Waiting for a pattern, a port or an exit, and hearing of work elsewhere.

use std::net::TcpListener;

use serde_json::json;

use crate::support::*;

#[test]
fn a_pattern_matches_across_writes_on_an_unfinished_line_and_only_once() {
    let user = User::new();
    let agent = user.agent();
    let script =
        "printf 'up o'; sleep 0.1; printf 'n 1, up on 2'; read x; echo ', up on 3'; read x";
    assert_has(
        &agent.run_with(script, json!({"pattern": r"up on \d"})),
        json!({"matched": true, "completed": false}),
    );
    let again = |timeout: f64| {
        agent.call("wait_for", json!({"pattern": r"up on \d", "timeout": timeout}))["matched"]
            .take()
    };
    assert_eq!([again(30.0), again(0.1)], [true, false]);
    agent.enter("");
    assert_eq!(again(30.0), true);
    assert_mentions(
        agent.refusal("wait_for", json!({"pattern": "("})),
        "`pattern` is not a valid regex",
    );
}

#[test]
fn a_command_that_ends_first_says_whether_it_matched() {
    let user = User::new();
    let agent = user.agent();
    assert_has(
        &agent.run_with("echo other # wanted", json!({"pattern": "wanted"})),
        json!({"matched": false, "exit_code": 0}),
    );
    assert_eq!(
        agent.run_with("echo wanted; seq 100000", json!({"pattern": "^wanted$"}))["matched"],
        true
    );
    agent.call("wait_for", json!({}));
    assert_mentions(
        agent.refusal("run_command", json!({"command": "touch never", "pattern": "("})),
        "regex",
    );
    assert!(!user.has("never"));
}

#[test]
fn a_background_servers_output_can_be_waited_for() {
    let user = User::new();
    let agent = user.agent();
    agent.out(&format!("({}; echo serving; sleep 90) &", until_exists("go")));
    let waiting = agent.begin("wait_for", json!({"pattern": "serving"}));
    agent.screen();
    user.write("go", "");
    assert_has(&agent.finish(waiting).unwrap(), json!({"matched": true, "output": "serving"}));
}

#[test]
fn a_port_counts_only_if_it_opened_since_the_command_began() {
    let user = User::new();
    let agent = user.agent();
    let old = TcpListener::bind("127.0.0.1:0").unwrap();
    let waited = agent
        .run_with("sleep 90", json!({"port": old.local_addr().unwrap().port(), "timeout": 0.5}));
    assert_has(&waited, json!({"matched": false, "ports": null}));
    agent.call("interrupt", json!({}));

    let port = free_port();
    let server = format!("python3 -m http.server -b 127.0.0.1 {port}");
    assert_has(
        &agent.run_with(&server, json!({"port": port})),
        json!({"matched": true, "completed": false}),
    );
    let again = agent.call("wait_for", json!({"port": port}));
    assert_eq!(again["matched"], true);
    if cfg!(target_os = "linux") {
        assert_eq!(again["ports"], json!([port]));
    }
    assert_mentions(
        agent.refusal("wait_for", json!({"port": 70000})),
        "`port` must be from 1 to 65535",
    );
}

#[test]
fn until_exit_waits_through_a_prompt() {
    let user = User::new();
    assert_has(
        &user.agent().run_with("read -t 1 x; echo on", json!({"until": "exit"})),
        json!({"stdout": "on", "completed": true}),
    );
}

#[test]
fn an_end_in_another_session_is_announced_once() {
    let user = User::new();
    let agent = user.agent();
    agent.run_with(
        &format!("echo ready; {}; (exit 3)", until_exists("go")),
        json!({"session": "tests", "pattern": "ready"}),
    );
    user.write("go", "");
    user.await_state("idle");
    let notices = agent.run("true")["notices"].take();
    assert_mentions(&notices, "In session tests");
    assert_mentions(&notices, "status 3");
    for session in ["main", "tests"] {
        assert_has(&agent.run_with("true", json!({"session": session})), json!({"notices": null}));
    }
}

#[test]
fn cleatctl_waits_and_leaves_the_output_unread() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running(&format!("echo ready; {}; echo last; (exit 3)", until_exists("go")));
    let status = |arguments: &[&str]| {
        user.ctl(&[&["wait", "main"], arguments].concat()).status.code().unwrap()
    };
    assert_eq!([status(&["--pattern", "ready"]), status(&["--timeout", "0.05"])], [0, 124]);
    user.write("go", "");
    assert_eq!([status(&[]), status(&["--pattern", "never"])], [3, 1]);
    assert_eq!(agent.call("read_output", json!({}))["output"], "last");
}

/// Subagents share one client. Guards against one of them getting an empty result.
#[test]
fn overlapping_waits_of_one_client_each_get_the_result() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running(&format!("echo ready; {}; echo over; cd /usr", until_exists("go")));
    let waits = [(); 2].map(|()| agent.begin("wait_for", json!({})));
    // This is answered after both have arrived.
    agent.screen();
    user.write("go", "");
    for wait in waits {
        assert_has(&agent.finish(wait).unwrap(), json!({"output": "over", "cwd": "/usr"}));
    }
    assert_has(&agent.call("wait_for", json!({})), json!({"output": "", "cwd": null}));
}

#[test]
fn reading_waits_only_while_something_can_print() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("true");
        // A call that waited this long would fail the test.
        assert_eq!(agent.call("read_output", json!({"timeout": 3600}))["output"], "");
        let job = "sh -c 'until test -e go; do sleep 0.01; done; echo late' & disown";
        agent.out(job);
        let read = agent.begin("read_output", json!({}));
        agent.screen();
        user.write("go", "");
        assert_mentions(agent.finish(read).unwrap(), "late");
    });
}

/// Guards against a watcher's old "build ok" satisfying the wait for its next run.
#[test]
fn only_unseen_text_counts_for_until_output() {
    let user = User::new();
    let agent = user.agent();
    let [first, second] = ["first", "second"].map(until_exists);
    agent.leave_running(&format!(
        "echo build ok, ready; {first}; echo build ok; {second}; echo build ok; sleep 90"
    ));
    let wait = |arguments| agent.call("wait_for", arguments);
    let early = wait(json!({"pattern": "build ok", "until": "output", "timeout": 0.2}));
    assert_has(&early, json!({"matched": false, "output": ""}));
    user.write("first", "");
    let fresh = wait(json!({"pattern": "build ok", "until": "output"}));
    assert_has(&fresh, json!({"matched": true, "output": "build ok", "notices": null}));
    assert_mentions(&wait(json!({"pattern": "build ok"}))["notices"], "already been given");
    user.write("second", "");
    assert_has(&wait(json!({"until": "output"})), json!({"output": "build ok", "matched": null}));
}

#[test]
fn an_old_match_is_no_news_if_new_text_matches_too() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running(&format!(
        "echo ready; echo -n ok; {}; echo; echo ok, again; sleep 90",
        until_exists("go")
    ));
    agent.call("read_output", json!({"timeout": 0.2}));
    user.write("go", "");
    eventually("it prints again", || user.ctl_text(&["screen"]).contains("\nok, again"));
    assert_has(
        &agent.call("wait_for", json!({"pattern": "ok"})),
        json!({"matched": true, "notices": null}),
    );
}

#[test]
fn a_cleared_screen_or_a_blank_line_is_no_new_output() {
    let user = User::new();
    let agent = user.agent();
    // A loop of short-lived programs need not have an `activity`, and a reader of a pipe does.
    let (first, second) = (until_exists("first"), "cat second");
    agent.out("mkfifo second");
    agent.leave_running(&format!("echo ready; {first}; clear; echo; {second}; echo new; sleep 90"));
    user.write("first", "");
    let call = agent.begin("wait_for", json!({"until": "output"}));
    eventually("the screen is cleared", || !agent.screen().contains("ready"));
    let early = agent.call("wait_for", json!({"until": "output", "timeout": 0.2}));
    assert!(early["activity"].is_string(), "{early}");
    user.write("second", "");
    assert_eq!(agent.finish(call).unwrap()["output"], "new");
}

/// Guards against the fields that the runtime adds by itself, which the engine's masker never sees.
#[test]
fn a_secret_in_a_files_name_is_masked_in_a_watch_and_in_a_wait_for_many() {
    let user = User::new();
    user.config("[secrets]\nKEY = ['echo', 'made-up-4711']");
    let agent = user.agent();
    let prepare = r#"mkdir "$KEY"; cd "$KEY"; cp "$BASH" "$KEY""#;
    assert_eq!(agent.run_with(prepare, json!({"secrets": ["KEY"]}))["exit_code"], 0);
    assert_mentions(&agent.call("watch_files", json!({"path": "."}))["watch_root"], "[secret KEY]");

    agent.leave_running("./made* -c 'echo ready; while :; do :; done'");
    eventually("the activity names the program by its mask", || {
        let result = agent.call("wait_for", json!({"sessions": ["main"], "timeout": 0.05}));
        assert!(!result.to_string().contains("made-up-4711"), "{result}");
        result["activity"].to_string().contains("[secret KEY]")
    });
    agent.call("interrupt", json!({}));
}
