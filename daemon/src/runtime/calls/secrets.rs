//! `cleatctl secret`, and finding the values of the secrets that a call names.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use cleat_proto::config::Protection;
use cleat_proto::text::first_chars;
use cleat_proto::v2::{Field, Refusal, Report, SetSecret};
use futures_util::future::join_all;
use tokio::io::AsyncReadExt;

use super::CallContext;
use crate::engine::Masks;
use crate::os::environment::is_settable;
use crate::runtime::handle::Message;
use crate::runtime::{offload, programs, refusals};

const FEWEST_CHARS: usize = 6;
const MOST_BYTES: usize = 32 << 10;
/// A password manager may have to ask the person.
const PROGRAM_TIME: Duration = Duration::from_secs(60);

const MASK_NOTICE: &str = "`[secret NAME]` stands for a value that cleat has masked. Files and \
                           programs have the real value, so never write the mask back into a file.";

pub async fn set(context: &CallContext, call: SetSecret) -> Result<Report, Refusal> {
    let (name, is_removal) = (call.name.as_str(), call.value.is_none());
    if !store(context, name, call.value).await? && is_removal && context.retry.is_none() {
        return Err(format!("This project has no secret {}.", first_chars(name, 100)).into());
    }
    Ok(Report::default())
}

pub async fn list(context: &CallContext) -> Result<Report, Refusal> {
    Ok(Report(vec![Field::Secrets(known_names(context).await?)]))
}

/// The names of the project's secrets and of those in the config, in order.
async fn known_names(context: &CallContext) -> Result<Vec<String>, Refusal> {
    let mut names: BTreeSet<_> = programs(context).await?.into_keys().collect();
    names.extend(context.daemon.registry.borrow().secrets.names(&context.client.project).cloned());
    Ok(names.into_iter().collect())
}

/// The name and value of each of `names`. A program in the config is run at its first use.
pub async fn values(
    context: &CallContext,
    names: &[String],
) -> Result<Vec<(String, String)>, Refusal> {
    let (registry, project) = (&context.daemon.registry, &context.client.project);
    let mut values = Vec::new();
    for name in names {
        let known = registry.borrow().secrets.get(project, name).cloned();
        let value = match known {
            Some(value) => value,
            None => fetch(context, name).await?,
        };
        values.push((name.clone(), value));
    }
    Ok(values)
}

/// Masks the fields that can name a file, and so do not come from the terminal's output.
pub fn mask_paths(context: &CallContext, mut report: Report) -> Report {
    let masks = context.daemon.masks.borrow();
    let mask = |text: &mut String| *text = masks.mask(std::mem::take(text));
    for field in &mut report.0 {
        match field {
            Field::Cwd(text) | Field::Activity(text) | Field::Command(text) => mask(text),
            Field::WatchRoot(root) => root.iter_mut().for_each(mask),
            Field::Notices(texts) => texts.iter_mut().for_each(mask),
            Field::FilesChanged(files) => {
                let lists = [&mut files.created, &mut files.modified, &mut files.deleted];
                lists.into_iter().flatten().for_each(mask);
            }
            _ => {}
        }
    }
    report
}

/// The notice for the first result with a mask that a client gets.
pub fn notice(context: &CallContext, report: &Report) -> Option<String> {
    let is_masked = || report.texts().any(|text| text.contains("[secret "));
    let is_news = context.daemon.has_had_masks.get()
        && is_masked()
        && context.daemon.registry.borrow_mut().note_told_of_masks(context.client.id);
    is_news.then(|| MASK_NOTICE.into())
}

async fn programs(context: &CallContext) -> Result<BTreeMap<String, Vec<String>>, Refusal> {
    let config = context.daemon.paths.config.clone();
    let loaded = offload::look_up("config.toml", move || Protection::load(&config)).await?;
    Ok(loaded.map_err(refusals::bad_config)?.secrets)
}

async fn fetch(context: &CallContext, name: &str) -> Result<String, Refusal> {
    let Some(words) = programs(context).await?.remove(name) else {
        let known = Vec::from_iter(known_names(context).await?).join(", ");
        let known = if known.is_empty() { "none" } else { &known };
        let (name, project) = (first_chars(name, 100), context.client.project.display());
        return Err(format!(
            "Nothing was done: there is no secret {name}. The secrets of the project {project}: \
             {known}. The person can add one there with `cleatctl secret set NAME`."
        )
        .into());
    };
    let value = tokio::time::timeout(PROGRAM_TIME, run(context, &words)).await;
    let value = value.context("it has not ended in a minute").flatten().map_err(|error| {
        format!("Nothing was done: the program for the secret {name} has failed: {error:#}.")
    })?;
    store(context, name, Some(value.clone())).await?;
    Ok(value)
}

/// What the program prints, without a byte order mark or its last line end.
async fn run(context: &CallContext, words: &[String]) -> anyhow::Result<String> {
    let (client, words) = (context.client.clone(), words.to_vec());
    let sandboxes = Vec::from_iter(context.sandbox.clone());
    let program = words.first().cloned().unwrap_or_default();
    let cannot_run = format!("cannot run {program}");
    let start = move || {
        let mut command =
            programs::command(&words, &client.environment, client.project.as_ref(), &sandboxes)?;
        // What it says on stderr could hold the value, and is not shown.
        command.stdout(Stdio::piped()).spawn().context(cannot_run)
    };
    let mut child = offload::look_up("the program or the folders in PATH", start).await??;
    let mut value = String::new();
    let output = child.stdout.take().context("it has no pipe")?;
    // That is room for both, and one byte more to show that a value is too long.
    output.take(MOST_BYTES as u64 + 6).read_to_string(&mut value).await?;
    let status = child.wait().await?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}

/// Sets or removes a secret, and returns once every session masks it. Says whether it had a value.
async fn store(context: &CallContext, name: &str, value: Option<String>) -> Result<bool, Refusal> {
    check(name, value.as_deref())?;
    let CallContext { daemon, client, .. } = context;
    let set = |value| daemon.registry.borrow_mut().secrets.set(&client.project, name, value);
    let earlier = set(value);
    let masks = Masks::new(&daemon.registry.borrow().secrets.all(), false);
    match masks.and_then(|masks| Ok(daemon.try_save().map(|()| masks)?)) {
        Ok(masks) => *daemon.masks.borrow_mut() = masks.into(),
        Err(error) => {
            // Commands must not be given a value that the sessions do not mask.
            set(earlier);
            return Err(format!("The secret cannot be kept: {error:#}.").into());
        }
    }
    let sessions = daemon.registry.borrow().handles();
    // One that has ended meanwhile gives no answer.
    join_all(sessions.iter().map(|session| session.request(Message::UpdateMasks))).await;
    Ok(earlier.is_some())
}

fn check(name: &str, value: Option<&str>) -> Result<(), String> {
    if !is_settable(name) || name.len() > 100 || name.to_lowercase().contains("cleat_") {
        return Err(
            "A secret's name is that of a variable, such as API_KEY, and none of cleat's.".into()
        );
    }
    let fault = match value {
        Some(value) if value.trim().chars().count() < FEWEST_CHARS => "has fewer than 6 characters",
        Some(value) if value.len() > MOST_BYTES => "is longer than 32 KiB",
        Some(value) if value.contains(['\0', '\x1b']) => "holds a NUL or an escape character",
        _ => return Ok(()),
    };
    Err(format!("The value for the secret {name} {fault}."))
}
