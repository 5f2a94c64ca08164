//! The start and the end of a session's shell, or of the program that it runs in place of one.

use cleat_proto::text::{LEAVE_ALTERNATE_SCREEN, RESET_MODES};
use cleat_proto::{Recovery, Refusal, Role};
use cleat_shell_integration::{Scanner, Shell};

use super::sharing::Aside;
use super::typing::Typing;
use super::{Phase, Session};
use crate::engine::write_log::Done;
use crate::engine::{Caller, Effect, Moment};

/// What a new shell lacks.
pub const LOST_WITH_THE_SHELL: &str = "Exported variables are restored; other variables, \
                                       functions, aliases, options and the job list are not.";

/// The status of a command that was hung up on.
const HUNG_UP: i32 = 129;

impl Session {
    /// Starts a shell if there is none.
    pub fn ensure_shell(&mut self) {
        if self.phase == Phase::Absent {
            self.phase = Phase::Starting;
            self.pace.stir(self.now);
            self.effects.push_back(Effect::Launch(self.directory.clone(), self.terminal.size()));
        }
    }

    /// [`Effect::Launch`] started a `shell` whose marks carry `secret`, or else the program.
    pub fn on_launched(&mut self, shell: Option<Shell>, secret: &str) {
        self.shell = shell.unwrap_or(self.shell);
        self.scanners = vec![Scanner::new(secret)];
        self.nesting.seed = secret.into();
        if let Some(text) = self.setup.program.clone() {
            let id = self.take_id();
            self.begin_command(id, text, self.setup.creator);
        }
    }

    /// [`Effect::Launch`] failed.
    pub fn on_launch_failed(&mut self, reason: &str) {
        self.phase = Phase::Absent;
        self.refuse_all(reason);
    }

    /// The shell or program has ended, and all its output has been passed on.
    pub fn on_exit(&mut self, now: Moment, status: i32) {
        self.now = now;
        if self.setup.program.is_some() {
            let recovered = self.end_ladder();
            self.end_program(status, recovered);
        } else if self.phase == Phase::Starting && self.ladder.is_none() {
            self.lose_shell(status, None);
            let screen = self.terminal.text();
            self.refuse_all(format!(
                "The shell exited with status {status} while it started, so nothing ran. Check \
                 its start-up files. The screen shows:\n{screen}"
            ));
        } else {
            self.leave_nests(0, status);
            self.notify(format!(
                "The shell exited with status {status}. The next command gets a new one in {}. \
                 {LOST_WITH_THE_SHELL}",
                self.directory.display()
            ));
            let recovered = self.ladder.take().map(|_| Recovery::Respawn);
            self.lose_shell(status, recovered);
        }
        self.advance(now, None);
    }

    /// Ends the program's command, and leaves its screen as it is.
    pub(super) fn end_program(&mut self, status: i32, recovered: Option<Recovery>) {
        let rest = self.framer.take_rest();
        self.take_in(&rest);
        self.phase = Phase::Exited;
        self.finish_command(status, recovered);
        self.last_status = status;
        self.nesting.forget();
        self.abandon_pending(&self.exited_message());
    }

    /// The refusal for a write to a program that has ended.
    pub(super) fn exited_message(&self) -> String {
        format!(
            "Nothing was sent: this session's program has exited with status {}. Call \
             restart_session, or name another session.",
            self.last_status
        )
    }

    /// Forgets the shell, and ends its command with `status`.
    pub(super) fn lose_shell(&mut self, status: i32, recovered: Option<Recovery>) {
        let rest = self.framer.take_rest();
        self.take_in(&rest);
        self.retract();
        self.finish_command(status, recovered);
        self.reset_modes();
        if self.terminal.cursor().0 > 0 {
            self.inject(b"\r\n");
        }
        (self.phase, self.has_jobs) = (Phase::Absent, false);
        self.scanners.clear();
        (self.typing, self.aside) = (Typing::default(), Aside::default());
    }

    /// Ends every call, because the session is closing.
    pub fn on_close(&mut self, now: Moment) {
        self.now = now;
        self.refuse_all(Refusal::NoSession("The session was closed.".into()));
        self.finish_command(HUNG_UP, None);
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
        if let Some(command) = &self.running {
            self.readers.stop_watching(command.id);
        }
        self.lose_shell(HUNG_UP, None);
        self.nesting.forget();
        self.inject(b"\x1b[H\x1b[2J\x1b[3J");
        self.readers.skip_to(self.transcript.end());
        self.readers.notify_some(
            |client| client != caller.client,
            "The session was restarted, as it was first launched.",
        );
        (self.directory, self.last_status) = (self.setup.directory.clone(), 0);
        true
    }

    /// The status that the session's program ended with, if it has.
    pub fn exit_status(&self) -> Option<i32> {
        (self.phase == Phase::Exited).then_some(self.last_status)
    }

    /// Whether the shell has yet to reach its first prompt.
    pub fn is_starting(&self) -> bool {
        self.phase == Phase::Starting
    }

    /// Whether a person's keys came after the latest command that was not typed.
    pub fn follows_person(&self) -> bool {
        self.typist == Role::Person
    }

    pub(super) fn reset_modes(&mut self) {
        self.leave_alternate_screen();
        self.inject(RESET_MODES.as_bytes());
    }

    pub(super) fn leave_alternate_screen(&mut self) {
        if self.terminal.in_alternate_screen() {
            self.inject(LEAVE_ALTERNATE_SCREEN.as_bytes());
        }
    }
}
