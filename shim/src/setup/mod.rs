//! Registers cleat with the agents' clients, for `cleatctl setup` and `cleatctl doctor`.
//!
//! - `clients` knows where each client keeps its MCP servers.
//! - `plugin` does the same for Claude Code, which gets a plugin.
//! - `programs` finds a lasting folder with cleat's programs.
//! - `settings` changes one of a client's files, with `json` or `toml`.
//!
//! Nothing is written until a [`Change`] is applied, so a dry run takes the same path.

mod clients;
mod json;
mod plugin;
pub mod programs;
mod settings;
mod toml;

use std::path::PathBuf;

pub use self::clients::{AgentClient, Registration};
pub use self::settings::{Document, Settings};
pub use self::toml::Toml;
use crate::environment::{self, user_folders};

/// What is to be done to one file or folder.
pub struct Change {
    pub path: PathBuf,
    /// A line for each part of it.
    pub steps: Vec<String>,
    pub apply: Box<dyn FnOnce() -> anyhow::Result<()>>,
}

/// The folder for the files that `setup` installs.
fn data_folder() -> anyhow::Result<PathBuf> {
    Ok(user_folders()?.data_dir().join("cleat"))
}

/// The folder that the `variable` names, or else the `usual` one in the home directory.
fn folder_from(variable: &str, usual: &str) -> anyhow::Result<PathBuf> {
    match environment::variable(variable) {
        Some(named) => Ok(std::path::absolute(named)?),
        None => Ok(user_folders()?.home_dir().join(usual)),
    }
}
