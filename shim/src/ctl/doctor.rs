//! `cleatctl doctor`

use std::fmt::Display;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::bail;
use cleat_proto::config::Config;
use cleat_proto::v2::{Close, List, Report, Run, Start, field};
use cleat_proto::{Refusal, Request, State, Target, Timeout, VERSION};
use serde_json::json;

use super::{config, service};
use crate::client::{Client, Error, installed};
use crate::print::{self, Format};
use crate::setup::{AgentClient, Registration};

/// The seconds that a shell gets to start, and then to run a command.
const PATIENCE: u16 = 10;
/// Each shell, and its start-up file.
const SHELLS: [(&str, &str); 3] =
    [("bash", "~/.bashrc"), ("zsh", "~/.zshrc"), ("fish", "~/.config/fish/config.fish")];
const MACOS_PRIVACY: &str = "every session has the permissions, such as for Documents, of the app \
    that started the daemon; to change that, run `cleatctl daemon stop`, and then `cleatctl daemon \
    start` in the right app";

/// Check the daemon, each shell with your start-up files, the service and the clients
///
/// It exits 1 on a fault.
#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    format: Format,
}

/// What is wrong, and how to mend it.
struct Fault {
    detail: String,
    remedy: String,
}

/// A description of what a check has found in order, or else the fault.
type Finding = Result<String, Fault>;

/// If the `detail` is an error, its causes are included.
fn fault(detail: impl Display, remedy: impl ToString) -> Fault {
    Fault { detail: format!("{detail:#}"), remedy: remedy.to_string() }
}

/// Checks that `program --version` prints `name` and this release's version.
fn check_version(name: &str, program: &Path) -> Result<(), String> {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("cannot run {}: {error}", program.display()))?;
    match String::from_utf8_lossy(&output.stdout).trim() {
        answer if answer == format!("{name} {VERSION}") => Ok(()),
        answer => Err(format!("{} says {answer:?}, and cleatctl is {VERSION}", program.display())),
    }
}

fn programs() -> Finding {
    let remedy =
        "install cleat again, so that its three programs are of one release and in one folder";
    for name in ["cleatd", "cleat-mcp"] {
        check_version(name, &installed(name)).map_err(|what| fault(what, remedy))?;
    }
    Ok(format!("all three are {VERSION}"))
}

fn registration(agent: AgentClient, project: &Path) -> Finding {
    let setup = format!("run `cleatctl setup {}`", agent.name());
    let found = agent.registrations(project);
    match &found.map_err(|error| fault(error, "correct that file"))?[..] {
        [] => Ok(format!("does not use cleat; to change that, {setup}")),
        [Registration { place, program }] => {
            // A project's files could name any program, and a package runner would fetch one.
            let is_safe_to_run = program.is_absolute()
                && program.ends_with("cleat-mcp")
                && !place.ends_with(".mcp.json");
            let is_missing = program.is_absolute() && !program.exists();
            if is_safe_to_run || is_missing {
                check_version("cleat-mcp", program)
                    .map_err(|what| fault(format!("{place} is stale: {what}"), setup))?;
            }
            Ok(format!("{place} runs {}", program.display()))
        }
        several => {
            let places: Vec<_> = several.iter().map(|it| it.place.as_str()).collect();
            let what = format!("cleat is registered more than once: {}", places.join(" and "));
            Err(fault(what, format!("every tool comes twice; remove all but one, and {setup}")))
        }
    }
}

async fn daemon(client: &Client) -> Finding {
    let log = client.paths().of_host("log");
    let remedy = format!("do as the message says, or see {}", log.display());
    // This starts a daemon if none runs, but leaves an older one as it is.
    let status = client.call(Request::Status).await.map_err(|error| fault(error, remedy))?;
    let status = Report::from(status);
    match print::cell(field!(status, Version)) {
        version if version == VERSION => {
            Ok(format!("{VERSION} answers on {}", print::cell(field!(status, Socket))))
        }
        version => Err(fault(
            format!("it is {version}, and cleatctl is {VERSION}"),
            "run `cleatctl daemon restart`, which keeps every session",
        )),
    }
}

async fn settings(client: &Client) -> Finding {
    let (path, own) = (config::path_in_force(client).await, &client.paths().config);
    let config =
        Config::load(&path).map_err(|error| fault(error, "correct or remove that line"))?;
    // The daemon names no shell if it could not start one.
    if let Some(shell) = config.shell
        && client
            .call(Request::Welcome)
            .await
            .is_ok_and(|welcome| cleat_proto::field!(welcome, Shell).is_none())
    {
        return Err(fault(
            format!("`shell` is {shell:?} in {}", path.display()),
            "name an installed bash, zsh or fish",
        ));
    }
    if path != *own && own.exists() {
        let what = format!("the daemon reads {}, and not {}", path.display(), own.display());
        return Err(fault(
            what,
            "it was started with another XDG_CONFIG_HOME; make the first a link to the second",
        ));
    }
    Ok(format!(
        "{}{}",
        path.display(),
        if path.exists() { "" } else { " is not there, so the defaults apply" }
    ))
}

