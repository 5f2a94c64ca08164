//! Telling input from work, by what the kernel says or else by waking the terminal's readers.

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

fn user_who_wakes_readers() -> User {
    let mut user = User::new();
    user.environment.insert("CLEAT_WAKE_READERS".into(), "1".into());
    user
}

#[test]
fn input_is_told_from_work_by_waking_the_readers() {
    tell_input_from_work(&user_who_wakes_readers());
}

#[test]
fn waking_the_readers_costs_no_input_and_no_setting() {
    let user = user_who_wakes_readers();
    let agent = user.agent();
    assert_eq!(agent.run("stty -echoctl; head -n 1; stty -a")["state"], "awaiting-input");
    for keys in ["half ", "a "] {
        assert_eq!(agent.call("send_keys", json!({"keys": keys}))["state"], "awaiting-input");
    }
    let output = agent.enter("line")["screen"].to_string();
    assert!(
        output.contains("half a line\\nhalf a line") && output.contains("-echoctl"),
        "{output}"
    );

    assert_eq!(agent.run("python3 -q")["state"], "awaiting-input");
    assert_mentions(&agent.enter("6 * 7")["screen"], "42");
}

#[test]
fn a_timeout_says_roughly_what_a_command_does_without_the_kernels_help() {
    let user = user_who_wakes_readers();
    let agent = user.agent();
    for (command, name, doing) in [
        ("sh -c 'while :; do :; done'", "`sh`", "is using the CPU"),
        ("sh -c 'sleep 90; true'", "`sleep`", "is sleeping"),
        ("python3 -m http.server -b 127.0.0.1 0", "`python3`", "is waiting for connections"),
    ] {
        agent.leave_running(&format!("echo ready; {command}"));
        eventually(doing, || {
            let activity = agent.call("wait_for", json!({"timeout": 0.1}))["activity"].to_string();
            activity.contains(name) && activity.contains(doing)
        });
        agent.call("interrupt", json!({"force": true}));
    }
}

#[test]
fn a_program_that_the_kernel_hides_is_woken() {
    let user = User::ordinary();
    // The kernel hides a process whose program is setuid, and one whose program is unreadable.
    for name in ["cat", "sleep"] {
        let mut copy = std::process::Command::new("install");
        run_program(
            copy.args(["-m", "4111", &format!("/bin/{name}")]).arg(user.project.join(name)),
        );
    }
    let agent = user.agent();
    for (command, state) in [
        ("stty -echo; ./cat", "password"),
        ("./cat", "possibly-awaiting-input"),
        ("stty -echo; ./sleep 90", "running"),
    ] {
        agent.run_with(&format!("echo ready; {command}"), json!({"pattern": "ready"}));
        eventually(state, || agent.call("wait_for", json!({"timeout": 0.2}))["state"] == state);
        agent.call("close_session", json!({}));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_is_seen_to_wait() {
    let user = User::new();
    // read(0, stack, 1), and then exit with its result.
    let source = "_start: mov $3, %eax; xor %ebx, %ebx; mov %esp, %ecx; mov $1, %edx; int $0x80
                  mov %eax, %ebx; mov $1, %eax; int $0x80\n.globl _start\n";
    user.write("read.s", source);
    let agent = user.agent();
    agent.out("as --32 read.s -o read.o && ld -m elf_i386 read.o -o read");
    let result = agent.run("./read");
    if result["exit_code"] == 126 {
        return skip("this kernel runs no 32-bit program");
    }
    assert_eq!(result["state"], "awaiting-input");
    assert_eq!(agent.enter("")["exit_code"], 1);
}

fn tell_input_from_work(user: &User) {
    let agent = user.agent();
    let python = |code: &str| {
        format!(
            "python3 -c 'import select, socket, threading, time, tty\nprint(\"ready\")\n{code}'"
        )
    };
    let shell = |text: &str| format!("echo ready; {text}");
    // Waking a reader does not show that its wait has a short limit.
    let is_woken = user.environment.contains_key("CLEAT_WAKE_READERS");
    let looks_for_keys = if is_woken { "awaiting-input" } else { "possibly-awaiting-input" };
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
        (python("while True: select.select([0], [], [], 0.5)"), looks_for_keys),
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
