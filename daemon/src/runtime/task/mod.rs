//! The task that owns one session. It never waits for anything but its next event, so the terminal
//! is always drained.
//!
//! - `messages` turns what other tasks send to the `handle` into events for the engine.
//! - `effects` carries out what the engine decides.
//! - `records` keeps the checkpoints that the next daemon would go on from.
//! - `life` starts, restores and ends the task.

mod effects;
mod lifecycle;
mod messages;
mod records;
mod shell;
mod viewers;

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use cleat_proto::{Field, Refusal, Report, SessionId};
use rustix::process::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

use self::lifecycle::Ending;
pub use self::lifecycle::{restore, start};
use self::records::RecordStore;
pub use self::records::{Records, SessionSpec};
use self::shell::ShellProcess;
use self::viewers::Viewers;
use super::Daemon;
pub use super::handle::{Extras, Message, Progress, SessionHandle};
use super::render::Draft;
use super::search::OldListeners;
use crate::engine::{CallId, Effect, Moment, Session};
use crate::os::pty::FLOOD;
use crate::os::watch::Watch;
use crate::os::{clock, inspect::processes};
use crate::store::{History, Resumption};

/// How long history gathers before it is written.
const FLUSH_DELAY: Duration = Duration::from_millis(200);
/// A checkpoint empties the messages before it has less room than this.
const LEAST_ROOM: usize = 4 << 10;
/// How long a flood is read before other tasks get a turn.
const TURN: Duration = Duration::from_micros(300);
/// More than a terminal can hold.
const LAST_CHUNKS: usize = 128;

struct OpenCall {
    reply: oneshot::Sender<Result<Draft, Refusal>>,
    extras: Extras,
    describes: bool,
}

struct SessionTask {
    daemon: Rc<Daemon>,
    id: SessionId,
    handle: SessionHandle,
    session: Session,
    /// Effects that history has been told of, and that are still to be carried out.
    effects: VecDeque<Effect>,
    history: History,
    flush_at: Option<Moment>,
    /// What history was last told.
    resumption: Option<Resumption>,
    spec: SessionSpec,
    records: RecordStore,
    shell: Option<ShellProcess>,
    /// Earlier shells whose background jobs may live on.
    former_shells: Vec<Pid>,
    calls: HashMap<CallId, OpenCall>,
    viewers: Viewers,
    old_listeners: OldListeners,
    snapshot_at: Option<Moment>,
    watch: Option<(Watch, PathBuf)>,
    watches_started: u64,
}

impl SessionTask {
    /// Serves until the session is to end.
    async fn serve(
        &mut self,
        messages: &mut mpsc::UnboundedReceiver<Message>,
    ) -> anyhow::Result<Ending> {
        let mut child_ends = signal(SignalKind::child())?;
        self.check_exit();
        let timer = tokio::time::sleep(Duration::ZERO);
        tokio::pin!(timer);
        let mut timer_is_for = None;
        loop {
            self.carry_out_effects();
            if self.history.is_overdue() {
                self.flush();
            } else if self.flush_at.is_none() && self.history.is_dirty() {
                self.flush_at = Some(clock::now() + FLUSH_DELAY);
            }
            let deadline = self
                .session
                .deadline()
                .into_iter()
                .chain(self.flush_at)
                .chain(self.snapshot_at)
                .min();
            // A timer that is set too early only costs a round, which is less than moving it.
            if let Some(deadline) =
                deadline.filter(|&deadline| timer_is_for.is_none_or(|set| deadline < set))
            {
                timer.as_mut().reset(tokio::time::Instant::now() + (deadline - clock::now()));
                timer_is_for = Some(deadline);
            }
            tokio::select! {
                biased;
                Some(message) = messages.recv() => match message {
                    Message::Close(done) => {
                        return Ok(Ending { may_resume: false, done: Some(done) });
                    }
                    Message::Suspend(done) => {
                        return Ok(Ending { may_resume: true, done: Some(done) });
                    }
                    Message::Expire(limit) if messages.is_empty() && self.has_idled(limit) => {
                        return Ok(Ending { may_resume: true, done: None });
                    }
                    Message::Restart(caller, done) => {
                        self.restart(caller).await;
                        let _ = done.send(());
                    }
                    Message::Freeze(frozen) => self.freeze(frozen).await,
                    message => self.handle(message),
                },
                _ = child_ends.recv() => self.check_exit(),
                () = &mut timer, if timer_is_for.is_some() => {
                    timer_is_for = None;
                    self.on_deadline();
                }
                ready = ShellProcess::ready(&mut self.shell) => {
                    ready?;
                    self.drain().await;
                }
            }
        }
    }