/// A name for the session that tries `shell`, which none of the project's sessions has.
async fn unused_name(client: &Client, shell: &str) -> anyhow::Result<Target> {
    let list = client.invoke(List::default()).await?;
    let sessions = field!(list, Sessions).into_iter().flatten();
    let taken: Vec<_> = sessions.map(|session| print::cell(field!(session, Session))).collect();
    let mut name = format!("doctor-{shell}");
    while taken.contains(&name) {
        name.push('_');
    }
    Ok(name.parse()?)
}

/// Starts the shell in a new session and runs a command, or says how that went wrong.
async fn try_shell(client: &Client, shell: &str, skip_rc: bool) -> anyhow::Result<()> {
    let session = unused_name(client, shell).await?;
    let start = Start::default().session(session.clone()).shell(Some(shell.into())).rc(!skip_rc);
    // A start that is refused leaves no session, so one of that name would be somebody else's.
    let started = client.invoke(start.timeout(Timeout::seconds(PATIENCE))).await?;
    let outcome = try_command(client, &session, &started).await;
    let _ = client.invoke(Close::default().session(session)).await;
    outcome
}

async fn try_command(client: &Client, session: &Target, started: &Report) -> anyhow::Result<()> {
    let screen = print::text(started);
    let last_line = screen.lines().last().unwrap_or_default();
    match field!(started, State) {
        Some(State::Idle) => {}
        Some(State::Running) => bail!("it shows no prompt within {PATIENCE} s"),
        _ => bail!("it waits for input as it starts, at {last_line:?}"),
    }
    let command = "/bin/sh -c 'echo cleat; exit 3'".to_owned().try_into()?;
    let run = Run::default().session(session.clone()).command(command);
    let ran = client.invoke(run.timeout(Timeout::seconds(PATIENCE))).await?;
    match (print::cell(field!(ran, Stdout)), field!(ran, ExitCode).copied().flatten()) {
        (output, Some(3)) if output == "cleat" => Ok(()),
        (output, None) => bail!("a command does not finish, and shows {output:?}"),
        (output, Some(status)) => {
            bail!("a command that prints \"cleat\" and exits 3 gives {output:?} and {status}")
        }
    }
}

async fn shell(client: &Client, shell: &str, file: &str) -> Finding {
    let began = Instant::now();
    match try_shell(client, shell, false).await {
        Ok(()) => Ok(format!("starts and runs a command in {}", print::span(began.elapsed()))),
        Err(what) if matches!(what.downcast_ref(), Some(Error::Refused(Refusal::Full(_)))) => {
            Err(fault(what, "do as the message says"))
        }
        Err(what) if try_shell(client, shell, true).await.is_ok() => Err(fault(
            what,
            format!(
                "it works without your start-up files; in {file}, skip the part at fault when \
                 CLEAT_INSIDE is set"
            ),
        )),
        Err(what) => Err(fault(
            what,
            "it fails without your start-up files too; cleat needs bash 3.2, zsh 5 or fish 3.4, \
             or later",
        )),
    }
}

fn service(client: &Client) -> Finding {
    let install = "run `cleatctl service install`";
    let status = service::status(client.paths()).map_err(|error| fault(error, install))?;
    match (status.file, status.logout_advice) {
        (None, _) if !status.is_active => Ok("not installed, so clients start the daemon".into()),
        (Some(file), _) if !status.is_current => {
            Err(fault(format!("{} is out of date", file.display()), install))
        }
        _ if !status.is_active => Err(fault("it is installed, but not active", install)),
        (_, Some(advice)) => Err(fault("lingering is off", advice)),
        (_, None) => Ok("active".into()),
    }
}

impl Doctor {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let (programs, daemon, config) = (programs(), daemon(client).await, settings(client).await);
        let can_start_shells = daemon.is_ok() && config.is_ok();
        let mut findings = vec![("programs", programs), ("daemon", daemon), ("config", config)];
        for (name, file) in SHELLS {
            if can_start_shells && installed(name).is_absolute() {
                findings.push((name, shell(client, name, file).await));
            }
        }
        findings.push(("service", service(client)));
        let agents = AgentClient::ALL.into_iter().filter(|agent| agent.is_found());
        findings.extend(agents.map(|agent| (agent.name(), registration(agent, client.project()))));
        if cfg!(target_os = "macos") {
            findings.push(("privacy", Ok(MACOS_PRIVACY.into())));
        }

        let is_sound = findings.iter().all(|(_, finding)| finding.is_ok());
        if self.format.is_json() {
            let checks = findings.into_iter().map(|(name, finding)| match finding {
                Ok(detail) => json!({"check": name, "ok": true, "detail": detail}),
                Err(Fault { detail, remedy }) => {
                    json!({"check": name, "ok": false, "detail": detail, "remedy": remedy})
                }
            });
            print::line(json!({"ok": is_sound, "checks": checks.collect::<Vec<_>>()}))?;
        } else {
            let rows = findings.into_iter().flat_map(|(name, finding)| match finding {
                Ok(detail) => vec![vec!["ok".into(), name.into(), detail]],
                Err(Fault { detail, remedy }) => vec![
                    vec!["FAULT".into(), name.into(), detail.replace('\n', " ")],
                    vec![String::new(), "to mend".into(), remedy],
                ],
            });
            print::bytes(print::table(rows).as_bytes())?;
        }
        Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
