//! `cleatctl list`

use std::io;

use anyhow::{Context, bail, ensure};
use cleat_proto::Target;
use cleat_proto::v2::{self, Report, field};

use crate::client::Client;
use crate::print::{self, Format, cell, or_dash, table};
use crate::schema::Flags;

/// List this project's sessions
#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    call: Flags<v2::List>,
    #[command(flatten)]
    format: Format,
}

impl List {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let all = self.call.0.all;
        let report = client.invoke(self.call.0).await?;
        Ok(self.format.print(report, |report| describe(report, all))?)
    }
}

/// The session that was named, or else this project's only one.
pub async fn named_or_only(name: Option<Target>, client: &Client) -> anyhow::Result<Target> {
    if let Some(target) = name {
        return Ok(target);
    }
    let report = client.invoke(v2::List::default()).await?;
    match field!(report, Sessions).map_or(&[][..], Vec::as_slice) {
        [] => bail!("this project has no sessions; `cleatctl list --all` shows every project's"),
        [session] if let Some(id) = field!(session, Id) => Ok(Target::Id(*id)),
        _ => bail!("name one of this project's sessions:\n{}", describe(&report, false)),
    }
}

/// This project's only session, or the one that the person picks. A project without any offers
/// those of the others.
pub async fn choose(client: &Client) -> anyhow::Result<Target> {
    let mut report = client.invoke(v2::List::default()).await?;
    let all = field!(report, Sessions).is_none_or(Vec::is_empty);
    if all {
        report = client.invoke(v2::List::default().all(true)).await?;
    }
    let ids: Vec<_> = field!(report, Sessions)
        .into_iter()
        .flatten()
        .filter_map(|session| field!(session, Id))
        .collect();
    ensure!(!ids.is_empty(), "there are no sessions; `cleatctl start NAME` opens one");
    if ids.len() == 1 && !all {
        return Ok(Target::Id(*ids[0]));
    }
    let lines = describe(&report, all);
    let number = |index: usize| if index == 0 { String::new() } else { index.to_string() };
    let menu: String = lines
        .lines()
        .enumerate()
        .map(|(index, line)| format!("{:>3}  {line}\n", number(index)))
        .collect();
    print::bytes(format!("{menu}Attach to (number or name): ").as_bytes())?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    match answer.trim().parse::<usize>() {
        Ok(number) => ids
            .get(number.wrapping_sub(1))
            .map(|id| Target::Id(**id))
            .context("no session has that number"),
        Err(_) => answer.trim().parse().ok().context("no session was chosen"),
    }
}

fn describe(report: &Report, with_projects: bool) -> String {
    const PROJECT_COLUMN: usize = 4;
    let Some(sessions) = field!(report, Sessions).filter(|sessions| !sessions.is_empty()) else {
        return if with_projects {
            "No sessions.\n"
        } else {
            "No sessions in this project. --all lists every project's.\n"
        }
        .into();
    };
    let header = "SESSION ID STATE PID PROJECT HOLDER STATUS SANDBOX DIRECTORY COMMAND";
    let header: Vec<_> = header.split(' ').map(String::from).collect();
    let rows = sessions.iter().map(|session| {
        vec![
            cell(field!(session, Session)),
            cell(field!(session, Id)),
            cell(field!(session, State)),
            cell(field!(session, Pid).and_then(Option::as_ref)),
            cell(field!(session, Project)),
            or_dash(field!(session, HeldBy)),
            or_dash(field!(session, LastExitCode)),
            or_dash(field!(session, Sandbox)),
            cell(field!(session, Cwd)),
            cell(field!(session, Command)),
        ]
    });
    table([header].into_iter().chain(rows).map(|mut row| {
        if !with_projects {
            row.remove(PROJECT_COLUMN);
        }
        row
    }))
}
