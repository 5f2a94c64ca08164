//! What is particular to fish.

use serde_json::json;

use crate::support::*;

#[test]
fn text_that_only_bash_can_parse_runs_there_with_a_notice() {
    each(FISH, |user| {
        let agent = user.agent();
        agent.out("set -gx SHARED exported");
        let long = format!("wc -c <<END | tr -d ' '\n{}END", "0123456789abcde\n".repeat(10_000));
        for (command, stdout, status) in [
            ("for word in one two; do echo $word; done; (exit 4)", "one\ntwo", 4),
            ("NAME=local; echo ${NAME} $SHARED; test -t 0", "local exported", 0),
            (&long, "160000", 0),
        ] {
            let result = agent.run(command);
            assert_has(&result, json!({"stdout": stdout, "exit_code": status}));
            assert_mentions(&result["notices"], "bash");
        }
        let result = agent.run("echo \"neither");
        assert_has(&result, json!({"notices": null}));
        assert_mentions(&result["stdout"], "fish: ");
    });
}

/// Guards against a job that the terminal stops for reading from it.
#[test]
fn jobs_read_no_terminal_and_are_not_announced() {
    each(FISH, |user| {
        let agent = user.agent();
        user.write("input", "from a file\n");
        for (command, stdout) in [
            ("cat &; wait", ""),
            ("cat | cat & cat &\nwait", ""),
            ("if true\n    true; and cat &\nend; wait; test -t 0", ""),
            ("cat <input &; wait", "from a file"),
            ("echo 'é & b' \"c &\" d\\& # e &\ncat &; wait", "é & b c & d&"),
        ] {
            println!("{command}");
            assert_has(
                &agent.run(command),
                json!({"stdout": stdout, "exit_code": 0, "notices": null}),
            );
        }
    });
}

#[test]
fn a_job_that_the_terminal_has_stopped_gets_one_notice() {
    each(FISH, |user| {
        user.rc("function serve; sh -c 'until test -e go; do sleep 0.01; done; exec cat' &; end");
        let agent = user.agent();
        let job = agent.out("serve; echo $last_pid");
        user.write("go", "");
        eventually("the job is stopped", || {
            let state = user.command("ps").args(["-o", "state=", "-p", &job]).output().unwrap();
            state.stdout.starts_with(b"T")
        });
        eventually("the notice comes", || {
            let result = agent.run("true");
            assert_has(&result, json!({"exit_code": 0}));
            result["notices"].to_string().contains("stopped")
        });
        assert_has(&agent.run("true"), json!({"notices": null}));
    });
}

/// Guards against a command that gets no end mark, so that its call times out.
#[test]
fn nothing_that_a_command_erases_or_replaces_breaks_the_hooks() {
    for change in [
        "for name in (set --global --names | string match '__*'); set --erase $name; end",
        "functions --erase (functions --all | string match '__cleat*')",
        "for name in printf echo count math contains jobs source; function $name; end; end",
        "bind --mode own '' self-insert; set -g fish_bind_mode own",
    ] {
        println!("{change}");
        each(FISH, |user| {
            let agent = user.agent();
            let result = agent.run(&format!("set -g kept yes; {change}; sh -c 'exit 3'"));
            assert_has(&result, json!({"exit_code": 3}));
            assert_eq!(agent.out("builtin echo $kept"), "yes");
        });
    }
}

/// fish would report the first line as an error, and run the rest.
#[test]
fn bashs_strict_mode_and_return_end_a_command() {
    each(FISH, |user| {
        let agent = user.agent();
        for (command, stdout, status) in [
            ("set -euo pipefail\nfalse\necho no", "", 1),
            ("echo $?", "1", 0),
            ("[[ a == a ]] && echo yes", "yes", 0),
            ("set kept yes; false; or return 3; echo no", "", 3),
            ("set -e absent; echo 'a; set -e' $kept", "a; set -e yes", 0),
        ] {
            assert_has(&agent.run(command), json!({"stdout": stdout, "exit_code": status}));
        }
    });
}

/// Guards against a start that waits out its timeout while fish builds its completions.
#[test]
fn a_busy_job_from_the_start_up_files_does_not_hold_up_the_start() {
    each(FISH, |user| {
        user.rc("sh -c 'while :; do :; done' &; disown");
        // The agent gives up on the call long before this timeout.
        let started = user.agent().call("start_session", json!({"session": "a", "timeout": 600}));
        assert_has(&started, json!({"state": "idle"}));
    });
}
