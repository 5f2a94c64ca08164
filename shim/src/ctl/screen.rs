//! `cleatctl screen`

use std::io::{self, IsTerminal};

use anyhow::ensure;
use cleat_proto::{Action, ScreenFormat, Target, field};

use super::list;
use super::print::{self, Format};
use crate::client::Client;

/// Print a session's screen
#[derive(clap::Args)]
pub struct Screen {
    /// A session's name, or its id from `list` [default: this project's only session]
    name: Option<Target>,
    /// `ansi` keeps the colours, and `png` writes a picture to stdout
    #[arg(long = "format", value_name = "FORMAT", default_value = "plain")]
    #[arg(value_parser = ["plain", "ansi", "png"])]
    form: String,
    /// How many earlier rows to print first
    #[arg(long, value_name = "ROWS", default_value_t = 0)]
    scrollback: u32,
    #[command(flatten)]
    format: Format,
}

impl Screen {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let format = match self.form.as_str() {
            "ansi" => ScreenFormat::Ansi,
            "png" => ScreenFormat::Png,
            _ => ScreenFormat::Plain,
        };
        if format == ScreenFormat::Png {
            ensure!(!self.format.is_json(), "a picture cannot be printed as JSON");
            ensure!(!io::stdout().is_terminal(), "send the picture to a file, with `> screen.png`");
        }
        let action = Action::ReadScreen { format, scrollback: self.scrollback };
        let report = client.act(list::named_or_only(self.name, client).await?, action).await?;
        match field!(report, Png) {
            Some(png) => Ok(print::bytes(png)?),
            None => Ok(self.format.print(report, print::text)?),
        }
    }
}
