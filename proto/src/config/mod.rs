//! `config.toml`. It is read again for each new session, so an edit needs no restart and a
//! mistake costs no running session.

mod known;
mod notifications;
mod prompt_box;
mod protection;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

pub use self::known::KnownSettings;
pub use self::notifications::Notifications;
pub use self::prompt_box::{Look, Mode, PromptBox, UpTo};
pub use self::protection::{Protection, SandboxMode, SandboxSettings};
use crate::{DetachKey, Invalid, MaxChars, Timeout};

/// What a person is told in place of a Rust type's name.
const COUNT: &str = "whole number from 1 up";

/// The settings. `docs/configuration.md` describes them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The shell for new sessions.
    pub shell: Option<PathBuf>,
    /// How many sessions may be open.
    pub max_sessions: NonZeroUsize,
    /// How long a shell lasts without a job, a client or any activity.
    pub idle_timeout: Span,
    /// Whether commands and their output are written to disk.
    pub store_history: bool,
    /// How much output is stored for one command.
    pub max_command_output_mib: NonZeroU32,
    /// How much history is stored in all.
    pub max_history_mib: NonZeroU32,
    /// How long it is stored.
    pub max_history_age: Span,
    /// How long `run_command` and `wait_for` wait, unless the call says.
    pub command_timeout: Seconds,
    /// The same for `send_keys` and `read_output`.
    pub input_timeout: Seconds,
    /// How much output a result holds, unless the call says.
    pub max_chars: MaxChars,
    /// More programs that may lead to a nested shell.
    pub launchers: Vec<String>,
    /// The program and arguments that open a window. The attach command's words are appended.
    pub open_command: Vec<String>,
    /// The key that ends `cleatctl attach`.
    pub detach_key: DetachKey,
    /// What goes into the daemon's log.
    pub log_level: LogLevel,
    /// Commands from Claude Code's prompt box.
    pub prompt_box: PromptBox,
}

/// A time such as `"90m"` or `"7d"`, or `"never"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Option<Duration>);

impl TryFrom<String> for Span {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match humantime::parse_duration(&text) {
            Ok(time) if !time.is_zero() => Ok(Self(Some(time))),
            _ if text == "never" => Ok(Self(None)),
            _ => Err(r#"must be a time such as "90m", "24h" or "7d", or "never""#),
        }
    }
}

impl From<Span> for String {
    fn from(Span(time): Span) -> Self {
        time.map_or("never".into(), |time| humantime::format_duration(time).to_string())
    }
}

/// A timeout, written as a number of seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Seconds(pub Timeout);

impl TryFrom<f64> for Seconds {
    type Error = Invalid;

    fn try_from(seconds: f64) -> Result<Self, Invalid> {
        Timeout::from_seconds(seconds).map(Self)
    }
}

impl From<Seconds> for f64 {
    fn from(Seconds(timeout): Seconds) -> Self {
        timeout.duration().as_secs_f64()
    }
}

/// The least severe kind of message that is logged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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
            idle_timeout: Span(Some(Duration::from_hours(24))),
            store_history: true,
            max_history_mib: const { NonZeroU32::new(1024).unwrap() },
            max_history_age: Span(Some(Duration::from_hours(7 * 24))),
            command_timeout: Seconds(Timeout::seconds(30)),
            input_timeout: Seconds(Timeout::seconds(2)),
            max_chars: MaxChars::default(),
            launchers: Vec::new(),
            detach_key: DetachKey::default(),
            open_command: Vec::new(),
            log_level: LogLevel::Info,
            prompt_box: PromptBox::default(),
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

/// The keys at the top of the file that belong to [`Protection`] and [`Notifications`].
fn other_keys() -> impl Iterator<Item = &'static str> {
    Protection::KEYS.into_iter().chain(Notifications::KEYS)
}

/// The file's text without a byte order mark. A missing file is an empty one.
fn read(path: &Path) -> Result<String, ConfigError> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(ConfigError::Unreadable(path.into(), error)),
    }
}

impl Config {
    /// Reads the file. If there is none, the defaults apply.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&read(path)?, path)
    }

    /// The settings, as a file would give them.
    pub fn to_toml(&self) -> Result<String, impl std::error::Error + use<>> {
        toml::to_string(self)
    }

    /// Reads the `text` of the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        Protection::parse(text, path)?;
        Notifications::parse(text, path)?;
        let own = toml::de::DeTable::parse(text).and_then(|mut table| {
            other_keys().for_each(|key| drop(table.get_mut().remove(key)));
            Self::deserialize(toml::de::Deserializer::from(table))
        });
        own.map_err(|error| invalid_here(text, path, &error))
    }
}

/// The error for a fault in the `text` of the file at `path`, at the place that `error` names.
fn invalid_here(text: &str, path: &Path, error: &toml::de::Error) -> ConfigError {
    invalid(text, path, error.span().map_or(0, |span| span.start), error)
}

/// The error for a fault at this `offset` in the `text` of the file at `path`.
fn invalid(text: &str, path: &Path, offset: usize, error: &toml::de::Error) -> ConfigError {
    let index = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    ConfigError::Invalid {
        path: path.into(),
        number: index + 1,
        line: text.lines().nth(index).unwrap_or_default().trim().into(),
        fault: explain(error.message()),
    }
}

/// The parser's `message`, with what it cannot know of the keys at the top of the file.
fn explain(message: &str) -> String {
    let unknown_key = message.strip_prefix(UNKNOWN_KEY).and_then(|rest| rest.split('`').next());
    match unknown_key {
        Some(key) if is_top_key(key) => {
            format!("`{key}` belongs at the top of the file, above the first `[table]` line")
        }
        // The message lists the keys of `Config`.
        Some(_) if message.contains("`max_sessions`") => {
            other_keys().fold(message.into(), |list, key| format!("{list}, `{key}`"))
        }
        _ => message.replace("nonzero usize", COUNT).replace("nonzero u32", COUNT),
    }
}

/// How the parser's message for a key that a table lacks starts.
const UNKNOWN_KEY: &str = "unknown field `";

fn is_top_key(key: &str) -> bool {
    let alone = toml::Table::from_iter([(key.into(), true.into())]).try_into::<Config>();
    other_keys().any(|other| other == key)
        || !alone.is_err_and(|error| error.message().starts_with(UNKNOWN_KEY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_names_the_file_and_the_line() {
        for (text, fault) in [
            ("#\r\nmax_sessions = 0", "from 1 up"),
            ("\nshel = 'zsh'", "unknown field `shel`"),
            ("\nmask_secret = true", "`mask_secrets`"),
            ("[sandbox]\nshell = 'zsh'", "`shell` belongs at the top"),
            ("[prompt_box]\nmask_secrets = true", "`mask_secrets` belongs at the top"),
            ("[sandbox]\nmod = 'off'", "expected one of `mode`"),
        ] {
            let message = Config::parse(text, Path::new("c.toml")).unwrap_err().to_string();
            assert!(message.starts_with("c.toml, line 2") && message.contains(fault), "{message}");
        }
    }
}
