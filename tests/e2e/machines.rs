//! The machine around the daemon: its host name, a login shell's `PATH`, and systemd.

use crate::support::*;

#[test]
fn a_login_shell_keeps_the_clients_folders_ahead_of_the_systems() {
    each(ALL, |mut user| {
        write_script(&user.project.join("venv/ls"), "#!/bin/sh\necho own");
        let path = format!("{}/venv:{}", user.project.display(), user.environment["PATH"]);
        user.environment.extend([("PATH".into(), path), ("CLEAT_LOGIN_SHELL".into(), "1".into())]);
        // This is what macOS's `path_helper` does.
        user.rc("export PATH=\"/usr/bin:/bin:$PATH:/added\"");
        let agent = user.agent();
        assert_eq!(agent.out("env ls"), "own");
        assert_eq!(agent.out("env | grep -c -e ^CLEAT_PATH_FRONT -e '^PATH=.*:/added'"), "1");
    });
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::os::unix::net::UnixListener;

    use super::*;

    /// What `script` prints on a machine with this `name`, after that has been `set_up`.
    fn on_host(user: &User, name: &str, set_up: &str, script: &str) -> String {
        let script = format!("set -e; hostname {name}; {set_up}; {script}");
        run_program(user.command("unshare").args(["-um", "sh", "-c", &script]))
    }

    #[test]
    fn a_new_host_name_keeps_sessions_and_history_and_another_machine_has_its_own() {
        let name = "machines::linux::\
                    a_new_host_name_keeps_sessions_and_history_and_another_machine_has_its_own";
        as_root(name, || {
            let user = User::new();
            let show = "cleatctl run 'echo ${kept-new}'";
            on_host(&user, "home", ":", "cleatctl run kept=yes");
            assert_eq!(on_host(&user, "cafe", ":", show), "yes\n");

            user.write("boot", "another");
            let other = "mount --bind boot /proc/sys/kernel/random/boot_id";
            let script = format!("{show}; cleatctl daemon stop");
            assert_eq!(on_host(&user, "other", other, &script), "new\n");
            assert_eq!(on_host(&user, "office", ":", &script), "yes\n");
            assert_mentions(on_host(&user, "train", ":", "cleatctl history cli"), "kept=yes");
        });
    }

    fn user_with_bus() -> (User, std::path::PathBuf) {
        let mut user = User::new();
        user.environment.insert("XDG_RUNTIME_DIR".into(), user.home.to_str().unwrap().into());
        let bus = user.home.join("bus");
        (user, bus)
    }

    #[test]
    fn the_user_manager_is_asked_for_a_scope_for_each_shell() {
        let (user, bus) = user_with_bus();
        let address = format!("unix:path={}", bus.display());
        let mut daemon = user.command("dbus-daemon");
        let daemon =
            Lines::of(daemon.args(["--session", "--print-address", "--address", &address]));
        daemon.next();
        let mut monitor = user.command("dbus-monitor");
        let calls = Lines::of(monitor.args(["--address", &address, "member=StartTransientUnit"]));
        while !calls.next().contains("NameLost") {}

        let shell = user.agent().out("echo $$");
        while !calls.next().contains(&format!("\"cleat-session-{shell}-")) {}
        while !calls.next().contains("\"PIDs\"") {}
        assert_mentions([calls.next(), calls.next()].concat(), &format!("uint32 {shell}"));
    }

    #[test]
    fn a_manager_that_never_answers_holds_nothing_up() {
        let (user, bus) = user_with_bus();
        let silent = UnixListener::bind(bus).unwrap();
        let agent = user.agent();
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        assert_eq!(agent.out("cat /proc/self/cgroup"), own.trim_end());
        silent.set_nonblocking(true).unwrap();
        eventually("the manager has been asked", || silent.accept().is_ok());
    }
}
