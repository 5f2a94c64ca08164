//! Reads Claude Code's settings from its files and its command line. A hook is told none of them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::command_line::CommandLine;
use super::rule::Rule;
use crate::client::project_around;
use crate::environment;
use crate::text_file::parse_json;

const MANAGED_FOLDER: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// Where settings come from. The names are those of `--setting-sources`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    User,
    Project,
    Local,
    CommandLine,
    Managed,
}

/// The settings that bear on commands, from all sources together.
#[derive(Default)]
pub struct Settings {
    pub deny: Vec<Rule>,
    pub ask: Vec<Rule>,
    /// Only those that Claude Code itself would trust.
    pub allow: Vec<Rule>,
    /// Whether any source turns Claude Code's sandbox on.
    pub wants_sandbox: bool,
    /// Whether Claude Code may limit its own shell tool in a way that cleat cannot copy: by a hook,
    /// by `--tools`, or by a command line that could not be read.
    has_other_limits: bool,
    /// Why a source could not be read.
    pub fault: Option<String>,
}

/// The part of a settings file that is read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    #[serde(deserialize_with = "or_default")]
    permissions: Permissions,
    sandbox: Value,
    hooks: Value,
    allow_managed_permission_rules_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    #[serde(deserialize_with = "or_default")]
    deny: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    ask: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    allow: Vec<String>,
}

/// Reads `null` as nothing.
fn or_default<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

impl Settings {
    /// The settings of the Claude Code with this process id, which was started in `folder`.
    pub fn load(folder: &Path, claude: Option<u32>) -> Self {
        let line = claude.and_then(CommandLine::of);
        let mut settings = Self { has_other_limits: line.is_none(), ..Self::default() };
        let line = line.unwrap_or_default();
        let mut files = Vec::new();
        for (source, path) in paths(folder, &line) {
            match read::<File>(&path) {
                Ok(file) => files.push((source, path, file)),
                Err(error) => settings.fault = Some(format!("{}: {error:#}", path.display())),
            }
        }
        for text in line.values(&["--settings"]).filter(|value| is_json(value)) {
            match serde_json::from_str(text) {
                Ok(file) => files.push((Source::CommandLine, folder.into(), file)),
                Err(error) => settings.fault = Some(format!("--settings: {error}")),
            }
        }
        let allow = line.list(&["--allowedTools", "--allowed-tools"]);
        let deny = line.list(&["--disallowedTools", "--disallowed-tools"]);
        let permissions = Permissions { deny, ask: Vec::new(), allow };
        files.push((Source::CommandLine, folder.into(), File { permissions, ..File::default() }));

        let is_managed_only =
            files.iter().any(|(.., file)| file.allow_managed_permission_rules_only);
        for (source, path, file) in files {
            let is_trusted = !file.permissions.allow.is_empty()
                && (source == Source::Managed || !is_managed_only)
                && line.loads(source)
                && is_trusted(source, &path, folder);
            let root = path.parent().filter(|_| source == Source::User).unwrap_or(folder);
            settings.add(&file, is_trusted, |rule| Rule::parse(rule, folder, root));
        }
        let tools = line.list(&["--tools"]);
        settings.has_other_limits |=
            line.has("--tools") && !tools.iter().any(|tool| tool == "Bash" || tool == "default");
        settings
    }

    fn add(&mut self, file: &File, is_trusted: bool, parse: impl Fn(&str) -> Option<Rule>) {
        let rules = |texts: &[String]| texts.iter().filter_map(|it| parse(it)).collect::<Vec<_>>();
        self.deny.extend(rules(&file.permissions.deny));
        self.ask.extend(rules(&file.permissions.ask));
        let allow = rules(&file.permissions.allow).into_iter();
        self.allow.extend(allow.filter(|rule| is_trusted && !rule.is_for_files()));
        self.wants_sandbox |= file.sandbox["enabled"] == true;
        // The person's own hook for the shell tool is not run for cleat's.
        let mut hooks = file.hooks["PreToolUse"].as_array().into_iter().flatten();
        self.has_other_limits |=
            hooks.any(|hook| hook["matcher"].as_str().is_some_and(|it| it.contains("Bash")));
    }

