//! Commands and keys on their way to the terminal: from the queue, the dispatcher and a person.

use cleat_proto::v2::Run;
use cleat_proto::{Role, Size, State, Timeout};
use cleat_shell_integration::{RUN_KEY, Request, Shell, offer, prepare_for_bash, prepare_for_zsh};

use super::{Probed, Session};
use crate::engine::dispatch::{Order, Step};
use crate::engine::input_line::{Entered, Keyboard, is_focus_report};
use crate::engine::keys::{KeyProgress, Keystrokes, has_signal_byte};
use crate::engine::shell_state::Phase;
use crate::engine::view::View;
use crate::engine::waits::Goal;
use crate::engine::write_log::Done;
use crate::engine::write_queue::{Holder, Next, Turn, Write};
use crate::engine::{CallId, Caller, Effect, Moment};

const MAY_HAVE_RUN: &str = "Ctrl-C or another signal key came just as the command was handed to \
                            the shell. It may have run, in whole or in part, so it was not tried \
                            again.";

impl Session {
    /// A person typed at an attached terminal.
    pub fn on_typed(&mut self, now: Moment, bytes: Vec<u8>) {
        self.now = now;
        self.waits.note_call(now);
        if is_focus_report(&bytes) {
            let is_wanted = self.shell.phase() == Phase::Busy;
            return self.effects.extend(is_wanted.then_some(Effect::Type(bytes)));
        }
        self.ensure_shell();
        self.nesting.note_write(None);
        if let Some(bytes) = self.line.hold(bytes, &self.view(None)) {
            self.type_keys(&bytes, Keyboard::Attached);
        }
        self.advance(now, None);
    }

    /// Notes whether a terminal is attached, and whether one holds the session with `--exclusive`.
    pub fn on_viewers_changed(&mut self, now: Moment, has_viewers: bool, is_taken_over: bool) {
        self.prompt_delay.has_viewers = has_viewers;
        self.exclusive.set(is_taken_over);
        self.advance(now, None);
    }

    /// Notes whether the commands that come next must go with the run key, after a prompt.
    pub fn set_needs_run_key(&mut self, needs_run_key: bool) {
        self.prompt_delay.needs_run_key = needs_run_key;
    }

    /// Changes the terminal's size.
    pub fn resize(&mut self, now: Moment, size: Size) {
        if size != self.screen.size() {
            self.screen.terminal_mut().resize(size);
            self.emit(Effect::Resize(size));
            self.probes.note_activity(now);
            self.shell.expect_redraw();
        }
    }

    /// [`Effect::CheckEditor`] found the line editor open.
    pub fn on_editor_open(&mut self, now: Moment) {
        self.shell.confirm_prompt(true, false);
        self.advance(now, None);
    }

    /// Types what is left of every call's keys, since a checkpoint holds no calls.
    pub fn finish_typing(&mut self) {
        let calls: Vec<_> = self.waits.callers().map(|caller| caller.call).collect();
        calls.into_iter().for_each(|call| self.type_remaining_keys(call));
    }

    /// Lets one queued call write or refuses it, and says whether it did.
    pub(super) fn take_turn(&mut self, probe: Probed) -> bool {
        if self.queue.is_empty() {
            return false;
        }
        let view = self.view(probe);
        let step = self.queue.next(&view, &self.screen, self.waits.blocked());
        if step.needs_probe {
            self.request_probe();
        }
        if step.needs_shell {
            self.ensure_shell();
        }
        if step.needs_free_line {
            self.set_line_aside(&view);
        }
        match step.next {
            Some(Next::Write(turn, state)) => self.write(turn, state, &view),
            Some(Next::TimedOut(call)) => self.refuse([call], self.holder().timeout_refusal()),
            None => return false,
        }
        true
    }

    fn write(&mut self, Turn { caller, timeout, write, .. }: Turn, state: State, view: &View) {
        if let Err(reason) = self.check_write(&caller, &write, state, view) {
            self.writes.record(self.now, &caller, Done::refused(&reason));
            return self.refuse([caller.call], reason);
        }
        self.nesting.note_write(Some(&caller));
        self.ensure_shell();
        let (done, goal) = match write {
            Write::Command(run) => self.accept_command(&caller, run, view),
            Write::Keys(keys) => self.start_keys(&caller, keys, state, view),
        };
        let command = done.command().filter(|_| matches!(done, Done::Accepted(_)));
        let end_notice = |id| self.commands.end_notice(id);
        self.readers.note_write(&caller, command, self.commands.transcript(), end_notice);
        self.writes.record(self.now, &caller, done);
        self.add_waiter(caller, timeout, goal);
    }

