//! Chooses a session's shell or program, and the environment that it starts with.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use cleat_proto::paths::{INSIDE_VARIABLE, Paths};
use cleat_proto::text::{first_chars, quote};
use cleat_proto::v2::{ProcessLimits, Start};
use cleat_proto::{ClientId, Identity, SessionId, Size};
use cleat_shell_integration::{Shell, Startup};
use rustix::fs::Access;

use super::environment::login::{AS_LOGIN, PATH_FRONT, path_front};
use super::environment::{self, CLAUDE_CODE, Environment, GPG_TERMINAL, STARTUP_ONLY};
use super::sandbox::Confinement;
use super::spawn::NewProcess;
use super::{output_pipes, ssh_agent};
use crate::saved::{Bytes, v2 as saved};

const FALLBACK_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Linux takes no argument of 128 KiB. A fork reads a text that is longer than this from a file.
const LONGEST_ARGUMENT: usize = 100 << 10;

/// What a new session takes from another, in place of its client's.
pub struct Inheritance {
    /// How that other session was started.
    pub source: Arc<LaunchSpec>,
    pub directory: PathBuf,
    pub environment: Environment,
    pub umask: u32,
}

/// The command that a fork's bash runs.
#[derive(Clone)]
pub struct Script {
    pub text: String,
    pub has_pipes: bool,
    /// The pipe that it reads as its stdin, if it has one.
    pub stdin: Option<PathBuf>,
    /// Variables that it gets besides the fork's own, and that no copy of the fork does.
    pub secrets: Vec<(String, String)>,
}

impl Script {
    /// The text, if it must be put in the channel's command file.
    pub fn for_file(&self) -> Option<&str> {
        Some(self.text.as_str()).filter(|text| text.len() > LONGEST_ARGUMENT)
    }
}

/// Everything needed to start a session's shell or program, again and again. It holds the
/// client's environment, so it is never written to disk.
#[derive(Clone)]
pub struct LaunchSpec {
    /// The kind of shell, unless another program runs in its place.
    pub shell: Option<Shell>,
    /// Where it first starts.
    pub directory: PathBuf,
    /// The terminal's first size.
    pub size: Size,
    program: PathBuf,
    /// The program and its arguments as they were given, or nothing for a shell.
    words: Vec<OsString>,
    /// Set if it is a fork.
    pub script: Option<Script>,
    pub skips_rc: bool,
    /// The client whose environment, umask and limits these are. Release 0.1 did not note that.
    pub client: Option<ClientId>,
    environment: Environment,
    /// The variables in that which were asked for, and are not the client's own.
    added: Vec<OsString>,
    umask: u32,
    pub limits: ProcessLimits,
    /// The link that stands in for the client's ssh agent.
    agent: Option<PathBuf>,
    pub confinement: Option<Confinement>,
}

impl LaunchSpec {
    /// The spec for what a `client` with these `limits` asks to `start`, with the `configured`
    /// shell if there is one.
    pub fn new(
        client: &Identity,
        limits: ProcessLimits,
        start: Start,
        configured: Option<&Path>,
        inheritance: Option<Inheritance>,
    ) -> anyhow::Result<Self> {
        let size = start.size();
        let Start { command, args, cwd: directory, env: additions, shell, rc, .. } = start;
        let mut spec = Self {
            shell: None,
            directory: client.directory.clone().into(),
            size,
            program: PathBuf::new(),
            words: command.into_iter().chain(args).collect(),
            script: None,
            skips_rc: !rc,
            client: Some(client.id),
            environment: environment::inherited(client),
            added: Vec::new(),
            umask: client.umask,
            limits,
            agent: None,
            confinement: None,
        };
        if let Some(Inheritance { source, directory, environment, umask }) = inheritance {
            (spec.directory, spec.environment, spec.umask) = (directory, environment, umask);
            spec.agent = source.agent.clone();
        }
        for (name, value) in additions {
            let [name_bytes, value_bytes] = [&name, &value].map(|text| text.as_encoded_bytes());
            let is_valid = !name.is_empty()
                && !name_bytes.contains(&b'=')
                && ![name_bytes, value_bytes].concat().contains(&0);
            ensure!(
                is_valid,
                "`env` cannot set {name:?}: a name must not be empty or hold `=`, and nothing may \
                 hold NUL."
            );
            spec.added.push(name.clone());
            spec.environment.insert(name, value);
        }
        if let Some(directory) = directory {
            let directory = spec.directory.join(spec.expand_home(directory.as_ref()));
            let unusable = || format!("Cannot start in {}", directory.display());
            spec.directory = directory.canonicalize().with_context(unusable)?;
            ensure!(spec.directory.is_dir(), "{}: it is not a directory.", unusable());
            rustix::fs::access(&spec.directory, Access::EXEC_OK).with_context(unusable)?;
        }
        match spec.words.first() {
            Some(name) => {
                ensure!(
                    shell.is_none(),
                    "Give `command` or `shell`, not both: a command runs without a shell."
                );
                ensure!(
                    spec.words.iter().all(|word| !word.as_encoded_bytes().contains(&0)),
                    "`command` and `args` cannot hold NUL."
                );
                spec.program = spec.find_program(name.as_ref())?;
            }
            None => {
                let (kind, program) = spec.find_shell(shell.as_ref().map(Path::new), configured)?;
                (spec.shell, spec.program) = (Some(kind), program);
            }
        }
        spec.announce_agent(client);
        Ok(spec)
    }

