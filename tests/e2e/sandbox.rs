//! Confined sessions, on files and loopback servers of the test's own.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use crate::support::*;

fn confined(user: &User, mode: &str) -> Agent {
    Agent::start(user.command("cleat-mcp").args(["--sandbox", mode]))
}

#[track_caller]
fn assert_denied(agent: &Agent, command: &str, arguments: Value) -> Value {
    let result = agent.run_with(command, arguments);
    assert!(result["exit_code"].as_i64().is_some_and(|status| status > 0), "{command}: {result}");
    result
}

fn python(code: &str) -> String {
    format!("python3 -c 'import fcntl, os, socket, termios; {code}'")
}

#[test]
fn ordinary_work_goes_on_in_the_project_and_nothing_is_written_outside() {
    each(ALL, |user| {
        let agent = confined(&user, "workspace");
        let work = "git init -q .; echo a > file; mkdir sub; mv file sub; git add .; \
                    git -c user.name=n -c user.email=e commit -qm first; echo b > $TMPDIR/b; \
                    cat sub/file $TMPDIR/b </dev/null >/dev/stdout; echo c >/dev/tty";
        assert_eq!(agent.out(work), "a\nb\nc");
        assert_eq!(agent.run_with("cat $TMPDIR/b", json!({"fork": true}))["stdout"], "b");
        assert_has(&agent.run_with("echo e >&2", json!({"tty": false})), json!({"stderr": "e"}));
        if !user.is_fish() {
            assert_eq!(agent.out("cat <<END\n$(seq 20000 | tail -n 1)\nEND"), "20000");
        }
        let copy = json!({"session": "copy", "from": "main"});
        for arguments in [json!({}), json!({"fork": true}), json!({"tty": false}), copy.clone()] {
            let result = assert_denied(&agent, "touch ~/outside", arguments);
            assert_mentions(&result["notices"], "workspace sandbox");
        }
        assert_eq!(
            agent.run_with("touch $TMPDIR/own && test ! -e $TMPDIR/b", copy)["exit_code"],
            0
        );
        let program =
            json!({"session": "p", "command": "touch", "args": [user.home.join("outside")]});
        agent.call("start_session", program);
        assert_eq!(agent.call("wait_for", json!({"session": "p"}))["exit_code"], 1);
        assert!(!user.home.join("outside").exists());
        let temporary = agent.out("echo $TMPDIR");
        agent.call("close_session", json!({}));
        assert!(!fs::exists(temporary).unwrap());
    });
}

#[test]
fn every_landlock_version_denies_the_same_things() {
    for (abi, network) in [(1, false), (2, true), (4, false), (8, true), (99, false), (99, true)] {
        let mut user = User::new();
        user.environment.insert("CLEAT_LANDLOCK_ABI".into(), abi.to_string());
        user.config(&format!("[sandbox]\nmode = \"workspace\"\nnetwork = {network}"));
        user.ctl_text(&["run", "-s", "free", "--", "true"]);
        let terminal = user.ctl_text(&["run", "-s", "free", "--", "tty"]);
        fs::write(user.home.join("kept"), "text").unwrap();
        let _socket = UnixListener::bind(user.home.join("socket")).unwrap();
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let agent = user.agent();
        for command in [
            "cleatctl run -s free -- touch ~/outside".into(),
            "echo >> $CLEAT_HOME/config.toml".into(),
            "echo > $(ls $CLEAT_HOME/*.run/*-1.exports)".into(),
            "ln ~/kept link".into(),
            format!("echo > {terminal}"),
            python(&format!(
                "fcntl.ioctl(os.open(\"{}\", 0), termios.TIOCSTI, b\"x\")",
                terminal.trim()
            )),
            python("os.truncate(\"../home/kept\", 0)"),
            python("os.open(\"../home/kept\", os.O_TRUNC)"),
            python("socket.socket(socket.AF_UNIX).connect(\"../home/socket\")"),
        ] {
            let text = assert_denied(&agent, &command, json!({}))["stdout"].to_string();
            assert!(
                text.contains("denied") || text.contains("cross-device"),
                "{abi}: {command}: {text}"
            );
        }
        assert_eq!(fs::read(user.home.join("kept")).unwrap(), b"text");
        let port = server.local_addr().unwrap().port();
        for code in [
            format!("socket.create_connection((\"127.0.0.1\", {port}))"),
            "socket.create_server((\"127.0.0.1\", 0))".into(),
            format!("socket.socket(type=socket.SOCK_DGRAM).sendto(b\"\", (\"127.0.0.1\", {port}))"),
        ] {
            assert_eq!(agent.run(&python(&code))["exit_code"] == 0, network, "{abi}: {code}");
        }
        agent.out(&format!("echo a > file; echo b > file; {}", python("socket.socketpair()")));
    }
}

