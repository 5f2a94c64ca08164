//! The wait for a pattern or a port. The runtime does the looking, since both can take time.

use cleat_proto::v2::Wait;

use super::Context;
use crate::engine::{Caller, Effect, Entry, Search};

#[derive(Debug)]
pub struct SearchState {
    has_matched: bool,
    /// Whether the wait goes on although the command is over.
    outlasts_command: bool,
    /// If there is a pattern: the offset in the log up to which it has been asked for.
    searched: Option<u64>,
    is_searching: bool,
    /// Whether there is a port that has not been asked for yet.
    has_new_port: bool,
}

impl SearchState {
    /// The search that `wait` asks for, if any.
    pub fn of(wait: &Wait, outlasts_command: bool) -> Option<Self> {
        (wait.pattern.is_some() || wait.port.is_some()).then(|| Self {
            has_matched: false,
            outlasts_command,
            searched: wait.pattern.as_ref().map(|_| 0),
            is_searching: false,
            has_new_port: wait.port.is_some(),
        })
    }

    pub fn has_matched(&self) -> bool {
        self.has_matched
    }

    pub fn outlasts_command(&self) -> bool {
        self.outlasts_command
    }

    /// Whether there may yet be a match, although the command is over.
    pub fn may_still_match(&self) -> bool {
        self.outlasts_command || self.is_searching && !self.has_matched
    }

    pub fn note_miss(&mut self) {
        self.is_searching = false;
    }

    pub fn note_match(&mut self) {
        self.has_matched = true;
    }

    /// Asks for whatever has not been looked at yet of the command in `entry`.
    pub fn update(
        &mut self,
        caller: &Caller,
        entry: &Entry,
        context: &Context,
        requests: &mut Vec<Effect>,
    ) {
        if self.has_matched || self.is_searching {
            return;
        }
        if std::mem::take(&mut self.has_new_port) {
            requests.push(Effect::AwaitPort(caller.call));
        }
        let Some(searched) = &mut self.searched else { return };
        let mut extract = context.commands.transcript().stored(entry, u64::MAX);
        extract.ranges.retain_mut(|range| {
            range.start = range.start.max(*searched);
            !range.is_empty()
        });
        if let Some(last) = extract.ranges.last() {
            (*searched, self.is_searching) = (last.end, true);
            let from = context.readers.search_start(caller.client, entry.id);
            requests.push(Effect::Search(Search { call: caller.call, extract, from }));
        }
    }
}
