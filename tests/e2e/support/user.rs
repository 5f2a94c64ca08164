//! A scratch user for each test, so that no two tests share a daemon or any file.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{Agent, eventually, eventually_ok, is_alive, is_root, run_program, signal, skip};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shell {
    Bash,
    /// The bash 3.2 that `CLEAT_BASH3` names, or else bash, made to take the path for that one.
    Bash3,
    Zsh,
    Fish,
    /// The fish that `CLEAT_FISH4` names.
    Fish4,
}

pub const POSIX: &[Shell] = &[Shell::Bash, Shell::Bash3, Shell::Zsh];
pub const FISH: &[Shell] = &[Shell::Fish, Shell::Fish4];
pub const ALL: &[Shell] = &[Shell::Bash, Shell::Bash3, Shell::Zsh, Shell::Fish, Shell::Fish4];
pub const ALL_BUT_BASH3: &[Shell] = &[Shell::Bash, Shell::Zsh, Shell::Fish, Shell::Fish4];

const SYSTEM_PATH: &str = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin";

/// The uid and gid of the unix user `nobody`.
pub const NOBODY: u32 = 65534;

/// The folder with this build's programs.
pub fn built_programs() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_cleatctl")).parent().unwrap()
}

/// The folder with the last release's programs.
pub fn released_programs() -> PathBuf {
    let folder = std::env::var_os("CLEAT_RELEASED");
    let folder = folder.expect("CLEAT_RELEASED should be what scripts/build-released prints");
    fs::canonicalize(folder).expect("CLEAT_RELEASED should be a folder")
}

impl Shell {
    fn program(self) -> Option<PathBuf> {
        let name = match self {
            Self::Bash3 if let Some(real) = std::env::var_os("CLEAT_BASH3") => {
                return Some(real.into());
            }
            Self::Bash | Self::Bash3 => "bash",
            Self::Zsh => "zsh",
            Self::Fish => "fish",
            Self::Fish4 => return std::env::var_os("CLEAT_FISH4").map(PathBuf::from),
        };
        std::env::split_paths(SYSTEM_PATH)
            .map(|folder| folder.join(name))
            .find(|path| path.exists())
    }
}

/// Runs `test` as a new user of each shell. One that is not installed is a [`skip`]. With
/// `CLEAT_BASH3` set, it is run with that shell alone.
pub fn each(shells: &[Shell], test: impl Fn(User)) {
    let only_real_bash3 = std::env::var_os("CLEAT_BASH3").is_some();
    for &shell in shells.iter().filter(|&&shell| !only_real_bash3 || shell == Shell::Bash3) {
        // A failing test's output then ends with the shell that failed.
        println!("with {shell:?}");
        if shell.program().is_some() {
            test(User::of(shell));
        } else {
            skip(format_args!("{shell:?} is not installed"));
        }
    }
}

/// A home, a project and a state folder. Dropping it stops the daemon.
pub struct User {
    pub shell: Shell,
    pub home: PathBuf,
    pub project: PathBuf,
    pub state: PathBuf,
    /// The folder with the user's copy of cleat.
    pub programs: PathBuf,
    pub environment: BTreeMap<String, String>,
    /// The unix user, if it is not the one who runs the tests.
    uid: Option<u32>,
    _scratch: TempDir,
}

impl User {
    /// A user of bash.
    pub fn new() -> Self {
        Self::of(Shell::Bash)
    }

    /// A user of bash without privileges. If root runs the tests, that is another unix user.
    pub fn ordinary() -> Self {
        let mut user = Self::new();
        if is_root() {
            user.use_own_programs();
            run_program(Command::new("chown").args(["-R", &NOBODY.to_string()]).arg(user.root()));
            user.uid = Some(NOBODY);
        }
        user
    }

