//! Reads as much of `config.toml` as this release can use.
//!
//! A later release may add keys and values, and an older client may still be running beside it.
//! One line that a client cannot use must not cost it the others. The daemon reads the file with
//! [`Config::load`] instead, and refuses new sessions, so a mistake does not go unnoticed.

use std::path::Path;

use toml::de::DeTable;
use toml::{Table, Value};

use super::{Config, ConfigError, invalid};

/// The settings that a client can use, and what kept it from the rest.
#[derive(Debug)]
#[non_exhaustive]
pub struct KnownSettings {
    /// The settings, with the default in place of each that was skipped.
    pub config: Config,
    /// The first fault in the file.
    pub fault: Option<ConfigError>,
    /// `None` if the file cannot be read or is not TOML.
    skipped: Option<Vec<Skipped>>,
}

#[derive(Debug)]
struct Skipped {
    /// With its table, if it is in one: `prompt_box.mode`.
    key: String,
    /// What is wrong with its value. There is nothing if this release lacks the key.
    bad_value: Option<ConfigError>,
}

impl KnownSettings {
    /// Reads the file. If there is none, the defaults apply.
    pub fn load(path: &Path) -> Self {
        match super::read(path) {
            Ok(text) => Self::parse(&text, path),
            Err(fault) => Self { config: Config::default(), fault: Some(fault), skipped: None },
        }
    }

    /// Reads the `text` of the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Self {
        let fault = match Config::parse(text, path) {
            Ok(config) => return Self { config, fault: None, skipped: Some(Vec::new()) },
            Err(fault) => Some(fault),
        };
        let Ok(mut table) = text.parse::<Table>() else {
            return Self { config: Config::default(), fault, skipped: None };
        };
        let mut skipped = Vec::new();
        let mut is_usable = |key: String, alone: Value| {
            let Err(error) = alone.try_into::<Config>() else { return true };
            let is_known = !error.message().starts_with(super::UNKNOWN_KEY);
            let bad_value = is_known.then(|| invalid(text, path, position(text, &key), &error));
            skipped.push(Skipped { key, bad_value });
            false
        };
        table.retain(|key, value| match value {
            _ if super::other_keys().any(|other| other == key) => false,
            Value::Table(members) if is_table_of_settings(key) => {
                members.retain(|member, value| {
                    is_usable(format!("{key}.{member}"), only(key, only(member, value.clone())))
                });
                true
            }
            _ => is_usable(key.into(), only(key, value.clone())),
        });
        Self { config: table.try_into().unwrap_or_default(), fault, skipped: Some(skipped) }
    }

    /// The settings, for a caller that must not fall back on a default for the key or table
    /// `needed`. It fails if the file is unusable, or has a bad value there.
    pub fn require(self, needed: &str) -> Result<Config, ConfigError> {
        let fault = match self.skipped {
            None => self.fault,
            Some(skipped) => skipped
                .into_iter()
                .filter(|skipped| skipped.key.split('.').next() == Some(needed))
                .find_map(|skipped| skipped.bad_value),
        };
        fault.map_or(Ok(self.config), Err)
    }

    /// Says what was skipped and why, if anything was.
    pub fn notice(&self) -> Option<String> {
        let fault = self.fault.as_ref()?;
        let Some(skipped) = &self.skipped else {
            return Some(format!("The default waits and limits apply, because of {fault}."));
        };
        // The fault is in a setting that is no part of `Config`, such as `notify_after`.
        if skipped.is_empty() {
            return Some(format!("A setting cannot be used. See {fault}."));
        }
        let keys: Vec<_> = skipped.iter().take(10).map(|skipped| skipped.key.as_str()).collect();
        let more = if keys.len() < skipped.len() { " and more" } else { "" };
        Some(format!("Settings were skipped: {}{more}. See {fault}.", keys.join(", ")))
    }
}

/// The offset in `text` of the value of `key`, which is `name` or `table.name`.
fn position(text: &str, key: &str) -> usize {
    let find = || {
        let document = DeTable::parse(text).ok()?;
        let mut names = key.split('.');
        let outer = document.get_ref().get(names.next()?)?;
        let value = names.try_fold(outer, |table, name| table.get_ref().get(name))?;
        Some(value.span().start)
    };
    find().unwrap_or(0)
}

/// A table with this one key.
fn only(key: &str, value: Value) -> Value {
    Table::from_iter([(key.to_owned(), value)]).into()
}

fn is_table_of_settings(key: &str) -> bool {
    only(key, Table::new().into()).try_into::<Config>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> KnownSettings {
        KnownSettings::parse(text, Path::new("c.toml"))
    }

    /// Guards against one key of a later release resetting every other setting.
    #[test]
    fn what_a_later_release_adds_is_skipped_and_named() {
        let known = parse(
            "novel = 1\nmax_chars = 300\nlog_level = 'trace'\n[prompt_box]\nlines = 7\nhue = 2\n\
             [gadget]\nsize = 3",
        );
        assert_eq!((known.config.max_chars.get(), known.config.prompt_box.lines.0), (300, 7));
        let notice = known.notice().unwrap();
        let start = "Settings were skipped: novel, log_level, prompt_box.hue, gadget. See c.toml";
        assert!(notice.starts_with(start), "{notice}");
        assert!(known.require("prompt_box").is_ok());
    }

    #[test]
    fn a_fault_outside_these_settings_skips_none_of_them() {
        let known = parse("max_chars = 300\nnotify_after = 'soon'");
        assert_eq!(known.config.max_chars.get(), 300);
        let notice = known.notice().unwrap();
        assert!(notice.starts_with("A setting cannot be used. See c.toml, line 2"), "{notice}");
    }

    #[test]
    fn a_needed_setting_never_falls_back_on_its_default() {
        for text in ["[prompt_box]\ntrust = 'yes'", "prompt_box = 1", "[prompt_box"] {
            assert!(parse(text).require("prompt_box").is_err(), "{text}");
        }
        let fault = parse("novel = 1\n[prompt_box]\nlines = 0").require("prompt_box").unwrap_err();
        assert_eq!(fault.to_string(), "c.toml, line 3 (`lines = 0`): must be from 1 to 1000");
    }
}
