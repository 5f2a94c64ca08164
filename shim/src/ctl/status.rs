//! `cleatctl status`

use cleat_proto::v2::field;

use crate::client::Client;
use crate::print::{Format, cell, table};

/// Describe the daemon. Exits 3 if none runs, and starts none
#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    format: Format,
}

impl Status {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let status = client.status().await?;
        Ok(self.format.print(status, |report| {
            table([
                vec!["pid".into(), cell(field!(report, Pid).and_then(Option::as_ref))],
                vec!["version".into(), cell(field!(report, Version))],
                vec!["socket".into(), cell(field!(report, Socket))],
                vec!["config".into(), cell(field!(report, Config))],
                vec!["sessions".into(), cell(field!(report, SessionCount))],
            ])
        })?)
    }
}
