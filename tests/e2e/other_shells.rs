//! Sessions in which something else takes the shell's place.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Runs its arguments on a terminal of its own, as `poetry shell` does.
const RELAY: &str = "#!/usr/bin/env python3
import os, pty, sys
os.environ['ENTERED'] = 'yes'
sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))
";

/// Prompts that no rule of thumb would take for a shell's.
const ODD_PROMPTS: [&str; 4] = ["work λ ", ">>> ", "", "Go on? "];

fn install(user: &User, name: &str, text: &str) {
    write_script(&user.home.join(name), text);
}

/// The line of a start-up file that sets this prompt.
fn prompt_setting(user: &User, prompt: &str) -> String {
    match user.is_fish() {
        true => format!("function fish_prompt; printf %s '{prompt}'; end"),
        false => format!("PS1='{prompt}'"),
    }
}

/// Requires that commands run with their own output and status. Returns the first one's notices.
#[track_caller]
fn works(agent: &Agent) -> Value {
    let results = [3, 0].map(|status| {
        let result = agent.run(&format!("sh -c 'echo status {status}; exit {status}'"));
        assert_has(&result, json!({"stdout": format!("status {status}"), "exit_code": status}));
        result
    });
    assert_eq!(results[1]["notices"], Value::Null);
    results[0]["notices"].clone()
}

/// Requires that a command is refused, and that nothing is typed in the attempt.
#[track_caller]
fn refuses_commands(agent: &Agent) {
    let before = agent.screen();
    let refusal = agent.refusal("run_command", json!({"command": "touch mistake"}));
    assert_mentions(refusal, "still has this terminal");
    assert_eq!(agent.screen(), before);
}

#[test]
fn a_reloaded_shell_is_the_sessions_own_whatever_its_prompt() {
    each(ALL, |user| {
        // A fish whose prompt is a question cannot be told from one in `read`.
        for prompt in ODD_PROMPTS.iter().filter(|it| !user.is_fish() || !it.contains('?')) {
            let agent = user.agent();
            agent.out("true");
            user.rc(&prompt_setting(&user, prompt));
            assert_mentions(agent.run("exec $SHELL"), "in place of the session's own");
            works(&agent);
            assert_has(
                &agent.run("sh -c 'exit 2' | true"),
                json!({"pipestatus": [2, 0], "inside": null}),
            );
        }
    });
}

#[test]
fn a_shell_is_adopted_however_it_was_started() {
    each(POSIX, |user| {
        user.rc(
            "PS1='λ '; set -eu; alias ls=false read=false local=false; reload() { exec $SHELL; }",
        );
        user.write("again", "exec $SHELL");
        fs::write(user.home.join(".profile"), ". ~/.bashrc").unwrap();
        let agent = user.agent();
        for opener in ["reload", ". ./again", "exec $SHELL -l", "exec env A=1 $SHELL -i"] {
            agent.run(opener);
            works(&agent);
            assert_has(&agent.run("ls"), json!({"exit_code": 1, "inside": null}));
            assert_mentions(agent.out("echo $-"), "u");
        }
        agent.enter("reload");
        works(&agent);
        assert_lacks(agent.screen(), "cleat");
    });
}

#[test]
fn the_lines_that_bring_the_hooks_stay_out_of_the_history_file() {
    each(POSIX, |user| {
        user.rc("HISTFILE=~/history HISTSIZE=99 SAVEHIST=99");
        let agent = user.agent();
        agent.run("exec $SHELL");
        agent.out("true");
        agent.enter("true typed");
        agent.run("exit");
        assert_eq!(user.read(user.home.join("history")), "true typed\n");
    });
}

#[test]
fn an_adopted_shell_outlives_a_crash_and_passes_on_its_exports() {
    each(&[Shell::Bash, Shell::Zsh, Shell::Fish4], |user| {
        let agent = user.agent();
        for shell in ["bash", "zsh", "fish"] {
            agent.run(&format!("exec {shell}"));
            agent.out(&format!("export LAST='{shell} was here'; cd /usr"));
            user.crash();
            assert_eq!(agent.run("exit 7")["exit_code"], 7);
            assert_eq!(agent.out("printenv LAST PWD"), format!("{shell} was here\n/usr"));
        }
    });
}

