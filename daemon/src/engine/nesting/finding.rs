//! Finds the shell that a command or a start-up file has opened.
//!
//! For a shell on this machine the kernel says whether it is at its prompt, whatever that looks
//! like. Where the kernel cannot, a known launcher must have the terminal, and the screen must end
//! as a shell's prompt usually does.

use std::time::Duration;

use cleat_shell_integration::Shell;

use super::{Awaited, Candidate, Front, Nesting};
use crate::engine::Moment;
use crate::engine::launchers::{Launcher, Launchers, replaces_shell};
use crate::engine::probe::{Activity, ProbeResult};
use crate::engine::screen::Screen;
use crate::engine::shell_state::Phase;
use crate::engine::text::brief;
use crate::engine::view::View;

/// How long output must pause before it is looked at for a new shell's prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(60);

/// How long a mark may take to come through a relay on a busy machine.
const MARK_DELAY: Duration = Duration::from_secs(1);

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
        is_due && !screen.in_alternate_screen() && screen.line_before_cursor().ends_with(' ')
    }

    /// Whether the terminal is held by a shell without hooks that has come to its prompt.
    pub fn is_at_prompt(&self, probe: &ProbeResult, view: &View, screen: &Screen) -> bool {
        (self.candidate.is_some() || view.phase == Phase::Starting)
            && probe.activity != Activity::Working
            && !probe.hides_input()
            && !self.test_failed
            && self.delivery.is_none()
            && !screen.in_alternate_screen()
            && self
                .judge_by_kernel(probe, view, screen)
                .unwrap_or_else(|| self.is_launcher(probe, view) && screen.shows_shell_prompt())
    }

    /// Whether the program in front is a new shell at its prompt, if the kernel can tell.
    fn judge_by_kernel(&self, probe: &ProbeResult, view: &View, screen: &Screen) -> Option<bool> {
        let Some(shell) = probe.front.as_ref()?.shell() else {
            // A relay or another user's process may hide a shell.
            let is_plain = probe.launcher != Some(Launcher::Relay);
            let is_hidden = probe.is_hidden || probe.activity == Activity::Unknown;
            return (is_plain && !is_hidden).then_some(false);
        };
        let mut entered = self.shells.iter().map(|it| it.instance).chain([self.adopted]);
        let has_hooks = shell.is_launched_by_cleat
            || shell.instance.is_some() && entered.any(|instance| instance == shell.instance);
        match shell.awaits {
            _ if has_hooks => Some(false),
            Awaited::Answer => Some(false),
            Awaited::Command => Some(true),
            // An earlier release did not note the instances of the shells that it entered.
            Awaited::LikelyCommand if self.shells.iter().all(|it| it.instance.is_some()) => {
                let line = screen.line_before_cursor();
                // What has been typed since its first prompt may have run `read`.
                let first = self
                    .first_prompt
                    .filter(|(owner, _)| view.line.is_dirty && Some(*owner) == shell.instance);
                Some(!is_question(&line) && first.is_none_or(|(_, end)| end == last_sign(&line)))
            }
            Awaited::LikelyCommand | Awaited::Unknown => None,
        }
    }

    /// Keeps the innermost shell's prompt from being taken for a question of the running command's.
    /// Behind a relay, the kernel can show that prompt while the end mark is still on its way.
    pub fn give_end_mark_time(&self, probe: &mut ProbeResult) {
        let shell = probe.front.as_ref().filter(|front| front.is_relayed).and_then(Front::shell);
        let at_prompt = shell.filter(|it| it.awaits == Awaited::Command).and_then(|it| it.instance);
        if at_prompt.is_some() && at_prompt == self.shells.last().and_then(|it| it.instance) {
            probe.pause = Some(MARK_DELAY);
        }
    }

    /// Whether what has the terminal is known to open shells.
    fn is_launcher(&self, probe: &ProbeResult, view: &View) -> bool {
        let process = view.nesting.process;
        // `exec zsh` keeps the process, and from outside looks just like the builtin `read`.
        let only_text_tells = probe.shell_in_front
            || view.is_nested() && (process.is_none() || process == probe.foreground);
        match &self.candidate {
            Some(candidate) if only_text_tells => candidate.ends_in_launcher,
            _ => probe.launcher.is_some() || probe.front.as_ref().and_then(Front::shell).is_some(),
        }
    }

    /// Whether the prompt is now another process's, as after the first half of `ssh host; bash`.
    pub fn has_prompt_changed_owner(&self, view: &View) -> bool {
        let foreground = view.probe.as_ref().and_then(|probe| probe.foreground);
        view.at_nested_prompt && self.prompt_owner.is_some_and(|owner| Some(owner) != foreground)
    }

    /// Notes a new shell that a probe has found, so that its end is noticed even if it is never
    /// entered. Returns the notice of it.
    pub fn observe(&mut self, view: &View, screen: &Screen) -> Option<String> {
        let probe = view.probe.as_ref().filter(|_| view.at_nested_prompt && view.is_settled())?;
        if let Some(instance) = probe.front.as_ref().and_then(|front| front.shell()?.instance) {
            self.first_prompt = Some((instance, last_sign(&screen.line_before_cursor())));
        }
        let candidate = self.candidate.as_mut()?;
        self.prompt_owner = probe.foreground;
        if std::mem::replace(&mut candidate.has_opened_shell, true) {
            return None;
        }
        self.awareness.note_new_shell();
        let news = match adoptable(view) {
            Some(_) => "has opened a shell in place of the session's own. run_command runs there.",
            None => "seems to have opened a shell. run_command runs there until you run `exit`.",
        };
        Some(format!("`{}` {news}", candidate.brief))
    }
}

/// The kind of the new shell in front, if it has taken the place of the session's own.
pub(super) fn adoptable(view: &View) -> Option<Shell> {
    let probe = view.probe.as_ref().filter(|probe| probe.shell_in_front && !view.is_nested())?;
    probe.front.as_ref().filter(|front| Some(front.process) == probe.foreground)?.shell()?.kind
}

/// The last character of a prompt, which stays the same when the directory in it changes.
fn last_sign(line: &str) -> Option<char> {
    line.trim_end().chars().next_back()
}

/// Whether `line` is worded as a question. `read>` is what fish shows when it is given no words.
fn is_question(line: &str) -> bool {
    let line = line.trim_end().to_lowercase();
    line.ends_with(['?', ':']) || line.ends_with("read>") || line.contains("y/n")
}
