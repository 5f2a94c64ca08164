//! Confines a session's processes. `docs/sandbox.md` says to what.
//!
//! `linux` and `macos` each have a `check` that the system can enforce a sandbox, and a `confine`
//! for one process. `codex` starts a process inside Codex's own sandbox first.

pub mod codex;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
#[cfg_attr(not(target_os = "macos"), allow(dead_code, reason = "only its profile is tested here"))]
mod macos;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use cleat_proto::paths::Paths;
use cleat_proto::v2::Sandbox;
use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(target_os = "macos")]
use self::macos as system;
pub use self::system::{Restriction, confine};
use super::output_pipes;

/// The devices that every confined session may write to, besides its terminal.
const DEVICES: [&str; 4] = ["/dev/full", "/dev/null", "/dev/tty", "/dev/zero"];

/// A session's sandbox, and its own temporary folder.
#[derive(Clone)]
pub struct Confinement {
    pub sandbox: Sandbox,
    pub temporary: PathBuf,
    /// Whether that folder is removed when the session ends. A fork uses the folder of the session
    /// that it copies.
    pub owns_temporary: bool,
}

/// All that one process may do.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grants {
    /// It may write to these, and under them.
    pub paths: Vec<PathBuf>,
    pub network: bool,
}

impl Confinement {
    /// Checks that `sandbox` can be enforced, and that it lets nothing write to cleat's own `paths`
    /// or to the daemon's `program`.
    pub fn new(sandbox: Sandbox, paths: &Paths, program: &Path) -> anyhow::Result<Self> {
        for (what, path) in [
            ("cleat's state", &*paths.state),
            ("cleat's socket", paths.socket_folder()),
            ("cleat's config", &paths.config),
            ("cleat's program", program),
        ] {
            sandbox.check_protects(what, path).map_err(anyhow::Error::msg)?;
        }
        system::check(&sandbox, &paths.state).with_context(|| {
            format!("No session starts, because the {} sandbox cannot be enforced", sandbox.mode)
        })?;
        let name = format!("tmp-{:08x}", getrandom::u32().map_err(std::io::Error::other)?);
        Ok(Self { sandbox, temporary: paths.of_host("run").join(name), owns_temporary: true })
    }

    /// Creates the temporary folder, and gives the grants for a shell whose pipes start with
    /// `stem`.
    pub fn prepare(&self, stem: &Path) -> anyhow::Result<Grants> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.temporary);
        created.context("cannot create its temporary folder")?;
        let mut paths = vec![self.temporary.clone()];
        paths.extend(["files", "exports"].map(|extension| stem.with_extension(extension)));
        paths.extend(output_pipes::paths(stem));
        for path in self.sandbox.writable.iter().filter(|path| path.exists()) {
            let unusable = || format!("cannot resolve its writable path {}", path.display());
            let is_same = path.canonicalize().with_context(unusable)? == *path;
            ensure!(is_same, "its writable path {} has become a link", path.display());
            paths.push(path.clone());
        }
        Ok(Grants { paths, network: self.sandbox.network })
    }

    /// Removes the temporary folder, once the session has ended.
    pub fn clean_up(&self) {
        if self.owns_temporary {
            let _ = fs::remove_dir_all(&self.temporary);
        }
    }
}