#[test]
fn a_shell_that_cannot_read_the_daemons_files_gets_the_small_hooks() {
    each(&[Shell::Bash, Shell::Zsh, Shell::Fish4], |user| {
        let agent = user.agent();
        let opener = "find $CLEAT_HOME/ -name '*.command' -delete; exec $SHELL";
        agent.run(opener);
        assert_has(&agent.run("echo in"), json!({"stdout": "in", "inside": opener}));
    });
}

#[test]
fn a_managers_shell_is_entered_whatever_its_prompt() {
    each(ALL_BUT_BASH3, |user| {
        install(&user, "relay", RELAY);
        install(&user, "manager", "#!/bin/sh\nENTERED=yes $SHELL\n");
        user.rc(&prompt_setting(&user, "work λ "));
        let agent = user.agent();
        for opener in ["~/relay $SHELL -i", "~/manager", "~/relay ~/relay $SHELL"] {
            assert_mentions(agent.run(opener), "opened a shell");
            assert_has(&agent.run("echo $ENTERED"), json!({"stdout": "yes", "inside": opener}));
            works(&agent);
            assert_eq!(agent.run("head -n 1")["state"], "awaiting-input");
            assert_has(&agent.enter("line"), json!({"completed": true, "exit_code": 0}));
            agent.leave_running("echo ready; sleep 90");
            assert_eq!(agent.call("interrupt", json!({}))["recovered"], "interrupt");
            assert_eq!(agent.run("exit 4")["exit_code"], 4);
            assert_has(&agent.run("echo $ENTERED"), json!({"stdout": "", "inside": null}));
        }
    });
}

#[test]
fn dash_is_entered_whatever_its_prompt() {
    let user = User::new();
    let agent = user.agent();
    agent.run("PS1='λ ' dash");
    agent.enter("printf '$ '; read answer");
    refuses_commands(&agent);
    agent.enter("no");
    assert_eq!(agent.out("echo $answer"), "no");
}

/// Ways to ask for `answer` that look like the prompt, and use the same line editor if they can.
fn questions(user: &User) -> &'static [&'static str] {
    match user.shell {
        Shell::Bash | Shell::Bash3 => &[
            "read -e -p '$ ' answer",
            "read -p '$ ' answer",
            "read -s -n 2 -p '$ ' answer",
            "PS3='$ '; select it in a; do answer=$REPLY; break; done",
            "answer=$(python3 -c 'import os; os.write(2, b\"$ \"); print(input())')",
        ],
        Shell::Zsh => &[
            "vared -c -p '$ ' answer",
            "read 'answer?$ '",
            "read -k 2 'answer?$ '",
            "PS3='$ '; select it in a; do answer=$REPLY; break; done",
        ],
        Shell::Fish | Shell::Fish4 => &["read -g -P '$ ' answer", "read -g answer"],
    }
}

#[test]
fn nothing_is_typed_at_a_question_in_a_new_shells_start_up_files() {
    each(ALL_BUT_BASH3, |user| {
        install(&user, "relay", RELAY);
        let agent = user.agent();
        for question in questions(&user) {
            for opener in ["exec $SHELL", "~/relay $SHELL"] {
                println!("{opener}: {question}");
                user.rc("");
                agent.out("true");
                user.rc(question);
                agent.run(opener);
                refuses_commands(&agent);
                agent.enter("no");
                assert_eq!(agent.out("echo $answer"), "no");
                user.rc("");
                agent.run("exit");
            }
        }
    });
}

#[test]
fn nothing_is_typed_at_a_question_that_a_command_asks() {
    each(ALL_BUT_BASH3, |user| {
        user.rc(&prompt_setting(&user, "λ "));
        let agent = user.agent();
        for question in [&questions(&user)[..1], questions(&user)].concat() {
            println!("{question}");
            // In the first shell or an adopted one, in one without hooks, and in a nested one.
            agent.run(&format!("{question}; exec $SHELL"));
            refuses_commands(&agent);
            agent.enter("no");
            agent.out("true");

            agent.run("$SHELL");
            agent.enter(question);
            refuses_commands(&agent);
            agent.enter("no");
            assert_eq!(agent.out("echo $answer"), "no");

            agent.run(question);
            refuses_commands(&agent);
            agent.enter("no");
            agent.run("exit");
        }
    });
}

