//! What confines a session. `cleat-mcp` works it out, and sends it with each call.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::SandboxMode;

/// A session's limits. It is sent and stored as JSON with these names. A field that a reader does
/// not know is an error, since it might be a limit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Sandbox {
    /// The mode that it comes from.
    pub mode: SandboxMode,
    /// The paths that may be written under, without symbolic links.
    pub writable: BTreeSet<PathBuf>,
    /// Whether it may connect and listen.
    pub network: bool,
    /// Set if Codex's launcher applies Codex's own policy as well.
    pub codex: Option<CodexLauncher>,
}

/// How to start a program in Codex's sandbox.
#[derive(Debug, Clone, Default, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CodexLauncher {
    /// Codex's program.
    pub program: PathBuf,
    /// The policy, as the JSON that the launcher takes.
    pub state: String,
    /// The policy's entries that take access away, each as JSON.
    pub exceptions: BTreeSet<String>,
    /// The launcher's variables. It is not confined itself, so it never gets a session's.
    pub environment: BTreeMap<String, String>,
}

/// Two runs of Codex differ in their `PATH`, and may in their program, and yet confine alike.
impl PartialEq for CodexLauncher {
    fn eq(&self, other: &Self) -> bool {
        self.exceptions == other.exceptions
    }
}

impl Sandbox {
    /// The name under which it travels among a call's arguments.
    pub(super) const ARGUMENT: &str = "sandbox";

    /// A sandbox that may write under those of `paths` that exist.
    pub fn new<'a>(mode: SandboxMode, paths: &'a [PathBuf], network: bool) -> Self {
        // A session could replace a path inside another with a link, to gain the link's target. So
        // those inside an earlier one are left out, and then those inside a later one.
        let add = |mut kept: Vec<&'a PathBuf>, path: &'a PathBuf| {
            if !kept.iter().any(|outer| is_under(path, outer)) {
                kept.push(path);
            }
            kept
        };
        let outer = paths.iter().fold(Vec::new(), add).into_iter().rfold(Vec::new(), add);
        let writable = outer.into_iter().flat_map(|path| path.canonicalize()).collect();
        Self { mode, writable, network, codex: None }
    }

    /// Whether this allows nothing that `other` does not.
    pub fn is_within(&self, other: &Self) -> bool {
        let has_exception =
            |entry| self.codex.as_ref().is_some_and(|it| it.exceptions.contains(entry));
        self.writable.iter().all(|path| other.writable.iter().any(|it| path.starts_with(it)))
            && self.network <= other.network
            && other.codex.iter().flat_map(|codex| &codex.exceptions).all(has_exception)
    }

    /// Whether a session could change what `path` leads to.
    pub fn can_change(&self, path: &Path) -> bool {
        let mut writable = self.writable.iter().map(PathBuf::as_path).chain(["/dev/shm".as_ref()]);
        !path.is_absolute() || writable.any(|folder| is_under(path, folder))
    }

    /// Refuses a sandbox from which `what`, at `path`, could be changed.
    pub fn check_protects(&self, what: &str, path: &Path) -> Result<(), String> {
        if self.can_change(path) || self.writable.iter().any(|it| is_under(it, path)) {
            return Err(format!(
                "No session starts in the {} sandbox, because it could write to {what}, {}. Move \
                 that, or use a smaller project or fewer `writable` paths.",
                self.mode,
                path.display()
            ));
        }
        Ok(())
    }

    /// Refuses a command that is to run unconfined in `/`, if a session could change one of its
    /// files.
    pub fn check_command(&self, words: &[String]) -> Result<(), String> {
        let is_open =
            |word: &&String| word.contains('/') && self.can_change(&Path::new("/").join(word));
        let refuse = |file| Err(format!("{file} can be changed from inside the sandbox"));
        words.iter().find(is_open).map_or(Ok(()), refuse)
    }

    /// The value `path` of `PATH`, without the folders in which a session could put a program.
    pub fn safe_path(&self, path: &OsStr) -> OsString {
        let safe = env::split_paths(path).filter(|folder| !self.can_change(folder));
        // An empty `PATH` would stand for the current directory.
        env::join_paths(safe.chain(["/usr/bin".into()])).unwrap_or("/usr/bin".into())
    }
}

/// Whether the way to `path` passes through `folder`, with or without symbolic links.
fn is_under(path: &Path, folder: &Path) -> bool {
    let real = folder.canonicalize().unwrap_or(folder.into());
    path.ancestors().any(|part| part.canonicalize().is_ok_and(|part| part.starts_with(&real)))
}
