//! `cleatctl interrupt`

use cleat_proto::v2::{self, field};
use cleat_proto::{Recovery, Target};

use crate::client::Client;
use crate::print::Format;
use crate::schema::Flags;

/// Stop a session's command: Ctrl-C, then a kill, then a new shell, as far as needed
#[derive(clap::Args)]
pub struct Interrupt {
    /// A session's name, or its id from `list`
    name: Target,
    #[command(flatten)]
    call: Flags<v2::Interrupt>,
    #[command(flatten)]
    format: Format,
}

impl Interrupt {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let report = client.invoke(self.call.0.session(self.name)).await?;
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
