//! `cleatctl hook`

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, ensure};
use cleat_proto::Role;
use cleat_proto::text::quote;

use crate::claude::hook::{Event, rules, verbs};
use crate::client::Client;
use crate::print;

/// Answer a Claude Code hook from stdin, or manage the commands that its prompt box may run
#[derive(clap::Args)]
#[command(after_help = format!("In the prompt box:\n{}", verbs::HELP))]
pub struct Hook {
    /// allow, unallow, trust, mode, timeout, lines, style, restart, open, show or help
    verb: Option<String>,
    /// What the verb takes
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

impl Hook {
    pub async fn run(self, project: Option<&Path>) -> anyhow::Result<()> {
        if let Some(verb) = self.verb {
            let rest = if self.words.len() == 1 { self.words.concat() } else { quote(&self.words) };
            let client = Client::new(Role::Person, project, None)?;
            return Ok(print::line(verbs::carry_out(&client, &verb, &rest).await?)?);
        }
        ensure!(
            !io::stdin().is_terminal(),
            "give a verb, or a hook's JSON on stdin; `cleatctl hook help` lists the verbs"
        );
        let input = io::read_to_string(io::stdin()).context("cannot read stdin")?;
        let event: Event = match serde_json::from_str(&input).context("stdin is not a hook's JSON")
        {
            // After a mere error, Claude Code would run the tool.
            Err(error) if input.contains("\"PreToolUse\"") => {
                return Ok(print::line(rules::failure(&error))?);
            }
            event => event?,
        };
        Ok(event.answer(project).await.map_or(Ok(()), print::line)?)
    }
}
