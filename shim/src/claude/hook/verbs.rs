//! `cleat VERB`, typed in the prompt box or given to `cleatctl hook`.

use anyhow::{anyhow, bail, ensure};
use cleat_proto::config::{KnownSettings, PromptBox};
use cleat_proto::text::quote;
use cleat_proto::v2::field;
use serde_json::{Value, json};

use super::gate::{self, HARMLESS_BUILTINS, INSPECTORS};
use super::{settings, shell};
use crate::client::Client;
use crate::print;
use crate::window;

pub const HELP: &str = "\
> COMMAND             run it, and show the output to you alone
>> COMMAND            run it, and give the output to the model
cleat allow WORDS     let commands that start with these words run
cleat unallow WORDS   take that back
cleat trust on|off    let every command run
cleat mode MODE       what lasts between commands: shell, cwd or stateless
cleat timeout N       stop a command after N seconds
cleat lines N         show this many lines of output
cleat style STYLE     colour, or plain for screen readers
cleat restart         start again with a new shell
cleat open            show that shell in a window
cleat show            the settings
cleat help            this list";

/// Words that tell a sentence from a command.
const PROSE: [&str; 8] = ["is", "me", "the", "to", "does", "should", "for", "without"];

/// The verb and the rest of `text`, unless it is a sentence that merely starts with a verb.
pub fn parse(text: &str) -> Option<(&str, &str)> {
    let (verb, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    let rest = rest.trim();
    let is_one_word = !rest.contains(char::is_whitespace);
    let fits = match verb {
        "help" | "show" | "restart" | "open" => rest.is_empty(),
        "trust" | "mode" | "timeout" | "lines" | "style" => is_one_word && !rest.ends_with('?'),
        "allow" | "unallow" => {
            is_one_word && !rest.ends_with('?')
                || gate::is_command(rest, &[]) && !rest.split(' ').any(|word| PROSE.contains(&word))
        }
        _ => false,
    };
    fits.then_some((verb, rest))
}

fn describe(settings: &PromptBox, client: &Client) -> String {
    let word = |value: Value| value.as_str().unwrap_or_default().to_owned();
    let rows = [
        ("mode", word(json!(settings.mode))),
        ("trust", if settings.trust { "on" } else { "off" }.into()),
        ("timeout", format!("{} s", settings.timeout.0)),
        ("lines", settings.lines.0.to_string()),
        ("style", word(json!(settings.style))),
        (
            "allowed",
            if settings.allow.is_empty() {
                "nothing more".into()
            } else {
                settings.allow.join(", ")
            },
        ),
        ("always", [&HARMLESS_BUILTINS[..], &INSPECTORS].concat().join(" ")),
        ("file", client.paths().config.to_string_lossy().into()),
    ];
    print::table(rows.map(|(name, value)| vec![name.into(), value])).trim_end().into()
}

fn change_list(client: &Client, entry: &str, allows: bool) -> anyhow::Result<String> {
    ensure!(!entry.is_empty(), "give a command's leading words, such as `git status`");
    let words = gate::entry_words(entry)
        .map_err(|why| anyhow!("an entry must be plain words, and {why}"))?;
    let entry = quote(&words);
    settings::set(&client.paths().config, "allow", |settings| {
        let mut list = settings.allow.clone();
        list.retain(|known| gate::entry_words(known).as_ref() != Ok(&words));
        ensure!(
            allows || list.len() < settings.allow.len(),
            "`{entry}` is not an allow entry; `cleat show` lists them"
        );
        Ok(list.into_iter().chain(allows.then(|| entry.clone())).collect())
    })?;
    Ok(match allows {
        false => format!("`{entry}` is no longer allowed."),
        true if gate::launches_others(&words) => {
            format!(
                "`{entry}` is allowed. Warning: `{}` can launch other programs, which the gate \
                 does not see.",
                words[0]
            )
        }
        true if !gate::is_command(&entry, &[]) => {
            format!("`{entry}` is allowed, though no program has that name.")
        }
        true => format!("`{entry}` is allowed."),
    })
}

/// Does what the verb says, and returns what to tell the person.
pub async fn carry_out(client: &Client, verb: &str, rest: &str) -> anyhow::Result<String> {
    let path = &client.paths().config;
    let value = match (verb, rest) {
        ("help", "") => return Ok(HELP.into()),
        ("allow" | "unallow", entry) => return change_list(client, entry, verb == "allow"),
        ("show" | "trust" | "mode" | "timeout" | "lines" | "style", "") => {
            let config = KnownSettings::load(path).require("prompt_box")?;
            return Ok(describe(&config.prompt_box, client));
        }
        ("restart", "") => {
            shell::close(client).await?;
            return Ok("The next command gets a new shell.".into());
        }
        ("open", "") => {
            if client.invoke(shell::describe()).await.is_err() {
                shell::start(client, None).await?;
            }
            let shown = window::show(client, shell::describe(), None).await?;
            return Ok(format!("Opened in {}.", print::cell(field!(shown, OpenedIn))));
        }
        ("trust", "on" | "off") => Value::from(rest == "on"),
        ("trust", _) => bail!("trust: must be `on` or `off`"),
        ("timeout" | "lines", number) => {
            number.parse::<i64>().map_err(|_| anyhow!("{verb}: must be a whole number"))?.into()
        }
        ("mode" | "style", word) => word.into(),
        _ => bail!("`{}` is not one of these:\n{HELP}", format!("{verb} {rest}").trim()),
    };
    settings::set(path, verb, |_| Ok(value))?;
    let warning = if (verb, rest) == ("trust", "on") {
        " Warning: every command now runs unasked."
    } else {
        ""
    };
    Ok(format!("{verb} is now {rest}.{warning}"))
}
