//! Finds a lasting folder with cleat's programs. `uvx` and `npx` run them from a cache, which they
//! may delete at any time.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::{Change, data_folder};
use crate::client::installed;
use crate::environment::user_folders;

/// The daemon is replaced first, since a client that is newer than it has it upgraded.
const PROGRAMS: [&str; 3] = ["cleatd", "cleatctl", "cleat-mcp"];

/// How the names of the caches of uv, npx, pnpm and bun start. Each can be put anywhere.
const CACHE_NAMES: [&str; 5] = ["archive-v", "environments-v", "_npx", "dlx", "bunx-"];

fn is_in_cache(folder: &Path) -> anyhow::Result<bool> {
    let user = user_folders()?;
    let caches = [user.cache_dir().into(), user.home_dir().join(".cache")];
    let mut names = folder.iter().map(|name| name.to_string_lossy());
    Ok(caches.iter().flat_map(|it: &PathBuf| it.canonicalize()).any(|it| folder.starts_with(it))
        || names.any(|name| CACHE_NAMES.iter().any(|start| name.starts_with(start))))
}

/// The folder that clients are to run the programs from, and the copying that this takes.
pub fn lasting_folder() -> anyhow::Result<(PathBuf, Option<Change>)> {
    let server = installed("cleat-mcp");
    ensure!(server.is_absolute(), "cleat-mcp is neither beside cleatctl nor on PATH");
    let own = server.canonicalize()?.with_file_name("");
    if !is_in_cache(&own)? {
        return Ok((own.components().collect(), None));
    }
    let folder = data_folder()?.join("bin");
    let is_current =
        |name: &&str| fs::read(own.join(name)).ok() == fs::read(folder.join(name)).ok();
    let change = (!PROGRAMS.iter().all(is_current)).then(|| {
        let to = folder.clone();
        Change {
            path: folder.clone(),
            steps: vec!["copy the programs here. Add this folder to PATH to use cleatctl".into()],
            apply: Box::new(move || {
                copy(&own, &to).with_context(|| format!("cannot write to {}", to.display()))
            }),
        }
    });
    Ok((folder, change))
}

fn copy(from: &Path, to: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(to)?;
    for name in PROGRAMS {
        // A program that is running cannot be written to, but can be replaced.
        let draft = tempfile::NamedTempFile::new_in(to)?.into_temp_path();
        fs::copy(from.join(name), &draft)?;
        draft.persist(to.join(name))?;
    }
    Ok(())
}
