//! Shells and commands that outlive a restart or a crash of the daemon, and what a reboot leaves.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

fn restart(user: &User) {
    user.ctl_text(&["daemon", "restart"]);
}

const UPHEAVALS: [fn(&User); 2] = [restart, User::crash];

/// A command that notes its start in the file `ran`, and prints 1 to 6 around a wait for `go`.
fn gated() -> String {
    format!("seq 3; echo once >> ran; {}; seq 4 6; sh -c 'exit 6'", until_exists("go"))
}

#[test]
fn a_waiting_call_gets_its_whole_result_and_the_command_runs_once() {
    for upheaval in UPHEAVALS {
        each(ALL, |user| {
            let agent = user.agent();
            agent.out(if user.is_fish() { "set kept yes" } else { "kept=yes" });
            let call = agent.begin("run_command", json!({"command": gated()}));
            eventually("it starts", || user.has("ran"));
            upheaval(&user);
            user.write("go", "");
            assert_has(
                &agent.finish(call).unwrap(),
                json!({"stdout": numbers(1..=6), "exit_code": 6, "notices": null}),
            );
            assert_eq!(agent.out("echo $kept; cat ran"), "yes\nonce");
            assert_eq!(
                agent.call("read_output", json!({"command_id": 2}))["output"],
                numbers(1..=6)
            );
        });
    }
}

#[test]
fn a_command_that_is_handed_over_while_no_daemon_runs_waits_for_the_next() {
    each(ALL, |user| {
        let agent = user.agent();
        let shell = agent.out("sh -c 'echo $PPID'").parse().unwrap();
        agent.screen();
        let [keeper, daemon] = [user.keeper_pid(), user.daemon_pid()];
        signal(shell, Signal::STOP);
        let call = agent.begin("run_command", json!({"command": "echo once >> ran; cat ran"}));
        user.await_state("running");
        signal(keeper, Signal::STOP);
        signal(daemon, Signal::KILL);
        eventually("the daemon ends", || !is_alive(daemon));
        signal(shell, Signal::CONT);
        signal(keeper, Signal::CONT);
        assert_has(&agent.finish(call).unwrap(), json!({"stdout": "once", "exit_code": 0}));
    });
}

#[test]
fn restarts_under_a_flood_lose_no_byte() {
    let user = User::new();
    let command =
        "i=0; until [ -e go ]; do seq $((i + 1)) $((i += 2000)); done; seq $((i + 1)) $((i + 9))";
    let mut run = user
        .command("cleatctl")
        .args(["run", "--", command])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap).zip(1..);
    for _ in 0..4 {
        lines.by_ref().take(5000).for_each(|(line, number)| assert_eq!(line, number.to_string()));
        restart(&user);
    }
    user.write("go", "");
    let last =
        lines.inspect(|(line, number)| assert_eq!(*line, number.to_string())).last().unwrap().1;
    assert!(run.wait().unwrap().success() && last % 2000 == 9, "it ended at {last}");
    assert!(user.ctl_text(&["log"]).trim_end() == numbers(1..=last), "the stored output differs");
}

#[test]
fn a_stream_goes_on_in_the_middle_of_a_line() {
    for upheaval in UPHEAVALS {
        let user = User::new();
        let command =
            format!("printf 'one\\nhalf'; touch ran; {}; echo ' a line'", until_exists("go"));
        let mut viewer = Viewer::start(&user, &["run", "--", &command], (80, 24));
        viewer.expect("half");
        upheaval(&user);
        user.write("go", "");
        viewer.expect("a line");
        assert_eq!(
            (viewer.status(), viewer.seen().replace('\r', "")),
            (0, "one\nhalf a line\n".into())
        );
    }
}

