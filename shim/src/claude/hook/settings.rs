//! Changes the `[prompt_box]` table of `config.toml`, and leaves the rest of the file as it is.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, anyhow};
use cleat_proto::config::{ConfigError, KnownSettings, PromptBox};
use serde_json::Value;

use crate::setup::{Document, Toml};
use crate::text_file::TextFile;

/// Sets `key` to the value that `change` derives from the present settings. A lock keeps two prompt
/// boxes from losing each other's changes.
pub fn set(
    path: &Path,
    key: &str,
    change: impl FnOnce(&PromptBox) -> anyhow::Result<Value>,
) -> anyhow::Result<()> {
    let unwritable = || format!("cannot write {}", path.display());
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path.parent().unwrap_or(path))
        .with_context(unwritable)?;
    let lock = File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path.with_added_extension("lock"));
    let lock = lock.with_context(unwritable)?;
    lock.lock().with_context(unwritable)?;

    let file = TextFile::read(path)?;
    let body = file.text();
    let parse = |text: &str| KnownSettings::parse(text, path).require("prompt_box");
    let value = change(&parse(body)?.prompt_box)?;
    let mut document = Toml::parse(body)?;
    document
        .set(&["prompt_box"], key, &value)
        .with_context(|| format!("in {}, `prompt_box` is not a table", path.display()))?;
    let new = document.to_string();
    parse(&new).map_err(|error| match error {
        ConfigError::Invalid { fault, .. } => anyhow!("{key}: {fault}"),
        other => other.into(),
    })?;
    file.replace(&new)
}
