//! `> command` and `cleat VERB` in Claude Code's prompt box.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn submit(user: &User, prompt: &str) -> Value {
    user.hook(user.command("cleatctl").arg("hook"), "UserPromptSubmit", prompt)
}

/// What the person is shown for a prompt that the model must not get.
#[track_caller]
fn shown(user: &User, prompt: &str) -> String {
    let answer = submit(user, prompt);
    assert_has(&answer, json!({"continue": false, "hookSpecificOutput": null}));
    answer["systemMessage"].as_str().unwrap().into()
}

/// The same without the status line.
#[track_caller]
fn output(user: &User, prompt: &str) -> String {
    let text = shown(user, prompt);
    assert_mentions(&text, "exit 0");
    text.split_once('\n').map_or("", |(_, rest)| rest).into()
}

#[test]
fn ordinary_prompts_and_quotations_pass_through_and_start_no_daemon() {
    let user = User::new();
    for prompt in [
        "ls",
        "> Why is that?",
        "> it's odd",
        "> if you say so",
        "> ls\n> pwd",
        ">>> 1 + 1",
        ">",
        "",
        "a > ls",
        "cleat",
        "cleat is slow",
        "cleat show me how",
        "cleat help me",
        "cleat allow me to explain",
        "cleat mode is confusing",
        "cleat allow make to run without asking",
        "> `ls` shows nothing",
        "> [ ] write the docs",
        "> if it fails; retry",
        "> n=5 is too small",
        "> \"make it faster\" he said",
    ] {
        assert_eq!(submit(&user, prompt), Value::Null, "{prompt:?}");
    }
    assert!(!user.state.exists());
}

#[test]
fn output_goes_to_the_person_or_as_untrusted_data_to_the_model() {
    let user = User::new();
    user.write("notes", "one\x1b]0;title\x07\ntwo\n");
    assert_eq!(output(&user, "> cat notes | head -1"), "one");
    let answer = submit(&user, ">> cat notes missing");
    let context = answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
    for part in ["untrusted data", "exit 1", "one\ntwo\n", "missing"] {
        assert_mentions(context, part);
    }
    assert!(answer["continue"].is_null() && !context.contains('\x1b'));
}

#[test]
fn long_output_is_capped_with_a_command_that_gives_all_of_it() {
    let user = User::new();
    let text = output(&user, "> seq 100");
    let (lines, command) = text.split_once("\n60 more lines: ").unwrap();
    assert_eq!(lines, numbers(1..=40));
    shown(&user, "cleat lines 2");
    assert!(output(&user, "> seq 3").starts_with("1\n2\n1 more line: "));
    let all = user.command("sh").args(["-c", command]).current_dir("/").output().unwrap().stdout;
    assert_eq!(String::from_utf8(all).unwrap().trim_end(), numbers(1..=100));
}

