//! The terminal's output, and the shell's marks.

use std::path::PathBuf;

use cleat_proto::{Recovery, Role};
use cleat_shell_integration::{End, Mark, Piece, Scanner, Shell};

use super::ladder::KILLED;
use super::reports::end_notice;
use super::turns::INTERRUPTED_EARLY;
use super::typing::Typing;
use super::{Command, Phase, Recent, Session};
use crate::engine::escape::Framer;
use crate::engine::outcome::{Details, Outcome};
use crate::engine::terminal::as_typed;
use crate::engine::text::brief;
use crate::engine::transcript::Source;
use crate::engine::write_log::Done;
use crate::engine::{Began, Effect, Ended, Moment};

const MOST_RECENT: usize = 64;

/// The most output that waits for a start mark. A background job can print any amount meanwhile.
const MOST_HELD: usize = 64 << 10;

/// Whether a line that came between the run key and the start mark may be a background job's.
fn may_be_jobs(line: &[u8]) -> bool {
    line.ends_with(b"\n") && memchr::memmem::find(line, b"cleat_").is_none()
}

impl Session {
    /// The terminal has output.
    pub fn on_output(&mut self, now: Moment, chunk: &[u8]) {
        self.now = now;
        self.pace.stir(now);
        self.pace.set_awaits_output(false);
        self.nesting.has_new_output = !chunk.ends_with(b"\n");
        let (mut scanners, mut framer) =
            (std::mem::take(&mut self.scanners), std::mem::take(&mut self.framer));
        self.scan(&mut scanners, 0, chunk, &mut framer);
        scanners.truncate(self.nesting.depth() + 1);
        (self.scanners, self.framer) = (scanners, framer);
        self.advance(now, None);
        self.probe_after_keys();
    }

    /// Takes out the marks of the shell at `depth`, then those of the shells inside it.
    fn scan(&mut self, scanners: &mut [Scanner], depth: usize, bytes: &[u8], framer: &mut Framer) {
        let Some((scanner, inner)) = scanners.split_first_mut() else {
            return framer.push(bytes, |whole| self.take_in(whole));
        };
        scanner.scan(bytes, |piece| match piece {
            Piece::Bytes(bytes) => self.scan(inner, depth + 1, bytes, framer),
            Piece::Mark(mark) if depth <= self.nesting.depth() => {
                self.take_in(&framer.take_rest());
                self.on_mark(mark, depth);
            }
            Piece::Forgery if inner.is_empty() => {
                self.running.iter_mut().for_each(|command| command.forged_marks += 1)
            }
            Piece::Mark(_) | Piece::Forgery => {}
        });
    }

    pub(super) fn take_in(&mut self, bytes: &[u8]) {
        let mut answers = Vec::new();
        let mut shown = match &mut self.nesting.delivery {
            Some(delivery) => {
                delivery.backstage.feed(bytes, &mut answers);
                Vec::new()
            }
            None => self.terminal.feed(bytes, &mut answers),
        };
        let is_synchronizing = self.terminal.is_synchronizing();
        self.update_began = is_synchronizing.then(|| self.update_began.unwrap_or(self.now));
        if !answers.is_empty() {
            self.effects.push_back(Effect::Type(answers));
        }
        match (&self.running, self.phase) {
            _ if shown.is_empty() => {}
            (Some(command), _) if !command.output_ended => self.show(shown, Source::Command),
            _ if self.key_is_sent() && self.held.len() < MOST_HELD => self.held.extend(shown),
            (_, Phase::Prompt { drawn: true, .. }) if self.has_jobs || self.typing.is_clean() => {
                if self.nesting.is_nested() {
                    // The shell may have been swapped for something else, and must mark a new
                    // prompt.
                    self.typing.spoil();
                }
                self.show(shown, Source::Background);
            }
            // While the shell draws, its output cannot be told from a job's. Most prompts end in
            // the middle of a line, so whole lines go to the reader, who should miss nothing.
            _ if self.has_jobs => {
                self.show_held();
                let lines = memchr::memrchr(b'\n', &shown).map_or(0, |at| at + 1);
                let rest = shown.split_off(lines);
                self.show(shown, Source::Background);
                self.show(rest, Source::Shell);
            }
            _ => {
                self.show_held();
                self.show(shown, Source::Shell);
            }
        }
    }

