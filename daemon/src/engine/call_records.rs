//! A record for each call whose reply may not have arrived, so that its retry can be recognised.
//!
//! A client that acknowledges its replies says when a record can go. Other clients never do: those
//! of protocol 1, and any client after its last call. Their records are dropped past a limit, and
//! enough is remembered to tell a retry whose record may have been dropped from one that had none.

use std::collections::VecDeque;

use cleat_proto::limits::MAX_OPEN_CALLS;
use cleat_proto::{ClientId, Role};

use super::{Caller, Moment};
use crate::saved::v2 as saved;

/// The most records of a client that acknowledges. Its connection allows half as many open calls.
const MOST_UNACKNOWLEDGED: usize = 2 * MAX_OPEN_CALLS;
/// The most records of a client that does not.
const MOST_OF_ONE_CLIENT: usize = 32;
/// The most that each of the two [groups](Client::is_protected) may [count for](Client::weight).
const MOST_OF_A_GROUP: usize = 64;

pub trait Record {
    /// Whether it must be kept even past a limit.
    fn is_in_use(&self) -> bool {
        false
    }
}

#[derive(Debug, PartialEq)]
pub enum Lookup<'a, T> {
    Found(&'a T),
    /// The call never had a record.
    Absent,
    /// It may have had one that was dropped.
    Unknown,
}

#[derive(Debug)]
struct Client<T> {
    id: ClientId,
    acknowledges: bool,
    is_agent: bool,
    /// By sequence number, in the order that they were added.
    records: VecDeque<(u64, T)>,
    last_added: Moment,
    /// The highest sequence number whose record was dropped without an acknowledgement.
    highest_dropped: Option<u64>,
    /// [`CallRecords::horizon`] as it was when this entry was made. The client may have had an
    /// earlier entry, but no later drop of another client's concerns it.
    horizon: Moment,
}

impl<T> Client<T> {
    /// Agents that acknowledge form a group with a limit of its own, so that only other agents can
    /// push their records out. Each run of `cleatctl` is a new client that leaves a record behind,
    /// and any number of those can come while an agent is paused.
    fn is_protected(&self) -> bool {
        self.acknowledges && self.is_agent
    }

    fn weight(&self) -> usize {
        if self.acknowledges { 1 } else { self.records.len().max(1) }
    }

    fn has_nothing_to_lose(&self) -> bool {
        self.records.is_empty() && self.highest_dropped.is_none()
    }
}

#[derive(Debug)]
pub struct CallRecords<T> {
    /// The client that called last is last.
    clients: Vec<Client<T>>,
    /// A call made up to this time may have had a record that was dropped with its whole client.
    horizon: Moment,
}

impl<T> Default for CallRecords<T> {
    fn default() -> Self {
        Self { clients: Vec::new(), horizon: Moment::default() }
    }
}

impl<T: Record> CallRecords<T> {
    /// Drops the records of the calls that client `id` will not make again.
    pub fn acknowledge(&mut self, id: ClientId, is_settled: impl Fn(u64) -> bool) {
        let client = self.move_to_end(id);
        client.acknowledges = true;
        client.records.retain(|(sequence, _)| !is_settled(*sequence));
    }

    /// Notes who is behind a client that has just acknowledged.
    pub fn note_call(&mut self, caller: &Caller) {
        if let Some(client) = self.clients.last_mut().filter(|client| client.id == caller.client) {
            client.is_agent = caller.role == Role::Agent;
        }
        self.drop_surplus_clients();
    }

    /// Adds the record of `caller`'s call, or replaces it.
    pub fn insert(&mut self, now: Moment, caller: &Caller, record: T) {
        let client = self.move_to_end(caller.client);
        client.records.retain(|(sequence, _)| *sequence != caller.sequence);
        client.records.push_back((caller.sequence, record));
        client.last_added = now;
        let limit = if client.acknowledges { MOST_UNACKNOWLEDGED } else { MOST_OF_ONE_CLIENT };
        if client.records.len() > limit
            && let Some(oldest) = client.records.iter().position(|(_, old)| !old.is_in_use())
            && let Some((sequence, _)) = client.records.remove(oldest)
        {
            client.highest_dropped = client.highest_dropped.max(Some(sequence));
        }
        self.note_call(caller);
    }

