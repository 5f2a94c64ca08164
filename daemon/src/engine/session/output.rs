//! The terminal's output, and the shells' marks in it, which start and end commands.

use std::path::PathBuf;

use cleat_proto::{Recovery, Role};
use cleat_shell_integration::{End, Mark, Shell};

use super::Session;
use super::lifecycle::INTERRUPTED_EARLY;
use crate::engine::commands::{Ending, Finished};
use crate::engine::decoder::Decoded;
use crate::engine::dispatch::Order;
use crate::engine::ladder::KILLED;
use crate::engine::screen::{Screen, Shown};
use crate::engine::settings::KeptSettings;
use crate::engine::shell_state::Phase;
use crate::engine::write_log::Done;
use crate::engine::{Began, Effect, Ended, Moment, Source, Stage};

/// The status of a command that Ctrl-C stopped.
const INTERRUPTED: i32 = 130;
/// No echo of keys is this long.
const LONG_CHUNK: usize = 1 << 10;

impl Session {
    /// The terminal has output.
    pub fn on_output(&mut self, now: Moment, chunk: &[u8]) {
        self.now = now;
        self.probes.note_output(now);
        self.nesting.note_output(chunk);
        let mut decoder = std::mem::take(&mut self.decoder);
        decoder.feed(chunk, |decoded| match decoded {
            Decoded::Text(text) => {
                let masked = self.masking.push(now, None, text);
                self.on_text(&masked);
            }
            Decoded::Mark(mark, depth) if depth <= self.nesting.depth() => {
                self.on_mark(mark, depth)
            }
            // An earlier mark in this chunk has shown that its shell is gone.
            Decoded::Mark(..) => {}
            Decoded::Forgery => self.commands.note_forgery(),
        });
        decoder.keep_shells(self.nesting.depth() + 1);
        self.decoder = decoder;
        // Typing at a prompt must show at once. After a job's long chunk, more is on its way.
        if self.commands.printing().is_none() && chunk.len() < LONG_CHUNK {
            self.release_terminal_text();
        }
        self.advance(now, None);
        self.probe_after_keys();
    }

    pub(super) fn on_text(&mut self, text: &[u8]) {
        let mut answers = Vec::new();
        let is_hidden = self.nesting.hide_output(text, &mut answers);
        let output =
            if is_hidden { Vec::new() } else { self.screen.feed(self.now, text, &mut answers) };
        if !answers.is_empty() {
            self.emit(Effect::Type(answers));
        }
        if output.is_empty() {
            return;
        }
        if let Some(id) = self.commands.printing() {
            return self.show_command_output(id, output);
        }
        let view = self.view(None);
        let shown = self.screen.attribute(output, &view);
        let is_drawn = matches!(view.phase, Phase::Prompt { drawn: true, .. });
        if view.is_nested() && is_drawn && matches!(shown[..], [(_, Source::Background)]) {
            // The shell may have been swapped for something else, and must mark a new prompt.
            self.line.mark_dirty();
        }
        self.show(shown);
    }

    pub(super) fn show_command_output(&mut self, id: u64, output: Vec<u8>) {
        self.waits.capture(id, &output);
        self.show([(output, Source::Command)]);
    }

    pub(super) fn show(&mut self, shown: impl IntoIterator<Item = (Vec<u8>, Source)>) {
        for (bytes, source) in shown.into_iter().filter(|(bytes, _)| !bytes.is_empty()) {
            self.commands.note_output(&bytes, source);
            if source != Source::Shell {
                self.watch_for_error(&bytes);
            }
            self.emit(Effect::Show(bytes, source));
        }
    }

    fn watch_for_error(&mut self, output: &[u8]) {
        let is_attended = self.waits.attendants().any(|caller| caller.role == Role::Agent);
        if !is_attended
            && !self.screen.in_alternate_screen()
            && let Some(line) = self.alarm.watch(output)
        {
            self.emit(Effect::Alarm(Some(line)));
        }
    }

    /// The session has been read or its command has ended, so an error in it is no longer news.
    pub(super) fn reset_alarm(&mut self) {
        if self.alarm.reset() {
            self.emit(Effect::Alarm(None));
        }
    }

    /// Shows what the screen makes of a `change` to it.
    pub(super) fn draw(&mut self, change: impl FnOnce(&mut Screen) -> Shown) {
        let shown = change(&mut self.screen);
        self.show(shown);
    }

    /// Shows the output that waited for a start mark.
    pub(super) fn show_held(&mut self) {
        let has_jobs = self.shell.has_jobs();
        self.draw(|screen| screen.release_held(has_jobs));
    }

