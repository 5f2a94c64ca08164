//! What a part of a session may know of the others: a snapshot, taken anew for each decision.
//!
//! The methods are the conclusions that several parts draw from it, such as the session's state.

use std::time::Duration;

use cleat_proto::State;

use super::Moment;
use super::probe::ProbeResult;
use super::shell_state::Phase;
use super::stops::Stop;

#[derive(Debug, Clone, Default)]
pub struct View {
    pub now: Moment,
    pub phase: Phase,
    /// Whether the session runs a program in place of a shell.
    pub is_program: bool,
    pub has_jobs: bool,
    /// The command that has the terminal, the latest that has ended, and the next number.
    pub running: Option<u64>,
    pub last_ended: Option<u64>,
    pub next_id: u64,
    pub pending: Option<PendingView>,
    pub is_recovering: bool,
    /// Whether a person holds the session with `--exclusive`.
    pub is_taken_over: bool,
    pub line: LineView,
    pub nesting: NestingView,
    /// The time since the last input or output.
    pub quiet: Duration,
    /// Whether nothing has been printed since the last input.
    pub awaits_output: bool,
    pub in_alternate_screen: bool,
    /// Whether the screen holds part of a frame.
    pub is_mid_update: bool,
    /// Set only straight after a probe, so that no decision rests on an old one.
    pub probe: Option<ProbeResult>,
    /// Whether that probe found the innermost shell's line editor at the terminal.
    pub at_editor: bool,
    /// Whether it found the prompt of a shell that a command or a start-up file has opened.
    pub at_nested_prompt: bool,
    /// Whether it found stopped work that a waiting call should return for.
    pub has_new_stop: bool,
}

/// The command that has been accepted and has not started.
#[derive(Debug, Clone, Copy, Default)]
pub struct PendingView {
    pub id: u64,
    /// Whether the shell has been told to run it.
    pub is_sent: bool,
    /// Whether it is meant for the shell that the running command has opened.
    pub enters_shell: bool,
}

/// The shell's line editor, as far as the keys that were typed can tell.
#[derive(Debug, Clone, Copy, Default)]
pub struct LineView {
    /// Whether it may hold anything.
    pub is_dirty: bool,
    /// Whether a line has been entered that no prompt has followed.
    pub has_entered: bool,
    /// Whether it holds what a person typed.
    pub is_persons: bool,
    /// Whether the shell has been asked to set that aside, and has not answered.
    pub is_being_set_aside: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct NestingView {
    /// How many nested shells have cleat's hooks, or are being given them.
    pub depth: usize,
    /// The innermost one's process, unless it is behind a relay.
    pub process: Option<u32>,
    /// Whether lines are being typed into it out of sight.
    pub is_delivering: bool,
    /// Whether the running command's text ends in a program that may open a shell.
    pub expects_new_shell: bool,
    /// Whether the running command has opened a shell that has no hooks yet.
    pub has_new_shell: bool,
}

impl View {
    pub fn pending_id(&self) -> Option<u64> {
        self.pending.map(|pending| pending.id)
    }

    /// The command that is running, or else the one that is about to.
    pub fn current(&self) -> Option<u64> {
        self.running.or(self.pending_id())
    }

    pub fn is_current(&self, id: u64) -> bool {
        self.running == Some(id) || self.pending_id() == Some(id)
    }

    /// Whether command `id` is over, and any recovery with it.
    pub fn is_over(&self, id: u64) -> bool {
        let is_launching = self.is_program && self.phase == Phase::Starting && id == self.next_id;
        !self.is_current(id) && !is_launching && (!self.is_recovering || self.running.is_some())
    }

    /// Whether the shell has been told to run the pending command, which may then start at once.
    pub fn pending_is_sent(&self) -> bool {
        self.pending.is_some_and(|pending| pending.is_sent)
    }

    pub fn is_at_prompt(&self) -> bool {
        matches!(self.phase, Phase::Prompt { .. })
    }

    pub fn is_nested(&self) -> bool {
        self.nesting.depth > 0
    }

    /// Whether a write would land in a nested shell, with hooks or without.
    pub fn is_inside(&self) -> bool {
        self.is_nested() || self.nesting.has_new_shell
    }

    /// Whether an agent can write at the prompt without disturbing a person's line.
    pub fn line_is_free(&self) -> bool {
        !self.line.is_persons && !self.line.is_being_set_aside
    }

    /// When the last input or output was.
    pub fn last_activity(&self) -> Moment {
        self.now - self.quiet
    }

