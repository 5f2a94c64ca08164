//! Turns the registry into its part of the daemon's record, and back.

use std::borrow::Cow;

use cleat_proto::ClientId;

use super::{EndedSessions, Peer, Registry, Secrets, SessionEntry};
use crate::engine::Moment;
use crate::runtime::handle::SessionHandle;
use crate::saved::v2 as saved;

impl Registry {
    /// Attached terminals are left out, since their clients attach them again.
    pub fn save(&self) -> saved::Registry<'_> {
        saved::Registry {
            sessions: self.all().map(SessionEntry::save).collect(),
            ended: self.ended.save(),
            client_pids: self.peers.iter().map(|(client, peer)| (client.0, peer.pid)).collect(),
            news: self.news.iter().map(|(client, news)| (client.0, Cow::Borrowed(news))).collect(),
            last_id: self.last_id,
            uses: self.uses,
            secrets: self
                .secrets
                .0
                .iter()
                .map(|(project, own)| (project.into(), Cow::Borrowed(own)))
                .collect(),
        }
    }

    pub fn restore(saved: saved::Registry) -> Self {
        let entries = saved.sessions.into_iter().map(SessionEntry::restore);
        let peers = saved.client_pids.into_iter();
        let news = saved.news.into_iter();
        Self {
            entries: entries.map(|entry| (entry.id, entry)).collect(),
            ended: EndedSessions::restore(saved.ended),
            peers: peers.map(|(id, pid)| (ClientId(id), Peer { pid, ..Peer::default() })).collect(),
            news: news.map(|(id, news)| (ClientId(id), news.into_owned())).collect(),
            attached: Vec::new(),
            last_id: saved.last_id,
            uses: saved.uses,
            secrets: Secrets(
                saved
                    .secrets
                    .into_iter()
                    .map(|(project, own)| (project.into(), own.into_owned()))
                    .collect(),
            ),
        }
    }
}

impl SessionEntry {
    fn save(&self) -> saved::SessionEntry<'_> {
        let call = |(client, sequence): (ClientId, u64)| (client.0, sequence);
        saved::SessionEntry {
            id: self.id,
            name: Cow::Borrowed(&self.name),
            project: self.project.as_os_str().into(),
            origin: self.origin.as_os_str().into(),
            created_by: call(self.created_by),
            closed_by: self.closed_by.map(call),
            memory: self.memory,
            has_shell: self.has_shell,
            holder: self.holder,
            last_user: self.last_user,
            last_used: self.last_used,
            namesake_ended: self.namesake_ended.nanoseconds(),
            earlier_default_ended: self.earlier_default_ended.nanoseconds(),
            alarm: self.alarm.clone(),
            sandbox: self.sandbox.as_deref().map(Cow::Borrowed),
        }
    }

    fn restore(saved: saved::SessionEntry) -> Self {
        let call = |(client, sequence): saved::CallKey| (ClientId(client), sequence);
        Self {
            id: saved.id,
            name: saved.name.into_owned(),
            project: saved.project.into(),
            origin: saved.origin.into(),
            created_by: call(saved.created_by),
            closed_by: saved.closed_by.map(call),
            memory: saved.memory,
            handle: SessionHandle::default(),
            has_shell: saved.has_shell,
            holder: saved.holder,
            last_user: saved.last_user,
            last_used: saved.last_used,
            namesake_ended: Moment::from_nanoseconds(saved.namesake_ended),
            earlier_default_ended: Moment::from_nanoseconds(saved.earlier_default_ended),
            // The reply that spent it may have been lost, and the retry must find it.
            is_spent: false,
            alarm: saved.alarm,
            sandbox: saved.sandbox.map(|sandbox| sandbox.into_owned().into()),
        }
    }
}
