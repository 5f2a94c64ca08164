//! The settings that a session is created with, and keeps for life.

use std::path::PathBuf;

use cleat_proto::{Role, Size};

use super::launchers::Launchers;
use crate::saved::{Bytes, v2 as saved};

/// What a session is created with.
#[derive(Debug, Clone)]
pub struct Setup {
    /// Where it starts.
    pub directory: PathBuf,
    /// Its terminal's size.
    pub size: Size,
    /// The command that it runs in place of a shell.
    pub program: Option<String>,
    /// Who created it.
    pub creator: Role,
    /// The programs that may open a nested shell.
    pub launchers: Launchers,
    /// What a person runs to attach.
    pub attach_command: String,
}

impl Setup {
    pub(super) fn save(&self) -> saved::Setup<'_> {
        saved::Setup {
            directory: Bytes::of_path(&self.directory),
            size: self.size,
            program: self.program.as_deref().map(Into::into),
            creator: self.creator,
            launchers: self.launchers.save(),
            attach_command: self.attach_command.as_str().into(),
        }
    }

    pub(super) fn restore(saved: saved::Setup) -> Self {
        Self {
            directory: saved.directory.into_path(),
            size: saved.size,
            program: saved.program.map(Into::into),
            creator: saved.creator,
            launchers: Launchers::restore(saved.launchers),
            attach_command: saved.attach_command.into(),
        }
    }
}
