//! What came of each write, so that a client's retry gets its result and is never done twice.

use cleat_proto::ClientId;

use super::call_records::{CallRecords, Lookup, Record};
use super::outcome::Outcome;
use super::text::first_chars;
use super::{Caller, Moment};
use crate::saved::v2 as saved;

/// The refusal for a retry of which there is no record either way.
pub const MAY_BE_DONE: &str = "cleatd restarted during this call, and no longer knows what came \
                               of it. It may have run, so it was not repeated; history shows the \
                               commands that did.";

/// A refusal can end in a whole screen, which is too much for every checkpoint.
const LONGEST_REFUSAL: usize = 2000;

/// What came of a write.
#[derive(Debug, Clone, PartialEq)]
pub enum Done {
    /// It gave this command, which is pending or running.
    Accepted(u64),
    /// It gave a command that has ended. The transcript may lose that before the retry comes.
    Ended(Box<Outcome>),
    /// It sent keys or an interrupt to `command`, or restarted the session. The record is saved
    /// before keys are typed, so after a crash they `may_be_lost`.
    Sent { command: Option<u64>, may_be_lost: bool },
    /// It was refused. Some refusals are given only once, and the retry must not get past them.
    Refused(String),
}

impl Done {
    pub fn sent(command: Option<u64>) -> Self {
        Self::Sent { command, may_be_lost: false }
    }

    pub fn refused(reason: &str) -> Self {
        Self::Refused(first_chars(reason, LONGEST_REFUSAL).into())
    }

    /// The command that the write gave or went to.
    pub fn command(&self) -> Option<u64> {
        match self {
            Self::Accepted(id) => Some(*id),
            Self::Ended(outcome) => Some(outcome.entry.id),
            Self::Sent { command, .. } => *command,
            Self::Refused(_) => None,
        }
    }

    pub fn into_outcome(self) -> Option<Outcome> {
        if let Self::Ended(outcome) = self { Some(*outcome) } else { None }
    }
}

impl Record for Done {
    fn is_in_use(&self) -> bool {
        matches!(self, Self::Accepted(_))
    }
}

#[derive(Debug, Default)]
pub struct WriteLog(CallRecords<Done>);

impl WriteLog {
    pub fn acknowledge(&mut self, client: ClientId, is_settled: impl Fn(u64) -> bool) {
        self.0.acknowledge(client, is_settled);
    }

    pub fn note_call(&mut self, caller: &Caller) {
        self.0.note_call(caller);
    }

    pub fn record(&mut self, now: Moment, caller: &Caller, done: Done) {
        self.0.insert(now, caller, done);
    }

    /// What came of the write, unless it is sure not to have been done.
    pub fn find(&self, caller: &Caller) -> Option<Done> {
        match self.0.find(caller) {
            Lookup::Found(done) => Some(done.clone()),
            Lookup::Unknown => Some(Done::refused(MAY_BE_DONE)),
            Lookup::Absent => None,
        }
    }

    /// Notes what has become of command `id`, if a call gave it.
    pub fn conclude(&mut self, id: u64, done: Done) {
        if let Some(record) = self.0.iter_mut().rfind(|record| **record == Done::Accepted(id)) {
            *record = done;
        }
    }

    pub fn note_crash(&mut self) {
        for record in self.0.iter_mut() {
            if let Done::Sent { may_be_lost, .. } = record {
                *may_be_lost = true;
            }
        }
    }

    pub fn save(&self) -> saved::CallRecords<saved::Done<'_>> {
        self.0.save(|done| match done {
            Done::Accepted(id) => saved::Done::Accepted(*id),
            Done::Ended(outcome) => saved::Done::Ended(outcome.save()),
            Done::Sent { command, may_be_lost } => saved::Done::Sent(*command, *may_be_lost),
            Done::Refused(reason) => saved::Done::Refused(reason.into()),
        })
    }

    pub fn restore(saved: saved::CallRecords<saved::Done>) -> Self {
        Self(CallRecords::restore(saved, |done| match done {
            saved::Done::Accepted(id) => Done::Accepted(id),
            saved::Done::Ended(outcome) => Done::Ended(Box::new(Outcome::restore(outcome))),
            saved::Done::Sent(command, may_be_lost) => Done::Sent { command, may_be_lost },
            saved::Done::Refused(reason) => Done::Refused(reason.into()),
        }))
    }
}