#[test]
fn each_agent_keeps_its_own_shell_and_its_unread_output() {
    for upheaval in UPHEAVALS {
        let user = User::new();
        let (first, second) = (user.agent(), user.agent());
        first.out("me=first");
        second.out(&format!("me=second; {{ {}; echo from the job; }} &", until_exists("go")));
        second.screen();
        user.write("go", "");
        eventually("the job prints", || {
            second.screen().contains("\nfrom the job") || second.screen().ends_with("from the job")
        });
        upheaval(&user);
        assert_eq!(user.agent().out("echo ${me-new}"), "new", "a newcomer takes nobody's shell");
        assert_mentions(&second.call("read_output", json!({}))["output"], "from the job");
        assert_eq!(
            [first.out("echo $me"), second.out("echo $me")].map(|me| me
                .lines()
                .next()
                .unwrap()
                .to_owned()),
            ["first", "second"]
        );
    }
}

#[test]
fn a_full_screen_program_and_its_viewer_go_on() {
    for upheaval in UPHEAVALS {
        let user = User::new();
        let agent = user.agent();
        agent.out("seq 100");
        assert_eq!(agent.run("vim -u NONE -i NONE note")["state"], "tui");
        let mut viewer = Viewer::attach(&user);
        agent.call("send_keys", json!({"keys": "ibefore", "pattern": "before"}));
        let screen = agent.call("read_screen", json!({}));
        upheaval(&user);
        assert_eq!(agent.call("read_screen", json!({})), screen);
        agent.call("send_keys", json!({"keys": " between", "pattern": "between"}));
        viewer.expect("between");
        viewer.press(" after\x1b:wq\r");
        assert_eq!(agent.call("wait_for", json!({"until": "exit"}))["exit_code"], 0);
        assert_eq!(agent.out("cat note"), "before between after");
        assert_mentions(
            agent.call("read_screen", json!({"scrollback": 200}))["screen"].as_str().unwrap(),
            &numbers(1..=100),
        );
        viewer.detach();
    }
}

#[test]
fn a_nested_shell_a_watch_and_a_recovery_go_on() {
    for upheaval in UPHEAVALS {
        let user = User::new();
        let agent = user.agent();
        agent.call("watch_files", json!({"path": "."}));
        agent.run("dash");
        agent.out("inner=yes");
        upheaval(&user);
        let result = agent.run("touch new; echo $inner");
        assert_has(&result, json!({"stdout": "yes", "inside": "dash"}));
        assert_eq!(result["files_changed"]["created"], json!([user.project.join("new")]));

        let call = agent.begin(
            "run_command",
            json!({"command": "touch ran; sleep 90", "timeout": 2, "on_timeout": "recover"}),
        );
        eventually("it starts", || user.has("ran"));
        upheaval(&user);
        assert_has(
            &agent.finish(call).unwrap(),
            json!({"recovered": "interrupt", "completed": true}),
        );
    }
}

#[test]
fn a_shell_that_exits_afterwards_gives_its_status_and_its_exports() {
    for upheaval in UPHEAVALS {
        let user = User::ordinary();
        let agent = user.agent();
        agent.out("export KEPT=yes");
        agent.call(
            "start_session",
            json!({"session": "program", "command": "sh", "args": ["-c", "read line; exit 9"]}),
        );
        upheaval(&user);
        // After a crash, only Linux lets the keeper adopt a shell and so learn its status.
        let statuses = [
            agent.run("exit 7"),
            agent.call(
                "send_keys",
                json!({"session": "program", "enter": true, "pattern": "never"}),
            ),
        ];
        if cfg!(target_os = "linux") {
            assert_eq!(statuses.map(|result| result["exit_code"].clone()), [7, 9]);
        }
        assert_eq!(agent.out("echo $KEPT"), "yes");
    }
}

#[test]
fn a_daemon_whose_keeper_is_killed_gets_another() {
    let user = User::new();
    let agent = user.agent();
    agent.out("kept=yes");
    let daemon = user.daemon_pid();
    signal(user.keeper_pid(), Signal::KILL);
    eventually("the daemon becomes the keeper", || user.daemon_pid() != daemon);
    user.crash();
    assert_eq!(agent.out("echo $kept"), "yes");
    user.ctl_text(&["daemon", "stop"]);
    eventually("the keeper ends with the daemon", || !is_alive(daemon));
}

