//! How the fields that serde cannot take as they are go into a checkpoint.

use std::collections::VecDeque;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A path as its bytes, since serde refuses one that is not UTF-8.
pub mod path {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;
    use std::path::{Path, PathBuf};

    use super::*;

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(path.as_os_str().as_encoded_bytes())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(OsString::from_vec(serde_bytes::deserialize(from)?).into())
    }
}

/// A path that may be absent, which is written as an empty one.
pub mod optional_path {
    use std::path::{Path, PathBuf};

    use super::*;

    pub fn serialize<S: Serializer>(path: &Option<PathBuf>, to: S) -> Result<S::Ok, S::Error> {
        path::serialize(path.as_deref().unwrap_or(Path::new("")), to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Option<PathBuf>, D::Error> {
        Ok(Some(path::deserialize(from)?).filter(|path| !path.as_os_str().is_empty()))
    }
}

/// A terminal as its size. Its contents are saved apart, and far less often.
pub mod terminal {
    use super::*;
    use crate::engine::terminal::Terminal;

    pub fn serialize<S: Serializer>(terminal: &Terminal, to: S) -> Result<S::Ok, S::Error> {
        terminal.size().serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Terminal, D::Error> {
        Deserialize::deserialize(from).map(Terminal::new)
    }
}

/// The last two of a list.
pub fn latest<T: Serialize, S: Serializer>(all: &VecDeque<T>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(all.range(all.len().saturating_sub(2)..))
}

/// The last of a list.
pub fn last<T: Serialize, S: Serializer>(all: &[T], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(all.last())
}
