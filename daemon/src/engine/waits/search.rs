//! The wait for a pattern or a port. The runtime does the looking, since both can take time.

use cleat_proto::v2::{Until, Wait};

use super::Context;
use crate::engine::text::Bookmark;
use crate::engine::transcript::Position;
use crate::engine::{Caller, Effect, Entry, Search};

#[derive(Debug)]
pub struct SearchState {
    has_matched: bool,
    /// Whether the wait goes on although the command is over.
    outlasts_command: bool,
    /// What is searched next, if there is a pattern.
    stage: Option<Stage>,
    /// The offset in the log up to which the runtime has been asked to search.
    searched: u64,
    /// How far the client had read when the wait began.
    position: Position,
    is_searching: bool,
    /// Whether there is a port that has not been asked for yet.
    has_new_port: bool,
    /// Where in the command's text the match ends.
    pub end: Option<Bookmark>,
    /// Whether only text that the client had been given has matched.
    pub is_stale: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The start of the command's text, which the client has been given.
    Given,
    /// After a match in the given text: the text that is new to the client, which may match too.
    Recheck,
    /// The rest of the command's text.
    Rest,
    /// Only the text that is new to the client.
    Unread,
}

impl SearchState {
    /// The search that `wait` asks for, if any, for a client at `position`.
    pub fn of(wait: &Wait, outlasts_command: bool, position: Position) -> Option<Self> {
        let first_stage = if wait.until == Until::Output { Stage::Unread } else { Stage::Given };
        (wait.pattern.is_some() || wait.port.is_some()).then(|| Self {
            has_matched: false,
            outlasts_command,
            stage: wait.pattern.as_ref().map(|_| first_stage),
            searched: 0,
            position,
            is_searching: false,
            has_new_port: wait.port.is_some(),
            end: None,
            is_stale: false,
        })
    }

    /// Has it search the command's text from its start, as text that the client has not had.
    pub fn take_all_as_new(&mut self) {
        self.stage = self.stage.map(|_| Stage::Rest);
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

    /// Notes a match that needs no search: the port's, or that of an earlier attempt at the call.
    pub fn note_match(&mut self) {
        self.has_matched = true;
    }

    /// A round of searching is done, and has `found` the end of a match or none.
    pub fn on_searched(&mut self, found: Option<Bookmark>) {
        self.is_searching = false;
        let is_match = found.is_some();
        match self.stage {
            Some(Stage::Given) => {
                (self.stage, self.end) =
                    (Some(if is_match { Stage::Recheck } else { Stage::Rest }), found);
            }
            Some(Stage::Recheck) => (self.has_matched, self.is_stale) = (true, !is_match),
            Some(Stage::Rest) => {
                (self.has_matched, self.end) = (self.has_matched || is_match, found)
            }
            Some(Stage::Unread) | None => self.has_matched |= is_match,
        }
    }

    /// Asks for whatever has not been looked at yet of the command in `entry`.
    pub fn update(
        &mut self,
        caller: &Caller,
        entry: &Entry,
        context: &Context,
        requests: &mut Vec<Effect>,
    ) {
        if !self.has_matched && std::mem::take(&mut self.has_new_port) {
            requests.push(Effect::AwaitPort(caller.call));
        }
        while let Some(stage) = self.stage.filter(|_| !self.has_matched && !self.is_searching) {
            let transcript = context.commands.transcript();
            let mut unread = transcript.unread(self.position).map(|(_, range)| range);
            let end = match stage {
                Stage::Given => unread.find(|it| it.end > entry.range.start).map(|it| it.start),
                _ => None,
            };
            let mut extract = transcript.stored(entry, end.unwrap_or(u64::MAX));
            let is_from_start = matches!(stage, Stage::Given | Stage::Rest);
            if !is_from_start {
                extract.ranges = unread.collect();
                extract.in_alternate_screen = self.position.in_alternate_screen;
            }
            extract.ranges.retain_mut(|range| {
                range.start = range.start.max(self.searched);
                !range.is_empty()
            });
            match extract.ranges.last() {
                Some(last) => (self.searched, self.is_searching) = (last.end, true),
                None if matches!(stage, Stage::Rest | Stage::Unread) => return,
                None => self.on_searched(None),
            }
            if self.is_searching {
                let from =
                    is_from_start.then(|| context.readers.search_start(caller.client, entry.id));
                let (call, is_fresh) = (caller.call, stage == Stage::Recheck);
                requests.push(Effect::Search(Search {
                    call,
                    extract,
                    from: from.unwrap_or_default(),
                    is_fresh,
                }));
            }
        }
    }
}
