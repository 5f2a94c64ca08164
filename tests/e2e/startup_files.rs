//! The user's start-up files load, keep working, and cannot break the marks.

use std::fs;

use serde_json::json;

use crate::support::*;

fn holds_with(shells: &[Shell], files: &[&str]) {
    for text in files {
        println!("{text}");
        each(shells, |user| {
            user.rc(text);
            let agent = user.agent();
            let status = if user.is_fish() { "echo $status" } else { "echo $?" };
            for (command, stdout, code) in
                [("echo a | tr a b", "b", 0), ("sh -c 'exit 23'", "", 23), (status, "23", 0)]
            {
                assert_has(
                    &agent.run(command),
                    json!({"stdout": stdout, "exit_code": code, "notices": null}),
                );
            }
            assert_lacks(agent.screen(), "__cleat");
        });
    }
}

#[test]
fn options_and_aliases_break_nothing() {
    holds_with(
        POSIX,
        &[
            "set -euo pipefail -o noclobber; false || true",
            "set -o vi",
            "set -a; IFS=:",
            "alias builtin=false eval=false printf=false read=false set=false return=false \
             trap=false .=false",
            "eval() { false; }; read() { false; }; export() { false; }; set() { false; }",
            "exec 2>/dev/null; PS1=",
            "echo banner; return",
        ],
    );
    holds_with(
        &[Shell::Bash, Shell::Bash3],
        &[
            "PROMPT_COMMAND='echo noise; PROMPT_COMMAND=:;'; PS0='noise'; PS1='two\\nlines '",
            "readonly PROMPT_COMMAND='echo noise' HISTIGNORE",
            "trap 'echo noise' DEBUG",
            "set -o posix +o emacs; shopt -s failglob extdebug",
        ],
    );
    holds_with(
        &[Shell::Zsh],
        &[
            "precmd_functions=(); precmd() { echo noise }; preexec() { echo noise }; RPROMPT=right",
            "emulate sh",
            "setopt ksh_arrays rc_quotes glob_subst correct_all; unsetopt zle",
            "bindkey -d; bindkey -v; zle-line-init() { zle vi-cmd-mode }; zle -N zle-line-init",
        ],
    );
    holds_with(
        FISH,
        &[
            "set -g fish_key_bindings fish_vi_key_bindings",
            "function noise --on-event fish_preexec --on-event fish_postexec; echo noise; end",
            "alias commandline false; alias bind false; alias jobs false",
        ],
    );
}

/// This stands in for ble.sh: it looks at what that looks at, and takes the keys over as that does.
#[test]
fn another_line_editor_does_not_start() {
    let start = "ble-attach() { bind -r '\\e[24;70~'; touch attached; }; ble-attach";
    let newer = format!(
        "unset _ble_init_version; test \"${{BASH_EXECUTION_STRING+set}}\" || {{ {start}; }}"
    );
    for rc in [start, &newer] {
        let user = User::new();
        user.rc(rc);
        let agent = user.agent();
        if rc == newer {
            agent.out("bash -ic true");
        }
        assert_eq!(agent.out("ls"), "");
    }
}

#[test]
fn an_idle_shell_is_not_logged_out() {
    each(POSIX, |user| {
        user.rc("TMOUT=600");
        let agent = user.agent();
        assert_eq!(agent.out("echo ${TMOUT:-0}; TMOUT=700"), "0");
        assert_eq!(agent.out("echo ${TMOUT:-0}"), "0");
    });
}

#[test]
fn the_users_hooks_and_traps_see_the_true_status_once() {
    each(ALL, |user| {
        user.rc(match user.shell {
            Shell::Bash | Shell::Bash3 => {
                "PROMPT_COMMAND='echo prompt $? >> ~/seen'; trap 'echo error $? >> ~/seen' ERR"
            }
            Shell::Zsh => {
                "precmd() { echo prompt $? >> ~/seen }; TRAPZERR() { echo error $? >> ~/seen }"
            }
            Shell::Fish | Shell::Fish4 => {
                "function fish_prompt; echo prompt $status >> ~/seen; end\nfunction failed \
                 --on-event fish_postexec; echo error $status >> ~/seen; end"
            }
        });
        let agent = user.agent();
        agent.run("sh -c 'exit 23'");
        assert_eq!(agent.out("grep 23 ~/seen"), "error 23\nprompt 23");
    });
}

