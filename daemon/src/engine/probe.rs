//! What the kernel says about a terminal's foreground processes, and what follows from that.

use std::time::Duration;

use cleat_proto::State;

use super::launchers::{Launcher, Prompt};
use super::nesting::Front;
use super::stops::Stop;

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
    /// The kernel will not say, and waking the terminal's readers has not told either.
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
    /// Whether the kernel would not say what they are blocked in, so that it was found out by
    /// waking them, if at all. Little else is then known of them.
    pub is_hidden: bool,
    /// The foreground process group.
    pub foreground: Option<u32>,
    /// Whether a foreground process may lead to a nested shell.
    pub launcher: Option<Launcher>,
    /// The program that gets what is typed, unless it is at work.
    pub front: Option<Front>,
    /// Whether the shell's own process group is the foreground.
    pub shell_in_front: bool,
    /// Whether the terminal driver collects whole lines.
    pub canonical: bool,
    /// Whether the terminal driver echoes input.
    pub echo: bool,
    /// Whether input is waiting to be read.
    pub input_pending: bool,
    /// What has been stopped, if anything has.
    pub stop: Option<Stop>,
    /// Whether output turned up after the probe, so that things may have moved on.
    pub stale: bool,
}

/// Where the kernel will not say, a program counts as waiting after this long without output.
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
        match self.state_by_activity() {
            // Stopped work does not go on before somebody acts.
            State::Running if self.stop.is_some() => State::PossiblyAwaitingInput,
            state => state,
        }
    }

    fn state_by_activity(&self) -> State {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_the_kernels_help_the_settings_decide() {
        let state = |canonical, echo| {
            ProbeResult { activity: Activity::Unknown, canonical, echo, ..Default::default() }
                .state()
        };
        assert_eq!(
            [state(true, true), state(true, false), state(false, false)],
            [State::Running, State::Password, State::PossiblyAwaitingInput]
        );
    }
}
