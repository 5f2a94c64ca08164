//! Commands that follow each other at once, between which the shell draws no prompt.
//!
//! Whether a given prompt is skipped depends on timing, so each test checks what must hold either
//! way, over enough commands that many are.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const SERIES: u32 = 30;

fn run_series(agent: &Agent) {
    for number in 0..SERIES {
        assert_eq!(agent.out(&format!("printf r%s {number}")), format!("r{number}"));
    }
}

/// A start-up file that appends a line to `prompts` whenever the prompt is drawn.
fn count_prompts(user: &User) {
    user.rc(match user.shell {
        Shell::Fish | Shell::Fish4 => "function fish_prompt; echo >>prompts; printf 'mine> '; end",
        Shell::Zsh => "setopt prompt_subst; PS1='$(echo >>prompts)mine> '",
        Shell::Bash | Shell::Bash3 => "PS1='$(echo >>prompts)mine> '",
    });
}

fn lines_in(user: &User, name: &str) -> u32 {
    user.read(name).lines().count() as u32
}

#[test]
fn prompts_are_skipped_yet_the_screen_and_a_person_who_attaches_have_them() {
    each(&[Shell::Bash, Shell::Zsh, Shell::Fish, Shell::Fish4], |user| {
        count_prompts(&user);
        let agent = user.agent();
        agent.out("true");
        eventually("a series skips a prompt", || {
            let before = lines_in(&user, "prompts");
            run_series(&agent);
            lines_in(&user, "prompts") - before < SERIES - 1
        });
        assert_mentions(agent.screen(), "mine> printf r%s 29\nr29");
        let mut viewer = Viewer::attach(&user);
        viewer.expect("mine> ");
        viewer.press("printf 'ty%s\\n' ped\r");
        viewer.expect("typed");
    });
}

#[test]
fn the_users_prompt_hook_runs_between_any_two_commands() {
    each(ALL, |user| {
        user.rc(match user.shell {
            Shell::Fish | Shell::Fish4 => {
                "function load --on-event fish_prompt; set -gx SEEN (count marks/*); end"
            }
            Shell::Zsh => "precmd() { export SEEN=$(($(ls marks | wc -l))); }",
            Shell::Bash | Shell::Bash3 => "PROMPT_COMMAND='export SEEN=$(($(ls marks | wc -l)))'",
        });
        user.write("marks/0", "");
        let agent = user.agent();
        for number in 1..SERIES {
            agent.out(&format!("touch marks/{number}"));
            assert_eq!(agent.out("printenv SEEN"), (number + 1).to_string());
        }
    });
}

#[test]
fn any_kind_of_command_can_follow_a_series() {
    each(ALL, |user| {
        user.write("folder/file", "");
        let agent = user.agent();
        let status = if user.is_fish() { "echo $status" } else { "echo $?" };
        for (command, arguments, expected) in [
            ("sh -c 'exit 7'", json!({}), json!({"exit_code": 7})),
            ("export KEPT=yes", json!({}), json!({"exit_code": 0})),
            ("printenv KEPT", json!({"fork": true}), json!({"stdout": "yes"})),
            ("sh -c 'echo e >&2'", json!({"tty": false}), json!({"stdout": "", "stderr": "e"})),
            ("cd folder", json!({}), json!({"exit_code": 0})),
            ("ls", json!({}), json!({"stdout": "file"})),
        ] {
            run_series(&agent);
            assert_has(&agent.run_with(command, arguments), expected);
        }
        run_series(&agent);
        agent.run("false");
        assert_eq!(agent.out(status), "1");
        run_series(&agent);
        assert_has(&agent.run("cat"), json!({"state": "awaiting-input"}));
        assert_has(&agent.call("interrupt", json!({})), json!({"exit_code": 130}));
        run_series(&agent);
    });
}