    pub fn find(&self, caller: &Caller) -> Lookup<'_, T> {
        let client = self.clients.iter().rfind(|client| client.id == caller.client);
        let mut records = client.into_iter().flat_map(|client| &client.records);
        if let Some((_, record)) = records.rfind(|(sequence, _)| *sequence == caller.sequence) {
            return Lookup::Found(record);
        }
        let may_be_dropped = |made| match client {
            Some(client) => {
                made <= client.horizon || Some(caller.sequence) <= client.highest_dropped
            }
            None => made <= self.horizon,
        };
        if caller.first_made.is_some_and(may_be_dropped) { Lookup::Unknown } else { Lookup::Absent }
    }

    /// Every record. Recent ones are near the end.
    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut T> {
        self.clients.iter_mut().flat_map(|client| &mut client.records).map(|(_, record)| record)
    }

    fn move_to_end(&mut self, id: ClientId) -> &mut Client<T> {
        let client = match self.clients.iter().rposition(|client| client.id == id) {
            Some(index) => self.clients.remove(index),
            None => Client {
                id,
                acknowledges: false,
                is_agent: false,
                records: VecDeque::new(),
                last_added: Moment::default(),
                highest_dropped: None,
                horizon: self.horizon,
            },
        };
        self.clients.push_mut(client)
    }

    fn drop_surplus_clients(&mut self) {
        while let Some(index) = self.surplus_client(true).or_else(|| self.surplus_client(false)) {
            let client = self.clients.remove(index);
            if !client.has_nothing_to_lose() {
                self.horizon = self.horizon.max(client.last_added);
            }
        }
    }

    /// If a group is past its limit, the client to drop: one without records, or else the one that
    /// has been silent for longest. It is never the one that called last.
    fn surplus_client(&self, is_protected: bool) -> Option<usize> {
        let clients = self.clients.iter().enumerate();
        let group = clients.filter(|(_, client)| client.is_protected() == is_protected);
        if group.clone().map(|(_, client)| client.weight()).sum::<usize>() <= MOST_OF_A_GROUP {
            return None;
        }
        let candidates = group.filter(|(index, client)| {
            index + 1 < self.clients.len()
                && !client.records.iter().any(|(_, record)| record.is_in_use())
        });
        candidates.min_by_key(|(_, client)| !client.has_nothing_to_lose()).map(|(index, _)| index)
    }

    pub fn save<'a, S>(&'a self, save: impl Fn(&'a T) -> S) -> saved::CallRecords<S> {
        let clients = self.clients.iter().filter(|client| !client.has_nothing_to_lose());
        let clients = clients.map(|client| {
            let records = client.records.iter().map(|(sequence, record)| (*sequence, save(record)));
            saved::ClientRecords(
                client.id,
                (client.acknowledges, client.is_agent),
                client.last_added.nanoseconds(),
                (client.highest_dropped, client.horizon.nanoseconds()),
                records.collect(),
            )
        });
        saved::CallRecords { clients: clients.collect(), horizon: self.horizon.nanoseconds() }
    }

    pub fn restore<S>(saved: saved::CallRecords<S>, restore: impl Fn(S) -> T) -> Self {
        let clients = saved.clients.into_iter().map(|client| {
            let saved::ClientRecords(id, (acknowledges, is_agent), added, dropped, records) =
                client;
            let records = records.into_iter().map(|(sequence, saved)| (sequence, restore(saved)));
            Client {
                id,
                acknowledges,
                is_agent,
                records: records.collect(),
                last_added: Moment::from_nanoseconds(added),
                highest_dropped: dropped.0,
                horizon: Moment::from_nanoseconds(dropped.1),
            }
        });
        Self { clients: clients.collect(), horizon: Moment::from_nanoseconds(saved.horizon) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::CallId;

    /// A record that only says whether it is in use.
    impl Record for bool {
        fn is_in_use(&self) -> bool {
            *self
        }
    }

    /// A retry of a call that was first made at nanosecond `made`.
    fn retry(client: u64, role: Role, sequence: u64, made: u64) -> Caller {
        let first_made = Some(Moment::from_nanoseconds(made));
        Caller { call: CallId(0), client: ClientId(client), role, sequence, first_made }
    }

    fn add(records: &mut CallRecords<bool>, caller: Caller, is_in_use: bool) {
        records.insert(caller.first_made.unwrap(), &caller, is_in_use);
    }

    fn run_cleatctl_often(records: &mut CallRecords<bool>) {
        for client in 100..400 {
            records.acknowledge(ClientId(client), |_| false);
            add(records, retry(client, Role::Person, 1, client), false);
        }
    }

    #[test]
    fn an_acknowledging_agent_keeps_each_record_until_it_is_settled() {
        let (mut records, call) =
            (CallRecords::default(), |number| retry(1, Role::Agent, number, 1));
        records.acknowledge(ClientId(1), |_| false);
        (1..=MAX_OPEN_CALLS as u64).for_each(|number| add(&mut records, call(number), false));
        run_cleatctl_often(&mut records);
        assert_eq!(records.find(&call(1)), Lookup::Found(&false));
        assert_eq!(records.find(&call(9999)), Lookup::Absent);
        records.acknowledge(ClientId(1), |number| number != 7);
        assert_eq!(records.iter_mut().count(), 1 + MOST_OF_A_GROUP);
        assert_eq!(records.find(&call(7)), Lookup::Found(&false));
    }

    #[test]
    fn only_a_call_whose_record_may_have_been_dropped_is_unknown() {
        let (mut records, call) =
            (CallRecords::default(), |number| retry(1, Role::Agent, number, 1));
        (1..=100).for_each(|number| add(&mut records, call(number), number == 2));
        assert_eq!(
            [1, 2, 3, 100, 101].map(|number| records.find(&call(number))),
            [
                Lookup::Unknown,
                Lookup::Found(&true),
                Lookup::Unknown,
                Lookup::Found(&false),
                Lookup::Absent
            ]
        );
    }

    #[test]
    fn a_dropped_client_does_not_make_its_calls_new_by_coming_back() {
        let mut records = CallRecords::default();
        add(&mut records, retry(1, Role::Agent, 1, 1), false);
        add(&mut records, retry(2, Role::Agent, 1, 2), true);
        run_cleatctl_often(&mut records);
        add(&mut records, retry(1, Role::Agent, 2, 500), false);
        assert_eq!(records.find(&retry(1, Role::Agent, 1, 1)), Lookup::Unknown);
        assert_eq!(records.find(&retry(1, Role::Agent, 3, 501)), Lookup::Absent);
        assert_eq!(records.find(&retry(2, Role::Agent, 1, 2)), Lookup::Found(&true));
    }
}
