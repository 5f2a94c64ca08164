//! Tells when a command has opened a shell, which the kernel cannot always say.

use std::time::Duration;

use crate::engine::launchers::{Launcher, Prompt};
use crate::engine::session::ladder::KILLED;
use crate::engine::session::{Phase, Session};
use crate::engine::{Activity, Moment, ProbeResult};

/// How long a question behind a relay must stand before it is believed. Work prints `step: ` too.
const QUESTION_TIME: Duration = Duration::from_millis(300);

/// How long output must pause before it is looked at for a prompt.
const DOOR_DELAY: Duration = Duration::from_millis(60);

impl Session {
    /// What `facts` come to once a relay's blindness is made up for by the screen's text.
    pub(in crate::engine::session) fn see_through(&mut self, facts: &ProbeResult) -> ProbeResult {
        let mut facts = facts.clone();
        facts.shell_in_front &= self.setup.program.is_none();
        if facts.launcher != Some(Launcher::Relay)
            || facts.hides_input()
            || facts.activity == Activity::Working
        {
            return facts;
        }
        let prompt = Prompt::of(&self.terminal.line_before_cursor());
        // A relay's own question, such as ssh's about a host key.
        if facts.canonical && facts.activity == Activity::Reading && prompt.is_some() {
            return facts;
        }
        // One that leaves the terminal in line mode and only watches it runs a batch job.
        let prompt = prompt.filter(|_| !facts.canonical || facts.activity != Activity::Watching);
        facts.activity = Activity::Relayed(prompt);
        facts.input_pending |= self.pace.awaits_output();
        let at_own_prompt = matches!(self.phase, Phase::Prompt { .. }) && self.typing.is_clean();
        let is_sure = at_own_prompt || matches!(prompt, Some(Prompt::Shell | Prompt::Password));
        facts.pause = (!is_sure).then_some(QUESTION_TIME);
        facts
    }

    /// Whether the screen ends in something like a shell's prompt.
    pub(in crate::engine::session) fn shows_shell_prompt(&mut self) -> bool {
        !self.terminal.in_alternate_screen()
            && Prompt::of(&self.terminal.line_before_cursor()) == Some(Prompt::Shell)
    }

    /// Whether the terminal is held by a launcher that has come to a shell's prompt.
    pub(in crate::engine::session) fn is_at_door(&mut self, facts: &ProbeResult) -> bool {
        let behind_relay = self.nesting.is_nested() && self.nesting.process().is_none();
        let is_same_process = facts.shell_in_front
            || self.nesting.is_nested() && self.nesting.process() == facts.foreground;
        let by_launcher = match &self.running {
            // `exec zsh` keeps the process, and to the kernel looks just like the builtin `read`.
            Some(command) if behind_relay || is_same_process => command.ends_in_launcher,
            Some(_) => facts.launcher.is_some(),
            None => self.phase == Phase::Starting && facts.launcher.is_some(),
        };
        by_launcher
            && facts.activity != Activity::Working
            && !facts.hides_input()
            && !self.nesting.probe_failed
            && self.nesting.delivery.is_none()
            && self.shows_shell_prompt()
    }

    /// Whether the prompt on the screen is about to get the pending command.
    pub(in crate::engine::session) fn is_entering(&mut self, facts: Option<&ProbeResult>) -> bool {
        let may_enter = self
            .pending
            .as_ref()
            .is_some_and(|pending| pending.enters || self.phase == Phase::Starting);
        may_enter && facts.is_some_and(|facts| self.is_at_door(facts))
    }

    /// When to look for a nested shell's first prompt. No call need be waiting for that.
    pub(in crate::engine::session) fn door_deadline(&self) -> Option<Moment> {
        let may_open = self.running.as_ref().is_some_and(|command| !command.opened_shell);
        (may_open && self.nesting.has_new_output)
            .then(|| self.now - self.pace.quiet(self.now) + DOOR_DELAY)
    }

    pub(in crate::engine::session) fn look_for_door(&mut self) {
        if self.door_deadline().is_some_and(|deadline| deadline <= self.now) {
            self.nesting.has_new_output = false;
            if self.shows_shell_prompt() {
                self.probe();
            }
        }
    }

    /// Notes that a nested shell has opened, so that its end is noticed even if it is never
    /// entered.
    pub(in crate::engine::session) fn note_door(&mut self, facts: &ProbeResult) {
        if !self.is_at_door(facts) {
            return;
        }
        if self.nesting.doorkeeper.is_some_and(|group| Some(group) != facts.foreground) {
            // The prompt is another's, as after the first half of `ssh host; bash`.
            self.leave_nests(self.nesting.depth(), KILLED);
        }
        let Some(command) =
            self.running.as_mut().filter(|_| facts.settled(self.pace.quiet(self.now)))
        else {
            return;
        };
        self.nesting.doorkeeper = facts.foreground;
        if !std::mem::replace(&mut command.opened_shell, true) {
            let notice = format!(
                "`{}` seems to have opened a shell. run_command runs there until you run `exit`.",
                command.brief
            );
            self.notify(notice);
            self.nesting.insiders = self.nesting.starter.into_iter().collect();
        }
    }
}
