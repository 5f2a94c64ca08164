//! What a client is told of one session in the result from another.

use cleat_proto::{ClientId, Identity, Role, SessionId};

use super::{Registry, SessionEntry};

impl Registry {
    /// Keeps `news` of a session for the client's next result, whichever session that comes from.
    pub fn add_news(&mut self, client: ClientId, session: SessionId, news: String) {
        if self.is_present(client) {
            self.news.entry(client).or_default().insert(session, news);
        }
    }

    /// Takes the client's news, each piece with its session.
    pub fn take_news(&mut self, client: ClientId) -> impl Iterator<Item = (&SessionEntry, String)> {
        let news = self.news.remove(&client).into_iter().flatten();
        news.filter_map(|(id, news)| Some((self.entries.get(&id)?, news)))
    }

    /// Notes the error-like `line` that a session has printed, or that it has been read since.
    pub fn set_alarm(&mut self, session: SessionId, line: Option<String>) {
        if let Some(entry) = self.entries.get_mut(&session) {
            entry.alarm = line.map(|line| (line, Vec::new()));
        }
    }

    /// A notice for each error in the project's sessions that `client` has not been told of. The
    /// `current` session is left out, and so are other agents' own shells.
    pub fn take_alarms(&mut self, client: &Identity, current: Option<SessionId>) -> Vec<String> {
        let is_news = |entry: &&SessionEntry| {
            entry.alarm.as_ref().is_some_and(|(_, told)| !told.contains(&client.id))
                && client.role == Role::Agent
                && Some(entry.id) != current
                && !self.is_held_by_another(entry, client)
        };
        let sessions: Vec<_> =
            self.of_project(client).filter(is_news).map(|entry| entry.id).collect();
        let tell = |id| {
            let SessionEntry { name, alarm, .. } = self.entries.get_mut(&id)?;
            let (line, told) = alarm.as_mut()?;
            told.retain(|client| self.peers.contains_key(client));
            told.push(client.id);
            Some(format!("Session {name} printed: {line}"))
        };
        sessions.into_iter().filter_map(tell).collect()
    }
}
