//! The line at the shell's prompt, which a person and an agent share.
//!
//! The person's half-typed line is set aside while the agent writes, and given back afterwards.
//! The shell keeps it if it can. Otherwise the keys that made it are typed again.

mod typing;

use std::time::Duration;

use cleat_proto::Role;
use cleat_shell_integration::{ASIDE_KEY, BACK_KEY};

use self::typing::Typing;
use super::Moment;
use super::keys::{CTRL_C, CTRL_D};
use super::shell_state::Phase;
use super::view::{LineView, View};
use crate::saved::v2 as saved;

/// Ctrl-E and Ctrl-U, which empty the line in any editor.
const KILL_LINE: &[u8] = b"\x05\x15";

/// How long the shell gets to say that it has kept the line.
const ANSWER_TIME: Duration = Duration::from_millis(300);

/// More keys than this are not held back.
const MOST_HELD: usize = 64 << 10;

/// Whether `bytes` only say that a terminal has gained or lost the focus.
pub fn is_focus_report(bytes: &[u8]) -> bool {
    matches!(bytes, b"\x1b[I" | b"\x1b[O")
}

/// Where some keys come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keyboard {
    /// A person's attached terminal.
    Attached,
    /// A call. Its keys are never set aside, even when the person sends them with `cleatctl`.
    Call(Role),
}

/// What some keys end in.
#[derive(Debug, PartialEq)]
pub enum Entered {
    Line(String),
    /// Ctrl-D, which ends a shell.
    EndOfInput,
}

#[derive(Debug)]
pub struct InputLine {
    typing: Typing,
    /// Who typed last, or gave the latest command.
    typist: Role,
    /// When the shell was asked to keep the line, until it answers.
    asked: Option<Moment>,
    /// The keys that bring each line back, with the depth of its shell.
    set_aside: Vec<(usize, Vec<u8>)>,
    /// What the person typed while the agent had the prompt.
    held: Vec<u8>,
}

impl InputLine {
    pub fn new() -> Self {
        Self {
            typing: Typing::default(),
            typist: Role::Agent,
            asked: None,
            set_aside: Vec::new(),
            held: Vec::new(),
        }
    }

    pub fn view(&self) -> LineView {
        LineView {
            is_dirty: self.typing.is_dirty(),
            has_entered: self.typing.has_entered(),
            is_persons: self.typing.is_persons(),
            is_being_set_aside: self.asked.is_some(),
        }
    }

    pub fn typist(&self) -> Role {
        self.typist
    }

    /// Whether a person has entered a line that was not empty, and no prompt has followed.
    pub fn has_persons_line(&self) -> bool {
        self.typing.has_persons_line()
    }

    /// Notes keys that are being typed.
    pub fn note_keys(&mut self, bytes: &[u8], keyboard: Keyboard) -> Option<Entered> {
        let (typist, owner) = match keyboard {
            Keyboard::Attached => (Role::Person, Role::Person),
            Keyboard::Call(role) => (role, Role::Agent),
        };
        self.typist = typist;
        self.typing.note_keys(bytes, owner);
        match *bytes.last()? {
            b'\r' | b'\n' => Some(Entered::Line(self.typing.last_line())),
            CTRL_D => Some(Entered::EndOfInput),
            _ => None,
        }
    }

    /// Notes that a command has started which nobody typed.
    pub fn note_dispatch(&mut self) {
        self.typist = Role::Agent;
    }

    pub fn note_prompt(&mut self) {
        self.typing.note_prompt();
    }

    /// Notes that the editor may hold something, and must be cleared before it is trusted.
    pub fn mark_dirty(&mut self) {
        self.typing.mark_dirty();
    }

    /// Notes that some program may have taken cleat's own keys as a line of input.
    pub fn note_stray_line(&mut self) {
        self.typing.note_keys(b"\r", Role::Agent);
    }

    /// Notes that all input has been thrown away.
    pub fn clear(&mut self) {
        self.typing = Typing::default();
    }

    /// Forgets what was meant for shells deeper than `depth`.
    pub fn on_nested_shells_gone(&mut self, depth: usize) {
        self.clear();
        self.set_aside.retain(|(own_depth, _)| *own_depth <= depth);
        self.held.clear();
    }

    pub fn on_shell_gone(&mut self) {
        *self = Self { typist: self.typist, ..Self::new() };
    }

    /// Holds a person's keys back while the agent has the prompt, or returns them to be typed.
    pub fn hold(&mut self, bytes: Vec<u8>, view: &View) -> Option<Vec<u8>> {
        let agent_is_typing =
            self.asked.is_some() || view.pending_is_sent() || view.nesting.is_delivering;
        let line_is_owed = self.owes_keys(view) && view.running.is_none() && !view.line.is_dirty;
        let gives_up = bytes.contains(&CTRL_C) || self.held.len() >= MOST_HELD;
        if (agent_is_typing || line_is_owed) && !gives_up {
            self.held.extend(bytes);
            return None;
        }
        // Keys for a running command leave the held ones waiting for the next prompt, unless that
        // is going to be another shell's.
        let opens_shell = view.nesting.expects_new_shell || view.nesting.has_new_shell;
        if gives_up || view.running.is_none() || opens_shell {
            self.held.clear();
        }
        Some(bytes)
    }

