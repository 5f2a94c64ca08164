//! Starts a process inside Codex's sandbox.
//!
//! ```text
//! cleatd ── codex sandbox ── … ── cleatd --enter-sandbox, which becomes the shell
//! ```
//!
//! The launcher is not confined, so it gets nothing that a session can choose, and no terminal that
//! would send it Ctrl-C. The second `cleatd` reads what to run from its stdin, and takes its stdout
//! as its terminal. It adds cleat's own restriction, since Codex's leaves the daemon's socket and
//! the other sessions' pipes open.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};

use anyhow::{Context, bail};
use cleat_proto::v2::CodexLauncher;
use rustix::process;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Grants;

/// The line on stderr by which the second `cleatd` says that it has the terminal.
const READY: &str = "cleat is ready";

/// What the second `cleatd` is to run.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    program: OsString,
    /// The name that it is called by.
    name: OsString,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    directory: OsString,
    pipes: Option<[PathBuf; 2]>,
    grants: Grants,
}

impl Plan {
    pub fn of(
        command: &Command,
        name: OsString,
        pipes: Option<[PathBuf; 2]>,
        grants: Grants,
    ) -> Self {
        let variables =
            command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        Self {
            program: command.get_program().into(),
            name,
            arguments: command.get_args().map(OsString::from).collect(),
            environment: variables.collect(),
            directory: command.get_current_dir().unwrap_or("/".as_ref()).into(),
            pipes,
            grants,
        }
    }
}

/// The command that starts `cleatd` in the sandbox. It may also write to `own`, the session's
/// files.
pub fn launcher(codex: &CodexLauncher, cleatd: &Path, own: &[PathBuf]) -> anyhow::Result<Command> {
    let mut state: Value = serde_json::from_str(&codex.state)?;
    let entries = state.pointer_mut("/permissionProfile/file_system/entries");
    let entry = |path: &PathBuf| {
        let path = json!({"type": "path", "path": path.to_string_lossy()});
        json!({"path": path, "access": "write"})
    };
    // On Linux a pipe can be written even in a read-only mount.
    let own = own.iter().filter(|path| cfg!(target_os = "macos") || path.is_dir());
    entries
        .and_then(Value::as_array_mut)
        .context("the policy lists no paths")?
        .extend(own.map(entry));
    let mut command = Command::new(&codex.program);
    command.args(["sandbox", "--sandbox-state-json", &state.to_string(), "--"]);
    command.arg(cleatd).arg("--enter-sandbox").env_clear().envs(&codex.environment);
    command.current_dir("/").stdin(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

/// Gives the `plan` to the second `cleatd`, and waits until that has the terminal. It runs the
/// program once the returned pipe is dropped.
pub fn hand_over(launcher: &mut Child, plan: &Plan) -> anyhow::Result<ChildStdin> {
    let (mut input, errors) =
        launcher.stdin.take().zip(launcher.stderr.take()).context("no pipes")?;
    // If this fails, the launcher has ended and says why.
    let _ = input.write_all(&rmp_serde::to_vec_named(plan)?);
    let mut complaints = String::new();
    for line in BufReader::new(errors.take(64 << 10)).lines().map_while(Result::ok) {
        if line == READY {
            return Ok(input);
        }
        complaints += &format!("{line} ");
    }
    let _ = launcher.kill().and_then(|()| launcher.wait());
    bail!("Codex's launcher failed: {}", complaints.trim_end())
}

/// What `cleatd --enter-sandbox` does. It returns only if that fails.
pub fn enter() -> anyhow::Result<()> {
    let Plan { program, name, arguments, environment, directory, pipes, grants } =
        rmp_serde::from_read(io::stdin()).context("cannot read what to run")?;
    let terminal = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut command = Command::new(program);
    command.arg0(name).args(arguments).env_clear().envs(environment).current_dir(directory);
    // Codex tells programs about its sandbox in these.
    command.envs(
        std::env::vars_os().filter(|it| it.0.as_encoded_bytes().starts_with(b"CODEX_SANDBOX")),
    );
    crate::os::output_pipes::connect(&mut command, &terminal, pipes)?;
    process::setsid()
        .and_then(|_| process::ioctl_tiocsctty(&terminal))
        .context("cannot take the terminal")?;
    if cfg!(target_os = "linux") {
        super::confine(&mut command, &grants, &terminal)?
            .apply()
            .context("cannot add cleat's limits")?;
    }
    eprintln!("{READY}");
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Err(command.exec().into())
}
