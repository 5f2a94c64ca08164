//! The files under a watched root, as they were at the last look.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cleat_proto::FileChanges;
use ignore::{IncrementalIgnore, WalkBuilder};

use super::Touch;
use super::events::Events;
use super::own_files::{OwnFiles, inode_at};

/// The folders that are skipped outside a git repository, where no `.gitignore` says what is
/// generated.
const GENERATED: [&str; 14] = [
    "node_modules",
    "target",
    "build",
    "dist",
    "__pycache__",
    ".venv",
    "venv",
    ".tox",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".gradle",
    ".next",
    ".cache",
];

const MOST_FILES: usize = 500_000;

/// The most paths in each list of a result.
const MOST_LISTED: usize = 500;

/// File times come from a coarse clock, which may lag the real one by this much.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// Enough of a file's metadata to tell that it was written or replaced.
#[derive(Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

/// Which paths are left out.
struct Rules {
    ignore: Option<IncrementalIgnore>,
    in_repository: bool,
}

impl Rules {
    fn load(root: &Path) -> Self {
        let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        let mut builder = WalkBuilder::new(root);
        builder.hidden(false).ignore(false).parents(in_repository).require_git(in_repository);
        Self { ignore: builder.build_matchers().pop(), in_repository }
    }

    fn skips(&mut self, relative: &Path, is_folder: bool) -> bool {
        let name = relative.file_name().unwrap_or_default();
        name == ".git"
            || is_folder
                && !self.in_repository
                && GENERATED.iter().any(|generated| name == *generated)
            || self
                .ignore
                .as_mut()
                .is_some_and(|ignore| ignore.matched(relative, is_folder).is_ignore())
    }
}

/// The files under a root, by relative path.
pub struct Tree {
    root: PathBuf,
    /// The folder that `root` named at the last look.
    root_inode: Option<(u64, u64)>,
    events: Events,
    rules: Rules,
    own_files: OwnFiles,
    files: BTreeMap<PathBuf, Stamp>,
    last_look: SystemTime,
    /// Whether a scan has stopped at [`MOST_FILES`], and no scan of the whole root has ended since.
    is_partial: bool,
}

impl Tree {
    pub fn new(root: PathBuf, mut own_files: OwnFiles, events: Events) -> Self {
        own_files.refresh(&root);
        let rules = Rules::load(&root);
        let mut tree = Self {
            root_inode: inode_at(&root),
            root,
            events,
            rules,
            own_files,
            files: BTreeMap::new(),
            last_look: SystemTime::now(),
            is_partial: false,
        };
        tree.files = tree.scan(Path::new(""));
        tree
    }

    /// Looks again, and returns what has changed since the last look.
    pub fn update(&mut self) -> FileChanges {
        let since = std::mem::replace(&mut self.last_look, SystemTime::now()) - CLOCK_TICK;
        let events = self.events.take();
        let lost_events = events.is_none();
        let relative = |(path, touch): (PathBuf, Touch)| {
            Some((path.strip_prefix(&self.root).ok()?.to_owned(), touch))
        };
        let touched: HashMap<_, _> = events.into_iter().flatten().filter_map(relative).collect();

        let changes_rules = |(path, touch): (&PathBuf, &Touch)| {
            path.ends_with(".gitignore") || path.ends_with(".git") && *touch == Touch::Name
        };
        // The root's parent is not watched, so no event tells of a new folder in the root's place.
        let root_inode = inode_at(&self.root);
        let has_new_root = std::mem::replace(&mut self.root_inode, root_inode) != root_inode;
        let everything = lost_events || has_new_root || touched.iter().any(changes_rules);
        let mut paths: Vec<&Path> = vec![Path::new("")];
        if everything {
            self.rules = Rules::load(&self.root);
        } else {
            let matters = |(path, touch): &(&PathBuf, &Touch)| {
                **touch > Touch::Attributes || self.files.contains_key(*path)
            };
            paths = touched.iter().filter(matters).map(|(path, _)| path.as_path()).collect();
            paths.sort_unstable();
            paths.dedup_by(|inner, outer| inner.starts_with(outer));
        }

        if !paths.is_empty() {
            self.own_files.refresh(&self.root);
        }
        // What happened to the files that the last look left out cannot be known.
        let mut changes = FileChanges { truncated: self.is_partial, ..FileChanges::default() };
        for path in paths {
            let mut found = self.scan(path);
            let below = self.files.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
            let known: Vec<_> = below
                .map(|(file, _)| file)
                .take_while(|file| file.starts_with(path))
                .cloned()
                .collect();
            for file in known {
                let (before, absolute) = (self.files.remove(&file), self.root.join(&file));
                let Some(stamp) = found.remove(&file) else {
                    // A file that new ignore rules hide has not been deleted.
                    if fs::symlink_metadata(&absolute).map_or(true, |metadata| metadata.is_dir()) {
                        changes.deleted.push(absolute.to_string_lossy().into());
                    }
                    continue;
                };
                if before.as_ref() != Some(&stamp) || touched.get(&file) == Some(&Touch::Contents) {
                    changes.modified.push(absolute.to_string_lossy().into());
                }
                self.files.insert(file, stamp);
            }
            for (file, stamp) in found {
                // A file that new ignore rules reveal has not been created.
                if !everything || has_new_root || self.moved_since(&file, since) {
                    changes.created.push(self.root.join(&file).to_string_lossy().into());
                }
                self.files.insert(file, stamp);
            }
        }
        changes.truncated |= self.is_partial;
        for list in [&mut changes.created, &mut changes.modified, &mut changes.deleted] {
            list.sort_unstable();
            changes.truncated |= list.len() > MOST_LISTED;
            list.truncate(MOST_LISTED);
        }
        changes
    }

