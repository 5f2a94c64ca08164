//! Entering and leaving nested shells.

use std::path::{Path, PathBuf};

use cleat_shell_integration::{Shell, UNREACHABLE};

use super::{Session, UNKNOWN_STATUS};
use crate::engine::commands::Ending;
use crate::engine::ladder::KILLED;
use crate::engine::launchers::Exit;
use crate::engine::nesting::{self, Departure, NextStep};
use crate::engine::settings::KeptSettings;
use crate::engine::view::View;
use crate::engine::{Caller, Effect, Moment, ProbeResult};

const MAY_HAVE_RUN: &str = "The command was typed into the nested shell, which did not confirm \
                            its start. It may have run, or may still. read_screen shows the \
                            terminal.";

impl Session {
    /// Completes a probe with what the session knows of the program that it has found in front.
    pub(super) fn interpret_front(&self, mut probe: ProbeResult) -> ProbeResult {
        if !self.setup.launchers.are_on() {
            probe.front.iter_mut().for_each(nesting::Front::bar_entry);
        }
        if self.is_starting() {
            nesting::give_obstacle_time(&mut probe);
        }
        if self.commands.running().is_some() {
            self.nesting.give_end_mark_time(&mut probe);
        }
        nesting::infer_behind_relay(probe, &self.view(None), &self.screen)
    }

    /// Notes what a probe shows of a shell that the running command has opened.
    pub(super) fn observe_nested_prompt(&mut self, view: &View) {
        if self.nesting.has_prompt_changed_owner(view) {
            self.leave_nested_shells(view.nesting.depth, KILLED);
        }
        if let Some(notice) = self.nesting.observe(view, &self.screen) {
            self.notify(notice);
        }
    }

    /// Notes a line that has just been typed. A nested shell does not mark a typed command's
    /// start, and one that opens yet another shell must be known.
    pub(super) fn note_entered_line(&mut self, line: String) {
        self.nesting.note_text(&line);
        let view = self.view(None);
        let is_command = view.is_nested() && view.is_at_prompt() && view.pending.is_none();
        if is_command && self.setup.launchers.ends(&line) {
            let id = self.commands.take_id();
            self.begin_command(id, line, self.line.typist());
        }
    }

    /// [`Effect::MakeSecret`] has been carried out.
    pub fn on_secret(&mut self, now: Moment, secret: String) {
        self.now = now;
        self.nesting.set_spare_secret(secret);
        self.request_probe();
    }

    /// Types a line that only a shell answers, at what seems to be a shell's prompt.
    pub(super) fn send_shell_test(&mut self, view: &View) {
        let Some(secret) = self.nesting.take_spare_secret() else {
            return self.emit(Effect::MakeSecret);
        };
        self.decoder.add_shell(view.nesting.depth + 1, &secret);
        let line =
            self.nesting.start_test(secret, view, self.shell.directory(), self.screen.size());
        line.into_iter().for_each(|line| self.enter_line(&line));
    }

    /// Types one of the lines that bring the test, the hooks or a command.
    fn enter_line(&mut self, line: &[u8]) {
        // zsh's prompt can start in vi's command mode, which takes only a paste as text.
        let is_pasted = self.nesting.adoptee().is_some_and(|(kind, _)| kind == Shell::Zsh);
        match line {
            [kill_line, text @ .., enter] if is_pasted => {
                let paste = self.screen.encode_paste(String::from_utf8_lossy(text).into());
                self.press(&[&[*kill_line], &paste[..], &[*enter]].concat());
            }
            _ => self.press(line),
        }
    }

    /// The innermost shell has answered the test, or taken a line.
    pub(super) fn on_nested_answer(&mut self, answer: &str) {
        match self.nesting.on_answer(answer, self.screen.size()) {
            NextStep::Type(line) => self.enter_line(&line),
            NextStep::PrepareHooks(kind) => self.emit(Effect::PrepareHooks(kind)),
            NextStep::Wait => {}
            NextStep::GiveUp => self.give_up_delivery(),
        }
    }

    /// [`Effect::PrepareHooks`] has put them in folder `hooks`, and has sent `secret` through the
    /// files whose names start with `channel`.
    pub fn on_hooks_prepared(&mut self, now: Moment, secret: &str, hooks: &Path, channel: &Path) {
        self.now = now;
        let Some((kind, entry_secret)) = self.nesting.adoptee() else { return };
        // A shell starts in its session's directory, even if a start-up file changes it.
        let directory = self.is_starting().then(|| self.shell.directory());
        let lines = kind.adoption(hooks, channel, directory, entry_secret);
        self.decoder.add_shell(0, secret);
        self.decoder.add_shell(1, entry_secret);
        self.shell.on_launched(Some(kind));
        self.settings = KeptSettings::default();
        let line = self.nesting.start_adoption(lines, self.screen.size());
        line.into_iter().for_each(|line| self.enter_line(&line));
    }

