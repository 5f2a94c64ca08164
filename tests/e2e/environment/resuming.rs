//! A default shell takes the changes of the client that resumes it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::agent_with;
use crate::support::*;

fn token(user: &User, value: &str) -> Agent {
    agent_with(user, &[("TOKEN", value)])
}

/// Leaves a default shell that has run `command` for an agent whose `TOKEN` was `old`.
fn leave_shell(user: &User, command: &str) {
    token(user, "old").out(command);
}

fn taken(names: &str) -> String {
    format!("The shell has taken this client's changes to these variables: {names}.")
}

fn kept(names: &str) -> String {
    format!("The shell keeps its own, and not this client's: {names}.")
}

/// The notices in `result` that are about variables.
fn notices(result: &Value) -> Vec<&str> {
    let all = result["notices"].as_array().into_iter().flatten().filter_map(Value::as_str);
    all.filter(|notice| notice.contains("his client")).collect()
}

/// Guards against a restarted agent that went on with a revoked token.
#[test]
fn what_the_client_has_changed_is_taken_unless_the_shell_has_too() {
    each(ALL, |user| {
        let old = ["CHANGED", "DROPPED", "OWN", "ERASED", "SAME", "text"].map(|name| (name, "old"));
        let erase = if user.is_fish() { "set -e" } else { "unset" };
        agent_with(&user, &old).out(&format!("export OWN=shell MINE=shell; {erase} ERASED"));
        let new = ["CHANGED", "ADDED", "OWN", "MINE", "ERASED", "text"].map(|name| (name, "new"));
        let agent = agent_with(&user, &[&new[..], &[("SAME", "old"), ("EMPTY", "")]].concat());
        let show = "sh -c 'echo $CHANGED $ADDED ${DROPPED-none} $OWN $MINE ${ERASED-none} $SAME \
                    $text ${EMPTY-none}.'";
        let expected = "new new none shell shell none old new .";
        let result = agent.run(show);
        assert_eq!(result["stdout"], expected);
        assert_eq!(
            notices(&result),
            [taken("CHANGED DROPPED text ADDED EMPTY"), kept("ERASED OWN MINE")]
        );
        assert_has(&agent.run(show), json!({"stdout": expected, "notices": null}));

        agent.run("exit");
        assert_eq!(agent.out(show), expected);
        agent.call("restart_session", json!({}));
        assert_eq!(agent.out(show), "new new none new new new old new .");
    });
}

#[test]
fn values_stay_text_and_out_of_sight() {
    let odd =
        b"made-up '\"$(touch ran) `touch ran` a[$(touch ran)] & \\ \\x41 %s * \x01\x1c';touch \
                ran;' \x1b[1m\xc3\xa9\n\n\xc3";
    each(ALL, |user| {
        user.rc(if user.is_fish() { "set fish_trace 1" } else { "set -auvx" });
        let mut server = user.command("cleat-mcp");
        let value = OsStr::from_bytes(&odd[..odd.len() - 1]);
        Agent::start(server.env("TOKEN", value)).out("true");
        server.env("TOKEN", OsStr::from_bytes(odd));
        let agent = Agent::start(&mut server);
        for command in ["printenv TOKEN > first", "exit", "printenv TOKEN > second"] {
            let result = agent.run(command);
            assert!(!format!("{result}{}", agent.screen()).contains("made-up"), "{result}");
        }
        for file in ["first", "second"] {
            assert_eq!(fs::read(user.project.join(file)).unwrap(), [&odd[..], b"\n"].concat());
        }
        assert!(!user.has("ran"));
        user.ctl_text(&["daemon", "stop"]);
        assert!(!user.state_holds("made-up"));
    });
}

/// The shell would evaluate a value for the first, and fail on the second.
#[test]
fn an_integer_or_read_only_variable_stays() {
    each(POSIX, |user| {
        let with = |value| agent_with(&user, &[("COUNT", value), ("FIXED", value)]);
        with("1").out("typeset -i COUNT; readonly FIXED");
        let result = with("PATH[$(touch ran)]").run("echo $COUNT $FIXED");
        assert_eq!(result["stdout"], "1 1");
        assert_eq!(notices(&result), [kept("COUNT FIXED")]);
        assert!(!user.has("ran"));
    });
}

#[test]
fn path_gets_the_start_up_files_additions_again_but_a_commands_change_stays() {
    each(ALL, |user| {
        user.rc("export PATH=\"/front:$PATH:/back\"");
        let usual = &user.environment["PATH"];
        let with = |folder: &str| agent_with(&user, &[("PATH", &format!("{folder}{usual}"))]);
        with("").out("true");
        for (folder, last) in [("/a&b:", "true"), ("", "exit"), ("/c:", "export PATH=\"/x:$PATH\"")]
        {
            let agent = with(folder);
            let result = agent.run("printenv PATH");
            assert_eq!(result["stdout"], format!("/front:{folder}{usual}:/back"));
            assert_eq!(notices(&result), [taken("PATH")]);
            agent.run(last);
        }
        let result = with("/d:").run("printenv PATH");
        assert_eq!(result["stdout"], format!("/x:/front:/c:{usual}:/back"));
        assert_eq!(notices(&result), [kept("PATH")]);
    });
}

