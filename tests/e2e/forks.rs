//! Forks, and sessions that start `from` another.

use std::fs;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn fork(agent: &Agent, command: &str, mut arguments: Value) -> Value {
    arguments["fork"] = true.into();
    agent.run_with(command, arguments)
}

/// Exports a variable with every byte but NUL, and returns a command that prints its checksum.
fn export_every_byte(user: &User, agent: &Agent) -> &'static str {
    user.write("bytes", (1..=255).collect::<Vec<u8>>());
    agent.out(match user.is_fish() {
        true => "set -gx ODD (cat bytes | string collect)",
        false => "export ODD=\"$(cat bytes)\"",
    });
    "printenv ODD | cksum"
}

#[test]
fn a_fork_has_the_sessions_state_and_changes_none_of_it() {
    each(ALL, |user| {
        user.rc("export FROM_RC=yes");
        let agent = user.agent();
        assert_eq!(fork(&agent, "echo $FROM_RC", json!({}))["stdout"], "yes");
        let checksum = export_every_byte(&user, &agent);
        agent.out("cd /usr; umask 027; export KEPT='made-up value'");
        let result =
            fork(&agent, "echo $KEPT $PWD; umask; cd /; export KEPT=no; exit 3", json!({}));
        let stdout = "made-up value /usr\n0027";
        assert_eq!(
            result,
            json!({"stdout": stdout, "exit_code": 3, "completed": true, "state": "idle"})
        );
        assert_eq!(fork(&agent, checksum, json!({}))["stdout"], agent.out(checksum));
        assert_eq!(agent.out("echo $KEPT $PWD"), "made-up value /usr");
        assert_eq!(agent.session_names(), ["main"]);
    });
}

#[test]
fn forks_run_together_beside_a_busy_session_and_where_that_now_is() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running("mkdir meet; cd meet; echo ready; sleep 90");
    let meet = |number| {
        format!("touch {number}; until test $(ls | wc -l) = 6; do sleep 0.01; done; echo {number}")
    };
    let start = |number| agent.begin("run_command", json!({"command": meet(number), "fork": true}));
    for (number, call) in (0..6).map(start).collect::<Vec<_>>().into_iter().enumerate() {
        assert_eq!(agent.finish(call).unwrap()["stdout"], number.to_string());
    }
    assert!(user.has("meet/5"));
}

#[test]
fn forks_leave_nothing_behind() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    user.ctl_text(&["history"]);
    let files = || user.command("find").arg(&user.state).output().unwrap().stdout;
    let descriptors =
        || fs::read_dir(format!("/proc/{}/fd", user.keeper_pid())).map(Iterator::count).ok();
    let before = (files(), descriptors());
    for round in 0..40 {
        assert_eq!(fork(&agent, "echo hi", json!({"tty": round % 2 == 0}))["stdout"], "hi");
    }
    // This one lasts until its history has been written.
    fork(&agent, "until ls $CLEAT_HOME/history/*/fork-*/journal; do sleep 0.01; done", json!({}));
    let result = fork(&agent, "nohup sleep 90 >/dev/null 2>&1 & echo $!", json!({}));
    assert_mentions(&result["notices"], "jobs end with it");
    eventually("the job ends", || !is_alive(result["stdout"].as_str().unwrap()));
    eventually("all is as before", || (files(), descriptors()) == before);
    assert!(!user.state_holds("fork-"));
}

#[test]
fn an_unfinished_or_cut_fork_is_a_session_until_its_end_is_given() {
    let user = User::new();
    let agent = user.agent();
    let first = fork(&agent, "read -p 'Name? ' name; seq 9000; echo hello $name", json!({}));
    assert_has(&first, json!({"stdout": "Name?", "state": "awaiting-input", "command_id": 1}));
    let session = &first["session"];
    assert_eq!(agent.session_names(), ["main", session.as_str().unwrap()]);
    let last = agent.call("send_keys", json!({"session": session, "keys": "pear", "enter": true}));
    assert_has(&last, json!({"exit_code": 0, "completed": true, "state": "idle"}));
    let cut = fork(&agent, "seq 9000; echo hello plum >&2", json!({"max_chars": 200}));
    assert_eq!(agent.session_names(), ["main"]);
    for (session, line) in [(session, "hello pear"), (&cut["session"], "hello plum")] {
        let page = agent
            .call("read_output", json!({"session": session, "command_id": 1, "from_line": -1}));
        assert_eq!(page["output"], line);
    }
    assert_mentions(&cut["notices"], cut["session"].as_str().unwrap());
    assert_mentions(agent.refusal("wait_for", json!({"session": session})), "has ended");
    let again = json!({"session": session, "command": "true"});
    assert_mentions(agent.refusal("run_command", again), "has ended");
}

#[test]
fn a_fork_takes_pipes_long_texts_watches_and_the_ladder() {
    let user = User::new();
    let agent = user.agent();
    agent.call("watch_files", json!({"path": "."}));
    let result = fork(
        &agent,
        "cat; touch made; echo out; echo err >&2; kill -SEGV $$",
        json!({"tty": false}),
    );
    assert_has(&result, json!({"stdout": "out", "stderr": "err", "signal": "SIGSEGV"}));
    assert_eq!(result["files_changed"]["created"], json!([user.project.join("made")]));
    let long = format!("wc -c <<END\n{}\nEND", "x".repeat(999_999));
    assert_eq!(fork(&agent, &long, json!({}))["stdout"].as_str().unwrap().trim(), "1000000");
    let stopped = fork(&agent, "sleep 90; :", json!({"timeout": 0.3, "on_timeout": "recover"}));
    assert_has(&stopped, json!({"completed": true, "session": null}));
    assert!(stopped["recovered"].is_string(), "{stopped}");
}

