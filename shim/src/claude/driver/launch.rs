//! Finds the Claude Code that a session holds, or starts one.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use cleat_proto::paths::fingerprint;
use cleat_proto::v2::{Close, Describe, List, Report, field};
use cleat_proto::{SessionId, SessionName, State, Target, Timeout};
use serde_json::{Value, json};

use super::Options;
use super::arguments::{prepare, write_private};
use super::events::{Event, Tail};
use crate::client::{Client, Error};

/// Linux allows 128 KiB in one argument. A longer first prompt is pasted, as later ones are.
const LONGEST_ARGUMENT: usize = 100 << 10;

/// A Claude Code in a session, which this process alone is prompting.
pub struct Instance<'a> {
    pub client: &'a Client,
    pub name: SessionName,
    pub id: SessionId,
    /// Whether the prompt was among the arguments that Claude Code was started with.
    pub has_prompt: bool,
    /// Whether Claude Code has just been started with MCP servers, which need time to connect.
    pub awaits_servers: bool,
    /// When this turn began.
    pub since: SystemTime,
    /// The length of the events file when this turn began.
    events_offset: u64,
    folder: PathBuf,
    _lock: File,
}

/// The options that take effect only when Claude Code starts. A session's record holds them in this
/// order.
fn launch_options(options: &Options) -> [Value; 5] {
    let Options { resume, session_id, cwd, mcp_servers, arguments, .. } = options;
    let cwd = cwd.as_ref().map(|cwd| cwd.to_string_lossy());
    [json!(resume), json!(session_id), json!(cwd), json!(mcp_servers), json!(arguments)]
}

/// Checks that the open session `id` is the one in `record`, and that each of the `options` is
/// either left out or the same as when that session started.
fn check_record(
    record: &Path,
    name: &SessionName,
    id: SessionId,
    options: &Options,
) -> anyhow::Result<()> {
    let earlier: Value =
        serde_json::from_slice(&fs::read(record).unwrap_or_default()).unwrap_or_default();
    ensure!(earlier["id"] == id.0, "session {name} is open, and holds something else");
    for (index, given) in launch_options(options).into_iter().enumerate() {
        ensure!(
            given.is_null() || given == json!([]) || given == earlier["launch"][index],
            "session {name} was started with other options; leave them out, or run `cleatctl kill \
             {name}`"
        );
    }
    Ok(())
}

impl<'a> Instance<'a> {
    /// Takes the session that `options` names, and starts Claude Code in it unless it is open.
    pub async fn open(client: &'a Client, options: &Options, prompt: &str) -> anyhow::Result<Self> {
        let name = match &options.session {
            Some(name) => name.clone(),
            None => format!("claude-{:06x}", getrandom::u32().map_err(std::io::Error::other)? >> 8)
                .parse()?,
        };
        // A new daemon empties the `run` folder, so the daemon must run before anything goes there.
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
        let record = folder.join("launch");
        // A prompt in the arguments would run before any server has connected, and one word could
        // be taken for a subcommand, even after `--`.
        let has_prompt = open.is_none()
            && prompt.len() < LONGEST_ARGUMENT
            && options.mcp_servers.is_empty()
            && prompt.contains(char::is_whitespace);
        let since = SystemTime::now();
        let events_offset =
            open.and(fs::metadata(folder.join("events")).ok()).map_or(0, |events| events.len());
        let id = if let Some(id) = open {
            check_record(&record, &name, id, options)?;
            id
        } else {
            let started = async {
                let start = prepare(options, &folder, has_prompt.then_some(prompt))?;
                let target = Target::Name(name.clone());
                client.invoke(start.session(target.clone()).timeout(Timeout::seconds(0))).await?;
                let session = client.invoke(Describe::default().session(target)).await?;
                let id = *field!(session, Id).context("the session has no id")?;
                let launch = json!({"id": id.0, "launch": launch_options(options)});
                write_private(&record, &launch.to_string()).map(|()| id)
            };
            started.await.inspect_err(|_| drop(fs::remove_dir_all(&folder)))?
        };
        Ok(Self {
            client,
            name,
            id,
            has_prompt,
            awaits_servers: open.is_none() && !options.mcp_servers.is_empty(),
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
    pub fn all_events(&self) -> Vec<Event> {
        Tail { offset: 0, ..self.events() }.read()
    }

    /// Whether Claude Code has got past its start-up dialogs. No hook runs before that.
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