    /// The spec for a fork that runs `script`.
    pub fn fork(inheritance: Inheritance, size: Size, script: Script) -> anyhow::Result<Self> {
        let Inheritance { source, directory, environment, umask } = inheritance;
        ensure!(
            directory.is_dir(),
            "Nothing ran: the session's directory, {}, is gone. `cd` to another in the session.",
            directory.display()
        );
        // Its own `PATH` can be anything.
        let bash = match source.shell {
            Some(Shell::Bash) => source.program.clone(),
            _ => source
                .locate("bash".as_ref())
                .context("A fork needs bash, which is not installed")?,
        };
        Ok(Self {
            shell: None,
            directory,
            size,
            program: bash,
            words: Vec::new(),
            script: Some(script),
            skips_rc: true,
            client: None,
            environment,
            added: Vec::new(),
            umask,
            limits: source.limits.clone(),
            agent: source.agent.clone(),
            confinement: None,
        })
    }

    /// Confines the session, and has its programs use the temporary folder that it can write to.
    pub fn confine(&mut self, confinement: Confinement) {
        let folder = &confinement.temporary;
        // zsh keeps its here-documents under TMPPREFIX.
        for (name, value) in [("TMPDIR", folder.clone()), ("TMPPREFIX", folder.join("zsh"))] {
            self.environment.insert(name.into(), value.into());
            self.added.push(name.into());
        }
        self.confinement = Some(confinement);
    }

    /// The same session for another `client`, whose agent is still to be linked.
    pub fn for_client(&self, client: &Identity, limits: ProcessLimits) -> Self {
        let mut environment = environment::inherited(client);
        let added = self.environment.iter().filter(|(name, _)| self.added.contains(name));
        environment.extend(added.map(|(name, value)| (name.clone(), value.clone())));
        let mut spec = Self {
            client: Some(client.id),
            environment,
            umask: client.umask,
            limits,
            agent: None,
            ..self.clone()
        };
        spec.announce_agent(client);
        spec
    }

