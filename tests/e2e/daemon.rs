//! Starting, stopping and configuring the daemon.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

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

    assert_mentions(String::from_utf8(user.ctl(&["daemon", "stop"]).stderr).unwrap(), "--force");
    user.ctl_text(&["daemon", "stop", "--force"]);
    assert_eq!(user.ctl(&["status"]).status.code(), Some(3));
    assert_eq!(agent.out("echo back"), "back", "a client starts the daemon again");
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
    let socket = std::path::PathBuf::from(user.ctl_json(&["status"])["socket"].as_str().unwrap());
    drop(user);
    fs::remove_dir(socket.parent().unwrap()).unwrap();
}

#[test]
fn garbage_on_the_socket_costs_only_its_connection() {
    let user = User::new();
    let agent = user.agent();
    agent.out("kept=yes");
    for garbage in [
        &b"GET / HTTP/1.1\r\n"[..],
        b"cleat\0\0\x01\xff\xff\xff\xff",
        b"cleat\0\0\x01\0\0\0\x02\xfd\xfd",
    ] {
        let mut peer =
            UnixStream::connect(user.ctl_json(&["status"])["socket"].as_str().unwrap()).unwrap();
        peer.write_all(garbage).unwrap();
        let mut answer = Vec::new();
        let _ = peer.read_to_end(&mut answer);
        assert!(answer.starts_with(b"cleat\0") && answer.len() < 40, "a greeting, then the end");
    }
    assert_eq!(agent.out("echo $kept"), "yes");
}
