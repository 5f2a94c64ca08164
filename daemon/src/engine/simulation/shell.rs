//! A made-up shell, which follows the hooks' side of the exchange and counts what reaches it.
//!
//! Each write carries a number of its own, its token. The command `job 7` prints `out 7` and moves
//! to the directory `/7`, and keys are typed as `k7`.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use cleat_shell_integration::{RUN_KEY, Shell};

use crate::engine::{Activity, Moment, ProbeResult};

/// fish clears its line with a key of its own, so every Ctrl-C that arrives is some client's.
pub const KIND: Shell = Shell::Fish;
pub const SECRET: &str = "S";

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    AtPrompt,
    Running { token: u64, until: Moment },
    AwaitingRelease,
}

/// What the session's shells have done, whatever became of the daemon.
#[derive(Default)]
pub struct Tally {
    /// How often each write was carried out.
    pub writes: HashMap<u64, u32>,
    pub statuses: HashMap<u64, i32>,
    pub interrupts: u32,
}

impl Tally {
    pub fn count(&mut self, token: u64) {
        let count = self.writes.entry(token).or_default();
        *count += 1;
        assert_eq!(*count, 1, "write {token} was carried out twice");
    }
}

pub struct FakeShell {
    state: State,
    directory: String,
    input: VecDeque<Vec<u8>>,
    /// The token of the command in the command file.
    offered: Option<u64>,
    pub is_released: bool,
    /// Whether the release asks it to take the command without a prompt.
    pub is_next_wanted: bool,
    pub output: Vec<u8>,
}

impl FakeShell {
    pub fn new() -> Self {
        Self {
            state: State::Starting,
            directory: "/".into(),
            input: VecDeque::new(),
            offered: None,
            is_released: false,
            is_next_wanted: false,
            output: Vec::new(),
        }
    }

    pub fn offer(&mut self, file: &[u8]) {
        let text = str::from_utf8(file).unwrap().split('\0').next().unwrap();
        self.offered = text.split_once("job ").map(|(_, token)| token.parse().unwrap());
        self.is_released = false;
    }

    pub fn type_keys(&mut self, keys: Vec<u8>, tally: &mut Tally) {
        if let Some(token) = keys.strip_prefix(b"k") {
            tally.count(str::from_utf8(token).unwrap().parse().unwrap());
        } else if keys == b"\x03" {
            tally.interrupts += 1;
            self.discard_input();
            match self.state {
                State::Running { token, .. } => self.end(Some(token), 130, tally),
                State::AtPrompt => self.prompt(),
                State::Starting | State::AwaitingRelease => {}
            }
        } else {
            self.input.push_back(keys);
        }
    }

    pub fn discard_input(&mut self) {
        self.input.clear();
    }

    pub fn is_at_prompt(&self) -> bool {
        self.state == State::AtPrompt
    }

    pub fn probe(&self) -> ProbeResult {
        let is_running = matches!(self.state, State::Running { .. });
        ProbeResult {
            activity: if self.is_at_prompt() { Activity::Reading } else { Activity::Working },
            shell_in_front: !is_running,
            canonical: !self.is_at_prompt(),
            echo: !self.is_at_prompt(),
            input_pending: !self.input.is_empty(),
            ..ProbeResult::default()
        }
    }

    /// Takes one step. A command that starts in it runs for `duration`.
    pub fn step(&mut self, now: Moment, duration: Duration, tally: &mut Tally) {
        match self.state {
            State::Starting => self.prompt(),
            State::AwaitingRelease if self.is_released => {
                // A real shell declines some commands too.
                let is_plain = self.offered.is_some_and(|token| token % 3 > 0);
                match std::mem::take(&mut self.is_next_wanted) {
                    true if is_plain => return self.start(now + duration, tally),
                    true => self.mark('P', "declined"),
                    false => {}
                }
                self.prompt();
            }
            State::Running { token, until } if until <= now => {
                self.directory = format!("/{token}");
                self.end(Some(token), (token % 7) as i32, tally);
            }
            State::AtPrompt => match self.input.pop_front() {
                Some(key) if key == RUN_KEY => self.start(now + duration, tally),
                Some(key) if key == KIND.clear_key() => self.prompt(),
                _ => {}
            },
            State::AwaitingRelease | State::Running { .. } => {}
        }
    }

    fn start(&mut self, until: Moment, tally: &mut Tally) {
        self.mark('C', "");
        let Some(token) = self.offered else { return self.end(None, 0, tally) };
        tally.count(token);
        self.output.extend(format!("out {token}\r\n").bytes());
        self.state = State::Running { token, until };
    }

    fn end(&mut self, token: Option<u64>, status: i32, tally: &mut Tally) {
        tally.statuses.extend(token.map(|token| (token, status)));
        self.mark('D', &format!("{status};;;{}", self.directory));
        (self.state, self.is_released) = (State::AwaitingRelease, false);
    }

    fn prompt(&mut self) {
        self.mark('A', &self.directory.clone());
        self.output.extend(b"$ ");
        self.state = State::AtPrompt;
    }

    fn mark(&mut self, kind: char, fields: &str) {
        self.output.extend(format!("\x1b]133;{kind};cleat={SECRET};{fields}\x07").bytes());
    }
}