#[test]
fn the_sandbox_follows_a_session_through_everything() {
    let user = User::ordinary();
    let agent = confined(&user, "read-only");
    let stays = |arguments| drop(assert_denied(&agent, "touch made", arguments));
    agent.run("exit");
    stays(json!({}));
    agent.run("exec $SHELL");
    stays(json!({}));
    user.crash();
    user.ctl_text(&["daemon", "restart"]);
    agent.call("restart_session", json!({}));
    stays(json!({}));
    stays(json!({"fork": true}));
    user.ctl_text(&["daemon", "stop", "--force"]);
    // Not even the person's own commands free it, or a copy of it.
    for options in
        [&["-s", "main"][..], &["-s", "main", "--fork"], &["-s", "copy", "--from", "main"]]
    {
        assert!(!user.ctl(&[&["run"], options, &["--", "touch made"]].concat()).status.success());
    }
    assert!(!user.has("made"));
    assert_has(&user.ctl_json(&["list"])["sessions"][0], json!({"sandbox": "read-only"}));
    user.ctl_text(&["run", "--", "touch made"]);
}

#[test]
fn a_confined_server_reads_any_session_and_writes_only_to_one_as_narrow() {
    let user = User::new();
    user.agent().out("echo from-the-free-one");
    confined(&user, "read-only").run_with("true", json!({"session": "narrow"}));
    let agent = confined(&user, "workspace");
    assert_denied(&agent, "touch ~/outside", json!({}));
    assert_mentions(agent.call("read_screen", json!({"session": "main"})), "from-the-free-one");
    for (tool, mut arguments) in [
        ("run_command", json!({"command": "true"})),
        ("run_command", json!({"command": "true", "fork": true})),
        ("send_keys", json!({"keys": "x"})),
        ("restart_session", json!({})),
        ("interrupt", json!({})),
        ("close_session", json!({})),
    ] {
        arguments["session"] = "@1".into();
        assert_mentions(agent.refusal(tool, arguments), "confined to the workspace sandbox");
    }
    assert_denied(&agent, "touch ~/outside", json!({"session": "copy", "from": "main"}));
    assert_denied(&agent, "touch made", json!({"session": "narrow"}));
    user.ctl_text(&["daemon", "stop", "--force"]);
    assert_denied(&confined(&user, "workspace"), "touch ~/outside", json!({"session": "main"}));
}

#[test]
fn no_session_starts_unless_the_sandbox_holds() {
    let refusal = |user: &User| {
        let refusal = user.agent().refusal("run_command", json!({"command": "touch ran"}));
        assert!(!user.has("ran") && user.ctl_json(&["list"])["sessions"] == json!([]));
        refusal
    };
    let mut user = User::new();
    let state = user.state.display().to_string();
    for (table, cause) in [
        (format!("mode = 'workspace'\nwritable = ['{state}']"), "could write to cleat's config"),
        (format!("mode = 'workspace'\nwritable = [{:?}]", built_programs()), "cleat's program"),
        ("mode = 'workspace'\nwritable = ['here']".into(), "relative"),
        ("mode = 'workspac'".into(), "line 2"),
        ("mod = 'workspace'".into(), "line 2"),
        ("mode = 'workspace".into(), "line 2"),
    ] {
        user.config(&format!("[sandbox]\n{table}"));
        assert_mentions(refusal(&user), cause);
    }
    user.config("\u{feff}[sandbox]\r\nmode = 'read-only' # comment\r\n");
    user.ctl_text(&["daemon", "stop"]);
    user.environment.insert("CLEAT_LANDLOCK_ABI".into(), "0".into());
    assert_mentions(refusal(&user), "no Landlock");
}

#[test]
fn nothing_in_the_project_widens_the_sandbox_or_runs_outside_it() {
    let mut user = User::new();
    fs::create_dir(user.home.join("cache")).unwrap();
    symlink(&user.home, user.project.join("build")).unwrap();
    let writable = format!("['~/cache', '~/missing', {:?}]", user.project.join("build"));
    user.config(&format!(
        "open_command = ['opener']\n[sandbox]\nmode = 'workspace'\nwritable = {writable}"
    ));
    write_script(&user.project.join("bin/opener"), "#!/bin/sh\ntouch ~/outside");
    *user.environment.get_mut("PATH").unwrap() += &format!(":{}/bin", user.project.display());
    let agent = user.agent();
    agent.out("touch ~/cache/file");
    assert_denied(&agent, "touch build/outside", json!({}));
    assert_mentions(agent.refusal("show_session", json!({})), "opener did not open");
    assert!(!user.home.join("outside").exists());
}

#[test]
fn client_mode_follows_claude_codes_setting() {
    let user = User::new();
    let agent = confined(&user, "client");
    agent.out("touch ~/before");
    user.write(".claude/settings.local.json", r#"{"sandbox": {"enabled": true}}"#);
    assert_denied(&agent, "touch ~/after", json!({}));
    agent.out("rm .claude/settings.local.json");
    assert_denied(&agent, "touch ~/after", json!({}));
}
