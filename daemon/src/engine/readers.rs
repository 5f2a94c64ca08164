//! What each client has been told.

use std::collections::VecDeque;

use cleat_proto::{ClientId, Role};

use super::text::Bookmark;
use super::transcript::Position;
use crate::saved::v2 as saved;

const MOST_READERS: usize = 64;
const MOST_NOTICES: usize = 32;

/// One client's view of a session.
#[derive(Debug, Clone, Default)]
pub struct Reader {
    /// How far it has read.
    pub position: Position,
    /// The command that it last saw running, until it hears of that command's end.
    pub watching: Option<u64>,
    /// The latest command whose end it has heard of.
    pub reported: u64,
    /// Whether it has had the news of that end with another session's result.
    pub heard_elsewhere: bool,
    /// The command in which its pattern last matched, and where in the text the match ended.
    pub last_match: (u64, Bookmark),
    /// Whether it has been told how the person can answer the present password prompt.
    pub knows_way_in: bool,
    /// The commands whose end it has heard of, but not their changed files.
    pub unlisted: Vec<u64>,
    /// Notices for it alone.
    pub news: Vec<String>,
    /// How many of the session's notices it has had.
    notices_seen: u64,
    /// The view as it was before its latest call, with that call's sequence number.
    before: Option<Box<(u64, Reader)>>,
}

impl Reader {
    /// Notes that a call may use something up.
    pub fn note_call(&mut self, sequence: u64) {
        self.before.take_if(|before| before.0 != sequence);
        if self.before.is_none() {
            self.before = Some(Box::new((sequence, self.clone())));
        }
    }

    /// If the call is a retry, its reply was lost, and all that went into that is unread again.
    pub fn rewind(&mut self, sequence: u64) {
        if let Some(before) = self.before.take_if(|before| before.0 == sequence) {
            *self = before.1;
        }
    }
}

/// The clients of a session, and the notices that they are all to get once.
#[derive(Debug, Default)]
pub struct Readers {
    /// The most recently used is last.
    readers: Vec<(ClientId, Reader)>,
    /// Each with whether it is for agents alone.
    notices: VecDeque<(String, bool)>,
    notice_count: u64,
}

impl Readers {
    /// A client's view. A new client starts at `start`.
    pub fn of(&mut self, client: ClientId, start: Position) -> &mut Reader {
        let reader = self.remove(client).unwrap_or_else(|| {
            // The first client also gets what was said while the session was being set up.
            let notices_seen = if self.readers.is_empty() { 0 } else { self.notice_count };
            Reader { position: start, notices_seen, ..Reader::default() }
        });
        if self.readers.len() == MOST_READERS {
            self.readers.remove(0);
        }
        &mut self.readers.push_mut((client, reader)).1
    }

    /// Forgets a client.
    pub fn remove(&mut self, client: ClientId) -> Option<Reader> {
        let index = self.readers.iter().rposition(|(known, _)| *known == client)?;
        Some(self.readers.remove(index).1)
    }

    /// Has `heir` carry on where `predecessor` stopped, unless it has a view already.
    pub fn inherit(&mut self, heir: ClientId, predecessor: ClientId) {
        if self.readers.iter().all(|(known, _)| *known != heir)
            && let Some(reader) = self.remove(predecessor)
        {
            self.readers.push((heir, Reader { before: None, ..reader }));
        }
    }

    /// The clients that last saw command `id` running.
    pub fn watchers(&mut self, id: u64) -> impl Iterator<Item = (ClientId, &mut Reader)> {
        self.readers
            .iter_mut()
            .filter(move |(_, reader)| reader.watching == Some(id))
            .map(|(client, reader)| (*client, reader))
    }

    /// Notes that `client` has had the news of a command's end elsewhere.
    pub fn note_heard(&mut self, client: ClientId) {
        for (_, reader) in self.readers.iter_mut().filter(|(known, _)| *known == client) {
            reader.heard_elsewhere = reader.watching.is_some();
        }
    }

