//! What to do when the start-up files hand the terminal to something that cannot run commands.
//!
//! Nothing is ever typed into a multiplexer, since the pane that it shows may be a person's. The
//! shell is started again instead. Start-up files check a variable such as `TMUX` so as not to
//! start a multiplexer inside itself, so the first step is to set that variable. As a last resort
//! the files are left out.

use std::time::Duration;

use cleat_proto::paths::INSIDE_VARIABLE;

use super::front::{Front, Multiplexer, Program};
use crate::engine::probe::ProbeResult;
use crate::engine::view::View;
use crate::saved::v2 as saved;

/// Shells whose syntax is not known.
const FOREIGN_SHELLS: [&str; 12] = [
    "csh", "bsd-csh", "tcsh", "nu", "xonsh", "elvish", "pwsh", "ion", "osh", "ysh", "yash", "murex",
];

/// How long an unknown program must wait in the shell's place. It may yet start a shell.
const PATIENCE: Duration = Duration::from_millis(500);

/// How the session's shells are started, once the usual way has failed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fallback {
    /// The multiplexer that the start-up files are told they run in.
    pub inside: Option<Multiplexer>,
    /// Whether they are left out.
    pub skips_files: bool,
}

impl Fallback {
    /// Falls back by a step if the `view` of a shell that is starting shows the need. Returns the
    /// notice of that.
    pub fn step(&mut self, view: &View) -> Option<String> {
        let probe = view.probe.as_ref().filter(|_| !self.skips_files)?;
        let front = probe.front.as_ref()?;
        match front.program {
            Program::Multiplexer(multiplexer) if self.inside.is_none() => {
                self.inside = Some(multiplexer);
                Some(format!(
                    "The start-up files started {}, where commands cannot run. The shell was \
                     started again, with {} set while it read them.",
                    multiplexer.name, multiplexer.variable
                ))
            }
            Program::Multiplexer(_) => Some(self.skip_files(&front.name)),
            _ if is_obstacle(front, probe) && view.is_settled() => {
                Some(self.skip_files(&front.name))
            }
            _ => None,
        }
    }

    /// The same for a shell that has exited while it started. A multiplexer that is started in any
    /// case ends at once when it is told that it runs inside itself, and takes the shell with it.
    pub fn step_after_exit(&mut self) -> Option<String> {
        let multiplexer = self.inside.filter(|_| !self.skips_files)?;
        Some(self.skip_files(multiplexer.name))
    }

    /// The same for a shell on this machine that could not be given hooks.
    pub fn step_after_failed_entry(&mut self) -> Option<String> {
        (!self.skips_files).then(|| self.skip_files("another shell"))
    }

    /// If the agent's running `command` has read the start-up files again, and they have started
    /// their multiplexer: the notice that it was stopped.
    pub fn check_command(&self, command: &str, probe: &ProbeResult) -> Option<String> {
        let multiplexer @ Multiplexer { name, variable } = self.inside?;
        let is_in_front = probe.front.as_ref()?.program == Program::Multiplexer(multiplexer);
        (is_in_front && !command.contains(name)).then(|| {
            format!(
                "`{command}` was stopped, because it started {name} as the start-up files do. \
                 Set {variable} for it, and they may leave that out."
            )
        })
    }

    fn skip_files(&mut self, obstacle: &str) -> String {
        self.skips_files = true;
        format!(
            "The start-up files insist on {obstacle}, where commands cannot run. The shell was \
             started again without them, so it lacks their aliases, functions and variables. They \
             can be used if they leave that out when {INSIDE_VARIABLE} is set."
        )
    }

    pub fn save(&self) -> saved::Fallback<'_> {
        let inside = self.inside.map(|multiplexer| multiplexer.name.into());
        saved::Fallback { inside, skips_files: self.skips_files }
    }

    pub fn restore(saved::Fallback { inside, skips_files }: saved::Fallback) -> Self {
        Self { inside: inside.and_then(|name| Multiplexer::named(&name)), skips_files }
    }
}

/// Keeps a `probe` of a shell that is starting from counting as settled while an obstacle gets its
/// time, so that the wait does not end for its prompt.
pub fn give_obstacle_time(probe: &mut ProbeResult) {
    if probe.front.as_ref().is_some_and(|front| is_obstacle(front, probe)) {
        probe.pause = Some(PATIENCE);
    }
}

/// Whether the program in `front` will never give way to a shell that can be entered. One that the
/// shell waits for is taken to ask a question, unless it is a shell itself.
fn is_obstacle(front: &Front, probe: &ProbeResult) -> bool {
    let is_in_shells_place = probe.shell_in_front && probe.foreground == Some(front.process);
    match front.program {
        Program::Other if FOREIGN_SHELLS.contains(&&*front.name) => true,
        Program::Other => is_in_shells_place && !probe.canonical && probe.launcher.is_none(),
        Program::BarredShell => true,
        Program::Shell(_) | Program::Multiplexer(_) => false,
    }
}
