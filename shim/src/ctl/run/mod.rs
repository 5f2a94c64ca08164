//! `cleatctl run`

mod follow;

use std::process::ExitCode;

use anyhow::anyhow;
use cleat_proto::text::quote;
use cleat_proto::v2::{self, OnTimeout};
use cleat_proto::{Target, Timeout};

use super::terminal;
use crate::client::Client;
use crate::print;
use crate::schema::Flags;

const NO_TTY: &str = "Give it pipes, and keep its stdout and stderr apart and exact";

/// Run a command in a persistent shell, and exit with its status
///
/// Ctrl-C stops the command. With --stdin, --no-tty, --fork or --interactive, SIGTERM and SIGHUP
/// stop it too. Without those, they leave it running in its session.
#[derive(clap::Args)]
#[command(mut_arg("tty", |flag| flag.help(NO_TTY)))]
pub struct Run {
    /// The session, which is created if need be
    #[arg(short, long, value_name = "NAME", default_value = "cli")]
    session: Target,
    /// Stop the command after this many seconds, and exit 124
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<Timeout>,
    /// Pass stdin on to it, byte for byte
    #[arg(long)]
    stdin: bool,
    /// Lend it this terminal until it ends
    #[arg(short, long, conflicts_with_all = ["stdin", "tty"])]
    interactive: bool,
    #[command(flatten)]
    call: Flags<v2::Run>,
    /// One argument is shell text. Several are a program and its arguments, taken as they are
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Run {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let Self { session, timeout, stdin, interactive, call: Flags(mut run), command } = self;
        let text = match &command[..] {
            [text] => text.clone(),
            words => quote(words),
        };
        run.command = text.try_into().map_err(|invalid| anyhow!("the command {invalid}"))?;
        run.ends_with_call = stdin || interactive || run.fork || !run.tty;
        if let Some(timeout) = timeout {
            run = run.timeout(timeout).on_timeout(OnTimeout::Recover);
        }
        if interactive {
            terminal::require("run --interactive")?;
            (run.cols, run.rows) = terminal::size().map(|size| (size.cols, size.rows)).unzip();
        }
        let run = run.session(session).stdin(stdin).interactive(interactive);
        follow::run(client, run.stream(Some(print::style()))).await.map(ExitCode::from)
    }
}