#[test]
fn a_fork_runs_once_through_crashes_and_restarts() {
    let user = User::new();
    let agent = user.agent();
    let command = format!("echo ran | tee -a runs; {}; echo over >&2; exit 3", until_exists("go"));
    let call = agent.begin("run_command", json!({"command": command, "fork": true, "tty": false}));
    eventually("it starts", || user.has("runs"));
    user.crash();
    user.ctl_text(&["daemon", "restart"]);
    user.write("go", "");
    let expected = json!({"stdout": "ran", "stderr": "over", "exit_code": 3, "session": null});
    assert_has(&agent.finish(call).unwrap(), expected);
    assert_eq!(agent.out("cat runs"), "ran");
    assert_eq!(agent.session_names(), ["main"]);
}

#[test]
fn nothing_is_copied_from_a_nested_shell_or_after_its_loss() {
    let user = User::new();
    let agent = user.agent();
    agent.run("bash --norc");
    let copies = [json!({"fork": true}), json!({"session": "new", "from": "main"})];
    let expect_refusal = |part| {
        for mut arguments in copies.clone() {
            arguments["command"] = "touch wrong-machine".into();
            assert_mentions(agent.refusal("run_command", arguments), part);
        }
    };
    expect_refusal("`bash --norc`");
    agent.run("kill -9 $$");
    expect_refusal("acknowledge");
    assert!(!user.has("wrong-machine"));
}

#[test]
fn a_session_from_another_has_its_variables_whatever_the_start_up_files_set() {
    each(ALL, |user| {
        user.rc("export PLACE=rc GONE=rc; umask 002");
        let agent = user.agent();
        let checksum = export_every_byte(&user, &agent);
        agent.out(if user.is_fish() { "set -e GONE" } else { "unset GONE" });
        agent.out("cd /usr; export PLACE=venv; umask 077");
        let copy = json!({"session": "copy", "from": "main"});
        let show = "printenv PLACE PWD CLEAT_INSIDE GONE";
        assert_eq!(agent.run_with(show, copy.clone())["stdout"], "venv\n/usr\n@2");
        assert_eq!(agent.run_with("sh -c umask", copy.clone())["stdout"], "0077");
        let screen = agent.call("read_screen", json!({"session": "copy", "scrollback": 99}));
        assert!(!screen.to_string().contains("warning"), "{screen}");
        assert_eq!(agent.run_with(checksum, copy)["stdout"], agent.out(checksum));
        assert_eq!(
            agent.run_with("pwd", json!({"session": "copy", "from": "absent"}))["stdout"],
            "/usr"
        );

        let program = json!({"session": "program", "from": "main", "command": "printenv",
                             "args": ["PLACE", "PWD", "MORE"], "cwd": "lib",
                             "env": {"MORE": "added"}});
        agent.call("start_session", program);
        let ended = agent.call("wait_for", json!({"session": "program"}));
        assert_eq!(ended["output"], "venv\n/usr/lib\nadded");
        let absent = json!({"command": "true", "session": "other", "from": "absent"});
        assert_mentions(agent.refusal("run_command", absent), "no session absent");
    });
}

#[test]
fn a_fork_has_what_a_prompt_hook_or_a_new_client_has_changed() {
    let mut user = User::new();
    user.rc("PATH=/rc:$PATH; PROMPT_COMMAND='test -e loaded && export LOADED=yes'");
    user.agent().out("touch loaded");
    user.environment.insert("TOKEN".into(), "new".into());
    *user.environment.get_mut("PATH").unwrap() += ":/new";
    let result = fork(&user.agent(), "echo $LOADED $TOKEN ${PATH%%:*} ${PATH##*:}", json!({}));
    assert_eq!(result["stdout"], "yes new /rc /new");
}

#[test]
fn ctrl_c_in_cleatctl_stops_the_fork_and_not_its_session() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running("echo ready; sleep 90");
    let mut run = user.command("cleatctl");
    run.args(["run", "-s", "main", "--fork", "--", "echo started; exec sleep 90"]);
    let mut run = run.stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(run.stdout.as_mut().unwrap(), &mut [0; 7]).unwrap();
    signal(run.id() as i32, Signal::INT);
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_has(&user.ctl_json(&["list"])["sessions"][0], json!({"state": "running"}));
    eventually("the fork closes", || agent.session_names() == ["main"]);
}

#[test]
fn a_fork_follows_a_renamed_directory_and_keeps_names_that_no_shell_can_set() {
    each(ALL, |mut user| {
        user.environment.insert("a.b".into(), "dot".into());
        let agent = user.agent();
        agent.out("mkdir old; cd old; mv ../old ../new");
        assert_eq!(fork(&agent, "basename $PWD; printenv a.b", json!({}))["stdout"], "new\ndot");
        fs::remove_dir(user.project.join("new")).unwrap();
        let refusal = agent.refusal("run_command", json!({"command": "true", "fork": true}));
        assert_mentions(refusal, "is gone");
    });
}

#[test]
fn from_opens_the_default_shell_and_no_other() {
    for (mut arguments, open) in
        [(json!({"fork": true}), &["main"][..]), (json!({"session": "web"}), &["main", "web"])]
    {
        let user = User::new();
        user.rc("export FROM_RC=yes");
        let agent = user.agent();
        arguments["command"] = "echo $FROM_RC".into();
        arguments["from"] = "main-2".into();
        assert_mentions(agent.refusal("run_command", arguments.clone()), "no session main-2");
        assert!(agent.session_names().is_empty());
        arguments["from"] = "main".into();
        assert_eq!(agent.call("run_command", arguments)["stdout"], "yes");
        assert_eq!(agent.session_names(), open);
    }
}
