//! Gets an accepted command into the shell.
//!
//! The text goes into the command file, and one key has the shell run it. The key is only safe
//! at a fresh prompt, so whatever has been typed there is cleared first. A key that brings no mark
//! was swallowed, by a pending Esc for instance, and the command is taken back and tried again.
//!
//! That does not hold after a signal key such as Ctrl-C. The terminal then drops the output that is
//! on its way, so the marks of a command that has run can be lost, and it is never tried again.

use std::time::Duration;

use cleat_proto::Role;

use super::Moment;
use super::nesting::ANSWER_TIME;
use super::screen::Screen;
use super::shell_state::Phase;
use super::text::brief;
use super::view::{PendingView, View};
use crate::saved::v2 as saved;

/// A key counts as swallowed when the shell waits for input again and this much time has passed.
/// Editors also wait briefly in the middle of handling a key.
const KEY_PATIENCE: Duration = Duration::from_millis(300);

/// How long after a signal key a start mark that has not come counts as lost.
const MARK_PATIENCE: Duration = Duration::from_secs(2);

/// How many keys may go unanswered before the shell is replaced, and before the command is refused.
const REPLACE_AFTER: u8 = 5;
const REFUSE_AFTER: u8 = 7;

/// A command that a call has given.
#[derive(Debug)]
pub struct Order {
    pub id: u64,
    pub text: String,
    pub by: Role,
    /// How long it may run before a recovery stops it.
    pub recover_after: Option<Duration>,
}

#[derive(Debug)]
struct Pending {
    order: Order,
    /// The start of its text, for messages only.
    brief: String,
    stage: Stage,
    failures: u8,
    enters_shell: bool,
    /// When a signal key was typed, if that was after the command had been sent.
    signalled_at: Option<Moment>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    ClearKeySent(Moment),
    RunKeySent(Moment),
}

/// What must be done next for the pending command.
#[derive(Debug, PartialEq)]
pub enum Step {
    StartShell,
    /// Find out whether the prompt that the running command shows is a shell's.
    TestNestedShell,
    SetLineAside,
    /// Press the key that brings a fresh prompt.
    ClearLine,
    /// Find out whether the editor is open. Until it is, the terminal would echo the run key.
    CheckEditor,
    /// Give the shell its [`Dispatch::script`].
    HandOver,
    /// A key was swallowed, so [`Dispatch::retract`] the command.
    TryAgain {
        must_clear_line: bool,
        must_replace_shell: bool,
    },
    /// Refuse the command: what has the terminal inside a nested shell is not that shell.
    NotAShell,
    /// Refuse every call: not even a new shell answers the keys.
    GiveUp,
    /// Refuse the command, which [may have run](Dispatch::may_have_run).
    MarksLost,
}

#[derive(Debug, Default)]
pub struct Dispatch {
    pending: Option<Pending>,
}

impl Dispatch {
    pub fn view(&self) -> Option<PendingView> {
        self.pending.as_ref().map(|pending| PendingView {
            id: pending.order.id,
            is_sent: matches!(pending.stage, Stage::RunKeySent(_)),
            enters_shell: pending.enters_shell,
        })
    }

    /// The pending command's number, and the start of its text.
    pub fn pending(&self) -> Option<(u64, &str)> {
        self.pending.as_ref().map(|pending| (pending.order.id, pending.brief.as_str()))
    }

    /// Whether the shell has been told to run the pending command.
    pub fn is_sent(&self) -> bool {
        self.view().is_some_and(|pending| pending.is_sent)
    }

    /// Makes `order` the next command. It goes to the shell that any running command has opened.
    pub fn accept(&mut self, order: Order, view: &View) {
        let (brief, enters_shell) = (brief(&order.text), view.running.is_some());
        let (stage, signalled_at) = (Stage::Waiting, None);
        self.pending =
            Some(Pending { order, brief, stage, failures: 0, enters_shell, signalled_at });
    }

    /// A key has been typed that sends a signal.
    pub fn note_signal_key(&mut self, now: Moment) {
        if let Some(Pending { stage: Stage::RunKeySent(_), signalled_at, .. }) = &mut self.pending {
            signalled_at.get_or_insert(now);
        }
    }

