//! `cleatctl start` and `cleatctl restart`

use std::ffi::OsString;

use cleat_proto::{SessionName, Target, v2};

use crate::client::Client;
use crate::print::{self, Format};
use crate::schema::Flags;

/// Start a session with a program or a shell in it, and print its first screen
#[derive(clap::Args)]
pub struct Start {
    /// A new name
    name: SessionName,
    #[command(flatten)]
    call: Flags<v2::Start>,
    #[command(flatten)]
    format: Format,
    /// A program and its arguments [default: a shell]
    #[arg(trailing_var_arg = true, conflicts_with_all = ["shell", "rc"])]
    command: Vec<OsString>,
}

/// End a session's processes, and start it again as it first was
#[derive(clap::Args)]
pub struct Restart {
    /// A session's name, or its id from `list`
    name: Target,
    #[command(flatten)]
    call: Flags<v2::Restart>,
    #[command(flatten)]
    format: Format,
}

impl Start {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let call = self.call.0.session(Target::Name(self.name)).words(self.command);
        Ok(self.format.print(client.invoke(call).await?, print::text)?)
    }
}

impl Restart {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        Ok(self.format.print(client.invoke(self.call.0.session(self.name)).await?, print::text)?)
    }
}
