//! `cleatctl setup`

use std::process::ExitCode;

use anyhow::{Context, ensure};
use cleat_proto::config::Config;

use super::config;
use crate::client::{Client, installed};
use crate::print;
use crate::setup::{AgentClient, Change, Settings, programs};

/// Register cleat with your agents' clients, and turn on its sandbox and its masking of secrets
///
/// It prints each change, and keeps everything else in their files.
#[derive(clap::Args)]
pub struct Setup {
    /// The clients [default: those that you have]
    #[arg(value_name = "CLIENT")]
    clients: Vec<AgentClient>,
    /// Only print what would change
    #[arg(long)]
    dry_run: bool,
    /// Take cleat out of the clients. Its own config and history stay
    #[arg(long)]
    remove: bool,
}

impl Setup {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let found = AgentClient::ALL.into_iter().filter(|it| it.is_found()).collect();
        let agents = if self.clients.is_empty() { found } else { self.clients.clone() };
        ensure!(
            self.remove || !agents.is_empty(),
            "found no client to set up; name one of {}, or have another MCP client run {}",
            AgentClient::ALL.map(AgentClient::name).join(", "),
            installed("cleat-mcp").display()
        );
        let mut outcomes = Vec::new();
        if self.remove {
            outcomes.extend(agents.iter().map(|it| self.carry_out(it.name(), it.unregister())));
        } else {
            let (programs, copying) = programs::lasting_folder()?;
            if let Some(copying) = copying {
                self.carry_out("cleat", Ok(vec![copying]))?;
            }
            outcomes.push(self.carry_out("cleat", self.protection(client).await));
            let register = |it: &AgentClient| self.carry_out(it.name(), it.register(&programs));
            outcomes.extend(agents.iter().map(register));
        }

        if self.dry_run {
            print::line("This was a dry run, so nothing has changed.")?;
        } else if outcomes.iter().any(|outcome| matches!(outcome, Ok(true))) {
            print::line("Restart the clients that are running, so that they see this.")?;
        }
        let faults: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
        faults.iter().for_each(|fault| print::note(&format!("{fault:#}")));
        Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Applies and prints the changes for `subject`, and says whether there were any.
    fn carry_out(
        &self,
        subject: &str,
        changes: anyhow::Result<Vec<Change>>,
    ) -> anyhow::Result<bool> {
        let changes = changes.with_context(|| format!("{subject} is left as it was"))?;
        let has_changes = !changes.is_empty();
        for Change { path, steps, apply } in changes {
            if !self.dry_run {
                apply().context(subject.to_owned())?;
            }
            print::line(print::plain(&format!("{subject}: {}", path.display())))?;
            steps.iter().try_for_each(|step| print::line(format!("  {}", print::plain(step))))?;
        }
        if !has_changes {
            print::line(format!("{subject}: nothing to change"))?;
        }
        Ok(has_changes)
    }

    /// Turns on the sandbox and masking in cleat's own config, unless that mentions them.
    async fn protection(&self, client: &Client) -> anyhow::Result<Vec<Change>> {
        if !self.dry_run {
            let upgraded = client.upgrade_if_running().await;
            upgraded.context("the running daemon would refuse the sandbox and mask_secrets")?;
        }
        let path = config::path_in_force(client).await;
        Config::load(&path)?;
        let mut settings = Settings::read(&path)?;
        settings.set_default(&["mask_secrets"], true)?;
        settings.set_default(&["sandbox", "mode"], "client")?;
        Ok(settings.into_change().into_iter().collect())
    }
}