    /// Whether a probe has just found that all input is taken, and that the program waits again.
    pub fn is_settled(&self) -> bool {
        self.probe.as_ref().is_some_and(|probe| probe.settled(self.quiet))
    }

    /// What a probe has just found to be stopped.
    pub fn stop(&self) -> Option<&Stop> {
        self.probe.as_ref()?.stop.as_ref()
    }

    /// Whether the shell's editor has taken all its input, and waits for more.
    pub fn waits_at_editor(&self) -> bool {
        self.is_settled() && self.at_editor
    }

    /// Whether the prompt on the screen is a nested shell's, and about to get hooks. One that the
    /// start-up files have opened on this machine gets them without waiting for a command.
    pub fn is_entering_shell(&self) -> bool {
        let is_starting = self.phase == Phase::Starting;
        let front = self.probe.as_ref().and_then(|probe| probe.front.as_ref());
        let is_local = front.and_then(|front| front.shell()?.instance).is_some();
        self.at_nested_prompt
            && match self.pending {
                Some(pending) => pending.enters_shell || is_starting,
                None => is_starting && is_local && !self.line.is_dirty,
            }
    }

    /// What the session is doing, or `None` if only a probe can tell.
    pub fn state(&self) -> Option<State> {
        if self.nesting.is_delivering {
            return Some(State::Running);
        }
        let is_free = match self.phase {
            Phase::Absent => return Some(State::Idle),
            Phase::Exited => return Some(State::Exited),
            Phase::Hooks => self.pending.is_none(),
            // bash 3.2 and nested shells do not mark the start of a typed command.
            Phase::Prompt { drawn, .. } => drawn || !self.line.is_dirty || self.at_editor,
            Phase::Starting | Phase::Busy => false,
        };
        if is_free {
            return Some(if self.pending.is_some() { State::Running } else { State::Idle });
        }
        Some(match self.probe.as_ref()?.state() {
            State::Password => State::Password,
            _ if self.in_alternate_screen => State::Tui,
            state => state,
        })
    }

    /// Whether something has the terminal that will not go on without input from a client.
    pub fn needs_input(&self) -> bool {
        let asks = || match self.state() {
            Some(State::Tui) => true,
            Some(State::Idle | State::Running | State::Exited) | None => false,
            Some(_) => self.probe.as_ref().is_some_and(ProbeResult::wants_input),
        };
        self.is_settled()
            && !self.is_mid_update
            && !self.is_recovering
            && !self.is_entering_shell()
            && asks()
    }
}

/// Snapshots for the parts' tests.
#[cfg(test)]
impl View {
    /// A shell whose editor a probe has just found waiting.
    pub fn at_prompt() -> Self {
        let activity = super::Activity::Reading;
        Self {
            phase: Phase::Prompt { editor_open: true, drawn: true },
            probe: Some(ProbeResult { activity, shell_in_front: true, ..ProbeResult::default() }),
            at_editor: true,
            next_id: 1,
            ..Self::default()
        }
    }

    /// A shell that runs command 1, which a probe has just found at this `activity`.
    pub fn busy(activity: super::Activity) -> Self {
        let probe = ProbeResult { activity, canonical: true, echo: true, ..ProbeResult::default() };
        Self {
            phase: Phase::Busy,
            running: Some(1),
            next_id: 2,
            probe: Some(probe),
            ..Self::default()
        }
    }

    /// The same after this many milliseconds of silence.
    pub fn after(&self, milliseconds: u64) -> Self {
        let time = Duration::from_millis(milliseconds);
        Self { now: self.now + time, quiet: self.quiet + time, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Activity;

    #[test]
    fn only_a_command_or_a_typed_line_needs_a_probe_for_the_state() {
        let unprobed = |view| View { probe: None, at_editor: false, ..view }.state();
        let phase = Phase::Prompt { editor_open: true, drawn: false };
        let line = LineView { is_dirty: true, ..LineView::default() };
        assert_eq!(unprobed(View { phase, ..View::at_prompt() }), Some(State::Idle));
        assert_eq!(unprobed(View { phase, line, ..View::at_prompt() }), None);
        assert_eq!(unprobed(View::busy(Activity::Reading)), None);
    }

    #[test]
    fn a_reader_needs_input_unless_cleat_is_about_to_give_it() {
        let reading = View::busy(Activity::Reading);
        assert!(reading.needs_input());
        let pending = Some(PendingView { enters_shell: true, ..PendingView::default() });
        assert!(!View { pending, at_nested_prompt: true, ..reading.clone() }.needs_input());
        assert!(!View { is_recovering: true, ..reading }.needs_input());
    }
}
