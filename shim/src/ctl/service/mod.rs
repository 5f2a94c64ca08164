//! `cleatctl service`: has the system's service manager start the daemon.

mod launchd;
mod systemd;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, ensure};
use cleat_proto::paths::Paths;
use serde_json::json;

use crate::client::installed;
use crate::environment::{user_folders, variable};
use crate::print::{self, Format};

/// Run the daemon as a systemd user service or a launchd agent
#[derive(clap::Subcommand)]
pub enum Service {
    /// Install the service for this user, and start it
    Install,
    /// Remove the service. Open sessions go on
    Uninstall,
    /// Say whether the service is installed and active
    Status(Format),
    /// Write the service's files to a folder, for a package
    Files {
        /// Whose files
        manager: Manager,
        /// The folder
        folder: PathBuf,
        /// Where cleatd will be installed
        #[arg(long, default_value = "/usr/bin/cleatd")]
        program: String,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

const OWN: Manager = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };

/// What a service's files say.
struct Settings {
    program: String,
    /// The socket, unless it is in its usual place.
    socket: Option<String>,
    /// The variables by which the daemon finds its state and its config.
    environment: Vec<(&'static str, String)>,
}

impl Settings {
    fn of_this_user(paths: &Paths) -> anyhow::Result<Self> {
        let text = |path: &Path| {
            let text = path.to_str().filter(|text| !text.contains(char::is_control));
            text.map(String::from).with_context(|| format!("a service's file cannot name {path:?}"))
        };
        let program = installed("cleatd");
        ensure!(program.is_absolute(), "cleatd is neither beside cleatctl nor on PATH");
        let usual_socket = user_folders()?.home_dir().join(format!(".cleat/{}.sock", paths.host));
        let environment = match variable("XDG_CONFIG_HOME") {
            _ if paths.is_moved() => vec![(cleat_proto::paths::HOME_VARIABLE, text(&paths.state)?)],
            Some(folder) => vec![("XDG_CONFIG_HOME", text(folder.as_ref())?)],
            None => Vec::new(),
        };
        Ok(Self {
            program: text(&program)?,
            socket: (paths.socket != usual_socket).then(|| text(&paths.socket)).transpose()?,
            environment,
        })
    }
}

/// Runs a service manager's command, and returns what it printed.
fn run(program: &str, arguments: &[&str]) -> anyhow::Result<String> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program}: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

impl Manager {
    /// The name and text of each file, the service's own first.
    fn files(self, settings: &Settings) -> Vec<(&'static str, String)> {
        if self == Self::Systemd { systemd::files(settings) } else { launchd::files(settings) }
    }

    fn folder(self) -> anyhow::Result<PathBuf> {
        if self == Self::Systemd { systemd::folder() } else { launchd::folder() }
    }

    fn write(self, settings: &Settings, folder: &Path) -> anyhow::Result<()> {
        let write = |(name, text)| fs::write(folder.join(name), text);
        let written = fs::create_dir_all(folder)
            .and_then(|()| self.files(settings).into_iter().try_for_each(write));
        written.with_context(|| format!("cannot write to {}", folder.display()))
    }
}

/// Whether the service is installed, up to date and active.
pub struct ServiceStatus {
    /// Its file, if it is installed.
    pub file: Option<PathBuf>,
    /// Whether that is what `install` would write now.
    pub is_current: bool,
    pub is_active: bool,
    /// What must be done for shells to outlive a logout, if anything.
    pub logout_advice: Option<&'static str>,
}

pub fn status(paths: &Paths) -> anyhow::Result<ServiceStatus> {
    let (folder, files) = (OWN.folder()?, OWN.files(&Settings::of_this_user(paths)?));
    let file = Some(folder.join(files[0].0)).filter(|file| file.exists());
    let is_current = files.iter().all(|(name, text)| {
        fs::read_to_string(folder.join(name)).is_ok_and(|found| found == *text)
    });
    let (is_active, logout_advice) = match OWN {
        Manager::Systemd => (systemd::is_active(), systemd::lingering_advice()),
        Manager::Launchd => (launchd::is_active(), None),
    };
    Ok(ServiceStatus { file, is_current, is_active, logout_advice })
}

fn install(paths: &Paths) -> anyhow::Result<()> {
    let folder = OWN.folder()?;
    OWN.write(&Settings::of_this_user(paths)?, &folder)?;
    print::line(format!("Installed in {}.", print::plain(&folder.to_string_lossy())))?;
    let started = match OWN {
        Manager::Systemd => {
            systemd::enable(&folder).context("cannot enable the socket")?;
            systemd::start(paths)
        }
        Manager::Launchd => launchd::start(&folder),
    };
    if let Err(error) = started {
        print::note(&format!("the service starts at your next login, and not now: {error:#}"));
    }
    status(paths)?.logout_advice.into_iter().for_each(print::note);
    Ok(())
}

fn uninstall() -> anyhow::Result<()> {
    let folder = OWN.folder()?;
    // Stopping fails if the service is not running, which needs no error.
    let _ = if OWN == Manager::Systemd { systemd::stop() } else { launchd::stop() };
    let names: &[&str] = if OWN == Manager::Systemd { &systemd::FILES } else { &[launchd::FILE] };
    for name in names {
        match fs::remove_file(folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => {
                removed.with_context(|| format!("cannot remove {}", folder.join(name).display()))?
            }
        }
    }
    if OWN == Manager::Systemd {
        let _ = systemd::reload();
    }
    Ok(print::line("The service is removed. Clients start the daemon when they need it.")?)
}

impl Service {
    pub fn run(self, paths: &Paths) -> anyhow::Result<()> {
        match self {
            Self::Install => install(paths),
            Self::Uninstall => uninstall(),
            Self::Files { manager, folder, program } => {
                manager.write(&Settings { program, socket: None, environment: Vec::new() }, &folder)
            }
            Self::Status(format) => {
                let ServiceStatus { file, is_active, logout_advice, .. } = status(paths)?;
                let file = file.map(|file| file.to_string_lossy().into_owned());
                if format.is_json() {
                    return Ok(print::line(
                        json!({"installed": file.is_some(), "file": file, "active": is_active}),
                    )?);
                }
                logout_advice.filter(|_| file.is_some()).into_iter().for_each(print::note);
                let rows = [
                    vec!["installed".into(), file.unwrap_or("no".into())],
                    vec!["active".into(), if is_active { "yes" } else { "no" }.into()],
                ];
                Ok(print::bytes(print::table(rows).as_bytes())?)
            }
        }
    }
}
