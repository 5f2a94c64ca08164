//! Opens a window on the person's screen with `cleatctl attach` in it.
//!
//! That depends on where the client runs, so the client does it and not the daemon. Of the session,
//! only its numeric id goes into the command.

use std::env;
use std::ffi::OsString;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use cleat_proto::config::{Config, KnownSettings};
use cleat_proto::paths::{HOME_VARIABLE, INSIDE_VARIABLE};
use cleat_proto::text::quote;
use cleat_proto::v2::{Describe, Field, Report, Sandbox, field};
use tokio::process::Command;

use crate::client::{Client, installed};
use crate::environment;

/// A terminal program that has not failed within this time counts as opened.
const FAILURE_TIME: Duration = Duration::from_secs(1);

/// Linux terminals, the desktop's own choice first, each with what comes before the command.
const TERMINALS: [(&str, &[&str]); 12] = [
    ("xdg-terminal-exec", &[]),
    ("x-terminal-emulator", &["-e"]),
    ("gnome-terminal", &["--"]),
    ("ptyxis", &["--"]),
    ("konsole", &["-e"]),
    ("xfce4-terminal", &["-x"]),
    ("ghostty", &["-e"]),
    ("kitty", &[]),
    ("alacritty", &["-e"]),
    ("wezterm", &["start", "--"]),
    ("foot", &[]),
    ("xterm", &["-e"]),
];

/// A kind of window, and the command that opens one.
type Opener = (String, Vec<String>);

