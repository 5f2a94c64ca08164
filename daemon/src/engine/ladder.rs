//! The recovery ladder, which stops a command: Ctrl-C, then signals, then a new shell.
//!
//! Each rung gets some time to work. Only a mark from the shell proves that it has.
//!
//! A process that is being started can miss Ctrl-C: the signal goes to its parent just before the
//! fork, or to the handler that it has until `exec`. The kernel does not say when that is over, but
//! it comes just after the start mark or some output. So Ctrl-C keeps a little away from those, and
//! one that was still near them and brought no reaction is pressed again before any signal.

use std::time::Duration;

use cleat_proto::Recovery;

use super::probe::ProbeResult;
use super::screen::Screen;
use super::shell_state::Phase;
use super::view::View;
use super::{Moment, Signal};
use crate::saved::v2 as saved;

/// The status of a command that was killed.
pub const KILLED: i32 = 137;

/// How long Ctrl-C waits for the start mark of a command that the shell has been given. It throws
/// unread output away, and without the mark a command that has begun would count as never run.
const START_TIME: Duration = Duration::from_secs(1);

/// How long after the start mark or the latest output Ctrl-C is pressed at the earliest.
const SETTLING_TIME: Duration = Duration::from_millis(25);

/// On a busy machine, a Ctrl-C within this time of them can still be missed.
const UNSETTLED_TIME: Duration = Duration::from_secs(1);

/// How long the second Ctrl-C gets to work.
const SECOND_PATIENCE: Duration = Duration::from_millis(500);

/// The latest thing that has been tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rung {
    Nothing,
    Interrupt,
    Terminate,
    Kill,
    Respawn,
}

impl Rung {
    /// How long the shell gets to answer.
    fn patience(self) -> Duration {
        Duration::from_secs(match self {
            Self::Nothing => 0,
            Self::Interrupt => 2,
            Self::Terminate | Self::Kill => 1,
            Self::Respawn => 5,
        })
    }
}

/// What must be done next.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// A rung is due, and which one depends on what has the terminal.
    Probe,
    PressCtrlC,
    /// The shell may be at its prompt without its hooks. An empty command restores them.
    RunEmptyCommand,
    /// Send a signal, sparing the session's shell and this nested one.
    Signal(Signal, Option<u32>),
    /// Ctrl-\ is the only other signal that passes through a relay.
    PressQuit,
    KillProgram,
    ReplaceShell,
    /// Give up: only ending the nested shell would stop the command, and that needs force.
    LeaveRunning,
    /// Give up: the new shell has not reached its prompt.
    LeaveStarting,
}

/// A recovery in progress.
#[derive(Debug, Clone, Copy)]
struct Climb {
    rung: Rung,
    /// When the next rung is due.
    until: Moment,
    force: bool,
    /// Whether the program was at work before Ctrl-C, and not waiting for input.
    was_working: bool,
    /// Whether a process that was being started may have missed Ctrl-C.
    may_be_missed: bool,
    /// Whether nested shells are to be ended too.
    ends_nested_shells: bool,
}

#[derive(Debug, Default)]
pub struct Ladder {
    climb: Option<Climb>,
    /// When the running command's timeout starts a forced recovery.
    timeout: Option<Moment>,
}

impl Ladder {
    pub fn is_active(&self) -> bool {
        self.climb.is_some()
    }

    pub fn is_forced(&self) -> bool {
        self.climb.is_some_and(|climb| climb.force)
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.climb.map(|climb| climb.until).or(self.timeout)
    }

    /// Sets or clears the running command's timeout.
    pub fn set_timeout(&mut self, timeout: Option<Moment>) {
        self.timeout = timeout;
    }

    /// Starts a recovery for `interrupt`, if there is anything to stop. That includes prompt hooks
    /// which a command `was_held_up` by.
    pub fn interrupt(&mut self, force: bool, view: &View, was_held_up: bool) {
        let is_busy = match view.phase {
            Phase::Starting => true,
            Phase::Hooks => was_held_up,
            // A typed command may be running, whose start this shell does not mark.
            Phase::Prompt { drawn, .. } => !drawn && view.line.is_dirty,
            Phase::Absent | Phase::Busy | Phase::Exited => false,
        };
        if is_busy || view.current().is_some() || force && view.is_nested() {
            self.start(force, view);
        }
    }

