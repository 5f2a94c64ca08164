//! The service, the doctor, completions and man pages.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

#[cfg(target_os = "linux")]
mod systemd {
    use std::process::{Child, Stdio};

    use rustix::process::Signal;

    use super::*;

    /// Starts `cleatd --service` at the first connection to the daemon's socket, as systemd would.
    fn activate(user: &User, socket: &std::path::Path) -> Child {
        let mut command = user.command("systemd-socket-activate");
        command
            .args(["-E", "CLEAT_HOME", "-l"])
            .arg(socket)
            .args([env!("CARGO_BIN_EXE_cleatd"), "--service"]);
        let mut activator = command.stderr(Stdio::piped()).spawn().unwrap();
        // It says so once it listens.
        std::io::Read::read_exact(activator.stderr.as_mut().unwrap(), &mut [0]).unwrap();
        activator
    }

    #[test]
    fn installed_units_pass_verification_and_can_be_removed() {
        let mut user = User::new();
        let odd = user.root().join("100% a \"folder\"");
        user.environment.insert("CLEAT_HOME".into(), odd.to_str().unwrap().into());
        // No test may reach the real service manager.
        let programs = user.use_own_programs();
        let manager = "#!/bin/sh\necho \"$*\" >> ~/asked; case $* in *is-active*) exit 3; esac";
        for name in ["systemctl", "loginctl"] {
            write_script(&programs.join(name), manager);
        }

        let installed = user.ctl(&["service", "install"]);
        assert_mentions(String::from_utf8(installed.stderr).unwrap(), "loginctl enable-linger");
        assert_mentions(
            fs::read_to_string(user.home.join("asked")).unwrap(),
            "--user restart cleat.socket",
        );
        assert_has(
            &user.ctl_json(&["service", "status"]),
            json!({"installed": true, "active": false}),
        );
        let (units, packaged) =
            (user.home.join(".config/systemd/user"), user.home.join("packaged"));
        user.ctl_text(&[
            "service",
            "files",
            "systemd",
            packaged.to_str().unwrap(),
            "--program",
            env!("CARGO_BIN_EXE_cleatd"),
        ]);
        for folder in [&units, &packaged] {
            let mut verify = user.command("systemd-analyze");
            verify.env("XDG_RUNTIME_DIR", &user.home).args(["--user", "verify"]);
            let verdict = verify
                .args(["cleat.service", "cleat.socket"].map(|unit| folder.join(unit)))
                .output()
                .unwrap();
            assert!(
                verdict.status.success()
                    && !String::from_utf8_lossy(&verdict.stderr).contains("cleat."),
                "{verdict:?}"
            );
        }
        assert!(units.join("sockets.target.wants/cleat.socket").exists());

        // Removing the service needs no daemon program.
        let (daemon, moved) = (programs.join("cleatd"), programs.join("moved"));
        fs::rename(&daemon, &moved).unwrap();
        user.ctl_text(&["service", "uninstall"]);
        fs::rename(&moved, &daemon).unwrap();
        assert_eq!(user.ctl_json(&["service", "status"])["installed"], false);
        assert_eq!(fs::read_dir(units.join("sockets.target.wants")).unwrap().count(), 0);
    }

    #[test]
    fn a_connection_starts_the_service_and_restarting_that_keeps_the_shells() {
        let user = User::new();
        user.ctl_text(&["daemon", "start"]);
        let socket = user.socket();
        user.ctl_text(&["daemon", "stop"]);
        let mut service = activate(&user, &socket);
        user.ctl_text(&["run", "--", "kept=yes"]);
        let environment = fs::read(format!("/proc/{}/environ", user.daemon_pid())).unwrap();
        assert_mentions(String::from_utf8_lossy(&environment), "LISTEN_FDS=1");

        signal(service.id() as i32, Signal::TERM);
        service.wait().unwrap();
        assert_eq!(user.ctl_text(&["run", "--", "echo $kept"]), "yes\n");

        // At any moment, the daemon could take its socket's place back before a client came.
        let daemon = user.daemon_pid();
        signal(daemon, Signal::STOP);
        let mut service = activate(&user, &socket);
        std::thread::scope(|scope| {
            let client = scope.spawn(|| user.ctl_text(&["run", "--", "echo $kept"]));
            let name = || fs::read_to_string(format!("/proc/{}/comm", service.id())).unwrap();
            eventually("the service starts", || name() == "cleatd\n");
            signal(daemon, Signal::CONT);
            assert_eq!(client.join().unwrap(), "yes\n");
        });
        user.ctl_text(&["daemon", "stop"]);
        eventually("the service ends with the daemon", || service.try_wait().unwrap().is_some());
        assert!(service.wait().unwrap().success());
    }
}

