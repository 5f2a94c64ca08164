//! `cleatctl wait`

use std::num::NonZeroU16;
use std::process::ExitCode;

use cleat_proto::{Action, MaxChars, State, Target, Timeout, field};

use super::print::{self, Format};
use super::{TIMED_OUT, list};
use crate::client::Client;

/// The exit status when the command has stopped to ask for input.
const WANTS_INPUT: u8 = 125;

/// Wait for a session's command, and exit with its status
///
/// With --pattern or --port the status is 0 for a match, and 1 if the command ended without one.
/// It is 124 at the timeout, and 125 if the command waits for input.
#[derive(clap::Args)]
pub struct Wait {
    /// A session's name, or its id from `list` [default: this project's only session]
    name: Option<Target>,
    /// Return once the command's output matches this regex
    #[arg(long, value_name = "REGEX")]
    pattern: Option<String>,
    /// Return once a new listener is on this TCP port
    #[arg(long)]
    port: Option<NonZeroU16>,
    /// With `exit`, wait on even if the command wants input
    #[arg(long, value_parser = ["attention", "exit"], default_value = "attention")]
    until: String,
    /// The longest wait
    #[arg(long, value_name = "SECONDS", default_value = "3600")]
    timeout: Timeout,
    #[command(flatten)]
    format: Format,
}

impl Wait {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let Self { name, pattern, port, until, timeout, format } = self;
        let until_exit = until == "exit";
        let wait = cleat_proto::Wait {
            timeout,
            max_chars: MaxChars::default(),
            pattern,
            port,
            until_exit,
        };
        let report =
            client.act(list::named_or_only(name, client).await?, Action::Wait(wait)).await?;
        let status =
            match (field!(report, Matched), field!(report, Completed), field!(report, State)) {
                (Some(true), ..) => 0,
                (Some(false), Some(true), _) => 1,
                (None, Some(true), _) => {
                    field!(report, ExitCode).copied().flatten().unwrap_or(0) as u8
                }
                (None, _, Some(state)) if !until_exit && *state != State::Running => {
                    print::note(&format!("the command wants input (state: {state})"));
                    WANTS_INPUT
                }
                _ => TIMED_OUT,
            };
        format.print(report, |_| String::new())?;
        Ok(status.into())
    }
}