#[test]
fn a_restart_moves_to_the_installed_program_unless_that_is_broken() {
    let mut user = User::new();
    let program = user.use_own_programs().join("cleatd");
    let agent = user.agent();
    agent.out("kept=yes");
    let install = |text: &str| {
        fs::remove_file(&program).unwrap();
        write_script(&program, text);
    };
    let mut broken = vec!["#!/bin/sh\nexit 1", "#!/bin/sh\nexit 0", "\x7fELF, cut short"];
    if cfg!(target_os = "linux") {
        // This passes the check, so the keeper has to go back to the program that was replaced.
        broken.push("#!/bin/sh\ncase $1 in --can*) echo cleatd can take over;; *) exit 1;; esac");
        broken.push("#!/bin/sh\ncase $1 in --can*) echo cleatd can take over;; *) exit 0;; esac");
    }
    for text in broken {
        install(text);
        let refused = user.ctl(&["daemon", "restart"]);
        assert!(!refused.status.success(), "{text}");
        assert_mentions(String::from_utf8(refused.stderr).unwrap(), program.to_str().unwrap());
        assert_eq!(agent.out("echo $kept"), "yes");
    }
    install(&format!(
        "#!/bin/sh\necho $1 >> ~/calls; exec {} \"$@\"",
        env!("CARGO_BIN_EXE_cleatd")
    ));
    restart(&user);
    assert_mentions(agent.out("echo $kept; cat ~/calls"), "yes\n--can-resume=2\n--resume=");
}

#[test]
fn a_call_is_not_made_again_to_a_daemon_that_knows_nothing_of_it() {
    let user = User::new();
    let agent = user.agent();
    let call = agent.begin("run_command", json!({"command": gated()}));
    eventually("it starts", || user.has("ran"));
    let shim = agent.process.id() as i32;
    signal(shim, Signal::STOP);
    user.cut_power();
    user.ctl_text(&["daemon", "start"]);
    signal(shim, Signal::CONT);
    assert_mentions(agent.finish(call).unwrap_err(), "may or may not have run");
    assert_eq!(agent.out("cat ran"), "once");
}

#[test]
fn after_a_reboot_history_is_readable_and_sessions_resume_where_they_were() {
    let user = User::new();
    user.write("deep/file", "");
    let agent = user.agent();
    agent.out("cd /usr; seq 3");
    agent.run_with("cd deep", json!({"session": "named"}));
    agent.run_with("cd /usr", json!({"session": "closed"}));
    agent.call("close_session", json!({"session": "closed"}));
    agent.leave_running("seq 5; echo rea''dy; sleep 90");
    let holds = |session, file, text| {
        let found =
            user.history_of(session).and_then(|folder| fs::read_to_string(folder.join(file)).ok());
        found.is_some_and(|found| found.contains(text))
    };
    eventually("it is on disk", || {
        holds("main", "output", "ready")
            && holds("main", "resume", "/usr")
            && holds("named", "resume", "deep")
    });
    user.cut_power();

    let agent = user.agent();
    assert_has(
        &agent.call("read_output", json!({"command_id": 1})),
        json!({"output": "1\n2\n3", "exit_code": 0}),
    );
    assert_has(
        &agent.call("read_output", json!({"from_line": -2})),
        json!({"output": "5\nready", "exit_code": null}),
    );
    let result = agent.run("pwd");
    assert_eq!(result["stdout"], "/usr");
    assert_mentions(&result["notices"], "resumed in /usr");
    let history = user.ctl_json(&["history", "main"])["history"].take();
    let id = history[3]["command_id"].as_u64().unwrap();
    assert!(id > 3, "a number is used again: {history}");
    assert_eq!(agent.call("read_output", json!({"command_id": id}))["output"], "/usr");
    assert_mentions(
        agent.refusal("send_keys", json!({"session": "named", "keys": "secret\n"})),
        "Nothing was sent",
    );
    assert_eq!(agent.run_with("ls", json!({"session": "named"}))["stdout"], "file");
    assert_has(
        &agent.run_with("pwd", json!({"session": "closed"})),
        json!({"stdout": user.project, "notices": null}),
    );
}

