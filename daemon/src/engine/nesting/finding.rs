//! Finds the shell that a command or a start-up file has opened.

use std::time::Duration;

use super::{Candidate, Nesting};
use crate::engine::Moment;
use crate::engine::launchers::{Launchers, replaces_shell};
use crate::engine::probe::{Activity, ProbeResult};
use crate::engine::screen::Screen;
use crate::engine::shell_state::Phase;
use crate::engine::text::brief;
use crate::engine::view::View;

/// How long output must pause before it is looked at for a new shell's prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(60);

impl Nesting {
    pub fn on_command_start(&mut self, text: &str, launchers: &Launchers) {
        self.awareness.note_command_start();
        self.candidate = Some(Candidate {
            brief: brief(text),
            ends_in_launcher: launchers.ends(text),
            ends_in_exec: replaces_shell(text),
            has_opened_shell: false,
        });
    }

    /// The running command has printed its end mark.
    pub fn on_end_mark(&mut self) {
        self.awareness.note_command_end();
    }

    pub fn on_command_end(&mut self) {
        self.candidate = None;
    }

    /// Notes keys, which may have made something a shell that did not answer as one.
    pub fn note_keys(&mut self) {
        self.test_failed = false;
    }

    pub fn note_output(&mut self, chunk: &[u8]) {
        self.has_new_output = !chunk.ends_with(b"\n");
    }

    pub fn deadline(&self, view: &View) -> Option<Moment> {
        self.prompt_deadline(view).into_iter().chain(self.delivery_deadline(view)).min()
    }

    /// When to look for a new shell's first prompt. No call need be waiting for that.
    fn prompt_deadline(&self, view: &View) -> Option<Moment> {
        let may_open = self.candidate.as_ref().is_some_and(|it| !it.has_opened_shell);
        (may_open && self.has_new_output).then(|| view.last_activity() + PROMPT_DELAY)
    }

    /// Looks for such a prompt if that is due, and says whether it is worth a probe.
    pub fn look_for_prompt(&mut self, view: &View, screen: &Screen) -> bool {
        let is_due = self.prompt_deadline(view).is_some_and(|deadline| deadline <= view.now);
        self.has_new_output &= !is_due;
        is_due && screen.shows_shell_prompt()
    }

    /// Whether the terminal is held by a launcher that has come to a shell's prompt.
    pub fn is_at_prompt(&self, probe: &ProbeResult, view: &View, screen: &Screen) -> bool {
        let process = view.nesting.process;
        // `exec zsh` keeps the process, and to the kernel looks just like the builtin `read`.
        let only_text_tells = probe.shell_in_front
            || view.is_nested() && (process.is_none() || process == probe.foreground);
        let is_launcher = match &self.candidate {
            Some(candidate) if only_text_tells => candidate.ends_in_launcher,
            Some(_) => probe.launcher.is_some(),
            None => view.phase == Phase::Starting && probe.launcher.is_some(),
        };
        is_launcher
            && probe.activity != Activity::Working
            && !probe.hides_input()
            && !self.test_failed
            && self.delivery.is_none()
            && screen.shows_shell_prompt()
    }

    /// Whether the prompt is now another process's, as after the first half of `ssh host; bash`.
    pub fn has_prompt_changed_owner(&self, view: &View) -> bool {
        let foreground = view.probe.as_ref().and_then(|probe| probe.foreground);
        view.at_nested_prompt && self.prompt_owner.is_some_and(|owner| Some(owner) != foreground)
    }

    /// Notes a new shell that a probe has found, so that its end is noticed even if it is never
    /// entered. Returns the notice of it.
    pub fn observe(&mut self, view: &View) -> Option<String> {
        let is_found = view.at_nested_prompt && view.is_settled();
        let candidate = self.candidate.as_mut().filter(|_| is_found)?;
        self.prompt_owner = view.probe.as_ref()?.foreground;
        if std::mem::replace(&mut candidate.has_opened_shell, true) {
            return None;
        }
        self.awareness.note_new_shell();
        Some(format!(
            "`{}` seems to have opened a shell. run_command runs there until you run `exit`.",
            candidate.brief
        ))
    }
}