#[test]
fn nothing_is_typed_at_an_unfinished_command() {
    each(POSIX, |user| {
        user.rc("PS2='$ '");
        let agent = user.agent();
        agent.run("exec $SHELL");
        agent.enter("echo 'open");
        refuses_commands(&agent);
    });
}

#[test]
fn nothing_is_typed_into_other_programs() {
    let user = User::new();
    install(&user, "relay", RELAY);
    user.write("repl.py", "import sys\nsys.ps1 = '$ '");
    user.write("script", "read -e -p '$ ' answer");
    // It has a shell on a terminal of its own, and passes nothing on to it.
    user.write(
        "driver.py",
        "import os, pty, tty\nif pty.fork()[0] == 0: os.execlp('bash', 'bash')\n\
         tty.setraw(0); os.write(1, b'$ '); open('/dev/tty').read()",
    );
    for program in [
        "python3 -q -i repl.py",
        "python3 -c 'import getpass; getpass.getpass(\"$ \")'",
        "python3 driver.py",
        "bash script",
        "bash -i -c '. ./script'",
        "vim -u NONE -c 'terminal ++curwin bash'",
    ] {
        for launcher in ["exec", "~/relay"] {
            println!("{launcher} {program}");
            let agent = user.agent();
            agent.run(&format!("{launcher} {program}"));
            let refusal = agent.refusal("run_command", json!({"command": "touch mistake"}));
            assert_mentions(refusal, "still has this terminal");
            assert_lacks(agent.screen(), "printf");
            agent.call("restart_session", json!({}));
        }
    }
}

#[test]
fn start_up_files_can_hand_over_to_another_shell() {
    each(ALL_BUT_BASH3, |user| {
        install(&user, "relay", RELAY);
        let (other, file) =
            if user.shell == Shell::Zsh { ("bash", ".bashrc") } else { ("zsh", ".zshrc") };
        fs::write(user.home.join(file), "PS1='λ '").unwrap();
        for launcher in ["exec", "", "exec ~/relay", "~/relay"] {
            println!("{launcher} {other}");
            user.rc(&format!("{launcher} {other}"));
            let agent = Agent::start(user.command("cleat-mcp").env("CLAUDECODE", "1"));
            assert_eq!(works(&agent), Value::Null);
            assert_eq!(agent.out("echo ${0##*/} $CLAUDECODE"), other);
            agent.call("close_session", json!({}));
        }
    });
}

#[test]
fn a_shell_that_start_up_files_exec_gets_the_directory_and_the_exports() {
    for (shell, other) in [(Shell::Bash, "zsh"), (Shell::Zsh, "fish"), (Shell::Fish4, "bash")] {
        each(&[shell], |user| {
            let folder = r"it's @SECRET@ \\ é";
            user.write(&format!("{folder}/file"), "");
            user.rc(&format!("cd /; exec {other}"));
            let agent = user.agent();
            assert_eq!(agent.out("ls"), agent.out(&format!("ls {}", user.project.display())));
            agent.run("cd it*; export KEPT=yes; exit");
            let expected = format!("{}\nyes", user.project.join(folder).display());
            assert_eq!(agent.out("pwd; printenv KEPT"), expected);
        });
    }
}

#[test]
fn a_shell_from_the_start_up_files_is_ready_before_the_first_command() {
    let user = User::new();
    install(&user, "relay", RELAY);
    for text in ["exec zsh", "zsh", "exec ~/relay zsh"] {
        user.rc(text);
        let agent = user.agent();
        assert_eq!(agent.call("start_session", json!({"session": "new"}))["state"], "idle");
        agent.call("close_session", json!({"session": "new"}));
    }
}

