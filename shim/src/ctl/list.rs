//! `cleatctl list`

use cleat_proto::{Report, Request, field};

use super::print::{Format, cell, table};
use crate::client::Client;

/// List this project's sessions
#[derive(clap::Args)]
pub struct List {
    /// List every project's sessions
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

impl List {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let report = client.call(Request::List { all: self.all, history: 0 }).await?;
        Ok(self.format.print(report, |report| describe(report, self.all))?)
    }
}

/// The table of sessions.
pub fn describe(report: &Report, with_projects: bool) -> String {
    let Some(sessions) = field!(report, Sessions).filter(|sessions| !sessions.is_empty()) else {
        return if with_projects {
            "No sessions.\n"
        } else {
            "No sessions in this project. --all lists every project's.\n"
        }
        .into();
    };
    let header = ["SESSION", "ID", "STATE", "PID", "PROJECT", "DIRECTORY", "COMMAND"]
        .map(String::from)
        .to_vec();
    let rows = sessions.iter().map(|session| {
        vec![
            cell(field!(session, Session)),
            cell(field!(session, Id)),
            cell(field!(session, State)),
            cell(field!(session, Pid).and_then(Option::as_ref)),
            cell(field!(session, Project)),
            cell(field!(session, Cwd)),
            cell(field!(session, Command)),
        ]
    });
    table([header].into_iter().chain(rows).map(|mut row| {
        if !with_projects {
            row.remove(4);
        }
        row
    }))
}
