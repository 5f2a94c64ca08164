//! A person and an agent at one terminal.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn a_half_typed_line_is_set_aside_and_given_back() {
    each(ALL, |user| {
        let agent = user.agent();
        agent.out("true");
        let mut viewer = Viewer::attach(&user);
        viewer.press("printf 'mine-%s\\n' két\x1b[D");
        let is_back = || agent.screen().ends_with("' két");
        eventually("the typing shows", is_back);
        for _ in 0..2 {
            assert_eq!(agent.out("echo theirs"), "theirs");
            eventually("the line is back", is_back);
        }
        assert_mentions(
            &agent.call(
                "send_keys",
                json!({"keys": "printf 'by-%s\\n' keys", "enter": true, "pattern": "by-keys"}),
            )["screen"],
            "by-keys",
        );
        eventually("the line is back", is_back);
        viewer.press("p\r");
        viewer.expect("mine-képt");
        user.await_state("idle");
        let notices = agent.run("true")["notices"].to_string();
        assert_mentions(
            notices,
            if user.shell == Shell::Bash3 {
                "The person entered"
            } else {
                "The person ran `printf"
            },
        );
        assert_lacks(viewer.seen().escape_debug(), "cleat_");
    });
}

#[test]
fn the_up_key_finds_the_persons_own_command() {
    each(POSIX, |user| {
        let agent = user.agent();
        agent.out("true");
        let mut viewer = Viewer::attach(&user);
        viewer.press("echo own-$((++n))\r");
        viewer.expect("own-1");
        user.await_state("idle");
        agent.out("true");
        viewer.press("\x1b[A\r");
        viewer.expect("own-2");
    });
}

#[test]
fn the_agent_can_pass_on_the_command_for_a_password() {
    let user = User::new();
    let agent = user.agent();
    let asked = agent.run("read -rsp 'Password: ' p; echo length=${#p}");
    let command = asked["notices"][0].as_str().unwrap().split_once("run: ").unwrap().1;
    let tmux =
        Tmux::start(&user, (100, 30), &["sh", "-c", &format!("cd /; unset CLEAT_HOME; {command}")]);
    tmux.expect("\nPassword:");
    tmux.press(&["hunter2", "Enter"]);
    assert_mentions(&agent.call("wait_for", json!({"until": "exit"}))["output"], "length=7");
    user.ctl_text(&["daemon", "stop"]);
    assert!(!user.state_holds("hunter2"));
}

#[test]
fn attaching_in_the_middle_of_vim_brings_everything_back_and_detaching_undoes_it() {
    let user = User::new();
    let agent = user.agent();
    agent.run("seq 100; vim -N -u NONE -i NONE -c 'set mouse=a' -c 'normal iedited'");
    let tmux = Tmux::start(
        &user,
        (120, 40),
        &["sh", "-c", "cleatctl attach; stty -a | grep -o '.icanon'; read x"],
    );
    let modes =
        || tmux.run(&["display", "-p", "#{alternate_on}#{mouse_any_flag}#{keypad_cursor_flag}"]);
    tmux.expect("edited");
    eventually("vim's modes are on", || modes() == "111");
    eventually("the greeting gives way", || tmux.screen() == agent.screen());
    tmux.press(&[":q!", "Enter"]);
    tmux.expect("99\n100");
    assert_mentions(tmux.run(&["capture-pane", "-p", "-S", "-"]), &numbers(1..=100));

    tmux.press(&["printf '\\e[?1049;1000;1h'; read", "Enter"]);
    eventually("the modes are on again", || modes() == "111");
    // Ctrl-\ in kitty's keyboard protocol.
    tmux.press(&["-H", "1b", "5b", "39", "32", "3b", "35", "75"]);
    tmux.expect("detached\n icanon");
    assert_eq!(modes(), "000");
}

#[test]
fn a_signal_restores_the_terminal() {
    let user = User::new();
    user.agent().run("printf '\\033[?1049h'; read x");
    for (kind, status) in [(Signal::TERM, 143), (Signal::HUP, 129), (Signal::INT, 130)] {
        let mut viewer = Viewer::attach(&user);
        viewer.expect("\x1b[?1049h");
        viewer.signal(kind);
        assert_eq!(viewer.status(), status);
        viewer.expect("detached\r\n");
        assert!(viewer.seen().rfind("\x1b[?1049l") > viewer.seen().rfind("\x1b[?1049h"));
    }
}

#[test]
fn a_read_only_viewer_changes_nothing_and_sees_what_fits() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    let tmux = Tmux::start(&user, (60, 6), &["cleatctl", "attach", "--read-only"]);
    agent.out("seq 50; printf %0100d 7; echo");
    tmux.expect(&format!("49\n50\n{}\n", "0".repeat(60)));
    tmux.press(&["touch typed", "Enter"]);
    agent.out("echo is-$((1+1))");
    tmux.expect("is-2");
    assert_eq!(agent.out("stty size; ls"), "40 120");
}

#[test]
fn an_exclusive_viewer_keeps_the_agents_writes_out() {
    let user = User::new();
    let agent = user.agent();
    agent.out("printf is-%s ready");
    let owner = Viewer::start(&user, &["attach", "--exclusive"], (120, 40));
    owner.expect("is-ready");
    for (tool, arguments) in [
        ("run_command", json!({"command": "true"})),
        ("send_keys", json!({"keys": "x"})),
        ("close_session", json!({})),
        ("restart_session", json!({})),
    ] {
        assert_mentions(agent.refusal(tool, arguments), "exclusively");
    }
    assert_mentions(agent.screen(), "is-ready");
    owner.detach();
    assert_eq!(agent.out("echo back"), "back");
}

#[test]
fn a_stalled_viewer_stalls_nobody_and_catches_up() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    let (stalled, other) = (Viewer::attach(&user), Viewer::attach(&user));
    stalled.signal(Signal::STOP);
    agent.out("seq 500000; echo is-$((1+1))");
    other.expect("is-2");
    stalled.signal(Signal::CONT);
    stalled.expect("is-2");
    assert!(!stalled.seen().contains("\n400000\r"));
}

#[test]
fn a_session_cannot_be_made_to_show_itself() {
    let user = User::new();
    let agent = user.agent();
    for command in ["cleatctl attach main", "CLEAT_INSIDE= cleatctl attach main"] {
        assert_mentions(&agent.run(command)["stdout"], "itself");
    }
    let other = json!({"session": "other"});
    agent.run_with("cleatctl attach main", json!({"session": "other", "pattern": "itself"}));
    assert_mentions(&agent.run("cleatctl attach other")["stdout"], "itself");
    agent.call("close_session", other);
}

#[test]
fn attach_offers_a_choice_and_ends_with_the_persons_exit() {
    let user = User::new();
    for name in ["one", "two"] {
        user.ctl_text(&["run", "-s", name, &format!("printf is-%s {name}")]);
    }
    let mut viewer = Viewer::start(&user, &["attach"], (120, 40));
    viewer.expect("Attach to");
    viewer.press("2\r");
    viewer.expect("is-two");
    viewer.press("exit 3\r");
    viewer.expect("exited with status 3");
    assert_eq!(viewer.status(), 0);
}
