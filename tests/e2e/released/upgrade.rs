//! The released daemon hands everything to ours, while the released keeper stays the parent and
//! the shells keep the released hooks.

use std::process::Stdio;

use serde_json::json;

use super::{assert_new_daemon, with_release};
use crate::support::*;

/// A way to get from the released daemon to ours.
type Change = fn(&User);

/// After the crash, the released keeper starts our daemon with the descriptors that it holds.
const CHANGES: [Change; 2] = [upgrade, |user| {
    upgrade(user);
    user.crash();
    assert_new_daemon(user);
}];

fn upgrade(user: &User) {
    user.ctl_text(&["daemon", "restart"]);
    assert_new_daemon(user);
}

/// Runs `test` for each shell and change, with an agent whose cleat-mcp and daemon are released.
fn across_each_change(shells: &[Shell], test: impl Fn(&mut User, Agent, Change)) {
    for (index, change) in CHANGES.into_iter().enumerate() {
        println!("with change {index}");
        each(shells, |mut user| {
            let agent = with_release(&mut user, |user| {
                user.ctl_text(&["daemon", "start"]);
                user.agent()
            });
            test(&mut user, agent, change);
        });
    }
}

#[test]
#[ignore = "needs the released programs"]
fn a_shell_keeps_its_state_and_its_hooks_stay_off_the_screen() {
    across_each_change(ALL, |user, agent, change| {
        agent.out(if user.is_fish() { "set -g plain kept" } else { "plain=kept" });
        agent.out("cd /usr");
        change(user);

        for client in [&agent, &user.agent()] {
            assert_has(
                &client.run_with("echo $plain $PWD; false | cat", json!({"session": "main"})),
                json!({"stdout": "kept /usr", "exit_code": 0, "pipestatus": [1, 0]}),
            );
        }
        agent.leave_running("sh -c 'echo ready; exec sleep 90'");
        assert_has(&agent.call("interrupt", json!({})), json!({"completed": true}));
        assert_eq!(agent.out("echo $plain"), "kept");
        let screen = agent.screen();
        assert!(screen.contains("false | cat") && !screen.contains("cleat_"), "{screen}");
    });
}

/// The released hooks report the variables, and ours restore them. In bash these include the names
/// of hook functions, if the user exports PROMPT_COMMAND or PS0.
#[test]
#[ignore = "needs the released programs"]
fn a_shell_that_exits_passes_its_exported_variables_to_one_with_the_new_hooks() {
    each(ALL, |mut user| {
        user.rc("export PROMPT_COMMAND=: PS0=");
        let agent = with_release(&mut user, |user| user.agent());
        agent.out("export PASSED='a b'");
        upgrade(&user);
        assert_eq!(agent.run("exit 4")["exit_code"], 4);
        assert_eq!(agent.out("echo $PASSED"), "a b");
        agent.enter("echo typed");
        assert_eq!(agent.out("echo next"), "next");
        assert_lacks(agent.screen(), "cleat_");
        if user.shell != Shell::Bash3 {
            assert_mentions(user.ctl_text(&["history"]), "echo typed");
        }
    });
}

#[test]
#[ignore = "needs the released programs"]
fn open_calls_get_their_results_and_their_commands_run_once() {
    across_each_change(&[Shell::Bash, Shell::Zsh, Shell::Fish], |user, agent, change| {
        let command = |log| {
            let wait = until_exists("go");
            format!("echo once >> {log}; echo before; {wait}; echo after; sh -c 'exit 6'")
        };
        let call = agent.begin("run_command", json!({"command": command("mcp"), "timeout": 100}));
        let run = with_release(user, |user| {
            let mut cleatctl = user.command("cleatctl");
            cleatctl.args(["run", "--", &command("ctl")]).stdout(Stdio::piped()).spawn().unwrap()
        });
        eventually("both commands run", || user.has("mcp") && user.has("ctl"));
        change(user);
        user.write("go", "");

        let result = agent.finish(call).unwrap();
        assert_has(&result, json!({"stdout": "before\nafter", "exit_code": 6}));
        let output = run.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(6), &b"before\nafter\n"[..]));
        for log in ["mcp", "ctl"] {
            assert_eq!(user.read(log), "once\n");
        }
    });
}

