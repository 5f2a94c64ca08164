//! Nothing that one session prints or one client sends holds up another.

use std::fs;

use serde_json::json;

use crate::support::*;

/// Whether the agent has been sent the result of `call`, among those that it has read so far.
fn is_answered(agent: &Agent, call: u64) -> bool {
    agent.unclaimed.borrow().iter().any(|message| message["id"] == call)
}

/// Reading a named pipe that has no writer blocks, as any look-up on a hung mount does.
#[test]
fn a_path_that_hangs_costs_only_the_call_that_needs_it() {
    let user = User::new();
    let agent = user.agent();
    agent.out("kept=yes");
    let config = user.state.join("config.toml");
    run_program(user.command("mkfifo").arg(&config));
    let opening = agent.begin("run_command", json!({"command": "touch ran", "session": "new"}));
    assert_eq!(agent.out("echo $kept"), "yes");
    assert!(!is_answered(&agent, opening));
    assert_mentions(agent.finish(opening).unwrap_err(), "did not answer within 5 s");
    assert!(!user.has("ran"));

    fs::remove_file(config).unwrap();
    assert_eq!(agent.run_with("echo on", json!({"session": "new"}))["stdout"], "on");
}

#[test]
fn a_pattern_that_is_slow_to_compile_delays_only_later_calls_for_its_session() {
    let user = User::new();
    let agent = user.agent();
    let run = |session, command| json!({"session": session, "command": command});
    for session in ["slow", "other"] {
        agent.call("run_command", run(session, "true"));
    }
    let mut slow = run("slow", "echo first >> order");
    slow["pattern"] = format!("(?i){}", r"[\s\S]".repeat(60)).into();
    let is_overtaken = |_| {
        user.write("order", "");
        agent.begin("run_command", slow.clone());
        let second = agent.begin("run_command", run("slow", "echo second >> order; cat order"));
        // If compiling held the daemon up, one of these might overtake it by luck, but not all.
        for _ in 0..3 {
            agent.call("run_command", run("other", "true"));
        }
        let is_still_compiling = user.read("order").is_empty();
        assert_eq!(agent.finish(second).unwrap()["stdout"], "first\nsecond");
        is_still_compiling
    };
    // On a busy machine, those calls can take longer than the compiling.
    assert!((0..5).any(is_overtaken), "the other session had to wait each time");
}

#[test]
fn calls_that_come_while_their_session_opens_keep_their_order() {
    let user = User::new();
    let agent = user.agent();
    let append = |number| json!({"command": format!("echo {number} >> order; cat order")});
    let calls: Vec<_> = (1..=30).map(|number| agent.begin("run_command", append(number))).collect();
    assert_eq!(agent.finish(calls[29]).unwrap()["stdout"], numbers(1..=30));
}

#[test]
fn input_that_a_program_never_reads_is_dropped_with_a_notice() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running("stty raw -echo; echo rea''dy; sleep 90");
    let keys = json!({"keys": "x".repeat(4 << 20), "timeout": 0.05});
    let notices = || agent.call("send_keys", keys.clone())["notices"].to_string();
    let notices: Vec<_> = (0..6).map(|_| notices()).collect();
    assert_eq!(notices[..4], ["null"; 4]);
    assert_mentions(&notices[5], "Input was dropped");
}

/// Each reset costs work for every cell, so the old session has output left when it closes.
#[test]
fn a_session_that_is_slow_to_close_leaves_the_history_of_its_namesake_alone() {
    let user = User::new();
    let (closer, opener) = (user.agent(), user.agent());
    closer.run_with("true", json!({"session": "w"}));
    closer.call("resize", json!({"session": "w", "cols": 200, "rows": 100}));
    let flood = r"printf 'x\033c%.0s' $(seq 40000); sleep 90";
    let old = closer.run_with(flood, json!({"session": "w", "timeout": 0.3}));
    let closing = closer.begin("close_session", json!({"session": "w"}));
    eventually("the name is free", || {
        opener.call("list_sessions", json!({}))["sessions"] == json!([])
    });
    let new = opener.run_with("seq 1000", json!({"session": "w"}));
    closer.finish(closing).unwrap();
    opener.call("close_session", json!({"session": "w"}));

    assert_ne!(new["command_id"], old["command_id"]);
    let stored = json!({"session": "w", "command_id": new["command_id"], "from_line": 1});
    assert_eq!(opener.call("read_output", stored)["output"], numbers(1..=1000));
}

#[test]
fn calls_keep_their_order_whether_they_name_the_default_session_or_not() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    let pattern = format!("(?i){}", r"[\s\S]".repeat(10));
    agent.begin("run_command", json!({"command": "printf first > order", "pattern": pattern}));
    assert_eq!(agent.run_with("cat order", json!({"session": "main"}))["stdout"], "first");
}

#[test]
fn a_pattern_that_would_take_seconds_to_compile_is_refused() {
    let user = User::new();
    let pattern = format!("(?si){}", r"[\s\S]".repeat(65));
    let call = json!({"command": "touch ran", "pattern": pattern});
    assert_mentions(user.agent().refusal("run_command", call), "more than 64 character classes");
    assert!(!user.has("ran"));
}

#[test]
fn only_a_few_large_patterns_are_in_use_at_once() {
    let user = User::new();
    let agent = user.agent();
    let large = |name: &str, command: &str| {
        let pattern = r"\w{25}";
        json!({"session": name, "command": command, "pattern": pattern, "timeout": 90})
    };
    for name in (1..=8).map(|number| format!("s{number}")) {
        agent.begin("run_command", large(&name, &format!("touch {name}; sleep 90")));
        eventually("the command starts", || user.has(&name));
    }
    assert_mentions(agent.refusal("run_command", large("s9", "true")), "8 of those are in use");
    assert_eq!(agent.run_with("echo small", json!({"pattern": "x"}))["stdout"], "small");
    agent.call("close_session", json!({"session": "s1"}));
    assert_eq!(agent.call("run_command", large("s9", "true"))["exit_code"], 0);
}
