//! The live sessions, and which agent holds which default shell.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;

use cleat_proto::{ClientId, Identity, Refusal, Role, SessionId, SessionName, Target};

use super::host::{Mailbox, Message};

/// A live session.
#[derive(Debug, Clone)]
pub struct Slot {
    pub id: SessionId,
    pub name: SessionName,
    pub project: OsString,
    pub mailbox: Mailbox,
    has_shell: bool,
    /// The directory of the client that created it.
    origin: OsString,
    /// The agent whose default it is, or was last.
    holder: Option<ClientId>,
    last_used: u64,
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
    slots: BTreeMap<SessionId, Slot>,
    /// How many connections each client has.
    connections: HashMap<ClientId, u32>,
    /// For each client, the sessions in which a command that it left running has ended, and how.
    news: HashMap<ClientId, BTreeMap<SessionId, String>>,
    attached: Vec<Attached>,
    last_id: u64,
    uses: u64,
}

/// The name of the default shell with this number, from 1.
fn default_name(number: usize) -> Option<SessionName> {
    if number == 1 { "main".parse().ok() } else { format!("main-{number}").parse().ok() }
}

fn is_default_name(name: &SessionName) -> bool {
    let number = name.as_str().strip_prefix("main-").map_or(Some(1), |digits| digits.parse().ok());
    number.and_then(default_name).as_ref() == Some(name)
}

impl Registry {
    pub fn arrive(&mut self, client: ClientId) {
        *self.connections.entry(client).or_default() += 1;
    }

    pub fn depart(&mut self, client: ClientId) {
        if let Some(count @ 2..) = self.connections.remove(&client) {
            self.connections.insert(client, count - 1);
        } else {
            self.news.remove(&client);
        }
    }

    /// Keeps `news` of a session for the client's next result, from whichever session.
    pub fn announce(&mut self, client: ClientId, session: SessionId, news: String) {
        if self.connections.contains_key(&client) {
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
            let slot = self.slots.get(&id)?;
            slot.mailbox.send(Message::Heard(client.id));
            let name =
                if slot.project == client.project { slot.name.to_string() } else { id.to_string() };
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

    pub fn all(&self) -> impl Iterator<Item = &Slot> {
        self.slots.values()
    }

    pub fn of_project(&self, client: &Identity) -> impl Iterator<Item = &Slot> {
        self.all().filter(|slot| slot.project == client.project)
    }

    /// Whether the session is the default of a live agent other than `client`.
    pub fn is_anothers(&self, slot: &Slot, client: &Identity) -> bool {
        slot.holder
            .is_some_and(|holder| holder != client.id && self.connections.contains_key(&holder))
    }

    fn named(&self, client: &Identity, name: &SessionName) -> Found {
        let slot = self.of_project(client).find(|slot| slot.name == *name);
        slot.map_or_else(|| Found::Missing(name.clone()), |slot| Found::Live(slot.id))
    }

    /// Finds the session that `client` means by `target`.
    pub fn find(&self, client: &Identity, target: &Target) -> Result<Found, Refusal> {
        match (target, &client.pinned) {
            (Target::Name(name), _) | (Target::Default, Some(name)) => Ok(self.named(client, name)),
            (Target::Id(id), _) if self.slots.contains_key(id) => Ok(Found::Live(*id)),
            (Target::Id(id), _) => Err(self.unknown(client, id)),
            (Target::Default, None) => {
                let held = self.of_project(client).find(|slot| slot.holder == Some(client.id));
                let free = self.of_project(client).filter(|slot| self.is_free_for(slot, client));
                if let Some(slot) = held.or(free.max_by_key(|slot| slot.last_used)) {
                    return Ok(Found::Live(slot.id));
                }
                let mut names =
                    (1..).filter_map(default_name).map(|name| self.named(client, &name));
                names
                    .find(|found| matches!(found, Found::Missing(_)))
                    .ok_or_else(|| self.unknown(client, "main"))
            }
        }
    }

    fn is_free_for(&self, slot: &Slot, client: &Identity) -> bool {
        is_default_name(&slot.name)
            && slot.has_shell
            && slot.origin == client.directory
            && !self.is_anothers(slot, client)
    }

    /// The refusal for a session that does not exist.
    pub fn unknown(&self, client: &Identity, asked: impl std::fmt::Display) -> Refusal {
        let names: Vec<_> = self.of_project(client).map(|slot| slot.name.as_str()).collect();
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        Refusal(format!(
            "There is no session {asked}. This project's sessions: {known}. Running a command under a new name creates one."
        ))
    }

    /// Notes that `client` uses a session, and returns it. If that makes it the client's default,
    /// the agent whose default it was comes with it.
    pub fn enter(&mut self, client: &Identity, id: SessionId) -> Option<(Slot, Option<ClientId>)> {
        let slot = self.slots.get(&id)?;
        let becomes_default = client.role == Role::Agent
            && slot.project == client.project
            && match &client.pinned {
                Some(name) => slot.name == *name && !self.is_anothers(slot, client),
                None => {
                    self.is_free_for(slot, client)
                        && self.all().all(|slot| slot.holder != Some(client.id))
                }
            };
        self.uses += 1;
        let slot = self.slots.get_mut(&id)?;
        slot.last_used = self.uses;
        let predecessor = if becomes_default { slot.holder.replace(client.id) } else { None };
        Some((slot.clone(), predecessor.filter(|predecessor| *predecessor != client.id)))
    }

    /// Adds a session for `client`.
    pub fn insert(
        &mut self,
        client: &Identity,
        name: SessionName,
        mailbox: Mailbox,
        has_shell: bool,
    ) -> SessionId {
        self.last_id += 1;
        let (id, project, origin) =
            (SessionId(self.last_id), client.project.clone(), client.directory.clone());
        self.slots.insert(
            id,
            Slot { id, name, project, mailbox, has_shell, origin, holder: None, last_used: 0 },
        );
        id
    }

    pub fn remove(&mut self, id: SessionId) {
        self.slots.remove(&id);
    }
}
