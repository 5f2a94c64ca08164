//! `cleatctl forget`

use cleat_proto::{Target, v2};

use crate::client::Client;

/// Remove a session's stored commands and output, and clear its screen
#[derive(clap::Args)]
pub struct Forget {
    /// A session's name, or its id from `list`. It may be closed
    name: Target,
    /// Only this command, from `history`
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    id: Option<u64>,
}

impl Forget {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        client.invoke(v2::Forget::default().session(self.name).command_id(self.id)).await?;
        Ok(())
    }
}
