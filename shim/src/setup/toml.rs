//! TOML, for Codex and for cleat's own config.
//!
//! toml_edit ties a comment to what follows it. But a comment is often a setting that has been
//! turned off, which belongs with what comes before. So each change here leaves it in its place.

use std::fmt;

use serde_json::Value;
use toml_edit::visit_mut::{VisitMut, visit_table_mut};
use toml_edit::{Array, DocumentMut, Item, RawString, Table, TableLike};

use super::settings::Document;

/// The position of a new table, which is after all others.
const END: isize = isize::MAX;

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
        new.set_position(Some(END));
        let outer = self.table(outer)?;
        if !outer.contains_key(name) {
            outer.insert(name, Item::Table(new));
        }
        Some(())
    }

    /// The table with these `names`, unless it is written inline.
    fn heading(&mut self, names: &[&str]) -> Option<&mut Table> {
        names.iter().try_fold(self.0.as_table_mut(), |it, name| it.get_mut(name)?.as_table_mut())
    }

    /// Keeps the comments at the end of the file out of a table that has been added there.
    fn move_last_comments_above(&mut self, names: &[&str]) {
        if self.heading(names).is_some()
            && let above = self.take_last_comments()
            && let Some(table) = self.heading(names).filter(|_| !above.is_empty())
        {
            table.decor_mut().set_prefix(above + "\n\n");
        }
    }

    /// Takes the comments at the end of the file.
    fn take_last_comments(&mut self) -> String {
        let last = comments(Some(self.0.trailing())).to_owned();
        if !last.is_empty() {
            self.0.set_trailing("");
        }
        last
    }

    /// Puts `text` above the first heading after `position`, or else at the end of the file.
    fn put_comments_after(&mut self, position: Option<isize>, text: &str) {
        let mut next = None;
        EachHeading(|table: &mut Table| {
            if table.position() > position && (next.is_none() || table.position() < next) {
                next = table.position();
            }
        })
        .visit_document_mut(&mut self.0);
        if next.is_none() {
            return self.0.set_trailing(format!("{text}\n{}", raw(Some(self.0.trailing()))));
        }
        EachHeading(|table: &mut Table| {
            if table.position() == next {
                let prefix = format!("{text}\n{}", raw(table.decor().prefix()));
                table.decor_mut().set_prefix(prefix);
            }
        })
        .visit_document_mut(&mut self.0);
    }
}

/// Calls a function for each table that has a heading.
struct EachHeading<F>(F);

impl<F: FnMut(&mut Table)> VisitMut for EachHeading<F> {
    fn visit_table_mut(&mut self, table: &mut Table) {
        if !table.is_implicit() && !table.is_dotted() {
            self.0(table);
        }
        visit_table_mut(self, table);
    }
}

fn raw(space: Option<&RawString>) -> &str {
    space.and_then(RawString::as_str).unwrap_or_default()
}

/// The `space` between two items, up to the end of its last comment.
fn comments(space: Option<&RawString>) -> &str {
    raw(space).trim_end()
}

/// Gives the `old` array the `new` items. It keeps the lines of those that stay, and all comments.
fn update_array(old: &mut Array, new: Array) {
    let mut wanted = new.into_iter().peekable();
    let (mut result, mut above) = (Array::new(), String::new());
    let mut push = |mut item: toml_edit::Value, above: &mut String| {
        item.decor_mut().clear();
        item.decor_mut().set_prefix(std::mem::take(above) + "\n  ");
        result.push_formatted(item);
    };
    for item in old.iter() {
        above += comments(item.decor().prefix());
        if wanted.next_if(|next| next.is_str() && next.as_str() == item.as_str()).is_some() {
            push(item.clone(), &mut above);
        }
        above += comments(item.decor().suffix());
    }
    above += comments(Some(old.trailing()));
    wanted.for_each(|item| push(item, &mut above));
    result.set_trailing_comma(true);
    result.set_trailing(above + "\n");
    *result.decor_mut() = old.decor().clone();
    *old = result;
}

fn has_comments(array: &Array) -> bool {
    let around = array.iter().flat_map(|item| [item.decor().prefix(), item.decor().suffix()]);
    around.chain([Some(array.trailing())]).any(|space| !comments(space).is_empty())
}

