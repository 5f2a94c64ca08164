//! The daemon's own record, which leads to those of its sessions.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::fd::RawFd;

use cleat_proto::v2::Sandbox;
use cleat_proto::{ClientId, SessionId, SessionName, State};
use serde::{Deserialize, Serialize};

use crate::saved::v1::{self, Nanoseconds};
pub use crate::saved::v1::{Address, CallKey, Claim, EndedSession, Paths, Upgrade};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Root<'a> {
    pub paths: Paths<'a>,
    pub lineage: u64,
    pub claim: Claim<'a>,
    pub upgrade: Upgrade<'a>,
    pub registry: Registry<'a>,
    /// Whether the keeper is known to hold the daemon's descriptors under their right numbers.
    pub is_keeper_current: bool,
    /// The descriptor of the shared memory that holds the latest [`Event`]s.
    pub events: Option<RawFd>,
}

/// Something that has happened in a session. Each is stored as a line of JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Counts the events of one lineage of daemons, from 1.
    pub number: u64,
    pub id: SessionId,
    pub name: SessionName,
    pub project: String,
    pub change: Change,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Started {
        command_id: u64,
        command: String,
    },
    Ended {
        command_id: u64,
        command: String,
        status: i32,
        duration_ms: u64,
        is_owed: bool,
        /// The agents that had left it running, if the person has closed or restarted its session.
        taken_from: Vec<ClientId>,
    },
    Input {
        command_id: u64,
        command: String,
        state: State,
        is_owed: bool,
    },
    Closed,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Registry<'a> {
    pub sessions: Vec<SessionEntry<'a>>,
    pub ended: EndedSessions<'a>,
    /// By client id.
    pub client_pids: BTreeMap<u64, Option<i32>>,
    /// By client id.
    pub news: BTreeMap<u64, Cow<'a, BTreeMap<SessionId, String>>>,
    pub last_id: u64,
    pub uses: u64,
    pub secrets: Vec<ProjectSecrets<'a>>,
}

/// A project, and its secrets by name.
pub type ProjectSecrets<'a> = (Cow<'a, OsStr>, Cow<'a, BTreeMap<String, String>>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionEntry<'a> {
    pub id: SessionId,
    pub name: Cow<'a, SessionName>,
    pub project: Cow<'a, OsStr>,
    pub origin: Cow<'a, OsStr>,
    pub created_by: CallKey,
    pub closed_by: Option<CallKey>,
    pub memory: Option<RawFd>,
    pub has_shell: bool,
    pub holder: Option<ClientId>,
    pub last_user: Option<ClientId>,
    pub last_used: u64,
    pub namesake_ended: Nanoseconds,
    pub earlier_default_ended: Nanoseconds,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alarm: Option<(String, Vec<ClientId>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Cow<'a, Sandbox>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct EndedSessions<'a> {
    /// The latest first.
    pub sessions: Vec<EndedSession<'a>>,
    pub forgotten_until: Nanoseconds,
}

impl<'a> From<v1::Root<'a>> for Root<'a> {
    fn from(v1::Root { paths, lineage, claim, upgrade, registry }: v1::Root<'a>) -> Self {
        // Release 0.1 could leave its keeper with descriptors under the wrong numbers.
        Self {
            paths,
            lineage,
            claim,
            upgrade,
            registry: registry.into(),
            is_keeper_current: false,
            events: None,
        }
    }
}

impl<'a> From<v1::Registry<'a>> for Registry<'a> {
    fn from(old: v1::Registry<'a>) -> Self {
        // Release 0.1 kept 65 ended sessions, and did not note when it dropped one.
        let forgotten_until = old.ended.get(64).map_or(0, |oldest| oldest.time);
        let last_end = |project: &OsStr, matches: &dyn Fn(&str) -> bool| {
            let is_meant =
                |ended: &&EndedSession| ended.project == project && matches(ended.name.as_str());
            old.ended.iter().find(is_meant).map_or(forgotten_until, |ended| ended.time)
        };
        let sessions = old.slots.into_values().map(|slot| SessionEntry {
            namesake_ended: last_end(&slot.project, &|name| name == slot.name.as_str()),
            earlier_default_ended: last_end(&slot.project, &|name| name.starts_with("main")),
            id: slot.id,
            name: slot.name,
            project: slot.project,
            origin: slot.origin,
            created_by: slot.creation,
            closed_by: slot.closing,
            memory: slot.stash,
            has_shell: slot.has_shell,
            holder: slot.holder.map(ClientId),
            last_user: slot.last_user.map(ClientId),
            last_used: slot.last_used,
            alarm: None,
            sandbox: None,
        });
        Self {
            sessions: sessions.collect(),
            ended: EndedSessions { sessions: old.ended, forgotten_until },
            client_pids: old.peers.into_iter().map(|(client, peer)| (client, peer.pid)).collect(),
            news: old.news,
            last_id: old.last_id,
            uses: old.uses,
            secrets: Vec::new(),
        }
    }
}
