//! Changes the `[prompt_box]` table of `config.toml`, and leaves the rest of the file as it is.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, anyhow};
use cleat_proto::config::{ConfigError, KnownSettings, PromptBox};
use toml_edit::{DocumentMut, Item, Value};

/// Sets `key` to what `change` makes of the present settings, which no one else changes meanwhile.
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

    let old = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let body = old.trim_start_matches('\u{feff}');
    let parse = |text: &str| KnownSettings::parse(text, path).require("prompt_box");
    let mut value = change(&parse(body)?.prompt_box)?;
    let mut document: DocumentMut = body.parse()?;
    let slot = &mut document.entry("prompt_box").or_insert(toml_edit::table())[key];
    if let Some(earlier) = slot.as_value() {
        *value.decor_mut() = earlier.decor().clone();
    }
    *slot = Item::Value(value);
    let mut new = document.to_string();
    parse(&new).map_err(|error| match error {
        ConfigError::Invalid { fault, .. } => anyhow!("{key}: {fault}"),
        other => other.into(),
    })?;
    if old.contains("\r\n") {
        new = new.replace("\r\n", "\n").replace('\n', "\r\n");
    }

    // A config that is a link into a repository of dotfiles stays one.
    let real = path.canonicalize().unwrap_or(path.into());
    let replace = || {
        let mut draft = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
        write!(draft, "{}{new}", &old[..old.len() - body.len()])?;
        draft.as_file().sync_data()?;
        io::Result::Ok(draft.persist(&real)?)
    };
    replace().map(drop).with_context(unwritable)
}