impl Document for Toml {
    fn value(&self) -> Value {
        ::toml::from_str(&self.0.to_string()).unwrap_or_default()
    }

    fn set(&mut self, tables: &[&str], key: &str, value: &Value) -> Option<()> {
        // In a file that has only comments, those would otherwise move below the new settings.
        if self.0.is_empty() {
            let comments = self.take_last_comments();
            self.0.decor_mut().set_prefix(if comments.is_empty() {
                comments
            } else {
                comments + "\n"
            });
        }
        let is_new_table = self.table(tables).is_none();
        for (depth, name) in tables.iter().enumerate() {
            self.create_table(&tables[..depth], name)?;
        }
        let new = to_toml(value)?;
        let table = self.table(tables)?;
        match (table.get_mut(key).and_then(Item::as_value_mut), new) {
            (Some(toml_edit::Value::Array(old)), toml_edit::Value::Array(new))
                if has_comments(old) =>
            {
                update_array(old, new)
            }
            (Some(old), mut new) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            (None, new) => _ = table.insert(key, Item::Value(new)),
        }
        if is_new_table {
            self.move_last_comments_above(tables);
        }
        Some(())
    }

    fn remove(&mut self, tables: &[&str], key: &str) -> Option<()> {
        let outer = self.heading(tables).and_then(|table| table.position());
        let table = self.table(tables)?;
        let above_key = comments(table.key(key)?.leaf_decor().prefix()).to_owned();
        let (position, above) = match table.remove(key)? {
            // Its first line is `key.first = value`, and the comments are tied to `first`.
            Item::Table(removed) if removed.is_dotted() => {
                let first = removed.get_values().into_iter().next();
                let first = first.and_then(|(keys, _)| keys.last().copied());
                (outer, comments(first.and_then(|key| key.leaf_decor().prefix())).into())
            }
            Item::Table(removed) => (removed.position(), comments(removed.decor().prefix()).into()),
            _ => (outer, above_key),
        };
        if !above.is_empty() {
            self.put_comments_after(position, &above);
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edit(text: &str, change: impl FnOnce(&mut Toml) -> Option<()>) -> String {
        let mut document = Toml::parse(text).unwrap();
        change(&mut document).unwrap();
        document.to_string()
    }

    #[test]
    fn a_comment_stays_in_its_table_when_another_comes_and_goes() {
        for text in [
            "a = 1\n# b = 2\n",
            "[servers.docs]\n# enabled = false\n",
            "[servers.docs]\n# enabled = false\n\n[other]\n\n# last\n",
        ] {
            let added = edit(text, |it| it.set(&["servers", "cleat"], "command", &json!("x")));
            assert_eq!(added, format!("{text}\n[servers.cleat]\ncommand = \"x\"\n"));
            assert_eq!(edit(&added, |it| it.remove(&["servers"], "cleat")), text);
        }
    }

    #[test]
    fn the_comments_above_a_removed_entry_stay_in_their_table() {
        for (text, expected) in [
            ("[a]\n# b = 1\n[servers.cleat]\nc = 2\n[d]\n[e]\n", "[a]\n# b = 1\n[d]\n[e]\n"),
            ("[servers]\n# old = 1\ncleat.a = 1\n[d]\n", "[servers]\n# old = 1\n[d]\n"),
            ("[servers]\n# old = {}\ncleat = {}\n[d]\n", "[servers]\n# old = {}\n[d]\n"),
        ] {
            assert_eq!(edit(text, |it| it.remove(&["servers"], "cleat")), expected);
        }
    }

    #[test]
    fn a_list_keeps_its_comments() {
        let text = "list = [\n  'a', # first\n  # 'off',\n  'b' # second\n] # end\n";
        for (items, lines) in [
            (json!(["a", "b", "c"]), "  'a', # first\n  # 'off',\n  'b', # second\n  \"c\","),
            (json!(["a"]), "  'a', # first\n  # 'off', # second"),
        ] {
            let changed = edit(text, |it| it.set(&[], "list", &items));
            assert_eq!(changed, format!("list = [\n{lines}\n] # end\n"));
        }
    }
}
