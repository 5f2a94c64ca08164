//! Commands that run with `tty: false`.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn piped(agent: &Agent, command: &str, mut arguments: Value) -> Value {
    arguments["tty"] = false.into();
    agent.run_with(command, arguments)
}

#[test]
fn the_streams_are_pipes_and_come_apart() {
    each(ALL, |user| {
        let agent = user.agent();
        let script = "sh -c 'cat; test -p /dev/stdout && echo out; echo err >&2; exit 4'";
        for command in [script.into(), format!("export KEPT=yes; cd /usr\n{script}")] {
            let result = piped(&agent, &command, json!({}));
            assert_has(&result, json!({"stdout": "out", "stderr": "err", "exit_code": 4}));
        }
        let plain = json!({"stdout": "hi", "exit_code": 0, "completed": true, "state": "idle"});
        assert_eq!(piped(&agent, "echo hi", json!({})), plain);
        assert_eq!(agent.out("test -t 0 && test -t 1 && test -t 2 && echo $KEPT $PWD"), "yes /usr");
        assert_mentions(agent.screen(), "out\nerr");
    });
}

#[test]
fn a_script_and_the_shells_own_messages_use_the_pipes_too() {
    each(POSIX, |user| {
        let agent = user.agent();
        let result = piped(&agent, "set -e; trap 'echo left >&2' EXIT; false; echo no", json!({}));
        assert_has(&result, json!({"stdout": "", "stderr": "left", "exit_code": 1}));
        for command in ["absent-program", "echo 'open", "echo ${ABSENT:?}\necho no"] {
            let result = piped(&agent, command, json!({}));
            assert!(result["stdout"] == "" && result["stderr"].is_string(), "{result}");
        }
        let result = piped(&agent, r"printf 'a \r\n'; printf b >&2", json!({"exact": true}));
        assert_has(&result, json!({"stdout_exact": "a \r\n", "stderr": "b"}));
    });
}

#[test]
fn output_cannot_switch_screens_or_pass_for_stderr() {
    let user = User::new();
    let agent = user.agent();
    let command = r"printf '\033[?000ha\n\033[?1049h\033[Hb\n\033[Hc\033[?1049l'";
    assert_has(&piped(&agent, command, json!({})), json!({"stdout": "a\nb\nc", "stderr": null}));
    assert_has(&agent.run(command), json!({"stdout": "a", "stderr": null}));
}

#[test]
fn a_job_that_keeps_a_pipe_holds_nothing_up_and_is_still_read() {
    each(ALL, |user| {
        let agent = user.agent();
        let job = "sh -c 'until test -e go; do sleep 0.01; done; echo late >&2' & echo started";
        assert_has(&piped(&agent, job, json!({})), json!({"stdout": "started", "stderr": null}));
        user.write("go", "");
        let result = agent.call("wait_for", json!({"pattern": "^late"}));
        assert_has(&result, json!({"stderr": "late", "matched": true}));
    });
}

#[test]
fn both_streams_share_the_limit_and_are_stored_with_their_own_numbers() {
    let user = User::new();
    let agent = user.agent();
    let result =
        piped(&agent, "seq 100000 & seq 200001 300000 >&2; wait", json!({"max_chars": 2000}));
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| result[name].as_str().unwrap());
    assert!(stdout.len() + stderr.len() <= 2000, "{result}");
    assert!(stdout.ends_with("\n100000") && stderr.ends_with("\n300000"), "{result}");
    assert_has(&result, json!({"truncated": true, "total_lines": 200_000}));
    for _ in 0..2 {
        let read = |arguments| agent.call("read_output", arguments);
        let page = read(json!({"session": "main", "from_line": 50_000, "lines": 1}));
        assert_has(&page, json!({"output": "50000", "stderr": "250000"}));
        let found = read(json!({"session": "main", "grep": "^200007$"}));
        assert_has(&found, json!({"output": "", "stderr": "7:200007"}));
        user.ctl(&["kill", "main"]);
    }
}

#[test]
fn the_terminal_still_serves_a_password_prompt_and_ctrl_c() {
    each(ALL, |user| {
        let agent = user.agent();
        let ask = "python3 -c 'import getpass; print(len(getpass.getpass()))'";
        assert_eq!(piped(&agent, ask, json!({}))["state"], "password");
        let mut keys = json!({"keys": "made-up", "enter": true, "view": "output"});
        keys["confirm_password_prompt"] = true.into();
        assert_has(&agent.call("send_keys", keys), json!({"output": "7", "exit_code": 0}));
        piped(&agent, "sh -c 'echo ready >&2; exec sleep 90'", json!({"pattern": "ready"}));
        assert_eq!(agent.call("interrupt", json!({}))["recovered"], "interrupt");
        assert_eq!(agent.out("test -t 0 && test -t 1 && test -t 2 && echo back"), "back");
    });
}

#[test]
fn no_line_is_lost_or_repeated_in_a_crash_or_a_restart() {
    let user = User::new();
    let agent = user.agent();
    let command = "n=0; until test -e go; do echo $((++n)); echo $n >&2; sleep 0.001; done";
    agent.out("true");
    let call = agent
        .begin("run_command", json!({"command": command, "tty": false, "max_chars": 4_000_000}));
    user.await_state("running");
    for _ in 0..3 {
        user.crash();
        user.ctl_text(&["daemon", "restart"]);
    }
    user.write("go", "");
    let result = agent.finish(call).unwrap();
    let all = numbers(1..=agent.out("echo $n").parse().unwrap());
    assert_has(&result, json!({"stdout": all, "stderr": all, "exit_code": 0}));
}

#[test]
fn a_nested_shell_refuses_it() {
    let user = User::new();
    let agent = user.agent();
    agent.run("bash --norc");
    let refusal = agent.refusal("run_command", json!({"command": "touch ran", "tty": false}));
    assert_mentions(refusal, "`bash --norc` opened");
    assert_eq!(agent.out("ls"), "");
}

#[test]
fn a_command_that_exits_has_all_its_output() {
    each(ALL, |user| {
        let agent = user.agent();
        for _ in 0..5 {
            let result = piped(&agent, "echo out; echo err >&2; exit 4", json!({}));
            assert_has(&result, json!({"stdout": "out", "stderr": "err", "exit_code": 4}));
        }
    });
}

#[test]
fn a_pattern_matches_a_line_that_the_other_stream_has_interrupted() {
    let user = User::new();
    let agent = user.agent();
    let [first, second] = ["first", "second"].map(until_exists);
    let command = format!("printf Listen; {first}; echo warn >&2; {second}; echo ing; sleep 90");
    piped(&agent, &command, json!({"pattern": "Listen"}));
    for (file, pattern) in [("first", "warn"), ("second", "^Listening")] {
        user.write(file, "");
        assert_eq!(agent.call("wait_for", json!({"pattern": pattern}))["matched"], true);
    }
}
