//! Turns a session into its record for a checkpoint, and goes on from one.
//!
//! A checkpoint is written before the effects that follow from it, so after a crash any of those
//! may be missing. Calls are not in it: their clients make them again.

use super::*;
use crate::engine::MAY_BE_DONE;
use crate::saved::v2 as saved;

/// The status of a shell or program that ended unseen.
pub const UNKNOWN_STATUS: i32 = 255;

impl Session {
    /// The session's record.
    pub fn save(&self) -> saved::Session<'_> {
        saved::Session {
            setup: self.setup.save(),
            now: self.now.nanoseconds(),
            shell: self.shell.save(),
            decoder: self.decoder.save(),
            masking: self.masking.save(),
            secret_names: self.secret_names.clone(),
            stdin: self.stdin,
            pipes: self.pipes.save(),
            relays: self.relays.save(),
            screen: self.screen.save(),
            settings: self.settings.save(),
            commands: self.commands.save(),
            line: self.line.save(),
            dispatch: self.dispatch.save(),
            ladder: self.ladder.save(),
            nesting: self.nesting.save(),
            queue: self.queue.save(),
            writes: self.writes.save(),
            waits: self.waits.save(),
            readers: self.readers.save(),
            probes: self.probes.save(),
            is_taken_over: self.exclusive.is_held(self.now),
            question: self.questions.announced(),
            is_alarm_raised: self.alarm.is_raised(),
        }
    }

    /// The session in a record, unless that is damaged. [`Session::restore`] completes it.
    pub fn from_saved(saved: saved::Session) -> Option<Self> {
        Some(Self {
            setup: Setup::restore(saved.setup),
            now: Moment::from_nanoseconds(saved.now),
            effects: VecDeque::new(),
            shell: ShellState::restore(saved.shell),
            decoder: Decoder::restore(saved.decoder)?,
            masking: Masking::restore(saved.masking),
            secret_names: saved.secret_names,
            stdin: saved.stdin,
            pipes: Pipes::restore(saved.pipes),
            relays: Relays::restore(saved.relays),
            screen: Screen::restore(saved.screen),
            settings: KeptSettings::restore(saved.settings),
            commands: Commands::restore(saved.commands),
            line: InputLine::restore(saved.line),
            dispatch: Dispatch::restore(saved.dispatch),
            prompt_delay: PromptDelay::default(),
            ladder: Ladder::restore(saved.ladder),
            nesting: Nesting::restore(saved.nesting),
            queue: WriteQueue::restore(saved.queue),
            writes: WriteLog::restore(saved.writes),
            waits: Waits::restore(saved.waits),
            readers: Readers::restore(saved.readers),
            probes: ProbeSchedule::restore(saved.probes),
            exclusive: if saved.is_taken_over { ExclusiveHold::Held } else { ExclusiveHold::Free },
            stops: Stops::default(),
            questions: Questions::restore(saved.question),
            alarm: Alarm::restore(saved.is_alarm_raised),
        })
    }

    /// Completes a session that has been read from a checkpoint, with its `past`. Its screen must
    /// have been drawn through [`Session::terminal`] first.
    pub fn restore(&mut self, now: Moment, past: Past, has_shell: bool, follows_crash: bool) {
        self.now = now;
        self.commands.refill(past);
        self.screen.note_run_key();
        self.queue.expect_retries(now);
        self.exclusive.expect_return(now);
        if follows_crash {
            self.writes.note_crash();
        }
        if has_shell { self.rejoin_shell() } else { self.restore_without_shell() }
    }

    /// Repeats the effects that may be missing, and that do no harm if they are not.
    fn rejoin_shell(&mut self) {
        self.dispatch.restart_clock(self.now);
        self.probes.note_activity(self.now);
        self.emit(Effect::Resize(self.size()));
        let (is_sent, phase) = (self.dispatch.is_sent(), self.shell.phase());
        if !is_sent && phase != Phase::Starting {
            self.emit(Effect::Withdraw);
        }
        if self.pipes.held_end.is_some() || self.pipes.is_drain_awaited {
            self.emit(Effect::DrainPipes);
        }
        // The shell may be waiting at its end mark, or for its command file to come back.
        let may_wait = is_sent || matches!(phase, Phase::Starting | Phase::Hooks);
        if may_wait || self.pipes.is_drain_awaited {
            self.emit(Effect::Release);
        }
        // It may also have taken its command already, and then uses that release at the end of it.
        self.settings.set_spare_release(is_sent);
    }

    fn restore_without_shell(&mut self) {
        if self.dispatch.is_sent() {
            // The start mark, if there was one, has gone with the shell.
            self.abandon_pending(MAY_BE_DONE);
        }
        match self.shell.phase() {
            Phase::Absent | Phase::Exited => {}
            Phase::Starting if self.setup.program.is_none() => {
                self.shell.on_shell_gone();
                self.ensure_shell();
            }
            _ => {
                self.notify(
                    "cleatd crashed as this session's process started or ended, so its status is \
                     not known."
                        .into(),
                );
                self.on_exit(self.now, UNKNOWN_STATUS);
            }
        }
    }
}
