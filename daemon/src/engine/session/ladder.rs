//! The recovery ladder: Ctrl-C, then signals, then a new shell. Only a mark ends the climb.

use std::time::{Duration, Instant};

use cleat_proto::{Recovery, State};
use cleat_shell_integration::{RUN_KEY, offer};

use super::output::LOST_WITH_THE_SHELL;
use super::{Phase, Session};
use crate::engine::{Effect, Facts, Signal};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rung {
    /// Nothing has been done yet.
    Ground,
    Interrupt,
    Terminate,
    Kill,
    Respawn,
}

impl Rung {
    /// How long the shell gets to answer.
    fn patience(self) -> Duration {
        Duration::from_secs(match self {
            Self::Ground => 0,
            Self::Interrupt => 2,
            Self::Terminate | Self::Kill => 1,
            Self::Respawn => 5,
        })
    }
}

/// A recovery in progress.
#[derive(Debug)]
pub struct Ladder {
    rung: Rung,
    until: Instant,
    /// Whether to stop if Ctrl-C brings the program to a prompt of its own.
    gentle: bool,
}

impl Session {
    /// Starts a recovery, or makes the one in progress go all the way.
    pub(super) fn start_ladder(&mut self, force: bool) {
        let ladder =
            self.ladder.get_or_insert(Ladder { rung: Rung::Ground, until: self.now, gentle: true });
        ladder.gentle &= !force;
        if let Some(command) = &mut self.running {
            command.recover_at = command.recover_at.filter(|_| !force);
        }
    }

    pub(super) fn ladder_deadline(&self) -> Option<Instant> {
        let recover_at = self.running.as_ref().and_then(|command| command.recover_at);
        self.ladder.as_ref().map(|ladder| ladder.until).or(recover_at)
    }

    /// Takes the next step if it is due, and says whether that made `facts` out of date.
    pub(super) fn climb(&mut self, facts: Option<&Facts>) -> bool {
        if self
            .running
            .as_ref()
            .and_then(|command| command.recover_at)
            .is_some_and(|at| at <= self.now)
        {
            self.start_ladder(true);
        }
        let Some(&Ladder { rung, until, gentle }) = self.ladder.as_ref() else { return false };
        let Some(facts) = facts else {
            if until <= self.now {
                self.probe();
            }
            return false;
        };
        let wants_input = matches!(facts.state(), State::AwaitingInput | State::Password);
        if rung == Rung::Interrupt && gentle && wants_input && !facts.stale && !facts.shell_in_front
        {
            self.ladder = None;
            return false;
        }
        if until > self.now {
            return false;
        }

        let next = match rung {
            Rung::Ground => {
                // A full input queue would keep Ctrl-C out.
                self.effects.push_back(Effect::DiscardInput);
                self.press(b"\x03");
                Rung::Interrupt
            }
            Rung::Interrupt if facts.at_editor() && wants_input => {
                // The shell may be at its prompt without its hooks. An empty command restores them.
                self.effects.push_back(Effect::Offer(offer(130, "")));
                self.press(RUN_KEY);
                Rung::Terminate
            }
            Rung::Interrupt => {
                self.effects.push_back(Effect::Signal(Signal::Terminate));
                Rung::Terminate
            }
            Rung::Terminate => {
                self.effects.push_back(Effect::Signal(Signal::Kill));
                Rung::Kill
            }
            Rung::Kill => {
                self.respawn();
                Rung::Respawn
            }
            Rung::Respawn => {
                self.notify(
                    "The new shell has not reached its prompt yet. read_screen shows why.".into(),
                );
                self.ladder = None;
                return false;
            }
        };
        // A program that wanted input before Ctrl-C has not been brought anywhere by it.
        let gentle = gentle && !(rung == Rung::Ground && wants_input);
        self.ladder = Some(Ladder { rung: next, until: self.now + next.patience(), gentle });
        true
    }

    /// The command has ended. Returns the rung that did it, if any did.
    pub(super) fn end_ladder(&mut self) -> Option<Recovery> {
        match self.ladder.take()?.rung {
            Rung::Ground => None,
            Rung::Interrupt => Some(Recovery::Interrupt),
            Rung::Terminate | Rung::Kill => {
                // The shell waits only for its own children, and theirs may have ignored SIGTERM.
                self.effects.push_back(Effect::Signal(Signal::Sweep));
                Some(Recovery::Kill)
            }
            Rung::Respawn => Some(Recovery::Respawn),
        }
    }

    /// Replaces a shell that is stuck.
    pub(super) fn respawn(&mut self) {
        self.notify(format!(
            "The shell was stuck, and a new one has taken its place in {}. {LOST_WITH_THE_SHELL}",
            self.directory.display()
        ));
        // The status of a command that was killed.
        self.lose_shell(137, Some(Recovery::Respawn));
        self.effects.push_back(Effect::Abandon);
        debug_assert_eq!(self.phase, Phase::Absent);
        self.ensure_shell();
    }
}
