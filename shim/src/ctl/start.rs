//! `cleatctl start` and `cleatctl restart`

use std::ffi::OsString;

use cleat_proto::{Action, Cells, SessionName, Size, Target, Timeout};

use super::print::{self, Format};
use crate::client::Client;

/// Start a session with a program or a shell in it, and print its first screen
#[derive(clap::Args)]
pub struct Start {
    /// A new name
    name: SessionName,
    /// The directory to start in [default: this one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<OsString>,
    /// Add a variable to the environment
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = setting)]
    env: Vec<(OsString, OsString)>,
    /// The shell: bash, zsh, fish or the path of one
    #[arg(long, conflicts_with = "command")]
    shell: Option<OsString>,
    /// Skip your start-up files
    #[arg(long, conflicts_with = "command")]
    no_rc: bool,
    /// The terminal's width
    #[arg(long, default_value = "120", value_parser = cells)]
    cols: Cells,
    /// The terminal's height
    #[arg(long, default_value = "40", value_parser = cells)]
    rows: Cells,
    #[command(flatten)]
    first_screen: FirstScreen,
    /// A program and its arguments [default: a shell]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// End a session's processes, and start it again as it first was
#[derive(clap::Args)]
pub struct Restart {
    /// A session's name, or its id from `list`
    name: Target,
    #[command(flatten)]
    first_screen: FirstScreen,
}

#[derive(clap::Args)]
struct FirstScreen {
    /// The longest wait for the first screen
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    timeout: Timeout,
    #[command(flatten)]
    format: Format,
}

fn setting(text: &str) -> Result<(OsString, OsString), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("it has no `=`")
}

fn cells(text: &str) -> anyhow::Result<Cells> {
    Ok(text.parse::<i64>()?.try_into()?)
}

impl Start {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let Self { name, cwd, env, shell, no_rc, cols, rows, first_screen, command } = self;
        let start = cleat_proto::Start {
            command,
            directory: cwd,
            environment: env,
            shell,
            skip_rc: no_rc,
            size: Size { cols, rows },
        };
        let report =
            client.act(Target::Name(name), Action::Start(start, first_screen.timeout)).await?;
        Ok(first_screen.format.print(report, print::text)?)
    }
}

impl Restart {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let report = client.act(self.name, Action::Restart(self.first_screen.timeout)).await?;
        Ok(self.first_screen.format.print(report, print::text)?)
    }
}