#[test]
fn reading_the_start_up_file_again_breaks_nothing() {
    each(POSIX, |user| {
        user.rc("PROMPT_COMMAND=:; precmd_functions=(); export PAGER=less GIT_PAGER=less");
        let agent = user.agent();
        agent.out(if user.shell == Shell::Zsh { ". ~/.zshrc" } else { ". ~/.bashrc" });
        agent.leave_running("echo ready; sleep 90");
        assert_has(
            &agent.call("interrupt", json!({})),
            json!({"exit_code": 130, "recovered": "interrupt"}),
        );
        assert_eq!(agent.out("echo $PAGER $GIT_PAGER"), "cat cat");
    });
}

#[test]
fn zsh_keeps_the_users_own_zdotdir() {
    each(&[Shell::Zsh], |mut user| {
        user.write("first/.zshenv", "ORDER=env; ZDOTDIR=${ZDOTDIR:h}/second");
        user.write("second/.zshrc", "ORDER+=' rc'");
        user.environment.insert("ZDOTDIR".into(), user.project.join("first").display().to_string());
        assert_eq!(user.agent().out("echo $ORDER ${ZDOTDIR:t}"), "env rc second");
    });
    each(&[Shell::Zsh], |user| assert_eq!(user.agent().out("echo ${ZDOTDIR-unset}"), "unset"));
}

#[test]
fn a_question_at_start_up_is_shown_and_can_be_answered() {
    each(ALL, |user| {
        user.rc(if user.is_fish() {
            "read -g -P 'Update? ' answer"
        } else {
            "printf 'Update? '; read answer"
        });
        let agent = user.agent();
        let asked = agent.run("echo got-$answer");
        assert_has(&asked, json!({"completed": false, "state": "awaiting-input"}));
        assert_mentions(&asked["stdout"], "Update?");
        assert_has(&agent.enter("no"), json!({"completed": true, "exit_code": 0}));
        assert_eq!(agent.call("read_output", json!({}))["output"], "got-no");
    });
}

#[test]
fn a_slow_start_outlasts_the_timeout_and_loses_nothing() {
    each(ALL, |user| {
        user.rc(&until_exists("go"));
        let agent = user.agent();
        let arguments = json!({"command": "touch never", "timeout": 0.05, "on_timeout": "recover"});
        assert_mentions(agent.refusal("run_command", arguments), "Nothing ran");
        assert_has(
            &agent.run_with("echo late", json!({"timeout": 0.05})),
            json!({"completed": false, "state": "running"}),
        );
        user.write("go", "");
        assert_has(&agent.call("wait_for", json!({})), json!({"output": "late", "exit_code": 0}));
        assert!(!user.has("never"));
    });
}

#[test]
fn a_start_up_file_that_exits_is_reported() {
    each(POSIX, |user| {
        user.rc("echo broken-rc; exit 5");
        let refusal = user.agent().refusal("run_command", json!({"command": "true"}));
        assert_mentions(&refusal, "status 5");
        assert_mentions(&refusal, "broken-rc");
    });
}

#[test]
fn the_history_file_gets_only_what_was_typed() {
    each(POSIX, |user| {
        fs::write(user.home.join("history"), "old\n").unwrap();
        user.rc("HISTFILE=~/history HISTSIZE=99 SAVEHIST=99");
        let agent = user.agent();
        agent.out("echo private");
        agent.enter("true typed");
        agent.run("exit");
        assert_eq!(user.read(user.home.join("history")), "old\ntrue typed\n");
    });
}

#[test]
fn the_run_line_reaches_neither_a_shared_history_nor_the_up_key() {
    each(&[Shell::Zsh], |user| {
        user.rc("HISTFILE=~/history HISTSIZE=99 SAVEHIST=99; setopt share_history; PS1='> '");
        let agent = user.agent();
        agent.out("true");
        agent.enter("true typed");
        agent.out("clear");
        assert_has(
            &agent.call("send_keys", json!({"press": ["Up"]})),
            json!({"screen": "> true typed"}),
        );
        let history = user.read(user.home.join("history"));
        assert!(history.lines().count() == 1 && history.ends_with(";true typed\n"), "{history}");
    });
}

#[test]
fn the_start_up_files_decide_neither_the_directory_nor_a_pager() {
    each(ALL, |user| {
        user.rc("cd /; export GH_PAGER=less");
        let agent = user.agent();
        assert_eq!(agent.out("echo $GH_PAGER $PWD"), format!("cat {}", user.project.display()));
        agent.run("cd /usr; exit");
        assert_eq!(agent.out("pwd"), "/usr");
    });
}
