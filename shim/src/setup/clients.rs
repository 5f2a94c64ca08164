//! Where each client keeps its MCP servers, and what cleat's entry there holds.
//!
//! No entry approves a tool. cleat enforces only Claude Code's rules, which its plugin applies.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::{Change, Settings, folder_from, plugin};
use crate::client::installed;
use crate::environment::user_folders;

/// The name of cleat's entry, and of the program that it runs.
const NAME: &str = "cleat";
const SERVER: &str = "cleat-mcp";
/// A minute more than the longest wait that a tool allows.
const CALL_SECONDS: u64 = 3660;
/// Programs that fetch a package and run it.
const PACKAGE_RUNNERS: [&str; 4] = ["uvx", "npx", "bunx", "pipx"];
/// Codex passes a server only a few variables, unless it is told of more.
const CODEX_VARIABLES: [&str; 9] = [
    "CLEAT_HOME",
    "CLEAT_INSIDE",
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "SSH_AUTH_SOCK",
    "TMUX",
    "WAYLAND_DISPLAY",
    "XDG_CONFIG_HOME",
    "XDG_RUNTIME_DIR",
];

/// A program that runs an agent.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum AgentClient {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Cursor,
    Vscode,
}

/// An entry in a client's settings that runs cleat.
pub struct Registration {
    /// Where the entry is, for a message.
    pub place: String,
    /// The program that it runs.
    pub program: PathBuf,
}

/// The program and the arguments of a server's `entry`.
pub fn words(entry: &Value) -> Vec<&str> {
    let parts = [&entry["command"], &entry["args"]].into_iter();
    let flat = parts.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    flat.filter_map(Value::as_str).collect()
}

/// The arguments that `entry` gives to `cleat-mcp`, if it runs that on this machine.
pub fn server_arguments(entry: &Value) -> Option<Vec<&str>> {
    let mut words = words(entry);
    // A package's name can have a version after it.
    let is = |word: &str, name| {
        word.rsplit('/').next().and_then(|it| it.split('@').next()) == Some(name)
    };
    let at = words.iter().rposition(|word| is(word, SERVER))?;
    let is_local = at == 0 || PACKAGE_RUNNERS.iter().any(|runner| is(words[0], runner));
    is_local.then(|| words.split_off(at + 1))
}

/// The entries in the table of `servers` that run cleat.
pub fn registrations_in(settings: &Settings, servers: &[&str]) -> Vec<Registration> {
    let table = settings.get(servers);
    let entries = table.as_object().into_iter().flatten();
    let registration = |(name, entry): (&String, &Value)| {
        server_arguments(entry)?;
        let place = format!("`{name}` in {}", settings.path().display());
        Some(Registration { place, program: words(entry).first()?.into() })
    };
    entries.filter_map(registration).collect()
}

