//! The secrets that the person has given to each project. They are only ever in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};

/// Each project's secrets, by name.
#[derive(Default)]
pub struct Secrets(pub(super) BTreeMap<OsString, BTreeMap<String, String>>);

impl Secrets {
    pub fn get(&self, project: &OsStr, name: &str) -> Option<&String> {
        self.0.get(project)?.get(name)
    }

    pub fn names(&self, project: &OsStr) -> impl Iterator<Item = &String> {
        self.0.get(project).into_iter().flat_map(BTreeMap::keys)
    }

    /// Sets a secret, or without a `value` removes it. Returns the value that it had.
    pub fn set(&mut self, project: &OsStr, name: &str, value: Option<String>) -> Option<String> {
        let own = self.0.entry(project.into()).or_default();
        match value {
            Some(value) => own.insert(name.into(), value),
            None => own.remove(name),
        }
    }

    /// Every project's names and values, since any session can print any of them.
    pub fn all(&self) -> BTreeSet<(String, String)> {
        self.0.values().flat_map(Clone::clone).collect()
    }
}

/// It leaves the values out.
impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}
