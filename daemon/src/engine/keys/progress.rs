//! Hands out a call's keys, and decides when the program has dealt with them.
//!
//! Keys go one at a time, each once the program has read the one before. Otherwise it could take
//! an Enter for part of a paste, or an Esc for the start of the next key.

use std::collections::VecDeque;
use std::time::Duration;

use cleat_proto::State;

use super::pattern::ScreenPattern;
use super::{CTRL_D, Keystrokes};
use crate::engine::screen::Screen;
use crate::engine::shell_state::Phase;
use crate::engine::terminal::Key;
use crate::engine::view::View;
use crate::engine::{Activity, CallId, Moment, ProbeResult, ScreenSearch};

/// A program that never stops drawing gets this long to show its answer.
pub const DRAWING_TIME: Duration = Duration::from_millis(500);

/// How long a key waits for a program that has read the one before it, and is still at work.
const KEY_GAP: Duration = Duration::from_millis(50);

/// The same after text or Esc, when programs wait a little to see whether more follows.
const LONG_KEY_GAP: Duration = Duration::from_millis(250);

/// How many probes after a key come at once, without waiting for a timer.
const EAGER_PROBES: u8 = 24;

/// In line mode, the terminal driver drops what follows this many bytes of a line.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4000 } else { 1000 };

pub struct KeyProgress {
    /// The earliest command whose end the result reports.
    first_command: u64,
    /// The command that the keys are for, unless they are for the shell.
    addressee: Option<u64>,
    wants_output: bool,
    pattern: Option<ScreenPattern>,
    rest: VecDeque<Key>,
    /// When the last key was typed, and how long the next waits for a busy program.
    sent: Moment,
    gap: Duration,
    eager_probes: u8,
}

/// Has the terminal driver pass a long line on in pieces, by putting Ctrl-D between them.
fn split_long_lines(text: &[u8]) -> Vec<u8> {
    let mut split = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|byte| matches!(*byte, b'\r' | b'\n' | CTRL_D)) {
        for (index, piece) in line.chunks(LONGEST_LINE).enumerate() {
            // The line's own Ctrl-D passes the last piece on, and a second would end the input.
            split.extend((index > 0 && piece != [CTRL_D]).then_some(CTRL_D));
            split.extend_from_slice(piece);
        }
    }
    split
}

impl KeyProgress {
    /// The progress of `keys` that have all been typed, when `first_command` was current or next.
    pub fn typed(keys: &Keystrokes, first_command: u64, view: &View) -> Self {
        Self {
            first_command,
            addressee: view.running,
            wants_output: keys.wants_output,
            pattern: keys.pattern.clone().map(ScreenPattern::new),
            rest: VecDeque::new(),
            sent: view.now,
            gap: LONG_KEY_GAP,
            eager_probes: EAGER_PROBES,
        }
    }

    /// Starts on `keys`, and returns the bytes to type first.
    pub fn start(keys: Keystrokes, state: State, view: &View, screen: &Screen) -> (Self, Vec<u8>) {
        let mut progress = Self::typed(&keys, view.current().unwrap_or(view.next_id), view);
        let in_line_mode =
            state != State::Idle && view.probe.as_ref().is_some_and(|it| it.canonical);
        // Neither the terminal driver nor a shell cares how its input is cut up.
        let at_once = in_line_mode || state == State::Idle && keys.presses == [Key::ENTER];
        let text = match keys.text {
            text if keys.paste && !text.is_empty() => screen.encode_paste(text),
            text => screen.encode_text(text),
        };
        let mut bytes = if in_line_mode { split_long_lines(&text) } else { text };
        progress.rest = keys.presses.into();
        while (at_once || bytes.is_empty())
            && let Some(key) = progress.next_key(view, screen)
        {
            bytes.extend(key);
        }
        (progress, bytes)
    }

    pub fn first_command(&self) -> u64 {
        self.first_command
    }

    pub fn wants_output(&self) -> bool {
        self.wants_output
    }

    /// If there is a pattern: whether it has matched.
    pub fn matched(&self) -> Option<bool> {
        self.pattern.as_ref().map(ScreenPattern::has_matched)
    }

    pub fn has_more(&self) -> bool {
        !self.rest.is_empty()
    }

    /// Whether a probe has just found the program ready for another key.
    pub fn is_ready_for_key(&self, view: &View) -> bool {
        let is_overdue = view.now >= self.sent + self.gap;
        view.probe.as_ref().is_some_and(|probe| match probe.activity {
            Activity::Relayed(_) => is_overdue,
            _ if probe.input_pending => false,
            Activity::Reading if self.gap == KEY_GAP => !probe.stale || is_overdue,
            _ => is_overdue || view.is_settled(),
        })
    }

