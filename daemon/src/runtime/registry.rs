//! The live sessions, and which agent holds which default shell.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::OsString;
use std::os::fd::RawFd;

use cleat_proto::{ClientId, Identity, Refusal, Role, SessionId, SessionName, Target};
use rustix::process::Pid;

use super::task::{Message, SessionHandle};
use crate::engine::Moment;
use crate::os::{clock, inspect::processes};
use crate::saved::v2 as saved;

/// How many sessions are remembered after their end, for the sake of calls that are made again.
const MOST_ENDED: usize = 64;

/// A live session.
#[derive(Debug, Clone)]
pub struct SessionEntry {
    pub id: SessionId,
    pub name: SessionName,
    pub project: OsString,
    /// The directory of the client that created it, and that client's call.
    pub origin: OsString,
    pub creation: (ClientId, u64),
    /// The call that is closing it.
    closing: Option<(ClientId, u64)>,
    /// The descriptor of its records.
    pub memory: Option<RawFd>,
    pub handle: SessionHandle,
    has_shell: bool,
    /// The agent whose default it is, or was last.
    pub holder: Option<ClientId>,
    last_user: Option<ClientId>,
    last_used: u64,
}

impl SessionEntry {
    pub fn is_visible_to(&self, client: &Identity) -> bool {
        client.role == Role::Person || !self.name.is_private()
    }
}

/// What is remembered of a [`SessionEntry`].
#[derive(Debug)]
struct Ended {
    name: SessionName,
    project: OsString,
    closing: Option<(ClientId, u64)>,
    time: Moment,
}

/// A client that is connected, or was to an earlier daemon.
#[derive(Debug, Default)]
struct Peer {
    connections: u32,
    pid: Option<i32>,
}

impl Peer {
    /// A client connects again only for its next call, so until then its process stands for it.
    fn is_present(&self) -> bool {
        self.connections > 0 || self.pid.and_then(Pid::from_raw).and_then(processes::name).is_some()
    }
}

/// Where a call leads.
#[derive(Debug)]
pub enum Found {
    /// To this session.
    Live(SessionId),
    /// To a session of this name, if the call may create it.
    Missing(SessionName),
}

/// A terminal that is attached.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Attached {
    pub shows: SessionId,
    /// The session that it is itself the terminal of.
    pub inside: Option<SessionId>,
    pub is_exclusive: bool,
}

#[derive(Debug, Default)]
pub struct Registry {
    entries: BTreeMap<SessionId, SessionEntry>,
    peers: HashMap<ClientId, Peer>,
    /// The sessions that ended last, the latest first.
    ended: VecDeque<Ended>,
    /// For each client, the sessions in which a command that it left running has ended, and how.
    news: HashMap<ClientId, BTreeMap<SessionId, String>>,
    attached: Vec<Attached>,
    last_id: u64,
    uses: u64,
}

/// The name of the default shell with this number, from 1.
pub fn default_name(number: usize) -> Option<SessionName> {
    if number == 1 { "main".parse().ok() } else { format!("main-{number}").parse().ok() }
}

fn is_default_name(name: &SessionName) -> bool {
    let number = name.as_str().strip_prefix("main-").map_or(Some(1), |digits| digits.parse().ok());
    number.and_then(default_name).as_ref() == Some(name)
}

impl Registry {
    /// A registry whose ids follow an earlier lineage's, which clients may still remember.
    pub fn after(last_id: Option<u32>) -> Self {
        Self { last_id: last_id.unwrap_or(0).into(), ..Self::default() }
    }

    pub fn arrive(&mut self, client: ClientId, pid: Option<i32>) {
        let peer = self.peers.entry(client).or_default();
        (peer.connections, peer.pid) = (peer.connections + 1, pid);
    }

    pub fn depart(&mut self, client: ClientId) {
        if let Some(Peer { connections: count @ 2.., pid }) = self.peers.remove(&client) {
            self.peers.insert(client, Peer { connections: count - 1, pid });
        } else {
            self.news.remove(&client);
        }
    }

