//! Starting, stopping and configuring the daemon.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn status_starts_nothing_and_stop_spares_running_commands() {
    let user = User::new();
    assert_eq!(user.ctl(&["status"]).status.code(), Some(3));
    assert!(!user.state.exists());
    user.ctl_text(&["daemon", "start"]);
    let agent = user.agent();
    agent.leave_running("echo ready; sleep 90");
    assert_has(
        &user.ctl_json(&["status"]),
        json!({"version": env!("CARGO_PKG_VERSION"), "sessions": 1}),
    );

    assert_mentions(user.ctl_error(&["daemon", "stop"]), "--force");
    user.ctl_text(&["daemon", "stop", "--force"]);
    assert_eq!(user.ctl(&["status"]).status.code(), Some(3));
    assert_eq!(agent.out("echo back"), "back", "a client starts the daemon again");
}

#[test]
fn a_call_made_while_the_daemon_stops_runs_once_in_the_next() {
    let user = User::new();
    let agent = user.agent();
    // Ending this job takes the daemon a while.
    agent.leave_running("sh -c 'trap \"\" HUP TERM; echo ready; sleep 90'");
    let (daemon, socket) = (user.daemon_pid(), user.socket());
    std::thread::scope(|scope| {
        scope.spawn(|| user.ctl_text(&["daemon", "stop", "--force"]));
        eventually("the daemon begins to stop", || !socket.exists());
        assert_eq!(agent.out("echo ran >> runs; cat runs"), "ran");
    });
    assert_ne!(user.daemon_pid(), daemon);
    assert_eq!(agent.out("cat runs"), "ran");
}

#[test]
fn clients_that_start_together_share_one_daemon() {
    let user = User::new();
    std::thread::scope(|scope| {
        for name in (0..12).map(|number| format!("s{number}")) {
            let user = &user;
            scope.spawn(move || user.ctl_text(&["run", "-s", &name, "--", "true"]));
        }
    });
    assert_eq!(user.ctl_json(&["status"])["sessions"], 12);
}

#[test]
fn the_config_chooses_the_shell_and_a_fault_in_it_costs_no_session() {
    each(&[Shell::Zsh], |user| {
        user.config("\u{feff}shell = \"bash\"\r\nmax_sessions = 1\r\n");
        let agent = user.agent();
        assert_eq!(agent.out("echo ${BASH_VERSION:+bash}"), "bash");
        let another = json!({"command": "true", "session": "another"});
        assert_mentions(agent.refusal("run_command", another.clone()), "max_sessions");
        user.config("\nshel = \"zsh\"");
        assert_mentions(agent.refusal("run_command", another.clone()), "config.toml, line 2");
        user.config("shell = \"/bin/csh\"");
        assert_mentions(agent.refusal("run_command", another), "/bin/csh");
        assert_eq!(agent.out("echo alive"), "alive");
    });
}

#[test]
fn state_is_private_and_found_from_the_home_directory() {
    let mut user = User::new();
    user.environment.remove("CLEAT_HOME");
    let agent = user.agent();
    agent.out("umask 0");
    agent.call("close_session", json!({}));
    assert_eq!(
        agent.out(r"test -d ~/.cleat && find ~/.cleat ! -type l \( -perm -040 -o -perm -004 \)"),
        ""
    );
}

#[test]
fn a_state_path_too_long_for_a_socket_works() {
    let mut user = User::new();
    user.environment
        .insert("CLEAT_HOME".into(), user.home.join("deep".repeat(40)).display().to_string());
    assert_eq!(user.agent().out("echo ok"), "ok");
    let socket = user.socket();
    drop(user);
    fs::remove_dir(socket.parent().unwrap()).unwrap();
}

#[test]
fn config_shows_the_values_in_force_as_a_file_that_gives_them() {
    let user = User::new();
    let defaults = user.ctl_json(&["config"]);
    assert_has(&defaults, json!({"exists": false, "path": user.state.join("config.toml")}));
    assert_has(
        &defaults["values"],
        json!({"max_sessions": 256, "max_history_mib": 1024, "idle_timeout": "1day"}),
    );
    assert_eq!(user.ctl(&["status"]).status.code(), Some(3), "it starts no daemon");
    user.config(&user.ctl_text(&["config"]));
    assert_eq!(user.ctl_json(&["config"])["values"], defaults["values"]);
    for wrong in
        ["max_sessions = 0", "idle_timeout = 'soon'", "command_timeout = -1", "max_session = 1"]
    {
        user.config(&format!("# a comment\r\n{wrong}\r\n"));
        let complaint = user.ctl_error(&["config"]);
        assert_mentions(complaint, &format!("config.toml, line 2 (`{wrong}`)"));
    }
}

#[test]
fn the_config_sets_the_waits_of_calls_that_give_none() {
    let user = User::new();
    user.config("command_timeout = 0.2\nmax_chars = 300");
    let agent = user.agent();
    assert_eq!(agent.run_with("seq 1000", json!({"timeout": 30}))["truncated"], true);
    assert_eq!(agent.run("sleep 20")["completed"], false);
    assert_mentions(agent.request("tools/list", json!({})), "(0.2, at most");
}

#[test]
fn a_limit_on_file_sizes_costs_only_history_and_restarts() {
    let user = User::new();
    run_program(user.command("sh").args(["-c", "ulimit -f 200; cleatd --detach"]));
    let agent = user.agent();
    assert_has(&agent.run("kept=yes; seq 100000"), json!({"exit_code": 0, "total_lines": 100_000}));
    assert_mentions(user.ctl_error(&["daemon", "restart"]), "ulimit -f");
    assert_eq!(agent.out("echo $kept"), "yes");
}

/// Guards against a daemon that keeps shells which no client can reach and which take no command.
#[test]
fn deleting_the_state_folder_ends_the_shells_and_tells_each_client_once() {
    let user = User::new();
    let agent = user.agent();
    let (shell, daemon) = (agent.out("echo $$"), user.daemon_pid());
    eventually("the folder is deleted", || fs::remove_dir_all(&user.state).is_ok());
    eventually("the shell ends", || !is_alive(&shell));
    assert!(!user.state.exists(), "the folder came back");
    assert_mentions(
        agent.refusal("run_command", json!({"command": "touch ran"})),
        "state folder was deleted",
    );
    assert_eq!(agent.out("ls; echo new"), "new");
    eventually("the old daemon ends", || !is_alive(daemon));
}

/// After a restart, an idle client connects again only for its next call.
#[test]
fn a_client_that_was_not_connected_is_told_that_the_state_folder_was_deleted() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    user.ctl_text(&["daemon", "restart"]);
    let daemon = user.daemon_pid();
    eventually("the folder is deleted", || fs::remove_dir_all(&user.state).is_ok());
    eventually("the daemon ends", || !is_alive(daemon));
    assert_mentions(&agent.run("true")["notices"], "state folder was deleted");
    assert_eq!(agent.run("true")["notices"], json!(null));
}