    /// The same, with the `PATH` of another environment if that has one.
    pub fn with_path_of(&self, other: &Environment) -> Self {
        let mut spec = self.clone();
        spec.environment
            .extend(other.get(OsStr::new("PATH")).map(|it| ("PATH".into(), it.clone())));
        spec
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// The same, without the variables that only the start-up files see.
    pub fn environment_for_commands(&self) -> Environment {
        let hidden = self.variable(STARTUP_ONLY).unwrap_or_default().to_string_lossy();
        let mut environment = self.environment.clone();
        for name in hidden.split(' ').chain([STARTUP_ONLY]) {
            environment.remove(OsStr::new(name));
        }
        environment
    }

    pub fn umask(&self) -> u32 {
        self.umask
    }

    /// Lets the start-up files see that `client` is Claude Code. Commands must not, or a `claude`
    /// among them would take itself for a child of that one.
    fn announce_agent(&mut self, client: &Identity) {
        if let Some((_, value)) = client.environment.iter().find(|(name, _)| name == CLAUDE_CODE) {
            self.set_for_startup(CLAUDE_CODE, value);
        }
    }

    /// Sets a variable that only a shell's start-up files see, unless the session has it already.
    pub fn set_for_startup(&mut self, name: &str, value: impl Into<OsString>) {
        let reads_files = self.shell.is_some() && !self.skips_rc;
        if reads_files && !self.environment.contains_key(OsStr::new(name)) {
            self.environment.insert(name.into(), value.into());
            self.environment.entry(STARTUP_ONLY.into()).or_default().push(format!("{name} "));
        }
    }

    /// Has the session reach its ssh agent through a link, which can be moved later.
    pub fn link_agent(&mut self, paths: &Paths) {
        if self.agent.is_some() {
            return;
        }
        self.agent = self
            .variable(ssh_agent::VARIABLE)
            .and_then(|socket| ssh_agent::link_for(paths, socket.as_ref()));
        self.environment
            .extend(self.agent.clone().map(|link| (ssh_agent::VARIABLE.into(), link.into())));
    }

    /// That link, if the session has an agent.
    pub fn agent_link(&self) -> Option<&Path> {
        self.agent.as_deref()
    }

    fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    /// The executable file that `name` stands for, as a shell would find it.
    fn locate(&self, name: &Path) -> Option<PathBuf> {
        let runs =
            |file: &PathBuf| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok();
        if name.as_os_str().as_encoded_bytes().contains(&b'/') {
            return Some(self.directory.join(self.expand_home(name))).filter(runs);
        }
        let folders = std::env::split_paths(self.variable("PATH").unwrap_or_default());
        let folders = folders.chain(std::env::split_paths(FALLBACK_PATH));
        folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join(name)).find(runs)
    }

    fn find_shell(
        &self,
        asked: Option<&Path>,
        configured: Option<&Path>,
    ) -> anyhow::Result<(Shell, PathBuf)> {
        let find = |name: &Path| Some((Shell::of(name)?, self.locate(name)?));
        let (source, name) = match (asked, configured) {
            (Some(name), _) => ("`shell`", name),
            (None, Some(name)) => ("The shell in config.toml", name),
            (None, None) => {
                let own = self.variable("SHELL").and_then(|name| find(name.as_ref()));
                return own
                    .or_else(|| find("bash".as_ref()))
                    .context("bash is not installed, and SHELL names no zsh or fish");
            }
        };
        find(name).with_context(|| {
            format!("{source} is {}, which is not an installed bash, zsh or fish", name.display())
        })
    }

    fn find_program(&self, name: &Path) -> anyhow::Result<PathBuf> {
        let Some(program) = self.locate(name) else {
            let hint = if name.to_string_lossy().contains(' ') {
                " Its arguments go apart from it."
            } else {
                ""
            };
            bail!(
                "Cannot run `{}`: no executable file has that name, in PATH or from {}.{hint}",
                name.display(),
                self.directory.display()
            );
        };
        // `exec` would only say that some file does not exist.
        let mut start = Vec::new();
        let _ = File::open(&program).and_then(|file| file.take(256).read_to_end(&mut start));
        let start = String::from_utf8_lossy(&start);
        let interpreter = start
            .strip_prefix("#!")
            .and_then(|line| line.trim_start_matches(' ').split([' ', '\t', '\n']).next());
        if let Some(missing) = interpreter.filter(|path| !self.directory.join(path).exists()) {
            bail!("Cannot run `{}`: its interpreter {missing:?} does not exist.", name.display());
        }
        Ok(program)
    }

    /// The command that runs in place of a shell, as one would type it.
    pub fn text(&self) -> Option<String> {
        if let Some(script) = &self.script {
            // Every checkpoint holds this.
            return Some(first_chars(&script.text, 16 << 10).into());
        }
        self.shell.is_none().then(|| quote(self.words.iter().map(|word| word.to_string_lossy())))
    }

    /// Whether it needs a [channel](super::channel). A fork has no hooks, and needs one only to be
    /// given a long text, or because its sandbox names those files.
    pub fn needs_channel(&self) -> bool {
        self.confinement.is_some() || self.script.as_ref().is_none_or(|it| it.for_file().is_some())
    }

    /// The file that is run.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Replaces a leading `~` with the session's home directory.
    pub fn expand_home(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.variable("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => path.into(),
        }
    }

