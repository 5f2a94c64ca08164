//! The settings for telling the person what happens. They share the file with
//! [`Config`](super::Config), which is released and so cannot gain fields.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ConfigError, Span};

/// When and how the person is told of a command that needs them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Notifications {
    /// The program and arguments that tell them. A title and a message are appended.
    pub notify_command: Vec<String>,
    /// How long a command must have run for its end to be worth telling.
    pub notify_after: Span,
}

impl Default for Notifications {
    fn default() -> Self {
        Self { notify_command: Vec::new(), notify_after: Span(Some(Duration::from_secs(30))) }
    }
}

impl Notifications {
    /// Its keys at the top of the file.
    pub(super) const KEYS: [&str; 2] = ["notify_command", "notify_after"];

    /// Reads these settings from the file, whatever is wrong with the values of others.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&super::read(path)?, path)
    }

    pub(super) fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        toml::from_str(text).map_err(|error| super::invalid_here(text, path, &error))
    }

    /// The settings, as a file would give them.
    pub fn to_toml(&self) -> Result<String, impl std::error::Error + use<>> {
        toml::to_string(self)
    }
}
