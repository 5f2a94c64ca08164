//! The settings for the sandbox and for secrets. They share the file with
//! [`Config`](super::Config), which is released and so cannot gain fields.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::ConfigError;

/// The settings that protect the person from the agent's commands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Protection {
    /// Whether text that looks like a secret is masked, besides the values that were given to
    /// cleat.
    pub mask_secrets: bool,
    /// What confines the sessions that `cleat-mcp` creates.
    pub sandbox: SandboxSettings,
    /// For each secret's name, the program and arguments that print its value.
    pub secrets: BTreeMap<String, Vec<String>>,
}

/// The `[sandbox]` table.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SandboxSettings {
    /// The mode, unless `cleat-mcp` is given one.
    pub mode: SandboxMode,
    /// Whether a confined session may connect and listen.
    pub network: bool,
    /// More paths that `workspace` may write under. Each is absolute, or starts with `~`.
    pub writable: Vec<PathBuf>,
}

/// How far a session is confined.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SandboxMode {
    /// Not at all.
    #[default]
    Off,
    /// It writes only to a temporary folder of its own.
    ReadOnly,
    /// It also writes in the project.
    Workspace,
    /// As the agent's own shell tool is.
    Client,
}

impl SandboxMode {
    const NAMES: [(Self, &str); 4] = [
        (Self::Off, "off"),
        (Self::ReadOnly, "read-only"),
        (Self::Workspace, "workspace"),
        (Self::Client, "client"),
    ];
}

impl fmt::Display for SandboxMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for SandboxMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::NAMES.into_iter().find(|(_, name)| *name == text);
        found.map(|(mode, _)| mode).ok_or("must be off, read-only, workspace or client")
    }
}

impl Protection {
    /// Its keys at the top of the file.
    pub(super) const KEYS: [&str; 3] = ["mask_secrets", "sandbox", "secrets"];

    /// Reads these settings from the file, whatever is wrong with the values of others.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let text = super::read(path)?;
        // A mistake elsewhere must not stop the sessions of someone who uses none of this.
        if Self::KEYS.iter().all(|key| !text.contains(key)) {
            return Ok(Self::default());
        }
        Self::parse(&text, path)
    }

    pub(super) fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        toml::from_str(text).map_err(|error| super::invalid_here(text, path, &error))
    }

    /// The settings, as a file would give them.
    pub fn to_toml(&self) -> Result<String, impl std::error::Error + use<>> {
        toml::to_string(self)
    }
}
