//! `cleatctl log`

use cleat_proto::{Action, Field, Request, Style, Target};

use super::list;
use super::print::{self, Format};
use crate::client::{Client, Event};

/// Print a command's stored output, also after its session has closed
#[derive(clap::Args)]
pub struct Log {
    /// A session's name, or its id from `list` [default: this project's only session]
    name: Option<Target>,
    /// The command's id, from `history` [default: the latest]
    command_id: Option<u64>,
    /// Go on printing until the command ends
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

impl Log {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        // Old output is shown as text. Its escape codes were meant for another terminal and time.
        let action =
            Action::Log { command_id: self.command_id, follow: self.follow, style: Style::Plain };
        let mut call = client
            .begin(Request::Session(list::named_or_only(self.name, client).await?, action))
            .await?;
        let mut output = Vec::new();
        loop {
            match call.next().await? {
                Event::Output(bytes) if self.format.is_json() => output.extend(bytes),
                Event::Output(bytes) => print::bytes(&bytes)?,
                Event::Notice(notice) => print::note(&notice),
                Event::Reply(mut report) => {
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
