//! `cleatctl history`

use std::time::{Duration, SystemTime};

use cleat_proto::Target;
use cleat_proto::v2::{self, Report, field};

use super::list;
use crate::client::Client;
use crate::print::{Format, cell, span, table};
use crate::schema::Flags;

/// List a session's past commands, also after it has closed
#[derive(clap::Args)]
pub struct History {
    /// A session's name, or its id from `list` [default: this project's only session]
    name: Option<Target>,
    #[command(flatten)]
    call: Flags<v2::History>,
    #[command(flatten)]
    format: Format,
}

impl History {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let session = list::named_or_only(self.name, client).await?;
        let report = client.invoke(self.call.0.session(session)).await?;
        Ok(self.format.print(report, describe)?)
    }
}

fn describe(report: &Report) -> String {
    let age = |started: &u64| {
        (SystemTime::UNIX_EPOCH + Duration::from_millis(*started)).elapsed().unwrap_or_default()
    };
    let header =
        ["ID", "AGE", "TOOK", "STATUS", "BY", "DIRECTORY", "COMMAND"].map(String::from).to_vec();
    let rows = field!(report, History).into_iter().flatten().map(|command| {
        vec![
            cell(field!(command, CommandId)),
            cell(field!(command, StartedMs).map(age).map(span)),
            cell(field!(command, DurationMs).copied().map(Duration::from_millis).map(span)),
            cell(field!(command, ExitCode).and_then(Option::as_ref)),
            cell(field!(command, By)),
            cell(field!(command, Cwd)),
            cell(field!(command, Command)),
        ]
    });
    table([header].into_iter().chain(rows))
}
