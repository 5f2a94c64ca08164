//! The recovery ladder: Ctrl-C, then signals, then a new shell. Only a mark ends the climb.

use std::time::Duration;

use cleat_proto::Recovery;
use cleat_shell_integration::{RUN_KEY, offer};

use super::lifecycle::LOST_WITH_THE_SHELL;
use super::{Phase, Session};
use crate::engine::{Effect, Moment, ProbeResult, Signal};
use crate::saved::v2 as saved;

/// The status of a command that was killed.
pub const KILLED: i32 = 137;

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
#[derive(Debug, Clone, Copy)]
pub struct Ladder {
    rung: Rung,
    until: Moment,
    force: bool,
    /// Whether the program was at work before Ctrl-C.
    was_working: bool,
    /// Whether nested shells are to be ended too.
    ends_nests: bool,
}

impl Ladder {
    pub fn is_forced(&self) -> bool {
        self.force
    }
}

impl Session {
    /// Starts a recovery, or makes the one in progress go all the way.
    pub(super) fn start_ladder(&mut self, force: bool) {
        let ends_nests =
            force && self.current().is_none() && self.typing.is_clean() && self.nesting.is_nested();
        let rung = if ends_nests { Rung::Interrupt } else { Rung::Ground };
        self.ladder
            .get_or_insert(Ladder { rung, until: self.now, force, was_working: false, ends_nests })
            .force |= force;
        if let Some(command) = &mut self.running {
            command.recover_at = command.recover_at.filter(|_| !force);
        }
    }

    pub(super) fn ladder_deadline(&self) -> Option<Moment> {
        let recover_at = self.running.as_ref().and_then(|command| command.recover_at);
        self.ladder.as_ref().map(|ladder| ladder.until).or(recover_at)
    }

    /// Takes the next step if it is due, and says whether that made `facts` out of date.
    pub(super) fn climb(&mut self, facts: Option<&ProbeResult>) -> bool {
        if self
            .running
            .as_ref()
            .and_then(|command| command.recover_at)
            .is_some_and(|at| at <= self.now)
        {
            self.start_ladder(true);
        }
        let Some(mut ladder) = self.ladder else { return false };
        let Some(facts) = facts else {
            if ladder.until <= self.now {
                self.probe();
            }
            return false;
        };
        if ladder.rung == Rung::Interrupt
            && !ladder.force
            && facts.settled(self.pace.quiet(self.now))
        {
            let came_to_prompt = ladder.was_working && facts.wants_input() && !facts.shell_in_front;
            // A nested shell's own prompt may come just ahead of its mark.
            let is_due = !self.nesting.is_nested() || !self.shows_shell_prompt();
            // It may be a nested shell whose prompt is not recognised.
            let is_launcher =
                facts.launcher.is_some() && facts.wants_input() && !facts.shell_in_front;
            let is_launcher =
                is_launcher && !self.nesting.is_nested() && self.setup.program.is_none();
            if came_to_prompt && is_due || is_launcher || self.is_at_door(facts) {
                self.ladder = None;
                return false;
            }
        }
        if ladder.until > self.now {
            return false;
        }
        self.ladder = self.step(&mut ladder, facts).map(|rung| Ladder {
            rung,
            until: self.now + rung.patience(),
            ..ladder
        });
        true
    }

