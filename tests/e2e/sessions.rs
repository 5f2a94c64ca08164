//! Which shell a call gets, and what it starts with.

use serde_json::json;

use crate::support::*;

#[test]
fn a_shell_and_its_command_outlive_the_agent() {
    let user = User::new();
    let first = user.agent();
    first.out("kept=yes; go=$PWD/go; cd /usr");
    first.leave_running("echo ready; until test -e $go; do sleep 0.01; done; echo finished");
    drop(first);

    let second = user.agent();
    for part in ["bash", "main (resumed as your default) in /usr, running: `echo ready;"] {
        assert_mentions(&second.hello["instructions"], part);
    }
    user.write("go", "");
    let result = second.call("wait_for", json!({}));
    assert_has(&result, json!({"output": "finished", "exit_code": 0}));
    assert_mentions(&result["notices"], "/usr");
    assert_has(&second.run("echo $kept"), json!({"stdout": "yes", "notices": null}));
}

#[test]
fn live_agents_never_share_a_default() {
    let user = User::new();
    let (one, two) = (user.agent(), user.agent());
    one.out("who=one");
    two.out("who=two");
    one.run_with("who=both", json!({"session": "web"}));
    assert_eq!([one.out("echo $who"), two.out("echo $who")], ["one", "two"]);
    assert_eq!(two.run_with("echo $who", json!({"session": "web"}))["stdout"], "both");
    assert_eq!(one.session_names(), ["main", "main-2", "web"]);

    drop((one, two));
    assert_eq!(user.agent().out("echo $who"), "two", "the most recently used");
    let pinned = Agent::start(user.command("cleat-mcp").args(["--session", "web"]));
    assert_eq!(pinned.out("echo $who"), "both");
}

#[test]
fn a_project_is_a_work_tree_and_an_id_reaches_any() {
    let user = User::new();
    user.write(".git/HEAD", "");
    user.write("sub/file", "");
    user.agent().out("true");
    let below = Agent::start(user.command("cleat-mcp").current_dir(user.project.join("sub")));
    assert!(below.out("pwd").ends_with("/sub"), "a default from another directory is not resumed");
    assert_eq!(below.session_names(), ["main", "main-2"]);

    let elsewhere = Agent::start(user.command("cleat-mcp").arg("--project").arg(&user.home));
    assert!(elsewhere.session_names().is_empty());
    let id = elsewhere.call("list_sessions", json!({"all": true}))["sessions"][1]["id"].take();
    assert_mentions(&elsewhere.run_with("pwd", json!({"session": id}))["stdout"], "/sub");
}

#[test]
fn an_unknown_name_lists_the_known_ones() {
    let user = User::new();
    let agent = user.agent();
    agent.run_with("true", json!({"session": "web"}));
    assert_mentions(agent.refusal("read_screen", json!({"session": "wbe"})), "project: web.");
    assert_mentions(
        agent.refusal("run_command", json!({"command": "true", "session": "@99"})),
        "@99",
    );
    assert_eq!(
        agent.call("read_screen", json!({}))["state"],
        "idle",
        "any tool creates the default"
    );
}

#[test]
fn the_environment_and_umask_are_the_clients() {
    let user = User::new();
    run_program(user.command("cleatctl").args(["daemon", "start"]).env("DAEMONS", "1"));
    let mut server = user.command("sh");
    server.args(["-c", "umask 027; exec cleat-mcp"]).envs([
        ("MINE", "dummy-4711"),
        ("TMUX", "x"),
        ("CLAUDECODE", "1"),
    ]);
    let agent = Agent::start(&mut server);
    assert_eq!(
        agent.out(
            "echo $MINE ${DAEMONS-}${TMUX-}${CLAUDECODE-}$TERM $CLEAT_INSIDE $(umask) | tr 4 x"
        ),
        "dummy-x711 xterm-256color @1 0027"
    );
    assert_eq!(agent.out("locale charmap"), "UTF-8");
    user.ctl_text(&["daemon", "stop"]);
    assert!(!user.state_holds("dummy-4711"));
}

#[test]
fn overlapping_calls_take_turns() {
    each(ALL, |user| {
        let agent = user.agent();
        let calls: Vec<_> = (0..30)
            .map(|n| agent.begin("run_command", json!({"command": format!("echo {n}")})))
            .collect();
        for (n, call) in calls.into_iter().enumerate() {
            assert_eq!(agent.finish(call).unwrap()["stdout"], n.to_string());
        }
    });
}

#[test]
fn a_queued_command_whose_timeout_passes_never_runs() {
    let user = User::new();
    let agent = user.agent();
    let first = agent
        .begin("run_command", json!({"command": format!("touch begun; {}", until_exists("go"))}));
    eventually("the first command starts", || user.has("begun"));
    assert_mentions(
        agent.refusal("run_command", json!({"command": "touch late", "timeout": 0.05})),
        "waited its turn",
    );
    assert_eq!(agent.call("read_screen", json!({}))["state"], "running", "reads do not queue");
    user.write("go", "");
    assert_eq!(agent.finish(first).unwrap()["exit_code"], 0);
    assert_eq!(agent.out("ls -1"), "begun\ngo");
}

#[test]
fn a_listing_follows_a_running_command_to_its_directory() {
    each(ALL, |user| {
        std::os::unix::fs::symlink("/usr", user.project.join("link")).unwrap();
        let agent = user.agent();
        let listed = || agent.call("list_sessions", json!({}))["sessions"][0]["cwd"].take();
        agent.out("cd link");
        agent.leave_running("echo ready; sleep 90");
        assert_eq!(listed(), user.project.join("link").to_str().unwrap());
        agent.call("interrupt", json!({}));
        agent.leave_running("cd /usr/lib; echo ready; sleep 90");
        assert_eq!(listed(), "/usr/lib");
    });
}

#[test]
fn a_person_is_not_told_of_a_flag_where_a_key_of_the_config_is_meant() {
    let user = User::new();
    for (config, expected) in [
        ("shel = 'zsh'", "expected one of `shell`"),
        ("shell = 'absent'", "The shell in config.toml is absent"),
    ] {
        user.config(config);
        let refused = user.ctl(&["run", "-s", "main", "--", "true"]);
        assert_mentions(String::from_utf8(refused.stderr).unwrap(), expected);
    }
}

#[test]
fn a_persons_interrupt_takes_no_credit_for_an_earlier_one() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running("echo ready; sleep 90");
    assert_eq!(user.ctl_text(&["interrupt", "main"]), "Ctrl-C stopped the command.\n");
    assert_eq!(user.ctl_text(&["interrupt", "main"]), "No command was running.\n");
    assert_has(&user.ctl_json(&["interrupt", "main"]), json!({"recovered": null}));
    // The agent has yet to learn what became of its command.
    assert_has(&agent.call("interrupt", json!({})), json!({"recovered": "interrupt"}));
}