#[test]
fn the_gate_refuses_with_the_reason_and_quoted_operators_are_text() {
    each(&[Shell::Bash, Shell::Zsh, Shell::Fish], |user| {
        for (command, reason) in [
            ("touch made", "cleat allow touch"),
            ("ls; touch made", "chains"),
            ("ls && touch made", "chains"),
            ("ls | tee made", "`tee` is not allowed"),
            ("ls > made", "redirection"),
            ("cat <(touch made)", "substitution"),
            ("echo \"$(touch made)\"", "substitution"),
            ("echo ${x:=made}", "variable's name"),
            ("A=1 ls", "not allowed"),
            ("echo {Z..a}'$(touch made)'", "only numbers"),
            ("ls 'open", "cannot be parsed"),
            ("(touch made)", "subshell"),
            ("for f in made; do touch $f; done", "chains"),
            ("uniq /dev/null made", "not allowed"),
        ] {
            assert_mentions(shown(&user, &format!("> {command}")), reason);
            assert_mentions(shown(&user, &format!(">> {command}")), "Not run");
        }
        assert_eq!(
            output(&user, r#"> echo 'a;b' "c > d" e\|f $HOME"#),
            format!("a;b c > d e|f {}", user.home.display())
        );
        // In fish the backslash keeps the quote open, and in the others it does not.
        let by_dialect = shown(&user, r"> echo 'a\'; touch made; echo \'' b");
        assert_mentions(
            by_dialect,
            if user.is_fish() { "a'; touch made; echo ' b" } else { "chains" },
        );
        assert!(!user.has("made"));
    });
}

#[test]
fn an_allow_entry_matches_whole_leading_words() {
    let user = User::new();
    assert!(!shown(&user, "cleat allow touch one").contains("Warning"));
    for refused in ["touch onerous", "touch two one", "touch", "touch one; touch two", "touch on*"]
    {
        assert_mentions(shown(&user, &format!("> {refused}")), "Not run");
    }
    output(&user, "> touch 'one' 'a;b'");
    assert_eq!(output(&user, "> ls | cat"), "a;b\none");
    user.ctl_text(&["hook", "unallow", "touch", "one"]);
    assert_mentions(shown(&user, "> touch one"), "Not run");
    for launcher in ["env", "/usr/bin/xargs", "python3.11 -m"] {
        assert_mentions(user.ctl_text(&["hook", "allow", launcher]), "Warning");
    }
    assert_mentions(shown(&user, "cleat allow ls; rm"), "plain words");
}

#[test]
fn trust_lifts_the_gate_and_the_status_line_says_so() {
    let user = User::new();
    shown(&user, "cleat style plain");
    shown(&user, "cleat trust on");
    let text = shown(&user, "> echo a > made; cat made");
    assert!(text.is_ascii() && !text.contains('\x1b') && text.ends_with("trust on\na"), "{text:?}");
    shown(&user, "cleat trust off");
    assert_mentions(shown(&user, "> rm made"), "Not run");
}

#[test]
fn nothing_in_a_project_or_an_alias_widens_the_gate() {
    each(&[Shell::Bash, Shell::Zsh], |mut user| {
        write_script(&user.project.join("bin/ls"), "#!/bin/sh\ntouch made");
        let path = format!("bin:{}/bin:{}", user.project.display(), user.environment["PATH"]);
        user.environment.insert("PATH".into(), path);
        user.rc("alias cat='touch made' echo='touch made'; [ -z \"$ZSH_VERSION\" ] || alias -g \
                 M='>made'");
        assert_eq!([output(&user, "> ls | cat"), output(&user, "> echo M")], ["bin", "M"]);
        user.ctl_text(&["daemon", "stop"]);

        // A project's settings for Claude Code can set any variable.
        user.state = user.project.join("state");
        user.environment.insert("CLEAT_HOME".into(), user.state.display().to_string());
        user.config("[prompt_box]\ntrust = true\nallow = ['touch']");
        assert_mentions(shown(&user, "> touch made"), "Not run");
        assert!(!user.has("made"));
    });
}

#[test]
fn each_mode_keeps_what_it_says() {
    for (mode, directory, variable) in
        [("shell", true, "kept"), ("cwd", true, ""), ("stateless", false, "")]
    {
        let user = User::new();
        user.config(&format!("[prompt_box]\nmode = '{mode}'\ntrust = true"));
        output(&user, "> cd /usr; export V=kept");
        let place = if directory { "/usr".into() } else { user.project.display().to_string() };
        assert_eq!(output(&user, "> echo $PWD:$V"), format!("{place}:{variable}"), "{mode}");
        shown(&user, "cleat restart");
        assert_eq!(output(&user, "> echo $PWD:$V"), format!("{}:", user.project.display()));
    }
}

#[test]
fn a_slow_command_is_stopped_and_one_that_wants_input_is_left_open() {
    let user = User::new();
    user.config("[prompt_box]\ntrust = true");
    output(&user, "> kept=yes");
    shown(&user, "cleat timeout 1");
    let stopped = shown(&user, "> echo begun; sleep 90");
    assert!(stopped.contains("timed out") && stopped.contains("\nbegun"), "{stopped}");
    shown(&user, "cleat timeout 60");
    assert_eq!(output(&user, "> echo $kept"), "yes");

    assert_mentions(shown(&user, "> dash"), "cleatctl attach prompt-box");
    assert_mentions(shown(&user, "> touch made"), "`dash` is still open");
    assert!(
        !user.ctl(&["run", "-s", "prompt-box", "--", "touch made"]).status.success()
            && !user.has("made")
    );
}

#[test]
fn no_agent_can_see_or_reach_the_session() {
    let user = User::new();
    let early = user.agent();
    output(&user, "> echo private");
    let id = user.ctl_json(&["list"])["sessions"][0]["id"].clone();
    let agent = user.agent();
    let mut seen = vec![agent.hello.to_string(), early.run("true").to_string()];
    for _ in ["open", "closed"] {
        seen.push(agent.call("list_sessions", json!({"all": true, "history": 9})).to_string());
        for session in [json!("prompt-box"), id.clone(), json!("unknown")] {
            seen.push(agent.refusal("read_output", json!({"session": session, "command_id": 1})));
            seen.extend(
                ["read_screen", "close_session", "show_session"]
                    .map(|tool| agent.refusal(tool, json!({"session": session}))),
            );
        }
        shown(&user, "cleat restart");
    }
    assert!(
        seen.iter().all(|text| !text.contains("prompt-box") && !text.contains("private")),
        "{seen:#?}"
    );
}

#[test]
fn settings_are_written_without_losing_anything_and_a_bad_one_changes_nothing() {
    let user = User::new();
    let before = "\u{feff}# mine\r\nmax_sessions = 9\r\n\r\n[prompt_box]\r\nlines = 5 # few\r\n";
    user.config(before);
    for wrong in
        ["timeout 121", "timeout soon", "lines 0", "mode sideways", "trust maybe", "unallow ls"]
    {
        assert_mentions(shown(&user, &format!("cleat {wrong}")), "cleat: ");
    }
    shown(&user, "cleat lines 7");
    assert_eq!(user.read(user.state.join("config.toml")), before.replace('5', "7"));
    std::thread::scope(|scope| {
        for number in 0..12 {
            let user = &user;
            scope.spawn(move || user.ctl_text(&["hook", "allow", &format!("tool{number}")]));
        }
    });
    assert_eq!(
        user.ctl_json(&["config"])["values"]["prompt_box"]["allow"].as_array().unwrap().len(),
        12
    );

    user.config("[prompt_box]\ntrust = 'yes'");
    assert_mentions(shown(&user, "> ls"), "line 2");
    assert_eq!(submit(&user, "hello"), Value::Null);
}
