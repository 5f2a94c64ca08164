//! Named keys, pastes, and when `send_keys` returns.

use serde_json::json;

use crate::support::*;

/// Sets the modes given as its argument, and prints each read of the terminal on a line.
const SHOW_READS: &str = r#"
import os, sys, tty
tty.setraw(0)
os.write(1, sys.argv[1].encode() + b"ready\r\n")
while (keys := os.read(0, 9999)) != b"q":
    os.write(1, repr(keys)[2:-1].encode() + b"\r\n")
"#;

fn show_reads(user: &User, modes: &str) -> Agent {
    user.write("reads.py", SHOW_READS);
    let agent = user.agent();
    agent.run_with(&format!("python3 reads.py '{modes}'"), json!({"pattern": "ready\n"}));
    agent
}

#[test]
fn each_key_is_a_read_of_its_own_in_the_programs_modes() {
    let user = User::new();
    let agent = show_reads(&user, "\x1b[?1;2004;1000;1006h");
    let keys = json!({
        "keys": "a\nb\u{1b}[201~",
        "paste": true,
        "press": ["up", "Esc", "x", "Click:2,3"],
        "enter": true,
        "view": "output",
    });
    let reads = [
        r"\x1b[200~a\nb^[[201~\x1b[201~",
        r"\x1bOA",
        r"\x1b",
        "x",
        r"\x1b[<0;3;4M\x1b[<0;3;4m",
        r"\r",
    ];
    assert_has(&agent.call("send_keys", keys), json!({"output": reads.join("\n"), "screen": null}));
}

#[test]
fn keys_for_a_program_that_has_ended_do_not_reach_the_shell() {
    let user = User::new();
    let agent = show_reads(&user, "");
    assert_eq!(agent.call("send_keys", json!({"press": ["q", ">", "x", "Enter"]}))["exit_code"], 0);
    assert_eq!(agent.out("stty sane; ls"), "reads.py");
}

#[test]
fn a_key_that_cannot_be_pressed_sends_nothing() {
    let user = User::new();
    let agent = show_reads(&user, "");
    for (key, cause) in [("Hyper+A", "Hyper+A"), ("Click:1,1", "mouse"), ("Click:500,1", "outside")]
    {
        assert_mentions(
            agent.refusal("send_keys", json!({"keys": "stray", "press": [key]})),
            cause,
        );
    }
    assert_mentions(agent.refusal("send_keys", json!({"pattern": "("})), "regex");
    assert_lacks(agent.screen(), "stray");
}

#[test]
fn a_pattern_is_waited_for_on_the_screen() {
    let user = User::new();
    let agent = user.agent();
    agent.run("read -r x; printf 'one '; read -r -t 0.2 y; printf 'two> '; read -r z");
    assert_has(
        &agent.call("send_keys", json!({"enter": true, "pattern": "one two> $"})),
        json!({"matched": true}),
    );
    assert_has(
        &agent.call("send_keys", json!({"enter": true, "pattern": "never"})),
        json!({"matched": false, "completed": true}),
    );
}

#[test]
fn a_debuggers_step_costs_only_its_new_lines() {
    let user = User::new();
    user.write("sum.py", "a = 1\nb = 2\nc = 3\n");
    let agent = user.agent();
    agent.run_with("python3 -m pdb sum.py", json!({"pattern": r"\(Pdb\)"}));
    let step = agent.call("send_keys", json!({"keys": "n", "enter": true, "view": "output"}));
    let lines: Vec<_> = step["output"].as_str().unwrap().lines().collect();
    assert_eq!([lines[0], lines[2], lines[3]], ["n", "-> b = 2", "(Pdb)"]);
}

#[test]
fn large_input_arrives_whole_or_is_got_past() {
    let user = User::new();
    let agent = user.agent();
    agent.run_with("echo ready; wc -c", json!({"pattern": "ready"}));
    agent.call(
        "send_keys",
        json!({"keys": "short\n".repeat(20_000) + &"x".repeat(30_000), "enter": true}),
    );
    assert_mentions(&agent.call("send_keys", json!({"press": ["Ctrl+D"]}))["screen"], "150001");

    agent.leave_running("stty -icanon; echo ready; sleep 90");
    agent.call(
        "send_keys",
        json!({"keys": "touch stray\n".repeat(50_000), "enter": true, "timeout": 0.2}),
    );
    assert_eq!(agent.call("send_keys", json!({"press": ["Ctrl+C"]}))["exit_code"], 130);
    assert_eq!(agent.out("ls"), "");
}