    /// Does what comes after the ladder's rung, and returns the new rung unless the climb is over.
    fn step(&mut self, ladder: &mut Ladder, facts: &ProbeResult) -> Option<Rung> {
        let in_nest = self.inside().is_some() && !ladder.ends_nests;
        // A command in a nested shell can be signalled if the kernel sees it apart from that shell.
        let spared = self.nesting.process().filter(|_| in_nest);
        let at_door = self.running.as_ref().is_some_and(|command| command.opened_shell);
        let can_signal =
            !in_nest || !at_door && spared.is_some_and(|shell| Some(shell) != facts.foreground);
        Some(match ladder.rung {
            Rung::Ground => {
                ladder.was_working = !facts.wants_input();
                self.abort_delivery();
                // A full input queue would keep Ctrl-C out.
                self.effects.push_back(Effect::DiscardInput);
                self.press(b"\x03");
                Rung::Interrupt
            }
            Rung::Interrupt
                if facts.at_editor() && facts.wants_input() && self.inside().is_none() =>
            {
                // The shell may be at its prompt without its hooks. An empty command restores them.
                self.effects.push_back(Effect::Offer(offer(130, "")));
                self.press(RUN_KEY);
                Rung::Terminate
            }
            Rung::Interrupt if can_signal => {
                self.effects.push_back(Effect::Signal(Signal::Terminate, spared));
                Rung::Terminate
            }
            Rung::Terminate if can_signal => {
                self.effects.push_back(Effect::Signal(Signal::Kill, spared));
                Rung::Kill
            }
            Rung::Interrupt if !at_door && spared.is_none() => {
                // Ctrl-\ is the only other signal that passes through a relay.
                self.press(b"\x1c");
                Rung::Kill
            }
            Rung::Respawn => {
                self.notify(
                    "The new shell has not reached its prompt yet. read_screen shows why.".into(),
                );
                return None;
            }
            _ if !in_nest && self.setup.program.is_some() => {
                self.effects.push_back(Effect::Abandon);
                self.end_program(KILLED, Some(Recovery::Kill));
                return None;
            }
            _ if !in_nest => {
                self.respawn();
                Rung::Respawn
            }
            _ if ladder.force => {
                (ladder.ends_nests, ladder.rung) = (true, Rung::Interrupt);
                return self.step(ladder, facts);
            }
            _ => {
                let place = self.inside().unwrap_or_default();
                self.notify(format!(
                    "The command goes on. interrupt with force stops it by ending `{place}`."
                ));
                return None;
            }
        })
    }

    /// The command has ended. Returns the rung that did it, if any did.
    pub(super) fn end_ladder(&mut self) -> Option<Recovery> {
        match self.ladder.take()?.rung {
            Rung::Ground => None,
            Rung::Interrupt => Some(Recovery::Interrupt),
            Rung::Terminate | Rung::Kill => {
                // The shell waits only for its own children, and theirs may have ignored SIGTERM.
                self.effects.push_back(Effect::Signal(Signal::Sweep, None));
                Some(Recovery::Kill)
            }
            Rung::Respawn => Some(Recovery::Respawn),
        }
    }

    /// Replaces a shell that is stuck.
    pub(super) fn respawn(&mut self) {
        self.leave_nests(0, KILLED);
        self.notify(format!(
            "The shell was stuck, and a new one has taken its place in {}. {LOST_WITH_THE_SHELL}",
            self.directory.display()
        ));
        self.lose_shell(KILLED, Some(Recovery::Respawn));
        self.effects.push_back(Effect::Abandon);
        debug_assert_eq!(self.phase, Phase::Absent);
        self.ensure_shell();
    }
}

impl Ladder {
    pub fn save(self) -> crate::saved::v1::Ladder {
        let Self { rung, until, force, was_working, ends_nests } = self;
        let rung = match rung {
            Rung::Ground => saved::Rung::Ground,
            Rung::Interrupt => saved::Rung::Interrupt,
            Rung::Terminate => saved::Rung::Terminate,
            Rung::Kill => saved::Rung::Kill,
            Rung::Respawn => saved::Rung::Respawn,
        };
        crate::saved::v1::Ladder {
            rung,
            until: until.nanoseconds(),
            force,
            was_working,
            ends_nests,
        }
    }

    pub fn restore(saved: crate::saved::v1::Ladder) -> Self {
        let crate::saved::v1::Ladder { rung, until, force, was_working, ends_nests } = saved;
        let rung = match rung {
            saved::Rung::Ground => Rung::Ground,
            saved::Rung::Interrupt => Rung::Interrupt,
            saved::Rung::Terminate => Rung::Terminate,
            saved::Rung::Kill => Rung::Kill,
            saved::Rung::Respawn => Rung::Respawn,
        };
        Self { rung, until: Moment::from_nanoseconds(until), force, was_working, ends_nests }
    }
}
