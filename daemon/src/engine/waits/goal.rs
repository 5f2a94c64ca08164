//! What each kind of call waits for.

use std::time::Duration;

use cleat_proto::v2::Run;
use cleat_proto::{MaxChars, Size};

use super::command::CommandWait;
use super::contest::Standing;
use super::search::SearchState;
use super::{Context, Match};
use crate::engine::keys::{DRAWING_TIME, KeyProgress};
use crate::engine::outcome::Outcome;
use crate::engine::report::Subject;
use crate::engine::shell_state::Phase;
use crate::engine::view::View;
use crate::engine::{Caller, Effect, Moment, Stop};

/// `read_output` returns once output has paused for this long, or has flowed for `LONGEST_BURST`.
const PAUSE: Duration = Duration::from_millis(50);
const LONGEST_BURST: Duration = Duration::from_millis(500);
/// An open line editor that has printed nothing for this long is taken to have drawn its prompt.
const SLOWEST_PROMPT: Duration = Duration::from_secs(1);

/// A new program that has printed something has drawn its screen once it pauses for this long.
const FIRST_PAUSE: Duration = Duration::from_millis(200);

pub enum Goal {
    Command(CommandWait),
    /// To be chosen from among many sessions. It holds the standing that was last reported.
    Contest(CommandWait, Option<Standing>),
    /// A command's end, with its output reported as it grows.
    Stream {
        id: u64,
        is_own: bool,
        /// Where the output that has been reported ends.
        reported_to: Option<u64>,
        /// Whether the person is still to be told when the command waits for input.
        owes_notice: bool,
        /// Whether cancelling the call stops the command.
        ends_with_call: bool,
    },
    /// Some output, or the end of `command`.
    Output {
        command: Option<u64>,
        max_chars: MaxChars,
        first_seen: Option<Moment>,
    },
    /// The program to have read some keys and reacted to them.
    Keys(Box<KeyProgress>),
    /// A new shell's prompt, or a new program's first screen.
    Start {
        drawing_since: Option<Moment>,
    },
    /// The end of the start-up files and the prompt hooks.
    Settled,
    /// The end of a recovery.
    Recovery {
        command: Option<u64>,
        max_chars: MaxChars,
    },
    /// The end of a prompt or a frame that is being drawn. Without one, the call returns at once.
    Look(Subject),
}

impl Goal {
    /// What the call that gave command `id` waits for. Only a retry has no terminal `size`.
    pub fn own(id: u64, run: &Run, size: Option<Size>) -> Self {
        match run.stream {
            Some(_) => Self::Stream {
                id,
                is_own: true,
                reported_to: None,
                owes_notice: !run.interactive,
                ends_with_call: run.ends_with_call,
            },
            None => Self::Command(CommandWait::own(id, run, size)),
        }
    }

    /// What `cleatctl log` waits for.
    pub fn log(id: u64) -> Self {
        Self::Stream {
            id,
            is_own: false,
            reported_to: None,
            owes_notice: false,
            ends_with_call: false,
        }
    }

    pub fn output(max_chars: MaxChars, view: &View) -> Self {
        Self::Output { command: view.current(), max_chars, first_seen: None }
    }

    /// Has a retry go on from where its earlier attempts got.
    pub(super) fn resume(&mut self, recalled: Option<&Outcome>, has_matched: bool) {
        if let Self::Command(CommandWait { id, .. })
        | Self::Contest(CommandWait { id, .. }, _)
        | Self::Output { command: id, .. } = self
        {
            *id = recalled.map(|outcome| outcome.entry.id).or(*id);
        }
        if let Self::Command(wait) | Self::Contest(wait, _) = self
            && let Some(search) = &mut wait.search
            && has_matched
        {
            search.note_match();
        }
    }

    /// Whether every other write waits for this call.
    pub(super) fn holds_turn(&self) -> bool {
        matches!(self, Self::Keys(_) | Self::Command(CommandWait { own: Some(_), .. }))
    }

    /// Whether the call also gets what its client's other calls take while it waits.
    pub(super) fn shares_output(&self) -> bool {
        matches!(self, Self::Command(_) | Self::Output { .. } | Self::Recovery { .. })
    }