    /// Forgets the clients of earlier daemons that have ended since.
    pub fn forget_absent(&mut self) {
        self.peers.retain(|_, peer| peer.is_present());
        self.news.retain(|client, _| self.peers.contains_key(client));
    }

    fn is_present(&self, client: ClientId) -> bool {
        self.peers.get(&client).is_some_and(Peer::is_present)
    }

    /// The sessions whose clients have all gone.
    pub fn unattended(&self) -> impl Iterator<Item = &SessionEntry> {
        self.all().filter(|entry| {
            ![entry.holder, entry.last_user]
                .into_iter()
                .flatten()
                .any(|client| self.is_present(client))
        })
    }

    pub fn handles(&self) -> Vec<SessionHandle> {
        self.all().map(|entry| entry.handle.clone()).collect()
    }

    pub fn note_closing(&mut self, id: SessionId, call: (ClientId, u64)) {
        self.entries.entry(id).and_modify(|entry| entry.closing = Some(call));
    }

    /// The session that `call` has closed already, if it has.
    pub fn closed_by(&self, call: (ClientId, u64)) -> Option<SessionName> {
        Some(self.ended.iter().find(|ended| ended.closing == Some(call))?.name.clone())
    }

    /// Keeps `news` of a session for the client's next result, from whichever session.
    pub fn announce(&mut self, client: ClientId, session: SessionId, news: String) {
        if self.is_present(client) {
            self.news.entry(client).or_default().insert(session, news);
        }
    }

    /// The client's news from sessions other than `current`, which gives its own.
    pub fn take_news(&mut self, client: &Identity, current: Option<SessionId>) -> Vec<String> {
        let news = self
            .news
            .remove(&client.id)
            .into_iter()
            .flatten()
            .filter(|(id, _)| Some(*id) != current);
        let deliver = |(id, news): (SessionId, String)| {
            let entry = self.entries.get(&id)?;
            entry.handle.send(Message::Heard(client.id));
            let name = if entry.project == client.project {
                entry.name.to_string()
            } else {
                id.to_string()
            };
            Some(format!("In session {name}: {news}"))
        };
        news.filter_map(deliver).collect()
    }

    pub fn attach(&mut self, terminal: Attached) {
        self.attached.push(terminal);
    }

    pub fn detach(&mut self, terminal: Attached) {
        self.attached.extract_if(.., |known| *known == terminal).next();
    }

    pub fn is_taken_over(&self, id: SessionId) -> bool {
        self.attached.iter().any(|terminal| terminal.shows == id && terminal.is_exclusive)
    }

    /// Whether what `source` prints reaches the screen of `id`.
    pub fn reaches(&self, source: SessionId, id: SessionId) -> bool {
        let mut next = self
            .attached
            .iter()
            .filter(|terminal| terminal.shows == source)
            .filter_map(|terminal| terminal.inside);
        source == id || next.any(|inside| self.reaches(inside, id))
    }