#[test]
fn what_differs_on_every_run_gets_no_notice() {
    each(ALL, |user| {
        let names = ["_", "OLDPWD", "SHLVL", "CLAUDECODE", "TMUX_PANE", "SSH_CLIENT", "CLAUDE_PID"];
        agent_with(&user, &names.map(|name| (name, "7"))).out("true");
        let result =
            agent_with(&user, &names.map(|name| (name, "8"))).run("echo $CLAUDE_PID $CLAUDECODE");
        assert_eq!((&result["stdout"], notices(&result)), (&json!("8"), vec![]));
    });
}

#[test]
fn the_additions_of_start_session_stay() {
    let user = User::new();
    let pinned = |value| {
        let mut server = user.command("cleat-mcp");
        Agent::start(server.args(["--session", "web"]).env("TOKEN", value).env("PORT", value))
    };
    pinned("old").call("start_session", json!({"session": "web", "env": {"PORT": "80"}}));
    let agent = pinned("new");
    assert_eq!(agent.out("echo $TOKEN $PORT"), "new 80");
    agent.call("restart_session", json!({}));
    assert_eq!(agent.out("echo $TOKEN $PORT"), "new 80");
}

#[test]
fn a_busy_shell_takes_them_afterwards_whatever_happens_in_between() {
    let events: [fn(&User); 3] = [
        |user| drop(user.ctl_text(&["daemon", "restart"])),
        User::crash,
        |user| drop(token(user, "passing").screen()),
    ];
    for event in events {
        each(&[Shell::Bash, Shell::Zsh, Shell::Fish], |user| {
            token(&user, "old").leave_running(&format!("echo ready; {}", until_exists("go")));
            let result = token(&user, "new").call("read_screen", json!({}));
            assert_mentions(&result["notices"], "changed these variables: TOKEN.");
            event(&user);
            let agent = token(&user, "new");
            user.write("go", "");
            agent.call("wait_for", json!({}));
            let result = agent.run("echo $TOKEN");
            assert_eq!(
                (&result["stdout"], notices(&result)),
                (&json!("new"), vec![&*taken("TOKEN")])
            );
        });
    }
}

#[test]
fn a_nested_shell_and_typed_lines_keep_the_old_values_and_say_so() {
    let user = User::new();
    leave_shell(&user, "true");
    let agent = token(&user, "new");
    assert_mentions(&agent.enter("echo $TOKEN")["notices"], "have the old values");
    agent.run("sh");
    assert_eq!(agent.out("echo $TOKEN"), "new");
    drop(agent);

    let agent = token(&user, "newer");
    assert_mentions(agent.refusal("run_command", json!({"command": "true"})), "inside `sh`");
    let result = agent.run("echo $TOKEN");
    assert_eq!(result["stdout"], "new");
    assert_mentions(&result["notices"], "have the old values");
    agent.run("exit");
    agent.call("interrupt", json!({}));
    assert_eq!(agent.out("echo $TOKEN"), "newer");
}

#[test]
fn a_shell_that_is_killed_by_its_first_command_leaves_the_new_values() {
    each(ALL, |user| {
        leave_shell(&user, "true");
        let agent = token(&user, "new");
        agent.run(if user.is_fish() { "kill -9 $fish_pid" } else { "kill -9 $$" });
        assert_eq!(agent.out("echo $TOKEN"), "new");
    });
}

/// They are more than a pipe holds, and the daemon is killed while it has sent only a part.
#[test]
fn many_variables_arrive_whole_through_a_crash() {
    each(ALL, |user| {
        let with = |value: &str| {
            let variables = (0..400).map(|index| (format!("MANY_{index:03}"), value.repeat(100)));
            Agent::start(user.command("cleat-mcp").envs(variables))
        };
        let shell = with("old").out("sh -c 'echo $PPID'").parse().unwrap();
        let agent = with("new");
        agent.screen();
        signal(shell, Signal::STOP);
        let call =
            agent.begin("run_command", json!({"command": "env | grep -c '^MANY_.*=\\(new\\)*$'"}));
        user.await_state("running");
        user.crash();
        signal(shell, Signal::CONT);
        let result = agent.finish(call).unwrap();
        assert_eq!(result["stdout"], "400");
        let names: Vec<_> = (0..30).map(|index| format!("MANY_{index:03}")).collect();
        assert_eq!(notices(&result), [taken(&format!("{} and 370 more", names.join(" ")))]);
    });
}

#[test]
fn a_name_that_no_shell_can_set_waits_for_a_restart() {
    let user = User::new();
    leave_shell(&user, "true");
    let agent = agent_with(&user, &[("TOKEN", "old"), ("a.b", "new")]);
    assert_mentions(&agent.run("true")["notices"], "until restart_session: a.b.");
    agent.call("restart_session", json!({}));
    assert_eq!(agent.out("printenv a.b"), "new");
}

#[test]
#[ignore = "needs the released programs"]
fn a_shell_with_the_released_hooks_says_that_it_cannot() {
    each(ALL, |mut user| {
        user.use_programs(&released_programs());
        leave_shell(&user, "true");
        user.use_programs(built_programs());
        let agent = token(&user, "new");
        let result = agent.run("echo $TOKEN");
        assert_eq!(result["stdout"], "old");
        assert_mentions(&result["notices"], "until restart_session: PATH TOKEN.");
        agent.run("exit");
        assert_eq!(agent.out("echo $TOKEN"), "new");
    });
}
