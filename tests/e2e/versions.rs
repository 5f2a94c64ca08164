//! What earlier and later releases leave and send. The fixtures never change once they are
//! released.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::relay::{Edits, Relay, Side};
use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Makes the daemon seem to speak protocol 1 until it is restarted, or for good.
#[derive(Default)]
struct OldDaemon {
    stays_old: bool,
    restarts: AtomicUsize,
}

impl OldDaemon {
    fn restarts(&self) -> usize {
        self.restarts.load(Ordering::Relaxed)
    }
}

impl Edits for OldDaemon {
    fn greeting(&self, from: Side, protocol: u8) -> u8 {
        let is_old = from == Side::Daemon && (self.stays_old || self.restarts() == 0);
        if is_old { 1 } else { protocol }
    }

    fn frame(&self, from: Side, frame: Vec<u8>) -> Option<Vec<Vec<u8>>> {
        // `ToDaemon::Call`, its sequence number, and `Request::Restart`.
        if from == Side::Client && matches!(frame[..], [1, _, 5, ..]) {
            self.restarts.fetch_add(1, Ordering::Relaxed);
        }
        Some(vec![frame])
    }
}

#[test]
fn clients_that_find_an_older_daemon_upgrade_it_once_between_them() {
    let user = User::new();
    user.ctl_text(&["run", "--", "kept=yes"]);
    let relay = Relay::start(&user, OldDaemon::default());
    relay.ctl(&user, &["status"]).unwrap();
    relay.ctl(&user, &["config"]).unwrap();
    assert_eq!(relay.edits.restarts(), 0);

    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                assert_eq!(relay.ctl(&user, &["run", "--", "echo $kept"]).unwrap(), "yes\n");
            });
        }
    });
    assert_eq!(relay.edits.restarts(), 1);
}

#[test]
fn an_upgrade_that_does_not_help_is_tried_once_and_both_versions_are_named() {
    let user = User::new();
    let relay = Relay::start(&user, OldDaemon { stays_old: true, ..OldDaemon::default() });
    let agent = Agent::start(&mut relay.command(&user, "cleat-mcp"));
    for _ in 0..2 {
        let refusal = agent.refusal("run_command", json!({"command": "true"}));
        for part in ["protocol 1", "needs 2", VERSION, "cleatctl daemon restart"] {
            assert_mentions(&refusal, part);
        }
    }
    assert_eq!(relay.edits.restarts(), 1);
}

#[test]
fn a_daemon_is_never_moved_to_a_program_that_is_no_newer() {
    let mut user = User::new();
    let relay = Relay::start(&user, OldDaemon::default());
    let cleatd = user.use_own_programs().join("cleatd");
    write_script(&cleatd, "#!/bin/sh\ntest $1 = --version && echo cleatd 0.1.0\n");
    let complaint = relay.ctl(&user, &["list"]).unwrap_err();
    for part in ["protocol 1", "needs 2", &format!("{} is no newer", cleatd.display())] {
        assert_mentions(&complaint, part);
    }
    assert_eq!(relay.edits.restarts(), 0);
}

/// Makes one side seem to speak a protocol of the future.
struct Newer(Side);

impl Edits for Newer {
    fn greeting(&self, from: Side, protocol: u8) -> u8 {
        if from == self.0 { 9 } else { protocol }
    }
}

#[test]
fn a_newer_peer_on_either_side_is_served_what_both_know() {
    for side in [Side::Client, Side::Daemon] {
        let user = User::new();
        let relay = Relay::start(&user, Newer(side));
        assert_eq!(relay.ctl(&user, &["run", "--", "echo ok"]).unwrap(), "ok\n");
    }
}

/// Guards against one key of a later release resetting a client's limits.
#[test]
fn a_client_keeps_the_settings_that_it_knows() {
    let user = User::new();
    user.ctl_text(&["run", "-s", "open", "--", "true"]);
    user.config("from_the_future = true\nmax_chars = 300\n");
    let agent = user.agent();
    let result = agent.run_with("seq 1000", json!({"session": "open"}));
    assert!(result["stdout"].as_str().unwrap().len() <= 300, "{result}");
    assert_mentions(&result["notices"], "skipped: from_the_future");
    let new_session = json!({"command": "true", "session": "new"});
    assert_mentions(agent.refusal("run_command", new_session), "from_the_future");
}

#[test]
fn the_bytes_of_a_protocol_1_client_run_a_command() {
    let user = User::new();
    user.ctl_text(&["daemon", "start"]);
    let mut daemon = UnixStream::connect(user.socket()).unwrap();
    daemon.write_all(include_bytes!("../fixtures/client-1.bin")).unwrap();
    // The end of the reply: the text `42`, exit code 0, completed, and idle.
    let (ending, mut reply) = (b"\x00\x0242\x03\x01\x00\x04\x01\x05\x00", Vec::new());
    daemon.set_read_timeout(Some(PATIENCE)).unwrap();
    while !reply.ends_with(ending) {
        let mut byte = [0];
        daemon.read_exact(&mut byte).unwrap_or_else(|error| panic!("{error} after {reply:x?}"));
        reply.extend(byte);
    }
    assert_eq!(user.ctl_json(&["list", "--all"])["sessions"][0]["session"], "old");
}

#[test]
fn history_and_config_of_format_1_open_whole() {
    let user = User::new();
    user.config(include_str!("../fixtures/config-1.toml"));
    user.ctl_text(&["run", "-s", "old", "--", "true"]);
    user.ctl_text(&["daemon", "stop"]);
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/history-1"))
        .unwrap()
        .flatten()
    {
        fs::copy(file.path(), user.history_of("old").unwrap().join(file.file_name())).unwrap();
    }
    let agent = user.agent();
    let history = user.ctl_json(&["history", "old"])["history"].take();
    let listed: Vec<_> = history
        .as_array()
        .unwrap()
        .iter()
        .map(|past| json!([past["command_id"], past["by"], past["exit_code"]]))
        .collect();
    assert_eq!(
        listed,
        [
            json!([2, "agent", 3]),
            json!([3, "person", 0]),
            json!([4, "agent", 0]),
            json!([5, "agent", null])
        ]
    );
    let output = |id| {
        agent.call("read_output", json!({"session": "old", "command_id": id}))["output"].clone()
    };
    assert_eq!(
        [output(2), output(3), output(5)],
        ["red é\nframe 2", "[1] 7\nfrom a job", "unfinished"]
    );
    let cut = output(4);
    assert!(
        cut.as_str().unwrap().starts_with("1\n2\n3\n")
            && cut.as_str().unwrap().ends_with("\n19\n20"),
        "{cut}"
    );
    assert_mentions(cut, "not stored");
    assert_eq!(agent.run_with("pwd", json!({"session": "old"}))["stdout"], "/usr");
    assert_eq!(
        agent.call("read_output", json!({"session": "old", "command_id": 6}))["output"],
        "/usr"
    );
}
