//! A byte string in a record.

use std::borrow::Cow;
use std::ffi::OsString;
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Bytes that are borrowed for writing and owned once read. Paths are saved like this too, since
/// serde refuses a path that is not UTF-8.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bytes<'a>(Cow<'a, [u8]>);

impl<'a> Bytes<'a> {
    pub fn of_path(path: &'a Path) -> Self {
        path.as_os_str().as_bytes().into()
    }

    /// A path that is absent is saved as an empty one.
    pub fn of_optional_path(path: Option<&'a Path>) -> Self {
        path.map(Self::of_path).unwrap_or_default()
    }

    pub fn into_vec(self) -> Vec<u8> {
        self.0.into_owned()
    }

    pub fn into_path(self) -> PathBuf {
        OsString::from_vec(self.into_vec()).into()
    }

    pub fn into_optional_path(self) -> Option<PathBuf> {
        (!self.0.is_empty()).then(|| self.into_path())
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<'a> From<&'a [u8]> for Bytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<Vec<u8>> for Bytes<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Bytes<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_bytes::deserialize::<Vec<u8>, D>(deserializer).map(Self::from)
    }
}
