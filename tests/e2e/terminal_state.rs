//! What a command leaves behind in the terminal does not reach the next, and work that the terminal
//! has stopped is told of.

use serde_json::{Value, json};

use crate::support::*;

/// Enters the alternate screen, draws, and dies.
const CRASH: &str = r#"sh -c 'printf "\033[?1049h\033[Hmenu\033[9H"; kill -9 $$'"#;

fn press(agent: &Agent, key: &str) -> Value {
    agent.call("send_keys", json!({"press": [key]}))
}

/// Whether `stty -a` lists `word` in a command of the agent's.
fn has_setting(agent: &Agent, word: &str) -> bool {
    agent.out("stty -a").split([' ', '\n', ';']).any(|found| found == word)
}

/// Guards against later commands without echo, lines or Ctrl-C.
#[test]
fn settings_come_back_as_the_start_up_files_left_them() {
    each(ALL, |user| {
        user.rc("stty -ixon kill ^X");
        let agent = user.agent();
        let before = agent.out("stty -a; stty raw -echo ixon");
        assert_mentions(&before, "kill = ^X");
        for change in ["true", "stty intr ^B tostop", "stty -opost", "stty cols 33 rows 7"] {
            agent.out(change);
            assert_eq!(agent.out("stty -a"), before, "after {change}");
        }
        agent.leave_running("stty -icrnl erase ^B; echo ready; sleep 90");
        agent.call("interrupt", json!({}));
        assert_eq!(agent.out("stty -a"), before, "after Ctrl-C");
        agent.run_with("stty tostop; sh -c 'kill -STOP $$'", json!({"until": "exit"}));
        assert_eq!(agent.out("stty -a"), before, "after a stop");
    });
}

#[test]
fn a_change_lasts_to_the_end_of_its_command_and_no_longer_across_a_crash() {
    each(POSIX, |user| {
        user.rc("stty -ixon");
        let agent = user.agent();
        let wait = until_exists("go");
        agent.leave_running(&format!(
            r"stty -echo; printf '\033[?25l'; echo ready; {wait}; stty -a"
        ));
        user.crash();
        user.write("go", "");
        assert_mentions(&agent.call("wait_for", json!({"until": "exit"}))["output"], " -echo ");
        assert!(has_setting(&agent, "echo") && has_setting(&agent, "-ixon"));
    });
}

#[test]
fn a_persons_stty_stays_unless_it_leaves_the_terminal_raw() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("stty -echo");
        agent.out("true");
        let mut viewer = Viewer::attach(&user);
        for (line, done) in [("stty tostop", "first"), ("stty -isig", "second")] {
            viewer.press(&format!("{line}; touch {done}\r"));
            eventually("the line has run", || user.has(done));
            user.await_state("idle");
            assert!(has_setting(&agent, "tostop") && has_setting(&agent, "isig"), "after {line}");
        }
    });
}

/// Guards against a Ctrl+C that is sent as an escape sequence, and interrupts nothing.
#[test]
fn keyboard_protocols_end_with_the_command() {
    each(ALL, |user| {
        let agent = user.agent();
        for protocol in ["[>1u", "[=31u", "[>4;2m"] {
            agent.out(&format!(r"printf '\033{protocol}'"));
            agent.run("cat");
            press(&agent, "Ctrl+C");
            assert_has(
                &agent.call("wait_for", json!({"until": "exit"})),
                json!({"exit_code": 130}),
            );
        }
    });
}

#[test]
fn the_screens_modes_end_with_the_command() {
    each(ALL, |user| {
        let agent = user.agent();
        for modes in [r"[1;3r", r"[2;4r\033[?6h", r"[?69h\033[5;9s", r"[?7l\033[3g\033(0\033[7m"] {
            agent.out(&format!(r"printf '\033{modes}'"));
            agent.out(r"seq 101 110; printf 'x\t%0130d\n' 7");
            let wrapped = format!("x       {}\n{}7\n", "0".repeat(112), "0".repeat(17));
            let result = agent.call("read_screen", json!({}));
            let screen = result["screen"].as_str().unwrap();
            assert_mentions(screen, &format!("\n{}\n{wrapped}", numbers(101..=110)));
            assert_has(&result, json!({"highlighted": null}));
            agent.out("clear");
        }
    });
}

/// Guards against results that lack all that follows a full-screen program's death.
#[test]
fn output_after_a_crash_on_the_alternate_screen_is_in_the_result() {
    each(ALL, |user| {
        let agent = user.agent();
        let page = r"printf '\033[?1049hpage\033[?1049l'";
        for rest in ["true", page, "exit 3"] {
            let result =
                agent.run_with(&format!("{CRASH}; seq 200; {rest}"), json!({"until": "exit"}));
            let stdout = result["stdout"].as_str().unwrap();
            assert!(stdout.contains(&numbers(1..=200)), "{result}");
            assert!(!stdout.contains("menu") && !stdout.contains("page"), "{result}");
            let stored = agent.call("read_output", json!({"from_line": 1}));
            assert_mentions(stored["output"].as_str().unwrap(), &numbers(1..=200));
        }
        assert_eq!(agent.out(&format!("echo a; {page}; echo b")), "a\nb");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_ctrl_s_has_stopped_is_told_of_once() {
    each(POSIX, |user| {
        let agent = user.agent();
        agent.run("head -n 1");
        let results = [press(&agent, "Ctrl+S"), press(&agent, "Enter")];
        assert_mentions(json!(results), "Ctrl+Q");
        let later = agent.call("wait_for", json!({"timeout": 0.3}));
        assert_has(&later, json!({"state": "possibly-awaiting-input", "notices": null}));
        assert_has(&press(&agent, "Ctrl+Q"), json!({"completed": true, "notices": null}));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn stopped_output_keeps_neither_a_command_from_starting_nor_one_from_being_interrupted() {
    each(POSIX, |user| {
        let agent = user.agent();
        agent.out("true");
        let mut viewer = Viewer::attach(&user);
        viewer.press("half\x13");
        // This returns once the keys have been sent.
        viewer.detach();
        assert_eq!(agent.out("echo next"), "next");
        let stop = "import termios; termios.tcflow(1, termios.TCOOFF); print(1)";
        assert_mentions(
            &agent.run(&format!("python3 -c '{stop}'"))["notices"],
            "output is stopped",
        );
        assert_has(&agent.call("interrupt", json!({})), json!({"recovered": "interrupt"}));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_that_the_terminal_has_stopped_is_named_once() {
    each(ALL, |user| {
        let agent = user.agent();
        for (child, name) in [("head -n 1", "`head`"), ("stty sane", "`stty`")] {
            let result = agent.run(&format!("sh -c 'timeout 90 {child}; echo after'"));
            assert_has(&result, json!({"completed": false, "state": "possibly-awaiting-input"}));
            assert_mentions(&result["notices"], name);
            let later = agent.call("wait_for", json!({"timeout": 0.3}));
            assert_has(&later, json!({"state": "possibly-awaiting-input", "notices": null}));
            agent.call("interrupt", json!({}));
        }
    });
}

#[test]
fn a_stop_that_holds_nothing_up_leaves_the_result_plain() {
    each(POSIX, |user| {
        let agent = user.agent();
        agent.run("cat");
        press(&agent, "Ctrl+Z");
        agent.call("wait_for", json!({"until": "exit"}));
        let pause = "sh -c 'sleep 90 & kill -STOP $!; sleep 0.7; kill -KILL $!'";
        for command in ["slept=$(sleep 0.7)", pause] {
            assert_has(&agent.run(command), json!({"exit_code": 0, "notices": null}));
        }
    });
}
