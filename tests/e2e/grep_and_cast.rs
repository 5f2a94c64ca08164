//! History for people: `cleatctl grep` and `cleatctl log --cast`.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn grep_finds_commands_and_rendered_lines_in_open_and_closed_sessions() {
    let user = User::new();
    let agent = user.agent();
    agent.out("printf 'one\\nan \\033[31merr\\033[mor\\n'");
    agent.out("printf 'err%s\\rredrawn\\nERR%s\\n' or OR");
    agent.run_with("echo error >&2", json!({"session": "gone", "tty": false}));
    agent.call("close_session", json!({"session": "gone"}));
    assert_eq!(
        user.ctl_text(&["grep", "error"]),
        "gone:1:0:echo error >&2\ngone:1:1:error\nmain:1:2:an error\n"
    );
    assert_eq!(user.ctl_text(&["grep", "-i", "^error$", "main"]), "main:2:2:ERROR\n");
    assert_eq!(
        user.ctl_json(&["grep", "^one"]),
        json!({"session": "main", "command_id": 1, "line": 1, "text": "one"})
    );
}

#[test]
fn grep_exits_as_grep_does_and_keeps_to_its_project() {
    let user = User::new();
    user.ctl_text(&["--project", user.home.to_str().unwrap(), "run", "echo else$((1))"]);
    let status = |arguments: &[&str]| user.ctl(&[&["grep"], arguments].concat()).status.code();
    assert_eq!(status(&["else1"]), Some(1));
    assert_eq!(status(&["else1", "--all"]), Some(0));
    assert_eq!(status(&["("]), Some(2));
    assert_eq!(status(&["else1", "no-such-session"]), Some(2));
    assert_eq!(status(&["else1", "--project", "no-such-folder"]), Some(2));
}

#[test]
#[cfg(target_os = "linux")]
fn grep_does_not_report_a_full_disk_as_no_match() {
    let user = User::new();
    user.ctl_text(&["run", "echo found"]);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output = user.command("cleatctl").args(["grep", "found"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
}

#[test]
fn grep_numbers_lines_as_read_output_does_and_finds_nothing_forgotten() {
    let user = User::new();
    user.ctl_text(&["run", "seq 300000"]);
    assert_eq!(user.ctl_text(&["grep", "^(7|299999)$"]), "cli:1:7:7\ncli:1:299999:299999\n");
    user.ctl_text(&["forget", "cli", "1"]);
    assert_eq!(user.ctl(&["grep", "seq|7"]).status.code(), Some(1));
}

#[test]
fn a_cast_has_the_commands_pauses_and_asciinema_plays_it() {
    let user = User::new();
    user.ctl_text(&["run", "printf '\\033[1mfirst é\\033[m\\n'; sleep 0.3; echo second"]);
    user.ctl_text(&["kill", "cli"]);
    let cast = user.ctl_text(&["log", "cli", "--cast"]);
    let lines: Vec<Value> = cast.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_has(&lines[0], json!({"version": 2, "width": 120, "height": 40}));
    let time_of = |text: &str| {
        let event = lines[1..].iter().find(|event| event[2].as_str().unwrap().contains(text));
        event.unwrap()[0].as_f64().unwrap()
    };
    // The first line can be read late on a busy machine, but the second cannot be read early.
    assert!(time_of("second") >= 0.25 || time_of("first") == time_of("second"), "{cast}");

    user.write("cast", cast);
    let tmux = Tmux::start(&user, (120, 40), &["sh", "-c", "asciinema play cast; echo $?; read x"]);
    tmux.expect("first é\nsecond\n0");
}
