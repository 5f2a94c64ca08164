//! Clients of one release with the daemon of the other, and the files that the release wrote.

use serde_json::json;

use super::{assert_new_daemon, with_release};
use crate::support::*;

/// A day's work through cleat-mcp and cleatctl, with whichever programs the user has.
fn work(user: &User) {
    let agent = user.agent();
    let long = agent.run_with("kept=yes; seq 9000; (exit 2)", json!({"max_chars": 500}));
    assert_has(&long, json!({"exit_code": 2, "truncated": true, "total_lines": 9000}));
    let page = json!({"command_id": long["command_id"], "from_line": 4500, "lines": 2});
    assert_eq!(agent.call("read_output", page)["output"], "4500\n4501");

    agent.leave_running("echo ready; read answer; echo \"got $answer\"");
    assert_mentions(agent.refusal("run_command", json!({"command": "true"})), "read answer");
    let keys = json!({"keys": "this", "enter": true, "pattern": "got this"});
    assert_has(&agent.call("send_keys", keys), json!({"matched": true}));
    assert_has(&agent.call("wait_for", json!({})), json!({"exit_code": 0}));
    assert_mentions(agent.refusal("read_screen", json!({"session": "absent"})), "absent");

    let output = user.ctl(&["run", "-s", "main", "--", "echo $kept; (exit 7)"]);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"yes\n"[..]));
    assert_eq!(user.ctl_text(&["log", "main"]), "yes\n");
    assert_mentions(user.ctl_text(&["history", "main"]), "seq 9000");
    let mut viewer = Viewer::attach(user);
    viewer.press("echo $kept$kept\r");
    viewer.expect("yesyes");
    viewer.detach();
    user.ctl_text(&["kill", "main"]);
    assert_eq!(user.ctl(&["screen", "main"]).status.code(), Some(1));
}

#[test]
#[ignore = "needs the released programs"]
fn released_clients_work_with_the_new_daemon() {
    let mut user = User::new();
    user.ctl_text(&["daemon", "start"]);
    with_release(&mut user, work);
    assert_new_daemon(&user);
}

/// They may upgrade it, which must cost the sessions that it has nothing.
#[test]
#[ignore = "needs the released programs"]
fn new_clients_work_with_the_released_daemon() {
    let mut user = User::new();
    let earlier = with_release(&mut user, |user| {
        Agent::start(user.command("cleat-mcp").args(["--session", "earlier"]))
    });
    earlier.leave_running(&format!("plain=kept; echo ready; {}; (exit 6)", until_exists("go")));
    work(&user);
    user.write("go", "");
    assert_has(&earlier.call("wait_for", json!({})), json!({"exit_code": 6}));
    assert_eq!(earlier.out("echo $plain"), "kept");
}

#[test]
#[ignore = "needs the released programs"]
fn setup_upgrades_the_released_daemon_before_it_writes_keys_that_it_would_refuse() {
    let mut user = User::new();
    with_release(&mut user, |user| user.ctl_text(&["run", "kept=yes"]));
    user.ctl_text(&["setup", "cursor"]);
    assert_new_daemon(&user);
    assert_eq!(user.ctl_text(&["run", "echo $kept"]), "yes\n");
    assert_eq!(user.ctl_json(&["config"]).to_string().matches("\"mask_secrets\":true").count(), 1);
}

/// The new daemon may refuse, since the released one cannot read its records.
#[test]
#[ignore = "needs the released programs"]
fn a_restart_towards_the_released_daemon_costs_no_shell() {
    let mut user = User::new();
    let agent = user.agent();
    agent.out("plain=kept");
    with_release(&mut user, |user| user.ctl(&["daemon", "restart"]));
    assert_eq!(agent.out("echo $plain"), "kept");
}

#[test]
#[ignore = "needs the released programs"]
fn history_that_the_release_wrote_opens_whole_and_goes_on() {
    let mut user = User::new();
    user.config("max_command_output_mib = 1");
    let commands = [r"printf '\033[1mbold\033[0m é\nold\rnew\n'; false", "seq 200000", "cd /usr"];
    // The listing, and the output of each command. The second has lost its middle to the limit.
    let read = |user: &User| {
        let mut listing = user.ctl_json(&["history", "cli"])["history"].take();
        let listing = listing.as_array_mut().unwrap();
        let with_output = |past: serde_json::Value| {
            let log = user.ctl_text(&["log", "cli", &past["command_id"].to_string()]);
            let is_output = |line: &&str| !line.starts_with("[cleat");
            (past, log.lines().filter(is_output).map(String::from).collect::<Vec<_>>())
        };
        listing.drain(..).map(with_output).collect::<Vec<_>>()
    };
    let before = with_release(&mut user, |user| {
        for command in commands {
            user.ctl(&["run", "--", command]);
        }
        user.ctl_text(&["daemon", "stop"]);
        let before = read(user);
        user.ctl_text(&["daemon", "stop"]);
        before
    });
    assert_eq!(before.len(), commands.len());
    assert_eq!(before[0].1, ["bold é", "new"]);

    assert_eq!(user.ctl_text(&["run", "--", "pwd"]), "/usr\n");
    assert_new_daemon(&user);
    // What the new daemon has added to the files must open too.
    user.ctl_text(&["daemon", "stop"]);
    let after = read(&user);
    assert_eq!(after.len(), before.len() + 1);
    for ((listed_before, output_before), (listed, output)) in before.iter().zip(&after) {
        assert_has(listed, listed_before.clone());
        assert!(output == output_before, "the output of {listed} has changed");
    }
    assert!(after.is_sorted_by(|a, b| a.0["command_id"].as_u64() < b.0["command_id"].as_u64()));
}

#[test]
#[ignore = "needs the released programs"]
fn a_config_means_what_it_meant_to_the_release() {
    let mut user = User::new();
    for text in ["", include_str!("../../fixtures/config-1.toml")] {
        user.config(text);
        let mut before = with_release(&mut user, |user| {
            // The release rewrites the file for this.
            user.ctl_text(&["hook", "allow", "git", "log"]);
            user.ctl_json(&["config"])["values"].take()
        });
        let now = user.ctl_json(&["config"])["values"].take();
        let prompt_box = before.as_object_mut().unwrap().remove("prompt_box").unwrap();
        assert_has(&now, before);
        assert_has(&now["prompt_box"], prompt_box);
    }
}
