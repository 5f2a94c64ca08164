//! The daemon's own record, which leads to those of its sessions.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::fd::RawFd;

use cleat_proto::{SessionId, SessionName};
use serde::{Deserialize, Serialize};

use super::Nanoseconds;
use crate::saved::Bytes;

/// A client's id, and its sequence number for one call.
pub type CallKey = (u64, u64);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Root<'a> {
    pub paths: Paths<'a>,
    pub lineage: u64,
    pub claim: Claim<'a>,
    pub upgrade: Upgrade<'a>,
    pub registry: Registry<'a>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Paths<'a> {
    pub state: Bytes<'a>,
    pub config: Bytes<'a>,
    pub socket: Bytes<'a>,
    pub host: Cow<'a, str>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim<'a> {
    pub lock: RawFd,
    pub listener: RawFd,
    pub address: Address<'a>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Address<'a> {
    pub path: Bytes<'a>,
    pub inode: Option<u64>,
    pub is_own: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Upgrade<'a> {
    pub installed: Bytes<'a>,
    /// Empty unless a restart is in progress.
    pub heir: Bytes<'a>,
    pub calls: Vec<(CallKey, Option<String>)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Registry<'a> {
    pub slots: BTreeMap<SessionId, Slot<'a>>,
    /// By client id.
    pub peers: BTreeMap<u64, Peer>,
    /// The latest first.
    pub ended: Vec<EndedSession<'a>>,
    /// By client id.
    pub news: BTreeMap<u64, Cow<'a, BTreeMap<SessionId, String>>>,
    pub last_id: u64,
    pub uses: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot<'a> {
    pub id: SessionId,
    pub name: Cow<'a, SessionName>,
    pub project: Cow<'a, OsStr>,
    pub origin: Cow<'a, OsStr>,
    pub creation: CallKey,
    pub closing: Option<CallKey>,
    /// The descriptor of the shared memory that holds the session's records.
    pub stash: Option<RawFd>,
    pub has_shell: bool,
    pub holder: Option<u64>,
    pub last_user: Option<u64>,
    pub last_used: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub pid: Option<i32>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct EndedSession<'a> {
    pub name: Cow<'a, SessionName>,
    pub project: Cow<'a, OsStr>,
    pub closing: Option<CallKey>,
    pub time: Nanoseconds,
}