    /// How to start the shell or program of `session` in `directory`.
    pub fn process(
        &self,
        session: SessionId,
        directory: &Path,
        hooks: &Path,
        channel: &Path,
        terminal: &Path,
    ) -> NewProcess {
        let startup = match self.skips_rc {
            true => Startup::Bare,
            false if cfg!(target_os = "macos") || self.variable(AS_LOGIN).is_some() => {
                Startup::Login
            }
            false => Startup::Interactive,
        };
        let launch = self.shell.map(|shell| {
            shell.launch(hooks, channel, directory, startup, self.variable("ZDOTDIR"))
        });
        let launch = launch.unwrap_or_default();
        let mut command = Command::new(&self.program);
        command.args(launch.arguments.iter().chain(self.words.iter().skip(1)));
        if self.confinement.is_some() && self.shell == Some(Shell::Fish) {
            // It would complain at every command that it cannot save its universal variables.
            command.arg("--debug=-error");
        }
        command.env_clear().envs(&self.environment).envs(launch.environment);
        if startup == Startup::Login && self.shell.is_some() {
            command.env(PATH_FRONT, path_front(self.variable("PATH").unwrap_or_default()));
        }
        command.env(INSIDE_VARIABLE, session.to_string());
        if self.variable(GPG_TERMINAL).is_some() && !self.added.iter().any(|it| it == GPG_TERMINAL)
        {
            command.env(GPG_TERMINAL, terminal);
        }
        if let Some(script) = &self.script {
            let from_file =
                || quote([".".into(), channel.with_extension("command").to_string_lossy()]);
            let mut text = script.for_file().map_or_else(|| script.text.clone(), |_| from_file());
            // Opening it waits for the client, which waits for the command to start.
            if let Some(pipe) = &script.stdin {
                text.insert_str(0, &format!("exec <{}; ", quote([pipe.to_string_lossy()])));
            }
            // Some systems' bash reads ~/.bashrc even so, if it finds ssh's variables.
            command.args(["--norc", "-c", "--", &text]);
            command.envs(script.secrets.iter().cloned());
        }
        // The shell keeps this spelling of the directory, symbolic links and all.
        command.env("PWD", directory);
        command.current_dir(directory);
        let has_pipes = self.script.as_ref().is_some_and(|script| script.has_pipes);
        let pipes = has_pipes.then(|| output_pipes::paths(channel));
        let name = if self.script.is_some() { "bash".into() } else { self.program.clone().into() };
        NewProcess { command, name, umask: self.umask, limits: self.limits.clone(), pipes }
    }
}

impl LaunchSpec {
    pub fn save(&self) -> saved::LaunchSpec<'_> {
        saved::LaunchSpec {
            shell: self.shell,
            directory: Bytes::of_path(&self.directory),
            size: self.size,
            program: Bytes::of_path(&self.program),
            words: self.words[..].into(),
            script: self.script.as_ref().map(|script| {
                (script.text.as_str().into(), script.has_pipes, script.secrets.clone())
            }),
            skips_rc: self.skips_rc,
            client: self.client,
            environment: Cow::Borrowed(&self.environment),
            added: self.added[..].into(),
            umask: self.umask,
            agent: Bytes::of_optional_path(self.agent.as_deref()),
            confinement: self.confinement.as_ref().map(|it| saved::Confinement {
                sandbox: Cow::Borrowed(&it.sandbox),
                temporary: Bytes::of_path(&it.temporary),
                owns_temporary: it.owns_temporary,
            }),
            niceness: self.limits.niceness,
            resource_limits: Cow::Borrowed(&self.limits.resources),
        }
    }

    pub fn restore(saved: saved::LaunchSpec) -> Self {
        Self {
            shell: saved.shell,
            directory: saved.directory.into_path(),
            size: saved.size,
            program: saved.program.into_path(),
            words: saved.words.into(),
            script: saved.script.map(|(text, has_pipes, secrets)| Script {
                text: text.into(),
                has_pipes,
                // It has started, and is never started with its call again.
                stdin: None,
                secrets,
            }),
            skips_rc: saved.skips_rc,
            client: saved.client,
            environment: saved.environment.into_owned(),
            added: saved.added.into(),
            umask: saved.umask,
            limits: ProcessLimits::new(saved.niceness, saved.resource_limits.into_owned()),
            agent: saved.agent.into_optional_path(),
            confinement: saved.confinement.map(|it| Confinement {
                sandbox: it.sandbox.into_owned(),
                temporary: it.temporary.into_path(),
                owns_temporary: it.owns_temporary,
            }),
        }
    }
}