impl AgentClient {
    pub const ALL: [Self; 6] =
        [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode, Self::Cursor, Self::Vscode];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
            Self::Cursor => "cursor",
            Self::Vscode => "vscode",
        }
    }

    /// Whether this user has it, by its folder or its program.
    pub fn is_found(self) -> bool {
        let program = if self == Self::Vscode { "code" } else { self.name() };
        self.folder().is_ok_and(|folder| folder.is_dir()) || installed(program).is_absolute()
    }

    pub(super) fn folder(self) -> anyhow::Result<PathBuf> {
        Ok(match self {
            Self::Claude => folder_from("CLAUDE_CONFIG_DIR", ".claude")?,
            Self::Codex => folder_from("CODEX_HOME", ".codex")?,
            Self::Gemini => folder_from("GEMINI_CLI_HOME", "")?.join(".gemini"),
            Self::Opencode => folder_from("XDG_CONFIG_HOME", ".config")?.join("opencode"),
            Self::Cursor => user_folders()?.home_dir().join(".cursor"),
            Self::Vscode => user_folders()?.config_dir().join("Code/User"),
        })
    }

    /// The files that can list its servers, and the table that does.
    fn servers(self) -> anyhow::Result<(Vec<Settings>, &'static str)> {
        let (names, table): (&[&str], _) = match self {
            Self::Claude => return Ok((vec![plugin::state_file()?], "mcpServers")),
            Self::Codex => (&["config.toml"], "mcp_servers"),
            Self::Gemini => (&["settings.json"], "mcpServers"),
            Self::Opencode => (&["opencode.jsonc", "opencode.json"], "mcp"),
            Self::Cursor => (&["mcp.json"], "mcpServers"),
            Self::Vscode => (&["mcp.json"], "servers"),
        };
        let folder = self.folder()?;
        let files = names.iter().map(|name| Settings::read(&folder.join(name)));
        Ok((files.collect::<anyhow::Result<_>>()?, table))
    }

    /// What a new entry has besides its command. An entry's own values for these stay.
    fn defaults(self) -> Value {
        match self {
            Self::Codex => json!({"env_vars": CODEX_VARIABLES, "tool_timeout_sec": CALL_SECONDS}),
            Self::Gemini => json!({"timeout": CALL_SECONDS * 1000}),
            Self::Opencode => json!({"type": "local"}),
            // Cursor need not start a server in the project.
            Self::Cursor => json!({"args": ["--project", "${workspaceFolder}"]}),
            Self::Vscode => json!({"type": "stdio"}),
            Self::Claude => json!({}),
        }
    }

    /// The changes that make this client run cleat from the folder `programs`.
    pub fn register(self, programs: &Path) -> anyhow::Result<Vec<Change>> {
        let server = programs.join(SERVER);
        let server = server.to_str().with_context(|| format!("{server:?} is not UTF-8"))?;
        if self == Self::Claude {
            // With the plugin beside such an entry, every tool would come twice.
            let plugin = plugin::register(programs, server)?;
            return Ok(plugin.into_iter().chain(self.remove_entries()?).collect());
        }
        let (mut files, table) = self.servers()?;
        let (at, name) = existing_entry(&files, table).unwrap_or_else(|| {
            (files.iter().position(|file| file.path().exists()).unwrap_or(0), NAME.into())
        });
        let mut file = files.swap_remove(at);
        let entry = file.get(&[table, &name]);
        let arguments = match server_arguments(&entry) {
            Some(arguments) => arguments,
            None if entry.is_null() => Vec::new(),
            None => bail!(
                "{} has another server called {NAME}, {entry}; rename or remove that first",
                file.path().display()
            ),
        };
        if self == Self::Opencode {
            file.set(&[table, &name, "command"], [&[server], &arguments[..]].concat())?;
        } else {
            file.set(&[table, &name, "command"], server)?;
            if !entry["args"].is_null() {
                file.set(&[table, &name, "args"], arguments)?;
            }
        }
        for (key, value) in self.defaults().as_object().into_iter().flatten() {
            file.set_default(&[table, &name, key], value.clone())?;
        }
        Ok(file.into_change().into_iter().collect())
    }

    /// The changes that undo [`AgentClient::register`].
    pub fn unregister(self) -> anyhow::Result<Vec<Change>> {
        let plugin = if self == Self::Claude { plugin::unregister()? } else { Vec::new() };
        Ok(plugin.into_iter().chain(self.remove_entries()?).collect())
    }

    /// Removes every entry that runs cleat on this machine, whatever its name.
    fn remove_entries(self) -> anyhow::Result<Vec<Change>> {
        let (files, table) = self.servers()?;
        let remove = |mut file: Settings| {
            for name in own_entries(&file, table) {
                file.remove(&[table, &name]);
            }
            file.into_change()
        };
        Ok(files.into_iter().filter_map(remove).collect())
    }

    /// Every entry that makes this client run cleat in `project`. There should be one.
    pub fn registrations(self, project: &Path) -> anyhow::Result<Vec<Registration>> {
        let (files, table) = self.servers()?;
        let mut found: Vec<_> =
            files.iter().flat_map(|it| registrations_in(it, &[table])).collect();
        if self == Self::Claude {
            found.extend(plugin::registrations(project)?);
        }
        Ok(found)
    }
}

/// The names of the entries in `table` that run cleat on this machine.
fn own_entries(file: &Settings, table: &str) -> Vec<String> {
    let servers = file.get(&[table]);
    let entries = servers.as_object().into_iter().flatten();
    let own = entries.filter(|(_, entry)| server_arguments(entry).is_some());
    own.map(|(name, _)| name.clone()).collect()
}

/// Which of the `files` has an entry for cleat already, and under what name.
fn existing_entry(files: &[Settings], table: &str) -> Option<(usize, String)> {
    let names = files.iter().map(|file| own_entries(file, table)).enumerate();
    let entries = names.flat_map(|(at, names)| names.into_iter().map(move |name| (at, name)));
    entries.min_by_key(|(_, name)| name != NAME)
}
