//! A wait that times out says what its command is doing.

use std::net::TcpListener;

use serde_json::json;

use crate::support::*;

/// Starts `command`, and waits until its activity has all the `parts`.
#[track_caller]
fn expect_activity(agent: &Agent, command: &str, parts: &[&str]) {
    agent.run_with(command, json!({"timeout": 0.05}));
    eventually_ok(|| {
        let result = agent.call("wait_for", json!({"timeout": 0.05}));
        match result["activity"].as_str() {
            Some(activity) if parts.iter().all(|part| activity.contains(part)) => Ok(()),
            _ => Err(format!("{parts:?} for {command}, which gives {result}")),
        }
    });
    agent.call("interrupt", json!({"force": true}));
}

#[test]
fn it_names_the_process_that_the_others_wait_for() {
    each(&[Shell::Bash, Shell::Zsh, Shell::Fish4], |user| {
        let agent = user.agent();
        // An earlier command's job is no part of a later one.
        agent.out("nice yes >/dev/null &");
        expect_activity(
            &agent,
            "timeout 90 sh -c 'sleep 90; :' | cat | sort",
            &["`sleep`", "sleeping"],
        );
        expect_activity(
            &agent,
            "sleep 90 | sha256sum /dev/zero",
            &["`sha256sum`", "using the CPU"],
        );
        expect_activity(&agent, "echo \"$(sleep 90)\"", &["`sleep`"]);
        expect_activity(&agent, "sh -c 'sleep 90 & kill -STOP $!; wait'", &["is stopped"]);
        assert_has(&agent.run("head -1"), json!({"state": "awaiting-input", "activity": null}));
    });
}

#[test]
fn it_names_a_lock_and_whoever_holds_it_now() {
    let user = User::new();
    let agent = user.agent();
    let lock =
        |call: &str| format!("python3 -c 'import fcntl, os; f = open(\"lock\", \"a\"); {call}");
    let hold = "print(os.getpid(), \"ready\", flush=True); os.system(\"sleep 90\")'";
    for (holder, waiter) in [
        (
            "sh -c 'exec 9>lock; flock 9; echo $$ ready; exec sleep 90'".to_owned(),
            "flock lock true".to_owned(),
        ),
        (lock("fcntl.lockf(f, 2); ") + hold, lock("fcntl.lockf(f, 2)'")),
    ] {
        let held = agent.run_with(&holder, json!({"session": "holder", "pattern": r"\d ready"}));
        let pid = held["stdout"].as_str().unwrap().split(' ').next().unwrap();
        expect_activity(&agent, &waiter, &["/lock, which", &format!("(pid {pid}) holds")]);
        agent.call("close_session", json!({"session": "holder"}));
    }
}

#[test]
fn it_names_a_tcp_peer() {
    let user = User::new();
    let agent = user.agent();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let peer = silent.local_addr().unwrap();
    let connect =
        format!("import socket; s = socket.create_connection(('127.0.0.1', {})", peer.port());
    for (rest, doing) in [
        ("); s.recv(1)", "data from"),
        (", 90); s.recv(1)", "data from"),
        ("); s.sendall(bytes(1 << 26))", "sending to"),
    ] {
        let part = format!("{doing} TCP peer {peer}");
        expect_activity(
            &agent,
            &format!("python3 -c \"{connect}{rest}\" | cat"),
            &["`python3`", &part],
        );
    }
    // With its queue full, a listener answers no more requests.
    let full = "import socket; l = socket.create_server(('127.0.0.1', 0), backlog=0); \
                [socket.create_connection(l.getsockname(), 90) for _ in range(9)]";
    expect_activity(
        &agent,
        &format!("python3 -c \"{full}\""),
        &["connecting to TCP peer 127.0.0.1:"],
    );
    let serve = "python3 -m http.server --bind 127.0.0.1 0";
    expect_activity(&agent, serve, &["waiting for connections"]);
}
