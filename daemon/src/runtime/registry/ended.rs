//! The sessions that ended last. A call that is sent again may have been meant for one of them.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};

use cleat_proto::{ClientId, SessionName};

use super::{CallKey, SessionEntry};
use crate::engine::Moment;
use crate::saved::v2 as saved;

/// The list is part of the daemon's record, which is written whenever a session opens or ends.
const MOST: usize = 256;

#[derive(Debug)]
struct EndedSession {
    name: SessionName,
    project: OsString,
    closed_by: Option<CallKey>,
    time: Moment,
}

#[derive(Debug, Default)]
pub struct EndedSessions {
    /// The latest is first.
    sessions: VecDeque<EndedSession>,
    /// When the last of those that have been dropped from the list ended.
    forgotten_until: Moment,
}

impl EndedSessions {
    pub fn add(
        &mut self,
        SessionEntry { name, project, closed_by, .. }: SessionEntry,
        time: Moment,
    ) {
        if self.sessions.len() >= MOST
            && let Some(oldest) = self.sessions.pop_back()
        {
            self.forgotten_until = oldest.time;
        }
        self.sessions.push_front(EndedSession { name, project, closed_by, time });
    }

    /// The name of the session that `call` closed.
    pub fn closed_by(&self, call: CallKey) -> Option<SessionName> {
        Some(self.sessions.iter().find(|ended| ended.closed_by == Some(call))?.name.clone())
    }

    /// The latest time at which a session of `project` whose name `matches` can have ended.
    pub fn latest(&self, project: &OsStr, matches: impl Fn(&SessionName) -> bool) -> Moment {
        let found =
            self.sessions.iter().find(|ended| ended.project == project && matches(&ended.name));
        found.map_or(self.forgotten_until, |ended| ended.time)
    }

    pub fn save(&self) -> saved::EndedSessions<'_> {
        let sessions = self.sessions.iter().map(|ended| saved::EndedSession {
            name: Cow::Borrowed(&ended.name),
            project: ended.project.as_os_str().into(),
            closing: ended.closed_by.map(|(client, sequence)| (client.0, sequence)),
            time: ended.time.nanoseconds(),
        });
        saved::EndedSessions {
            sessions: sessions.collect(),
            forgotten_until: self.forgotten_until.nanoseconds(),
        }
    }

    pub fn restore(saved: saved::EndedSessions) -> Self {
        let sessions = saved.sessions.into_iter().map(|ended| EndedSession {
            name: ended.name.into_owned(),
            project: ended.project.into(),
            closed_by: ended.closing.map(|(client, sequence)| (ClientId(client), sequence)),
            time: Moment::from_nanoseconds(ended.time),
        });
        Self {
            sessions: sessions.collect(),
            forgotten_until: Moment::from_nanoseconds(saved.forgotten_until),
        }
    }
}
