//! `cleatctl kill`

use cleat_proto::Target;
use cleat_proto::v2::Close;

use crate::client::Client;
use crate::print::Format;
use crate::schema::Flags;

/// Close a session, and end all its processes
#[derive(clap::Args)]
pub struct Kill {
    /// A session's name, or its id from `list`
    name: Target,
    #[command(flatten)]
    call: Flags<Close>,
    #[command(flatten)]
    format: Format,
}

impl Kill {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let report = client.invoke(self.call.0.session(self.name)).await?;
        Ok(self.format.print(report, |_| String::new())?)
    }
}