    /// Whether the pending command may have run, although no start mark has come.
    pub fn may_have_run(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| pending.signalled_at.is_some())
    }

    /// It has no deadline of its own, since probes go on for as long as a command is pending.
    pub fn step(&mut self, view: &View, screen: &Screen) -> Option<Step> {
        if view.is_settled() && view.is_entering_shell() {
            return Some(Step::TestNestedShell);
        }
        let pending = self.pending.as_mut().filter(|_| !view.nesting.is_delivering)?;
        let is_retracted = !matches!(pending.stage, Stage::RunKeySent(_));
        let is_overdue = |at| view.now >= at + MARK_PATIENCE && !view.is_recovering;
        match view.phase {
            _ if pending.signalled_at.is_some_and(|at| is_retracted || is_overdue(at)) => {
                Some(Step::MarksLost)
            }
            _ if pending.failures >= REFUSE_AFTER => Some(Step::GiveUp),
            Phase::Absent => Some(Step::StartShell),
            Phase::Prompt { editor_open, .. } if pending.stage == Stage::Waiting => {
                let is_open = editor_open || view.is_nested() && screen.shows_shell_prompt();
                pending.press_key(view, is_open)
            }
            Phase::Prompt { .. } => pending.await_answer(view),
            _ => None,
        }
    }

    /// Counts the pending command as sent, to a shell that waits at its end mark. Says whether
    /// there is one.
    pub fn send_without_key(&mut self, now: Moment) -> bool {
        let pending = self.pending.as_mut().filter(|pending| pending.signalled_at.is_none());
        pending.map(|pending| pending.stage = Stage::RunKeySent(now)).is_some()
    }

    /// The shell has not taken that command, which is no fault of its.
    pub fn on_declined(&mut self) {
        self.pending.iter_mut().for_each(|pending| pending.stage = Stage::Waiting);
    }

    /// The pending command's text, and the status that it is to find in `$?`.
    pub fn script(&self, last_status: i32) -> Option<(&str, i32)> {
        let text = &self.pending.as_ref()?.order.text;
        // A script with nothing in it succeeds.
        let is_empty =
            text.lines().map(str::trim_start).all(|line| line.is_empty() || line.starts_with('#'));
        Some((text, if is_empty { 0 } else { last_status }))
    }

    pub fn on_prompt_mark(&mut self) {
        if let Some(Pending { stage: stage @ Stage::ClearKeySent(_), .. }) = &mut self.pending {
            *stage = Stage::Waiting;
        }
    }

    /// The nested shell that the command is meant for has its hooks.
    pub fn on_nested_shell(&mut self) {
        self.pending.iter_mut().for_each(|pending| pending.enters_shell = false);
    }

    /// The shell has taken what was in the command file. Returns the command, if it was this one.
    pub fn on_start_mark(&mut self) -> Option<Order> {
        let is_sent = self.is_sent();
        self.pending.take_if(|_| is_sent).map(|pending| pending.order)
    }

    /// Takes the command back, to try again later. Says whether it is in the command file.
    pub fn retract(&mut self) -> bool {
        let was_sent = self.is_sent();
        if let Some(pending) = &mut self.pending {
            (pending.stage, pending.failures) =
                (Stage::Waiting, pending.failures.saturating_add(1));
        }
        was_sent
    }

    /// Forgets a command that has been retracted, and returns its number.
    pub fn cancel(&mut self) -> Option<u64> {
        self.pending.take().map(|pending| pending.order.id)
    }

    /// Gives the shell its whole time again, for a key that it could not answer without a daemon.
    pub fn restart_clock(&mut self, now: Moment) {
        if let Some(Pending { stage: Stage::ClearKeySent(at) | Stage::RunKeySent(at), .. }) =
            &mut self.pending
        {
            *at = now;
        }
    }

    pub fn save(&self) -> Option<saved::Pending<'_>> {
        let Pending { order, brief, stage, failures, enters_shell, .. } = self.pending.as_ref()?;
        Some(saved::Pending {
            id: order.id,
            brief: brief.into(),
            text: order.text.as_str().into(),
            by: order.by,
            recover_after: order.recover_after,
            stage: match stage {
                Stage::Waiting => saved::Stage::Waiting,
                Stage::ClearKeySent(at) => saved::Stage::ClearKeySent(at.nanoseconds()),
                Stage::RunKeySent(at) => saved::Stage::RunKeySent(at.nanoseconds()),
            },
            failures: *failures,
            enters: *enters_shell,
        })
    }

    pub fn restore(saved: Option<saved::Pending>) -> Self {
        let pending = saved.map(|saved| {
            let saved::Pending { id, by, recover_after, failures, .. } = saved;
            let stage = match saved.stage {
                saved::Stage::Waiting => Stage::Waiting,
                saved::Stage::ClearKeySent(at) => Stage::ClearKeySent(Moment::from_nanoseconds(at)),
                saved::Stage::RunKeySent(at) => Stage::RunKeySent(Moment::from_nanoseconds(at)),
            };
            let order = Order { id, text: saved.text.into(), by, recover_after };
            Pending {
                order,
                brief: saved.brief.into(),
                stage,
                failures,
                enters_shell: saved.enters,
                signalled_at: None,
            }
        });
        Self { pending }
    }
}