    pub fn get(&self, id: SessionId) -> Option<&SessionEntry> {
        self.entries.get(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &SessionEntry> {
        self.entries.values()
    }

    pub fn of_project(&self, client: &Identity) -> impl Iterator<Item = &SessionEntry> {
        self.all().filter(|entry| entry.project == client.project && entry.is_visible_to(client))
    }

    /// Whether the session is the default of a live agent other than `client`.
    pub fn is_anothers(&self, entry: &SessionEntry, client: &Identity) -> bool {
        entry.holder.is_some_and(|holder| holder != client.id && self.is_present(holder))
    }

    pub fn named(&self, client: &Identity, name: &SessionName) -> Found {
        let entry = self.of_project(client).find(|entry| entry.name == *name);
        entry.map_or_else(|| Found::Missing(name.clone()), |entry| Found::Live(entry.id))
    }

    /// Finds the session that `client` means by `target`.
    pub fn find(&self, client: &Identity, target: &Target) -> Result<Found, Refusal> {
        match (target, &client.pinned) {
            (Target::Name(name), _) | (Target::Default, Some(name)) => match client.role {
                Role::Agent if name.is_private() => {
                    Err(Refusal::Other("That name is reserved. Choose another.".into()))
                }
                _ => Ok(self.named(client, name)),
            },
            (Target::Id(id), _)
                if self.get(*id).is_some_and(|entry| entry.is_visible_to(client)) =>
            {
                Ok(Found::Live(*id))
            }
            (Target::Id(id), _) => Err(self.unknown(client, id)),
            (Target::Default, None) => {
                let held = self.of_project(client).find(|entry| entry.holder == Some(client.id));
                let free = self.of_project(client).filter(|entry| self.is_free_for(entry, client));
                if let Some(entry) = held.or(free.max_by_key(|entry| entry.last_used)) {
                    return Ok(Found::Live(entry.id));
                }
                let mut names =
                    (1..).filter_map(default_name).map(|name| self.named(client, &name));
                names
                    .find(|found| matches!(found, Found::Missing(_)))
                    .ok_or_else(|| self.unknown(client, "main"))
            }
        }
    }

    fn is_free_for(&self, entry: &SessionEntry, client: &Identity) -> bool {
        is_default_name(&entry.name)
            && entry.has_shell
            && entry.origin == client.directory
            && !self.is_anothers(entry, client)
    }

    /// The refusal for a session that does not exist.
    pub fn unknown(&self, client: &Identity, asked: impl std::fmt::Display) -> Refusal {
        let names: Vec<_> = self.of_project(client).map(|entry| entry.name.as_str()).collect();
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        Refusal::NoSession(format!(
            "There is no session {asked}. This project's sessions: {known}. Running a command \
             under a new name creates one."
        ))
    }

    /// Notes that `client` uses a session, and returns it. If that makes it the client's default,
    /// who had it before comes with it.
    pub fn enter(
        &mut self,
        client: &Identity,
        id: SessionId,
    ) -> Option<(SessionEntry, Option<Option<ClientId>>)> {
        let entry = self.entries.get(&id)?;
        let becomes_default = client.role == Role::Agent
            && entry.project == client.project
            && match &client.pinned {
                Some(name) => entry.name == *name && !self.is_anothers(entry, client),
                None => {
                    self.is_free_for(entry, client)
                        && self.all().all(|entry| entry.holder != Some(client.id))
                }
            };
        self.uses += 1;
        let entry = self.entries.get_mut(&id)?;
        entry.last_used = self.uses;
        if client.role == Role::Agent {
            entry.last_user = Some(client.id);
        }
        let is_new = becomes_default && entry.holder != Some(client.id);
        let predecessor = is_new.then(|| entry.holder.replace(client.id));
        Some((entry.clone(), predecessor))
    }

    /// Adds a session for the call of `client` with this `sequence` number.
    pub fn insert(
        &mut self,
        client: &Identity,
        sequence: u64,
        name: SessionName,
        memory: Option<RawFd>,
        has_shell: bool,
    ) -> SessionEntry {
        self.last_id += 1;
        let entry = SessionEntry {
            id: SessionId(self.last_id),
            name,
            project: client.project.clone(),
            origin: client.directory.clone(),
            creation: (client.id, sequence),
            closing: None,
            memory,
            handle: SessionHandle::default(),
            has_shell,
            holder: None,
            last_user: None,
            last_used: 0,
        };
        self.entries.entry(entry.id).or_insert(entry).clone()
    }

    /// Gives a session the address of its task.
    pub fn connect(&mut self, id: SessionId, handle: SessionHandle) {
        self.entries.entry(id).and_modify(|entry| entry.handle = handle);
    }

    /// Removes a session in which nothing was ever done.
    pub fn remove_unused(&mut self, id: SessionId) {
        self.entries.remove(&id);
    }

    pub fn remove(&mut self, id: SessionId) {
        self.ended.truncate(MOST_ENDED);
        if let Some(SessionEntry { name, project, closing, .. }) = self.entries.remove(&id) {
            self.ended.push_front(Ended { name, project, closing, time: clock::now() });
        }
    }

    /// Whether a session that `target` meant may have ended since `time`.
    pub fn has_ended_since(&self, client: &Identity, target: &Target, time: Moment) -> bool {
        let is_meant = |name: &SessionName| match (target, &client.pinned) {
            (Target::Name(meant), _) | (Target::Default, Some(meant)) => name == meant,
            (Target::Default, None) => is_default_name(name),
            (Target::Id(_), _) => false,
        };
        let mut since = self.ended.iter().take_while(|ended| ended.time >= time).enumerate();
        since.any(|(index, ended)| {
            index == MOST_ENDED || ended.project == client.project && is_meant(&ended.name)
        })
    }
}

impl Registry {
    pub fn save(&self) -> saved::Registry<'_> {
        let call = |(client, sequence): (ClientId, u64)| (client.0, sequence);
        let entries = self.all().map(|entry| saved::Slot {
            id: entry.id,
            name: Cow::Borrowed(&entry.name),
            project: entry.project.as_os_str().into(),
            origin: entry.origin.as_os_str().into(),
            creation: call(entry.creation),
            closing: entry.closing.map(call),
            stash: entry.memory,
            has_shell: entry.has_shell,
            holder: entry.holder.map(|client| client.0),
            last_user: entry.last_user.map(|client| client.0),
            last_used: entry.last_used,
        });
        let ended = self.ended.iter().map(|ended| saved::EndedSession {
            name: Cow::Borrowed(&ended.name),
            project: ended.project.as_os_str().into(),
            closing: ended.closing.map(call),
            time: ended.time.nanoseconds(),
        });
        saved::Registry {
            slots: entries.map(|entry| (entry.id, entry)).collect(),
            peers: self
                .peers
                .iter()
                .map(|(id, peer)| (id.0, saved::Peer { pid: peer.pid }))
                .collect(),
            ended: ended.collect(),
            news: self.news.iter().map(|(id, news)| (id.0, Cow::Borrowed(news))).collect(),
            last_id: self.last_id,
            uses: self.uses,
        }
    }

    pub fn restore(saved: saved::Registry) -> Self {
        let call = |(client, sequence): saved::CallKey| (ClientId(client), sequence);
        let entries = saved.slots.into_values().map(|entry| SessionEntry {
            id: entry.id,
            name: entry.name.into_owned(),
            project: entry.project.into(),
            origin: entry.origin.into(),
            creation: call(entry.creation),
            closing: entry.closing.map(call),
            memory: entry.stash,
            handle: SessionHandle::default(),
            has_shell: entry.has_shell,
            holder: entry.holder.map(ClientId),
            last_user: entry.last_user.map(ClientId),
            last_used: entry.last_used,
        });
        let ended = saved.ended.into_iter().map(|ended| Ended {
            name: ended.name.into_owned(),
            project: ended.project.into(),
            closing: ended.closing.map(call),
            time: Moment::from_nanoseconds(ended.time),
        });
        let peer = |(id, saved::Peer { pid })| (ClientId(id), Peer { connections: 0, pid });
        Self {
            entries: entries.map(|entry| (entry.id, entry)).collect(),
            peers: saved.peers.into_iter().map(peer).collect(),
            ended: ended.collect(),
            news: saved
                .news
                .into_iter()
                .map(|(id, news)| (ClientId(id), news.into_owned()))
                .collect(),
            attached: Vec::new(),
            last_id: saved.last_id,
            uses: saved.uses,
        }
    }
}