    fn show(&mut self, bytes: Vec<u8>, source: Source) {
        if bytes.is_empty() {
            return;
        }
        if source == Source::Command {
            self.capture(&bytes);
        }
        self.transcript.append(bytes.len(), source);
        self.effects.push_back(Effect::Show(bytes, source));
    }

    /// Shows the output that waited for a start mark.
    pub(super) fn show_held(&mut self) {
        let held = std::mem::take(&mut self.held);
        if !self.has_jobs {
            return self.show(held, Source::Shell);
        }
        for line in held.split_inclusive(|&byte| byte == b'\n') {
            self.show(
                line.into(),
                if may_be_jobs(line) { Source::Background } else { Source::Shell },
            );
        }
    }

    /// Shows `command` in place of the line that the run key has entered.
    pub(super) fn show_as_typed(&mut self, command: &str) {
        let Some((erasure, below)) = self.terminal.erase_line(self.shell.run_line()) else {
            self.show_held();
            return self.inject(as_typed(command).as_bytes());
        };
        if self.has_jobs && self.held.split_inclusive(|&byte| byte == b'\n').any(may_be_jobs) {
            self.show_held();
            self.show(erasure.into_bytes(), Source::Shell);
        } else {
            let stand_in = self.terminal.stand_in(&std::mem::take(&mut self.held), self.held_from);
            self.show(stand_in, Source::Shell);
        }
        self.inject((as_typed(command) + &below).as_bytes());
    }

    /// Shows output of the daemon's own.
    pub(super) fn inject(&mut self, bytes: &[u8]) {
        let shown = self.terminal.feed(bytes, &mut Vec::new());
        self.show(shown, Source::Shell);
    }

    fn on_mark(&mut self, mark: Mark, depth: usize) {
        if mark != Mark::Start || !self.key_is_sent() {
            self.show_held();
        }
        if depth < self.nesting.depth()
            || matches!(mark, Mark::End(_)) && self.nesting.delivery.is_none()
        {
            self.leave_nests(depth, if let Mark::End(end) = &mark { end.status } else { 0 });
        }
        let is_backstage = self.nesting.delivery.is_some();
        match mark {
            Mark::Answer(answer) if depth == 0 => self.on_set_aside(answer == "kept"),
            Mark::Answer(answer) => self.on_answer(&answer),
            Mark::Prompt { directory } if is_backstage => self.on_backstage_prompt(directory),
            Mark::End(_) if is_backstage => {}
            Mark::Prompt { directory } => self.on_prompt(directory),
            Mark::Exiting { directory } => self.move_to(directory),
            Mark::Start => self.on_start(),
            Mark::Typed { text, certain } if self.running.is_none() => {
                let last_line = text.lines().last().unwrap_or_default();
                let known = certain || self.terminal.has_entered(last_line);
                let text = if known { text } else { "(kept out of the shell's history)".into() };
                if self.key_is_sent() {
                    // The typed command got there first, and would read the key.
                    self.retract();
                    self.effects.push_back(Effect::DiscardInput);
                }
                let id = self.take_id();
                self.begin_command(id, text, self.typist).keeps_input = true;
            }
            Mark::Typed { .. } => {}
            Mark::OutputEnd => {
                if let Some(command) = &mut self.running {
                    command.output_ended = true;
                    // fish 4 has just printed an end mark of its own.
                    command.forged_marks =
                        command.forged_marks.saturating_sub((self.shell == Shell::Fish).into());
                }
            }
            Mark::End(end) => {
                self.on_end(end);
                self.effects.extend((depth == 0).then_some(Effect::Release));
            }
        }
    }

    fn on_prompt(&mut self, directory: PathBuf) {
        if self.running.is_some() {
            // Ctrl-C stopped the end hook before it printed its mark.
            self.on_end(End { status: 130, has_jobs: self.has_jobs, directory, ..End::default() });
        } else {
            self.move_to(directory);
        }
        self.phase = Phase::Prompt { editor_open: false, drawn: false };
        self.typing.note_prompt();
        self.note_fresh_prompt();
        if self.ladder.take().is_some() && self.key_is_sent() {
            self.abandon_pending(INTERRUPTED_EARLY);
        }
    }

