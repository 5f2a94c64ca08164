//! The latest writes, so that a client's retry is recognised and never done twice.

use std::collections::VecDeque;

use cleat_proto::ClientId;

use crate::engine::{Caller, Moment};
use crate::saved::v2 as saved;

/// Only a write whose reply is still on its way can be retried, and writes take turns.
const MOST_OF_ONE_CLIENT: usize = 8;
const MOST: usize = 64;

/// The refusal for a retry of which there is no record either way.
pub const MAY_BE_DONE: &str = "cleatd restarted during this call, and no longer knows what came \
                               of it. It may have run, so it was not repeated; history shows the \
                               commands that did.";

/// What came of a write.
#[derive(Debug, Clone)]
pub enum Done {
    /// It started or interrupted this command.
    Command(u64),
    /// It was carried out.
    Other,
    /// It was refused. Some refusals are given only once, and must not be lost.
    Refused(String),
}

#[derive(Debug, Default)]
pub struct Writes {
    /// Each with its client, its sequence number and its time, the oldest first.
    latest: VecDeque<(ClientId, u64, Moment, Done)>,
    /// The time of the last one that had to make way for other clients'.
    horizon: Moment,
}

impl Writes {
    pub fn note(&mut self, now: Moment, caller: &Caller, done: Done) {
        let mut own =
            self.latest.iter().enumerate().rev().filter(|(_, write)| write.0 == caller.client);
        if let Some((index, _)) = own.nth(MOST_OF_ONE_CLIENT - 1) {
            self.latest.remove(index);
        } else if self.latest.len() == MOST
            && let Some(oldest) = self.latest.pop_front()
        {
            self.horizon = oldest.2;
        }
        self.latest.push_back((caller.client, caller.sequence, now, done));
    }

    /// What came of the write, unless it is sure not to have been done.
    pub fn find(&self, caller: &Caller) -> Option<Done> {
        let write =
            self.latest.iter().find(|write| (write.0, write.1) == (caller.client, caller.sequence));
        let may_be_forgotten = caller.first_made.is_some_and(|made| made <= self.horizon);
        write
            .map(|write| write.3.clone())
            .or_else(|| may_be_forgotten.then(|| Done::Refused(MAY_BE_DONE.into())))
    }
}

impl Writes {
    pub fn save(&self) -> saved::Writes<'_> {
        let latest = self.latest.iter().map(|(client, sequence, time, done)| {
            let done = match done {
                Done::Command(id) => saved::Done::Command(*id),
                Done::Other => saved::Done::Other,
                Done::Refused(reason) => saved::Done::Refused(reason.into()),
            };
            (*client, *sequence, time.nanoseconds(), done)
        });
        saved::Writes { latest: latest.collect(), horizon: self.horizon.nanoseconds() }
    }

    pub fn restore(saved: saved::Writes) -> Self {
        let latest = saved.latest.into_iter().map(|(client, sequence, time, done)| {
            let done = match done {
                saved::Done::Command(id) => Done::Command(id),
                saved::Done::Other => Done::Other,
                saved::Done::Refused(reason) => Done::Refused(reason.into()),
            };
            (client, sequence, Moment::from_nanoseconds(time), done)
        });
        Self { latest: latest.collect(), horizon: Moment::from_nanoseconds(saved.horizon) }
    }
}
