//! `cleatctl secret`

use std::io::{self, Read};

use anyhow::Context;
use cleat_proto::v2::{ListSecrets, SetSecret, field};
use rustix::termios::{self, LocalModes, OptionalActions, Termios};

use crate::client::Client;
use crate::print::{self, Format};

/// The most bytes that are read from stdin. The daemon refuses a far shorter value.
const MOST_INPUT: u64 = 1 << 20;

/// Give this project's agents values that they can use and never see
#[derive(clap::Subcommand)]
pub enum Secret {
    /// Read a value from stdin, or ask for it, and keep it in the daemon's memory
    Set {
        /// The name of the variable that a command gets it in
        name: String,
    },
    /// List the names
    List(Format),
    /// Drop a value. It is then no longer masked
    Remove {
        /// The secret's name
        name: String,
    },
}

impl Secret {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        match self {
            Self::Set { name } => {
                let value = read_value(&name).context("cannot read the value")?;
                client.invoke(SetSecret::default().name(name).value(Some(value))).await?;
            }
            Self::List(format) => {
                let report = client.invoke(ListSecrets::default()).await?;
                format.print(report, |report| {
                    let names = field!(report, Secrets).into_iter().flatten();
                    names.map(|name| print::plain(name) + "\n").collect()
                })?;
            }
            Self::Remove { name } => drop(client.invoke(SetSecret::default().name(name)).await?),
        }
        Ok(())
    }
}

fn read_value(name: &str) -> io::Result<String> {
    let text = match termios::tcgetattr(io::stdin()) {
        Ok(settings) => ask(name, &settings)?,
        Err(_) => io::read_to_string(io::stdin().take(MOST_INPUT))?,
    };
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}

/// Reads a line with echo off. The terminal stays in line mode, so that inside a session this
/// counts as a password prompt.
fn ask(name: &str, settings: &Termios) -> io::Result<String> {
    let mut hidden = settings.clone();
    hidden.local_modes = settings.local_modes.difference(LocalModes::ECHO) | LocalModes::ECHONL;
    termios::tcsetattr(io::stdin(), OptionalActions::Flush, &hidden)?;
    eprint!("Value for {}: ", print::plain(name));
    let line = io::stdin().lines().next().transpose();
    // The rest of a paste with several lines must not run in the shell.
    termios::tcsetattr(io::stdin(), OptionalActions::Flush, settings)?;
    Ok(line?.unwrap_or_default())
}
