//! `cleatctl wait`

use std::process::ExitCode;

use cleat_proto::v2::{self, Until, field};
use cleat_proto::{State, Target};

use super::{TIMED_OUT, list};
use crate::client::Client;
use crate::print::{self, Format};
use crate::schema::Flags;

/// The exit status when the command has stopped to ask for input.
const WANTS_INPUT: u8 = 125;

/// Wait for a session's command, and exit with its status
///
/// With --pattern or --port the status is 0 for a match, and 1 if the command ended without one.
/// It is 124 at the timeout, and 125 if the command waits for input. With --sessions it prints the
/// name of the session that the status is about.
#[derive(clap::Args)]
#[command(mut_arg("timeout", |flag| flag.default_value("3600")))]
pub struct Wait {
    /// A session's name, or its id from `list` [default: this project's only session]
    #[arg(conflicts_with = "sessions")]
    name: Option<Target>,
    #[command(flatten)]
    call: Flags<v2::Wait>,
    #[command(flatten)]
    format: Format,
}

impl Wait {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let Self { name, call: Flags(call), format } = self;
        let (until, has_condition) = (call.until, call.pattern.is_some() || call.port.is_some());
        let is_for_many = !call.sessions.is_empty();
        let session =
            if is_for_many { Target::Default } else { list::named_or_only(name, client).await? };
        let report = client.invoke(call.session(session)).await?;
        let has_output = field!(report, Output).is_some_and(|text| !text.is_empty())
            || field!(report, Stderr).is_some();
        let status =
            match (field!(report, Matched), field!(report, Completed), field!(report, State)) {
                (Some(true), ..) => 0,
                (Some(false), Some(true), _) => 1,
                (None, Some(true), _) => {
                    field!(report, ExitCode).copied().flatten().unwrap_or(0) as u8
                }
                _ if until == Until::Output && !has_condition && has_output => 0,
                (None, _, Some(state)) if until == Until::Attention && *state != State::Running => {
                    print::note(&format!("the command wants input (state: {state})"));
                    WANTS_INPUT
                }
                _ => TIMED_OUT,
            };
        format.print(report, |report| {
            field!(report, Session).map_or(String::new(), |name| format!("{name}\n"))
        })?;
        Ok(status.into())
    }
}
