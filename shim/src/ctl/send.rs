//! `cleatctl send`

use std::process::ExitCode;

use cleat_proto::Target;
use cleat_proto::v2::{SendKeys, field};

use super::read_input;
use crate::client::Client;
use crate::print::{self, Format};
use crate::schema::Flags;

/// Type at a session, and print the screen once the program has reacted
///
/// With --pattern the status is 1 if the screen does not come to match.
#[derive(clap::Args)]
pub struct Send {
    /// A session's name, or its id from `list`
    name: Target,
    /// Text, sent as it is
    keys: Option<String>,
    /// Read the text from stdin, which keeps a secret out of the process list
    #[arg(long, conflicts_with = "keys")]
    stdin: bool,
    #[command(flatten)]
    call: Flags<SendKeys>,
    #[command(flatten)]
    format: Format,
}

impl Send {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let Self { name, keys, stdin, call: Flags(call), format } = self;
        let text = if stdin { read_input()? } else { keys.unwrap_or_default() };
        let report = client.invoke(call.session(name).keys(text)).await?;
        let status = u8::from(field!(report, Matched) == Some(&false));
        format.print(report, print::text)?;
        Ok(status.into())
    }
}
