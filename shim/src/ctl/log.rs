//! `cleatctl log`

use cleat_proto::v2::{self, Field};
use cleat_proto::{Style, Target};

use super::list;
use crate::client::{Client, Update};
use crate::print::{self, Format};
use crate::schema::Flags;

/// Print a command's stored output, also after its session has closed
#[derive(clap::Args)]
#[command(mut_arg("cast", |flag| flag.conflicts_with_all(["follow", "json"])))]
pub struct Log {
    /// A session's name, or its id from `list` [default: this project's only session]
    name: Option<Target>,
    /// The command's id, from `history` [default: the latest]
    command_id: Option<u64>,
    #[command(flatten)]
    call: Flags<v2::Log>,
    #[command(flatten)]
    format: Format,
}

impl Log {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        // Old output is shown as text. Its escape codes were meant for another terminal and time.
        let log = self.call.0.command_id(self.command_id).style(Style::Plain);
        let mut call =
            client.start(log.session(list::named_or_only(self.name, client).await?)).await?;
        let mut output = Vec::new();
        loop {
            match call.next().await? {
                Update::Output(bytes) if self.format.is_json() => output.extend(bytes),
                Update::Output(bytes) => print::bytes(&bytes)?,
                Update::Notice(notice) => print::note(&notice),
                Update::Item(_) => {}
                Update::Reply(mut report) => {
                    report.0.insert(
                        0,
                        Field::Output(String::from_utf8_lossy(&output).trim_end().into()),
                    );
                    return Ok(self.format.print(report, |_| String::new())?);
                }
            }
        }
    }
}
