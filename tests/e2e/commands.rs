//! Any text arrives exactly, and gives one result with its own output and status.

use serde_json::json;

use crate::support::*;

fn check(shells: &[Shell], cases: &[(&str, &str, i32)]) {
    each(shells, |user| {
        let agent = user.agent();
        for (command, stdout, status) in cases {
            println!("{:.60}", command);
            assert_has(
                &agent.run(command),
                json!({"stdout": stdout, "exit_code": status, "completed": true, "state": "idle"}),
            );
        }
    });
}

#[test]
fn a_plain_result_has_four_fields() {
    each(ALL, |user| {
        let result = user.agent().run("echo hi");
        assert_eq!(
            result.to_string(),
            r#"{"stdout":"hi","exit_code":0,"completed":true,"state":"idle"}"#
        );
    });
}

#[test]
fn text_that_typing_would_change_arrives_exactly() {
    check(
        ALL,
        &[
            ("echo 'tab\there'", "tab\there", 0),
            ("echo \"wow!such\"", "wow!such", 0),
            ("echo one\necho two\nfalse", "one\ntwo", 1),
            ("# don't\necho yes # nor this", "yes", 0),
            ("", "", 0),
            ("echo 'привет 界 🦀'", "привет 界 🦀", 0),
            (
                "printf %s 'a\x01\x03\x04\x15\x1b\x7fb' | od -An -tx1 | tr -d ' '",
                "61010304151b7f62",
                0,
            ),
            (&format!("printf %s {} | wc -c | tr -d ' '", "y".repeat(50_000)), "50000", 0),
            ("sh -c 'echo out; echo err >&2; exit 42'", "out\nerr", 42),
            ("yes | head -1", "y", 0),
            ("test -t 0 && test -t 1 && stty size", "40 120", 0),
        ],
    );
}

#[test]
fn shell_syntax_of_every_shape_runs() {
    check(
        POSIX,
        &[
            ("(echo sub; exit 6)", "sub", 6),
            ("{ echo a; echo b; }", "a\nb", 0),
            ("cat <<'END'\n\t$kept\nEND", "\t$kept", 0),
            ("echo one \\\n two", "one two", 0),
            ("echo a; return 4; echo b", "a", 4),
            ("exec 2>/dev/null; echo kept; sh -c 'echo lost >&2'", "kept", 0),
            ("exec >/dev/null; echo lost; (exit 3)", "", 3),
        ],
    );
    check(
        FISH,
        &[("for n in 1 2\n  echo $n\nend", "1\n2", 0), ("begin; echo a; end | tr a b", "b", 0)],
    );
}

#[test]
fn the_largest_command_runs() {
    each(POSIX, |user| {
        let body = "0123456789abcde\n".repeat((4 << 16) - 2);
        assert_eq!(user.agent().out(&format!("wc -c <<E\n{body}E")).trim(), body.len().to_string());
    });
}

#[test]
fn output_is_what_a_person_would_read() {
    check(
        ALL,
        &[
            (r"printf '\n\n  indented\t \n\n'", "  indented", 0),
            (r"printf '\033[1;32mgreen\033[0m \033]0;title\007plain'", "green plain", 0),
            (r"printf '5%%\r99%%\r\033[Kdone\n'", "done", 0),
            (r"printf '%0500d\n' 1", &format!("{:0500}", 1), 0),
            (r"printf '%0119d❤️' 0", &format!("{:0119}❤️", 0), 0),
            (r"printf 'a\377b'", "a\u{fffd}b", 0),
            (r"printf 'a\033]0;open'; false", "a", 1),
            (r"printf '\033]0;open\nvisible'", "visible", 0),
        ],
    );
}

#[test]
fn a_forged_end_mark_ends_nothing_and_is_counted() {
    each(ALL, |user| {
        let result = user.agent().run(r"printf '\033]133;D;0\007'; echo after; false");
        assert_has(&result, json!({"stdout": "after", "exit_code": 1, "spoofed_marks": 1}));
    });
}

#[test]
fn incomplete_syntax_fails_at_once_in_the_shells_own_words() {
    each(ALL, |user| {
        let agent = user.agent();
        for command in
            ["echo \"open", "echo )", "echo a |", "echo $(echo", "echo \"$(a \"$(b", "while true"]
        {
            // zsh takes this for a loop with an empty body.
            if user.shell == Shell::Zsh && command == "while true" {
                continue;
            }
            let result = agent.run(command);
            assert!(
                result["completed"] == true && result["exit_code"] != 0 && result["stdout"] != "",
                "{result}"
            );
            assert_lacks(&result, "__cleat");
            assert_eq!(
                agent.out(if user.is_fish() { "echo next" } else { "{ echo next; }" }),
                "next"
            );
        }
    });
}

