//! What a client tells the daemon about itself.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use cleat_proto::paths::INSIDE_VARIABLE;
use cleat_proto::{ClientId, Identity, Role, SessionName};
use rustix::fs::Mode;

use super::Error;

pub fn of_this_process(
    role: Role,
    project: Option<&Path>,
    pinned: Option<SessionName>,
) -> Result<Identity, Error> {
    let directory = env::current_dir().map_err(|error| Error::Directory(".".into(), error))?;
    let project = match project {
        Some(given) => folder(given).map_err(|error| Error::Directory(given.into(), error))?,
        None => project_around(&directory).into(),
    };
    // The mask can only be read by setting it.
    let umask = rustix::process::umask(Mode::from_raw_mode(0o077));
    rustix::process::umask(umask);
    Ok(Identity {
        id: ClientId(getrandom::u64().unwrap_or_else(|_| std::process::id().into())),
        role,
        project: project.into(),
        directory: directory.into(),
        environment: env::vars_os().collect(),
        #[allow(clippy::useless_conversion, reason = "the mask is 16 bits wide on macOS")]
        umask: umask.as_raw_mode().into(),
        pinned,
        inside: env::var(INSIDE_VARIABLE).ok().and_then(|id| id.parse().ok()),
    })
}

/// The git work tree around `directory`, or else that directory.
pub fn project_around(directory: &Path) -> &Path {
    // In a linked work tree or a submodule, `.git` is a file.
    // Codex's sandbox puts an empty one in /tmp, which makes no project of all that is there.
    let is_shared = |folder: &Path| folder.metadata().is_ok_and(|it| it.mode() & 0o1000 != 0);
    let is_root = |folder: &&Path| {
        folder.join(".git").exists() && (!is_shared(folder) || folder.join(".git/HEAD").exists())
    };
    directory.ancestors().find(is_root).unwrap_or(directory)
}

fn folder(path: &Path) -> io::Result<PathBuf> {
    let path = path.canonicalize()?;
    if path.is_dir() { Ok(path) } else { Err(io::ErrorKind::NotADirectory.into()) }
}