/// As [`show`], unless a terminal is attached to the session already.
pub async fn show_once(
    client: &Client,
    session: Describe,
    sandbox: Option<&Sandbox>,
) -> anyhow::Result<Report> {
    let has_viewer = |report: &Report| field!(report, Viewers).is_some_and(|count| *count > 0);
    let described = client.invoke_within(sandbox, session.clone()).await?;
    let mut notices = field!(described, Notices).cloned().unwrap_or_default();
    let mut report = match field!(described, Session).filter(|_| has_viewer(&described)) {
        Some(name) => {
            notices.push("The person has this session on their screen already.".into());
            Report(vec![Field::Session(name.clone()), Field::OpenedIn("already open".into())])
        }
        None => {
            let report = show(client, session.clone(), sandbox).await?;
            // The next call must find the new window attached.
            let deadline = Instant::now() + FAILURE_TIME;
            while let Ok(now) = client.invoke_within(sandbox, session.clone()).await {
                notices.extend(field!(now, Notices).into_iter().flatten().cloned());
                if has_viewer(&now) || Instant::now() >= deadline {
                    break;
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            report
        }
    };
    report.add_notices(notices);
    Ok(report)
}

/// Shows a session, and reports where. The client may be confined to a `sandbox`.
pub async fn show(
    client: &Client,
    session: Describe,
    sandbox: Option<&Sandbox>,
) -> anyhow::Result<Report> {
    let session = client.invoke_within(sandbox, session).await?;
    let (name, id) =
        field!(session, Session).zip(field!(session, Id)).context("the session has no id")?;
    let id = id.to_string();
    let opened = async {
        let config = KnownSettings::load(&client.paths().config).require("open_command")?;
        let (kind, command) = choose(&config, attach_command(client, &id)?)?;
        run(&command, sandbox).await.with_context(|| format!("{kind} did not open"))?;
        anyhow::Ok(kind)
    };
    match opened.await {
        Ok(kind) => Ok(Report(vec![Field::Session(name.clone()), Field::OpenedIn(kind)])),
        Err(error) => bail!(
            "Cannot open a window: {error:#}. To see the session, run: {}",
            client.paths().command_line(&["attach", &id])
        ),
    }
}

fn variable(name: &str) -> Option<String> {
    environment::variable(name)?.into_string().ok()
}

/// The new window's environment is not this process's, so the command says which daemon it means.
fn attach_command(client: &Client, id: &str) -> anyhow::Result<Vec<String>> {
    let text =
        |path: PathBuf| OsString::from(path).into_string().ok().context("a path is not UTF-8");
    let (paths, mut words) = (client.paths(), vec!["env".to_owned()]);
    let state = variable(HOME_VARIABLE).map(|_| text(paths.state.clone())).transpose()?;
    words.push(format!("{HOME_VARIABLE}={}", state.unwrap_or_default()));
    words.extend(variable("HOME").map(|home| format!("HOME={home}")));
    words.push(format!("{INSIDE_VARIABLE}="));
    words.extend([text(installed("cleatctl"))?, "attach".into(), id.into()]);
    Ok(words)
}

fn choose(config: &Config, attach: Vec<String>) -> anyhow::Result<Opener> {
    let opener = |kind: &str, start: &[&str], rest: &[String]| {
        (
            kind.to_owned(),
            start.iter().map(ToString::to_string).chain(rest.iter().cloned()).collect(),
        )
    };
    if variable("TMUX").is_some() {
        // The agent's pane keeps the keyboard, or the person's next keys would go to the session.
        return Ok(opener("tmux", &["tmux", "split-window", "-d", "-h", "--"], &attach));
    }
    if let Some(program) = config.open_command.first() {
        return Ok(opener(
            program.rsplit('/').next().unwrap_or(program),
            &[],
            &[&config.open_command[..], &attach].concat(),
        ));
    }
    if cfg!(target_os = "macos") && variable("SSH_CONNECTION").is_none() {
        // The command is the script's argument, and never part of its text.
        let script = |kind, body| {
            opener(
                kind,
                &["osascript", "-e", "on run given", "-e", body, "-e", "end run"],
                &[quote(&attach)],
            )
        };
        return Ok(match variable("TERM_PROGRAM").as_deref() {
            Some("ghostty") => {
                opener("Ghostty", &["open", "-na", "Ghostty", "--args", "-e"], &attach)
            }
            Some("iTerm.app") => script(
                "iTerm2",
                "tell application \"iTerm\" to create window with default profile command (item 1 \
                 of given)",
            ),
            _ => script(
                "Terminal",
                "tell application \"Terminal\"\ndo script (item 1 of given)\nactivate\nend tell",
            ),
        });
    }
    ensure!(
        variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some(),
        "this is not inside tmux, there is no desktop, and config.toml has no open_command"
    );
    let folders = environment::search_path();
    let is_installed = |name: &str| folders.iter().any(|folder| folder.join(name).is_file());
    let preferred = variable("TERMINAL").filter(|name| is_installed(name));
    let (name, flags) = match &preferred {
        Some(name) => {
            TERMINALS.into_iter().find(|known| known.0 == name).unwrap_or((name, &["-e"]))
        }
        None => TERMINALS
            .into_iter()
            .find(|known| is_installed(known.0))
            .context("no known terminal is installed; set open_command in config.toml")?,
    };
    Ok(opener(name, &[&[name], flags].concat(), &attach))
}

async fn run(words: &[String], sandbox: Option<&Sandbox>) -> anyhow::Result<()> {
    let mut command = Command::new(&words[0]);
    if let Some(sandbox) = sandbox {
        // The window is not confined, so nothing that a session can write may decide what it runs.
        sandbox.check_command(words).map_err(anyhow::Error::msg)?;
        command
            .env("PATH", sandbox.safe_path(&env::var_os("PATH").unwrap_or_default()))
            .current_dir("/");
    }
    // The window outlives this process, and a signal to its group.
    command.args(&words[1..]).process_group(0).stdin(Stdio::null()).stdout(Stdio::null());
    // stderr goes to a file, since a pipe would close with this process while the window lives on.
    let mut complaints = tempfile::tempfile()?;
    let mut child = command.stderr(complaints.try_clone()?).spawn()?;
    let ended = tokio::time::timeout(FAILURE_TIME, child.wait()).await;
    if let Some(status) = ended.ok().transpose()?.filter(|status| !status.success()) {
        let mut message = Vec::new();
        complaints.rewind()?;
        complaints.read_to_end(&mut message)?;
        bail!("{} ({status})", String::from_utf8_lossy(&message).trim());
    }
    Ok(())
}
