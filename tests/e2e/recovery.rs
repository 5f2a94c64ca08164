//! Each rung of the ladder, and shells that end.

use serde_json::json;

use crate::support::*;

/// Ignores Ctrl-C and SIGTERM, and leaves the terminal in a mess.
const STUBBORN: &str =
    r#"sh -c 'trap "" INT TERM; stty raw -echo; printf "\033[?25l"; echo ready; sleep 90'"#;

#[test]
fn ctrl_c_stops_the_whole_command() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.leave_running("sh -c 'echo ready; exec sleep 90'\ntouch late");
        let result = agent.call("interrupt", json!({}));
        assert_has(
            &result,
            json!({
                "exit_code": 130,
                "completed": true,
                "state": "idle",
                "recovered": "interrupt",
                "spoofed_marks": null,
            }),
        );
        assert_eq!(agent.out("ls"), "");
        assert_has(
            &agent.call("interrupt", json!({})),
            json!({"completed": true, "recovered": null}),
        );
    });
}

#[test]
fn a_kill_spares_the_shell_its_variables_and_its_jobs() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("export KEPT=yes; sh -c 'echo $$ > job; exec sleep 90' &");
        eventually("the job starts", || user.has("job"));
        let shell = agent.call("list_sessions", json!({}))["sessions"][0]["pid"].take();
        agent.leave_running(&format!("{STUBBORN}; touch late"));
        let result = agent.call("interrupt", json!({}));
        assert_has(&result, json!({"state": "idle", "recovered": "kill"}));
        assert!(result["exit_code"].as_i64().unwrap() > 128, "{result}");
        assert_eq!(
            agent.run_with("echo $KEPT; ls", json!({"exact": true}))["stdout_exact"],
            "yes\njob\n"
        );
        assert!(is_alive(shell) && is_alive(agent.out("cat job")));
    });
}

#[test]
fn a_kill_reaches_grandchildren_and_command_substitutions() {
    let user = User::new();
    let agent = user.agent();
    user.write("child", "trap '' INT TERM; echo $$ > pid; echo ready >&2; exec sleep 90");
    for command in ["sh -c 'trap \"\" INT; sh child; :'", "x=$(sh child)"] {
        agent.leave_running(command);
        assert_eq!(agent.call("interrupt", json!({}))["recovered"], "kill");
        let pid = agent.out("cat pid");
        eventually("the child ends", || !is_alive(&pid));
    }
}

#[test]
fn a_stuck_shell_is_replaced_in_its_directory() {
    each(POSIX, |user| {
        let agent = user.agent();
        agent.out("cd /usr");
        agent.leave_running("trap '' INT TERM; echo ready; while :; do :; done");
        let result = agent.call("interrupt", json!({}));
        assert_has(
            &result,
            json!({"exit_code": 137, "completed": true, "state": "idle", "recovered": "respawn"}),
        );
        assert_mentions(&result["notices"], "stuck");
        assert_eq!(agent.out("pwd"), "/usr");
    });
}

#[test]
fn recover_climbs_at_the_timeout_whether_or_not_the_caller_stays() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    let result = agent.run_with("cat", json!({"timeout": 0.5, "on_timeout": "recover"}));
    assert_has(&result, json!({"completed": true, "recovered": "interrupt"}));

    agent.begin(
        "run_command",
        json!({"command": "touch begun; sleep 90", "timeout": 1, "on_timeout": "recover"}),
    );
    eventually("the command starts", || user.has("begun"));
    drop(agent);
    user.await_state("idle");
}

#[test]
#[cfg(target_os = "linux")]
fn interrupt_leaves_a_repl_that_it_brought_back_to_its_prompt() {
    let user = User::new();
    let agent = user.agent();
    agent.run("python3 -q");
    agent.call(
        "send_keys",
        json!({"keys": "import time; open('begun', 'w'); time.sleep(90)\r", "timeout": 0.05}),
    );
    eventually("python sleeps", || user.has("begun"));
    let result = agent.call("interrupt", json!({}));
    assert_has(&result, json!({"completed": false, "state": "awaiting-input"}));
    assert_mentions(&result["output"], "KeyboardInterrupt");
    assert_has(
        &agent.call("interrupt", json!({"force": true})),
        json!({"completed": true, "recovered": "kill"}),
    );
}

#[test]
fn exit_gives_its_status_and_the_next_command_a_new_shell() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("sleep 90 &");
        let result = agent.run("cd /usr; echo bye; exit 7");
        assert_has(
            &result,
            json!({"stdout": "bye", "exit_code": 7, "completed": true, "cwd": "/usr"}),
        );
        assert_mentions(&result["notices"], "exited with status 7");
        assert_has(&agent.run("pwd"), json!({"stdout": "/usr", "notices": null}));
    });
}

#[test]
fn a_new_shell_copes_with_a_directory_that_is_gone() {
    let user = User::new();
    let agent = user.agent();
    assert_eq!(agent.run("mkdir gone; cd gone; rmdir ../gone; exit")["completed"], true);
    let result = agent.run("pwd");
    assert_eq!(result["stdout"], user.project.to_str().unwrap());
    assert_mentions(&result["notices"], "is gone");
}

#[test]
fn closing_ends_every_process_of_the_terminal() {
    let user = User::new();
    let agent = user.agent();
    let start_job = "(trap '' HUP TERM; exec sleep 90) & echo $!";
    let of_earlier_shell = agent.out(start_job);
    agent.run("exit");
    let job = agent.out(start_job);
    assert_eq!(agent.call("close_session", json!({})), json!({"session": "main", "closed": true}));
    assert!(!is_alive(job) && !is_alive(of_earlier_shell));
}

/// Guards against a kill, or a command that runs on, when Ctrl-C came as the command was starting.
#[test]
fn ctrl_c_stops_a_command_that_is_only_just_starting() {
    each(ALL, |user| {
        let agent = user.agent();
        for _ in 0..5 {
            agent.out("true");
            agent.run_with("sleep 90", json!({"timeout": 0.001}));
            let result = agent.call("interrupt", json!({}));
            assert_has(&result, json!({"completed": true, "state": "idle"}));
            assert_ne!(result["recovered"], "kill", "{result}");
        }
    });
}

/// Guards against a notice that every later run of `cleatctl` repeats.
#[test]
fn cleatctl_is_told_once_that_the_shell_was_replaced() {
    let user = User::new();
    let runs = ["exit 3", "true", "true"].map(|command| user.ctl(&["run", "--", command]).stderr);
    let told = runs.iter().filter(|stderr| String::from_utf8_lossy(stderr).contains("exited"));
    assert_eq!(told.count(), 1);
}

#[test]
fn interrupt_can_limit_the_log_that_a_server_leaves() {
    let user = User::new();
    let agent = user.agent();
    agent.leave_running(&format!("echo ready; {}; seq 2000; sleep 90", until_exists("go")));
    user.write("go", "");
    eventually("it has printed", || agent.screen().contains("1999\n2000"));
    let result = agent.call("interrupt", json!({"max_chars": 200}));
    assert_has(&result, json!({"truncated": true, "recovered": "interrupt"}));
    assert!(result["output"].as_str().unwrap().len() <= 200);
}