    /// Takes the output that there is, but leaves other tasks their turns in a flood.
    async fn drain(&mut self) {
        let turn_ends = clock::now() + TURN;
        while self.read_output() >= FLOOD {
            self.carry_out_effects();
            self.shell.iter_mut().for_each(|shell| shell.pty.spin_wait());
            if clock::now() >= turn_ends {
                return tokio::task::yield_now().await;
            }
        }
    }

    /// Gives the engine one chunk of output, and returns its length.
    fn read_output(&mut self) -> usize {
        if self.records.replay.room() < LEAST_ROOM {
            self.save();
        }
        let Some(shell) = &self.shell else { return 0 };
        let chunk = self.records.replay.fill(|room| shell.pty.read(room));
        if !chunk.is_empty() {
            self.session.on_output(clock::now(), chunk);
        }
        chunk.len()
    }

    /// Gives the engine what an ended shell has left, without chasing a job that prints on.
    fn read_last_output(&mut self) {
        for _ in 0..LAST_CHUNKS {
            if self.read_output() == 0 {
                break;
            }
        }
    }

    fn on_deadline(&mut self) {
        let now = clock::now();
        if self.flush_at.take_if(|at| *at <= now).is_some() {
            self.flush();
        }
        if self.snapshot_at.take_if(|at| *at <= now).is_some() {
            tokio::task::spawn_local(self.old_listeners.clone().count(true));
        }
        self.session.on_deadline(now);
    }

    fn check_exit(&mut self) {
        if let Some(status) = self.shell.as_ref().and_then(|shell| shell.pty.reap()) {
            self.on_exit(status);
        }
    }

    fn on_exit(&mut self, status: i32) {
        self.read_last_output();
        let (was_starting, is_program) =
            (self.session.is_starting(), self.spec.launch.shell.is_none());
        self.session.on_exit(clock::now(), status);
        self.retire_shell();
        tracing::info!(status, "the shell exited");
        self.carry_out_effects();
        if is_program || self.session.follows_person() || was_starting {
            self.dismiss_viewers(status, is_program || was_starting);
        }
        if self.viewers.count() > 0 {
            self.session.ensure_shell();
        }
    }

    fn dismiss_viewers(&mut self, status: i32, everyone: bool) {
        self.viewers.dismiss(
            everyone,
            &Report(vec![Field::ExitCode(Some(status))]),
            &mut self.session,
        );
    }

    /// Takes the shell out of the session and its records. Dropping it hangs the terminal up.
    fn retire_shell(&mut self) -> Option<ShellProcess> {
        self.receive_exports();
        let shell = self.shell.take()?;
        // An id that has been reused names somebody else's processes.
        self.former_shells.retain(|&leader| {
            !processes::exists(leader) && !processes::on_terminals(&[leader]).is_empty()
        });
        self.former_shells.push(shell.pty.leader());
        self.save();
        Some(shell)
    }

    fn receive_exports(&mut self) {
        let report = self.shell.as_mut().and_then(|shell| shell.channel.receive_exports());
        if let Some(exports) = report.filter(|exports| *exports != self.spec.exports) {
            self.set_exports(exports);
        }
    }
}
