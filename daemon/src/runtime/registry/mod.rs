//! The open sessions, the clients, and which agent holds which default shell. It only keeps the
//! books, and sends nothing to anybody.

mod ended;
mod news;
mod saving;
mod secrets;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fmt::Display;
use std::os::fd::RawFd;
use std::sync::Arc;

use cleat_proto::v2::{Refusal, Sandbox};
use cleat_proto::{ClientId, Identity, Role, SessionId, SessionName, Target};
use rustix::process::Pid;

use self::ended::EndedSessions;
use self::secrets::Secrets;
use super::handle::SessionHandle;
pub use crate::engine::CallKey;
use crate::engine::Moment;
use crate::os::inspect::processes;

/// An open session.
#[derive(Debug, Clone)]
pub struct SessionEntry {
    pub id: SessionId,
    pub name: SessionName,
    pub project: OsString,
    /// The directory of the client that created it.
    pub origin: OsString,
    pub created_by: CallKey,
    closed_by: Option<CallKey>,
    /// The descriptor of the shared memory that holds its records.
    pub memory: Option<RawFd>,
    pub handle: SessionHandle,
    has_shell: bool,
    pub sandbox: Option<Arc<Sandbox>>,
    /// The agent whose default it is, or was last.
    pub holder: Option<ClientId>,
    /// The agent that used it last.
    last_user: Option<ClientId>,
    /// The value of [`Registry::uses`] at its last use.
    last_used: u64,
    /// When the last earlier session of its name ended. A call for that name which was first sent
    /// after this can only ever have reached this session.
    namesake_ended: Moment,
    /// The same for its holder's calls that name no session.
    earlier_default_ended: Moment,
    /// Set once a fork's end has been given. No call can find the fork then, and it soon closes.
    is_spent: bool,
    /// An error-like line that it has printed since it was last read, and who has been told so.
    alarm: Option<(String, Vec<ClientId>)>,
}

impl SessionEntry {
    /// What `client` calls the session: its name, or its id if it is another project's.
    pub fn name_for(&self, client: &Identity) -> String {
        if self.project == client.project { self.name.to_string() } else { self.id.to_string() }
    }

    pub fn is_visible_to(&self, client: &Identity) -> bool {
        !self.is_spent && (client.role == Role::Person || !self.name.is_private())
    }

    pub fn is_fork(&self) -> bool {
        self.name.is_forks() && !self.has_shell
    }
}

/// A client that is connected, or was connected to an earlier daemon.
#[derive(Debug, Default)]
struct Peer {
    connections: u32,
    pid: Option<i32>,
    /// Known once it has connected to this daemon.
    identity: Option<Arc<Identity>>,
    /// What it was confined to at its latest call.
    sandbox: Option<Arc<Sandbox>>,
    /// Whether it has been told what a mask is.
    knows_of_masks: bool,
}

impl Peer {
    /// After a restart an idle client does not connect again until its next call, so it counts as
    /// present for as long as its process lives.
    fn is_present(&self) -> bool {
        self.connections > 0 || self.pid.and_then(Pid::from_raw).and_then(processes::name).is_some()
    }
}

/// The session that a call's target stands for.
#[derive(Debug, PartialEq)]
pub enum Found {
    Open(SessionId),
    /// None is open, and a new one would have this name.
    Missing(SessionName),
}

/// A change of the agent whose default a session is.
pub struct HolderChange {
    pub previous: Option<ClientId>,
}

/// A person's terminal that is attached.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Attached {
    pub shows: SessionId,
    /// The session whose terminal it is, if `cleatctl attach` itself runs in one.
    pub inside: Option<SessionId>,
    pub is_exclusive: bool,
}

#[derive(Debug, Default)]
pub struct Registry {
    entries: BTreeMap<SessionId, SessionEntry>,
    ended: EndedSessions,
    peers: HashMap<ClientId, Peer>,
    /// For each client, the sessions in which a command that it left running has ended, and how.
    news: HashMap<ClientId, BTreeMap<SessionId, String>>,
    attached: Vec<Attached>,
    last_id: u64,
    /// How many calls have used a session. It orders the sessions by their last use.
    uses: u64,
    pub secrets: Secrets,
}

/// The name of the default shell with this number, from 1.
pub fn default_name(number: usize) -> Option<SessionName> {
    if number == 1 { "main".parse().ok() } else { format!("main-{number}").parse().ok() }
}

pub fn is_default_name(name: &SessionName) -> bool {
    let number = name.as_str().strip_prefix("main-").map_or(Some(1), |digits| digits.parse().ok());
    number.filter(|number| *number > 0).and_then(default_name).as_ref() == Some(name)
}

/// The name that `target` stands for. An id has none, nor has a default that the daemon chooses.
pub fn chosen_name<'a>(client: &'a Identity, target: &'a Target) -> Option<&'a SessionName> {
    match target {
        Target::Name(name) => Some(name),
        Target::Default => client.pinned.as_ref(),
        Target::Id(_) => None,
    }
}

