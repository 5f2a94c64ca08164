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

/// The files that the program with this `name` may use, if it is known: what it does to each, the
/// argument that names it, and the part of that which is the path.
pub fn named_by<'a>(name: &str, arguments: &'a [Word]) -> Option<Vec<(Access, &'a Word, &'a str)>> {
    let known = [(READERS, Access::Read), (WRITERS, Access::Write)];
    let (_, access) = known.into_iter().find(|(names, _)| is_among(names, name))?;
    let has_option = |letters: &[char]| {
        arguments.iter().any(|word| word.text.starts_with('-') && word.text.contains(letters))
    };
    // grep's first operand is its pattern, unless an option gives that.
    let pattern = arguments.iter().position(|word| !word.text.starts_with('-'));
    let pattern =
        pattern.filter(|_| is_among("egrep fgrep grep rg", name) && !has_option(&['e', 'f']));
    let mut named = Vec::new();
    for (at, word) in arguments.iter().enumerate() {
        let is_source = name == "cp" && at + 1 < arguments.len() && !has_option(&['t']);
        if Some(at) != pattern && !word.text.starts_with("--exclude=") || word.expands {
            let access = if is_source { Access::Read } else { access };
            named.extend(candidates(word).map(|file| (access, word, file)));
        }
    }
    Some(named)
}

/// The parts of an argument that may be a path: all of it, or the value of an option.
fn candidates(Word { text, .. }: &Word) -> impl Iterator<Item = &str> {
    let is_short_option = text.starts_with('-') && !text.starts_with("--");
    let attached = text.get(2..).filter(|_| is_short_option);
    // Several options can share a dash, as in `grep -nf../patterns`.
    let after_letters = attached.map(|rest| rest.trim_start_matches(char::is_alphanumeric));
    let value = text.split_once('=').map(|(_, value)| value);
    let parts = [Some(text.as_str()), attached, after_letters, value];
    parts.into_iter().flatten().filter(|part| !part.is_empty())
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
    let mut reached = existing.canonicalize().ok()?;
    for part in path.strip_prefix(existing).ok()?.components() {
        match part {
            Component::ParentDir => drop(reached.pop()),
            _ => reached.push(part),
        }
        // A `..` can lead from a missing folder back to one that has links.
        if reached.is_symlink() {
            reached = reached.canonicalize().ok()?;
        }
    }
    Some(reached)
}
