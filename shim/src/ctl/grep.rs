//! `cleatctl grep`

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::anyhow;
use cleat_proto::{Target, v2};
use serde_json::json;

use crate::client::{Client, Update};
use crate::print::{self, Format};
use crate::schema::Flags;

/// The exit status for an error, since 1 means that nothing matches.
pub const FAILED: u8 = 2;

/// Search stored commands and their output, also those of closed sessions
///
/// Each match is printed as SESSION:ID:NUMBER:line, where number 0 is the command itself. The
/// status is 0 if anything matches, 1 if nothing does, and 2 after an error.
#[derive(clap::Args)]
pub struct Grep {
    /// A regex in Rust's syntax, which is also ripgrep's
    regex: String,
    /// A session's name, or its id from `list` [default: all of this project's]
    name: Option<Target>,
    /// Ignore the case of letters
    #[arg(short, long)]
    ignore_case: bool,
    #[command(flatten)]
    call: Flags<v2::Grep>,
    #[command(flatten)]
    format: Format,
}

impl Grep {
    pub async fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let regex = if self.ignore_case { format!("(?i){}", self.regex) } else { self.regex };
        let pattern = regex.try_into().map_err(|invalid| anyhow!("the regex {invalid}"))?;
        let mut call = client.start(self.call.0.pattern(Some(pattern)).name(self.name)).await?;
        let reformat: Option<fn(&str) -> String> = match self.format.is_json() {
            true => Some(as_json),
            false => io::stdout().is_terminal().then_some(print::plain_with_tabs),
        };
        let (mut has_found, mut unfinished) = (false, Vec::new());
        loop {
            match call.next().await? {
                Update::Output(mut bytes) => {
                    has_found |= !bytes.is_empty();
                    if let Some(reformat) = reformat {
                        unfinished.append(&mut bytes);
                        let end = unfinished.iter().rposition(|&byte| byte == b'\n');
                        let lines = unfinished.drain(..end.map_or(0, |at| at + 1));
                        let lines = String::from_utf8_lossy(lines.as_slice());
                        bytes =
                            lines.lines().map(|it| reformat(it) + "\n").collect::<String>().into();
                    }
                    print::bytes(&bytes)?;
                }
                Update::Reply(report) => {
                    print::notices(&report);
                    return Ok(u8::from(!has_found).into());
                }
                Update::Notice(_) | Update::Item(_) => {}
            }
        }
    }
}

fn as_json(line: &str) -> String {
    let mut parts = line.splitn(4, ':');
    let [session, id, number, text] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let [id, number] = [id, number].map(|digits| digits.parse::<u64>().ok());
    json!({"session": session, "command_id": id, "line": number, "text": text}).to_string()
}
