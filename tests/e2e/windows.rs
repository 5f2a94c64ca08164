//! Putting sessions in front of the person: `show_session`, `cleatctl open` and `cleatctl top`.

use serde_json::json;

use crate::support::*;

#[test]
fn inside_tmux_a_session_opens_in_a_pane() {
    let mut user = User::new();
    user.environment.insert("TMUX".into(), format!("{},0,0", user.home.join("tmux").display()));
    let agent = user.agent();
    agent.out("printf 'is-%s\\n' shown");
    user.environment.remove("TMUX");
    let tmux = Tmux::start(&user, (160, 40), &["sleep", "90"]);
    assert_has(
        &agent.call("show_session", json!({})),
        json!({"session": "main", "opened_in": "tmux"}),
    );
    tmux.run(&["select-pane", "-t", ":.1"]);
    tmux.expect("is-shown");

    assert_eq!(agent.call("show_session", json!({}))["opened_in"], "already open");
    assert_eq!(tmux.run(&["list-panes"]).lines().count(), 2);
}

#[test]
fn a_configured_command_gets_the_attach_command_as_words() {
    let mut user = User::new();
    let odd = user.home.join("$(touch made) 'x");
    user.environment.insert("HOME".into(), odd.to_str().unwrap().into());
    user.ctl_text(&["run", "true"]);
    user.config(r#"open_command = ["sh", "-c", 'printf "%s\n" "$@" > words', "sh"]"#);
    assert_eq!(user.ctl_json(&["open"])["opened_in"], "sh");
    let words = user.read("words");
    assert_mentions(&words, &format!("\nHOME={}\n", odd.display()));
    assert!(words.ends_with("cleatctl\nattach\n@1\n") && !user.has("made"), "{words}");

    user.config(r#"open_command = ["sh", "-c", "echo no display >&2; exit 1"]"#);
    let refusal = user.agent().refusal("show_session", json!({"session": "cli"}));
    assert!(refusal.contains("no display") && refusal.ends_with("cleatctl attach @1"), "{refusal}");
}

#[test]
fn top_puts_input_first_and_acts_on_keys() {
    let user = User::new();
    let agent = user.agent();
    agent.run_with(
        "echo busy-$((1+1)); sleep 90 # \x1b]2;owned\x07",
        json!({"session": "work", "pattern": "busy-2"}),
    );
    agent.run_with("read -rsp 'Secret: ' x", json!({"session": "login"}));
    let tmux = Tmux::start(&user, (100, 20), &["sh", "-c", "cleatctl top; echo left-$?; read x"]);
    tmux.expect("\nSecret:");
    assert!(tmux.screen().lines().nth(1).unwrap().starts_with("login"));
    assert_ne!(tmux.run(&["display", "-p", "#{pane_title}"]), "owned");

    tmux.press(&["Enter"]);
    eventually("it attaches", || !tmux.screen().contains("SESSION"));
    tmux.press(&["x", "Enter", "C-\\"]);
    tmux.expect("detached");
    assert_eq!(
        agent.call("wait_for", json!({"session": "login", "until": "exit"}))["exit_code"],
        0
    );
    tmux.expect("COMMAND\nwork");
    tmux.press(&["Up"]);
    tmux.expect("\nbusy-2");
    tmux.press(&["i"]);
    assert_eq!(agent.call("wait_for", json!({"session": "work"}))["exit_code"], 130);
    tmux.press(&["x", "y"]);
    eventually("it closes", || user.ctl_json(&["status"])["sessions"] == 1);
    tmux.press(&["q"]);
    tmux.expect("left-0");
}
