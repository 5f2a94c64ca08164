//! Telling input from work, which on Linux the kernel decides.
#![cfg(target_os = "linux")]

use serde_json::json;

use crate::support::*;

#[test]
fn input_is_told_from_work() {
    tell_input_from_work(&User::new());
}

#[test]
fn input_is_told_from_work_without_privileges() {
    tell_input_from_work(&User::ordinary());
}

#[test]
fn the_settings_decide_for_a_program_that_cannot_be_examined() {
    let user = User::ordinary();
    // The kernel hides a process whose program is setuid, and one whose program is unreadable.
    let mut copy = std::process::Command::new("install");
    assert!(
        copy.args(["-m", "4111", "/bin/cat"])
            .arg(user.project.join("cat"))
            .status()
            .unwrap()
            .success()
    );
    let agent = user.agent();
    for (settings, state) in
        [("-echo", "password"), ("raw", "possibly-awaiting-input"), ("sane", "running")]
    {
        agent.run_with(
            &format!("stty {settings}; echo ready | ./cat - /dev/tty"),
            json!({"pattern": "ready"}),
        );
        user.await_state(state);
        assert_eq!(agent.call("wait_for", json!({"timeout": 0.2}))["state"], state);
        agent.call("close_session", json!({}));
    }
}

fn tell_input_from_work(user: &User) {
    let agent = user.agent();
    let python = |code: &str| {
        format!(
            "python3 -c 'import select, socket, threading, time, tty\nprint(\"ready\")\n{code}'"
        )
    };
    let shell = |text: &str| format!("echo ready; {text}");
    let server = "server = socket.create_server((\"127.0.0.1\", 0))";
    for (command, state) in [
        (shell("cat | sort"), "awaiting-input"),
        (shell("read -t 60 x"), "awaiting-input"),
        (shell("sh -c 'sh -c \"head -1 < /dev/tty\"; true'"), "awaiting-input"),
        (shell("x=$(cat)"), "awaiting-input"),
        (python("threading.Thread(target=input).start(); time.sleep(90)"), "awaiting-input"),
        (
            python("tty.setcbreak(0); p = select.poll(); p.register(0, select.POLLIN); p.poll()"),
            "awaiting-input",
        ),
        (
            python("tty.setcbreak(0); p = select.epoll(); p.register(0, select.EPOLLIN); p.poll()"),
            "awaiting-input",
        ),
        (python("import getpass; getpass.getpass()"), "password"),
        (
            python(&format!("{server}; tty.setcbreak(0); select.select([0, server], [], [])")),
            "possibly-awaiting-input",
        ),
        (
            python(&format!(
                "{server}; threading.Thread(target=server.accept, daemon=True).start(); input()"
            )),
            "possibly-awaiting-input",
        ),
        (python("while True: select.select([0], [], [], 0.5)"), "possibly-awaiting-input"),
        (
            python("threading.Thread(target=input, daemon=True).start()\nwhile True: pass"),
            "running",
        ),
        (shell("printf 'Password: '; sleep 90 | cat"), "running"),
        (shell("stty -echo; sleep 90"), "running"),
    ] {
        println!("{command}");
        agent.run_with(&command, json!({"pattern": "ready"}));
        user.await_state(state);
        assert_eq!(agent.call("wait_for", json!({"timeout": 0.2}))["state"], state);
        agent.call("close_session", json!({}));
    }
}

/// The keys would otherwise run as a shell command.
#[test]
fn keys_for_a_repl_that_failed_to_start_are_refused_once() {
    each(ALL, |user| {
        let agent = user.agent();
        let keys = json!({"keys": "touch typed", "enter": true});
        for command in ["python3 --no-such-option", "cd . && env A=1 ssh -F /nonexistent host"] {
            assert_eq!(agent.run(command)["completed"], true);
            assert_mentions(agent.refusal("send_keys", keys.clone()), "has ended with status");
            assert!(!user.has("typed"));
        }
        agent.call("send_keys", keys);
        eventually("the second try is typed", || user.has("typed"));
        agent.call("wait_for", json!({}));
        agent.run("python3 -q");
        assert_eq!(agent.enter("exit(3)")["exit_code"], 3);
        agent.enter("true");
    });
}
