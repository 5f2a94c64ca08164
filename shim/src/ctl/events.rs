//! `cleatctl events`

use std::time::Duration;

use anyhow::bail;
use cleat_proto::v2::{self, EventKind, Report, field};

use crate::client::{Client, Error};
use crate::print::{Format, cell, plain, span};
use crate::schema::Flags;

/// Print a line whenever a command starts, ends or wants input, and when a session closes
#[derive(clap::Args)]
pub struct Events {
    #[command(flatten)]
    call: Flags<v2::Events>,
    #[command(flatten)]
    format: Format,
}

impl Events {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let mut stream = client.start(self.call.0).await?;
        loop {
            match stream.next_item().await {
                Ok(Some(event)) => self.format.print(event, describe)?,
                Ok(None) | Err(Error::Lost) => bail!("the daemon has stopped"),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// The kind of event, the session, the command's id, how that stands, and its text.
fn describe(event: &Report) -> String {
    let standing = match field!(event, Event) {
        Some(EventKind::Ended) => {
            let status = cell(field!(event, ExitCode).and_then(Option::as_ref));
            let took = field!(event, DurationMs).copied().map(Duration::from_millis).map(span);
            format!("status {status} after {}", cell(took))
        }
        Some(EventKind::Missed) => format!("{} events", cell(field!(event, Count))),
        _ => cell(field!(event, State)),
    };
    let session = cell(field!(event, Session)) + &cell(field!(event, Id));
    let (id, command) = (cell(field!(event, CommandId)), cell(field!(event, Command)));
    let parts = [format!("{:7}", cell(field!(event, Event))), session, id, standing, command];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    plain(parts.join("  ").trim_end()) + "\n"
}
