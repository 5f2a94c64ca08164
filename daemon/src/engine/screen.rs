//! The session's terminal, and what of its output is shown and logged.
//!
//! The key that runs a command makes the shell echo a line of cleat's own. Output is therefore held
//! from that key to the start mark, and the command's text is then shown in the line's place.

use std::cell::{RefCell, RefMut};
use std::time::Duration;

use cleat_proto::Size;

use super::Moment;
use super::launchers::Prompt;
use super::shell_state::Phase;
use super::terminal::{Key, Picture, Place, Spared, Terminal, as_typed};
use super::transcript::Source;
use super::view::View;
use crate::saved::v2 as saved;

/// The most output that waits for a start mark. A background job can print any amount meanwhile.
const MOST_HELD: usize = 64 << 10;

/// A synchronized update that takes longer than this has been abandoned.
const LONGEST_UPDATE: Duration = Duration::from_secs(3);

/// Output for the log and the viewers, in order.
pub type Shown = Vec<(Vec<u8>, Source)>;

pub struct Screen {
    /// Emulation is lazy, so even reading the screen changes the terminal.
    terminal: RefCell<Terminal>,
    /// The output since the run key, and where the cursor was then.
    held: Vec<u8>,
    held_from: Place,
    /// The last line of the prompt before the latest command that had one, as plain text.
    last_prompt: String,
    /// The sequences for the modes that there were before the latest command.
    modes_before: String,
    /// When the synchronized update in progress began.
    update_began: Option<Moment>,
    version: u64,
}

