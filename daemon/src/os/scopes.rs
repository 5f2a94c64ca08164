//! Gives the keeper and each shell a systemd scope, which is a cgroup, of its own.
//!
//! They would otherwise all be in that of the client which started the daemon. Closing its terminal
//! stops that scope, and systemd-oomd ends a whole scope for one build that runs out of memory.
//!
//! It happens beside the daemon's work, so nothing waits for it, and only where a user manager's
//! bus is. `busctl` makes the call.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, geteuid, getpid, getppid};
use tokio::process::Command;
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::{sleep, timeout};

use super::inspect::processes;

/// How long the manager gets to answer, and then to move the process.
const PATIENCE: Duration = Duration::from_secs(5);
/// Most forks have ended after this long, and need no scope.
const FORK_DELAY: Duration = Duration::from_secs(1);
/// Where `busctl` can be. A folder on the client's `PATH` may be one that a sandbox can write to.
const SYSTEM_PATH: &str = "/usr/bin:/bin:/run/current-system/sw/bin";
const METHOD: [&str; 5] = [
    "org.freedesktop.systemd1",
    "/org/freedesktop/systemd1",
    "org.freedesktop.systemd1.Manager",
    "StartTransientUnit",
    "ssa(sv)a(sa(sv))",
];

/// The folder with the user's bus, if there is one. Most MCP clients do not pass its variable on.
fn runtime_folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let folder = named.unwrap_or_else(|| format!("/run/user/{}", geteuid().as_raw()).into());
    (cfg!(target_os = "linux") && folder.join("bus").exists()).then_some(folder)
}

fn cgroup_of(pid: Pid) -> Option<String> {
    let lines = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    lines.lines().find_map(|line| line.strip_prefix("0::")).map(String::from)
}

/// Whether a daemon in `cgroup` should leave it. One that `lingers` has a user manager at all
/// times.
fn should_leave(cgroup: &str, lingers: bool) -> bool {
    let unit = cgroup.rsplit('/').next().unwrap_or_default();
    // A login's scope outlasts the login, and keeps the user manager with all its scopes alive.
    let is_logins = unit.starts_with("session-");
    !unit.starts_with("cleat-daemon-") && unit != "cleat.service" && (lingers || !is_logins)
}

/// Moves this daemon, and its parent if it `has_keeper`.
pub fn separate_daemon(has_keeper: bool) {
    let Some(bus) = runtime_folder() else { return };
    let user = std::env::var("USER").unwrap_or_default();
    let lingers = !user.is_empty() && Path::new("/var/lib/systemd/linger").join(user).exists();
    if cgroup_of(getpid()).is_none_or(|cgroup| should_leave(&cgroup, lingers)) {
        let pids: Vec<_> = getppid().filter(|_| has_keeper).into_iter().chain([getpid()]).collect();
        spawn_local(async move { create(&bus, "daemon", &pids).await });
    }
}

/// Moves the processes of the terminal that `leader` has just been started on.
pub fn separate_terminal(leader: Pid, is_fork: bool) {
    let Some(bus) = runtime_folder() else { return };
    spawn_local(async move {
        if is_fork {
            sleep(FORK_DELAY).await;
        }
        if processes::session_of(leader) != Some(leader) {
            return None;
        }
        let unit = create(&bus, "session", &[leader]).await?;
        let moved = timeout(PATIENCE, async {
            loop {
                match cgroup_of(leader).filter(|cgroup| cgroup.ends_with(&unit)) {
                    Some(cgroup) => return cgroup,
                    None => sleep(Duration::from_millis(20)).await,
                }
            }
        });
        let cgroup = moved.await.ok()?;
        spawn_blocking(move || add_children(leader, &cgroup)).await.ok()
    });
}

/// Adds the processes that `leader` started before it was moved to `cgroup`.
fn add_children(leader: Pid, cgroup: &str) {
    // One that is being moved can start another meanwhile.
    for _ in 0..2 {
        let all = processes::on_terminals(&[leader]).into_iter();
        for pid in all.filter(|&pid| cgroup_of(pid) == cgroup_of(getpid())) {
            let _ = fs::write(format!("/sys/fs/cgroup{cgroup}/cgroup.procs"), pid.to_string());
        }
    }
}

/// Asks for a scope with these `pids`, and returns its name.
async fn create(bus: &Path, kind: &str, pids: &[Pid]) -> Option<String> {
    let unit = format!("cleat-{kind}-{}-{:08x}.scope", pids.first()?, getrandom::u32().ok()?);
    let numbers: Vec<_> = pids.iter().map(Pid::to_string).collect();
    let properties: [&str; _] = [
        &format!("PIDs au {} {}", pids.len(), numbers.join(" ")),
        "CollectMode s inactive-or-failed",
        // An interactive shell ignores SIGTERM, and would hold a shutdown up.
        if kind == "session" { "SendSIGHUP b true" } else { "SendSIGHUP b false" },
        // Otherwise the shell ends with a compiler that the kernel kills. systemd before 253
        // refuses this property, and does not need it.
        "OOMPolicy s continue",
    ];
    for count in [properties.len(), properties.len() - 1] {
        let mut call = Command::new("busctl");
        call.env_clear().env("PATH", SYSTEM_PATH).env("XDG_RUNTIME_DIR", bus).kill_on_drop(true);
        call.args(["--user", "call"]).args(METHOD).args([&unit, "fail", &count.to_string()]);
        call.args(properties[..count].iter().flat_map(|it| it.split(' '))).arg("0");
        let output = timeout(PATIENCE, call.stdin(Stdio::null()).output()).await.ok()?.ok()?;
        if output.status.success() {
            return Some(unit);
        }
        tracing::debug!("no scope: {}", String::from_utf8_lossy(output.stderr.trim_ascii()));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_leaves_a_terminals_scope_but_not_one_that_keeps_the_manager_alive() {
        let terminal = "/user.slice/user@1000.service/app.slice/vte-spawn-1.scope";
        let login = "/user.slice/user-1000.slice/session-4.scope";
        assert!(should_leave(terminal, false) && should_leave(login, true));
        assert!(!should_leave(login, false));
        assert!(!should_leave("/app.slice/cleat-daemon-7-00000000.scope", true));
    }
}
