//! `cleatctl screen`

use std::io::{self, IsTerminal};

use anyhow::ensure;
use cleat_proto::v2::{ReadScreen, field};
use cleat_proto::{ScreenFormat, Target};

use super::list;
use crate::client::Client;
use crate::print::{self, Format};
use crate::schema::Flags;

/// Print a session's screen
#[derive(clap::Args)]
pub struct Screen {
    /// A session's name, or its id from `list` [default: this project's only session]
    name: Option<Target>,
    #[command(flatten)]
    call: Flags<ReadScreen>,
    #[command(flatten)]
    format: Format,
}

impl Screen {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let Flags(call) = self.call;
        if call.format == ScreenFormat::Png {
            ensure!(!self.format.is_json(), "a picture cannot be printed as JSON");
            ensure!(!io::stdout().is_terminal(), "send the picture to a file, with `> screen.png`");
        }
        let report =
            client.invoke(call.session(list::named_or_only(self.name, client).await?)).await?;
        match field!(report, Png) {
            Some(png) => Ok(print::bytes(png)?),
            None => Ok(self.format.print(report, print::text)?),
        }
    }
}