    fn on_mark(&mut self, mark: Mark, depth: usize) {
        self.release_terminal_text();
        if let Some(notice) = mark.notice() {
            return self.notify(notice);
        }
        if depth == 0 && matches!(&mark, Mark::Answer(answer) if answer == "settings") {
            self.check_settings();
            return self.emit(Effect::Release);
        }
        self.pipes.is_drain_awaited = matches!(&mark, Mark::Answer(answer) if answer == "drain");
        if self.pipes.is_drain_awaited {
            self.emit(Effect::DrainPipes);
            return self.emit(Effect::Release);
        }
        self.release_held_end();
        let depth = self.nesting.depth_of_mark(depth);
        if mark != Mark::Start || !self.dispatch.is_sent() {
            self.show_held();
        }
        // A nested shell also marks the end of each of cleat's own lines.
        let is_delivering = |session: &Self| session.nesting.view().is_delivering;
        let status = if let Mark::End(end) = &mark { Some(end.status) } else { None };
        if depth < self.nesting.depth() && matches!(mark, Mark::Prompt { .. }) {
            self.on_start_up_resumed();
        }
        if depth < self.nesting.depth() || status.is_some() && !is_delivering(self) {
            self.leave_nested_shells(depth, status.unwrap_or(0));
        }
        match mark {
            Mark::Answer(answer) if depth > 0 => self.on_nested_answer(&answer),
            Mark::Answer(answer) if answer == "declined" => self.on_declined(),
            Mark::Answer(answer) if answer == "ready" => match self.ladder.is_active() {
                true => self.emit(Effect::Release),
                false => self.prompt_delay.begin(self.now),
            },
            Mark::Answer(answer) => {
                if let Some(key) = self.line.on_answer(answer == "kept", &self.view(None)) {
                    self.press(key);
                }
            }
            Mark::Prompt { directory } if is_delivering(self) => self.on_hidden_prompt(directory),
            Mark::Prompt { directory } => self.on_prompt_mark(directory),
            Mark::Start => self.on_start_mark(),
            Mark::Typed { text, certain } => self.on_typed_mark(text, certain),
            Mark::OutputEnd if self.commands.printing().is_some() => {
                self.reveal_abandoned_screen();
                let spared = self.spared_modes();
                self.commands.end_output(self.shell.kind() == Shell::Fish);
                self.draw(|screen| screen.restore_modes(spared));
            }
            Mark::OutputEnd => {}
            Mark::End(_) if is_delivering(self) => {}
            // A nested shell does not wait at its end mark, and may be on another terminal.
            Mark::End(end) if depth > 0 => self.on_end_mark(end),
            Mark::End(end) if self.pipes.are_in_use && self.commands.running().is_some() => {
                self.pipes.held_end = Some(end);
                self.emit(Effect::DrainPipes);
            }
            Mark::End(end) => self.on_own_end_mark(end),
            Mark::Exiting { directory } => self.shell.move_to(directory),
        }
    }

    fn on_prompt_mark(&mut self, directory: PathBuf) {
        if self.is_starting() {
            self.settings = KeptSettings::default();
            self.screen.note_modes();
        }
        self.settings.set_spare_release(false);
        self.settings.set_shell_waiting(false);
        if self.commands.running().is_some() {
            // Ctrl-C stopped the end hook before it printed its mark.
            let has_jobs = self.shell.has_jobs();
            self.on_end_mark(End { status: INTERRUPTED, has_jobs, directory, ..End::default() });
        } else {
            self.shell.move_to(directory);
        }
        self.shell.on_prompt_mark();
        self.line.note_prompt();
        self.dispatch.on_prompt_mark();
        self.on_declined();
        if self.ladder.stop() {
            self.abandon_pending(INTERRUPTED_EARLY);
        }
    }

    /// If the shell was asked to take the pending command without a prompt, it will not.
    pub fn on_declined(&mut self) {
        if self.prompt_delay.take_request() {
            self.dispatch.on_declined();
            self.emit(Effect::Withdraw);
        }
    }

    fn on_start_mark(&mut self) {
        self.emit(Effect::Withdraw);
        let has_no_prompt = self.prompt_delay.take_request();
        let Some(Order { id, text, by, recover_after }) = self.dispatch.on_start_mark() else {
            return;
        };
        let (run_line, has_jobs) = (self.shell.kind().run_line(), self.shell.has_jobs());
        let text = self.masks().mask(text);
        if self.nesting.finish_delivery() {
            self.draw(|screen| screen.show_delivered(&text));
        } else if has_no_prompt {
            self.draw(|screen| screen.show_with_last_prompt(&text));
        } else {
            self.draw(|screen| screen.show_as_typed(&text, run_line, has_jobs));
        }
        self.line.note_dispatch();
        self.note_terminal_state(false);
        self.begin_command(id, text, by);
        self.pipes.are_in_use = std::mem::take(&mut self.pipes.are_wanted);
        self.ladder.set_timeout(recover_after.map(|after| self.now + after));
    }

