//! A systemd user service, started by its socket.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use cleat_proto::paths::Paths;

use super::{Settings, run};
use crate::environment::user_folders;

const SERVICE: &str = "cleat.service";
const SOCKET: &str = "cleat.socket";
const ENABLING_LINK: &str = "sockets.target.wants/cleat.socket";
/// All that installing creates in [`folder`].
pub const FILES: [&str; 3] = [SERVICE, SOCKET, ENABLING_LINK];

/// `text` as one word of a unit file.
fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

pub fn files(Settings { program, socket, environment }: &Settings) -> Vec<(&'static str, String)> {
    let program = quote(program);
    let setting = |(name, value): &(&str, String)| {
        format!("Environment={}\n", quote(&format!("{name}={value}")))
    };
    let environment: String = environment.iter().map(setting).collect();
    let service = format!(
        "[Unit]
Description=Terminals for coding agents
Requires={SOCKET}
After={SOCKET}

[Service]
ExecStart={program} --service
{environment}\
# The main process only stands for the daemon, so stopping it leaves the shells running.
# Starting it again moves them to the installed program.
KillMode=process
# A command that runs out of memory is no reason to stop the rest.
OOMPolicy=continue
"
    );
    // The specifiers let hosts that share a home share the unit.
    let path = socket.as_ref().map_or("%h/.cleat/%l.sock".into(), |path| path.replace('%', "%%"));
    let socket = format!(
        "[Unit]
Description=Socket of the terminals for coding agents

[Socket]
ListenStream={path}
SocketMode=0600
DirectoryMode=0700

[Install]
WantedBy=sockets.target
"
    );
    vec![(SERVICE, service), (SOCKET, socket)]
}

pub fn folder() -> anyhow::Result<PathBuf> {
    Ok(user_folders()?.config_dir().join("systemd/user"))
}

fn systemctl(arguments: &[&str]) -> anyhow::Result<()> {
    run("systemctl", &[&["--user"], arguments].concat()).map(drop)
}

/// Does what `systemctl enable` would, and needs no running systemd for it.
pub fn enable(folder: &Path) -> io::Result<()> {
    let link = folder.join(ENABLING_LINK);
    std::fs::create_dir_all(link.parent().unwrap_or(folder))?;
    let _ = std::fs::remove_file(&link);
    std::os::unix::fs::symlink(folder.join(SOCKET), link)
}

pub fn reload() -> anyhow::Result<()> {
    systemctl(&["daemon-reload"])
}

pub fn start(paths: &Paths) -> anyhow::Result<()> {
    reload()?;
    ensure!(
        is_active() || !paths.is_claimed(),
        "a daemon runs already; when its sessions can end, run `cleatctl daemon stop` and install \
         again"
    );
    systemctl(&[if paths.is_claimed() { "start" } else { "restart" }, SOCKET])
}

pub fn stop() -> anyhow::Result<()> {
    systemctl(&["stop", SOCKET, SERVICE])
}

pub fn is_active() -> bool {
    systemctl(&["is-active", "--quiet", SOCKET]).is_ok()
}

pub fn lingering_advice() -> Option<&'static str> {
    let user = rustix::process::geteuid().as_raw().to_string();
    let lingers = run("loginctl", &["show-user", &user, "--property=Linger"]);
    (!lingers.is_ok_and(|answer| answer == "Linger=yes")).then_some(
        "systemd ends the service and its shells at your last logout; run `loginctl \
         enable-linger` to keep them",
    )
}
