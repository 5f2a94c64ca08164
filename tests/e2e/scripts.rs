//! The scripts that agents write cost no state.

use serde_json::json;

use crate::support::*;

#[test]
fn set_e_ends_only_its_command() {
    each(POSIX, |user| {
        let agent = user.agent();
        agent.out("plain=kept");
        user.write("strict", "set -e\n(exit 6)\necho no");
        for (script, stdout, status) in [
            ("set -euo pipefail\necho before\n(exit 9) | cat\necho no", "before", 9),
            (
                "set -e; inner() { (exit 4); echo no; }; outer() { inner; echo no; }; outer; echo \
                 no",
                "",
                4,
            ),
            ("set -e; for n in 1 2; do echo $n; (exit 3); done", "1", 3),
            ("set -e; (false; echo no); echo no", "", 1),
            ("set -e; false || echo on; if false; then :; fi; ! true; echo end", "on\nend", 0),
            (". ./strict; echo no", "", 6),
            ("set -e; trap 'test $? != 5 || echo failed' ERR; (exit 5); echo no", "failed", 5),
            ("trap - ERR; set -e; f() { false; echo no; }; f; echo no", "", 1),
            ("# nothing", "", 0),
        ] {
            assert_has(
                &agent.run(script),
                json!({"stdout": stdout, "exit_code": status, "notices": null}),
            );
            assert_eq!(
                agent.out("false; echo $plain$undefined; false | true"),
                "kept",
                "after {script}"
            );
        }
        assert_mentions(agent.out("set -x; echo traced"), "echo traced");
        assert_eq!(agent.out("echo quiet"), "quiet");
    });
}

const BASH: &[Shell] = &[Shell::Bash, Shell::Bash3];

/// Runs each command in one shell, and checks its output, its status and that the shell is clean.
fn assert_results(shells: &[Shell], cases: &[(&str, &str, i32)]) {
    each(shells, |user| {
        let agent = user.agent();
        agent.out("plain=kept");
        for (command, stdout, status) in cases {
            println!("{command}");
            let expected = json!({"stdout": stdout, "exit_code": status, "notices": null});
            assert_has(&agent.run(command), expected);
            assert_eq!(agent.out("false; test -t 0 && test -t 2 && echo $plain$undefined"), "kept");
        }
    });
}

/// These used to run the next line with status 0, or under `set -e` to end the shell.
#[test]
fn a_fatal_error_ends_the_command_and_not_the_shell() {
    each(POSIX, |user| {
        let agent = user.agent();
        agent.out("plain=kept; earlier() { : \"${1:?}\"; }; trap 'echo interrupted' INT");
        for text in [
            "ls \"${DIR:?}/\"",
            "earlier || true",
            "true | true\ncat </dev/null >\"${FILE?}\"; : ${FILE?}",
            "while read -r line; do :; done <\"${FILE:?}\"",
            "set -u\necho $DIR",
            "set -eu\nf() { local a=1; echo $DIR; }\nf >/dev/null",
            "set -e\n. ./absent",
            "set -e\nreadonly limit=1\nlimit=2",
            "sleep 0 & wait\n: ${DIR:?}",
        ] {
            let result = agent.run(&format!("echo begun\n{text}\ntouch reached"));
            assert!(!user.has("reached") && result["exit_code"] != 0, "{text} gave {result}");
            let stdout = result["stdout"].as_str().unwrap();
            assert!(stdout.starts_with("begun\n") && !stdout.contains("interrupted"), "{stdout}");
            assert_eq!(agent.out("false; echo $plain$DIR"), "kept", "after {text}");
        }
        assert_mentions(agent.out("trap"), "echo interrupted");
    });
}

#[test]
fn bash_gives_up_only_the_line_after_other_errors() {
    assert_results(
        BASH,
        &[
            ("exec 2>/dev/null\necho $((1 / 0)); echo no\necho $?", "1", 0),
            ("exec 2>/dev/null\nset -e\necho $((1 / 0))\necho on", "on", 0),
            ("exec 2>/dev/null\nset -eu\necho $undefined", "", 1),
            ("trap 'echo $BASH_COMMAND; trap - ERR' ERR; false again; true", "false again", 0),
            ("exec 2>/dev/null\nbreak\nfor n in 1 2; do break 5; done\necho on", "on", 0),
        ],
    );
}