    /// Whether `file`, or a folder around it, was made or renamed after `since`.
    fn moved_since(&self, file: &Path, since: SystemTime) -> bool {
        let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let since = (since.as_secs() as i64, i64::from(since.subsec_nanos()));
        let changed = |path: &Path| {
            fs::symlink_metadata(self.root.join(path)).is_ok_and(|metadata| {
                let changed = (metadata.ctime(), metadata.ctime_nsec());
                // Changing a folder's entries sets both its mtime and its ctime. A rename sets only
                // ctime.
                changed >= since
                    && (!metadata.is_dir() || changed != (metadata.mtime(), metadata.mtime_nsec()))
            })
        };
        file.ancestors().take_while(|path| *path != Path::new("")).any(changed)
    }

    /// The files at or under `start`. Each folder is watched before it is read, so that no
    /// change between those two steps is missed.
    fn scan(&mut self, start: &Path) -> BTreeMap<PathBuf, Stamp> {
        if start == Path::new("") {
            self.is_partial = false;
        }
        let (mut found, mut paths) = (BTreeMap::new(), vec![start.to_owned()]);
        while let Some(path) = paths.pop() {
            let absolute = self.root.join(&path);
            let Ok(metadata) = fs::symlink_metadata(&absolute) else { continue };
            if self.own_files.contains(&metadata) || self.rules.skips(&path, metadata.is_dir()) {
                continue;
            }
            if found.len() >= MOST_FILES {
                self.is_partial = true;
                break;
            }
            if metadata.is_dir() {
                self.events.watch(absolute.components().as_path());
                let entries = fs::read_dir(&absolute).into_iter().flatten().flatten();
                paths.extend(entries.map(|entry| path.join(entry.file_name())));
            } else {
                found.insert(path, Stamp::of(&metadata));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use cleat_proto::paths::Paths;

    use super::*;

    /// The tree of the folder `root` in `scratch`.
    fn tree_in(scratch: &Path) -> Tree {
        let [root, state, marker] = ["root", "state", "marker"].map(|it| scratch.join(it));
        let (config, socket) = (state.join("config.toml"), state.join("host.sock"));
        let own_files = OwnFiles::new(Paths { state, config, socket, host: "host".into() });
        Tree::new(root, own_files, Events::start(marker))
    }

    #[test]
    fn lists_are_whole_again_once_every_file_has_been_seen() {
        let scratch = tempfile::tempdir().unwrap();
        fs::create_dir(scratch.path().join("root")).unwrap();
        let mut tree = tree_in(scratch.path());
        tree.is_partial = true;
        fs::write(tree.root.join(".gitignore"), "huge/").unwrap();
        assert_eq!([tree.update().truncated, tree.update().truncated], [true, false]);
    }

    #[test]
    fn a_root_that_is_removed_and_made_again_is_still_watched() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("root");
        let write = |name: &str| {
            fs::create_dir_all(&root).unwrap();
            fs::write(root.join(name), "").unwrap();
            vec![root.join(name).to_str().unwrap().to_owned()]
        };
        let first = write("first");
        let mut tree = tree_in(scratch.path());
        fs::remove_dir_all(&root).unwrap();
        assert_eq!(tree.update().deleted, first);
        for name in ["second", "third"] {
            let written = write(name);
            assert_eq!(tree.update().created, written);
        }
    }
}
