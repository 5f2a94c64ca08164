//! Resource limits and niceness.

use serde_json::json;

use crate::support::*;

/// Prints the soft limits on the stack and on open files, and the niceness.
const SHOW: &str = "echo $(ulimit -Ss) $(ulimit -Sn) $(ps -o nice= -p $$)";

/// An agent whose server is started by `sh`, after `setup` and with its niceness raised by `step`.
fn agent_under(user: &User, setup: &str, step: i32) -> Agent {
    let script = format!("{setup} && exec nice -n {step} cleat-mcp");
    Agent::start(user.command("sh").args(["-c", &script]))
}

/// What [`SHOW`] prints for these limits, with the niceness raised by `step` over this test's.
fn shown(stack: u32, files: u32, step: i32) -> String {
    let niceness = rustix::process::getpriority_process(None).unwrap() + step;
    format!("{stack} {files} {}", niceness.min(19))
}

fn show(agent: &Agent) -> serde_json::Value {
    agent.run(&format!("sh -c '{SHOW}'"))
}

/// Guards against shells that all had the limits of the client which started the daemon.
#[test]
fn each_shell_has_its_clients_limits_from_its_start_and_for_good() {
    each(ALL, |user| {
        user.rc(&format!("sh -c '{SHOW}' >> ~/seen"));
        let first = agent_under(&user, "ulimit -Ss 2048 && ulimit -Sn 300", 0);
        assert_has(&show(&first), json!({"stdout": shown(2048, 300, 0), "notices": null}));
        let second = agent_under(&user, "ulimit -Ss 4096 && ulimit -Sn 200", 3);
        assert_has(&show(&second), json!({"stdout": shown(4096, 200, 3), "notices": null}));

        user.ctl_text(&["daemon", "restart"]);
        second.run("exit");
        assert_eq!(show(&second)["stdout"], shown(4096, 200, 3));
        user.crash();
        second.call("restart_session", json!({}));
        let seen = user.read(user.home.join("seen"));
        let later = format!("{}\n", shown(4096, 200, 3));
        assert_eq!(seen, format!("{}\n{}", shown(2048, 300, 0), later.repeat(3)));
    });
}

#[test]
fn a_program_has_them_too_and_no_descriptor_but_the_terminal() {
    let user = User::new();
    user.ctl_text(&["daemon", "start"]);
    let agent = agent_under(&user, "ulimit -Ss 4096 && ulimit -Sn 24", 2);
    let script = format!("{SHOW}; echo /dev/fd/*; read x");
    let start = json!({"session": "sh", "command": "sh", "args": ["-c", script]});
    agent.call("start_session", start);
    agent.call("wait_for", json!({"session": "sh", "pattern": "fd/2"}));
    assert_eq!(
        agent.call("read_screen", json!({"session": "sh"}))["screen"],
        // Descriptor 3 is the folder that is being listed.
        format!("{}\n/dev/fd/0 /dev/fd/1 /dev/fd/2 /dev/fd/3", shown(4096, 24, 2))
    );
}

#[test]
fn what_the_daemon_cannot_grant_is_said_once() {
    let user = User::ordinary();
    let first = agent_under(&user, "ulimit -n 300", 5);
    assert_has(&first.run("true"), json!({"notices": null}));
    let second = agent_under(&user, "ulimit -Ss 4096 && ulimit -n 500", 0);
    let result = show(&second);
    assert_eq!(result["stdout"], shown(4096, 300, 5));
    for part in ["niceness", "nofile limit (500, hard 500)"] {
        assert_mentions(&result["notices"], part);
    }
    assert_lacks(&result["notices"], "stack");
    second.run("exit");
    assert_has(&show(&second), json!({"notices": null}));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the released programs"]
fn the_kernel_tells_the_limits_of_a_released_client() {
    let mut user = User::new();
    user.ctl_text(&["daemon", "start"]);
    user.use_programs(&released_programs());
    let agent = agent_under(&user, "ulimit -Ss 4096 && ulimit -Sn 200", 3);
    assert_eq!(show(&agent)["stdout"], shown(4096, 200, 3));
}

#[test]
#[cfg(target_os = "linux")]
fn a_resumed_shell_gets_the_limits_that_it_has_not_set_itself_or_says_why_not() {
    each(ALL, |user| {
        agent_under(&user, "ulimit -Ss 2048 && ulimit -Sn 300", 0).out("ulimit -Sn 250");
        let second = agent_under(&user, "ulimit -Ss 4096 && ulimit -Sn 200", 3);
        let result = show(&second);
        let is_told = result["notices"].to_string().contains("stack limit");
        let expected = if user.shell == Shell::Zsh { (2048, true) } else { (4096, false) };
        assert_eq!((&result["stdout"], is_told), (&json!(shown(expected.0, 250, 3)), expected.1));
        second.call("restart_session", json!({}));
        assert_eq!(show(&second)["stdout"], shown(4096, 200, 3));
    });
}

/// Guards against a daemon that is killed once it has used up its first client's CPU time.
#[test]
#[cfg(target_os = "linux")]
fn a_soft_limit_binds_the_clients_shell_and_not_the_daemon() {
    let user = User::new();
    let agent = agent_under(&user, "ulimit -St 777", 0);
    let is_bound = |pid: &str| agent.run(&format!("grep 'cpu time *777' /proc/{pid}/limits"));
    assert_eq!(is_bound("$$")["exit_code"], 0);
    assert_eq!(is_bound(&user.daemon_pid().to_string())["exit_code"], 1);
}
