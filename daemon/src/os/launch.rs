//! Chooses a session's shell, and the environment that it starts with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Context;
use cleat_proto::paths::{HOME_VARIABLE, INSIDE_VARIABLE};
use cleat_proto::{Identity, SessionId};
use cleat_shell_integration::{PAGERS, Shell};
use portable_pty::CommandBuilder;
use rustix::fs::Access;

/// Variables that belong to the client's own terminal or agent run.
const NOT_INHERITED: [&str; 6] =
    ["CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "COLUMNS", "LINES", "STY", "TERM_SESSION_ID"];
const NOT_INHERITED_PREFIXES: [&str; 4] =
    ["TMUX", "TERM_PROGRAM", "CLAUDE_CODE_MESSAGING_", "LISTEN_"];

const UTF8_LOCALE: &str = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };
const FALLBACK_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Everything needed to start a session's shell, as often as it has to be. It stays in memory.
pub struct Recipe {
    /// The kind of shell.
    pub shell: Shell,
    program: PathBuf,
    environment: BTreeMap<OsString, OsString>,
    umask: u32,
}

impl Recipe {
    /// The recipe for `client`'s sessions, with the `configured` shell if there is one.
    pub fn new(client: &Identity, configured: Option<&Path>) -> anyhow::Result<Self> {
        let mut environment: BTreeMap<_, _> =
            client.environment.iter().filter(|(name, _)| is_inherited(name)).cloned().collect();
        let get = |name: &str| environment.get(OsStr::new(name)).filter(|value| !value.is_empty());
        let locate = |program: &Path| {
            let path = get("PATH").map_or(OsStr::new(""), OsString::as_os_str);
            let folders = std::env::split_paths(path).chain(std::env::split_paths(FALLBACK_PATH));
            let runs = |file: &PathBuf| {
                file.is_absolute()
                    && file.is_file()
                    && rustix::fs::access(file, Access::EXEC_OK).is_ok()
            };
            Some((Shell::of(program)?, folders.map(|folder| folder.join(program)).find(runs)?))
        };
        let (shell, program) = match configured {
            Some(program) => locate(program).with_context(|| {
                format!(
                    "`shell` in config.toml is {}, which is not an installed bash, zsh or fish",
                    program.display()
                )
            })?,
            None => get("SHELL")
                .and_then(|program| locate(program.as_ref()))
                .or_else(|| locate("bash".as_ref()))
                .context("bash is not installed, and SHELL names no zsh or fish")?,
        };

        let locale =
            ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(|name| Some((name, get(name)?)));
        let is_utf8 = |value: &OsString| {
            value.to_string_lossy().to_lowercase().replace('-', "").contains("utf8")
        };
        let locale_variable = match locale {
            Some((_, value)) if is_utf8(value) => None,
            Some((name, _)) => Some(name),
            None => Some("LANG"),
        };
        let own = [("TERM", "xterm-256color")]
            .into_iter()
            .chain(PAGERS)
            .chain(locale_variable.map(|name| (name, UTF8_LOCALE)));
        environment.extend(own.map(|(name, value)| (name.into(), value.into())));
        if let Some(home) =
            environment.get_mut(OsStr::new(HOME_VARIABLE)).filter(|home| !home.is_empty())
        {
            // A relative path would name another daemon after each `cd`.
            *home = Path::new(&client.directory).join(&home).into();
        }
        Ok(Self { shell, program, environment, umask: client.umask })
    }

    /// Replaces a leading `~` with the session's home directory.
    pub fn expand_home(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.environment.get(OsStr::new("HOME"))) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => path.into(),
        }
    }

    /// The command that starts the shell of `session` in `directory`.
    pub fn command(
        &self,
        session: SessionId,
        directory: &Path,
        hooks: &Path,
        channel: &Path,
    ) -> CommandBuilder {
        let zdotdir = self.environment.get(OsStr::new("ZDOTDIR")).map(OsString::as_os_str);
        let launch = self.shell.launch(hooks, channel, cfg!(target_os = "macos"), zdotdir);
        let mut command = CommandBuilder::new(&self.program);
        command.args(launch.arguments);
        command.env_clear();
        for (name, value) in &self.environment {
            command.env(name, value);
        }
        for (name, value) in launch.environment {
            command.env(name, value);
        }
        command.env(INSIDE_VARIABLE, session.to_string());
        // The shell keeps this spelling of the directory, symbolic links and all.
        command.env("PWD", directory);
        command.cwd(directory);
        command.umask(Some(self.umask as libc::mode_t));
        command
    }
}

fn is_inherited(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    !NOT_INHERITED.contains(&&*name)
        && !NOT_INHERITED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