    /// A typed command starts. Unless the shell is `certain`, `text` may be an older command's.
    fn on_typed_mark(&mut self, text: String, certain: bool) {
        if self.commands.running().is_some() {
            return;
        }
        let is_known = certain || self.screen.has_entered(text.lines().last().unwrap_or_default());
        let text = if is_known { text } else { "(kept out of the shell's history)".into() };
        if self.dispatch.is_sent() {
            // The typed command got there first, and would read the run key.
            self.retract_pending();
            self.emit(Effect::DiscardInput);
        }
        let id = self.commands.take_id();
        self.note_terminal_state(self.line.typist() == Role::Person);
        self.begin_command(id, text, self.line.typist());
        self.commands.set_keeps_input(true);
    }

    /// The session's own shell has marked an end, and waits to be released.
    pub(super) fn on_own_end_mark(&mut self, end: End) {
        let can_check_settings = !self.is_past_fish_output();
        let is_routine = self.commands.running().is_some()
            && !end.has_jobs
            && !self.ladder.is_active()
            && can_check_settings;
        let needs_line = self.shell.kind() == Shell::Bash && self.commands.running().is_some();
        self.on_end_mark(end);
        // bash would put its prompt after output that lacks a newline, and the run key would erase
        // both. zsh and fish start a new line themselves.
        if needs_line {
            self.draw(Screen::start_line);
        }
        if can_check_settings {
            self.check_settings();
        }
        self.settings.set_spare_release(false);
        if !self.prompt_delay.on_end(self.now, is_routine && !self.line.view().is_dirty) {
            self.emit(Effect::Release);
        }
    }

    fn on_end_mark(&mut self, End { status, pipeline, has_jobs, directory }: End) {
        let view = self.view(None);
        let recovered = view.running.and_then(|_| self.finish_recovery());
        let was_killed = recovered == Some(Recovery::Kill);
        if view.running.is_some() {
            self.nesting.on_end_mark();
        } else if view.is_at_prompt() && self.line.has_persons_line() {
            self.settings.on_command_start(true);
            self.readers.notify_agents(
                "The person entered a line that the shell did not record. read_screen shows it."
                    .into(),
            );
        }
        let drops_input = !self.commands.keeps_input() || recovered.is_some();
        if view.running.is_some() && !view.is_nested() && drops_input {
            // Unread keys and answers to queries would otherwise run as the next command.
            self.emit(Effect::DiscardInput);
            self.line.clear();
        }
        self.shell.move_to(directory);
        let status = if was_killed && status == 0 { KILLED } else { status };
        // After a kill the rest of the command has not run, so the screen holds only a drawing.
        if !was_killed {
            self.reveal_abandoned_screen();
        }
        let spared = self.spared_modes();
        self.finish_command(Ending { status, pipeline, recovered });
        self.draw(|screen| screen.restore_modes(spared));
        self.shell.on_end_mark(has_jobs);
    }

    pub(super) fn begin_command(&mut self, id: u64, text: String, by: Role) {
        let (directory, size) = (self.shell.directory().into(), self.screen.size());
        let (cols, rows) = (size.cols.get(), size.rows.get());
        let began = Began { id, text: self.masks().mask(text), directory, by, cols, rows };
        self.commands.begin(self.now, &began, self.nesting.opener());
        self.nesting.on_command_start(&began.text, &self.setup.launchers);
        self.shell.on_command_start();
        self.pipes.are_in_use = false;
        self.ladder.on_command_start(self.now);
        let directory = self.masks().mask_path(&began.directory);
        self.emit(Effect::Began(Began { directory, ..began }));
    }

    /// Ends the running command, if there is one.
    pub(super) fn finish_command(&mut self, ending: Ending) {
        self.flush_pipes();
        self.release_held_text();
        let (status, directory) = (ending.status, self.shell.directory());
        let Some(Finished { outcome, persons_notice, brief, by, took }) =
            self.commands.finish(self.now, ending, directory)
        else {
            return;
        };
        let (id, output_end) = (outcome.entry.id, outcome.entry.range.end);
        let directory = self.masks().mask_path(directory);
        self.emit(Effect::Ended(Ended { id, status, output_end, directory }));
        self.publish(id, brief, by, Stage::Ended(status, took));
        self.writes.conclude(id, Done::Ended(outcome.into()));
        self.nesting.on_command_end();
        self.reset_alarm();
        self.ladder.set_timeout(None);
        if let Some(notice) = persons_notice.filter(|_| self.setup.program.is_none()) {
            self.readers.notify_agents(notice);
        }
        let is_away = |client: &_| self.waits.attendants().all(|caller| caller.client != *client);
        for client in self.readers.watchers(id).filter(is_away) {
            self.effects
                .extend(self.commands.end_notice(id).map(|news| Effect::Announce(client, news)));
        }
    }
}