#[test]
fn a_foreground_daemon_stops_at_ctrl_c() {
    let user = User::new();
    let mut front = user.command("cleatd").stderr(Stdio::piped()).spawn().unwrap();
    eventually("it serves", || user.ctl(&["status"]).status.success());
    assert_mentions(
        String::from_utf8(user.command("cleatd").output().unwrap().stderr).unwrap(),
        "already serves",
    );
    signal(front.id() as i32, Signal::INT);
    let mut complaints = String::new();
    front.stderr.take().unwrap().read_to_string(&mut complaints).unwrap();
    assert_eq!((front.wait().unwrap().code(), complaints), (Some(0), String::new()));
    assert_eq!(user.ctl(&["status"]).status.code(), Some(3));
}

#[test]
fn a_client_that_comes_back_late_never_runs_its_command_again() {
    let close = |user: &User| drop(user.ctl_text(&["kill", "main"]));
    let crowd = |user: &User| {
        (0..70).for_each(|_| drop(user.ctl_text(&["run", "-s", "main", "--", "true"])))
    };
    for (meanwhile, is_session_kept) in [(close, false), (crowd, true)] as [(fn(&User), bool); 2] {
        let user = User::new();
        let agent = user.agent();
        let call = agent.begin("run_command", json!({"command": gated()}));
        eventually("it starts", || user.has("ran"));
        signal(agent.process.id() as i32, Signal::STOP);
        restart(&user);
        user.write("go", "");
        user.await_state("idle");
        meanwhile(&user);
        signal(agent.process.id() as i32, Signal::CONT);
        if is_session_kept {
            assert_has(
                &agent.finish(call).unwrap(),
                json!({"stdout": numbers(1..=6), "exit_code": 6}),
            );
        } else {
            assert_mentions(agent.finish(call).unwrap_err(), "not repeated");
        }
        assert_eq!(agent.out("cat ran"), "once");
    }
}

#[test]
fn a_reboot_keeps_a_jobs_output_and_the_tail_of_an_unfinished_flood() {
    let user = User::new();
    user.config("max_command_output_mib = 1");
    let agent = user.agent();
    agent.run_with(
        &format!("{{ {}; echo from the job; }} &", until_exists("go")),
        json!({"session": "job"}),
    );
    agent.run_with("seq 300000; sleep 90", json!({"session": "flood", "pattern": "^300000$"}));
    user.write("go", "");
    let stored = |session| {
        let open = fs::read(user.history_of(session)?.join("open")).ok()?;
        serde_json::from_slice::<serde_json::Value>(&open)
            .ok()
            .map(|mut record| record["section"].take())
    };
    eventually("both are on disk", || {
        stored("job").is_some()
            && stored("flood").is_some_and(|open| open["section"]["length"] == 2_288_895)
    });
    user.cut_power();
    for _ in ["before", "and after the sessions resume"] {
        let last_line = |session| {
            agent.call("read_output", json!({"session": session, "command_id": 1, "from_line": -1}))
                ["output"]
                .clone()
        };
        assert_eq!([last_line("job"), last_line("flood")], ["from the job", "300000"]);
        ["job", "flood"]
            .into_iter()
            .for_each(|session| drop(user.ctl_text(&["run", "-s", session, "--", "true &"])));
        user.ctl_text(&["daemon", "stop"]);
    }
}

#[test]
fn agents_that_outlive_a_daemon_get_their_own_directories_and_no_stranger_by_id() {
    let user = User::new();
    let agents = [user.agent(), user.agent()];
    agents[0].out("cd /usr");
    agents[1].out("cd /etc");
    agents[0].run_with("dash", json!({"session": "remote"}));
    agents[0].run_with("true", json!({"session": "remote"}));
    user.ctl_text(&["daemon", "stop"]);
    assert_eq!([agents[0].out("pwd"), agents[1].out("pwd")], ["/usr", "/etc"]);
    assert_mentions(
        agents[0].refusal("run_command", json!({"session": "@2", "command": "true"})),
        "no session @2",
    );
    assert_mentions(
        agents[0].refusal("run_command", json!({"session": "remote", "command": "touch here"})),
        "`dash`",
    );
    assert!(!user.has("here"));
}

