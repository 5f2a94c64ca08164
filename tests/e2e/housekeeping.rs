//! Limits, expiry, pruning and leaks: what keeps a daemon sound for months.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use serde_json::json;

use crate::support::*;

fn open_sessions(user: &User) -> Vec<String> {
    let list = user.ctl_json(&["list"]);
    list["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|session| session["session"].as_str().unwrap().into())
        .collect()
}

fn room_taken(path: &Path) -> u64 {
    let inside =
        fs::read_dir(path).into_iter().flatten().flatten().map(|entry| room_taken(&entry.path()));
    inside.sum::<u64>() + fs::metadata(path).map_or(0, |found| found.blocks() * 512)
}

#[test]
fn a_shell_with_no_job_or_client_expires_and_resumes_in_its_directory() {
    let user = User::new();
    user.config("idle_timeout = '300ms'");
    let agent = user.agent();
    agent.out("true");
    user.ctl_text(&["run", "-s", "job", "--", "sleep 90 &"]);
    user.ctl_text(&["run", "-s", "idle", "--", "cd /usr; export GONE=no"]);
    eventually("only the idle one closes", || open_sessions(&user) == ["main", "job"]);
    let resumed = agent.run_with("echo $PWD ${GONE-yes}", json!({"session": "idle"}));
    assert_eq!(resumed["stdout"], "/usr yes");
    assert_mentions(&resumed["notices"], "resumed");
    drop(agent);
    eventually("the agent's close once it has gone", || open_sessions(&user) == ["job"]);
}

#[test]
fn the_oldest_output_makes_way_even_in_an_open_session() {
    let user = User::new();
    user.config("max_history_mib = 2");
    let agent = user.agent();
    for letter in 'a'..='h' {
        agent.out(&format!(
            "head -c 600000 /dev/zero | tr '\\0' {letter}; echo; echo end of {letter}"
        ));
    }
    user.ctl_text(&["history"]);
    eventually("history fits its limit", || room_taken(&user.state.join("history")) <= 2 << 20);
    let last_line = |id| {
        agent.call("read_output", json!({"command_id": id, "from_line": -1}))["output"].clone()
    };
    assert_mentions(last_line(1), "not stored");
    assert_eq!([last_line(7), last_line(8)], ["end of g", "end of h"]);
    user.ctl_text(&["daemon", "stop"]);
    assert!(user.ctl_text(&["log", "main", "7"]).ends_with("gg\nend of g\n"));
}

#[test]
fn old_history_goes_and_its_numbers_are_not_used_again() {
    let user = User::new();
    user.ctl_text(&["run", "--", "echo old secret"]);
    user.ctl_text(&["kill", "cli"]);
    assert!(user.state_holds("old secret"));
    user.config("max_history_age = '1ms'");
    user.ctl_text(&["run", "-s", "other", "--", "true"]);
    eventually("it is gone", || !user.state_holds("old secret"));
    user.config("");
    user.ctl_text(&["run", "--", "true"]);
    assert_has(
        &user.ctl_json(&["history", "cli"])["history"][0],
        json!({"command_id": 2, "command": "true"}),
    );
}

#[test]
fn with_storing_off_nothing_of_a_command_reaches_the_disk() {
    let user = User::new();
    user.config("store_history = false");
    let agent = user.agent();
    assert_eq!(agent.out("echo hush-hush"), "hush-hush");
    user.ctl_text(&["daemon", "restart"]);
    assert_eq!(agent.call("read_output", json!({"command_id": 1}))["output"], "hush-hush");
    user.ctl_text(&["daemon", "stop"]);
    assert!(!user.state_holds("hush-hush") && !user.state.join("history").exists());
}

#[test]
fn a_long_log_is_rotated() {
    let user = User::new();
    user.ctl_text(&["daemon", "start"]);
    let log = user.socket().with_extension("log");
    fs::write(&log, "old\n".repeat(300_000)).unwrap();
    user.ctl_text(&["run", "--", "true"]);
    assert!(fs::read_to_string(log.with_extension("log.1")).unwrap().starts_with("old\n"));
    let new = fs::read_to_string(log).unwrap();
    assert!(new.contains("started a shell") && !new.contains("old\n"), "{new}");
}

#[test]
fn a_deleted_socket_comes_back() {
    let user = User::new();
    user.ctl_text(&["run", "--", "kept=yes"]);
    for first_call in [&["status"][..], &["run", "--", "true"]] {
        fs::remove_file(user.socket()).unwrap();
        user.ctl_text(first_call);
    }
    user.crash();
    assert_eq!(user.ctl_text(&["run", "--", "echo $kept"]), "yes\n");
}

#[test]
fn an_old_shell_reaches_the_ssh_agent_of_the_latest_login() {
    let mut user = User::new();
    let [first, second, third] = ["first", "second", "third"].map(|name| user.home.join(name));
    let _listeners = [&first, &third].map(|path| UnixListener::bind(path).unwrap());
    let cut_off = UnixListener::bind(&second).unwrap();
    let mut agent_seen_after_login = |socket: &Path| {
        user.environment.insert("SSH_AUTH_SOCK".into(), socket.to_str().unwrap().into());
        user.ctl_text(&["run", "--", "basename $(readlink $SSH_AUTH_SOCK)"])
    };
    assert_eq!(agent_seen_after_login(&first), "first\n");
    assert_eq!(agent_seen_after_login(&second), "first\n", "an agent that works is left alone");
    fs::remove_file(&first).unwrap();
    assert_eq!(agent_seen_after_login(Path::new("")), "second\n");
    drop(cut_off);
    eventually("a socket that nobody listens on is replaced", || {
        agent_seen_after_login(&third) == "third\n"
    });
}

#[test]
fn two_hundred_sessions_work_at_once() {
    let user = User::new();
    let agent = user.agent();
    for round in ["me=NUMBER; echo $me", "echo $me"] {
        let begin = |number: u32| {
            let command = round.replace("NUMBER", &number.to_string());
            agent.begin(
                "run_command",
                json!({"session": format!("s{number}"), "command": command, "timeout": 120}),
            )
        };
        for (number, call) in (0..200).map(begin).collect::<Vec<_>>().into_iter().enumerate() {
            assert_eq!(agent.finish(call).unwrap()["stdout"], number.to_string());
        }
        user.ctl_text(&["daemon", "restart"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_thousand_sessions_leave_nothing_behind() {
    let user = User::new();
    let agent = user.agent();
    let cycle = |numbers: std::ops::Range<u32>| {
        for session in numbers.map(|number| format!("s{}", number % 100)) {
            assert_eq!(agent.run_with("echo on", json!({"session": session}))["stdout"], "on");
            agent.call("close_session", json!({"session": session}));
        }
    };
    cycle(0..100);
    let pids = [user.daemon_pid(), user.keeper_pid()];
    let descriptors = || pids.map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count());
    let heap_kib = || user.daemon_memory_kib("RssAnon");
    let before = (descriptors(), heap_kib());
    cycle(100..1000);
    eventually("descriptors return", || {
        descriptors().iter().zip(before.0).all(|(now, then)| *now <= then)
    });
    let children = || {
        user.command("ps")
            .args(["-o", "pid=", "--ppid", &format!("{},{}", pids[0], pids[1])])
            .output()
            .unwrap()
    };
    eventually("only the daemon is left", || {
        children().stdout.trim_ascii() == pids[0].to_string().as_bytes()
    });
    // The daemon's own record and its events.
    assert_eq!(user.read(format!("/proc/{}/maps", pids[0])).matches("cleat-memory").count(), 2);
    assert!(heap_kib() < before.1 + 1024, "from {} to {} KiB", before.1, heap_kib());
    assert_eq!(
        fs::read_dir(user.socket().with_extension("run")).unwrap().count(),
        1,
        "only the hooks"
    );
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn the_memory_of_many_calls_at_once_is_given_back() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    let heap_kib = || user.daemon_memory_kib("RssAnon");
    let before = heap_kib();
    let first = agent.begin("run_command", json!({"command": until_exists("go")}));
    let padded = json!({"command": format!(": {}", "x".repeat(20_000)), "timeout": 300});
    let others: Vec<_> = (0..100).map(|_| agent.begin("run_command", padded.clone())).collect();
    eventually("the calls wait in the daemon", || heap_kib() > before + 4000);
    user.write("go", "");
    for call in [first].into_iter().chain(others) {
        assert_has(&agent.finish(call).unwrap(), json!({"exit_code": 0}));
    }
    eventually("the daemon shrinks", || heap_kib() < before + 2000);
}

#[test]
#[cfg(target_os = "linux")]
fn closing_names_the_processes_that_detached_themselves() {
    let user = User::new();
    let agent = user.agent();
    let detach = |session: &str| {
        let command = format!(
            "setsid -f sh -c 'echo $$ > {session}.new; mv {session}.new {session}; exec sleep \
             60'; {}; cat {session}",
            until_exists(session)
        );
        agent.run_with(&command, json!({"session": session}))["stdout"]
            .as_str()
            .unwrap()
            .parse::<i32>()
            .unwrap()
    };
    let pids = [detach("closing"), detach("other")];
    let notices = agent.call("close_session", json!({"session": "closing"}))["notices"].to_string();
    assert!(pids.into_iter().all(is_alive));
    pids.into_iter().for_each(|pid| signal(pid, rustix::process::Signal::KILL));
    assert_eq!(
        pids.map(|pid| notices.contains(&format!("(pid {pid})"))),
        [true, false],
        "{notices}"
    );
}
