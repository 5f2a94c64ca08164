//! One wait for many sessions, and news from the others.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn wait_for_any(agent: &Agent, mut arguments: Value) -> Value {
    arguments["sessions"] = json!(["*"]);
    agent.call("wait_for", arguments)
}

fn await_idle(user: &User, name: &str) {
    user.ctl(&["wait", name, "--until", "exit"]);
}

#[test]
fn each_end_is_given_once_and_a_notice_does_not_count() {
    let user = User::new();
    let agent = user.agent();
    for (name, status) in [("lint", 0), ("tests", 3), ("types", 1)] {
        agent.leave_waiting(name, &format!("echo {name} over; (exit {status})"));
    }
    let early = wait_for_any(&agent, json!({"timeout": 0.1}));
    assert_has(
        &early,
        json!({"session": null, "completed": false, "running": ["lint", "tests", "types"]}),
    );
    for name in ["types", "tests"] {
        user.write(name, "");
        await_idle(&user, name);
    }
    assert_mentions(agent.run("true"), "In session tests");
    user.crash();

    let expected =
        json!({"session": "types", "output": "types over", "exit_code": 1, "running": ["lint"]});
    assert_has(&wait_for_any(&agent, json!({})), expected);
    assert_has(&wait_for_any(&agent, json!({})), json!({"session": "tests", "exit_code": 3}));
    let both = [(); 2]
        .map(|()| agent.begin("wait_for", json!({"sessions": ["lint", "tests"], "timeout": 3600})));
    agent.screen();
    user.write("lint", "");
    let mut winners = both.map(|call| agent.finish(call).unwrap()["session"].to_string());
    winners.sort();
    assert_eq!(winners, ["\"lint\"", "null"]);
    let nothing = wait_for_any(&agent, json!({"timeout": 3600}));
    assert_has(&nothing, json!({"session": null, "completed": true, "running": []}));
}

#[test]
fn only_the_winners_output_and_match_are_used_up() {
    let user = User::new();
    let agent = user.agent();
    for name in ["api", "web"] {
        agent.leave_waiting(name, &format!("echo {name} listening; sleep 90"));
        user.write(name, "");
    }
    let results = [(); 2].map(|()| wait_for_any(&agent, json!({"pattern": "listening"})));
    assert_ne!(results[0]["session"], results[1]["session"]);
    for result in results {
        let output = format!("{} listening", result["session"].as_str().unwrap());
        assert_has(&result, json!({"output": output, "matched": true}));
    }
    let last = wait_for_any(&agent, json!({"pattern": "listening", "timeout": 0.1}));
    assert_has(&last, json!({"matched": false, "running": ["api", "web"]}));
}

#[test]
fn a_question_wins_once_and_then_only_when_nothing_else_runs() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_waiting("ask", "read -p 'Name? ' name");
    agent.leave_waiting("build", "true");
    user.write("ask", "");
    let asking = json!({"session": "ask", "state": "awaiting-input"});
    assert_has(&wait_for_any(&agent, json!({})), asking.clone());
    let wait = agent.begin("wait_for", json!({"sessions": ["*"]}));
    // The wait keeps no command out of an idle session.
    agent.out("touch build");
    assert_has(&agent.finish(wait).unwrap(), json!({"session": "build", "exit_code": 0}));
    assert_has(&wait_for_any(&agent, json!({})), asking);
}

#[test]
fn a_wait_for_many_outlives_a_crash_and_a_session_that_closes() {
    let user = User::new();
    let agent = user.agent();
    ["one", "two"].into_iter().for_each(|name| agent.leave_waiting(name, "echo over"));
    assert_mentions(agent.refusal("wait_for", json!({"sessions": ["one", "absent"]})), "absent");
    let wait = agent.begin("wait_for", json!({"sessions": ["*"]}));
    agent.call("list_sessions", json!({}));
    user.crash();
    user.ctl_text(&["kill", "one"]);
    user.write("two", "");
    assert_has(
        &agent.finish(wait).unwrap(),
        json!({"session": "two", "output": "over", "running": []}),
    );
}

#[test]
fn an_error_in_another_session_is_told_once_until_that_is_read() {
    let user = User::new();
    let agent = user.agent();
    let serve = "n=0; while :; do until test -e $((++n)); do ((n--)); sleep 0.01; done; \
                 echo \"TypeError: request $n\"; done";
    agent.leave_waiting("server", serve);
    user.write("server", "");
    let notices_after = |request: u32| {
        user.write(&request.to_string(), "");
        let line = format!("TypeError: request {request}");
        eventually(&line, || user.ctl_text(&["log", "server"]).contains(&line));
        user.crash();
        agent.run("true")["notices"].take()
    };
    assert_eq!(notices_after(1), json!(["Session server printed: TypeError: request 1"]));
    assert_eq!(notices_after(2), Value::Null);
    agent.call("read_output", json!({"session": "server"}));
    assert_eq!(notices_after(3), json!(["Session server printed: TypeError: request 3"]));
}