#[test]
#[ignore = "needs the released programs"]
fn nested_shells_take_the_new_daemons_commands() {
    across_each_change(&[Shell::Bash], |user, agent, change| {
        let nested = [
            ("bash", "bash --norc", "inner=kept"),
            ("dash", "dash", "inner=kept"),
            ("zsh", "zsh -f", "inner=kept"),
            ("fish", "fish --no-config", "set -g inner kept"),
        ];
        for (session, opener, assignment) in nested {
            assert_mentions(agent.run_with(opener, json!({"session": session})), "opened a shell");
            assert_eq!(agent.run_with(assignment, json!({"session": session}))["exit_code"], 0);
        }
        change(user);

        // The comment is long enough to take several typed lines.
        let command = format!("echo $inner; sh -c 'exit 5' # {}", "é".repeat(200));
        for (session, opener, _) in nested {
            assert_has(
                &agent.run_with(&command, json!({"session": session})),
                json!({"stdout": "kept", "exit_code": 5, "inside": opener}),
            );
            let screen = agent.call("read_screen", json!({"session": session})).to_string();
            assert_lacks(&screen, "cleat_");
        }
    });
}

#[test]
#[ignore = "needs the released programs"]
fn a_repl_and_its_attached_terminal_go_on() {
    across_each_change(&[Shell::Bash], |user, agent, change| {
        let enter = |keys: &str, pattern: &str| {
            agent.call("send_keys", json!({"keys": keys, "enter": true, "pattern": pattern}))
        };
        agent.run_with("python3 -q", json!({"pattern": ">>>"}));
        enter("number = 7; print(number * 111)", "777");
        let mut viewer = with_release(user, Viewer::attach);
        change(user);

        let result = enter("print(number * 1001)", "7007");
        assert_has(&result, json!({"matched": true, "completed": false}));
        assert_mentions(&result["screen"], "777");
        viewer.press("print(number * 10001)\r");
        viewer.expect("70007");
        viewer.detach();
    });
}

#[test]
#[ignore = "needs the released programs"]
fn a_started_program_keeps_its_screen_and_its_settings() {
    across_each_change(&[Shell::Bash], |user, agent, change| {
        let script = r#"printf '\033[?1049h%s' "$WORD"; read line; exit 3"#;
        let settings = json!({
            "session": "app", "command": "sh", "args": ["-c", script],
            "env": {"WORD": "drawn"}, "cols": 70, "rows": 20,
        });
        agent.call("start_session", settings);
        let screen = || agent.call("read_screen", json!({"session": "app"}));
        eventually("it draws", || screen()["screen"] == "drawn");
        change(user);

        assert_has(&screen(), json!({"screen": "drawn", "size": [70, 20], "state": "tui"}));
        agent.call("send_keys", json!({"session": "app", "enter": true}));
        eventually("its status arrives", || screen()["exit_code"] == 3);
        agent.call("restart_session", json!({"session": "app"}));
        eventually("it starts as before", || screen()["screen"] == "drawn");
    });
}

#[test]
#[ignore = "needs the released programs"]
fn a_watch_and_a_read_position_go_on() {
    across_each_change(&[Shell::Bash], |user, agent, change| {
        agent.call("watch_files", json!({"path": "."}));
        agent.leave_running(&format!("echo ready; {}; echo unread", until_exists("go")));
        change(user);
        user.write("go", "");

        assert_has(&agent.call("wait_for", json!({})), json!({"output": "unread", "exit_code": 0}));
        let changes = agent.run("touch new")["files_changed"].take();
        assert_has(&changes, json!({"created": [user.project.join("new")]}));
    });
}
