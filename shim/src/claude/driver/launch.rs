//! Finds the Claude Code that a session holds, or starts one.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use cleat_proto::paths::fingerprint;
use cleat_proto::v2::{Close, Describe, List, Report, field};
use cleat_proto::{SessionId, SessionName, State, Target, Timeout};
use serde_json::{Value, json};

use super::Options;
use super::arguments::{prepare, write_private};
use super::events::Tail;
use crate::client::{Client, Error};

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
