//! The record of commands.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use crate::support::*;

#[test]
fn the_persons_commands_are_recorded_from_marks_beside_the_agents() {
    each(ALL_BUT_BASH3, |user| {
        user.rc(if user.shell == Shell::Bash { "HISTCONTROL=ignoreboth" } else { "" });
        let agent = user.agent();
        agent.out("cd /usr");
        let mut viewer = Viewer::attach(&user);
        let latest = || {
            agent.call("list_sessions", json!({"history": 1}))["sessions"][0]["history"][0].take()
        };
        for id in [2, 3] {
            agent.screen();
            viewer.press("typo\x15sh -c 'printf %s-out $0; exit 4' own\r");
            eventually("the command ends", || {
                latest()["command_id"] == id && latest()["exit_code"] == 4
            });
            assert_has(
                &latest(),
                json!({
                    "command": "sh -c 'printf %s-out $0; exit 4' own",
                    "by": "person",
                    "cwd": "/usr",
                }),
            );
            assert_eq!(agent.call("read_output", json!({"command_id": id}))["output"], "own-out");
        }
        let first = user.ctl_json(&["history", "main"])["history"][0].take();
        assert_has(
            &first,
            json!({"command": "cd /usr", "by": "agent", "cwd": user.project, "exit_code": 0}),
        );
        assert!(first["started_ms"].is_u64() && first["duration_ms"].is_u64());
    });
}

#[test]
fn history_and_log_work_after_the_session_has_closed() {
    let user = User::new();
    user.ctl(&["run", "--", "printf '\\033[1mone\\n'; false # \x1b[2J"]);
    user.ctl_text(&["run", "--", "echo two"]);
    for _ in 0..2 {
        assert_eq!(
            [user.ctl_text(&["log", "cli", "1"]), user.ctl_text(&["log", "cli"])],
            ["one\n", "two\n"]
        );
        assert_has(&user.ctl_json(&["log", "cli", "1"]), json!({"output": "one", "exit_code": 1}));
        let table = user.ctl_text(&["history", "cli"]);
        assert!(
            table.lines().count() == 3 && table.contains("echo two") && !table.contains('\x1b'),
            "{table}"
        );
        assert_mentions(user.ctl_error(&["log", "cli", "9"]), "command_id 9");
        user.ctl(&["kill", "cli"]);
    }
    assert_eq!(user.ctl_json(&["list"])["sessions"], json!([]));
}

#[test]
fn log_follows_a_running_command() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running(&format!("echo ready; {}; echo last", until_exists("go")));
    assert_eq!(user.ctl_text(&["log"]), "ready\n");
    let mut log =
        user.command("cleatctl").args(["log", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(log.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    user.write("go", "");
    assert_eq!(lines.collect::<Vec<_>>(), ["last"]);
    assert!(log.wait().unwrap().success());
}

#[test]
fn a_torn_record_costs_only_itself() {
    let user = User::new();
    user.ctl_text(&["run", "--", "echo whole"]);
    user.ctl_text(&["run", "--", "echo torn"]);
    user.ctl_text(&["daemon", "stop"]);
    let journal = fs::File::options()
        .write(true)
        .open(user.history_of("cli").unwrap().join("journal"))
        .unwrap();
    journal.set_len(journal.metadata().unwrap().len() - 20).unwrap();

    user.ctl_text(&["run", "--", "echo later"]);
    user.ctl_text(&["daemon", "stop"]);
    let history = user.ctl_json(&["history", "cli"])["history"].take();
    assert_eq!(
        [0, 1, 2].map(|index| history[index]["exit_code"].clone()),
        [json!(0), json!(null), json!(0)]
    );
    assert_eq!(["1", "3"].map(|id| user.ctl_text(&["log", "cli", id])), ["whole\n", "later\n"]);
    assert!(user.ctl_text(&["log", "cli", "2"]).starts_with("torn\n"));
}

#[test]
fn history_from_a_later_release_is_left_alone() {
    let user = User::new();
    user.ctl_text(&["run", "--", "true"]);
    user.ctl_text(&["daemon", "stop"]);
    let mut journal = fs::File::options()
        .append(true)
        .open(user.history_of("cli").unwrap().join("journal"))
        .unwrap();
    writeln!(journal, r#"{{"opened":{{"format":99,"project":"","session":""}}}}"#).unwrap();
    assert_mentions(user.ctl_error(&["run", "--", "true"]), "format 99");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_gives_a_notice_and_commands_go_on() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    user.ctl_text(&["history"]);
    let log = user.history_of("main").unwrap().join("output");
    fs::remove_file(&log).unwrap();
    std::os::unix::fs::symlink("/dev/full", &log).unwrap();

    let result = agent.run("seq 200000");
    assert_has(&result, json!({"exit_code": 0, "total_lines": 200_000}));
    let start = agent.call("read_output", json!({"from_line": 1, "lines": 1}));
    assert_mentions(&start["output"], "not stored");
    let next = agent.run("echo on");
    assert_eq!(next["stdout"], "on");
    assert_eq!(format!("{result}{start}{next}").matches("No space left").count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn an_endless_line_takes_bounded_memory_and_disk() {
    let user = User::new();
    user.config("max_command_output_mib = 4");
    let result =
        user.agent().run_with(r"head -c 80000000 /dev/zero | tr '\0' x", json!({"timeout": 110}));
    assert_has(&result, json!({"exit_code": 0, "total_lines": 1, "total_bytes": 80_000_000}));
    let peak_kib = user.daemon_memory_kib("VmHWM");
    assert!(peak_kib < 64 << 10, "{peak_kib} KiB");
    assert!(fs::metadata(user.history_of("main").unwrap().join("output")).unwrap().len() < 5 << 20);
}

#[test]
fn a_command_that_bash_keeps_out_of_its_history_is_not_taken_for_the_one_before() {
    let user = User::new();
    user.rc("HISTCONTROL=ignoreboth");
    user.agent().out("true");
    let mut viewer = Viewer::attach(&user);
    for (count, line) in [(2, "echo one\r"), (3, "echo one\r"), (4, " echo other\r")] {
        viewer.press(line);
        eventually("it has run", || {
            user.ctl_json(&["history"])["history"][count - 1]["exit_code"] == 0
        });
    }
    let history = user.ctl_json(&["history"])["history"].take();
    assert_eq!(
        [&history[2]["command"], &history[3]["command"]],
        ["echo one", "(kept out of the shell's history)"]
    );
}
