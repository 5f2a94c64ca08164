//! The stream of events, and what it feeds: `cleatctl events`, notifications and the monitor.

use serde_json::json;

use crate::support::*;

fn follow(user: &User, flags: &[&str]) -> Lines {
    let events = Lines::of(user.command("cleatctl").args(["events", "--json"]).args(flags));
    assert_eq!(events.next_json(), json!({"event": "ready"}));
    events
}

#[test]
fn a_command_is_told_from_its_start_to_its_sessions_close() {
    each(ALL, |user| {
        let (agent, events) = (user.agent(), follow(&user, &[]));
        let command = "sh -c 'read line; exit 3'";
        agent.run(command);
        let started =
            json!({"event": "started", "session": "main", "command_id": 1, "command": command});
        assert_eq!(events.next_json(), started);
        assert_has(&events.next_json(), json!({"event": "input", "state": "awaiting-input"}));
        agent.enter("");
        let ended = events.next_json();
        assert_has(&ended, json!({"event": "ended", "command_id": 1, "exit_code": 3}));
        assert!(ended["duration_ms"].is_u64(), "{ended}");
        agent.call("close_session", json!({}));
        assert_eq!(events.next_json(), json!({"event": "closed", "session": "main"}));
    });
}

#[test]
fn another_projects_events_come_only_with_all() {
    let user = User::new();
    let (own, all) = (follow(&user, &[]), follow(&user, &["--all"]));
    let elsewhere = user.home.to_str().unwrap();
    user.ctl_text(&["--project", elsewhere, "run", "echo elsewhere"]);
    user.ctl_text(&["run", "echo here"]);
    assert_eq!(own.next_json()["command"], "echo here");
    assert_has(&all.next_json(), json!({"command": "echo elsewhere", "project": elsewhere}));
}

#[test]
fn the_stream_goes_on_across_a_restart_and_a_crash_and_repeats_nothing() {
    let user = User::new();
    let (agent, events) = (user.agent(), follow(&user, &[]));
    for id in 1..=4 {
        agent.run_with(
            &format!("echo ready; {}", until_exists(&format!("go-{id}"))),
            json!({"pattern": "ready"}),
        );
        match id % 2 {
            0 => user.crash(),
            _ => drop(user.ctl_text(&["daemon", "restart"])),
        }
        user.write(&format!("go-{id}"), "");
        agent.call("wait_for", json!({}));
    }
    agent.call("close_session", json!({}));
    for id in 1..=4 {
        for kind in ["started", "ended"] {
            assert_has(&events.next_json(), json!({"event": kind, "command_id": id}));
        }
    }
    assert_eq!(events.next_json()["event"], "closed");
}

#[test]
fn a_stalled_reader_holds_nobody_up_and_is_told_how_much_it_missed() {
    const COMMANDS: u64 = 3000;
    let user = User::new();
    let (agent, events) = (user.agent(), follow(&user, &[]));
    let command = format!(": {}", "long".repeat(240));
    (0..COMMANDS).for_each(|_| drop(agent.out(&command)));
    let (mut given, mut missed) = (0, 0);
    while given + missed < 2 * COMMANDS {
        match events.next_json()["count"].as_u64() {
            Some(count) => missed += count,
            None => given += 1,
        }
    }
    assert!(missed > 0 && given + missed == 2 * COMMANDS, "{given} given, {missed} missed");
}

#[test]
fn the_text_form_is_one_line_without_control_characters() {
    let user = User::new();
    let events = Lines::of(user.command("cleatctl").arg("events"));
    assert_eq!(events.next(), "ready");
    user.ctl(&["run", "true '\x1b[2J'\nfalse"]);
    let started = events.next();
    assert!(
        started.starts_with("started  cli  1  true") && started.ends_with("false"),
        "{started}"
    );
    assert!(!started.contains('\x1b'), "{started:?}");
    assert_mentions(events.next(), "ended    cli  1  status 1 after");
}