#[test]
fn the_calls_between_bashs_lines_cannot_be_noticed() {
    assert_results(
        BASH,
        &[
            ("false last\necho $? $_ $LINENO", "1 last 2", 0),
            ("(exit 3) | (exit 4)\necho ${PIPESTATUS[*]}", "3 4", 0),
            ("shopt -s extglob\ntouch a.c b.h\necho !(*.c)", "b.h", 0),
            ("alias say=echo\nsay it", "it", 0),
            ("trap 'echo $BASH_COMMAND' DEBUG\nfalse\ntrue", "false\ntrue", 0),
            ("f() { trap 'echo r; trap - RETURN' RETURN; echo f; }\nf\necho on", "f\nr\non", 0),
            ("PS4=; set -x\nfalse\ntrue", "false\ntrue", 0),
            ("f() { echo ${FUNCNAME[*]}; return 3; }\nf", "f", 3),
            ("echo ${#BASH_SOURCE[@]} $LINENO; (return 2>/dev/null) || echo main", "0 1\nmain", 0),
            ("shopt -s lastpipe\necho a | read word\necho $word", "a", 0),
            ("FUNCNEST=1; readonly IFS REPLY; enable -n printf read\necho on", "on", 0),
        ],
    );
}

#[test]
fn a_script_has_its_own_traps_and_separators() {
    assert_results(
        POSIX,
        &[
            ("set -e; IFS=:; trap 'echo left $?' EXIT INT; (exit 6); echo no", "left 6", 6),
            ("set -e; trap 'echo left; exit 8' EXIT", "left", 8),
            ("set -e; f() { trap 'echo error' ERR; false; }; f", "error", 1),
            ("set -e; trap 'echo left' EXIT; exec >log; true", "", 0),
            ("trap; cat log; printf %s \"$IFS\" | tr -dc :", "left", 0),
        ],
    );
}

#[test]
fn a_script_that_is_interrupted_runs_its_exit_trap() {
    each(POSIX, |user| {
        let agent = user.agent();
        agent.leave_running("set -e; trap 'touch tidied' EXIT; sh -c 'echo ready; exec sleep 90'");
        assert_has(&agent.call("interrupt", json!({})), json!({"exit_code": 130}));
        assert!(user.has("tidied"));
    });
}

#[test]
fn an_exit_trap_outside_a_script_stays_with_the_shell() {
    each(POSIX, |user| {
        let agent = user.agent();
        assert_mentions(&agent.run("trap 'echo left' EXIT")["notices"], "EXIT trap");
        assert_has(&agent.run("set -e; trap : EXIT"), json!({"stdout": "", "notices": null}));
        assert_eq!(agent.out("trap"), "trap -- 'echo left' EXIT");
        assert_eq!(agent.run("exit 0")["stdout"], "left");
    });
}

#[test]
fn the_first_three_descriptors_come_back() {
    assert_results(
        POSIX,
        &[
            ("printf 'a\\nexit\\n' >data; exec <data; read -r line; echo $line", "a", 0),
            ("exec >&- 2>&-", "", 0),
            ("set -e; exec &>/dev/null; false", "", 1),
            ("exec > >(tr a b) 2>&1; echo a", "b", 0),
        ],
    );
}

#[test]
fn a_job_has_an_empty_stdin_and_ends_without_a_notice() {
    assert_results(
        POSIX,
        &[
            ("cat & wait $!", "", 0),
            ("start() { sh -c 'read line || echo empty' & }; start; wait", "empty", 0),
            ("sh -c 'read line || exit 4' & wait $!", "", 4),
            ("env true; sleep 90 & kill %1; wait; echo on", "on", 0),
            ("mkfifo gate; cat gate & job=$!", "", 0),
            (": >gate; while kill -0 $job 2>/dev/null; do env true; done; env true", "", 0),
        ],
    );
}

#[test]
fn a_function_named_builtin_is_never_given_the_secret() {
    each(POSIX, |user| {
        let agent = user.agent();
        for ending in ["true", "true\ntrue", "set -e; false", "exit"] {
            agent.run(&format!("builtin() {{ echo \"$@\" >>seen; }}; {ending}"));
            assert_eq!(agent.out("touch seen; grep -c cleat= seen; true"), "0");
        }
    });
}

