//! `cleatctl send`

use std::io;
use std::process::ExitCode;

use anyhow::Context;
use cleat_proto::{Action, Keys, Target, Timeout, check_input_length, field};

use super::print::{self, Format};
use crate::client::Client;

/// Type at a session, and print the screen once the program has reacted
///
/// With --pattern the status is 1 if the screen does not come to match.
#[derive(clap::Args)]
pub struct Send {
    /// A session's name, or its id from `list`
    name: Target,
    /// Text, sent as it is
    keys: Option<String>,
    /// Read the text from stdin, which keeps a secret out of the process list
    #[arg(long, conflicts_with = "keys")]
    stdin: bool,
    /// Send the text as a paste
    #[arg(long)]
    paste: bool,
    /// A key to press after the text, such as Esc, Up, F5, Ctrl+C or Click:3,7. It can be repeated
    #[arg(short, long, value_name = "KEY")]
    press: Vec<String>,
    /// Press Enter last
    #[arg(short, long)]
    enter: bool,
    /// Return once the screen matches this regex
    #[arg(long, value_name = "REGEX")]
    pattern: Option<String>,
    /// With `output`, print the command's text and not the screen
    #[arg(long, value_parser = ["screen", "output"], default_value = "screen")]
    view: String,
    /// The longest wait
    #[arg(long, value_name = "SECONDS", default_value = "2")]
    timeout: Timeout,
    /// The text is the answer to a password prompt
    #[arg(long)]
    confirm_password_prompt: bool,
    #[command(flatten)]
    format: Format,
}

impl Send {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let Self {
            name,
            keys,
            stdin,
            paste,
            press,
            enter,
            pattern,
            view,
            timeout,
            confirm_password_prompt,
            format,
        } = self;
        let text = if stdin {
            io::read_to_string(io::stdin()).context("cannot read stdin")?
        } else {
            keys.unwrap_or_default()
        };
        check_input_length(&text).map_err(|invalid| anyhow::anyhow!("the text {invalid}"))?;
        let keys = Keys {
            text,
            paste,
            press,
            enter,
            pattern,
            wants_output: view == "output",
            timeout,
            confirm_password_prompt,
        };
        let report = client.act(name, Action::SendKeys(keys)).await?;
        let status = u8::from(field!(report, Matched) == Some(&false));
        format.print(report, print::text)?;
        Ok(status.into())
    }
}