    pub fn next_key(&mut self, view: &View, screen: &Screen) -> Option<Vec<u8>> {
        // What was meant for a program that has ended must not reach the shell.
        if self.addressee.is_some_and(|id| !view.is_current(id)) || view.is_recovering {
            self.rest.clear();
        }
        let bytes = screen.encode(self.rest.pop_front()?).unwrap_or_default();
        self.gap = if bytes == b"\x1b" { LONG_KEY_GAP } else { KEY_GAP };
        (self.sent, self.eager_probes) = (view.now, EAGER_PROBES);
        Some(bytes)
    }

    /// Says whether to probe at once. A step in a REPL is over in less than a timer's tick.
    pub fn take_eager_probe(&mut self) -> bool {
        self.eager_probes.checked_sub(1).map(|left| self.eager_probes = left).is_some()
    }

    /// A search of the screen for the pattern, if one is due.
    pub fn search(&mut self, call: CallId, view: &View, screen: &Screen) -> Option<ScreenSearch> {
        // Until the program has reacted, the screen is the one from before the keys.
        let has_reacted = view.is_settled() || !view.awaits_output;
        let is_due = self.is_over(view) || self.is_all_shown(view) && has_reacted;
        self.pattern.as_mut().filter(|_| is_due)?.search(call, screen)
    }

    pub fn on_searched(&mut self, is_match: bool) {
        self.pattern.iter_mut().for_each(|pattern| pattern.on_searched(is_match));
    }

    /// Whether the program has dealt with all the keys.
    pub fn is_done(&self, view: &View, screen: &Screen) -> bool {
        let is_over = self.is_over(view);
        if !is_over && !self.is_all_shown(view) {
            return false;
        }
        if let Some(pattern) = &self.pattern {
            // What follows a command's end, such as the prompt, can match too.
            let is_drawing =
                matches!(view.phase, Phase::Hooks | Phase::Prompt { drawn: false, .. });
            return pattern.has_matched() || is_over && !is_drawing && pattern.has_missed(screen);
        }
        let seems_to_wait = view.probe.as_ref().and_then(ProbeResult::needs_quiet).is_some();
        let animates = seems_to_wait && view.now >= self.sent + DRAWING_TIME;
        match view.phase {
            _ if is_over => true,
            Phase::Prompt { drawn, .. }
                if !view.is_recovering && view.state() == Some(State::Idle) =>
            {
                drawn
            }
            Phase::Prompt { .. } if view.pending.is_some() => false,
            _ => view.is_settled() || animates || view.has_new_stop,
        }
    }

    /// Whether every key has been typed, and the screen holds a whole frame.
    fn is_all_shown(&self, view: &View) -> bool {
        self.rest.is_empty() && !view.is_mid_update
    }

    /// Whether the command that got the keys has ended, and nothing follows it.
    fn is_over(&self, view: &View) -> bool {
        let has_ended = view.last_ended.is_some_and(|id| id >= self.first_command);
        let nothing_follows = view.current().is_none() && !view.line.is_dirty;
        has_ended && nothing_follows && (self.rest.is_empty() || self.addressee.is_some())
            || matches!(view.phase, Phase::Absent | Phase::Exited)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(keys: Keystrokes, view: &View, screen: &Screen) -> (KeyProgress, Vec<u8>) {
        KeyProgress::start(keys, State::AwaitingInput, view, screen)
    }

    #[test]
    fn a_long_line_reaches_the_terminal_driver_in_pieces() {
        let (piece, screen) = ("x".repeat(LONGEST_LINE), Screen::new(Default::default()));
        let keys = Keystrokes::for_test(&format!("{piece}y"), &["Enter"], None);
        let (progress, bytes) = start(keys, &View::busy(Activity::Reading), &screen);
        assert_eq!((bytes, progress.has_more()), (format!("{piece}\x04y\r").into_bytes(), false));
    }

    #[test]
    fn a_ctrl_d_just_after_a_whole_piece_is_not_doubled() {
        let line = "x".repeat(LONGEST_LINE) + "\x04";
        assert_eq!(split_long_lines(line.as_bytes()), line.as_bytes());
    }

    #[test]
    fn a_screen_that_changes_during_a_search_is_searched_before_the_call_gives_up() {
        let (call, mut screen) = (CallId(1), Screen::new(Default::default()));
        let keys = Keystrokes::for_test("q", &[], Some("bye"));
        let (mut progress, _) = start(keys, &View::busy(Activity::Reading), &screen);
        let ended = View { last_ended: Some(1), ..View::at_prompt() };
        let first = progress.search(call, &ended, &screen).unwrap();
        screen.inject("bye");
        assert!(progress.search(call, &ended, &screen).is_none());
        progress.on_searched(first.is_match());
        assert!(!progress.is_done(&ended, &screen));
        let second = progress.search(call, &ended, &screen).unwrap();
        progress.on_searched(second.is_match());
        assert!(progress.is_done(&ended, &screen) && progress.matched() == Some(true));
    }
}
