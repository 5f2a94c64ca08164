//! The notices that every client of a session is to get once.

use std::collections::VecDeque;

use cleat_proto::Role;

use crate::saved::v2 as saved;

pub const MOST_NOTICES: usize = 32;

#[derive(Debug, Default)]
pub struct Notices {
    /// The latest ones, each with whether it is for agents alone.
    latest: VecDeque<(String, bool)>,
    /// How many there have ever been.
    count: u64,
}

impl Notices {
    pub fn add(&mut self, notice: String, is_for_agents: bool) {
        if self.latest.len() == MOST_NOTICES {
            self.latest.pop_front();
        }
        self.latest.push_back((notice, is_for_agents));
        self.count += 1;
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The notices for a client in `role` that has had the first `seen`.
    pub fn after(&self, seen: u64, role: Role) -> impl Iterator<Item = String> {
        let unseen = self.count.saturating_sub(seen);
        let dropped = unseen.saturating_sub(self.latest.len() as u64);
        let warning = (dropped > 0 && role == Role::Agent).then(|| {
            format!(
                "{dropped} older notices are left out. list_sessions with history lists the \
                 commands."
            )
        });
        let kept = self.latest.iter().skip(self.latest.len().saturating_sub(unseen as usize));
        let kept = kept.filter(move |(_, is_for_agents)| role == Role::Agent || !is_for_agents);
        warning.into_iter().chain(kept.map(|(notice, _)| notice.clone()))
    }

    pub fn save(&self) -> saved::Notices<'_> {
        let latest = self.latest.iter().map(|(text, is_for_agents)| (text.into(), *is_for_agents));
        saved::Notices { latest: latest.collect(), count: self.count }
    }

    pub fn restore(saved::Notices { latest, count }: saved::Notices) -> Self {
        let latest = latest.into_iter().map(|(text, is_for_agents)| (text.into(), is_for_agents));
        Self { latest: latest.collect(), count }
    }
}
