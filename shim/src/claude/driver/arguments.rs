//! Builds the command line of a new Claude Code, and writes the files that it names.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use cleat_proto::text::quote;
use cleat_proto::v2::Start;
use serde_json::{Value, json};

use super::Options;
use super::events::HOOKS;
use crate::client::installed;
use crate::text_file::parse_json;

/// The `--mcp-config` text with only the servers that are `wanted`.
fn choose_servers(directory: &Path, wanted: &[String]) -> anyhow::Result<String> {
    let path =
        directory.ancestors().map(|folder| folder.join(".mcp.json")).find(|file| file.exists());
    let path = path
        .with_context(|| format!("there is no .mcp.json in {} or above it", directory.display()))?;
    let read = || {
        anyhow::Ok(serde_json::from_str::<Value>(
            fs::read_to_string(&path)?.trim_start_matches('\u{feff}'),
        )?)
    };
    let mut servers =
        read().with_context(|| format!("cannot read {}", path.display()))?["mcpServers"]
            .as_object()
            .cloned()
            .unwrap_or_default();
    if let Some(unknown) = wanted.iter().find(|name| !servers.contains_key(*name)) {
        let known: Vec<_> = servers.keys().map(String::as_str).collect();
        bail!("{} has no server {unknown}. It has: {}", path.display(), known.join(", "));
    }
    servers.retain(|name, _| wanted.contains(name));
    Ok(json!({"mcpServers": servers}).to_string())
}

/// The `--settings` text with the driver's hooks. It takes over any such option in `arguments`,
/// since Claude Code reads only one.
fn settings(
    arguments: &mut Vec<String>,
    directory: &Path,
    events: &Path,
) -> anyhow::Result<String> {
    let mut settings = json!({});
    if let Some(at) =
        arguments.iter().position(|word| word == "--settings" || word.starts_with("--settings="))
    {
        let given = match arguments.remove(at).split_once('=') {
            Some((_, value)) => value.into(),
            None if at < arguments.len() => arguments.remove(at),
            None => bail!("--settings needs a value"),
        };
        let text = if given.trim_start().starts_with('{') {
            given
        } else {
            fs::read_to_string(directory.join(&given)).context(given)?
        };
        settings = parse_json(&text).context("--settings is not JSON")?.unwrap_or(settings);
    }
    let command = quote([
        installed("cleatctl").to_string_lossy(),
        "claude".into(),
        "--record".into(),
        events.to_string_lossy(),
    ]);
    let malformed = || anyhow!("--settings does not have the form of Claude Code's settings");
    let hooks = settings
        .as_object_mut()
        .and_then(|settings| settings.entry("hooks").or_insert(json!({})).as_object_mut())
        .ok_or_else(malformed)?;
    for name in HOOKS {
        let list = hooks.entry(name).or_insert(json!([])).as_array_mut().ok_or_else(malformed)?;
        list.push(json!({"hooks": [{"type": "command", "command": command}]}));
    }
    Ok(settings.to_string())
}

pub fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let file = File::options().create(true).write(true).truncate(true).mode(0o600).open(path);
    let written = file.and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Writes the files that a new Claude Code needs into `folder`, and says how to start it.
pub fn prepare(options: &Options, folder: &Path, prompt: Option<&str>) -> anyhow::Result<Start> {
    let directory = std::path::absolute(options.cwd.as_deref().unwrap_or(".".as_ref()))?;
    let mut arguments = options.arguments.clone();
    ensure!(
        !arguments.iter().any(|word| word == "-p" || word == "--print"),
        "claude must stay interactive, so it cannot be given -p"
    );
    let mut files =
        vec![("settings", settings(&mut arguments, &directory, &folder.join("events"))?)];
    if !options.mcp_servers.is_empty() {
        files.push(("mcp-config", choose_servers(&directory, &options.mcp_servers)?));
        arguments.push("--strict-mcp-config".into());
    }
    for (option, text) in files {
        let path = folder.join(format!("{option}.json"));
        write_private(&path, &text)?;
        arguments.push(format!("--{option}={}", path.display()));
    }
    write_private(&folder.join("events"), "")?;
    arguments.extend(options.resume.iter().map(|id| format!("--resume={id}")));
    arguments.extend(options.session_id.iter().map(|id| format!("--session-id={id}")));
    arguments.extend(prompt.into_iter().flat_map(|prompt| ["--".into(), prompt.into()]));
    let words = ["claude".into()].into_iter().chain(arguments.into_iter().map(Into::into));
    Ok(Start::default().words(words).cwd(Some(directory.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_settings_file_may_be_empty_or_start_with_a_byte_order_mark() {
        let folder = tempfile::tempdir().unwrap();
        for (text, model) in [("\u{feff}{\"model\": \"x\"}\r\n", json!("x")), ("\n", json!(null))] {
            fs::write(folder.path().join("own.json"), text).unwrap();
            let mut arguments = vec!["--settings=own.json".into()];
            let merged = settings(&mut arguments, folder.path(), "events".as_ref()).unwrap();
            assert_eq!(serde_json::from_str::<serde_json::Value>(&merged).unwrap()["model"], model);
        }
    }
}