#[test]
fn the_end_of_a_nested_shell_from_the_start_up_files_is_reported_truly() {
    let user = User::new();
    user.rc("zsh; test -e ~/stay || exit");
    let agent = user.agent();
    assert_mentions(agent.run("cd /usr; :")["cwd"].clone(), "/usr");
    assert_mentions(agent.run("exit"), "Variables, functions, aliases, options and the job list");
    assert_eq!(agent.out("touch ~/stay; echo $PWD ${ZSH_VERSION:+zsh}"), "/usr zsh");
    let left = agent.run("exit 3");
    assert_eq!(left["exit_code"], 3);
    assert_mentions(left, "Commands now run in the bash");
    works(&agent);
}

#[test]
fn a_zsh_whose_prompt_starts_in_command_mode_is_adopted() {
    each(&[Shell::Zsh], |user| {
        let agent = user.agent();
        agent.out("true");
        user.rc("bindkey -v; zle-line-init() { zle vi-cmd-mode }; zle -N zle-line-init");
        agent.run("exec zsh");
        works(&agent);
    });
}

#[test]
fn a_persons_tmux_session_is_never_typed_into() {
    each(ALL_BUT_BASH3, |user| {
        let tmux = Tmux::start(&user, (80, 24), &["sh", "-c", "echo theirs; exec sh"]);
        tmux.expect("theirs");
        for attach in ["exec tmux -S ~/tmux attach", "tmux -S ~/tmux attach && exit"] {
            user.rc(&format!("test -z \"$TMUX\" && {attach}\nexport LATER=read"));
            let agent = user.agent();
            assert_mentions(works(&agent), "started tmux");
            agent.run("exit");
            assert_eq!(agent.out("echo $LATER $TMUX"), "read");
            agent.call("close_session", json!({}));
        }
        let pane = tmux.screen();
        assert!(matches!(&*pane, "theirs\n$" | "theirs\n#"), "{pane}");
    });
}

#[test]
fn a_command_that_reads_the_start_up_files_again_does_not_stay_in_tmux() {
    each(POSIX, |user| {
        let _tmux = Tmux::start(&user, (80, 24), &["sh", "-i"]);
        install(&user, "relay", RELAY);
        user.rc("test -z \"$TMUX\" && exec tmux -S ~/tmux attach");
        let agent = user.agent();
        agent.out("export KEPT=yes");
        for command in ["exec $SHELL", "$SHELL", "~/relay $SHELL"] {
            let result = agent.run_with(command, json!({"until": "exit"}));
            assert_mentions(&result["notices"], "was stopped, because it started tmux");
            assert_eq!(agent.out("echo $KEPT"), "yes");
        }
        assert_eq!(agent.run("tmux -S ~/tmux attach")["state"], "tui");
    });
}

#[test]
fn a_tmux_server_that_start_up_files_have_started_is_ended() {
    let user = User::new();
    user.rc("test -z \"$TMUX\" && exec tmux -S ~/socket new-session 'touch ~/ran; sleep 90'");
    works(&user.agent());
    eventually("the pane runs", || user.home.join("ran").exists());
    let mut list = user.command("tmux");
    list.arg("-S").arg(user.home.join("socket")).arg("list-sessions");
    eventually("the server ends", || !list.output().unwrap().status.success());
}

#[test]
fn start_up_files_that_leave_no_shell_are_left_out() {
    each(&[Shell::Bash, Shell::Zsh, Shell::Fish4], |user| {
        let _tmux = Tmux::start(&user, (80, 24), &["sh", "-i"]);
        install(&user, "relay", RELAY);
        install(&user, "xonsh", "#!/bin/sh\nprintf '$ '; read line; echo \"$line\" > ~/heard");
        for (text, name) in [
            ("exec tmux -S ~/tmux attach", "tmux"),
            ("test -z \"$TMUX\" && exec tmux -S ~/tmux attach; exit 1", "tmux"),
            ("~/xonsh", "xonsh"),
            ("exec ~/relay ~/xonsh", "xonsh"),
            ("exec python3", "python3"),
        ] {
            // `exit` only ends the file in fish.
            if user.is_fish() && text.ends_with("exit 1") {
                continue;
            }
            println!("{text}");
            user.rc(text);
            let agent = user.agent();
            assert_mentions(works(&agent), &format!("insist on {name}"));
            agent.call("close_session", json!({}));
        }
        assert_eq!(fs::read_to_string(user.home.join("heard")).unwrap_or_default().trim(), "");
    });
}