impl Pending {
    /// Chooses the key to press at a prompt, if it is time for one.
    fn press_key(&mut self, view: &View, editor_is_open: bool) -> Option<Step> {
        if !view.line_is_free() {
            Some(Step::SetLineAside)
        } else if view.line.is_dirty {
            view.waits_at_editor().then(|| {
                self.stage = Stage::ClearKeySent(view.now);
                Step::ClearLine
            })
        } else if editor_is_open {
            self.stage = Stage::RunKeySent(view.now);
            Some(Step::HandOver)
        } else {
            (!view.is_nested()).then_some(Step::CheckEditor)
        }
    }

    fn await_answer(&self, view: &View) -> Option<Step> {
        match self.stage {
            Stage::Waiting => None,
            Stage::ClearKeySent(at) if view.is_nested() => {
                (view.now >= at + ANSWER_TIME).then_some(Step::NotAShell)
            }
            // A shell that ignores the clear key gets the run key all the same, after two tries.
            Stage::ClearKeySent(at) | Stage::RunKeySent(at) => (view.waits_at_editor()
                && view.now >= at + KEY_PATIENCE)
                .then_some(Step::TryAgain {
                    must_clear_line: matches!(self.stage, Stage::RunKeySent(_))
                        || self.failures == 0,
                    must_replace_shell: self.failures + 1 == REPLACE_AFTER,
                }),
        }
    }
}

#[cfg(test)]
mod tests {
    use cleat_proto::Size;

    use super::*;
    use crate::engine::view::LineView;

    fn accepted(text: &str) -> Dispatch {
        let mut dispatch = Dispatch::default();
        let order = Order { id: 1, text: text.into(), by: Role::Agent, recover_after: None };
        dispatch.accept(order, &View::at_prompt());
        dispatch
    }

    fn step(dispatch: &mut Dispatch, view: &View) -> Option<Step> {
        dispatch.step(view, &Screen::new(Size::default()))
    }

    #[test]
    fn the_run_key_waits_for_a_fresh_prompt() {
        let mut dispatch = accepted("ls");
        let line = LineView { is_dirty: true, ..LineView::default() };
        assert_eq!(step(&mut dispatch, &View { line, ..View::at_prompt() }), Some(Step::ClearLine));
        assert_eq!(step(&mut dispatch, &View::at_prompt()), None);
        assert!(dispatch.on_start_mark().is_none());
        dispatch.on_prompt_mark();
        assert_eq!(step(&mut dispatch, &View::at_prompt()), Some(Step::HandOver));
        assert_eq!(dispatch.on_start_mark().unwrap().text, "ls");
    }

    #[test]
    fn a_shell_that_swallows_every_key_is_replaced_and_then_given_up() {
        let mut dispatch = accepted("ls");
        for attempt in 1..=REFUSE_AFTER {
            assert_eq!(step(&mut dispatch, &View::at_prompt()), Some(Step::HandOver));
            assert_eq!(step(&mut dispatch, &View::at_prompt().after(299)), None);
            let must_replace_shell = attempt == REPLACE_AFTER;
            let again = Step::TryAgain { must_clear_line: true, must_replace_shell };
            assert_eq!(step(&mut dispatch, &View::at_prompt().after(300)), Some(again));
            assert!(dispatch.retract());
        }
        assert_eq!(step(&mut dispatch, &View::at_prompt()), Some(Step::GiveUp));
    }

    #[test]
    fn a_script_of_comments_does_not_inherit_a_failure() {
        assert_eq!(["# a\n\n", "# a\nls"].map(|text| accepted(text).script(3).unwrap().1), [0, 3]);
    }
}
