//! `cleatctl doctor`

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::bail;
use cleat_proto::config::Config;
use cleat_proto::v2::{Close, Report, Run, Start, field};
use cleat_proto::{Refusal, Request, State, Target, Timeout, VERSION};
use serde_json::json;

use super::print::{self, Format};
use super::{config, service};
use crate::client::{Client, Error, installed};

/// How long a shell gets to start, and then to run a command.
const PATIENCE: u16 = 10;
/// Each shell, and its start-up file.
const SHELLS: [(&str, &str); 3] =
    [("bash", "~/.bashrc"), ("zsh", "~/.zshrc"), ("fish", "~/.config/fish/config.fish")];

/// Check the daemon, each shell with your start-up files, and the service. Exits 1 on a fault
#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    format: Format,
}

/// What a check found, or else the fault and how to mend it.
type Finding = Result<String, (String, String)>;

fn fault(what: impl ToString, remedy: impl ToString) -> (String, String) {
    (what.to_string(), remedy.to_string())
}

fn programs() -> Finding {
    for name in ["cleatd", "cleat-mcp"] {
        let program = installed(name);
        let remedy =
            "install cleat again, so that its three programs are of one release and in one folder";
        let output = Command::new(&program).arg("--version").stdin(Stdio::null()).output();
        let output = output
            .map_err(|error| fault(format!("cannot run {}: {error}", program.display()), remedy))?;
        let answer = String::from_utf8_lossy(&output.stdout);
        if answer.trim() != format!("{name} {VERSION}") {
            return Err(fault(
                format!(
                    "{} says {:?}, and cleatctl is {VERSION}",
                    program.display(),
                    answer.trim()
                ),
                remedy,
            ));
        }
    }
    Ok(format!("all three are {VERSION}"))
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

/// Starts the shell in `session` and runs a command, or says how that went wrong.
async fn try_shell(
    client: &Client,
    session: &Target,
    shell: &str,
    skip_rc: bool,
) -> anyhow::Result<()> {
    let timeout = Timeout::seconds(PATIENCE);
    let start = Start::default().session(session.clone()).shell(Some(shell.into())).rc(!skip_rc);
    let started = client.invoke(start.timeout(timeout)).await?;
    let screen = print::text(&started);
    let last_line = screen.lines().last().unwrap_or_default();
    match field!(started, State) {
        Some(State::Idle) => {}
        Some(State::Running) => bail!("it shows no prompt within {PATIENCE} s"),
        _ => bail!("it waits for input as it starts, at {last_line:?}"),
    }
    let command = "/bin/sh -c 'echo cleat; exit 3'".to_owned().try_into()?;
    let run = Run::default().session(session.clone()).command(command).timeout(timeout);
    let ran = client.invoke(run).await?;
    match (print::cell(field!(ran, Stdout)), field!(ran, ExitCode).copied().flatten()) {
        (output, Some(3)) if output == "cleat" => Ok(()),
        (output, None) => bail!("a command does not finish, and shows {output:?}"),
        (output, Some(status)) => {
            bail!("a command that prints \"cleat\" and exits 3 gives {output:?} and {status}")
        }
    }
}

async fn shell(client: &Client, shell: &str, file: &str) -> Finding {
    let session: Target =
        format!("doctor-{shell}").parse().map_err(|invalid| fault(invalid, ""))?;
    let attempt = async |skip_rc| {
        let outcome = try_shell(client, &session, shell, skip_rc).await;
        let _ = client.invoke(Close::default().session(session.clone())).await;
        outcome
    };
    let began = Instant::now();
    match attempt(false).await {
        Ok(()) => Ok(format!("starts and runs a command in {}", print::span(began.elapsed()))),
        Err(what) if matches!(what.downcast_ref(), Some(Error::Refused(Refusal::Full(_)))) => {
            Err(fault(what, "do as the message says"))
        }
        Err(what) if attempt(true).await.is_ok() => Err(fault(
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
        let mut findings = vec![
            ("programs", programs()),
            ("daemon", daemon(client).await),
            ("config", settings(client).await),
        ];
        if findings[1..].iter().all(|(_, finding)| finding.is_ok()) {
            for (name, file) in
                SHELLS.into_iter().filter(|(name, _)| installed(name) != Path::new(name))
            {
                findings.push((name, shell(client, name, file).await));
            }
        }
        findings.push(("service", service(client)));

        let is_sound = findings.iter().all(|(_, finding)| finding.is_ok());
        if self.format.is_json() {
            let checks = findings.into_iter().map(|(name, finding)| match finding {
                Ok(detail) => json!({"check": name, "ok": true, "detail": detail}),
                Err((detail, remedy)) => {
                    json!({"check": name, "ok": false, "detail": detail, "remedy": remedy})
                }
            });
            print::line(json!({"ok": is_sound, "checks": checks.collect::<Vec<_>>()}))?;
        } else {
            let rows = findings.into_iter().flat_map(|(name, finding)| match finding {
                Ok(detail) => vec![vec!["ok".into(), name.into(), detail]],
                Err((detail, remedy)) => vec![
                    vec!["FAULT".into(), name.into(), detail.replace('\n', " ")],
                    vec![String::new(), "to mend".into(), remedy],
                ],
            });
            print::bytes(print::table(rows).as_bytes())?;
        }
        Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
