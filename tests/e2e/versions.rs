//! What earlier and later releases leave and send. The fixtures never change once they are
//! released.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use serde_json::json;

use crate::support::*;

/// Stands between clients and the daemon, and has each side take the other for this protocol.
fn relay(user: &User, client_speaks: u8, daemon_speaks: u8) {
    user.ctl_text(&["run", "--", "kept=yes"]);
    let socket = user.socket();
    let listener = UnixListener::bind(user.home.join(socket.file_name().unwrap())).unwrap();
    let pass = |mut from: UnixStream, mut to: UnixStream, protocol| {
        std::thread::spawn(move || {
            let mut greeting = [0; 8];
            from.read_exact(&mut greeting)?;
            greeting[7] = protocol;
            to.write_all(&greeting)?;
            let _ = std::io::copy(&mut from, &mut to);
            to.shutdown(std::net::Shutdown::Both)
        })
    };
    std::thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let daemon = UnixStream::connect(&socket).unwrap();
            pass(client.try_clone().unwrap(), daemon.try_clone().unwrap(), client_speaks);
            pass(daemon, client, daemon_speaks);
        }
    });
}

/// Runs `cleatctl` through the relay, and gives its stdout or else its stderr.
fn relayed(user: &User, arguments: &[&str]) -> Result<String, String> {
    fs::set_permissions(&user.home, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    let output =
        user.command("cleatctl").env("CLEAT_HOME", &user.home).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn a_client_that_needs_more_than_the_daemon_has_gives_both_versions_and_a_remedy_that_works() {
    let user = User::new();
    relay(&user, 1, 0);
    let complaint = relayed(&user, &["run", "--", "true"]).unwrap_err();
    for part in ["protocol 0", "needs 1", env!("CARGO_PKG_VERSION"), "cleatctl daemon restart"] {
        assert_mentions(&complaint, part);
    }
    relayed(&user, &["daemon", "restart"]).unwrap();
    assert_eq!(user.ctl_text(&["run", "--", "echo $kept"]), "yes\n");
}

#[test]
fn a_newer_peer_on_either_side_is_served_what_both_know() {
    for (client, daemon) in [(9, 1), (1, 9)] {
        let user = User::new();
        relay(&user, client, daemon);
        assert_eq!(relayed(&user, &["run", "--", "echo $kept"]).unwrap(), "yes\n");
    }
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