/// Whether a line that came between the run key and the start mark may be a background job's.
fn may_be_jobs(line: &[u8]) -> bool {
    line.ends_with(b"\n") && memchr::memmem::find(line, b"cleat_").is_none()
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

impl Screen {
    pub fn new(size: Size) -> Self {
        Self {
            terminal: Terminal::new(size).into(),
            held: Vec::new(),
            held_from: Place::default(),
            last_prompt: String::new(),
            modes_before: String::new(),
            update_began: None,
            version: 0,
        }
    }

    /// Draws output. Returns it without queries, whose answers are appended to `answers`.
    pub fn feed(&mut self, now: Moment, bytes: &[u8], answers: &mut Vec<u8>) -> Vec<u8> {
        let terminal = self.terminal_mut();
        let shown = terminal.feed(bytes, answers);
        self.update_began = terminal.is_synchronizing().then(|| self.update_began.unwrap_or(now));
        shown
    }

    /// Decides whose the output is that came while no command was printing, or holds it.
    pub fn attribute(&mut self, mut output: Vec<u8>, view: &View) -> Shown {
        if view.pending_is_sent() && self.held.len() < MOST_HELD {
            self.held.extend(output);
            return Shown::new();
        }
        let is_drawn = matches!(view.phase, Phase::Prompt { drawn: true, .. });
        if is_drawn && (view.has_jobs || !view.line.is_dirty) {
            return vec![(output, Source::Background)];
        }
        // While the shell draws, its output cannot be told from a job's. Most prompts end in the
        // middle of a line, so whole lines count as a job's, and a reader misses nothing.
        let last_line_end = memchr::memrchr(b'\n', &output).filter(|_| view.has_jobs);
        let rest = output.split_off(last_line_end.map_or(0, |at| at + 1));
        let mut shown = self.release_held(view.has_jobs);
        shown.extend([(output, Source::Background), (rest, Source::Shell)]);
        shown
    }

    /// Notes where the line is that the run key is about to enter.
    pub fn note_run_key(&mut self) {
        self.held_from = self.terminal.get_mut().place();
    }

    /// Gives up the held output as it is.
    pub fn release_held(&mut self, has_jobs: bool) -> Shown {
        let held = std::mem::take(&mut self.held);
        if !has_jobs && !held.is_empty() {
            return vec![(held, Source::Shell)];
        }
        let source = |line| if may_be_jobs(line) { Source::Background } else { Source::Shell };
        lines(&held).map(|line| (line.into(), source(line))).collect()
    }

    /// Shows `command` in place of the `run_line` that the run key has entered.
    pub fn show_as_typed(&mut self, command: &str, run_line: &str, has_jobs: bool) -> Shown {
        let (mut shown, below) = match self.terminal_mut().erase_line(run_line) {
            None => (self.release_held(has_jobs), String::new()),
            Some((erasure, below)) if has_jobs && lines(&self.held).any(may_be_jobs) => {
                let mut shown = self.release_held(has_jobs);
                shown.push((erasure.into_bytes(), Source::Shell));
                (shown, below)
            }
            Some((_, below)) => {
                let echo = std::mem::take(&mut self.held);
                (
                    vec![(self.terminal.get_mut().stand_in(&echo, self.held_from), Source::Shell)],
                    below,
                )
            }
        };
        // Output that lacks its newline is on the prompt's line, and is no part of the prompt.
        let line = self.line_before_cursor();
        if self.last_prompt.is_empty() || !line.ends_with(&self.last_prompt) {
            self.last_prompt = line;
        }
        shown.extend(self.inject(as_typed(command) + &below));
        shown
    }

    /// Shows a `command` that the shell has taken without a prompt, as if it had drawn the last.
    pub fn show_with_last_prompt(&mut self, command: &str) -> Shown {
        let mut shown = self.release_held(false);
        shown.extend(self.start_line());
        shown.extend(self.inject(format!("{}{}", self.last_prompt, as_typed(command))));
        shown
    }

    /// Shows a `command` whose lines were typed into a nested shell out of sight.
    pub fn show_delivered(&mut self, command: &str) -> Shown {
        // The editor turned bracketed paste off out of sight too.
        self.inject(format!("\x1b[?2004l{}", as_typed(command)))
    }

    /// Draws output of the daemon's own.
    pub fn inject(&mut self, bytes: impl AsRef<[u8]>) -> Shown {
        vec![(self.terminal_mut().feed(bytes.as_ref(), &mut Vec::new()), Source::Shell)]
    }

    /// Notes the modes that the next command is to leave behind.
    pub fn note_modes(&mut self) {
        self.modes_before = self.terminal.get_mut().modes();
    }

    /// Goes back to the main screen and to those modes, apart from the `spared` ones.
    pub fn restore_modes(&mut self, spared: Spared) -> Shown {
        let output = self.terminal.get_mut().restore_modes(&self.modes_before, spared);
        self.version += u64::from(!output.is_empty());
        vec![(output, Source::Shell)]
    }

    /// Resets the modes and starts a new line, for the shell that comes next.
    pub fn tidy_after_shell(&mut self) -> Shown {
        self.modes_before.clear();
        let mut shown = self.restore_modes(Spared::default());
        shown.extend(self.start_line());
        shown
    }

    /// Goes to a new line, unless the cursor is at the start of one.
    pub fn start_line(&mut self) -> Shown {
        if self.terminal().is_at_line_start() { Shown::new() } else { self.inject("\r\n") }
    }

    /// Empties the screen and its scrollback.
    pub fn clear(&mut self) -> Shown {
        self.inject("\x1b[H\x1b[2J\x1b[3J")
    }

    /// The terminal, for a change to it.
    pub fn terminal_mut(&mut self) -> &mut Terminal {
        self.version += 1;
        self.terminal.get_mut()
    }

    fn terminal(&self) -> RefMut<'_, Terminal> {
        self.terminal.borrow_mut()
    }

    /// A number that changes whenever the screen may have.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn size(&self) -> Size {
        self.terminal().size()
    }

    pub fn in_alternate_screen(&self) -> bool {
        self.terminal().in_alternate_screen()
    }

    /// Whether a program is in the middle of a synchronized update.
    pub fn is_mid_update(&self, now: Moment) -> bool {
        self.update_began.is_some_and(|began| now < began + LONGEST_UPDATE)
            && self.terminal().is_synchronizing()
    }

    /// How much of `output` can be drawn without holding other sessions up.
    pub fn piece_length(&self, output: &[u8]) -> usize {
        self.terminal().piece_length(output)
    }

    pub fn cursor(&self) -> (u16, u16) {
        self.terminal().cursor()
    }

    pub fn text(&self) -> String {
        self.terminal().text()
    }

    /// The text after up to `scrollback` earlier rows, with styles or without.
    pub fn text_with(&self, scrollback: usize, is_styled: bool) -> String {
        self.terminal().text_with(scrollback, is_styled)
    }

    /// The text with the spaces before the cursor, so that `>>> ` can match.
    pub fn text_to_match(&self) -> String {
        self.terminal().text_to_match()
    }

    pub fn highlighted(&self) -> Vec<String> {
        self.terminal().highlighted()
    }

    pub fn picture(&self) -> Picture {
        self.terminal().picture()
    }

    /// What the text before the cursor looks like.
    pub fn prompt(&self) -> Option<Prompt> {
        Prompt::of(&self.line_before_cursor())
    }

    pub fn line_before_cursor(&self) -> String {
        self.terminal().line_before_cursor()
    }

    pub fn shows_shell_prompt(&self) -> bool {
        !self.in_alternate_screen() && self.prompt() == Some(Prompt::Shell)
    }

    /// Whether `line` is what was last entered at the prompt.
    pub fn has_entered(&self, line: &str) -> bool {
        self.terminal().has_entered(line)
    }

    /// The bytes for `key` in the program's present modes, or why it has none.
    pub fn encode(&self, key: Key) -> Result<Vec<u8>, String> {
        self.terminal().encode(key)
    }

    pub fn encode_text(&self, text: String) -> Vec<u8> {
        self.terminal().encode_text(text)
    }

    pub fn encode_paste(&self, text: String) -> Vec<u8> {
        self.terminal().encode_paste(text)
    }

    /// The contents are saved apart, and far less often.
    pub fn save(&self) -> saved::ScreenState<'_> {
        saved::ScreenState {
            size: self.size(),
            held: self.held[..].into(),
            modes: self.modes_before.as_str().into(),
        }
    }

    pub fn restore(saved: saved::ScreenState) -> Self {
        Self {
            held: saved.held.into_vec(),
            modes_before: saved.modes.into(),
            ..Self::new(saved.size)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::view::PendingView;

    fn print(screen: &mut Screen, text: &str, view: &View) -> Shown {
        let output = screen.feed(view.now, text.as_bytes(), &mut Vec::new());
        screen.attribute(output, view)
    }

    #[test]
    fn the_run_line_is_never_shown() {
        let mut screen = Screen::new(Size::default());
        screen.inject("$ ");
        screen.note_run_key();
        let pending = Some(PendingView { is_sent: true, ..PendingView::default() });
        assert_eq!(print(&mut screen, "cleat_run\r\n", &View { pending, ..View::at_prompt() }), []);
        let shown = screen.show_as_typed("ls", "cleat_run", false);
        let bytes: Vec<_> = shown.into_iter().flat_map(|(bytes, _)| bytes).collect();
        assert!(!String::from_utf8(bytes).unwrap().contains("cleat_"));
        assert_eq!(screen.text(), "$ ls");
    }

    #[test]
    fn whole_lines_beside_a_prompt_count_as_a_jobs() {
        let view = View { phase: Phase::Hooks, has_jobs: true, ..View::default() };
        assert_eq!(
            print(&mut Screen::new(Size::default()), "tick\r\n$ ", &view),
            [(b"tick\r\n".into(), Source::Background), (b"$ ".into(), Source::Shell)]
        );
    }

    #[test]
    fn an_update_that_never_ends_is_given_up() {
        let (mut screen, start) = (Screen::new(Size::default()), Moment::default());
        screen.feed(start, b"\x1b[?2026h", &mut Vec::new());
        assert_eq!(
            [start, start + LONGEST_UPDATE].map(|now| screen.is_mid_update(now)),
            [true, false]
        );
    }
}
