//! Waits for a pattern or a port. The runtime does the looking, since both can take time.

use cleat_proto::Wait;

use super::Session;
use super::waits::Goal;
use crate::engine::text::Bookmark;
use crate::engine::{CallId, Caller, Effect, Entry, Moment, Search};

/// How a call's pattern and port stand.
#[derive(Debug, Default)]
pub struct Sought {
    pub matched: bool,
    /// Whether the wait goes on although the command is over.
    pub outlasts_command: bool,
    /// If there is a pattern: the offset in the log up to which it has been asked for.
    searched: Option<u64>,
    is_searching: bool,
    /// Whether there is a port that has not been asked for yet.
    has_new_port: bool,
}

impl Sought {
    pub fn of(wait: &Wait) -> Option<Self> {
        let sought = Self {
            searched: wait.pattern.as_ref().map(|_| 0),
            has_new_port: wait.port.is_some(),
            ..Self::default()
        };
        (wait.pattern.is_some() || wait.port.is_some()).then_some(sought)
    }

    /// Whether output remains that might still match.
    pub fn is_searching(&self) -> bool {
        self.is_searching && !self.matched
    }
}

impl Session {
    /// [`Effect::Search`] is done. If the pattern matched, `found` is where in the command's text
    /// the match ends.
    pub fn on_searched(&mut self, now: Moment, call: CallId, found: Option<Bookmark>) {
        if let Some((_, _, sought)) = self.sought_by(call) {
            sought.is_searching = false;
        }
        if found.is_some() {
            self.note_match(now, call, found);
        }
        self.advance(now, None);
    }

    /// [`Effect::SearchScreen`] is done.
    pub fn on_screen_searched(&mut self, now: Moment, call: CallId, is_match: bool) {
        let waiter = self.waiters.iter_mut().find(|waiter| waiter.caller.call == call);
        if let Some(Goal::Keys(keying)) = waiter.map(|waiter| &mut waiter.goal) {
            keying.matched = keying.matched.map(|earlier| earlier || is_match);
        }
        self.advance(now, None);
    }

    /// The port of [`Effect::AwaitPort`] is open.
    pub fn on_matched(&mut self, now: Moment, call: CallId) {
        self.note_match(now, call, None);
        self.advance(now, None);
    }

    fn note_match(&mut self, now: Moment, call: CallId, end: Option<Bookmark>) {
        let Some((caller, id, sought)) = self.sought_by(call) else { return };
        sought.matched = true;
        self.readers.note_match(now, &caller, end.map(|end| (id, end)));
        if let Some(command) = self.running.as_mut().filter(|command| command.id == id) {
            command.recover_at = None;
        }
    }

    fn sought_by(&mut self, call: CallId) -> Option<(Caller, u64, &mut Sought)> {
        let waiter = self.waiters.iter_mut().find(|waiter| waiter.caller.call == call)?;
        let Goal::Command { id: Some(id), sought: Some(sought), .. } = &mut waiter.goal else {
            return None;
        };
        Some((waiter.caller, *id, sought))
    }

    /// Asks for whatever has not been looked at yet of a command that has started.
    pub(super) fn seek(&mut self, caller: &Caller, entry: &Entry, sought: &mut Sought) {
        if sought.matched || sought.is_searching {
            return;
        }
        let mut extract = self.transcript.stored(entry, u64::MAX);
        if std::mem::take(&mut sought.has_new_port) {
            self.effects.push_back(Effect::AwaitPort(caller.call));
        }
        let Some(searched) = &mut sought.searched else { return };
        extract.ranges.retain_mut(|range| {
            range.start = range.start.max(*searched);
            !range.is_empty()
        });
        if let Some(last) = extract.ranges.last() {
            (*searched, sought.is_searching) = (last.end, true);
            let from = self.readers.search_start(caller.client, entry.id);
            self.effects.push_back(Effect::Search(Search { call: caller.call, extract, from }));
        }
    }
}
