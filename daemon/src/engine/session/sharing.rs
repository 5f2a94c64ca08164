//! A person and an agent at one prompt. The person's half-typed line is set aside while the agent
//! writes, and given back afterwards.

use cleat_proto::Role;
use cleat_shell_integration::{ASIDE_KEY, BACK_KEY};

use super::dispatch::KEY_PATIENCE;
use super::typing::is_focus_report;
use super::{Phase, Session};
use crate::engine::{Effect, Moment, ProbeResult};
use crate::saved::v2 as saved;

/// Ctrl-E and Ctrl-U, which empty the line in any editor.
const KILL_LINE: &[u8] = b"\x05\x15";

/// More keys than this are not held back.
const MOST_HELD: usize = 64 << 10;

/// What has been set aside.
#[derive(Debug, Default)]
pub struct Aside {
    /// When the shell was asked to keep the line, until it answers.
    asked: Option<Moment>,
    /// The keys that bring each line back, with the depth of its shell.
    lines: Vec<(usize, Vec<u8>)>,
    /// What the person typed while the agent had the prompt.
    held: Vec<u8>,
}

impl Aside {
    pub fn is_asked(&self) -> bool {
        self.asked.is_some()
    }

    /// Forgets what was meant for shells deeper than `depth`.
    pub fn leave(&mut self, depth: usize) {
        self.lines.retain(|line| line.0 <= depth);
        self.held.clear();
    }

    fn has_line(&self, depth: usize) -> bool {
        self.lines.last().is_some_and(|line| line.0 == depth)
    }
}

impl Session {
    /// A person typed at an attached terminal.
    pub fn on_typed(&mut self, now: Moment, bytes: Vec<u8>) {
        (self.now, self.last_call) = (now, now);
        if is_focus_report(&bytes) {
            return self.effects.extend((self.phase == Phase::Busy).then_some(Effect::Type(bytes)));
        }
        self.ensure_shell();
        self.nesting.note_write(None);
        let is_on_its_way =
            self.aside.is_asked() || self.key_is_sent() || self.nesting.delivery.is_some();
        let awaits_line = self.aside.has_line(self.nesting.depth())
            && self.running.is_none()
            && self.typing.is_clean();
        if (is_on_its_way || awaits_line)
            && !bytes.contains(&0x03)
            && self.aside.held.len() < MOST_HELD
        {
            self.aside.held.extend(bytes);
        } else {
            self.aside.held.clear();
            self.type_keys(bytes, Role::Person);
        }
        self.advance(now, None);
    }

    /// Whether the prompt is free of a person's typing. If not, it has that set aside.
    pub(super) fn set_line_aside(&mut self, facts: Option<&ProbeResult>) -> bool {
        let waits =
            self.typing.is_persons() && facts.is_some_and(|facts| self.waits_at_editor(facts));
        match self.aside.asked {
            Some(at) if self.now >= at + KEY_PATIENCE => self.keep_keys(),
            Some(_) => {}
            None if !self.typing.is_persons() => return true,
            None if !waits => {}
            None if self.nesting.is_nested() => self.keep_keys(),
            None => {
                self.aside.asked = Some(self.now);
                self.press(ASIDE_KEY);
            }
        }
        false
    }

    /// The shell has answered [`ASIDE_KEY`].
    pub(super) fn on_set_aside(&mut self, is_kept: bool) {
        if is_kept {
            // Even a late answer means that the shell has the line.
            self.aside.lines = vec![(0, BACK_KEY.into())];
            self.typing.note_aside();
            self.aside.asked = None;
        } else if self.aside.is_asked() {
            self.keep_keys();
        }
    }

    /// Where the shell cannot keep the line, the keys that made it are typed again later.
    fn keep_keys(&mut self) {
        self.aside.asked = None;
        let keys = self.typing.take_keys();
        self.aside.lines.extend((!keys.is_empty()).then(|| (self.nesting.depth(), keys)));
        self.press(KILL_LINE);
    }

    /// Gives the person their line, and the keys that were held, once the agent has finished.
    pub(super) fn give_line_back(&mut self) {
        let depth = self.nesting.depth();
        let agent_writes =
            self.pending.is_some() || !self.turns.is_empty() || self.aside.is_asked();
        if !self.aside.has_line(depth) && self.aside.held.is_empty()
            || agent_writes
            || !matches!(self.phase, Phase::Prompt { editor_open: true, .. })
            || !(self.typing.is_clean() || self.typing.is_persons())
        {
            return;
        }
        let lines = self.aside.lines.extract_if(.., |line| line.0 == depth);
        let mut keys: Vec<u8> = lines.flat_map(|(_, keys)| keys).collect();
        keys.append(&mut self.aside.held);
        self.type_keys(keys, Role::Person);
    }

    /// The sentence that says how a person can answer a password prompt.
    pub(super) fn way_in(&self) -> String {
        format!(
            "The person can type the password unseen by you. SessionCall them to run: {}",
            self.setup.attach_command
        )
    }
}

impl Aside {
    pub fn save(&self) -> saved::Aside<'_> {
        saved::Aside {
            asked: self.asked.map(Moment::nanoseconds),
            lines: self.lines[..].into(),
            held: self.held[..].into(),
        }
    }

    pub fn restore(saved::Aside { asked, lines, held }: saved::Aside) -> Self {
        Self { asked: asked.map(Moment::from_nanoseconds), lines: lines.into(), held: held.into() }
    }
}
