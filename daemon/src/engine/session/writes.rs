//! The latest writes, so that a client's retry is recognised and never done twice.

use std::collections::VecDeque;

use cleat_proto::ClientId;
use serde::{Deserialize, Serialize};

use crate::engine::Caller;

/// Only a write whose reply is still on its way can be retried, and writes take turns.
const MOST_OF_ONE_CLIENT: usize = 8;
const MOST: usize = 64;

/// What came of a write.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Done {
    /// It started or interrupted this command.
    Command(u64),
    /// It was carried out.
    Other,
    /// It was refused. Some refusals are given only once, and must not be lost.
    Refused(String),
}

/// Each with its client and sequence number, the oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Writes(VecDeque<(ClientId, u64, Done)>);

impl Writes {
    pub fn note(&mut self, caller: &Caller, done: Done) {
        let mut own = self.0.iter().enumerate().rev().filter(|(_, write)| write.0 == caller.client);
        let oldest_own = own.nth(MOST_OF_ONE_CLIENT - 1).map(|(index, _)| index);
        if let Some(index) = oldest_own.or((self.0.len() == MOST).then_some(0)) {
            self.0.remove(index);
        }
        self.0.push_back((caller.client, caller.sequence, done));
    }

    pub fn find(&self, caller: &Caller) -> Option<Done> {
        let write =
            self.0.iter().find(|write| (write.0, write.1) == (caller.client, caller.sequence));
        write.map(|write| write.2.clone())
    }
}