    /// Starts a recovery, or makes the one in progress go all the way.
    fn start(&mut self, force: bool, view: &View) {
        let is_idle = view.current().is_none() && !view.line.is_dirty;
        let ends_nested_shells = force && is_idle && view.is_nested();
        let rung = if ends_nested_shells { Rung::Interrupt } else { Rung::Nothing };
        let delay = match rung {
            Rung::Nothing if view.pending_is_sent() && !view.nesting.is_delivering => START_TIME,
            Rung::Nothing if view.running.is_some() => SETTLING_TIME.saturating_sub(view.quiet),
            _ => Duration::ZERO,
        };
        let climb = Climb {
            rung,
            until: view.now + delay,
            force,
            was_working: false,
            may_be_missed: false,
            ends_nested_shells,
        };
        self.climb.get_or_insert(climb).force |= force;
        self.timeout.take_if(|_| force);
    }

    /// A command has started, which no Ctrl-C so far has reached.
    pub fn on_command_start(&mut self, now: Moment) {
        if let Some(climb @ Climb { rung: Rung::Nothing | Rung::Interrupt, .. }) = &mut self.climb {
            (climb.rung, climb.until) = (Rung::Nothing, now + SETTLING_TIME);
        }
    }

    pub fn step(&mut self, view: &View, screen: &Screen) -> Option<Step> {
        if self.timeout.is_some_and(|timeout| timeout <= view.now) {
            self.start(true, view);
        }
        let mut climb = self.climb?;
        let is_due = climb.until <= view.now;
        let Some(probe) = &view.probe else { return is_due.then_some(Step::Probe) };
        if climb.has_reached_a_prompt(view, probe, screen) {
            self.climb = None;
            return None;
        }
        if is_due && std::mem::take(&mut climb.may_be_missed) && view.quiet >= UNSETTLED_TIME {
            self.climb = Some(Climb { until: view.now + SECOND_PATIENCE, ..climb });
            return Some(Step::PressCtrlC);
        }
        is_due.then(|| {
            let (step, rung) = climb.next_rung(view, probe);
            self.climb =
                rung.map(|rung| Climb { rung, until: view.now + rung.patience(), ..climb });
            step
        })
    }

    /// The command has ended. Returns the rung that did it, if any did.
    pub fn finish(&mut self) -> Option<Recovery> {
        match self.climb.take()?.rung {
            Rung::Nothing => None,
            Rung::Interrupt => Some(Recovery::Interrupt),
            Rung::Terminate | Rung::Kill => Some(Recovery::Kill),
            Rung::Respawn => Some(Recovery::Respawn),
        }
    }

    /// Ends the recovery, and says whether there was one.
    pub fn stop(&mut self) -> bool {
        self.climb.take().is_some()
    }

    pub fn save(&self) -> saved::Ladder {
        let climb = self.climb.map(|climb| saved::Climb {
            rung: match climb.rung {
                Rung::Nothing => saved::Rung::Ground,
                Rung::Interrupt => saved::Rung::Interrupt,
                Rung::Terminate => saved::Rung::Terminate,
                Rung::Kill => saved::Rung::Kill,
                Rung::Respawn => saved::Rung::Respawn,
            },
            until: climb.until.nanoseconds(),
            force: climb.force,
            was_working: climb.was_working,
            ends_nests: climb.ends_nested_shells,
        });
        saved::Ladder { climb, timeout: self.timeout.map(Moment::nanoseconds) }
    }

    pub fn restore(saved: saved::Ladder) -> Self {
        let climb = saved.climb.map(|climb| Climb {
            rung: match climb.rung {
                saved::Rung::Ground => Rung::Nothing,
                saved::Rung::Interrupt => Rung::Interrupt,
                saved::Rung::Terminate => Rung::Terminate,
                saved::Rung::Kill => Rung::Kill,
                saved::Rung::Respawn => Rung::Respawn,
            },
            until: Moment::from_nanoseconds(climb.until),
            force: climb.force,
            was_working: climb.was_working,
            may_be_missed: false,
            ends_nested_shells: climb.ends_nests,
        });
        Self { climb, timeout: saved.timeout.map(Moment::from_nanoseconds) }
    }
}

