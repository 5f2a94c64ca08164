//! How one client's environment differs from another's.
//!
//! Only the shell knows whether it has changed a variable itself, so it is given both values and
//! decides. They go as plain words, which the hooks never evaluate.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

use super::words::escape;
use super::{Environment, names};

/// A notice lists no more names than this. The hooks keep to the same number.
const MOST_NAMES: usize = 30;

/// A variable that has been changed, added or dropped.
struct Change<'a> {
    exact_name: &'a OsString,
    /// The name as text, which differs if it is not UTF-8.
    name: String,
    old: Option<&'a OsString>,
    new: Option<&'a OsString>,
}

/// The changes that a shell should take.
pub struct Changes<'a>(Vec<Change<'a>>);

impl<'a> Changes<'a> {
    pub fn between(old: &'a Environment, new: &'a Environment) -> Self {
        let added = new.keys().filter(|name| !old.contains_key(*name));
        let changes = old.keys().chain(added).map(|name| Change {
            exact_name: name,
            name: name.to_string_lossy().into(),
            old: old.get(name),
            new: new.get(name),
        });
        let matters = |it: &Change| it.old != it.new && names::follows_client(&it.name);
        Self(changes.filter(matters).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What `__cleat_update_exports` reads: a line for each change, and then an empty one.
    ///
    /// A line is `NAME OLD NEW MENTION`. A value is `=` and its text for `printf %b`, or `-` if
    /// the variable is not set. The last word is `quiet` if notices leave the name out.
    pub fn for_hooks(&self) -> Vec<u8> {
        let line = |Change { name, old, new, .. }: &Change| {
            let [old, new] = [old, new].map(|value| match value {
                Some(value) => format!("={}", escape(value.as_encoded_bytes(), 'x')),
                None => "-".into(),
            });
            let mention = if names::is_worth_a_notice(name) { "named" } else { "quiet" };
            format!("{name} {old} {new} {mention}\n")
        };
        let settable = self.0.iter().filter(|change| names::is_settable(&change.name));
        (settable.map(line).collect::<String>() + "\n").into_bytes()
    }

    /// Changes `variables` as the hooks would change a shell's. A variable that no longer has the
    /// old client's value is left alone, apart from that client's folders in `PATH`.
    pub fn apply(&self, variables: &mut Environment) {
        for &Change { exact_name: name, old, new, .. } in &self.0 {
            let now = variables.get(name);
            let taken = match (now, old, new) {
                _ if now == old => new.cloned(),
                (Some(now), Some(old), Some(new)) if name == "PATH" => {
                    Some(replace_folders(now, old, new))
                }
                _ => continue,
            };
            variables.remove(name);
            variables.extend(taken.map(|value| (name.clone(), value)));
        }
    }

    /// The names, for a notice, if any is worth one.
    pub fn names(&self) -> Option<String> {
        self.list(|_| true)
    }

    /// Those of the [`Changes::names`] that no running shell can set, such as `a.b`.
    pub fn unsettable_names(&self) -> Option<String> {
        self.list(|name| !names::is_settable(name))
    }

    fn list(&self, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let all = self.0.iter().map(|change| &change.name);
        let mut listed: Vec<_> = all
            .filter(|name| names::is_worth_a_notice(name) && is_wanted(name))
            .map(|name| name.escape_debug().to_string())
            .collect();
        if listed.len() > MOST_NAMES {
            let rest = listed.drain(MOST_NAMES..).count();
            listed.push(format!("and {rest} more"));
        }
        (!listed.is_empty()).then(|| listed.join(" "))
    }
}

/// `path` with the `new` run of folders in place of the `old`, if it has that.
fn replace_folders(path: &OsStr, old: &OsStr, new: &OsStr) -> OsString {
    let [mut path, old, new] =
        [path, old, new].map(|it| [b":", it.as_encoded_bytes(), b":"].concat());
    if let Some(at) = memchr::memmem::find(&path, &old) {
        path.splice(at..at + old.len(), new);
    }
    OsString::from_vec(path[1..path.len() - 1].into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_not_utf_8_is_added_changed_and_dropped_as_it_is() {
        let with = |value: &str| [(OsString::from_vec(b"A\xff".into()), value.into())].into();
        let mut variables = Environment::new();
        for new in [with("1"), with("2"), Environment::new()] {
            Changes::between(&variables.clone(), &new).apply(&mut variables);
            assert_eq!(variables, new);
        }
    }
}
