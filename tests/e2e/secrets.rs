//! Named secrets, masking, and `cleatctl forget`. Every value here is made up.

use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const VALUE: &str = "made/up+'välue $x\\n4711";

fn try_set(user: &User, name: &str, input: &str) -> Output {
    let mut set = user.command("cleatctl");
    set.args(["secret", "set", name]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut set = set.spawn().unwrap();
    set.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    set.wait_with_output().unwrap()
}

fn with_secret(user: &User) -> Agent {
    assert!(try_set(user, "KEY", &format!("\u{feff}{VALUE}\r\n")).status.success());
    user.write("key", VALUE);
    user.agent()
}

#[track_caller]
fn using(agent: &Agent, command: &str, mut arguments: Value) -> Value {
    arguments["secrets"] = json!(["KEY"]);
    agent.run_with(command, arguments)
}

#[test]
fn a_command_has_the_value_and_nothing_shows_or_stores_it() {
    each(ALL, |user| {
        let agent = with_secret(&user);
        for (round, arguments) in
            [json!({}), json!({"tty": false}), json!({"fork": true})].into_iter().enumerate()
        {
            let result = using(&agent, "printenv KEY | tee copy", arguments);
            assert_eq!(
                (&result["stdout"], result["notices"].is_array()),
                (&json!("[secret KEY]"), round == 0)
            );
            assert_eq!(user.read("copy"), format!("{VALUE}\n"));
        }
        let coloured = agent
            .run_with("grep --color=always up key", json!({"session": "other", "exact": true}));
        assert_eq!(coloured["stdout_exact"], "[secret KEY]\n");
        agent.out(&format!("# {VALUE}\ntrue"));
        if !user.is_fish() {
            let quoted =
                using(&agent, "export -p; printf %q \"$KEY\"; set -x; : \"$KEY\"", json!({}));
            let moved = using(&agent, "mkdir -p \"$KEY\"; cd \"$KEY\"; readonly KEY", json!({}));
            assert!(!format!("{quoted}{moved}").contains("n4711"), "{quoted}{moved}");
            assert_eq!(agent.run("printenv KEY")["exit_code"], 1);
        }
        let seen = agent.screen()
            + &user.ctl_text(&["history", "main"])
            + &user.ctl_text(&["secret", "list"]);
        assert!(seen.ends_with("KEY\n") && !seen.contains("n4711"), "{seen}");
        user.ctl_text(&["daemon", "stop", "--force"]);
        assert!(!user.state_holds("n4711"));
    });
}

#[test]
fn it_is_gone_from_the_shell_however_its_command_ends() {
    each(ALL, |user| {
        let agent = with_secret(&user);
        let kill = if user.is_fish() { "kill -9 $fish_pid" } else { "kill -9 $$" };
        for ending in ["true", "false", "sleep 90", "exit 3", kill, "exec $SHELL", "return 1"] {
            let result = using(
                &agent,
                &format!("printenv KEY; {ending}"),
                json!({"pattern": "KEY.", "until": "exit"}),
            );
            assert_mentions(&result["stdout"], "[secret KEY]");
            let stop = if ending == "sleep 90" { "interrupt" } else { "wait_for" };
            agent.call(stop, json!({}));
            assert_eq!(agent.run("printenv KEY CLEAT_SECRETS")["stdout"], "", "{ending}");
        }
        agent.out("export KEY='its own'");
        assert_eq!(using(&agent, "printenv KEY", json!({}))["stdout"], "[secret KEY]");
        assert_eq!(agent.out("printenv KEY"), "its own");
    });
}

#[test]
fn a_value_is_masked_across_reads_and_a_crash_and_its_start_is_not_held_for_ever() {
    let user = User::new();
    let agent = with_secret(&user);
    let split =
        format!("echo ready; head -c 9 key; touch half; {}; tail -c +10 key", until_exists("go"));
    agent.run_with(&split, json!({"pattern": "ready"}));
    eventually("half is printed", || user.has("half"));
    user.crash();
    user.write("go", "");
    // On a slow machine the first half is let go after a second.
    let rest = agent.call("wait_for", json!({}))["output"].as_str().unwrap().to_owned();
    assert_eq!(rest.trim_start_matches("made/up+'"), "[secret KEY]");
    assert_eq!(agent.out("head -c 4 key"), "made");
    assert_eq!(agent.run_with("head -c 4 key >&2", json!({"tty": false}))["stderr"], "made");
    assert_has(
        &agent.run("head -c 4 key; read line"),
        json!({"stdout": "made", "state": "awaiting-input"}),
    );
    agent.enter("");
    assert_eq!(
        agent.run_with("head -c 4 key; sleep 90", json!({"pattern": "made"}))["matched"],
        true
    );
}

#[test]
fn long_values_and_those_from_a_program_reach_the_command() {
    each(ALL, |user| {
        let long = "a line, of é\n".repeat(2000) + "end";
        assert!(try_set(&user, "LONG", &long).status.success());
        let script = "echo ran >> $HOME/runs; cat $HOME/value";
        std::fs::write(user.home.join("value"), "\u{feff}from-a-program\r\n").unwrap();
        user.config(&format!("[secrets]\nKEY = ['sh', '-c', '{script}']\nBAD = ['false']"));
        let agent = user.agent();
        for _ in 0..2 {
            let result =
                agent.run_with("printenv KEY LONG | tee copy", json!({"secrets": ["KEY", "LONG"]}));
            assert_eq!(result["stdout"], "[secret KEY]\n[secret LONG]");
        }
        assert!(user.read("copy") == format!("from-a-program\n{long}\n"));
        assert_eq!(agent.out("cat ~/runs"), "ran");
        let refusal =
            |name| agent.refusal("run_command", json!({"command": "true", "secrets": [name]}));
        assert_mentions(refusal("BAD"), "false ended with");
        assert_mentions(refusal("NONE"), "project: BAD, KEY, LONG.");
    });
}

#[test]
fn a_secret_is_typed_only_at_a_password_prompt() {
    let user = User::new();
    let agent = with_secret(&user);
    let secret = json!({"secret": "KEY", "view": "output"});
    assert_mentions(agent.refusal("send_keys", secret.clone()), "only at a password prompt");
    agent.run("read name; read -rs word; test \"$word\" = \"$(cat key)\" && echo right");
    assert_mentions(agent.refusal("send_keys", secret.clone()), "awaiting-input");
    agent.enter("me");
    user.await_state("password");
    user.ctl_text(&["daemon", "restart"]);
    assert_mentions(&agent.call("send_keys", secret)["output"], "right");
    agent.run("bash --norc");
    assert_mentions(
        agent.refusal("run_command", json!({"command": "true", "secrets": ["KEY"]})),
        "own shell",
    );
}

#[test]
fn a_bad_value_or_name_is_refused_and_a_person_types_unseen() {
    let user = User::new();
    for (name, value, cause) in
        [("KEY", "short", "fewer than 6"), ("a b", VALUE, "name"), ("KEY", "with\0nul", "NUL")]
    {
        assert_mentions(String::from_utf8(try_set(&user, name, value).stderr).unwrap(), cause);
    }
    let agent = user.agent();
    assert_eq!(agent.run("cleatctl secret set KEY")["state"], "password");
    agent.call(
        "send_keys",
        json!({"keys": "typed-value", "enter": true, "confirm_password_prompt": true}),
    );
    agent.call("wait_for", json!({}));
    assert_eq!(agent.out("echo typed-value"), "[secret KEY]");
    user.ctl_text(&["secret", "remove", "KEY"]);
    assert!(!user.ctl(&["secret", "remove", "KEY"]).status.success());
    assert_eq!(agent.out("echo typed-value"), "typed-value");
}

#[test]
fn mask_secrets_finds_variables_and_shapes() {
    let mut user = User::new();
    user.config("mask_secrets = true");
    user.environment.insert("DEPLOY_TOKEN".into(), "made-up-1".into());
    user.rc("export RC_PASSWORD=made-up-2");
    user.write(".env", format!("LATE_API_KEY=made-up-3\nOTHER={}_{}\n", "ghp", "x7Kq".repeat(9)));
    let agent = user.agent();
    agent.out("set -a; . ./.env; set +a");
    let show = "printenv DEPLOY_TOKEN RC_PASSWORD LATE_API_KEY OTHER";
    let masked =
        "[secret DEPLOY_TOKEN]\n[secret RC_PASSWORD]\n[secret LATE_API_KEY]\n[secret token]";
    assert_eq!(agent.out(show), masked);
    assert_eq!(agent.run_with(show, json!({"fork": true}))["stdout"], masked);
}

#[test]
fn forget_removes_one_command_or_all_for_good() {
    let user = User::new();
    let agent = user.agent();
    for command in ["echo earliest-one", "echo leaked; seq 100000", "echo third"] {
        agent.run(command);
    }
    let listed = || user.ctl_text(&["history", "main"]);
    user.ctl_text(&["forget", "main", "2"]);
    user.crash();
    assert_eq!(agent.out("echo fourth"), "fourth");
    let read = |id| agent.call("read_output", json!({"command_id": id}))["output"].to_string();
    assert_eq!([read(1), read(3)], ["\"earliest-one\"", "\"third\""]);
    let screen = agent.call("read_screen", json!({"scrollback": 9999})).to_string();
    assert!(!(screen + &read(2) + &listed()).contains("leaked") && !user.state_holds("leaked"));
    assert!(!user.ctl(&["forget", "main", "9"]).status.success());

    agent.call("close_session", json!({}));
    user.ctl_text(&["forget", "main", "4"]);
    assert!(listed().contains("third") && !user.state_holds("fourth"));
    agent.run_with("echo serving; read line; echo later", json!({"until": "attention"}));
    user.ctl_text(&["forget", "main"]);
    assert!(["earliest-one", "third", "serving"].iter().all(|text| !user.state_holds(text)));
    agent.enter("");
    assert_eq!(agent.out("echo new"), "new");
    user.ctl_text(&["daemon", "stop", "--force"]);
    assert_eq!(
        (listed().lines().count(), user.ctl_text(&["log", "main", "6"])),
        (2, "new\n".into())
    );
}

#[test]
fn forget_removes_the_text_of_the_command_that_opened_a_nested_shell() {
    const OPENER: &str = "word=leaked bash --norc";
    for is_open in [true, false] {
        let user = User::new();
        let agent = user.agent();
        assert_mentions(agent.run(OPENER), "opened a shell");
        assert_eq!(agent.run("true")["inside"], OPENER);
        if is_open {
            user.ctl_text(&["forget", "main", "2"]);
            assert_eq!(agent.run("true")["inside"], OPENER);
            user.ctl_text(&["forget", "main", "1"]);
            assert_eq!(agent.run("true")["inside"], "(forgotten)");
        }
        user.ctl_text(&["daemon", "stop", "--force"]);
        if !is_open {
            assert!(user.state_holds(&format!(r#""inside":"{OPENER}""#)));
            user.ctl_text(&["forget", "main", "1"]);
        }
        assert!(user.state_holds(r#""inside":"(forgotten)""#) && !user.state_holds("leaked"));
    }
}