/// Clients.
impl Registry {
    /// Returns whether the registry must be saved. That is so when a client that holds a session
    /// comes back: if a crash lost that fact, another agent could take the session over.
    pub fn note_connected(&mut self, identity: Arc<Identity>, pid: Option<i32>) -> bool {
        let client = identity.id;
        let has_returned = !self.peers.contains_key(&client);
        let peer = self.peers.entry(client).or_default();
        (peer.connections, peer.pid, peer.identity) = (peer.connections + 1, pid, Some(identity));
        has_returned && self.all().any(|entry| entry.holder == Some(client))
    }

    pub fn note_disconnected(&mut self, client: ClientId) {
        if let Some(peer @ Peer { connections: 2.., .. }) = self.peers.remove(&client) {
            self.peers.insert(client, Peer { connections: peer.connections - 1, ..peer });
        } else {
            self.news.remove(&client);
        }
    }

    pub fn note_sandbox(&mut self, client: ClientId, sandbox: Option<Arc<Sandbox>>) {
        self.peers.entry(client).and_modify(|peer| peer.sandbox = sandbox);
    }

    /// Notes that the client is told what a mask is, and says whether that is news to it.
    pub fn note_told_of_masks(&mut self, client: ClientId) -> bool {
        let peer = self.peers.get_mut(&client);
        peer.is_some_and(|peer| !std::mem::replace(&mut peer.knows_of_masks, true))
    }

    pub fn sandbox_of(&self, client: ClientId) -> Option<&Arc<Sandbox>> {
        self.peers.get(&client)?.sandbox.as_ref()
    }

    /// Forgets the clients of earlier daemons whose processes have ended.
    pub fn forget_absent_clients(&mut self) {
        self.peers.retain(|_, peer| peer.is_present());
        self.news.retain(|client, _| self.peers.contains_key(client));
    }

    /// The clients that the `agent`'s process has started, connected or not.
    pub fn clients_of(&self, agent: Option<Pid>) -> impl Iterator<Item = ClientId> {
        // A launcher such as `npx` can stand between the two.
        let descends = move |peer: &Peer| {
            let line = std::iter::successors(peer.pid.and_then(Pid::from_raw), |&it| {
                processes::parent_of(it)
            });
            line.skip(1).take(4).any(|ancestor| Some(ancestor) == agent)
        };
        self.peers.iter().filter(move |(_, peer)| descends(peer)).map(|(client, _)| *client)
    }

    /// The connected MCP servers that the `agent`'s process has started, other than the `asker`.
    pub fn servers_of(&self, agent: Option<Pid>, asker: ClientId) -> Vec<Arc<Identity>> {
        let clients = self.clients_of(agent).filter_map(|id| self.peers.get(&id)?.identity.clone());
        clients.filter(|client| client.role == Role::Agent && client.id != asker).collect()
    }

    /// Whether the client is connected, or may still come back after a restart.
    pub fn is_present(&self, client: ClientId) -> bool {
        self.peers.get(&client).is_some_and(Peer::is_present)
    }
}

/// Attached terminals.
impl Registry {
    pub fn attach(&mut self, terminal: Attached) {
        self.attached.push(terminal);
    }

    pub fn detach(&mut self, terminal: Attached) {
        self.attached.extract_if(.., |known| *known == terminal).next();
    }

    /// Whether a person has attached to the session with `--exclusive`.
    pub fn is_taken_over(&self, id: SessionId) -> bool {
        self.attached.iter().any(|terminal| terminal.shows == id && terminal.is_exclusive)
    }

    /// Whether what `source` prints reaches the screen of `id`, through any chain of attaches.
    /// The search ends because an attach that would close a loop is refused.
    pub fn reaches(&self, source: SessionId, id: SessionId) -> bool {
        let showing = self.attached.iter().filter(|terminal| terminal.shows == source);
        source == id
            || showing.filter_map(|terminal| terminal.inside).any(|next| self.reaches(next, id))
    }
}