#[test]
fn declarations_and_the_status_carry_over() {
    each(ALL, |user| {
        let agent = user.agent();
        user.write("odd; %41\n/file", "");
        let odd = user.project.join("odd; %41\n");
        assert_eq!(agent.run("cd odd*")["cwd"], odd.to_str().unwrap());
        let (declare, status) = if user.is_fish() {
            ("set kept 1; function greet; echo hi; end; alias short 'echo long'", "$status")
        } else {
            ("typeset kept=1; greet() { echo hi; }; alias short='echo long'", "$?")
        };
        assert!(agent.run(declare).get("cwd").is_none());
        agent.run("sh -c 'exit 9'");
        assert_eq!(agent.out(&format!("echo {status} $kept; greet; short")), "9 1\nhi\nlong");
    });
}

#[test]
fn exact_output_keeps_white_space_and_returns() {
    each(ALL, |user| {
        let result =
            user.agent().run_with(r"printf '\n\033[1ma\r\n1\r2 \n\r'", json!({"exact": true}));
        assert_has(&result, json!({"stdout": "a\n2", "stdout_exact": "\na\r\n1\r2 \n\r"}));
    });
}

#[test]
fn the_screen_shows_commands_as_they_were_given() {
    each(ALL, |user| {
        user.rc(if user.is_fish() {
            "set fish_greeting; function fish_prompt; echo '> '; end"
        } else {
            "PS1='> '"
        });
        let agent = user.agent();
        agent.out("echo one");
        agent.out("echo two\necho three");
        eventually("the prompt is back", || agent.screen().ends_with('>'));
        assert!(
            agent.screen().ends_with("> echo one\none\n> echo two\necho three\ntwo\nthree\n>"),
            "{}",
            agent.screen()
        );
    });
}

#[test]
fn what_was_typed_at_the_prompt_never_joins_a_command() {
    each(ALL, |user| {
        let agent = user.agent();
        for keys in [
            "touch stray ",
            "touch stray \\\r",
            "touch stray &&\r",
            "echo 'open\r",
            "\x1b",
            "\x16",
            "\x12",
        ] {
            agent.out("true");
            agent.call("send_keys", json!({"keys": keys, "timeout": 0.5}));
            assert_has(&agent.run("echo clean"), json!({"stdout": "clean", "notices": null}));
            assert!(!user.has("stray"), "after {keys:?}");
        }
    });
}

#[test]
fn input_that_a_command_left_unread_never_runs() {
    each(ALL, |user| {
        let agent = user.agent();
        agent
            .leave_running(&format!(r"printf '\033[6n\033[c'; echo ready; {}", until_exists("go")));
        agent.call("send_keys", json!({"keys": "\rtouch stray\r", "timeout": 0.05}));
        user.write("go", "");
        agent.call("wait_for", json!({}));
        assert_eq!(agent.out("echo clean"), "clean");
        assert!(!user.has("stray"));
    });
}

#[test]
fn no_output_and_no_size_ends_a_session() {
    each(ALL, |user| {
        let mut state = 1u64;
        let noise = std::iter::repeat_with(|| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 56) as u8
        });
        user.write("noise", noise.take(200_000).collect::<Vec<_>>());
        let agent = user.agent();
        for (cols, rows) in [(2, 2), (500, 500), (3, 200), (80, 24)] {
            assert_eq!(
                agent.call("resize", json!({"cols": cols, "rows": rows})),
                json!({"cols": cols, "rows": rows})
            );
            assert_eq!(
                agent.run_with("cat noise", json!({"on_timeout": "recover"}))["exit_code"],
                0
            );
            assert_eq!(agent.out("stty size"), format!("{rows} {cols}"));
        }
    });
}

#[test]
fn a_status_names_its_signal_unless_cleat_sent_that() {
    each(ALL, |user| {
        let agent = user.agent();
        for (name, status) in [("SEGV", 139), ("KILL", 137), ("TERM", 143)] {
            let result = agent.run(&format!("sh -c 'kill -{name} $$'"));
            let signal = format!("SIG{name}");
            assert_has(&result, json!({"exit_code": status, "signal": signal}));
        }
        assert_has(&agent.run("sh -c 'exit 255'"), json!({"signal": null}));
        for (tool, arguments) in
            [("interrupt", json!({})), ("send_keys", json!({"press": "Ctrl+C"}))]
        {
            agent.leave_running("sh -c 'echo ready; exec sleep 90'");
            assert_has(&agent.call(tool, arguments), json!({"signal": null}));
            assert_has(
                &agent.call("wait_for", json!({})),
                json!({"exit_code": 130, "signal": null}),
            );
        }
    });
}

#[test]
fn a_descriptor_that_a_builtin_has_moved_is_back_for_the_next_command() {
    each(&[Shell::Bash], |user| {
        let agent = user.agent();
        agent.run("true 3>&1-");
        assert_eq!(agent.out("echo back"), "back");
    });
}
