//! Waiting for output, and reading it again.

use serde_json::json;

use crate::support::*;

#[test]
fn a_slow_command_goes_on_and_its_output_is_given_once() {
    each(ALL, |user| {
        let agent = user.agent();
        let early = agent.leave_running(&format!("echo ready; {}; echo late", until_exists("go")));
        assert_has(
            &early,
            json!({"exit_code": null, "completed": false, "state": "running", "command_id": 2}),
        );
        user.write("go", "");
        assert_has(
            &agent.call("wait_for", json!({})),
            json!({"output": "late", "exit_code": 0, "completed": true}),
        );
        assert_has(&agent.call("wait_for", json!({})), json!({"output": "", "exit_code": 0}));
    });
}

#[test]
fn an_end_that_went_unreported_is_noticed_once() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running(&format!("echo ready; {}; (exit 3)", until_exists("go")));
    user.write("go", "");
    user.await_state("idle");
    let next = agent.run("echo next");
    assert_eq!(next["stdout"], "next");
    assert_mentions(&next["notices"], "status 3; read_output with command_id 2");
    assert_has(&agent.run("true"), json!({"notices": null}));
}

#[test]
fn background_output_is_unread_until_it_is_read() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("sh -c 'until test -e go; do sleep 0.01; done; echo from-job; exec sleep 90' &");
        user.write("go", "");
        eventually("the job prints", || agent.screen().matches("from-job").count() == 2);
        assert_eq!(agent.out("echo mine"), "mine");
        assert_mentions(&agent.call("read_output", json!({}))["output"], "from-job");
        assert_mentions(
            &agent.call("read_output", json!({"command_id": 1, "grep": "from"}))["output"],
            "from-job",
        );
    });
}

#[test]
fn long_output_keeps_both_ends_and_every_line_can_be_read() {
    let user = User::new();
    let agent = user.agent();
    let result = agent.run_with("seq -f %.0f 200000; false", json!({"max_chars": 1000}));
    assert_has(
        &result,
        json!({
            "exit_code": 1,
            "truncated": true,
            "total_lines": 200_000,
            "total_bytes": 1_288_895,
            "command_id": 1,
        }),
    );
    let text = result["stdout"].as_str().unwrap();
    assert!(
        text.starts_with("1\n2\n") && text.ends_with("\n200000") && text.len() <= 1000,
        "{text}"
    );
    assert_mentions(text, "read_output command_id=1 from_line=");

    agent.out("echo later");
    for (mut page, output) in [
        (json!({"from_line": 70_000, "lines": 2}), "70000\n70001"),
        (json!({"from_line": -2}), "199999\n200000"),
        (json!({"grep": "^5432[12]$"}), "54321:54321\n54322:54322"),
        (json!({"grep": "^9", "from_line": 90, "lines": 1}), "90:90"),
        (json!({"from_line": 999_999}), ""),
    ] {
        page["command_id"] = 1.into();
        assert_has(&agent.call("read_output", page), json!({"output": output, "exit_code": 1}));
    }
    assert_eq!(agent.call("read_output", json!({"lines": 5}))["output"], "later");
    assert_mentions(agent.refusal("read_output", json!({"command_id": 99})), "command_id 99");
    assert_mentions(
        agent.refusal("read_output", json!({"grep": "("})),
        "`grep` is not a valid regex",
    );
}

#[test]
fn output_past_the_cap_keeps_its_head_its_tail_and_its_line_numbers() {
    let user = User::new();
    user.config("max_command_output_mib = 1");
    let agent = user.agent();
    assert_eq!(agent.run("seq -f %.0f 500000")["total_lines"], 500_000);
    let check = || {
        let read = |from_line: i64| {
            agent.call("read_output", json!({"command_id": 1, "from_line": from_line, "lines": 1}))
        };
        assert_eq!(
            [1000, 450_000, -1].map(|line| read(line)["output"].clone()),
            ["1000", "450000", "500000"]
        );
        assert_mentions(&read(250_000)["output"], "not stored");
    };
    check();
    agent.call("close_session", json!({}));
    check();
}

#[test]
fn history_and_ids_outlive_the_session_and_the_daemon() {
    let user = User::new();
    user.agent().run("echo first; (exit 2)");
    user.ctl_text(&["daemon", "stop"]);
    let agent = user.agent();
    assert_eq!(agent.leave_running("echo ready; sleep 90")["command_id"], 3);
    assert_has(
        &agent.call("read_output", json!({"command_id": 1})),
        json!({"output": "first", "exit_code": 2, "completed": true}),
    );
}

#[test]
fn grep_gives_the_lines_around_a_match() {
    let user = User::new();
    let agent = user.agent();
    agent.out("seq 100");
    let found = agent.call("read_output", json!({"grep": "^(50|52)$", "context": 1}));
    assert_eq!(found["output"], "49-49\n50:50\n51-51\n52:52\n53-53");
    assert_mentions(agent.refusal("read_output", json!({"context": 1})), "needs `grep`");
}

#[test]
fn repeats_give_way_before_anything_is_cut() {
    let user = User::new();
    let agent = user.agent();
    let result = agent.run("yes retrying | head -9000; echo middle; yes waiting | head -9000");
    let count = "[cleat: the line above came 9000 times]";
    let stdout = format!("retrying\n{count}\nmiddle\nwaiting\n{count}");
    assert_has(&result, json!({"stdout": stdout, "truncated": true, "total_lines": 18001}));
    let page = agent.call("read_output", json!({"from_line": 9000, "lines": 3}));
    assert_eq!(page["output"], "retrying\nmiddle\nwaiting");
}