    /// Gives each part that can refuse a write its say.
    fn check_write(
        &mut self,
        caller: &Caller,
        write: &Write,
        state: State,
        view: &View,
    ) -> Result<(), String> {
        self.nesting.check_write(caller)?;
        let holder = Holder {
            command: self.commands.running().or(self.dispatch.pending()),
            opener: self.nesting.opener(),
            last_status: self.commands.last_status(),
            is_persons: caller.role == Role::Agent && self.persons_work(false).is_some(),
        };
        self.queue.check(write, state, view, &holder)?;
        let Write::Keys(keys) = write else { return Ok(()) };
        let unseen_end = self.readers.take_end(caller.client, |id| self.commands.end_notice(id));
        let failed_start = self.commands.take_failed_start();
        if let Some(news) = unseen_end.or(failed_start) {
            return Err(format!(
                "Nothing was sent. {news} The state is now {state}. Send the keys again if they \
                 still apply."
            ));
        }
        keys.check(state, view, &self.screen, &self.setup.attach_command)
    }

    pub(super) fn holder(&self) -> Holder<'_> {
        let (command, opener) = (self.current(), self.nesting.opener());
        Holder { command, opener, last_status: self.commands.last_status(), is_persons: false }
    }

    fn accept_command(&mut self, caller: &Caller, run: Run, view: &View) -> (Done, Goal) {
        let id = self.commands.take_id();
        let goal = Goal::own(id, &run, Some(self.screen.size()));
        let recover_after = run.recover_after().map(Timeout::duration);
        self.plan_pipes(caller, id, &run);
        self.secret_names = run.secrets;
        let text = String::from(run.command);
        self.nesting.note_text(&text);
        self.prompt_delay.note_command(self.now);
        self.dispatch.accept(Order { id, text, by: caller.role, recover_after }, view);
        (Done::Accepted(id), goal)
    }

    pub(super) fn dispatch_command(&mut self, probe: Probed) {
        if self.prompt_delay.deadline().is_some() && self.dispatch.send_without_key(self.now) {
            return self.hand_over();
        }
        let view = self.view(probe);
        let Some(step) = self.dispatch.step(&view, &self.screen) else { return };
        match step {
            Step::StartShell => self.ensure_shell(),
            Step::TestNestedShell => self.send_shell_test(&view),
            Step::SetLineAside => self.set_line_aside(&view),
            Step::ClearLine => {
                self.line.clear();
                self.press(self.nesting.clear_key().unwrap_or(self.shell.kind().clear_key()));
            }
            Step::CheckEditor => self.emit(Effect::CheckEditor),
            Step::HandOver => self.hand_over(),
            Step::TryAgain { must_clear_line, must_replace_shell } => {
                self.retract_pending();
                if must_clear_line {
                    self.line.mark_dirty();
                }
                if must_replace_shell {
                    self.replace_shell();
                }
            }
            Step::MarksLost => {
                // The shell may be waiting at an end mark that never came.
                self.emit(Effect::Release);
                self.abandon_pending(MAY_HAVE_RUN);
            }
            Step::NotAShell => self.refuse_unanswered(),
            Step::GiveUp => self.refuse_all(
                "The shell does not run cleat's commands, so nothing ran. Check its start-up \
                 files.",
            ),
        }
    }

    /// The refusal for a pending command that needs something which a nested shell cannot have.
    fn nested_shell_refusal(&self) -> Option<String> {
        let place = (self.nesting.depth() > 0).then(|| self.nesting.place_name())?;
        if self.pipes.are_wanted {
            Some(format!(
                "Nothing ran: `tty: false` needs pipes to cleatd, and the shell that `{place}` \
                 opened has only this terminal. Leave `tty` out, and redirect there if need be."
            ))
        } else if self.stdin.is_some() {
            Some(format!(
                "Nothing ran: stdin reaches only the session's own shell, and not the one that \
                 `{place}` opened."
            ))
        } else if !self.secret_names.is_empty() {
            Some(format!(
                "Nothing ran: `secrets` reach only the session's own shell, and not the one that \
                 `{place}` opened. At a password prompt, use send_keys with `secret`."
            ))
        } else {
            None
        }
    }

    fn hand_over(&mut self) {
        if let Some(refusal) = self.nested_shell_refusal() {
            return self.abandon_pending(&refusal);
        }
        let Some((text, status)) = self.dispatch.script(self.commands.last_status()) else {
            return;
        };
        if let Some(first_line) = self.nesting.start_command(text, status, self.screen.size()) {
            self.emit(Effect::Baseline);
            return self.press(&first_line);
        }
        let mut file = offer(status, text);
        if self.pipes.are_wanted {
            Request::Pipes.add_to(&mut file);
        }
        let skips_prompt = self.prompt_delay.end_with_command();
        match self.shell.kind() {
            Shell::Bash => file.extend(prepare_for_bash(text)),
            Shell::Zsh if skips_prompt => file.extend(prepare_for_zsh(text)),
            _ => {}
        }
        self.emit(Effect::Offer(file));
        if skips_prompt {
            self.probes.note_input(self.now);
            return self.emit(Effect::ReleaseForCommand);
        }
        self.emit(Effect::Baseline);
        self.screen.note_run_key();
        self.press(RUN_KEY);
    }

    /// Lets the shell go on to its prompt, if it has been kept from that.
    pub(super) fn end_prompt_delay(&mut self) {
        if self.prompt_delay.end() {
            self.probes.note_activity(self.now);
            self.emit(Effect::Release);
        }
    }

    /// The same, once no command has come in time or anything else needs the shell.
    pub(super) fn end_prompt_delay_if_due(&mut self) {
        let is_needed = self.prompt_delay.has_viewers || !self.queue.is_empty();
        if self.prompt_delay.deadline().is_some_and(|until| is_needed || until <= self.now) {
            self.end_prompt_delay();
        }
    }

    /// Takes the pending command back from the shell, to try again later.
    pub(super) fn retract_pending(&mut self) {
        if self.dispatch.retract() {
            self.emit(Effect::Withdraw);
        }
        self.show_held();
    }

    /// Makes sure that the pending command never runs, and refuses its call and any retry of that.
    pub(super) fn abandon_pending(&mut self, reason: &str) {
        let reason = if self.dispatch.may_have_run() { MAY_HAVE_RUN } else { reason };
        self.retract_pending();
        if let Some(id) = self.dispatch.cancel() {
            self.writes.conclude(id, Done::refused(reason));
            let calls = self.waits.remove_all(Some(id));
            self.refuse(calls, reason);
        }
    }

    fn start_keys(
        &mut self,
        caller: &Caller,
        keys: Keystrokes,
        state: State,
        view: &View,
    ) -> (Done, Goal) {
        let (progress, bytes) = KeyProgress::start(keys, state, view, &self.screen);
        if !bytes.is_empty() {
            self.type_keys(&bytes, Keyboard::Call(caller.role));
        }
        (Done::sent(Some(progress.first_command())), Goal::Keys(progress.into()))
    }

    /// Types each call's next key if the program is ready for it, and says whether any was typed.
    pub(super) fn type_next_keys(&mut self, probe: Probed) -> bool {
        let keys = self.waits.next_keys(&self.view(probe), &self.screen);
        keys.iter().for_each(|(role, bytes)| self.type_keys(bytes, Keyboard::Call(*role)));
        !keys.is_empty()
    }

    /// Types what is left of the keys of `call`, without waiting for the program.
    pub(super) fn type_remaining_keys(&mut self, call: CallId) {
        for (role, bytes) in self.waits.remaining_keys(call, &self.view(None), &self.screen) {
            self.type_keys(&bytes, Keyboard::Call(role));
        }
    }

    fn set_line_aside(&mut self, view: &View) {
        if let Some(key) = self.line.set_aside(view) {
            self.press(key);
        }
    }

    pub(super) fn give_line_back(&mut self) {
        if self.queue.is_empty()
            && let Some(keys) = self.line.give_back(&self.view(None))
        {
            self.type_keys(&keys, Keyboard::Attached);
        }
    }

    /// Types somebody's keys, and follows what they do to the line.
    fn type_keys(&mut self, bytes: &[u8], keyboard: Keyboard) {
        let entered = self.line.note_keys(bytes, keyboard);
        if matches!(keyboard, Keyboard::Call(_)) {
            self.commands.note_keys(bytes);
        }
        if self.line.typist() != Role::Person {
            self.commands.set_keeps_input(false);
        }
        self.nesting.note_keys();
        self.questions.note_keys(bytes);
        self.press(bytes);
        match entered {
            Some(Entered::Line(line)) => self.note_entered_line(line),
            Some(Entered::EndOfInput) => self.nesting.note_text("exit"),
            None => {}
        }
    }

    /// Types anything, cleat's own keys included.
    pub(super) fn press(&mut self, bytes: &[u8]) {
        if has_signal_byte(bytes) && self.nesting.depth() == 0 {
            self.dispatch.note_signal_key(self.now);
        }
        self.probes.note_input(self.now);
        self.shell.expect_redraw();
        self.emit(Effect::Type(bytes.into()));
    }
}