    /// Gives the user copies of cleat's programs, and returns their folder.
    pub fn use_own_programs(&mut self) -> PathBuf {
        let folder = self.root().join("bin");
        fs::create_dir(&folder).unwrap();
        // Another process makes the copies, for the reason that `write_script` gives.
        let programs = [
            env!("CARGO_BIN_EXE_cleatd"),
            env!("CARGO_BIN_EXE_cleatctl"),
            env!("CARGO_BIN_EXE_cleat-mcp"),
        ];
        run_program(Command::new("cp").args(programs).arg(&folder));
        self.use_programs(&folder);
        folder
    }

    /// From now on, the user starts cleat's programs from `folder`.
    pub fn use_programs(&mut self, folder: &Path) {
        self.programs = folder.into();
        self.environment.insert("PATH".into(), format!("{}:{SYSTEM_PATH}", folder.display()));
    }

    /// The folder that holds everything of this user's.
    pub fn root(&self) -> &Path {
        self.home.parent().unwrap()
    }

    fn of(shell: Shell) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let [home, project, state] = ["home", "project", "state"].map(|name| root.join(name));
        fs::create_dir(&project).unwrap();
        for folder in [".local/share", ".cache"] {
            // Without these, fish parses every man page in the background.
            fs::create_dir_all(home.join(folder).join("fish/generated_completions")).unwrap();
        }
        let text = |path: &Path| path.to_str().unwrap().to_owned();
        let programs = built_programs().to_owned();
        let mut environment = BTreeMap::from([
            ("HOME".into(), text(&home)),
            ("CLEAT_HOME".into(), text(&state)),
            ("SHELL".into(), text(&shell.program().unwrap())),
            ("PATH".into(), format!("{}:{SYSTEM_PATH}", text(&programs))),
        ]);
        // This runs all the tests with macOS's way of finding out who waits for input.
        environment.extend(std::env::vars().filter(|(name, _)| name == "CLEAT_WAKE_READERS"));
        if shell == Shell::Bash3 {
            environment.insert("CLEAT_BASH_3".into(), "1".into());
        }
        let user = Self {
            shell,
            home,
            project,
            state,
            programs,
            environment,
            uid: None,
            _scratch: scratch,
        };
        // On macOS bash is a login shell.
        fs::write(user.home.join(".bash_profile"), ". ~/.bashrc").unwrap();
        user.rc("");
        user
    }

    pub fn is_fish(&self) -> bool {
        FISH.contains(&self.shell)
    }

    /// Writes the shell's start-up file.
    pub fn rc(&self, text: &str) {
        let path = self.home.join(match self.shell {
            Shell::Bash | Shell::Bash3 => ".bashrc",
            Shell::Zsh => ".zshrc",
            Shell::Fish | Shell::Fish4 => ".config/fish/config.fish",
        });
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    /// Writes cleat's config.toml.
    pub fn config(&self, text: &str) {
        use std::os::unix::fs::DirBuilderExt;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.state).unwrap();
        fs::write(self.state.join("config.toml"), text).unwrap();
    }

    /// Writes a file in the project.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.project.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// The text of a file. A relative path starts from the project.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project.join(path);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("{}: {error}", path.display()),
        }
    }

    /// Whether the project has a file of this name.
    pub fn has(&self, name: &str) -> bool {
        self.project.join(name).exists()
    }

    /// A program, to be run as this user in the project.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment).current_dir(&self.project).stdin(Stdio::null());
        if let Some(uid) = self.uid {
            command.uid(uid).gid(uid);
        }
        command
    }

    pub fn agent(&self) -> Agent {
        Agent::start(&mut self.command("cleat-mcp"))
    }

    pub fn ctl(&self, arguments: &[&str]) -> Output {
        self.command("cleatctl").args(arguments).output().unwrap()
    }

    /// What a `cleatctl` command that must succeed prints.
    #[track_caller]
    pub fn ctl_text(&self, arguments: &[&str]) -> String {
        run_program(self.command("cleatctl").args(arguments))
    }

    /// What a `cleatctl` command that must fail with status 1 prints on stderr.
    #[track_caller]
    pub fn ctl_error(&self, arguments: &[&str]) -> String {
        let output = self.ctl(arguments);
        assert_eq!(output.status.code(), Some(1), "{arguments:?}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    #[track_caller]
    pub fn ctl_json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ctl_text(&[arguments, &["--json"]].concat())).unwrap()
    }

    #[track_caller]
    pub fn daemon_pid(&self) -> i32 {
        self.ctl_json(&["status"])["pid"].as_i64().unwrap() as i32
    }

    /// A figure in KiB from the daemon's `/proc/PID/status`, such as `VmHWM`.
    #[cfg(target_os = "linux")]
    #[track_caller]
    pub fn daemon_memory_kib(&self, name: &str) -> u64 {
        let status = self.read(format!("/proc/{}/status", self.daemon_pid()));
        let line = status.lines().find(|line| line.starts_with(name)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    #[track_caller]
    pub fn keeper_pid(&self) -> i32 {
        let daemon = self.daemon_pid().to_string();
        run_program(Command::new("ps").args(["-o", "ppid=", "-p", &daemon])).trim().parse().unwrap()
    }

    #[track_caller]
    pub fn socket(&self) -> PathBuf {
        self.ctl_json(&["status"])["socket"].as_str().unwrap().into()
    }

    /// Kills the daemon, and returns once it has gone.
    pub fn crash(&self) {
        let daemon = self.daemon_pid();
        signal(daemon, Signal::KILL);
        eventually("the daemon ends", || !is_alive(daemon));
    }

    /// Ends the daemon and its keeper with no chance to tidy up, as a power cut does.
    pub fn cut_power(&self) {
        let both = [self.keeper_pid(), self.daemon_pid()];
        // Both are stopped first, or the one that lived longer would replace the other.
        for kind in [Signal::STOP, Signal::KILL] {
            both.into_iter().for_each(|pid| signal(pid, kind));
        }
        eventually("both end", || !both.into_iter().any(is_alive));
    }

    /// The folder with a session's history, once there is one.
    pub fn history_of(&self, session: &str) -> Option<PathBuf> {
        let host = fs::read_dir(self.state.join("history")).ok()?.next()?.ok()?.path();
        let mut folders = fs::read_dir(host).ok()?.flatten();
        folders
            .find(|folder| folder.file_name().to_string_lossy().starts_with(&format!("{session}-")))
            .map(|folder| folder.path())
    }

    /// Gives `command` a Claude Code hook's input, and returns its answer or null.
    #[track_caller]
    pub fn hook(&self, command: &mut Command, event: &str, prompt: &str) -> Value {
        let input =
            serde_json::json!({"hook_event_name": event, "cwd": self.project, "prompt": prompt});
        self.hook_event(command, &input)
    }

    /// The same for any `input`.
    #[track_caller]
    pub fn hook_event(&self, command: &mut Command, input: &Value) -> Value {
        let mut hook =
            command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // The write may fail, since a hook that has nothing to do exits without reading.
        let _ = std::io::Write::write_all(
            &mut hook.stdin.take().unwrap(),
            input.to_string().as_bytes(),
        );
        let output = hook.wait_with_output().unwrap();
        assert!(output.status.success(), "{input}: {output:?}");
        if output.stdout.is_empty() {
            Value::Null
        } else {
            serde_json::from_slice(&output.stdout).unwrap()
        }
    }

    /// Waits for the first session's state, without using up anything that an agent would read.
    #[track_caller]
    pub fn await_state(&self, state: &str) {
        eventually_ok(|| match self.ctl_json(&["list"])["sessions"][0].take() {
            session if session["state"] == state => Ok(()),
            session => Err(format!("the state {state} in {session}")),
        });
    }

    /// Whether any file in the state folder holds `text`.
    #[track_caller]
    pub fn state_holds(&self, text: &str) -> bool {
        assert!(self.state.is_dir(), "there is no state folder to search");
        let mut search = Command::new("find");
        search.arg(&self.state).args(["-type", "f", "-exec", "grep", "-lF", text, "{}", "+"]);
        !search.output().unwrap().stdout.is_empty()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        // A panic here, in a test that is failing, would abort all the other tests.
        let _ = self.command("cleatctl").args(["daemon", "stop", "--force"]).output();
    }
}