impl Climb {
    /// Whether Ctrl-C has brought a REPL or a nested shell back to its prompt. Without force, that
    /// is enough.
    fn has_reached_a_prompt(&self, view: &View, probe: &ProbeResult, screen: &Screen) -> bool {
        if self.rung != Rung::Interrupt || self.force || !view.is_settled() {
            return false;
        }
        let program_asks = probe.wants_input() && !probe.shell_in_front;
        // A nested shell's own prompt may come just ahead of its mark.
        let awaits_mark = view.is_nested() && screen.shows_shell_prompt();
        // It may be a nested shell whose prompt is not recognised.
        let may_be_shell = probe.launcher.is_some() && !view.is_nested() && !view.is_program;
        program_asks && (self.was_working && !awaits_mark || may_be_shell) || view.at_nested_prompt
    }

    /// What comes after the present rung, and the new rung unless the climb is over.
    fn next_rung(&mut self, view: &View, probe: &ProbeResult) -> (Step, Option<Rung>) {
        let stays_inside = view.is_inside() && !self.ends_nested_shells;
        // A command in a nested shell can be signalled if the kernel sees it apart from that shell.
        let spared = view.nesting.process.filter(|_| stays_inside);
        let has_new_shell = view.nesting.has_new_shell;
        let can_signal = !stays_inside
            || !has_new_shell && spared.is_some_and(|shell| Some(shell) != probe.foreground);
        match self.rung {
            Rung::Nothing => {
                self.was_working = !probe.wants_input();
                self.may_be_missed =
                    self.was_working && view.running.is_some() && view.quiet < UNSETTLED_TIME;
                (Step::PressCtrlC, Some(Rung::Interrupt))
            }
            Rung::Interrupt if probe.at_editor() && probe.wants_input() && !view.is_inside() => {
                (Step::RunEmptyCommand, Some(Rung::Terminate))
            }
            Rung::Interrupt if can_signal => {
                (Step::Signal(Signal::Terminate, spared), Some(Rung::Terminate))
            }
            Rung::Terminate if can_signal => (Step::Signal(Signal::Kill, spared), Some(Rung::Kill)),
            Rung::Interrupt if !has_new_shell && spared.is_none() => {
                (Step::PressQuit, Some(Rung::Kill))
            }
            Rung::Respawn => (Step::LeaveStarting, None),
            _ if !stays_inside && view.is_program => (Step::KillProgram, None),
            _ if !stays_inside => (Step::ReplaceShell, Some(Rung::Respawn)),
            _ if self.force => {
                (self.ends_nested_shells, self.rung) = (true, Rung::Interrupt);
                self.next_rung(view, probe)
            }
            _ => (Step::LeaveRunning, None),
        }
    }
}

#[cfg(test)]
mod tests {
    use cleat_proto::Size;

    use super::*;
    use crate::engine::Activity;
    use crate::engine::view::NestingView;

    /// Each step against a command that nothing stops, with its time in milliseconds.
    fn climb(force: bool, view: &View) -> Vec<(u128, Step)> {
        let (mut ladder, screen) = (Ladder::default(), Screen::new(Size::default()));
        ladder.start(force, view);
        let steps = std::iter::from_fn(|| {
            let time = (ladder.deadline()? - view.now).as_millis();
            Some(ladder.step(&view.after(time as u64), &screen).map(|step| (time, step)))
        });
        steps.flatten().collect()
    }

    fn long_at_work() -> View {
        View::busy(Activity::Working).after(60_000)
    }

    #[test]
    fn each_rung_gets_its_time() {
        assert_eq!(
            climb(false, &long_at_work()),
            [
                (0, Step::PressCtrlC),
                (2000, Step::Signal(Signal::Terminate, None)),
                (3000, Step::Signal(Signal::Kill, None)),
                (4000, Step::ReplaceShell),
                (9000, Step::LeaveStarting),
            ]
        );
    }

    #[test]
    fn only_force_ends_a_shell_behind_a_relay() {
        let view =
            View { nesting: NestingView { depth: 1, ..Default::default() }, ..long_at_work() };
        assert_eq!(climb(false, &view)[1..], [(2000, Step::PressQuit), (3000, Step::LeaveRunning)]);
        assert_eq!(climb(true, &view)[2], (3000, Step::Signal(Signal::Terminate, None)));
    }
}