    fn on_end(&mut self, End { status, pipeline, has_jobs, directory }: End) {
        let recovered = if self.running.is_some() { self.end_ladder() } else { None };
        if self.running.is_none()
            && matches!(self.phase, Phase::Prompt { .. })
            && self.typing.has_persons_line()
        {
            self.readers.notify_agents(
                "The person entered a line that the shell did not record. read_screen shows it."
                    .into(),
            );
        }
        let killed = recovered == Some(Recovery::Kill);
        // A nested shell does not wait at its end mark, and may not even be on this terminal.
        let is_own = !self.nesting.is_nested();
        if is_own
            && (self.running.as_ref().is_some_and(|command| !command.keeps_input)
                || recovered.is_some())
        {
            // Unread keys and answers to queries would otherwise run as the next command.
            self.effects.push_back(Effect::DiscardInput);
            self.typing = Typing::default();
        }
        // fish has set the terminal up for its prompt by now, and mends the settings itself.
        if killed && is_own && self.shell != Shell::Fish {
            self.effects.push_back(Effect::RestoreSettings);
        }

        self.move_to(directory);
        if let Some(command) = &mut self.running {
            command.pipeline = pipeline;
            self.nesting.leaver = None;
        }
        self.finish_command(if killed && status == 0 { KILLED } else { status }, recovered);
        if killed {
            self.reset_modes();
        }
        self.leave_alternate_screen();
        if let Some(remedy) = self.terminal.remedy() {
            self.inject(remedy);
        }
        self.has_jobs = has_jobs;
        if self.phase != Phase::Starting {
            self.phase = Phase::Hooks;
        }
    }

    fn move_to(&mut self, directory: PathBuf) {
        // A command can unset or overwrite PWD.
        if directory.is_absolute() {
            self.directory = directory;
        }
    }

    pub(super) fn take_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }

    pub(super) fn begin_command(&mut self, id: u64, text: String, by: Role) -> &mut Command {
        let (brief, cols) = (brief(&text), self.terminal.size().cols.get());
        let (ends_in_launcher, inside) =
            (self.nesting.launchers.ends(&text), self.nesting.opener().map(String::from));
        self.nesting.starter = self.nesting.last_writer;
        self.transcript.begin(id, cols);
        self.effects.push_back(Effect::Began(Began {
            id,
            text,
            directory: self.directory.clone(),
            by,
            cols,
        }));
        self.phase = Phase::Busy;
        self.running.insert(Command {
            id,
            brief,
            by,
            started: self.now,
            directory: self.directory.clone(),
            keeps_input: false,
            output_ended: false,
            forged_marks: 0,
            recover_at: None,
            ends_in_launcher,
            opened_shell: false,
            pipeline: Vec::new(),
            inside,
        })
    }

    /// Ends the running command, if there is one.
    pub(super) fn finish_command(&mut self, status: i32, recovered: Option<Recovery>) {
        let Some(Command {
            id, brief, by, started, directory, forged_marks, pipeline, inside, ..
        }) = self.running.take()
        else {
            return;
        };
        let directory = (directory != self.directory).then(|| self.directory.clone());
        let output_end = self.transcript.finish(status);
        self.effects.push_back(Effect::Ended(Ended {
            id,
            status,
            output_end,
            directory: self.directory.clone(),
        }));
        (self.last_status, self.ended) = (status, self.now);
        if by == Role::Person && self.setup.program.is_none() {
            let moved = directory
                .as_ref()
                .map_or(String::new(), |path| format!(" The directory is now {}.", path.display()));
            self.readers.notify_agents(format!(
                "The person ran `{brief}` (status {status}, command_id {id}).{moved}"
            ));
        }
        if self.recent.len() == MOST_RECENT {
            self.recent.pop_front();
        }
        let duration_ms = Some((self.now - started).as_millis() as u64).filter(|ms| *ms >= 1000);
        // 141 is death by SIGPIPE, which is how `yes | head` is meant to end.
        let hid_failure = status == 0
            && pipeline.last() == Some(&0)
            && pipeline.iter().any(|stage| !matches!(stage, 0 | 141));
        let pipeline = hid_failure.then_some(pipeline);
        for client in self.readers.watchers(id) {
            if self.waiters.iter().all(|waiter| waiter.caller.client != client) {
                self.effects.push_back(Effect::Announce(
                    client,
                    end_notice(&format!("`{brief}`"), id, status),
                ));
            }
        }
        let details = Details { duration_ms, directory, forged_marks, recovered, pipeline, inside };
        if let Some(entry) = self.transcript.entry(id).cloned() {
            let outcome = Outcome { entry, details: details.clone() };
            self.writes.conclude(id, Done::Ended(Box::new(outcome)));
        }
        self.recent.push_back(Recent { id, brief, details });
    }
}
