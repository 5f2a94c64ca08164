//! When to announce that the running command waits for input.
//!
//! Each question is announced once. A command that still waits after a line has been entered asks
//! another, unless it has the full screen, where Enter is a key like any other.

use cleat_proto::State;

use super::Moment;
use super::view::View;

#[derive(Debug, Default)]
pub struct Questions {
    /// The command whose question has been announced, and the state that it asks in.
    announced: Option<(u64, State)>,
    /// The terminal's latest activity, if a probe has found the command waiting since.
    waiting_after: Option<Moment>,
}

impl Questions {
    /// Takes note of a probe. Returns the command and its state, if that has found a new question.
    pub fn observe(&mut self, view: &View) -> Option<(u64, State)> {
        let question = view.current().zip(view.state()).filter(|_| view.needs_input());
        self.waiting_after = question.map(|_| view.last_activity());
        question.filter(|&question| self.announced.replace(question) != Some(question))
    }

    /// Notes keys that are typed at the terminal.
    pub fn note_keys(&mut self, keys: &[u8]) {
        let has_line_end = keys.contains(&b'\r') || keys.contains(&b'\n');
        self.announced.take_if(|(_, state)| has_line_end && *state != State::Tui);
    }

    /// Whether a question could come unnoticed unless there are more probes.
    pub fn needs_probes(&self, view: &View) -> bool {
        view.current().is_some() && self.waiting_after != Some(view.last_activity())
    }

    /// The question that is open, as far as is known. It is all that a checkpoint needs.
    pub fn announced(&self) -> Option<(u64, State)> {
        self.announced
    }

    pub fn restore(announced: Option<(u64, State)>) -> Self {
        Self { announced, waiting_after: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Activity;

    #[test]
    fn a_question_is_announced_once_until_a_line_is_entered() {
        let (mut questions, asking) = (Questions::default(), View::busy(Activity::Reading));
        assert_eq!(questions.observe(&View::busy(Activity::Working)), None);
        assert!(questions.needs_probes(&asking));

        assert_eq!(questions.observe(&asking), Some((1, State::AwaitingInput)));
        assert!(!questions.needs_probes(&asking.after(5000)));
        questions.note_keys(b"y");
        assert_eq!(questions.observe(&asking), None);
        questions.note_keys(b"\r");
        assert_eq!(questions.observe(&asking), Some((1, State::AwaitingInput)));
    }

    #[test]
    fn a_full_screen_program_asks_only_once() {
        let editor = View { in_alternate_screen: true, ..View::busy(Activity::Reading) };
        let mut questions = Questions::default();
        assert_eq!(questions.observe(&editor), Some((1, State::Tui)));
        questions.note_keys(b"text\r");
        assert_eq!(questions.observe(&editor), None);
    }
}
