//! Other users, unsafe folders and bad connections. Only root can be a second user, so the tests
//! that need one run [`as_root`].

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::*;

/// Python, run by the other user, with `path` as its argument.
fn as_stranger(script: &str, path: &Path) -> Command {
    let mut command = Command::new("/usr/bin/python3");
    command.uid(NOBODY).gid(NOBODY).current_dir("/");
    command
        .args([
            "-c",
            &format!("import socket, sys\npeer = socket.socket(socket.AF_UNIX)\n{script}"),
        ])
        .arg(path);
    command
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn another_user_can_neither_connect_nor_read_history() {
    as_root("security::another_user_can_neither_connect_nor_read_history", || {
        let user = User::new();
        chmod(user.root(), 0o755);
        user.ctl_text(&["run", "--", "echo private"]);
        user.ctl_text(&["history"]);
        let (socket, output) = (user.socket(), user.history_of("cli").unwrap().join("output"));
        let connect = "peer.connect(sys.argv[1]); print(peer.recv(99))";
        let attempt = |script, path| as_stranger(script, path).output().unwrap();
        for (script, path) in [(connect, &socket), ("open(sys.argv[1])", &output)] {
            assert_mentions(
                String::from_utf8(attempt(script, path).stderr).unwrap(),
                "PermissionError",
            );
        }

        chmod(&user.state, 0o777);
        chmod(&socket, 0o777);
        let answer = attempt(connect, &socket);
        chmod(&user.state, 0o700);
        assert_eq!(
            answer.stdout, b"b''\n",
            "with the files open to all, the daemon still says nothing"
        );
    });
}

#[test]
fn another_user_cannot_pose_as_the_daemon() {
    as_root("security::another_user_cannot_pose_as_the_daemon", || {
        let user = User::new();
        user.ctl_text(&["daemon", "start"]);
        let socket = user.socket();
        user.ctl_text(&["daemon", "stop"]);
        chmod(user.root(), 0o755);
        chmod(&user.state, 0o777);
        let listen = "peer.bind(sys.argv[1]); peer.listen(); peer.settimeout(60); \
                      print(flush=True); print(peer.accept()[0].recv(99))";
        let mut impostor = as_stranger(listen, &socket).stdout(Stdio::piped()).spawn().unwrap();
        let mut heard = BufReader::new(impostor.stdout.take().unwrap()).lines().map(Result::unwrap);
        heard.next();
        assert_mentions(user.ctl_error(&["run", "--", "true"]), "chmod 700");
        chmod(&user.state, 0o700);
        assert_mentions(user.ctl_error(&["run", "--", "true"]), "served by another user");
        assert_eq!(heard.next().unwrap(), "b''", "it was sent nothing");
        impostor.wait().unwrap();

        chown(&user.state, Some(NOBODY), None).unwrap();
        assert_mentions(user.ctl_error(&["run", "--", "true"]), "belongs to another user");
    });
}

#[test]
fn a_state_folder_that_is_open_or_a_link_is_refused() {
    let user = User::new();
    let daemons_complaint = || {
        String::from_utf8(user.command("cleatd").arg("--detach").output().unwrap().stderr).unwrap()
    };
    fs::create_dir(&user.state).unwrap();
    chmod(&user.state, 0o750);
    for text in [user.ctl_error(&["run", "--", "true"]), daemons_complaint()] {
        assert_mentions(text, "chmod 700");
    }
    let real = user.home.join("real");
    fs::rename(&user.state, &real).unwrap();
    chmod(&real, 0o700);
    symlink(&real, &user.state).unwrap();
    for text in [user.ctl_error(&["run", "--", "true"]), daemons_complaint()] {
        assert_mentions(text, "symbolic link");
    }
    assert_eq!(fs::read_dir(real).unwrap().count(), 0);
}

#[test]
fn silent_and_slow_connections_make_way_for_clients() {
    let user = User::new();
    let agent = user.agent();
    agent.out("kept=yes");
    let socket = user.socket();
    let connect = |number: usize| {
        let mut peer = UnixStream::connect(&socket).unwrap();
        peer.read_exact(&mut [0; 8]).unwrap();
        // Nothing, part of a handshake, or the start of a frame of 32 MiB.
        peer.write_all(&b"cleat\0\0\x01\x02\0\0\0\0"[..[0, 3, 13][number % 3]]).unwrap();
        peer
    };
    let mut peers: Vec<_> = (0..280).map(connect).collect();
    peers[0].set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(peers[0].read(&mut [0]).unwrap(), 0, "the oldest is sent away");
    assert_eq!(agent.out("echo $kept"), "yes");
    assert_eq!(user.ctl_text(&["run", "--", "echo new"]), "new\n");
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
        let mut peer = UnixStream::connect(user.socket()).unwrap();
        peer.write_all(garbage).unwrap();
        let mut answer = Vec::new();
        let _ = peer.read_to_end(&mut answer);
        assert!(answer.starts_with(b"cleat\0") && answer.len() < 40, "a greeting, then the end");
    }
    assert_eq!(agent.out("echo $kept"), "yes");
}