/// The hooks have a shorter way for a command that follows one like it.
#[test]
fn a_command_in_a_series_gives_what_it_gives_alone() {
    each(POSIX, |user| {
        user.rc("IFS=$'\\n'; alias short='echo long'; mine() { cd /; echo mine; }");
        let agent = user.agent();
        for (command, expected) in [
            ("sh -c 'exit 3' | cat", json!({"exit_code": 0, "pipestatus": [3, 0]})),
            ("sh -c 'exit 200'", json!({"exit_code": 200})),
            ("sh -c 'echo e >&2; ls /dev/fd/24 2>/dev/null'", json!({"stdout": "e"})),
            ("printf '%s\\n' 'a  b' \"c'd\" # note", json!({"stdout": "a  b\nc'd"})),
            ("no-such-program 2>/dev/null", json!({"exit_code": 127})),
            ("short word", json!({"stdout": "long word"})),
            ("true; short word", json!({"stdout": "long word"})),
            ("mine", json!({"stdout": "mine", "cwd": "/"})),
        ] {
            run_series(&agent);
            assert_has(&agent.run(command), expected);
        }
        run_series(&agent);
        agent.run("sh -c 'exit 5' last");
        assert_eq!(agent.out("echo $? $_"), "5 last");
    });
}

#[test]
fn ctrl_z_in_a_series_makes_a_job() {
    each(POSIX, |user| {
        let agent = user.agent();
        run_series(&agent);
        assert_has(&agent.run("cat"), json!({"state": "awaiting-input"}));
        let stopped = agent.call("send_keys", json!({"press": ["Ctrl+z"]}));
        assert_has(&stopped, json!({"exit_code": 128 + Signal::TSTP.as_raw()}));
        if user.shell == Shell::Bash {
            assert_eq!(agent.screen().matches("Stopped").count(), 1);
        }
        run_series(&agent);
        assert_mentions(agent.out("jobs"), "cat");
    });
}

#[test]
fn a_crash_in_a_series_runs_each_command_once() {
    each(ALL, |user| {
        user.write("note", "echo $1 >>notes");
        let agent = user.agent();
        agent.out("true");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for count in [20, 50, 80] {
                    eventually("more have run", || {
                        user.has("notes") && lines_in(&user, "notes") > count
                    });
                    user.crash();
                }
            });
            (1..=100).for_each(|number| drop(agent.out(&format!("sh note {number}"))));
        });
        assert_eq!(user.read("notes").trim_end(), numbers(1..=100));
    });
}

/// Guards against a shell that finds no command file, and runs its last command again.
#[test]
fn a_command_in_a_series_that_ends_with_no_daemon_runs_once() {
    each(ALL, |user| {
        let agent = user.agent();
        let shell = agent.out("sh -c 'echo $PPID'");
        let [keeper, daemon] = [user.keeper_pid(), user.daemon_pid()];
        let outlive = format!("kill -9 {daemon}; {}; echo $$ >>runs", until_exists("go"));
        user.write("outlive", outlive);
        signal(keeper, Signal::STOP);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually("the daemon ends", || !is_alive(daemon));
                user.write("go", "");
                eventually("the shell waits", || {
                    let state = || run_program(Command::new("ps").args(["-ostat=", "-p", &shell]));
                    let has_ended = user.has("runs") && !user.read("runs").lines().any(is_alive);
                    has_ended && state().starts_with(['S', 'I'])
                });
                signal(keeper, Signal::CONT);
            });
            run_series(&agent);
            agent.out("sh outlive");
        });
        run_series(&agent);
        assert_eq!(lines_in(&user, "runs"), 1);
    });
}

#[test]
fn a_command_that_times_out_behind_a_prompt_hook_never_runs() {
    each(ALL, |user| {
        user.write("hook", format!("test -e slow || exit 0; {}", until_exists("go")));
        user.rc(match user.shell {
            Shell::Fish | Shell::Fish4 => {
                "function _fish_slow --on-event fish_prompt; sh hook; end"
            }
            Shell::Zsh => "precmd() { sh hook; }",
            Shell::Bash | Shell::Bash3 => "PROMPT_COMMAND='sh hook'",
        });
        let agent = user.agent();
        run_series(&agent);
        agent.out("touch slow");
        let call = json!({"command": "touch ran", "timeout": 0.3, "on_timeout": "recover"});
        assert_mentions(agent.refusal("run_command", call), "Nothing ran");
        user.write("go", "");
        run_series(&agent);
        assert!(!user.has("ran"));
    });
}

#[test]
fn a_watch_misses_no_change_in_a_series() {
    let user = User::new();
    let agent = user.agent();
    agent.call("watch_files", json!({"path": "."}));
    for number in 0..300 {
        let created = json!([user.project.join(number.to_string())]);
        assert_eq!(agent.run(&format!(": > {number}"))["files_changed"]["created"], created);
    }
}
