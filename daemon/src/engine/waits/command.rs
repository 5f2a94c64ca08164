//! The wait of `run_command` and `wait_for`: for a command's end, a match, or a need for input.

use cleat_proto::v2::{Run, Until, Wait};
use cleat_proto::{MaxChars, Role, Size, State};

use super::Context;
use super::search::SearchState;
use crate::engine::keys::DRAWING_TIME;
use crate::engine::outcome::Outcome;
use crate::engine::report::{OwnOutput, Subject};
use crate::engine::text::{Digest, SplitRenderer};
use crate::engine::transcript::Position;
use crate::engine::view::View;
use crate::engine::{Caller, Effect, Moment};

pub struct CommandWait {
    /// `None` waits for the session to be idle.
    pub(super) id: Option<u64>,
    /// Set if this call gave the command.
    pub(super) own: Option<Box<OwnOutput>>,
    /// Whether its timeout starts a recovery.
    pub(super) recovers: bool,
    pub(super) search: Option<SearchState>,
    max_chars: MaxChars,
    /// Whether a need for input ends the wait.
    stops_for_input: bool,
    /// Whether it goes on while a person holds the session with `--exclusive`.
    yields_to_person: bool,
    full_screen_since: Option<Moment>,
    /// Whether any new output ends the wait, and since when there has been some.
    stops_for_output: bool,
    pub(super) output_since: Option<Moment>,
}

impl CommandWait {
    fn new(id: Option<u64>, wait: &Wait, search: Option<SearchState>) -> Self {
        Self {
            id,
            own: None,
            recovers: false,
            stops_for_input: search.is_none() && wait.until == Until::Attention,
            search,
            max_chars: wait.max_chars,
            yields_to_person: false,
            full_screen_since: None,
            stops_for_output: wait.until == Until::Output && wait.pattern.is_none(),
            output_since: None,
        }
    }

    /// The wait of the call that gave command `id`. It renders the output as it arrives, if it is
    /// there from the start and so knows the terminal's `size`.
    pub fn own(id: u64, run: &Run, size: Option<Size>) -> Self {
        let digests = || Digest::pair(run.max_chars.get());
        let capture = size.map(|size| SplitRenderer::new(digests(), size.cols.get()));
        let own = Some(Box::new(OwnOutput { capture, exact: run.exact }));
        let wait = run.wait();
        // All of the command's text is new, and no other counts.
        let mut search = SearchState::of(&wait, false, Position::default());
        search.iter_mut().for_each(SearchState::take_all_as_new);
        let wait = Self::new(Some(id), &wait, search);
        Self { own, recovers: run.recover_after().is_some(), ..wait }
    }

    /// The wait of `wait_for`. At the prompt, it can be for a server of the `latest` command.
    pub fn any(wait: &Wait, view: &View, latest: Option<u64>, position: Position) -> Self {
        let outlasts_command = view.current().is_none() && (wait.port.is_some() || view.has_jobs);
        let search = SearchState::of(wait, outlasts_command, position);
        Self::new(view.current().or(latest.filter(|_| search.is_some())), wait, search)
    }

    /// The wait of a call for many sessions, whose client may be `owed` the end of a command.
    pub fn among_many(
        wait: &Wait,
        view: &View,
        owed: Option<u64>,
        latest: Option<u64>,
        position: Position,
    ) -> Self {
        match owed.filter(|_| view.current().is_none()) {
            Some(id) => Self::new(Some(id), wait, SearchState::of(wait, false, position)),
            None => Self::any(wait, view, latest.filter(|_| view.has_jobs), position),
        }
    }

    /// Has an agent's wait go on while the session is taken over, unless it is for a match.
    pub fn by(self, role: Role) -> Self {
        Self { yields_to_person: role == Role::Agent && self.search.is_none(), ..self }
    }

    pub(super) fn waits_for_person(&self, view: &View) -> bool {
        self.yields_to_person && view.is_taken_over
    }

    pub(super) fn has_matched(&self) -> bool {
        self.search.as_ref().is_some_and(SearchState::has_matched)
    }

    pub(super) fn waits_for_jobs(&self, view: &View) -> bool {
        self.stops_for_output && view.has_jobs
    }

    pub(super) fn update(
        &mut self,
        caller: &Caller,
        recalled: Option<&Outcome>,
        context: &Context,
        requests: &mut Vec<Effect>,
    ) {
        let view = context.view;
        let since = self.full_screen_since.unwrap_or(view.now);
        self.full_screen_since = view.in_alternate_screen.then_some(since);
        let entry = self.id.and_then(|id| context.commands.entry(id, recalled));
        if let Some((search, entry)) = self.search.as_mut().zip(entry) {
            search.update(caller, entry, context, requests);
        }
        let (text_end, transcript) = (context.commands.text_end(), context.commands.transcript());
        let has_output = || match self.own {
            Some(_) => entry.is_some_and(|entry| entry.range.start < text_end),
            None => context.readers.has_output_before(text_end, caller, transcript),
        };
        if self.stops_for_output && self.output_since.is_none() && has_output() {
            self.output_since = Some(view.now);
        }
    }

    /// A call that `waits_out_recovery` does not return for input.
    pub(super) fn is_met(&self, view: &View, waits_out_recovery: bool) -> bool {
        if self.waits_for_person(view) {
            return false;
        }
        let Some(id) = self.id else {
            let is_idle = matches!(view.state(), Some(State::Idle | State::Exited));
            return is_idle && !view.is_recovering && !self.waits_for_jobs(view)
                || self.stops_for_input && view.needs_input();
        };
        if let Some(search) = &self.search {
            return search.has_matched() && !view.is_recovering
                || view.is_over(id) && !search.may_still_match();
        }
        let has_drawn = !view.is_mid_update
            && self.full_screen_since.is_some_and(|since| view.now >= since + DRAWING_TIME);
        let needs_attention = view.needs_input() || view.has_new_stop || has_drawn;
        view.is_over(id) || self.stops_for_input && !waits_out_recovery && needs_attention
    }

    pub(super) fn into_subject(self) -> Subject {
        match (self.id, self.own) {
            (Some(id), Some(own)) => Subject::Own { id, max_chars: self.max_chars, own },
            (command, _) => Subject::Unread { command, max_chars: self.max_chars },
        }
    }
}
