//! What the kernel says about a terminal, and when to ask it.

use std::time::Duration;

use cleat_proto::State;

use super::Moment;
use super::launchers::{Launcher, Prompt};
use crate::saved::v2 as saved;

/// What the terminal's foreground processes are doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Activity {
    /// One is running, or none is waiting on the terminal.
    #[default]
    Working,
    /// One is blocked on the terminal.
    Reading,
    /// One watches the terminal among other things.
    Watching,
    /// The kernel will not say: a setuid program, or a system without `/proc`.
    Unknown,
    /// A relay such as ssh has the terminal, and the screen ends in this kind of prompt.
    /// The engine works this out; no probe says it.
    Relayed(Option<Prompt>),
}

/// The result of a probe.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ProbeResult {
    /// What the foreground processes are doing.
    pub activity: Activity,
    /// If the wait for the terminal has a very short limit, that limit. It may be an event loop's
    /// tick, or a last look for input before the program goes on.
    pub pause: Option<Duration>,
    /// The foreground process group.
    pub foreground: Option<u32>,
    /// Whether a foreground process may lead to a nested shell.
    pub launcher: Option<Launcher>,
    /// Whether the shell's own process group is the foreground.
    pub shell_in_front: bool,
    /// Whether the terminal driver collects whole lines.
    pub canonical: bool,
    /// Whether the terminal driver echoes input.
    pub echo: bool,
    /// Whether input is waiting to be read.
    pub input_pending: bool,
    /// Whether output turned up after the probe, so that things may have moved on.
    pub stale: bool,
}

/// Where the kernel will not say, this long without output stands in for a finished step.
const QUIET: Duration = Duration::from_millis(50);

impl ProbeResult {
    /// Whether the terminal is set up for reading a password. A line editor turns echo off too,
    /// but reads single keys.
    pub fn hides_input(&self) -> bool {
        self.canonical && !self.echo || self.activity == Activity::Relayed(Some(Prompt::Password))
    }

    /// Whether the shell itself has the terminal, set up for single keys.
    pub fn at_editor(&self) -> bool {
        self.shell_in_front && !self.canonical
    }

    /// The state of a command that is not full-screen.
    pub fn state(&self) -> State {
        match self.activity {
            Activity::Working | Activity::Relayed(None) => State::Running,
            _ if self.hides_input() => State::Password,
            _ if self.input_pending => State::Running,
            Activity::Reading => State::AwaitingInput,
            Activity::Unknown if self.canonical => State::Running,
            Activity::Watching | Activity::Unknown | Activity::Relayed(_) => {
                State::PossiblyAwaitingInput
            }
        }
    }

    /// Whether a command that is not full-screen should end a wait.
    pub fn wants_input(&self) -> bool {
        matches!(self.state(), State::AwaitingInput | State::Password)
            || matches!(self.activity, Activity::Relayed(Some(_)))
    }

    /// Whether all input has been taken and the program waits again, `quiet` after the last
    /// input or output.
    pub fn settled(&self, quiet: Duration) -> bool {
        self.needs_quiet().is_some_and(|needed| quiet >= needed)
    }

    /// If the program seems to wait: how long it must have been quiet for that to be believed.
    pub fn needs_quiet(&self) -> Option<Duration> {
        match self.activity {
            _ if self.input_pending || self.stale => None,
            Activity::Working => None,
            Activity::Reading if self.pause.is_none() => Some(Duration::ZERO),
            _ => Some(self.pause.unwrap_or_default() + QUIET),
        }
    }
}

/// Spaces probes out. The kernel does not announce that a process has blocked, but one usually
/// does so just after it prints or reads, so probes are dense then and thin out afterwards.
#[derive(Debug)]
pub struct Pace {
    last_probe: Moment,
    last_activity: Moment,
    awaits_output: bool,
}

impl Pace {
    const SOONEST: Duration = Duration::from_millis(1);
    const LATEST: Duration = Duration::from_millis(100);

    /// A pace for a terminal that has just been active.
    pub fn new(now: Moment) -> Self {
        Self { last_probe: now, last_activity: now, awaits_output: false }
    }

    /// Notes input or output.
    pub fn stir(&mut self, now: Moment) {
        // After a lull, the limit on the gap between probes counts from here.
        if self.quiet(now) > Self::LATEST {
            self.last_probe = now;
        }
        self.last_activity = now;
    }

    /// Notes whether input or output came last.
    pub fn set_awaits_output(&mut self, awaits_output: bool) {
        self.awaits_output = awaits_output;
    }

    /// Whether nothing has been printed since the last input.
    pub fn awaits_output(&self) -> bool {
        self.awaits_output
    }

    /// Notes a probe.
    pub fn probed(&mut self, now: Moment) {
        self.last_probe = now;
    }

    /// The time since the last input or output.
    pub fn quiet(&self, now: Moment) -> Duration {
        now - self.last_activity
    }

    /// When the next probe is due.
    pub fn next(&self) -> Moment {
        let gap = (self.quiet(self.last_probe) / 2).max(Self::SOONEST);
        (self.last_probe.max(self.last_activity) + gap).min(self.last_probe + Self::LATEST)
    }
}

impl Pace {
    pub fn save(&self) -> saved::Pace {
        saved::Pace {
            last_probe: self.last_probe.nanoseconds(),
            last_activity: self.last_activity.nanoseconds(),
            awaits_output: self.awaits_output,
        }
    }

    pub fn restore(saved: saved::Pace) -> Self {
        Self {
            last_probe: Moment::from_nanoseconds(saved.last_probe),
            last_activity: Moment::from_nanoseconds(saved.last_activity),
            awaits_output: saved.awaits_output,
        }
    }
}
