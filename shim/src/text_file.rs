//! Reads a person's file, and replaces its text while keeping its owner, mode, links and line ends.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;

const BYTE_ORDER_MARK: char = '\u{feff}';
/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// A file as it was when it was read. One that is missing is empty.
pub struct TextFile {
    pub path: PathBuf,
    contents: String,
}

impl TextFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let contents = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        Ok(Self { path: path.into(), contents })
    }

    /// Its text, without a byte order mark.
    pub fn text(&self) -> &str {
        self.contents.trim_start_matches(BYTE_ORDER_MARK)
    }

    /// Gives it a new `text` in one step. Its byte order mark, line ends, mode and links stay.
    pub fn replace(&self, text: &str) -> anyhow::Result<()> {
        let mut contents =
            self.contents[..self.contents.len() - self.text().len()].to_owned() + text;
        if self.contents.contains("\r\n") {
            contents = contents.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        self.write(&contents).with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn write(&self, contents: &str) -> anyhow::Result<()> {
        let is_unchanged = Self::read(&self.path)?.contents == self.contents;
        ensure!(is_unchanged, "another program has just changed it; try again");
        let real = follow_links(&self.path);
        let folder = real.parent().unwrap_or(&real);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let old = fs::metadata(&real).ok();
        ensure!(old.as_ref().is_none_or(|old| !old.permissions().readonly()), "it is read-only");
        if old.as_ref().is_some_and(|old| old.nlink() > 1) {
            // Renaming a new file over this one would break its hard links.
            return Ok(fs::write(&real, contents)?);
        }
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        if let Some(old) = old {
            // Only root can give a file away, and only under root is that needed.
            let _ = fchown(&draft, Some(old.uid()), Some(old.gid()));
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(contents.as_bytes())?;
        draft.as_file().sync_data()?;
        Ok(draft.persist(&real).map(drop)?)
    }
}

/// The JSON in a file's `contents`, or nothing if the file is blank.
pub fn parse_json<T: DeserializeOwned>(contents: &str) -> serde_json::Result<Option<T>> {
    match contents.trim_start_matches(BYTE_ORDER_MARK).trim_end() {
        "" => Ok(None),
        text => serde_json::from_str(text).map(Some),
    }
}

/// Where `path` leads, even if nothing is there yet.
fn follow_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let last = std::iter::successors(Some(path.into()), follow).take(MOST_LINKS).last();
    last.unwrap_or(path.into())
}