    /// Whether a command that comes now should queue, and not be refused.
    pub(super) fn attends_command(&self) -> bool {
        match self {
            Self::Command(wait) => !wait.search.as_ref().is_some_and(SearchState::outlasts_command),
            Self::Stream { is_own, .. } => *is_own,
            _ => false,
        }
    }

    /// The command that this call gave.
    pub(super) fn own_command(&self) -> Option<u64> {
        match self {
            Self::Command(CommandWait { id, own: Some(_), .. }) => *id,
            Self::Stream { id, is_own: true, .. } => Some(*id),
            _ => None,
        }
    }

    /// Whether the timeout stops the call's command, so that it must not be left to run later.
    fn recovers(&self) -> bool {
        matches!(
            self,
            Self::Stream { is_own: true, .. } | Self::Command(CommandWait { recovers: true, .. })
        )
    }

    /// Whether ending the call now must keep its command from running.
    pub(super) fn takes_command_back(&self, view: &View) -> bool {
        let pending = view.pending.filter(|pending| !pending.is_sent);
        self.recovers() && pending.is_some_and(|pending| Some(pending.id) == self.own_command())
    }

    /// Whether the timeout starts a recovery and does not end the call, which waits for the result.
    fn waits_out_recovery(&self, view: &View) -> bool {
        self.recovers() && !self.takes_command_back(view)
    }

    /// When time alone ends the wait of a call with this `timeout`.
    pub(super) fn deadline(&self, timeout: Option<Moment>, view: &View) -> Option<Moment> {
        match *self {
            Self::Output { first_seen: Some(first), .. }
            | Self::Command(CommandWait { output_since: Some(first), .. }) => {
                let paused = end_of_burst(first, view);
                Some(timeout.map_or(paused, |timeout| timeout.min(paused)))
            }
            Self::Contest(_, Some(Standing::News(_))) => None,
            Self::Contest(ref wait, _) => wait.output_since.map(|first| end_of_burst(first, view)),
            _ => timeout.filter(|_| !self.waits_out_recovery(view)),
        }
    }

    /// Takes note of what has happened, and adds to `requests` what the runtime is to do for it.
    pub(super) fn update(
        &mut self,
        caller: &Caller,
        recalled: Option<&Outcome>,
        context: &Context,
        requests: &mut Vec<Effect>,
    ) {
        let Context { view, commands, readers, screen } = *context;
        match self {
            Self::Command(wait) => wait.update(caller, recalled, context, requests),
            Self::Contest(wait, reported) => {
                wait.update(caller, recalled, context, requests);
                let has_output =
                    wait.output_since.is_some_and(|first| end_of_burst(first, view) <= view.now);
                let standing = Standing::of(wait, has_output, *reported, caller, context);
                if reported.replace(standing) != Some(standing) {
                    requests.push(Effect::Standing(caller.call, standing));
                }
            }
            Self::Stream { id, reported_to, owes_notice, .. } => {
                if let Some(entry) = commands.entry(*id, recalled)
                    && reported_to.replace(entry.range.end) != Some(entry.range.end)
                {
                    requests.push(Effect::Stream(caller.call, entry.range.clone()));
                }
                if (view.needs_input() || view.has_new_stop) && std::mem::take(owes_notice) {
                    let notice = view.stop().map(Stop::notice);
                    let notice = notice.unwrap_or("The terminal is waiting for input.".into());
                    requests.push(Effect::Tell(caller.call, notice));
                }
            }
            Self::Output { first_seen: first_seen @ None, .. } => {
                *first_seen = readers.has_output(caller, commands.transcript()).then_some(view.now);
            }
            Self::Keys(keys) => {
                requests.extend(keys.search(caller.call, view, screen).map(Effect::SearchScreen))
            }
            // Reading the screen is costly in a flood, so once it has text it is read again only
            // to confirm that before the call returns.
            Self::Start { drawing_since }
                if view.phase == Phase::Busy
                    && (drawing_since.is_none() || has_first_screen(*drawing_since, view)) =>
            {
                let since = drawing_since.unwrap_or(view.now);
                *drawing_since = (!screen.text().is_empty()).then_some(since);
            }
            _ => {}
        }
    }