    /// The deny and ask rules.
    pub fn limits(&self) -> impl Iterator<Item = &Rule> {
        self.deny.iter().chain(&self.ask)
    }

    /// Whether any command can be allowed.
    pub fn can_allow(&self) -> bool {
        !self.allow.is_empty() && !self.has_other_limits && self.fault.is_none()
    }
}

/// The files that may hold settings.
fn paths(folder: &Path, line: &CommandLine) -> Vec<(Source, PathBuf)> {
    let mut paths = vec![
        (Source::User, config_folder().unwrap_or(home().join(".claude")).join("settings.json")),
        (Source::Project, folder.join(".claude/settings.json")),
        (Source::Local, folder.join(".claude/settings.local.json")),
        (Source::Local, project_around(folder).join(".claude/settings.local.json")),
        (Source::Managed, Path::new(MANAGED_FOLDER).join("managed-settings.json")),
    ];
    paths.dedup();
    let more = fs::read_dir(Path::new(MANAGED_FOLDER).join("managed-settings.d"));
    let more = more.into_iter().flatten().flatten().map(|entry| entry.path());
    let more = more.filter(|path| path.extension().is_some_and(|it| it == "json"));
    paths.extend(more.map(|path| (Source::Managed, path)));
    let named = line.values(&["--settings"]).filter(|value| !is_json(value));
    paths.extend(named.map(|path| (Source::CommandLine, folder.join(path))));
    paths
}

fn home() -> PathBuf {
    env::home_dir().unwrap_or_default()
}

fn config_folder() -> Option<PathBuf> {
    environment::variable("CLAUDE_CONFIG_DIR").map(PathBuf::from)
}

fn is_json(value: &str) -> bool {
    value.trim_start().starts_with('{')
}

/// Reads a JSON file. One that is missing or empty gives the default.
fn read<T: DeserializeOwned + Default>(path: &Path) -> anyhow::Result<T> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match fs::metadata(path) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(T::default()),
        // Reading a pipe could outlast the hook's time.
        found => ensure!(found?.is_file(), "it is not a file"),
    }
    Ok(parse_json(&fs::read_to_string(path)?).context("it is not valid")?.unwrap_or_default())
}

/// Whether Claude Code takes allow rules from this file. A repository that was only cloned must not
/// grant itself anything.
fn is_trusted(source: Source, path: &Path, folder: &Path) -> bool {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct State {
        projects: std::collections::HashMap<PathBuf, Project>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Project {
        has_trust_dialog_accepted: bool,
    }
    if !matches!(source, Source::Project | Source::Local) {
        return true;
    }
    let state = read::<State>(&config_folder().unwrap_or(home()).join(".claude.json"));
    let projects = state.unwrap_or_default().projects;
    let is_accepted = |folder| projects.get(folder).is_some_and(|it| it.has_trust_dialog_accepted);
    is_accepted(folder)
        || is_accepted(project_around(folder))
        || source == Source::Local && is_untracked(path)
}

fn is_untracked(path: &Path) -> bool {
    let Some(folder) = path.parent().filter(|_| path.canonicalize().is_ok_and(|it| it == path))
    else {
        return false;
    };
    if !project_around(folder).join(".git").exists() {
        return true;
    }
    // The setting keeps a repository's config from running a program.
    let listing = Command::new("git")
        .args(["-c", "core.fsmonitor=false", "ls-files", "--", ":(icase)settings.local.json"])
        .current_dir(folder)
        .stderr(Stdio::null())
        .output();
    listing.is_ok_and(|listing| listing.status.success() && listing.stdout.is_empty())
}

impl CommandLine {
    /// Whether `--setting-sources` lets Claude Code read this source.
    fn loads(&self, source: Source) -> bool {
        let name = match source {
            Source::User => "user",
            Source::Project => "project",
            Source::Local => "local",
            Source::CommandLine | Source::Managed => return true,
        };
        !self.has("--setting-sources")
            || self.list(&["--setting-sources"]).iter().any(|it| it == name)
    }
}
