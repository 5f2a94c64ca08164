//! A call that is sent again after a restart or a crash is never carried out twice.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

fn lines_of(user: &User, file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(user.project.join(file)).unwrap_or_default();
    text.lines().map(String::from).collect()
}

/// Guards against a record that the client's own later writes pushed out.
#[test]
fn a_command_outlives_any_number_of_keys_and_a_crash() {
    let user = User::new();
    let agent = user.agent();
    user.write(
        "job",
        "trap '' INT; echo once >> runs; until [ -e go ]; do sleep 0.02; done; exit 6",
    );
    let call = agent.begin("run_command", json!({"command": "sh job"}));
    eventually("the command starts", || user.has("runs"));
    for _ in 0..40 {
        agent.call("send_keys", json!({"press": ["Ctrl+C"], "timeout": 0.01}));
    }
    user.crash();
    user.write("go", "");
    assert_has(&agent.finish(call).unwrap(), json!({"exit_code": 6}));
    assert_eq!(lines_of(&user, "runs"), ["once"]);
}

/// Guards against commands that ran again, or were said never to have run.
#[test]
fn replies_that_a_restart_lost_are_given_again() {
    const CALLS: usize = 12;
    for stores_history in [true, false] {
        let user = User::new();
        user.config(&format!("store_history = {stores_history}"));
        let agent = user.agent();
        agent.out("true");
        // The first reply is larger than the socket holds, so later ones are still in the daemon.
        let begin = |number| {
            let work = match number {
                0 => format!("{}; seq 100000", until_exists("go")),
                _ => format!("echo out {number}; (exit {number}) | true"),
            };
            let command = format!("echo {number} >> runs; {work}");
            agent.begin("run_command", json!({"command": command, "max_chars": 400_000}))
        };
        let calls: Vec<_> = (0..CALLS).map(begin).collect();
        eventually("the first command starts", || user.has("runs"));
        agent.screen();
        signal(agent.process.id() as i32, Signal::STOP);
        user.write("go", "");
        eventually("the commands run", || lines_of(&user, "runs").len() == CALLS);
        user.crash();
        signal(agent.process.id() as i32, Signal::CONT);
        for (number, call) in calls.into_iter().enumerate() {
            let result = agent.finish(call).unwrap();
            assert_has(&result, json!({"exit_code": 0, "completed": true}));
            if number > 0 {
                let stdout = format!("out {number}");
                assert_has(&result, json!({"stdout": stdout, "pipestatus": [number, 0]}));
            }
        }
        assert_eq!(lines_of(&user, "runs").len(), CALLS);
    }
}