#[test]
fn return_ends_a_command_and_says_what_that_costs() {
    assert_results(POSIX, &[("echo a; return 3\necho no", "a", 3)]);
    each(BASH, |user| {
        let result = user.agent().run("test -n \"$BASH_SOURCE\" || true; return 4; echo no");
        assert_has(&result, json!({"stdout": "", "exit_code": 4}));
        assert_mentions(&result["notices"], "BASH_SOURCE");
    });
}

#[test]
fn bash_runs_nothing_after_set_n_or_a_broken_substitution() {
    each(BASH, |user| {
        let agent = user.agent();
        for text in ["set -n", "a=$(cat |)"] {
            agent.run(&format!("echo once >>log\n{text}\ntouch reached"));
        }
        assert_eq!(agent.out("cat log; ls"), "once\nonce\nlog");
    });
}

#[test]
fn exported_variables_come_back_after_exit_and_stay_off_the_disk() {
    each(ALL, |mut user| {
        user.rc("export FROM_RC=old");
        user.environment.insert("DROPPED".into(), "1".into());
        let agent = user.agent();
        user.write("value", "it's \"$odd\"\n\\ secret-4711");
        let (set, unset) = if user.is_fish() {
            ("(string collect < value)", "set -e")
        } else {
            ("\"$(cat value)\"", "unset")
        };
        agent.out(&format!("export ODD={set} FROM_RC=new; {unset} DROPPED"));
        assert_mentions(
            &agent.run("trap 'echo bye' EXIT; export LAST=1; exit 2")["notices"],
            "functions",
        );
        assert_eq!(
            agent.out("printf %s \"$ODD\" | cmp - value; echo $FROM_RC $LAST \"$DROPPED\""),
            "new 1"
        );
        user.ctl_text(&["daemon", "stop"]);
        assert!(!user.state_holds("secret-4711"));
    });
}

#[test]
fn fish_gets_its_exported_lists_back_exactly() {
    each(FISH, |user| {
        let agent = user.agent();
        agent.out(
            r#"set -gx LIST 'a b' "it's" '' \n\n '#' '~'
            set -gx BLANK ''; set -gx NONE; set -gx ODD '$(x);*'\xff"#,
        );
        let before = agent.out("set --show LIST BLANK NONE ODD");
        agent.run("exit");
        assert_eq!(agent.out("set --show LIST BLANK NONE ODD"), before);
    });
}

#[test]
fn exported_variables_come_back_after_a_respawn_however_many() {
    each(&[Shell::Bash, Shell::Zsh], |user| {
        let agent = user.agent();
        agent.out("export ONE=$(printf %060000d 1) TWO=$(printf %060000d 2)");
        agent.leave_running("trap '' INT; echo ready; while :; do :; done");
        agent.call("interrupt", json!({}));
        assert_eq!(agent.out("echo ${#ONE} ${#TWO}"), "60000 60000");
    });
}

/// The hooks' own local variables used to hide these from the report.
#[test]
fn exported_variables_come_back_whatever_their_names() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("export name=1 line=2 jobs=3 option=4 directory=5 released=6");
        // The report that a respawn relies on is the one at the end of a command.
        let shell = user.ctl_json(&["list"])["sessions"][0]["pid"].as_i64().unwrap();
        agent.out("true");
        agent.run(&format!("kill -9 {shell}"));
        assert_eq!(agent.out("echo $name $line $jobs $option $directory $released"), "1 2 3 4 5 6");
    });
}

/// Past 1,000, bash gets their names from awk, and every shell fills the daemon's pipes.
#[test]
fn thousands_of_exported_variables_come_back_exactly() {
    each(ALL, |mut user| {
        let many = (0..1200).map(|number| (format!("MANY_{number}"), format!("{number:0100}")));
        user.environment.extend(many);
        user.environment.insert("not-a-name".into(), "1".into());
        user.write("value", "it's \"$odd\"\nHIDDEN=\\ *");
        let agent = user.agent();
        agent.out(if user.is_fish() {
            "set -g HIDDEN 1; set -e MANY_5; set -gx MANY_6 (string collect < value)"
        } else {
            "HIDDEN=1; unset MANY_5; export MANY_6=\"$(cat value)\"; IFS=M"
        });
        let listing = "env | grep -e ^MANY_ -e ^HIDDEN -e ^PATH= | sort | cksum";
        let before = agent.out(listing);
        if matches!(user.shell, Shell::Bash | Shell::Bash3) {
            // Otherwise it depends on the clock whether bash counts them.
            agent.out("__cleat_may_have_many_exports=yes");
            assert_eq!(agent.out("echo $__cleat_may_have_many_exports"), "yes");
        }
        agent.run("exit");
        assert_eq!(agent.out(listing), before);
        assert_eq!(agent.out("echo \"$HIDDEN$MANY_5\"; printf %s \"$MANY_6\" | cmp - value"), "");
    });
}