/// Finding sessions.
impl Registry {
    pub fn get(&self, id: SessionId) -> Option<&SessionEntry> {
        self.entries.get(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &SessionEntry> {
        self.entries.values()
    }

    pub fn handles(&self) -> Vec<SessionHandle> {
        self.all().map(|entry| entry.handle.clone()).collect()
    }

    pub fn of_project(&self, client: &Identity) -> impl Iterator<Item = &SessionEntry> {
        self.all().filter(|entry| entry.project == client.project && entry.is_visible_to(client))
    }

    /// The sessions whose agents have all gone.
    pub fn unattended(&self) -> impl Iterator<Item = &SessionEntry> {
        self.all().filter(|entry| !self.has_agent(entry))
    }

    /// Whether the agent whose default the session is, or else its latest user, is still there.
    pub fn has_agent(&self, entry: &SessionEntry) -> bool {
        entry.holder.into_iter().chain(entry.last_user).any(|client| self.is_present(client))
    }

    /// Whether the session is the default of a live agent other than `client`.
    pub fn is_held_by_another(&self, entry: &SessionEntry, client: &Identity) -> bool {
        entry.holder.is_some_and(|holder| holder != client.id && self.is_present(holder))
    }

    /// The session with this name in the client's project.
    pub fn named(&self, client: &Identity, name: &SessionName) -> Option<SessionId> {
        self.of_project(client).find(|entry| entry.name == *name).map(|entry| entry.id)
    }

    /// Finds the session that `client` means by `target`.
    pub fn find(&self, client: &Identity, target: &Target) -> Result<Found, Refusal> {
        match (target, chosen_name(client, target)) {
            (_, Some(name)) if client.role == Role::Agent && name.is_private() => {
                Err("That name is reserved. Choose another.".into())
            }
            (_, Some(name)) => Ok(self
                .named(client, name)
                .map_or_else(|| Found::Missing(name.clone()), Found::Open)),
            (Target::Id(id), _) => match self.get(*id) {
                Some(entry) if entry.is_visible_to(client) => Ok(Found::Open(*id)),
                _ => Err(self.no_such_session(client, id)),
            },
            _ => self.find_default(client).ok_or_else(|| self.no_such_session(client, "main")),
        }
    }

    /// The same, for a session that must be open.
    pub fn find_open(&self, client: &Identity, target: &Target) -> Result<SessionEntry, Refusal> {
        match self.find(client, target)? {
            Found::Open(id) => {
                self.get(id).cloned().ok_or_else(|| self.no_such_session(client, id))
            }
            Found::Missing(name) => Err(self.no_such_session(client, name)),
        }
    }

    /// The open sessions that `call` has created.
    pub fn created_by(&self, call: CallKey) -> impl Iterator<Item = &SessionEntry> {
        self.all().filter(move |entry| entry.created_by == call)
    }

    /// One target for all that can mean the same session: its name, its id and the default. The
    /// default can be any of `main`, `main-2` and so on, so those all become [`Target::Default`].
    pub fn canonical_target(&self, client: &Identity, target: &Target) -> Target {
        let name = match target {
            Target::Id(id) => self.get(*id).map(|entry| &entry.name),
            _ => chosen_name(client, target),
        };
        name.filter(|name| !is_default_name(name)).cloned().map_or(Target::Default, Target::Name)
    }

    /// The shell that the client holds, or else the free one that was used last, or else a new one.
    fn find_default(&self, client: &Identity) -> Option<Found> {
        let held = self.of_project(client).find(|entry| self.is_held_by(entry, client));
        let free = self.of_project(client).filter(|entry| self.is_free_for(entry, client));
        if let Some(entry) = held.or_else(|| free.max_by_key(|entry| entry.last_used)) {
            return Some(Found::Open(entry.id));
        }
        let mut names = (1..).filter_map(default_name);
        names.find(|name| self.named(client, name).is_none()).map(Found::Missing)
    }

    /// A client whose sandbox has changed gets another default.
    fn is_held_by(&self, entry: &SessionEntry, client: &Identity) -> bool {
        entry.holder == Some(client.id) && entry.sandbox.as_ref() == self.sandbox_of(client.id)
    }

    fn is_free_for(&self, entry: &SessionEntry, client: &Identity) -> bool {
        is_default_name(&entry.name)
            && entry.sandbox.as_ref() == self.sandbox_of(client.id)
            && entry.has_shell
            && entry.origin == client.directory
            && !self.is_held_by_another(entry, client)
    }

    pub fn no_such_session(&self, client: &Identity, asked: impl Display) -> Refusal {
        if asked.to_string().parse().is_ok_and(|name: SessionName| name.is_forks()) {
            return Refusal::NoSession(format!(
                "The fork {asked} has ended and is closed. read_output with command_id 1 gives \
                 what is stored of its output."
            ));
        }
        let names: Vec<_> = self.of_project(client).map(|entry| entry.name.as_str()).collect();
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        Refusal::NoSession(format!(
            "There is no session {asked}. The sessions of the project {}: {known}. Running a \
             command under a new name creates one.",
            client.project.display()
        ))
    }
}

/// Opening, using and ending sessions.
impl Registry {
    /// An empty registry whose ids follow `last_id`, since clients may remember the earlier ones.
    pub fn after(last_id: u64) -> Self {
        Self { last_id, ..Self::default() }
    }

    /// Adds a session for the client's call with this sequence number.
    pub fn insert(
        &mut self,
        client: &Identity,
        sequence: u64,
        name: SessionName,
        memory: Option<RawFd>,
        has_shell: bool,
        sandbox: Option<Arc<Sandbox>>,
    ) -> SessionEntry {
        self.last_id += 1;
        let entry = SessionEntry {
            id: SessionId(self.last_id),
            namesake_ended: self.ended.latest(&client.project, |ended| *ended == name),
            earlier_default_ended: Moment::default(),
            name,
            project: client.project.clone(),
            origin: client.directory.clone(),
            created_by: (client.id, sequence),
            closed_by: None,
            memory,
            handle: SessionHandle::default(),
            has_shell,
            sandbox,
            holder: None,
            last_user: None,
            last_used: 0,
            is_spent: false,
            alarm: None,
        };
        self.entries.entry(entry.id).or_insert(entry).clone()
    }

    /// Gives a session the address of its task.
    pub fn set_handle(&mut self, id: SessionId, handle: SessionHandle) {
        self.entries.entry(id).and_modify(|entry| entry.handle = handle);
    }

    /// Notes that `client` uses a session, which may make it the client's default.
    pub fn note_use(
        &mut self,
        client: &Identity,
        id: SessionId,
        now: Moment,
    ) -> Option<HolderChange> {
        let becomes_default = self.becomes_default(self.get(id)?, client);
        self.uses += 1;
        let entry = self.entries.get_mut(&id)?;
        entry.last_used = self.uses;
        if client.role == Role::Agent {
            entry.last_user = Some(client.id);
        }
        becomes_default.then(|| {
            entry.earlier_default_ended = self.ended.latest(&client.project, is_default_name);
            if entry.holder.is_some() {
                // For its previous holder, the default has ended. Should that client come back
                // with a retry, it would find another session, which has no record of the call.
                self.ended.add(SessionEntry { closed_by: None, ..entry.clone() }, now);
            }
            HolderChange { previous: entry.holder.replace(client.id) }
        })
    }

    fn becomes_default(&self, entry: &SessionEntry, client: &Identity) -> bool {
        let holds = |entry: &SessionEntry| self.is_held_by(entry, client);
        let fits =
            entry.project == client.project && entry.sandbox.as_ref() == self.sandbox_of(client.id);
        if client.role != Role::Agent || !fits || holds(entry) {
            return false;
        }
        match &client.pinned {
            Some(name) => entry.name == *name && !self.is_held_by_another(entry, client),
            None => self.is_free_for(entry, client) && !self.all().any(holds),
        }
    }

    /// Notes that `client` is being given the end of a fork, and says whether the fork may close.
    /// It stays open for the client that started it, until that has had the end or has gone.
    pub fn spend(&mut self, id: SessionId, client: &Identity) -> bool {
        let may_close = |entry: &SessionEntry| {
            let (creator, _) = entry.created_by;
            creator == client.id || !self.is_present(creator)
        };
        let is_spent = self.get(id).is_some_and(may_close);
        self.entries.entry(id).and_modify(|entry| entry.is_spent |= is_spent);
        is_spent
    }

    /// Notes the call that is about to close a session, so that its retry can be recognised.
    pub fn note_closing(&mut self, id: SessionId, call: CallKey) {
        self.entries.entry(id).and_modify(|entry| entry.closed_by = Some(call));
    }

    /// The session that `call` has closed already, if it has.
    pub fn closed_by(&self, call: CallKey) -> Option<SessionName> {
        self.ended.closed_by(call)
    }

    pub fn remove(&mut self, id: SessionId, now: Moment) {
        if let Some(entry) = self.entries.remove(&id) {
            self.ended.add(entry, now);
        }
    }

    /// Removes a session in which nothing was ever done, so that its calls can be made again.
    pub fn remove_unused(&mut self, id: SessionId) {
        self.entries.remove(&id);
    }

    /// Whether a `call` for `target` that was first `sent` then may have reached a session which
    /// has since ended. That session's record of its writes has gone with it, so the call must not
    /// be made again.
    pub fn may_have_reached_ended_session(
        &self,
        client: &Identity,
        target: &Target,
        call: CallKey,
        sent: Moment,
    ) -> bool {
        let open = match self.find(client, target) {
            Ok(Found::Open(id)) => self.get(id),
            _ => None,
        };
        let last_end = match (open, chosen_name(client, target)) {
            // An id is never reused, and a call creates a session only if it has reached no other.
            _ if matches!(target, Target::Id(_)) => return false,
            (Some(entry), _) if entry.created_by == call => return false,
            (Some(entry), Some(_)) => entry.namesake_ended,
            (Some(entry), None) if entry.holder == Some(client.id) => entry.earlier_default_ended,
            (_, Some(name)) => self.ended.latest(&client.project, |ended| ended == name),
            (_, None) => self.ended.latest(&client.project, is_default_name),
        };
        last_end >= sent
    }
}

#[cfg(test)]
mod tests;