    /// Has every client skip the output before `offset`.
    pub fn skip_to(&mut self, offset: u64) {
        self.readers.iter_mut().for_each(|(_, reader)| reader.position = Position::at(offset));
    }

    /// Adds a notice for every client.
    pub fn notify(&mut self, notice: String) {
        self.add_notice(notice, false);
    }

    /// Adds a notice of something that the person knows already.
    pub fn notify_agents(&mut self, notice: String) {
        self.add_notice(notice, true);
    }

    /// Adds a notice for the clients that are known, other than `client`.
    pub fn notify_others(&mut self, client: ClientId, notice: &str) {
        for (_, reader) in self.readers.iter_mut().filter(|(known, _)| *known != client) {
            reader.news.retain(|news| news != notice);
            reader.news.push(notice.into());
        }
    }

    fn add_notice(&mut self, notice: String, is_for_agents: bool) {
        if self.notices.len() == MOST_NOTICES {
            self.notices.pop_front();
        }
        self.notices.push_back((notice, is_for_agents));
        self.notice_count += 1;
    }

    /// The notices that `client` has not had yet.
    pub fn take_notices(&mut self, client: ClientId, role: Role) -> Vec<String> {
        let Some((_, reader)) = self.readers.iter_mut().rfind(|(known, _)| *known == client) else {
            return vec![];
        };
        let unseen =
            self.notice_count - std::mem::replace(&mut reader.notices_seen, self.notice_count);
        let dropped = unseen.saturating_sub(self.notices.len() as u64);
        let notices = self.notices.iter().skip(self.notices.len().saturating_sub(unseen as usize));
        let notices = notices.filter(|(_, is_for_agents)| role == Role::Agent || !is_for_agents);
        let apology = (dropped > 0 && role == Role::Agent).then(|| {
            format!(
                "{dropped} older notices are left out. list_sessions with history lists the \
                 commands."
            )
        });
        apology.into_iter().chain(notices.map(|(notice, _)| notice.clone())).collect()
    }
}

impl Reader {
    fn save(&self) -> saved::Reader<'_> {
        saved::Reader {
            position: self.position.save(),
            watching: self.watching,
            reported: self.reported,
            heard_elsewhere: self.heard_elsewhere,
            last_match: (self.last_match.0, self.last_match.1.save()),
            knows_way_in: self.knows_way_in,
            unlisted: self.unlisted[..].into(),
            news: self.news[..].into(),
            notices_seen: self.notices_seen,
            before: self.before.as_ref().map(|before| Box::new((before.0, before.1.save()))),
        }
    }

    fn restore(saved: saved::Reader) -> Self {
        Self {
            position: Position::restore(saved.position),
            watching: saved.watching,
            reported: saved.reported,
            heard_elsewhere: saved.heard_elsewhere,
            last_match: (saved.last_match.0, Bookmark::restore(saved.last_match.1)),
            knows_way_in: saved.knows_way_in,
            unlisted: saved.unlisted.into(),
            news: saved.news.into(),
            notices_seen: saved.notices_seen,
            before: saved.before.map(|before| Box::new((before.0, Self::restore(before.1)))),
        }
    }
}

impl Readers {
    pub fn save(&self) -> saved::Readers<'_> {
        saved::Readers {
            readers: self.readers.iter().map(|(client, reader)| (*client, reader.save())).collect(),
            notices: self.notices.iter().map(|(text, agents)| (text.into(), *agents)).collect(),
            notice_count: self.notice_count,
        }
    }

    pub fn restore(saved::Readers { readers, notices, notice_count }: saved::Readers) -> Self {
        Self {
            readers: readers
                .into_iter()
                .map(|(id, reader)| (id, Reader::restore(reader)))
                .collect(),
            notices: notices.into_iter().map(|(text, agents)| (text.into(), agents)).collect(),
            notice_count,
        }
    }
}
