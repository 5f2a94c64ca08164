//! `cleatctl kill`

use cleat_proto::{Action, Target};

use super::print::Format;
use crate::client::Client;

/// Close a session, and end all its processes
#[derive(clap::Args)]
pub struct Kill {
    /// A session's name, or its id from `list`
    name: Target,
    #[command(flatten)]
    format: Format,
}

impl Kill {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        Ok(self.format.print(client.act(self.name, Action::Close).await?, |_| String::new())?)
    }
}
