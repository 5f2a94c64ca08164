//! Spares the shell its prompt between commands that come back to back.
//!
//! The prompt and the line editor are most of what a quick command costs, and with a theme nearly
//! all of it. So after a command that followed another at once, the shell is kept at its end mark
//! for a moment. If a third comes meanwhile, the shell is asked to take that one from there. It may
//! decline, and then goes on to its prompt as usual.
//!
//! None of this is saved. A new daemon releases the shell, and tries a command again that has been
//! left unanswered.

use std::time::Duration;

use super::Moment;

/// How soon after a command's end the next must come.
const DELAY: Duration = Duration::from_millis(10);

#[derive(Debug, Default)]
pub struct PromptDelay {
    last_end: Option<Moment>,
    /// Whether the latest command came that soon.
    is_in_series: bool,
    /// Until when the shell is kept waiting, if it is.
    until: Option<Moment>,
    /// Whether it has been asked to take the pending command without a prompt.
    has_asked: bool,
    /// A person who is attached sees every prompt.
    pub has_viewers: bool,
    /// Whether commands must go with the run key. It is then of no use to keep the shell waiting.
    pub needs_run_key: bool,
}

impl PromptDelay {
    /// A call has given a command.
    pub fn note_command(&mut self, now: Moment) {
        let is_soon = self.last_end.is_some_and(|end| now <= end + DELAY);
        self.is_in_series = is_soon && !self.needs_run_key;
    }

    /// A command has ended. Says whether the shell is to be kept waiting, if it `may_wait`.
    pub fn on_end(&mut self, now: Moment, may_wait: bool) -> bool {
        let waits = std::mem::take(&mut self.is_in_series) && may_wait && !self.has_viewers;
        (self.last_end, self.until) = (Some(now), waits.then(|| now + DELAY));
        waits
    }

    /// zsh has run the user's prompt hooks, and waits again.
    pub fn begin(&mut self, now: Moment) {
        self.until = Some(now + DELAY);
    }

    /// When the shell must be released, if it is being kept waiting.
    pub fn deadline(&self) -> Option<Moment> {
        self.until
    }

    /// Stops keeping the shell waiting, and says whether it was.
    pub fn end(&mut self) -> bool {
        self.until.take().is_some()
    }

    /// The same, since it is being asked to take the pending command.
    pub fn end_with_command(&mut self) -> bool {
        self.has_asked = self.end();
        self.has_asked
    }

    /// The shell has started a command, come to its prompt or gone. Says whether that answers the
    /// request to do without a prompt.
    pub fn take_request(&mut self) -> bool {
        self.until = None;
        std::mem::take(&mut self.has_asked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_followed_another_at_once_delays_the_prompt() {
        let (mut delay, start) = (PromptDelay::default(), Moment::default());
        let mut run_at = |milliseconds, has_viewers| {
            let now = start + Duration::from_millis(milliseconds);
            delay.has_viewers = has_viewers;
            delay.note_command(now);
            delay.on_end(now, true)
        };
        let delays = [run_at(0, false), run_at(5, false), run_at(6, true), run_at(900, false)];
        assert_eq!(delays, [false, true, false, false]);
    }
}
