//! Finds the Claude Code that a session holds, or starts one.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow, bail, ensure};
use cleat_proto::paths::fingerprint;
use cleat_proto::text::quote;
use cleat_proto::v2::{Close, Describe, List, Report, Start, field};
use cleat_proto::{SessionId, SessionName, State, Target, Timeout};
use serde_json::{Value, json};

use super::Options;
use super::events::{HOOKS, Tail};
use crate::client::{Client, Error, installed};

/// Linux allows 128 KiB in one argument. A longer first prompt is pasted, as later ones are.
const LONGEST_ARGUMENT: usize = 100 << 10;

/// A Claude Code in a session, which this process alone is prompting.
pub struct Instance<'a> {
    pub client: &'a Client,
    pub name: SessionName,
    pub id: SessionId,
    /// Whether it was started with the prompt.
    pub has_prompt: bool,
    /// Whether it has just been started, with servers that it needs.
    pub awaits_servers: bool,
    /// When this turn began, and the length of the events file then.
    pub since: SystemTime,
    events_offset: u64,
    folder: PathBuf,
    _lock: File,
}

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
        settings = serde_json::from_str(&text).context("--settings is not JSON")?;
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

fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let file = File::options().create(true).write(true).truncate(true).mode(0o600).open(path);
    let written = file.and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Writes the files that a new Claude Code needs into `folder`, and says how to start it.
fn prepare(options: &Options, folder: &Path, prompt: Option<&str>) -> anyhow::Result<Start> {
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

impl<'a> Instance<'a> {
    pub async fn open(client: &'a Client, options: &Options, prompt: &str) -> anyhow::Result<Self> {
        let name = match &options.session {
            Some(name) => name.clone(),
            None => format!("claude-{:06x}", getrandom::u32().map_err(std::io::Error::other)? >> 8)
                .parse()?,
        };
        // A new daemon empties the `run` folder, so this call must start it before we write there.
        let list = client.invoke(List::default()).await?;
        let folder = client
            .paths()
            .of_host("run")
            .join(format!("claude-{:016x}", fingerprint(&client.project().join(name.as_str()))));
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let lock = created
            .and_then(|()| File::open(&folder))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        ensure!(lock.try_lock().is_ok(), "session {name} is answering another prompt");

        let is_open = |session: &&Report| {
            field!(session, Session) == Some(&name)
                && field!(session, State) != Some(&State::Exited)
        };
        let open = field!(list, Sessions)
            .into_iter()
            .flatten()
            .find(is_open)
            .and_then(|session| field!(session, Id).copied());
        let Options { resume, session_id, cwd, mcp_servers, arguments, .. } = options;
        let (launch, record) = (
            json!([
                resume,
                session_id,
                cwd.as_ref().map(|cwd| cwd.to_string_lossy()),
                mcp_servers,
                arguments
            ]),
            folder.join("launch"),
        );
        // A prompt in the arguments would run before any server has connected, and one word could
        // be taken for a subcommand, even after `--`.
        let has_prompt = open.is_none()
            && prompt.len() < LONGEST_ARGUMENT
            && mcp_servers.is_empty()
            && prompt.contains(char::is_whitespace);
        let since = SystemTime::now();
        let events_offset =
            open.and(fs::metadata(folder.join("events")).ok()).map_or(0, |events| events.len());
        let id = if let Some(id) = open {
            let earlier: Value =
                serde_json::from_slice(&fs::read(&record).unwrap_or_default()).unwrap_or_default();
            ensure!(earlier["id"] == id.0, "session {name} is open, and holds something else");
            let is_new = |(index, given): (usize, &Value)| {
                !given.is_null() && *given != json!([]) && *given != earlier["launch"][index]
            };
            let differs = launch.as_array().into_iter().flatten().enumerate().any(is_new);
            ensure!(
                !differs,
                "session {name} was started with other options; leave them out, or run `cleatctl \
                 kill {name}`"
            );
            id
        } else {
            let started = async {
                let start = prepare(options, &folder, has_prompt.then_some(prompt))?;
                let target = Target::Name(name.clone());
                client.invoke(start.session(target.clone()).timeout(Timeout::seconds(0))).await?;
                let session = client.invoke(Describe::default().session(target)).await?;
                let id = *field!(session, Id).context("the session has no id")?;
                write_private(&record, &json!({"id": id.0, "launch": launch}).to_string())
                    .map(|()| id)
            };
            started.await.inspect_err(|_| drop(fs::remove_dir_all(&folder)))?
        };
        Ok(Self {
            client,
            name,
            id,
            has_prompt,
            awaits_servers: open.is_none() && !mcp_servers.is_empty(),
            since,
            events_offset,
            folder,
            _lock: lock,
        })
    }

    /// The events of this turn.
    pub fn events(&self) -> Tail {
        Tail { path: self.folder.join("events"), offset: self.events_offset }
    }

    /// Every event so far.
    pub fn all_events(&self) -> Vec<super::events::Event> {
        Tail { offset: 0, ..self.events() }.read()
    }

    /// Whether it has got past any dialogs at its start.
    pub fn has_started(&self) -> bool {
        !self.all_events().is_empty()
    }

    pub fn target(&self) -> Target {
        Target::Id(self.id)
    }

    /// Whether no person is attached to its session.
    pub async fn is_unattended(&self) -> Result<bool, Error> {
        let session = self.client.invoke(Describe::default().session(self.target())).await?;
        Ok(field!(session, Viewers) == Some(&0))
    }

    pub fn attach_command(&self) -> String {
        self.client.paths().command_line(&["attach", &self.id.to_string()])
    }

    pub async fn close(self) {
        let _ = self.client.invoke(Close::default().session(self.target())).await;
        let _ = fs::remove_dir_all(&self.folder);
    }
}