/// bash then binds the run key to a macro that types, which the user's own bindings could spoil.
#[test]
fn the_run_key_works_as_usual_with_thousands_of_exported_variables() {
    let closes_brackets = r#"bind '"[": "\C-v[]\C-b"'; bind '"\"": "\C-v\"\C-v\"\C-b"'"#;
    for rc in ["", "set -o vi", "set -au; IFS=:", closes_brackets] {
        println!("{rc}");
        let mut user = User::new();
        user.environment.extend((0..1200).map(|number| (format!("MANY_{number}"), "1".into())));
        user.rc(rc);
        let agent = user.agent();
        agent.out("__cleat_may_have_many_exports=yes");
        assert_eq!(agent.out("echo $__cleat_run_key_is_rebound $__cleat_is_run_line"), "yes 1");
        agent.out("clear");
        agent.enter("echo typed");
        agent.call("send_keys", json!({"keys": "echo half", "press": ["Esc"]}));
        assert_has(&agent.run("echo given; (exit 3)"), json!({"stdout": "given", "exit_code": 3}));
        let screen = agent.screen();
        assert!(screen.contains("echo given") && !screen.contains("cleat_"), "{screen}");
        let history = user.ctl_json(&["history"])["history"].take();
        let commands: Vec<_> = history.as_array().unwrap().iter().map(|p| &p["command"]).collect();
        assert_eq!(commands[2..], ["clear", "echo typed", "echo given; (exit 3)"]);
    }
}

#[test]
fn a_failure_that_a_pipeline_hides_is_reported() {
    each(ALL, |user| {
        let agent = user.agent();
        assert_has(
            &agent.run("sh -c 'exit 3' | cat | tail -1 # note"),
            json!({"exit_code": 0, "pipestatus": [3, 0, 0]}),
        );
        for command in ["yes | head -1", "true | false", "false | true; true", "true"] {
            assert_has(&agent.run(command), json!({"pipestatus": null}));
        }
    });
}

/// A line that only names programs skips most of the hooks, so they must notice when it does not.
#[test]
fn a_function_or_alias_with_a_programs_name_is_no_plain_command() {
    each(POSIX, |user| {
        user.rc("ls() { set -x; exec <&-; export FIRST=1; }; alias cat='export SECOND=2; set -u'");
        let agent = user.agent();
        agent.out("ls");
        agent.out("true | true; cat");
        assert_eq!(agent.out("test -t 0 && echo $ABSENT clean"), "clean");
        agent.run("sh -c 'kill -9 $PPID'");
        assert_eq!(agent.out("printenv FIRST SECOND"), "1\n2");
    });
}

#[test]
fn what_a_prompt_hook_exports_outlives_the_shell() {
    each(ALL, |user| {
        let hook = "test -e loaded && export LOADED=yes";
        user.rc(&match user.shell {
            Shell::Bash | Shell::Bash3 => format!("PROMPT_COMMAND='{hook}'"),
            Shell::Zsh => format!("precmd() {{ {hook}; }}"),
            Shell::Fish | Shell::Fish4 => format!("function load -e fish_prompt; {hook}; end"),
        });
        let agent = user.agent();
        agent.out("touch loaded");
        agent.run("sh -c 'rm loaded; kill -9 $PPID'");
        assert_eq!(agent.out("printenv LOADED"), "yes");
    });
}

#[test]
fn ctrl_z_ends_a_plain_command_and_set_a_shows_it_nothing_of_the_hooks() {
    each(POSIX, |user| {
        let agent = user.agent();
        agent.leave_running("sh -c 'echo ready; exec sleep 90' || touch rest");
        agent.call("send_keys", json!({"press": "Ctrl+Z"}));
        assert_eq!(agent.call("wait_for", json!({}))["exit_code"], 148);
        assert!(!user.has("rest"));
        agent.call("restart_session", json!({}));
        agent.out("set -a");
        assert_lacks(agent.out("env"), "__cleat_");
    });
}
