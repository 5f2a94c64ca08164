//! `cleatctl open`

use cleat_proto::Target;
use cleat_proto::v2::Describe;

use super::list;
use crate::client::Client;
use crate::print::Format;
use crate::schema::Flags;
use crate::window;

/// Attach to a session in a new tmux pane or window
#[derive(clap::Args)]
pub struct Open {
    /// A session's name, or its id from `list` [default: this project's only session]
    name: Option<Target>,
    #[command(flatten)]
    call: Flags<Describe>,
    #[command(flatten)]
    format: Format,
}

impl Open {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let session = list::named_or_only(self.name, client).await?;
        let report = window::show(client, self.call.0.session(session), None).await?;
        Ok(self.format.print(report, |_| String::new())?)
    }
}
