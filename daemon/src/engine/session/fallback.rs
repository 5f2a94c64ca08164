//! Start-up files that hand the terminal to something that cannot run commands.

use cleat_proto::Role;

use super::{Probed, Session};
use crate::engine::commands::Ending;
use crate::engine::ladder::KILLED;
use crate::engine::nesting::Fallback;
use crate::engine::{Effect, ProbeResult, Signal};

impl Session {
    /// The shell has exited with `status` before its first prompt.
    pub(super) fn on_failed_start(&mut self, status: i32) {
        self.forget_shell(Ending::new(status, None));
        if let Some(notice) = self.nesting.fallback.step_after_exit() {
            self.notify(notice);
            return self.ensure_shell();
        }
        self.refuse_all(format!(
            "The shell exited with status {status} while it started, so nothing ran. Check its \
             start-up files. The screen shows:\n{}",
            self.screen.text()
        ));
    }

    /// How the next shell is to be started.
    pub fn fallback(&self) -> &Fallback {
        &self.nesting.fallback
    }

    /// Starts the shell again if its start-up files have handed the terminal to something that
    /// cannot run commands, and says whether it has.
    pub(super) fn fall_back(&mut self, probe: Probed) -> bool {
        let Some(probe) = probe else { return false };
        if !self.is_starting() {
            return self.stop_multiplexer(probe);
        }
        let view = self.view(Some(probe));
        let Some(notice) = self.nesting.fallback.step(&view) else { return false };
        self.start_again(notice);
        true
    }

    /// Replaces a shell that is starting, for the reason in `notice`.
    pub(super) fn start_again(&mut self, notice: String) {
        self.notify(notice);
        self.emit(Effect::EndNewMultiplexers);
        self.forget_shell(Ending::new(KILLED, None));
        self.emit(Effect::Abandon);
        self.ensure_shell();
    }

    /// Stops the multiplexer that a command such as `source ~/.bashrc` has started, and says
    /// whether there was one.
    fn stop_multiplexer(&mut self, probe: &ProbeResult) -> bool {
        let is_agents = self.line.typist() == Role::Agent && self.nesting.depth() == 0;
        let running = self.commands.running().filter(|_| is_agents);
        let Some(notice) = running.and_then(|(_, text)| self.fallback().check_command(text, probe))
        else {
            return false;
        };
        self.notify(notice);
        if probe.shell_in_front {
            self.notify(format!("The next command gets a new shell. {}", self.losses()));
            self.forget_shell(Ending::new(KILLED, None));
            self.emit(Effect::Abandon);
        } else {
            self.effects.extend([Signal::Kill, Signal::Sweep].map(|it| Effect::Signal(it, None)));
        }
        true
    }
}
