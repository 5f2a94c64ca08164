//! `config.toml`. It is read again for each new session, so an edit needs no restart and a
//! mistake costs no running session.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;

use crate::DetachKey;

/// The settings. `docs/configuration.md` describes them.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The shell for new sessions.
    pub shell: Option<PathBuf>,
    /// How much output is stored for one command.
    pub max_command_output_mib: NonZeroU32,
    /// How many sessions may be open.
    pub max_sessions: NonZeroUsize,
    /// More programs that may lead to a nested shell.
    pub launchers: Vec<String>,
    /// The program and arguments that open a window. The attach command's words are appended.
    pub open_command: Vec<String>,
    /// The key that ends `cleatctl attach`.
    pub detach_key: DetachKey,
    /// What goes into the daemon's log.
    pub log_level: LogLevel,
}

/// The least severe kind of message that is logged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    /// Faults of the daemon.
    Error,
    /// Faults that it works around.
    Warn,
    /// Sessions and shells that start and end.
    Info,
    /// Connections that are dropped.
    Debug,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            shell: None,
            max_command_output_mib: const { NonZeroU32::new(64).unwrap() },
            max_sessions: const { NonZeroUsize::new(256).unwrap() },
            launchers: Vec::new(),
            detach_key: DetachKey::default(),
            open_command: Vec::new(),
            log_level: LogLevel::Info,
        }
    }
}

/// The file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// It cannot be read.
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    /// A line is wrong.
    #[error("{path}, line {number} (`{line}`): {fault}")]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The line's number.
        number: usize,
        /// Its text.
        line: String,
        /// What is wrong with it.
        fault: String,
    },
}

impl Config {
    /// Reads the file. If there is none, the defaults apply.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        match fs::read_to_string(path) {
            Ok(text) => Self::parse(text.trim_start_matches('\u{feff}'), path),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(ConfigError::Unreadable(path.into(), error)),
        }
    }

    fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let index = text.bytes().take(start).filter(|&byte| byte == b'\n').count();
            let line = text.lines().nth(index).unwrap_or_default().trim().into();
            ConfigError::Invalid {
                path: path.into(),
                number: index + 1,
                line,
                fault: error.message().into(),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_names_the_file_and_the_line() {
        for (text, fault) in
            [("#\r\nmax_sessions = 0", "nonzero"), ("\nshel = 'zsh'", "unknown field `shel`")]
        {
            let message = Config::parse(text, Path::new("c.toml")).unwrap_err().to_string();
            assert!(message.starts_with("c.toml, line 2") && message.contains(fault), "{message}");
        }
    }
}
