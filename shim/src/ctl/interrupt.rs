//! `cleatctl interrupt`

use cleat_proto::{Action, Recovery, Target, field};

use super::print::Format;
use crate::client::Client;

/// Stop a session's command: Ctrl-C, then a kill, then a new shell, as far as needed
#[derive(clap::Args)]
pub struct Interrupt {
    /// A session's name, or its id from `list`
    name: Target,
    /// Go on even if Ctrl-C brings a REPL or a debugger to its prompt
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    format: Format,
}

impl Interrupt {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let report = client.act(self.name, Action::Interrupt { force: self.force }).await?;
        Ok(self.format.print(report, |report| {
            match (field!(report, Recovered), field!(report, Completed)) {
                (Some(Recovery::Interrupt), _) => "Ctrl-C stopped the command.\n",
                (Some(Recovery::Kill), _) => "The command was killed.\n",
                (Some(Recovery::Respawn), _) => "The shell was replaced.\n",
                (None, Some(false)) => "The program now waits for input. --force ends it.\n",
                (None, _) => "No command was running.\n",
            }
            .into()
        })?)
    }
}