    /// Takes the next step towards a prompt without the person's line. Returns a key to press.
    pub fn set_aside(&mut self, view: &View) -> Option<&'static [u8]> {
        match self.asked {
            Some(at) if view.now >= at + ANSWER_TIME => Some(self.keep_keys(view)),
            Some(_) => None,
            None if !view.line.is_persons || !view.waits_at_editor() => None,
            None if view.is_nested() => Some(self.keep_keys(view)),
            None => {
                self.asked = Some(view.now);
                Some(ASIDE_KEY)
            }
        }
    }

    /// The shell has answered [`ASIDE_KEY`]. Returns a key to press.
    pub fn on_answer(&mut self, is_kept: bool, view: &View) -> Option<&'static [u8]> {
        if !is_kept {
            return self.asked.is_some().then(|| self.keep_keys(view));
        }
        // Even a late answer means that the shell has the line.
        self.set_aside = vec![(0, BACK_KEY.into())];
        self.typing.note_set_aside();
        self.asked = None;
        None
    }

    /// Keeps the keys that made the line, and returns the key that empties it.
    fn keep_keys(&mut self, view: &View) -> &'static [u8] {
        self.asked = None;
        self.set_aside.extend(self.typing.take_keys().map(|keys| (view.nesting.depth, keys)));
        KILL_LINE
    }

    /// Once the agent has finished: the keys that bring the line back, then those that were held.
    pub fn give_back(&mut self, view: &View) -> Option<Vec<u8>> {
        let is_due = view.pending.is_none()
            && self.asked.is_none()
            && matches!(view.phase, Phase::Prompt { editor_open: true, .. })
            && (!view.line.is_dirty || view.line.is_persons);
        (self.owes_keys(view) && is_due).then(|| {
            let lines = self.set_aside.extract_if(.., |(depth, _)| *depth == view.nesting.depth);
            lines.flat_map(|(_, keys)| keys).chain(self.held.drain(..)).collect()
        })
    }

    /// Whether a line that was set aside, or keys that were held, wait for the present shell.
    fn owes_keys(&self, view: &View) -> bool {
        self.set_aside.last().is_some_and(|(depth, _)| *depth == view.nesting.depth)
            || !self.held.is_empty()
    }

    pub fn save(&self) -> saved::InputLine<'_> {
        let aside = saved::Aside {
            asked: self.asked.map(Moment::nanoseconds),
            lines: self.set_aside[..].into(),
            held: self.held[..].into(),
        };
        saved::InputLine { typing: self.typing.save(), typist: self.typist, aside }
    }

    pub fn restore(saved::InputLine { typing, typist, aside }: saved::InputLine) -> Self {
        Self {
            typing: Typing::restore(typing),
            typist,
            asked: aside.asked.map(Moment::from_nanoseconds),
            set_aside: aside.lines.into(),
            held: aside.held.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Activity;

    fn view(line: &InputLine) -> View {
        View { line: line.view(), ..View::at_prompt() }
    }

    fn asked_to_keep(keys: &[u8]) -> InputLine {
        let mut line = InputLine::new();
        line.note_keys(keys, Keyboard::Attached);
        assert_eq!(line.set_aside(&view(&line)), Some(ASIDE_KEY));
        line
    }

    #[test]
    fn a_kept_line_comes_back_before_the_keys_that_were_held() {
        let mut line = asked_to_keep(b"git sta");
        assert_eq!(line.hold(b"tus".into(), &view(&line)), None);
        assert_eq!(line.on_answer(true, &view(&line)), None);
        assert!(view(&line).line_is_free());
        assert_eq!(line.give_back(&view(&line)), Some([BACK_KEY, b"tus"].concat()));
        assert_eq!(line.give_back(&view(&line)), None);
    }

    #[test]
    fn held_keys_outlast_keys_for_the_command_unless_those_stop_it_or_it_opens_a_shell() {
        for (keys, opens_shell, kept) in [("y", false, "tus"), ("\x03", false, ""), ("y", true, "")]
        {
            let mut line = asked_to_keep(b"git sta");
            assert_eq!(line.hold(b"tus".into(), &view(&line)), None);
            line.on_answer(true, &view(&line));
            let mut busy = View::busy(Activity::Reading);
            busy.nesting.expects_new_shell = opens_shell;
            assert_eq!(line.hold(keys.into(), &busy), Some(keys.into()));
            assert_eq!(line.give_back(&view(&line)), Some([BACK_KEY, kept.as_bytes()].concat()));
        }
    }

    #[test]
    fn a_line_that_the_shell_does_not_keep_is_typed_again_only_if_that_is_safe() {
        for (keys, is_safe) in [(&b"ls\x1b[D"[..], true), (b"ls\x0f", false)] {
            let mut line = asked_to_keep(keys);
            assert_eq!(line.set_aside(&view(&line).after(299)), None);
            assert_eq!(line.set_aside(&view(&line).after(300)), Some(KILL_LINE));
            line.clear();
            assert_eq!(line.give_back(&view(&line)), is_safe.then(|| keys.into()));
        }
    }

    #[test]
    fn keys_from_cleatctl_are_the_persons_but_not_set_aside() {
        let mut line = InputLine::new();
        line.note_keys(b"ls", Keyboard::Call(Role::Person));
        assert_eq!((line.typist(), view(&line).line_is_free()), (Role::Person, true));
    }
}
