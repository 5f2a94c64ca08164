//! The start, recovery and end of a session's shell, or of the program that takes its place.

use std::path::PathBuf;

use cleat_proto::Recovery;
use cleat_proto::v2::{Refusal, Run};
use cleat_shell_integration::{RUN_KEY, Shell, offer};

use super::{Probed, Session};
use crate::engine::commands::Ending;
use crate::engine::ladder::{KILLED, Step};
use crate::engine::nesting::Nesting;
use crate::engine::screen::Screen;
use crate::engine::shell_state::Phase;
use crate::engine::waits::Goal;
use crate::engine::write_log::{Done, MAY_BE_DONE};
use crate::engine::{Caller, Effect, Moment, Signal};

pub(super) const INTERRUPTED_EARLY: &str =
    "The command was interrupted before it started, so it never ran.";

/// The status of a command that was hung up on.
const HUNG_UP: i32 = 129;

impl Session {
    /// Has the first shell start in `directory`, where the last session of this name was left. That
    /// may have been `inside` a nested shell.
    pub fn resume_in(&mut self, directory: PathBuf, inside: Option<String>) {
        inside.iter().for_each(|opener| self.nesting.note_earlier_loss(opener));
        self.notify(format!(
            "The session was resumed in {}, with a new shell: its variables and jobs are gone. \
             Its history is still readable.",
            directory.display()
        ));
        self.shell.move_to(directory);
        self.queue.set_resumed(true);
    }

    /// Starts a shell if there is none.
    pub fn ensure_shell(&mut self) {
        if self.shell.start() {
            self.probes.note_activity(self.now);
            self.emit(Effect::Launch(self.shell.directory().into(), self.screen.size()));
        }
    }

