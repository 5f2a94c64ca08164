//! Stands in for events where the system has none that arrive in order and in time.

use std::path::{Path, PathBuf};

use super::Touched;

/// A source that never knows what was touched.
pub struct Events;

impl Events {
    pub fn start(_marker: PathBuf) -> Self {
        Self
    }

    pub fn watch(&mut self, _folder: &Path) {}

    pub fn take(&mut self) -> Touched {
        None
    }
}