    /// [`Effect::PrepareHooks`] failed, so the shell gets the hooks of a nested one.
    pub fn on_hooks_unreachable(&mut self) {
        self.on_nested_answer(UNREACHABLE);
    }

    /// The innermost shell has marked a prompt while lines were being typed.
    pub(super) fn on_hidden_prompt(&mut self, directory: PathBuf) {
        if !self.nesting.finish_entry() {
            return;
        }
        // The command that opened it has done its work. The status that it ends with goes to the
        // command that leaves the shell.
        if let Some((opener, _)) = self.commands.running() {
            self.readers.stop_watching(opener);
        }
        self.finish_command(Ending::new(0, None));
        self.dispatch.on_nested_shell();
        self.shell.on_nested_shell(directory);
        self.line.clear();
        self.line.note_prompt();
        // The prompt that follows is on the screen already.
        self.draw(|screen| screen.inject("\r\x1b[K"));
    }

    pub(super) fn check_delivery(&mut self) {
        if !self.nesting.is_delivery_overdue(&self.view(None)) {
            return;
        }
        // Commands that the start-up files meant for another machine must not run on this one.
        if self.is_starting()
            && self.nesting.is_local()
            && let Some(notice) = self.nesting.fallback.step_after_failed_entry()
        {
            return self.start_again(notice);
        }
        self.give_up_delivery();
    }

    /// Stops typing at something that does not answer as a shell would, and shows what it printed.
    fn give_up_delivery(&mut self) {
        self.abandon_typed_command(self.nesting.is_command_typed());
        if let Some(output) = self.nesting.give_up_delivery() {
            self.draw(|screen| screen.inject(output));
        }
        self.refuse_unanswered();
    }

    /// Gives up on the pending command if it `is_typed` into a nested shell. It must be neither
    /// repeated nor said not to have run.
    pub(super) fn abandon_typed_command(&mut self, is_typed: bool) {
        if is_typed {
            self.abandon_pending(MAY_HAVE_RUN);
        }
    }

    pub(super) fn refuse_unanswered(&mut self) {
        self.line.note_stray_line();
        self.abandon_pending(&format!(
            "Nothing ran: what has the terminal inside `{}` did not answer as its shell would, and \
             may have read a test line as its input. read_screen shows it. Use send_keys, or \
             interrupt with force to end it.",
            self.nesting.place_name()
        ));
    }

    /// An outer shell has marked a prompt and no end before it. If its start-up files had opened
    /// the inner one, it has now read the rest of them.
    pub(super) fn on_start_up_resumed(&mut self) {
        if !self.nesting.has_start_up_shell() {
            return;
        }
        // The start-up files had the inner shell's status, so only the command's text can tell it.
        let exit = self.commands.running().and_then(|(_, text)| Exit::of(text));
        let status = exit.map_or(UNKNOWN_STATUS, |exit| exit.status(self.commands.last_status()));
        self.finish_command(Ending::new(status, None));
        self.notify(format!(
            "The shell that the start-up files opened has ended, and its variables with it. \
             Commands now run in the {} that read those files.",
            self.shell.kind()
        ));
    }

    /// Whether commands run in a shell that has only the small hooks.
    pub fn is_in_nested_shell(&self) -> bool {
        self.view(None).is_inside()
    }

    /// Refuses to let `caller` copy the session, if its commands would not run in the shell whose
    /// directory and variables are known.
    pub fn check_copy(&self, caller: &Caller) -> Result<(), String> {
        self.nesting.check_loss(caller)?;
        if self.is_in_nested_shell() {
            Err(format!(
                "Nothing ran: the session is inside the shell that `{}` opened, and a new shell \
                 cannot start there. Run the command in the session itself, or name another.",
                self.nesting.place_name()
            ))
        } else if self.is_starting() && self.setup.program.is_none() {
            Err("Nothing ran: the session's shell is still starting, so its variables are not \
                 known. read_screen shows why."
                .into())
        } else {
            Ok(())
        }
    }

    /// The shell at `depth` has ended a command with `status`, so any shells inside it have ended.
    pub(super) fn leave_nested_shells(&mut self, depth: usize, status: i32) {
        let is_command_typed = self.nesting.is_command_typed();
        let forcer = self.ladder.is_forced().then(|| self.waits.interrupter()).flatten();
        let Some(Departure { directory, notice, refusal }) =
            self.nesting.leave(depth, status, forcer)
        else {
            return;
        };
        directory.into_iter().for_each(|directory| self.shell.move_to(directory));
        // Input that was meant for the inner shell must not reach this one.
        self.emit(Effect::DiscardInput);
        self.line.on_nested_shells_gone(depth);
        self.abandon_typed_command(is_command_typed);
        if let Some(refusal) = refusal {
            self.abandon_pending(&refusal);
            self.refuse_turns(refusal);
        }
        notice.into_iter().for_each(|notice| self.notify(notice));
    }
}
