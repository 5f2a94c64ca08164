//! `cleatctl run`

use std::process::ExitCode;

use anyhow::anyhow;
use cleat_proto::text::quote;
use cleat_proto::v2::{self, Interrupt, OnTimeout, field};
use cleat_proto::{Target, Timeout};
use tokio::signal::unix::{SignalKind, signal};

use super::{TIMED_OUT, print};
use crate::client::{Client, Update};
use crate::schema::Flags;

const INTERRUPTED: u8 = 130;

/// Run a command in a persistent shell, and exit with its status
#[derive(clap::Args)]
pub struct Run {
    /// The session, which is created if need be
    #[arg(short, long, value_name = "NAME", default_value = "cli")]
    session: Target,
    /// Stop the command after this many seconds, and exit 124
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<Timeout>,
    #[command(flatten)]
    call: Flags<v2::Run>,
    /// One argument is shell text. Several are a program and its arguments, taken as they are
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Run {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let text = match &self.command[..] {
            [text] => text.clone(),
            words => quote(words),
        };
        let command = text.try_into().map_err(|invalid| anyhow!("the command {invalid}"))?;
        let mut run =
            self.call.0.session(self.session.clone()).command(command).stream(Some(print::style()));
        if let Some(timeout) = self.timeout {
            run = run.timeout(timeout).on_timeout(OnTimeout::Recover);
        }

        let is_fork = run.fork;

        let mut ctrl_c = signal(SignalKind::interrupt())?;
        let mut call = tokio::select! {
            call = client.start(run) => call?,
            _ = ctrl_c.recv() => return Ok(INTERRUPTED.into()),
        };
        let session = if is_fork { Target::Name(client.fork_name(&call)) } else { self.session };
        let interrupt =
            |force| client.start(Interrupt::default().session(session.clone()).force(force));
        let (mut started, mut interruption, mut unwritable) = (false, None, None);
        let report = loop {
            tokio::select! {
                event = call.next() => match event? {
                    Update::Reply(report) => break report,
                    Update::Notice(notice) => print::note(&notice),
                    Update::Item(_) => {}
                    Update::Output(bytes) => {
                        started = true;
                        if unwritable.is_none() && let Err(error) = print::bytes(&bytes) {
                            // As in a pipeline, the command ends when its reader does.
                            unwritable = Some(error);
                            interruption = Some(interrupt(true).await?);
                        }
                    }
                },
                _ = ctrl_c.recv() => {
                    if !started {
                        // What runs in the session now is somebody else's.
                        return Ok(INTERRUPTED.into());
                    }
                    interruption = Some(interrupt(interruption.is_some()).await?);
                }
            }
        };
        if let Some(error) = unwritable {
            return Err(error.into());
        }
        print::notices(&report);
        if self.timeout.is_some() && interruption.is_none() && field!(report, Recovered).is_some() {
            return Ok(TIMED_OUT.into());
        }
        Ok((field!(report, ExitCode).copied().flatten().unwrap_or(1) as u8).into())
    }
}
