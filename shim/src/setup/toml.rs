//! TOML, for Codex and for cleat's own config.

use std::fmt;

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::settings::Document;

pub struct Toml(DocumentMut);

impl Toml {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        Ok(Self(text.parse()?))
    }

    fn table(&mut self, names: &[&str]) -> Option<&mut dyn TableLike> {
        let root: &mut dyn TableLike = self.0.as_table_mut();
        names.iter().try_fold(root, |table, name| table.get_mut(name)?.as_table_like_mut())
    }

    /// Adds the table `name` to the one at `outer`, unless it is there.
    fn create_table(&mut self, outer: &[&str], name: &str) -> Option<()> {
        let mut new = Table::new();
        // It gets no heading unless it has keys of its own.
        new.set_implicit(true);
        let outer = self.table(outer)?;
        if !outer.contains_key(name) {
            outer.insert(name, Item::Table(new));
        }
        Some(())
    }
}

impl Document for Toml {
    fn value(&self) -> Value {
        ::toml::from_str(&self.0.to_string()).unwrap_or_default()
    }

    fn set(&mut self, tables: &[&str], key: &str, value: &Value) -> Option<()> {
        // In a file that has only comments, those would otherwise move below the new settings.
        if self.0.is_empty() {
            let comments = self.0.trailing().as_str()?.trim_end().to_owned();
            self.0.set_trailing("");
            let end = if comments.is_empty() { "" } else { "\n" };
            self.0.decor_mut().set_prefix(comments + end);
        }
        for (depth, name) in tables.iter().enumerate() {
            self.create_table(&tables[..depth], name)?;
        }
        let mut new = to_toml(value)?;
        let table = self.table(tables)?;
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            None => _ = table.insert(key, Item::Value(new)),
        }
        Some(())
    }

    fn remove(&mut self, tables: &[&str], key: &str) -> Option<()> {
        let removed = self.table(tables)?.remove(key)?;
        // toml_edit drops the comments above a heading with it, but they may be about something
        // else, so they move to the end of the file.
        let above = removed.as_table().and_then(|table| table.decor().prefix()?.as_str());
        if let Some(comments) = above.filter(|text| text.contains('#')) {
            let trailing = self.0.trailing().as_str().unwrap_or_default();
            self.0.set_trailing(format!("{}\n{trailing}", comments.trim_end()));
        }
        Some(())
    }
}

fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::Bool(flag) => Some((*flag).into()),
        Value::Number(number) => Some(number.as_i64()?.into()),
        Value::String(text) => Some(text.into()),
        Value::Array(items) => items.iter().map(to_toml).collect(),
        Value::Null | Value::Object(_) => None,
    }
}

impl fmt::Display for Toml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