    pub(super) fn is_met(&self, caller: &Caller, context: &Context) -> bool {
        let Context { view, commands, readers, screen } = *context;
        let is_settled = view.is_settled() && !view.is_mid_update;
        match self {
            Self::Command(wait) => wait.is_met(view, self.waits_out_recovery(view)),
            Self::Contest(..) => false,
            Self::Stream { id, .. } | Self::Output { command: Some(id), .. } => view.is_over(*id),
            Self::Output { command: None, .. } => {
                let watched = readers.watched_by(caller.client);
                view.phase == Phase::Exited
                    || watched.is_some_and(|id| commands.has_ended_recently(id))
            }
            Self::Keys(keys) => keys.is_done(view, screen),
            Self::Start { drawing_since } => match view.phase {
                Phase::Busy => has_first_screen(*drawing_since, view),
                // fish's background jobs are in its own group, and make it look busy at its prompt.
                Phase::Prompt { drawn, editor_open, .. } => {
                    drawn || editor_open && view.quiet >= SLOWEST_PROMPT
                }
                Phase::Starting | Phase::Hooks => view.needs_input(),
                Phase::Absent | Phase::Exited => true,
            },
            Self::Settled => {
                let is_on_its_way = matches!(view.phase, Phase::Starting | Phase::Hooks)
                    || view.nesting.is_delivering;
                !is_on_its_way || view.needs_input()
            }
            Self::Recovery { .. } => !view.is_recovering && !may_be_drawing_prompt(view),
            Self::Look(_) => match view.phase {
                Phase::Prompt { drawn, .. } => drawn || is_settled,
                Phase::Starting | Phase::Hooks => is_settled,
                Phase::Busy => !view.is_mid_update,
                Phase::Absent | Phase::Exited => true,
            },
        }
    }

    /// If the call has a pattern or a port: what has come of that.
    pub(super) fn take_match(&mut self) -> Option<Match> {
        match self {
            Self::Command(CommandWait { id, search: Some(search), .. })
            | Self::Contest(CommandWait { id, search: Some(search), .. }, _) => Some(Match {
                is_found: search.has_matched(),
                end: id.zip(search.end.take()),
                is_stale: search.is_stale,
            }),
            Self::Keys(keys) => {
                keys.matched().map(|is_found| Match { is_found, ..Match::default() })
            }
            _ => None,
        }
    }

    pub(super) fn into_subject(self) -> Subject {
        match self {
            Self::Command(wait) | Self::Contest(wait, _) => wait.into_subject(),
            Self::Stream { id, is_own, .. } => Subject::Streamed { id, is_own },
            Self::Output { max_chars, .. } => Subject::Unread { command: None, max_chars },
            Self::Keys(keys) => Subject::Keys {
                first_command: keys.first_command(),
                wants_output: keys.wants_output(),
            },
            Self::Start { .. } => Subject::FirstScreen,
            Self::Recovery { command, max_chars } => Subject::Unread { command, max_chars },
            Self::Settled => Subject::Description,
            Self::Look(subject) => subject,
        }
    }
}

/// Whether a shell that marks no typed command seems busy, but may only be drawing its prompt.
fn may_be_drawing_prompt(view: &View) -> bool {
    matches!(view.phase, Phase::Prompt { drawn: false, .. })
        && view.line.is_dirty
        && !view.at_editor
        && view.quiet < LONGEST_BURST
        && view.probe.as_ref().is_none_or(|probe| probe.shell_in_front)
}

/// When output that was `first` seen then counts as complete.
fn end_of_burst(first: Moment, view: &View) -> Moment {
    (view.last_activity() + PAUSE).min(first + LONGEST_BURST)
}

/// Whether a new program has shown what it will. Its screen is blank until it is `drawing_since`.
fn has_first_screen(drawing_since: Option<Moment>, view: &View) -> bool {
    let has_paused = view.quiet >= FIRST_PAUSE;
    let has_drawn =
        drawing_since.is_some_and(|since| has_paused || view.now >= since + DRAWING_TIME);
    // A program in raw mode may look for keys before it has drawn anything.
    let is_raw = view.probe.as_ref().is_some_and(|probe| !probe.canonical);
    let may_draw = drawing_since.is_none() && !has_paused && is_raw;
    has_drawn && !view.is_mid_update || view.needs_input() && !may_draw
}