/// Has each notification added to a file as one line, and returns a function that reads them.
fn record_notifications(user: &User, after: &str) -> impl Fn() -> Vec<String> + use<> {
    let file = user.home.join("notifications");
    user.config(&format!(
        r#"notify_command = ["sh", "-c", 'printf "%s | %s\n" "$1" "$2" >> "$0"', {file:?}]
           notify_after = "{after}""#
    ));
    move || std::fs::read_to_string(&file).unwrap_or_default().lines().map(String::from).collect()
}

#[test]
fn the_person_is_notified_of_what_nobody_else_sees() {
    let user = User::new();
    let notifications = record_notifications(&user, "1ms");
    let agent = user.agent();
    // A call waits for the first, and the person is attached for the second.
    agent.out("sleep 0.01");
    let viewer = Viewer::attach(&user);
    assert_eq!(agent.run("read -rs seen")["state"], "password");
    agent.call("interrupt", json!({}));
    viewer.detach();
    eventually("it has detached", || user.ctl_json(&["list"])["sessions"][0]["held_by"] == "agent");

    agent.leave_running(&format!(
        ": '$(touch made)'; echo ready; {}; read -rs x",
        until_exists("go")
    ));
    user.write("go", "");
    eventually("the password prompt is told", || notifications().len() == 1);
    assert_mentions(&notifications()[0], "Session main asks for a password");
    agent.call("close_session", json!({}));

    agent.leave_waiting("build", "(exit 7)");
    user.write("build", "");
    eventually("the end is told", || notifications().len() == 2);
    assert_mentions(&notifications()[1], "Ended with status 7 after ");
    assert_mentions(&notifications()[1], " s, in session build.");
    assert!(!user.has("made"));
}

#[test]
fn a_short_command_is_not_worth_a_notification() {
    let user = User::new();
    let notifications = record_notifications(&user, "1h");
    let agent = user.agent();
    agent.leave_running(&format!("echo ready; {}", until_exists("go")));
    user.write("go", "");
    user.await_state("idle");
    agent.run("read -rs x");
    eventually("the later prompt is told", || !notifications().is_empty());
    assert!(matches!(&notifications()[..], [only] if only.contains("password")));
}

/// The monitor of an agent whose process is this one, and so the parent of the test's servers.
fn monitor(user: &User) -> Lines {
    let agent = std::process::id().to_string();
    Lines::of(user.command("cleatctl").arg("monitor").env("CLAUDE_PID", agent))
}

#[test]
fn the_monitor_tells_only_what_its_own_agent_has_left_running_and_not_heard_of() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    let monitor = monitor(&user);

    agent.leave_waiting("awaited", "true");
    let wait = agent.begin("wait_for", json!({"session": "awaited"}));
    // This is answered after the wait has begun.
    agent.call("read_screen", json!({"session": "awaited"}));
    user.write("awaited", "");
    assert_eq!(agent.finish(wait).unwrap()["exit_code"], 0);

    // This server's parent leaves at once, so it does not descend from the agent.
    let script = "exec 3<&0; cleat-mcp <&3 &";
    let stranger = Agent::start(user.command("sh").args(["-c", script]));
    stranger.leave_waiting("foreign", "true");
    user.write("foreign", "");

    agent.leave_waiting("build", "echo its-output; read -rs x; (exit 4)");
    user.write("build", "");
    assert_eq!(
        monitor.next(),
        "cleat: command 1 in session build asks for a password. wait_for with session \"build\" \
         gives its prompt."
    );
    user.crash();
    user.ctl_text(&["send", "build", "--enter", "--confirm-password-prompt"]);
    let ended = monitor.next();
    assert_mentions(&ended, "command 1 in session build has ended with status 4");
    assert_lacks(&ended, "its-output");

    agent.leave_waiting("own", "true");
    agent.call("close_session", json!({"session": "own"}));
    for verb in ["kill", "restart"] {
        agent.leave_waiting(verb, "true");
        user.ctl_text(&[verb, verb]);
        assert_mentions(monitor.next(), &format!("closed or restarted session {verb},"));
        let rest = agent.call("read_output", json!({"session": verb, "command_id": 1}));
        assert_mentions(&rest["output"], "ready");
    }
}
