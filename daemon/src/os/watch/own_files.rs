//! Recognises cleat's own files, which change with every command and are no part of its work.
//!
//! They are known by their inodes, so a symbolic link or a mount on the way makes no difference.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cleat_proto::paths::Paths;

/// cleat's files and folders, as they were when they were last looked up.
pub struct OwnFiles {
    paths: Paths,
    inodes: HashSet<(u64, u64)>,
    /// Whether the watched root lies in one of the folders.
    contain_root: bool,
}

fn inode(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// The device and inode of what `path` leads to.
pub fn inode_at(path: impl AsRef<Path>) -> Option<(u64, u64)> {
    fs::metadata(path).ok().as_ref().map(inode)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl OwnFiles {
    pub fn new(paths: Paths) -> Self {
        Self { paths, inodes: HashSet::new(), contain_root: false }
    }

    /// Looks the files up again, for a watch of `root`.
    pub fn refresh(&mut self, root: &Path) {
        let Paths { state, host, .. } = &self.paths;
        let socket_folder = self.paths.socket_folder();
        let history = state.join("history");
        let prefix = format!("{host}.");
        let is_of_host = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix))
        };
        // Any of these may be a link that leads out of the state folder.
        let contents = entries(state).chain(entries(socket_folder)).filter(is_of_host);
        let contents = contents.chain([history.join(host), history]);
        self.inodes = contents.filter_map(inode_at).collect();

        let around_root: Vec<_> = root.ancestors().filter_map(inode_at).collect();
        self.contain_root = around_root.iter().any(|folder| self.inodes.contains(folder));
        // `CLEAT_HOME` may name a folder that also holds the user's work, if that is watched.
        let folders = [state, socket_folder].into_iter().filter_map(inode_at);
        self.inodes.extend(folders.filter(|folder| !around_root.contains(folder)));
    }

    /// Whether a file or folder under the root is cleat's.
    pub fn contains(&self, metadata: &Metadata) -> bool {
        self.contain_root || self.inodes.contains(&inode(metadata))
    }
}
