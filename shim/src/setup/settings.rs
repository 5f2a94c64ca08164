//! A file of settings, in JSON or TOML, that is changed a key at a time. All else in it stays.

use std::path::Path;

use anyhow::Context;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Change;
use super::json::Json;
use super::toml::Toml;
use crate::text_file::TextFile;

/// A parsed file that keeps its comments and layout. A setting is named by the `tables` that lead
/// to it, the outermost first, and its `key`.
pub trait Document: std::fmt::Display {
    /// The whole file as JSON.
    fn value(&self) -> Value;
    /// Creates missing tables. It gives `None` if one of them is there, but is not a table.
    fn set(&mut self, tables: &[&str], key: &str, value: &Value) -> Option<()>;
    /// Gives `None` if there is no such setting.
    fn remove(&mut self, tables: &[&str], key: &str) -> Option<()>;
}

pub struct Settings {
    file: TextFile,
    document: Box<dyn Document>,
    steps: Vec<String>,
}

impl Settings {
    /// A missing or empty file has no settings.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let file = TextFile::read(path)?;
        let parse = || -> anyhow::Result<Box<dyn Document>> {
            Ok(match path.extension().is_some_and(|extension| extension == "toml") {
                true => Box::new(Toml::parse(file.text())?),
                false => Box::new(Json::parse(file.text())?),
            })
        };
        let document = parse().with_context(|| format!("{} does not parse", path.display()))?;
        Ok(Self { file, document, steps: Vec::new() })
    }

    /// The same for a client that ignores a whole file for one comment or trailing comma.
    pub fn read_plain_json(path: &Path) -> anyhow::Result<Self> {
        let settings = Self::read(path)?;
        if !settings.file.text().trim().is_empty() {
            serde_json::from_str::<IgnoredAny>(settings.file.text()).with_context(|| {
                format!("{} must be JSON without comments or trailing commas", path.display())
            })?;
        }
        Ok(settings)
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// The value under `keys`, or null.
    pub fn get(&self, keys: &[&str]) -> Value {
        keys.iter().fold(&self.document.value(), |table, key| &table[key]).clone()
    }

    pub fn set(&mut self, keys: &[&str], value: impl Into<Value>) -> anyhow::Result<()> {
        let (old, new) = (self.get(keys), value.into());
        let Some((key, tables)) = keys.split_last().filter(|_| old != new) else { return Ok(()) };
        self.document.set(tables, key, &new).with_context(|| {
            format!("in {}, `{}` is not a table", self.path().display(), tables.join("."))
        })?;
        let earlier = if old.is_null() { String::new() } else { format!(", from {old}") };
        self.steps.push(format!("set {} to {new}{earlier}", keys.join(".")));
        Ok(())
    }

    /// The same, unless the person has set a value.
    pub fn set_default(&mut self, keys: &[&str], value: impl Into<Value>) -> anyhow::Result<()> {
        if self.get(keys).is_null() { self.set(keys, value) } else { Ok(()) }
    }

    pub fn remove(&mut self, keys: &[&str]) {
        if let Some((key, tables)) = keys.split_last()
            && self.document.remove(tables, key).is_some()
        {
            self.steps.push(format!("remove {}", keys.join(".")));
        }
    }

    /// What would bring the file up to date, if it is not.
    pub fn into_change(self) -> Option<Change> {
        let Self { file, document, steps } = self;
        let (path, text) = (file.path.clone(), document.to_string());
        (!steps.is_empty()).then(|| Change {
            path,
            steps,
            apply: Box::new(move || file.replace(&text)),
        })
    }
}
