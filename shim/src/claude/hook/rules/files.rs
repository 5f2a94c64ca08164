//! The files that a command names. Claude Code checks them for well-known programs, even where a
//! rule allows the command.

use std::path::{Component, Path, PathBuf};

use crate::claude::hook::is_among;
use crate::claude::hook::syntax::Word;

const READERS: &str = "\
    . awk base64 bat cat cd cksum cmp column comm cut diff du egrep fgrep file find fold git grep \
    head hexdump jq less ls md5sum more nl od paste pushd readlink realpath rev rg sha1sum \
    sha256sum sort source stat strings tac tail tr tree uniq wc xxd";
const WRITERS: &str =
    "chmod chown cp dd install ln mkdir mv rm rmdir rsync sed shred tee touch truncate unlink";

/// What is done to a file. Writing counts as reading too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

/// What the program with this `name` does to the files among its arguments, if that is known.
pub fn access_of(name: &str) -> Option<Access> {
    let known = [(READERS, Access::Read), (WRITERS, Access::Write)];
    known.into_iter().find(|(names, _)| is_among(names, name)).map(|(_, access)| access)
}

/// The parts of an argument that may be a path: all of it, or the value of an option.
pub fn candidates(Word { text, .. }: &Word) -> impl Iterator<Item = &str> {
    let is_short_option = text.starts_with('-') && !text.starts_with("--");
    let attached = text.get(2..).filter(|_| is_short_option);
    let value = text.split_once('=').map(|(_, value)| value);
    [Some(text.as_str()), attached, value].into_iter().flatten().filter(|it| !it.is_empty())
}

/// `path` without `.` and `..`, by its spelling alone.
pub fn normalize(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut whole, part| {
        match part {
            Component::ParentDir => drop(whole.pop()),
            _ => whole.push(part),
        }
        whole
    })
}

/// Where `path` leads, through the links in as much of it as exists. A link to nothing gives
/// `None`.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    Some(normalize(&existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?)))
}