#[test]
fn the_launchd_agent_is_a_property_list() {
    let user = User::new();
    user.ctl_text(&["service", "files", "launchd", ".", "--program", "/a <b> & c/cleatd"]);
    let parse =
        "import json, plistlib; print(json.dumps(plistlib.load(open('cleat.daemon.plist', 'rb'))))";
    let list: Value = serde_json::from_slice(
        &user.command("python3").args(["-c", parse]).output().unwrap().stdout,
    )
    .unwrap();
    assert_has(
        &list,
        json!({
            "ProgramArguments": ["/a <b> & c/cleatd", "--service"],
            "AbandonProcessGroup": true,
        }),
    );
}

#[test]
fn the_doctor_names_each_fault_and_how_to_mend_it() {
    let user = User::new();
    let check = |name: &str| {
        let output = user.ctl(&["doctor", "--json"]);
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(output.status.success(), report["ok"]);
        report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["check"] == name)
            .unwrap()
            .clone()
    };
    assert_eq!(check("bash")["ok"], true);
    for (rc, detail) in [("read -p 'Update? '", "Update?"), ("exit 4", "status 4")] {
        user.rc(rc);
        let bash = check("bash");
        assert_mentions(&bash["detail"], detail);
        assert_mentions(&bash["remedy"], "~/.bashrc");
    }
    assert_eq!(user.ctl_json(&["status"])["sessions"], 0);
    user.rc("");
    user.config("max_sessions = 1");
    user.ctl_text(&["run", "--", "true"]);
    assert_has(&check("bash"), json!({"ok": false, "remedy": "do as the message says"}));
    user.config("\nmax_sessions = 'many'");
    assert_mentions(&check("config")["detail"], "line 2");
}

#[test]
fn the_doctor_spares_a_session_with_the_name_that_it_would_use() {
    let user = User::new();
    user.ctl_text(&["run", "-s", "doctor-bash", "--", "kept=yes"]);
    let report: Value = serde_json::from_slice(&user.ctl(&["doctor", "--json"]).stdout).unwrap();
    let bash = report["checks"].as_array().unwrap().iter().find(|it| it["check"] == "bash");
    assert_has(bash.unwrap(), json!({"ok": true}));
    assert_eq!(user.ctl_json(&["status"])["sessions"], 1);
    assert_eq!(user.ctl_text(&["run", "-s", "doctor-bash", "--", "echo $kept"]), "yes\n");
}

#[test]
fn completions_load_and_every_program_has_a_man_page() {
    let user = User::new();
    user.write("completions", user.ctl_text(&["completions", "bash"]));
    let complete = ". ./completions; COMP_WORDS=(cleatctl daemon re); COMP_CWORD=2; _cleatctl \
                    cleatctl re daemon; echo $COMPREPLY";
    assert_eq!(user.command("bash").args(["-c", complete]).output().unwrap().stdout, b"restart\n");
    user.ctl_text(&["man", "pages"]);
    for page in ["cleatctl", "cleatctl-run", "cleatd", "cleat-mcp"] {
        assert_mentions(
            fs::read_to_string(user.project.join(format!("pages/{page}.1"))).unwrap(),
            ".SH SYNOPSIS",
        );
    }
}
