//! History on a disk that fills up, fails or loses files.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Limits the size of the daemon's files to one block, which fails writes as a full disk does.
#[cfg(target_os = "linux")]
fn set_disk_full(user: &User, is_full: bool) {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    // A listing waits for what the session has printed so far to be written.
    user.ctl_text(&["history", "main"]);
    let limit = Rlimit { current: is_full.then_some(4096), maximum: None };
    prlimit(Pid::from_raw(user.daemon_pid()), Resource::Fsize, limit).unwrap();
}

fn page(agent: &Agent, id: u64, from_line: i64, lines: u64) -> Value {
    let arguments =
        json!({"session": "main", "command_id": id, "from_line": from_line, "lines": lines});
    agent.call("read_output", arguments)["output"].take()
}

fn latest_id(user: &User) -> u64 {
    let history = user.ctl_json(&["history", "main"])["history"].take();
    history.as_array().unwrap().last().unwrap()["command_id"].as_u64().unwrap()
}

/// Guards against losses that were known only in memory, and whose lines were not counted.
#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_shifts_no_line_and_its_loss_is_told_for_good() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    set_disk_full(&user, true);
    let command = format!("seq 100000; {}; seq 100001 300000", until_exists("go"));
    agent.run_with(&command, json!({"pattern": "^100000$"}));
    set_disk_full(&user, false);
    user.write("go", "");
    assert_has(&agent.call("wait_for", json!({})), json!({"exit_code": 0}));

    let check = |agent: &Agent| {
        assert_eq!(page(agent, 2, 150_000, 2), "150000\n150001");
        assert_mentions(page(agent, 2, 50_000, 2), "bytes of output were not stored]");
        let log = user.ctl_text(&["log", "main", "2"]);
        assert!(log.contains("not stored]") && !log.contains('\0') && log.ends_with("300000\n"));
    };
    check(&agent);
    user.ctl_text(&["daemon", "restart"]);
    check(&agent);
    agent.call("close_session", json!({}));
    check(&agent);
    user.cut_power();
    check(&user.agent());
}

/// Guards against ids that were given out again, so that another command's output was read.
#[test]
#[cfg(target_os = "linux")]
fn ids_go_on_even_if_the_daemon_stops_while_the_disk_is_full() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    set_disk_full(&user, true);
    for _ in 0..10 {
        agent.out(&format!("seq 200 # {}", "x".repeat(1000)));
    }
    drop(agent);
    user.ctl_text(&["daemon", "stop"]);

    let agent = user.agent();
    agent.out("echo later");
    assert_eq!(latest_id(&user), 12);
    let refusal = agent.refusal("read_output", json!({"command_id": 11}));
    assert_mentions(refusal, "command_id 11");
}

#[test]
fn without_history_lines_keep_their_numbers_and_ids_go_on() {
    let user = User::new();
    user.config("store_history = false");
    let agent = user.agent();
    agent.out("seq 100000");
    assert_eq!(page(&agent, 1, 99_000, 1), "99000");
    assert_mentions(page(&agent, 1, 5, 1), "not stored]");
    drop(agent);
    user.ctl_text(&["daemon", "stop"]);

    let agent = user.agent();
    assert_has(&agent.run("seq 100000"), json!({"command_id": 2}));
    assert_mentions(agent.refusal("read_output", json!({"command_id": 1})), "not stored");
}

#[test]
fn deleting_history_under_a_live_session_costs_only_what_it_held() {
    let user = User::new();
    let agent = user.agent();
    agent.out("seq 100000");
    user.ctl_text(&["history", "main"]);
    fs::remove_dir_all(user.state.join("history")).unwrap();
    agent.out("seq 100001 200000");
    assert_mentions(page(&agent, 1, 7, 1), "not stored]");
    assert_eq!(page(&agent, 2, 7, 1), "100007");

    agent.call("close_session", json!({}));
    assert_mentions(
        String::from_utf8(user.ctl(&["log", "main", "1"]).stderr).unwrap(),
        "not stored",
    );
    assert_eq!(page(&agent, 2, 7, 1), "100007");
}

#[test]
fn a_command_that_has_left_memory_is_read_from_the_journal() {
    let user = User::new();
    let agent = user.agent();
    agent.run("seq 5; false");
    let calls: Vec<_> =
        (0..300).map(|_| agent.begin("run_command", json!({"command": ":"}))).collect();
    calls.into_iter().for_each(|call| drop(agent.finish(call).unwrap()));
    for _ in 0..2 {
        let old = agent.call("read_output", json!({"command_id": 1, "from_line": 4}));
        assert_has(&old, json!({"output": "4\n5", "exit_code": 1}));
        assert_eq!(user.ctl_text(&["log", "main", "1"]), numbers(1..=5) + "\n");
        user.ctl_text(&["daemon", "restart"]);
    }
    assert_eq!(latest_id(&user), 301);
}