    /// Starts a fork's program, unless an earlier attempt has. Returns what to wait for.
    pub(super) fn run_program(&mut self, caller: &Caller, run: &Run) -> Result<Goal, &'static str> {
        let (id, size) = match self.commands.transcript().find(None) {
            Ok(entry) => (entry.id, None),
            // A crash came between the launch and the record of it.
            Err(_) if self.shell.phase() == Phase::Exited => return Err(MAY_BE_DONE),
            Err(_) => {
                self.ensure_shell();
                self.plan_pipes(caller, self.commands.next_id(), run);
                self.ladder
                    .set_timeout(run.recover_after().map(|after| self.now + after.duration()));
                (self.commands.next_id(), Some(self.screen.size()))
            }
        };
        self.readers.note_write(caller, Some(id), self.commands.transcript(), |_| None);
        Ok(Goal::own(id, run, size))
    }

    /// [`Effect::Launch`] started a `shell` whose marks carry `secret`, or else the program.
    pub fn on_launched(&mut self, shell: Option<Shell>, secret: &str) {
        self.shell.on_launched(shell);
        self.decoder.add_shell(0, secret);
        if let Some(text) = self.setup.program.clone() {
            let id = self.commands.take_id();
            self.begin_command(id, text, self.setup.creator);
            self.pipes.are_in_use = self.pipes.are_wanted;
        }
    }

    /// [`Effect::Launch`] failed.
    pub fn on_launch_failed(&mut self, reason: &str) {
        self.shell.on_shell_gone();
        self.refuse_all(reason);
    }

    /// The shell or program has ended, and all its output has been passed on.
    pub fn on_exit(&mut self, now: Moment, status: i32) {
        self.now = now;
        self.release_held_end();
        if self.setup.program.is_some() {
            let recovered = self.finish_recovery();
            self.end_program(Ending::new(status, recovered));
        } else if self.is_starting() && !self.ladder.is_active() {
            self.on_failed_start(status);
        } else {
            let losses = self.losses();
            self.leave_nested_shells(0, status);
            self.notify(format!(
                "The shell exited with status {status}. The next command gets a new one in {}. \
                 {losses}",
                self.shell.directory().display()
            ));
            let recovered = self.ladder.stop().then_some(Recovery::Respawn);
            self.forget_shell(Ending::new(status, recovered));
            if recovered.is_some() {
                self.abandon_pending(INTERRUPTED_EARLY);
            }
        }
        self.advance(now, None);
    }

    /// Ends every call, because the session is closing.
    pub fn on_close(&mut self, now: Moment) {
        self.now = now;
        self.refuse_all(Refusal::NoSession("The session was closed.".into()));
        self.commands.note_hang_up();
        self.finish_command(Ending::new(HUNG_UP, None));
    }

    /// Ends every call, and goes back to how the session began. Its history stays. Returns false
    /// for a retry, which changes nothing.
    pub fn on_restart(&mut self, now: Moment, caller: &Caller) -> bool {
        if self.writes.find(caller).is_some() {
            return false;
        }
        self.now = now;
        self.writes.record(now, caller, Done::sent(None));
        self.refuse_all("The session was restarted.");
        if let Some((id, _)) = self.commands.running() {
            self.readers.stop_watching(id);
        }
        self.commands.note_hang_up();
        self.forget_shell(Ending::new(HUNG_UP, None));
        self.nesting = Nesting::default();
        self.shell.move_to(self.setup.directory.clone());
        self.commands.set_last_status(0);
        self.draw(Screen::clear);
        self.readers.skip_to(self.commands.transcript().end());
        self.readers
            .notify_others(caller.client, "The session was restarted, as it was first launched.");
        true
    }

    /// Starts a recovery if there is anything to stop, and returns the command that it is for.
    pub(super) fn interrupt(&mut self, caller: &Caller, force: bool) -> Option<u64> {
        let command = self.stop_command(force);
        self.writes.record(self.now, caller, Done::sent(command));
        self.nesting.acknowledge_loss(caller);
        command
    }

    /// The same without a call.
    pub(super) fn stop_command(&mut self, force: bool) -> Option<u64> {
        let before = self.view(None);
        // Once its key is sent a command may have started, and then only a mark can tell.
        if before.pending.is_some_and(|pending| !pending.is_sent) {
            self.abandon_pending(INTERRUPTED_EARLY);
        }
        let view = self.view(None);
        self.ladder.interrupt(force, &view, before.pending.is_some());
        view.current()
    }

    /// Takes the ladder's next step if one is due, and says whether that outdates the probe.
    pub(super) fn climb_ladder(&mut self, probe: Probed) -> bool {
        let Some(step) = self.ladder.step(&self.view(probe), &self.screen) else { return false };
        match step {
            Step::Probe => self.request_probe(),
            Step::PressCtrlC => {
                self.nesting.abort_delivery();
                // A full input queue would keep Ctrl-C out.
                self.emit(Effect::DiscardInput);
                self.press(b"\x03");
            }
            Step::RunEmptyCommand => {
                self.emit(Effect::Offer(offer(130, "")));
                self.press(RUN_KEY);
            }
            Step::Signal(signal, spared) => self.emit(Effect::Signal(signal, spared)),
            Step::PressQuit => self.press(b"\x1c"),
            Step::KillProgram => {
                self.emit(Effect::Abandon);
                self.end_program(Ending::new(KILLED, Some(Recovery::Kill)));
            }
            Step::ReplaceShell => self.replace_shell(),
            Step::LeaveRunning => self.notify(format!(
                "The command goes on. interrupt with force stops it by ending `{}`.",
                self.nesting.place_name()
            )),
            Step::LeaveStarting => self.notify(
                "The new shell has not reached its prompt yet. read_screen shows why.".into(),
            ),
        }
        true
    }

    /// The command has ended. Returns the step of a recovery that stopped it, if any did.
    pub(super) fn finish_recovery(&mut self) -> Option<Recovery> {
        let recovered = self.ladder.finish();
        if recovered == Some(Recovery::Kill) {
            // The shell waits only for its own children, and theirs may have ignored SIGTERM.
            self.emit(Effect::Signal(Signal::Sweep, None));
        }
        recovered
    }

    /// Replaces a shell that is stuck.
    pub(super) fn replace_shell(&mut self) {
        let losses = self.losses();
        self.leave_nested_shells(0, KILLED);
        self.notify(format!(
            "The shell was stuck, and a new one has taken its place in {}. {losses}",
            self.shell.directory().display()
        ));
        self.forget_shell(Ending::new(KILLED, Some(Recovery::Respawn)));
        self.emit(Effect::Abandon);
        self.ensure_shell();
    }

    /// What a shell that takes this one's place lacks.
    pub(super) fn losses(&self) -> &'static str {
        if self.nesting.has_start_up_shell() {
            return "Variables, functions, aliases, options and the job list are not restored.";
        }
        "Exported variables are restored; other variables, functions, aliases, options and the job \
         list are not."
    }

    /// Forgets the shell, and ends its command. A pending command waits for the next shell.
    pub(super) fn forget_shell(&mut self, ending: Ending) {
        self.flush_decoder();
        self.prompt_delay.take_request();
        self.retract_pending();
        self.reveal_abandoned_screen();
        self.finish_command(ending);
        self.draw(Screen::tidy_after_shell);
        self.shell.on_shell_gone();
        self.nesting.on_shell_gone();
        self.decoder.keep_shells(0);
        self.line.on_shell_gone();
    }

    /// Ends the program's command, and leaves its screen as it is.
    fn end_program(&mut self, ending: Ending) {
        self.flush_decoder();
        self.shell.on_program_exit();
        self.commands.set_last_status(ending.status);
        self.finish_command(ending);
        self.abandon_typed_command(self.nesting.is_command_typed());
        self.abandon_pending(&self.holder().exited_refusal());
        self.nesting = Nesting::default();
    }

    fn flush_decoder(&mut self) {
        let rest = self.decoder.take_rest();
        let masked = self.masking.push(self.now, None, &rest);
        self.on_text(&masked);
        self.release_terminal_text();
    }
}
