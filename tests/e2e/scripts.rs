//! A command behaves as a script does, and `set -e`, traps and redirections do not harm its shell.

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

/// Guards against running the next line with status 0, and under `set -e` against ending the shell.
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
