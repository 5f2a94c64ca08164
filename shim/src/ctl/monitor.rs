//! `cleatctl monitor`

use std::env;
use std::path::{Path, PathBuf};

use cleat_proto::Role;
use rustix::process::{Pid, getppid};

use crate::claude::hook::monitor;
use crate::client::{Client, project_around};
use crate::environment;

/// Print a line when a command that Claude Code has left running needs it. The plugin runs this
#[derive(clap::Args)]
pub struct Monitor {}

impl Monitor {
    pub async fn run(self, project: Option<&Path>) -> anyhow::Result<()> {
        let own = env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from).filter(|it| it.is_dir());
        let client =
            Client::new(Role::Person, project.or(own.as_deref().map(project_around)), None)?;
        let named = environment::claude_pid();
        let agent = named.and_then(|pid| Pid::from_raw(pid.try_into().ok()?)).or_else(getppid);
        Ok(monitor::run(&client, agent.unwrap_or(Pid::INIT)).await?)
    }
}