/// Guards against a keeper that is left with descriptors under the wrong numbers: a session that
/// was only half open at the first crash was dropped without telling it, and the second crash then
/// lost the sessions that reused those numbers.
#[test]
fn a_crash_while_sessions_open_costs_no_later_session_at_the_next_crash() {
    let user = User::new();
    let agent = user.agent();
    agent.out("true");
    let daemon = user.daemon_pid();
    user.rc(": > ~/started");
    let open = |number| json!({"command": "true", "session": format!("early{number}")});
    let calls: Vec<_> = (0..40).map(|number| agent.begin("run_command", open(number))).collect();
    eventually("the first shell starts", || user.home.join("started").exists());
    signal(daemon, Signal::KILL);
    calls.into_iter().for_each(|call| assert_eq!(agent.finish(call).unwrap()["exit_code"], 0));

    let run = |number, command| agent.run_with(command, json!({"session": format!("s{number}")}));
    (0..8).for_each(|number| drop(run(number, "kept=yes")));
    user.crash();
    (0..8).for_each(|number| assert_eq!(run(number, "echo $kept")["stdout"], "yes"));
}

/// Guards against a daemon that blocks once its link to the keeper is full.
#[test]
fn a_stopped_keeper_holds_nothing_up_and_catches_up_once_it_is_continued() {
    let user = User::new();
    let agent = user.agent();
    agent.out("kept=yes");
    let keeper = user.keeper_pid();
    signal(keeper, Signal::STOP);
    for number in 0..40 {
        let session = json!({"session": format!("short{number}")});
        agent.run_with("true", session.clone());
        agent.call("close_session", session);
    }
    agent.run_with("kept=too", json!({"session": "late"}));
    restart(&user);
    signal(keeper, Signal::CONT);
    #[cfg(target_os = "linux")]
    {
        let descriptors = |pid: i32| {
            let entries = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
            let links = entries
                .filter_map(|entry| Some((entry.file_name(), entry.path().read_link().ok()?)));
            let is_kept = |target: &std::path::Path| {
                target.starts_with("/dev") || target.to_string_lossy().contains("cleat-")
            };
            links.filter(|(number, target)| number != "0" && is_kept(target)).collect::<Vec<_>>()
        };
        eventually("the keeper catches up", || {
            descriptors(keeper) == descriptors(user.daemon_pid())
        });
        user.crash();
    }
    assert_eq!(agent.out("echo $kept"), "yes");
    assert_eq!(agent.run_with("echo $kept", json!({"session": "late"}))["stdout"], "too");
}

/// Guards against refusing a retry as "may have run" because some other session has ended.
#[test]
fn a_waiting_call_outlasts_any_number_of_other_sessions_and_a_restart() {
    let user = User::new();
    let (agent, other) = (user.agent(), user.agent());
    let calls = [None, Some("named")].map(|session| {
        agent.begin("run_command", json!({"command": gated(), "session": session, "timeout": 600}))
    });
    let runs = || fs::read_to_string(user.project.join("ran")).unwrap_or_default();
    eventually("both start", || runs() == "once\nonce\n");
    other.out("true");
    other.call("close_session", json!({}));
    // More than the daemon remembers.
    for _ in 0..260 {
        other.call("start_session", json!({"session": "short", "command": "true"}));
    }
    restart(&user);
    user.write("go", "");
    calls.into_iter().for_each(|call| assert_eq!(agent.finish(call).unwrap()["exit_code"], 6));
    assert_eq!(runs(), "once\nonce\n");
}

#[test]
fn a_late_retry_of_close_spares_a_newer_session_of_the_same_name() {
    let user = User::new();
    user.ctl_text(&["run", "-s", "work", "--", "trap '' HUP; sleep 5 &"]);
    let mut closing = user.command("cleatctl").args(["kill", "work"]).spawn().unwrap();
    eventually("it is closing", || user.ctl_json(&["list"])["sessions"] == json!([]));
    signal(closing.id() as i32, Signal::STOP);
    user.crash();
    user.ctl_text(&["run", "-s", "work", "--", "kept=yes"]);
    signal(closing.id() as i32, Signal::CONT);
    assert!(closing.wait().unwrap().success());
    assert_eq!(user.ctl_text(&["run", "-s", "work", "--", "echo $kept"]), "yes\n");
}
