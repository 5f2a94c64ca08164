//! `cleatctl`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::support::*;

#[test]
fn run_keeps_state_and_exits_with_the_commands_status() {
    let user = User::new();
    user.ctl_text(&["run", "--", "kept=yes"]);
    let output = user.ctl(&["run", "--", r"printf '\033[31m%s\n1\r2\n' $kept; (exit 5)"]);
    assert_eq!((&output.stdout[..], output.status.code()), (&b"yes\n2\n"[..], Some(5)));
    assert_eq!(user.ctl(&["run", "--timeout", "0.2", "--", "sleep 90"]).status.code(), Some(124));
    assert_eq!(user.ctl_text(&["run", "-s", "other", "--", "echo ${kept-no}"]), "no\n");
}

#[test]
fn run_takes_several_arguments_as_they_are() {
    each(ALL, |user| {
        let words = [
            "a b",
            "$HOME",
            "it's",
            r"back\\slash\",
            r"\n\'\\\x",
            "",
            "*",
            "~",
            "=x",
            "%self",
            "line\nbreak",
            "!!",
        ];
        let printed = user.ctl_text(&[&["run", "--", "printf", "<%s>"], &words[..]].concat());
        assert_eq!(printed, words.map(|word| format!("<{word}>")).concat());
        assert_mentions(user.ctl_text(&["history"]), "printf '<%s>' 'a b'");
        user.ctl_text(&["run", "--", "printf", r"%s\n"]);
        assert_mentions(user.ctl_text(&["history"]), r"printf '%s\n'");
    });
}

#[test]
fn run_streams_everything_however_slow_its_reader() {
    let user = User::new();
    let script = "seq -f %.0f 300000; touch printed";
    let mut run = user
        .command("cleatctl")
        .args(["run", "--", script])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the command ends with nothing read", || user.has("printed"));
    let lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.eq((1..=300_000).map(|number| number.to_string())));
    assert!(run.wait().unwrap().success());
}

#[test]
fn run_ends_its_command_on_ctrl_c_or_a_closed_pipe() {
    let user = User::new();
    let mut viewer =
        Viewer::start(&user, &["run", "--", "sh -c 'echo $((6*7)); exec sleep 90'"], (80, 24));
    viewer.expect("42");
    viewer.press("\x03");
    assert_eq!(viewer.status(), 130);
    user.await_state("idle");

    let piped = user.command("sh").args(["-c", "cleatctl run -- yes | head -1"]).output().unwrap();
    assert_eq!((&piped.stdout[..], &piped.stderr[..]), (&b"y\n"[..], &b""[..]));
    user.await_state("idle");
}

#[test]
fn stdin_past_the_limit_is_refused_without_being_read_to_its_end() {
    let user = User::new();
    user.write("prompt", "x".repeat(4 << 20));
    for (arguments, input, complaint) in [
        (&["send", "main", "--stdin"][..], "/dev/zero", "the limit is 4 MiB"),
        (&["claude"], "/dev/zero", "the limit is 4 MiB"),
        (&["claude", "Read this:"], "prompt", "shorter than 4 MiB"),
    ] {
        let mut cleatctl = user.command("cleatctl");
        // No real Claude Code is to be found.
        cleatctl.env("PATH", &user.programs).stdin(File::open(user.project.join(input)).unwrap());
        let output = cleatctl.args(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert_mentions(String::from_utf8(output.stderr).unwrap(), complaint);
    }
}

#[test]
fn a_session_never_waits_for_itself() {
    let user = User::new();
    let agent = user.agent();
    for command in ["cleatctl run -s main -- true", "cleatctl attach main"] {
        let result = agent.run(command);
        assert_eq!(result["exit_code"], 1);
        assert_mentions(&result["stdout"], "inside session @1");
    }
    assert_eq!(agent.out("cleatctl run -- echo other"), "other");
}

#[test]
fn list_interrupt_and_kill() {
    let user = User::new();
    let agent = user.agent();
    agent.out(r"mkdir $'\033[2J'; cd *");
    agent.leave_running("echo ready; sleep 90");
    let table = user.ctl_text(&["list"]);
    assert!(
        table.contains("main") && table.contains("sleep 90") && !table.contains('\x1b'),
        "{table}"
    );
    assert_has(
        &user.ctl_json(&["list"])["sessions"][0],
        agent.call("list_sessions", json!({}))["sessions"][0].take(),
    );

    assert_eq!(user.ctl_json(&["interrupt", "main"])["recovered"], "interrupt");
    assert_eq!(agent.call("wait_for", json!({}))["exit_code"], 130);
    user.ctl_text(&["kill", "@1"]);
    assert_eq!(user.ctl_json(&["list"])["sessions"], json!([]));
    let again = user.ctl(&["kill", "main"]);
    assert!(!again.status.success() && again.stdout.is_empty() && !again.stderr.is_empty());
}

#[test]
fn a_person_shares_the_agents_shell() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("printf 'by-%s\\n' agent");
        let mut viewer = Viewer::attach(&user);
        viewer.expect("by-agent");
        viewer.press("cd /usr; sh -c 'echo by-$0; read x' person\r");
        viewer.expect("by-person");
        assert_mentions(
            agent.refusal("run_command", json!({"command": "true"})),
            "the person is using this session",
        );
        viewer.press("\r");
        viewer.detach();
        user.await_state("idle");
        assert_eq!(agent.out("pwd"), "/usr");
    });
}

#[test]
fn the_size_follows_a_viewer_and_then_returns() {
    let user = User::new();
    let agent = user.agent();
    agent.out("printf 'is-%s' shown");
    let viewer = Viewer::start(&user, &["attach"], (90, 30));
    viewer.expect("is-shown");
    assert_eq!(agent.out("stty size"), "30 90");
    viewer
        .terminal
        .resize(portable_pty::PtySize { rows: 20, cols: 70, ..Default::default() })
        .unwrap();
    eventually("the session follows", || agent.out("stty size") == "20 70");
    viewer.detach();
    assert_eq!(agent.out("stty size"), "40 120");
}

#[test]
fn a_wait_for_output_ignores_what_came_before_it() {
    let user = User::new();
    let agent = user.agent();
    let watcher = format!("echo ok; {}; while sleep 0.05; do echo ok; done", until_exists("go"));
    agent.run_with(&watcher, json!({"pattern": "ok"}));
    let statuses = |timeout| {
        [&["main"][..], &["main", "--pattern", "ok"], &["--sessions", "main"]].map(|more| {
            let wait = [&["wait", "--until", "output", "--timeout", timeout], more].concat();
            user.ctl(&wait).status.code().unwrap()
        })
    };
    assert_eq!(statuses("0.2"), [124; 3]);
    user.write("go", "");
    assert_eq!(statuses("60"), [0; 3]);
}
