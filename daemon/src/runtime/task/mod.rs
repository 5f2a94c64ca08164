//! The task that owns one session: its engine, its shell, its history and its viewers.
//!
//! The task waits for its next event, gives it to the engine, and carries out the effects that come
//! back. A few effects wait for another thread, and always with a limit. Nothing that a client or
//! the disk does can keep the task from draining the terminal.
//!
//! - `messages` turns what other tasks send into events for the engine.
//! - `effects` carries out what the engine decides.
//! - `supply` starts a shell, and puts commands in its command file.
//! - `piped` reads the pipes of commands that run with `tty: false`.
//! - `new_client` gives a resumed shell its new client's variables and limits.
//! - `publishing` adds to the daemon's events.
//! - `records` writes the checkpoints that the next daemon would go on from.
//! - `lifecycle` starts, restores and ends the task.
//! - `shell` is the running shell or program, and `probe` asks the kernel what that is doing.
//! - `other_shells` is for when something else takes that shell's place.
//! - `viewers` are the attached terminals, and `watching` is the file watch.

mod effects;
mod lifecycle;
mod messages;
mod new_client;
mod other_shells;
mod piped;
mod probe;
mod publishing;
mod records;
mod secrets;
mod shell;
mod supply;
mod viewers;
mod watching;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use cleat_proto::v2::{Field, Refusal, Report};
use cleat_proto::{ClientId, SessionId};
use rustix::process::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{spawn_local, yield_now};

use self::lifecycle::Ending;
pub use self::lifecycle::{NewSession, open, restore};
use self::records::RecordStore;
pub use self::records::{SavedSession, SessionSpec};
use self::shell::{ShellEvent, ShellProcess};
use self::viewers::Viewers;
use super::context::Daemon;
use super::handle::{Answer, Extras, Message, SessionHandle};
use super::offload;
use super::registry::SessionEntry;
use super::render::Draft;
use super::search::OldListeners;
use crate::engine::{CallId, CallKey, Effect, Moment, Piece, Session};
use crate::os::channel::Channel;
use crate::os::clock;
use crate::os::inspect::{RunningCommand, memory, processes};
use crate::os::limits::Refused;
use crate::os::output_pipes::OutputPipes;
use crate::os::pty::FLOOD;
use crate::os::watch::Watch;
use crate::store::{History, Resumption};

/// How long history gathers before it is written.
const FLUSH_DELAY: Duration = Duration::from_millis(200);
/// A checkpoint empties the replay buffer before that has less room than this.
const LEAST_ROOM: usize = 4 << 10;
/// How long a flood is read before other tasks get a turn.
const TURN: Duration = Duration::from_micros(300);
/// This many reads take more output than a terminal can hold.
const LAST_READS: usize = 128;

/// A call that the engine has not answered yet.
struct OpenCall {
    answer: Answer<Result<Box<Draft>, Refusal>>,
    extras: Extras,
    /// Whether it asks for the session's entry in a list.
    is_description: bool,
}

struct SessionTask {
    daemon: Rc<Daemon>,
    id: SessionId,
    /// The session as it was registered. Who holds it now is only in the registry.
    entry: SessionEntry,
    /// Whether it is being closed or restarted, which ends its command on purpose.
    is_closing: bool,
    /// If the person does that, the agents that had left the command running.
    taken_from: Vec<ClientId>,
    handle: SessionHandle,
    session: Session,
    /// Effects that history has been told of, and that are still to be carried out.
    effects: VecDeque<Effect>,
    history: History,
    flush_at: Option<Moment>,
    /// How to resume the session, as history was last told.
    resumption: Option<Resumption>,
    spec: SessionSpec,
    records: RecordStore,
    shell: Option<ShellProcess>,
    pipes: Option<OutputPipes>,
    /// The calls that wait for more exact output, each with how much it has sent.
    relay_requests: Vec<(CallKey, u64, Answer<Option<Piece>>)>,
    /// The names and values that the engine masks, once it has been given any masks.
    masked: Option<BTreeSet<(String, String)>>,
    /// The limits that the latest shell could not be given.
    refused_limits: Refused,
    /// Whether the client has been told that its changed variables wait for a command.
    has_announced_changes: bool,
    /// Earlier shells whose background jobs may live on.
    former_shells: Vec<Pid>,
    calls: HashMap<CallId, OpenCall>,
    viewers: Viewers,
    old_listeners: OldListeners,
    /// When to take the snapshot for `old_listeners`, if the command is still running then.
    snapshot_at: Option<Moment>,
    /// The count of kills for lack of memory at the latest such snapshot, or else at the start.
    memory_kills: Option<u64>,
    /// The file watch, and its root.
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
        self.check_exit().await;
        let timer = tokio::time::sleep(Duration::ZERO);
        tokio::pin!(timer);
        let mut timer_is_for = None;
        loop {
            self.carry_out_effects().await;
            self.serve_relays();
            self.schedule_flush();
            // A timer that fires too early only costs a round of this loop, which is cheaper than
            // moving it. So it is only ever moved forward.
            if let Some(deadline) = self.deadline()
                && timer_is_for.is_none_or(|set| deadline < set)
            {
                timer.as_mut().reset(tokio::time::Instant::now() + (deadline - clock::now()));
                timer_is_for = Some(deadline);
            }
            let pipes = self.pipes.as_ref().filter(|_| self.session.wants_piped_output());
            tokio::select! {
                biased;
                Some(message) = messages.recv() => {
                    let mut turn = Turn::begin();
                    if let ControlFlow::Break(ending) = self.on_message(message, messages).await {
                        return Ok(ending);
                    }
                    if !messages.is_empty() {
                        self.carry_out_effects().await;
                        turn.yield_if_over().await;
                    }
                }
                _ = child_ends.recv() => self.check_exit().await,
                () = &mut timer, if timer_is_for.is_some() => {
                    timer_is_for = None;
                    self.on_deadline();
                }
                event = ShellProcess::next_event(&mut self.shell, pipes) => match event? {
                    ShellEvent::PipedOutput => {
                        let mut turn = Turn::begin();
                        self.read_pipes();
                        self.carry_out_effects().await;
                        turn.yield_if_over().await;
                    }
                    ShellEvent::Output => {
                        self.drain().await;
                        if self.shell.as_ref().is_some_and(|shell| shell.update.is_some()) {
                            self.serve_channel();
                        }
                    }
                    ShellEvent::Channel => {
                        self.serve_channel();
                        yield_now().await;
                    }
                },
            }
        }
    }

    fn deadline(&self) -> Option<Moment> {
        [self.session.deadline(), self.flush_at, self.snapshot_at].into_iter().flatten().min()
    }

    fn schedule_flush(&mut self) {
        if self.history.is_overdue() {
            self.flush();
        } else if self.flush_at.is_none() && self.history.is_dirty() {
            self.flush_at = Some(clock::now() + FLUSH_DELAY);
        }
    }

    fn on_deadline(&mut self) {
        let now = clock::now();
        if self.flush_at.take_if(|at| *at <= now).is_some() {
            self.flush();
        }
        if self.snapshot_at.take_if(|at| *at <= now).is_some() {
            spawn_local(self.old_listeners.clone().take_snapshot(true));
            self.memory_kills = memory::kill_count();
        }
        self.session.on_deadline(now);
    }

    /// Takes the output that there is, but leaves other tasks their turns in a flood.
    async fn drain(&mut self) {
        let turn = Turn::begin();
        loop {
            let is_flood = self.read_output().await >= FLOOD;
            if is_flood {
                self.carry_out_effects().await;
                self.shell.iter_mut().for_each(|shell| shell.pty.spin_for_output());
            }
            if turn.is_over() {
                return yield_now().await;
            } else if !is_flood {
                return;
            }
        }
    }

    /// Gives the engine one chunk of output, and returns its length.
    async fn read_output(&mut self) -> usize {
        if self.records.replay_pipe.take().is_some() || self.records.replay.room() < LEAST_ROOM {
            self.save();
        }
        let Some(shell) = &mut self.shell else { return 0 };
        let chunk = self.records.replay.fill(|room| shell.pty.read(room));
        feed(&mut self.session, chunk).await;
        chunk.len()
    }

    /// Gives the engine the output that is waiting, without chasing a job that prints on. It stops
    /// at the `deadline`, if there is one.
    async fn read_last_output(&mut self, deadline: Option<Moment>) {
        for _ in 0..LAST_READS {
            if self.read_output().await == 0 || deadline.is_some_and(|at| clock::now() >= at) {
                break;
            }
        }
        self.drain_pipes();
    }

    async fn check_exit(&mut self) {
        if let Some(status) = self.shell.as_ref().and_then(|shell| shell.pty.reap()) {
            self.on_exit(status).await;
        }
    }

    async fn on_exit(&mut self, status: i32) {
        self.read_last_output(None).await;
        let was_starting = self.session.is_starting();
        let is_program = self.spec.launch.shell.is_none();
        self.forget_finished_shells().await;
        self.session.on_exit(clock::now(), status);
        self.retire_shell();
        if !self.is_fork() {
            tracing::info!(status, "the shell exited");
        }
        self.carry_out_effects().await;
        if is_program || self.session.follows_person() || was_starting {
            self.dismiss_viewers(status, is_program || was_starting);
        }
        if self.viewers.count() > 0 {
            self.session.ensure_shell();
        }
    }

    fn dismiss_viewers(&mut self, status: i32, everyone: bool) {
        let report = Report(vec![Field::ExitCode(Some(status))]);
        self.viewers.dismiss(everyone, &report, &mut self.session);
    }

    /// Forks are as many as commands, and so stay out of the daemon's log.
    fn is_fork(&self) -> bool {
        self.spec.launch.script.is_some()
    }

    fn leader(&self) -> Option<Pid> {
        self.shell.as_ref().map(|shell| shell.pty.leader())
    }

    fn channel(&mut self) -> Option<&mut Channel> {
        self.shell.as_mut()?.channel.as_mut()
    }

    /// What the names of the session's files start with.
    fn stem(&self) -> PathBuf {
        self.daemon.run_folder.stem(self.id)
    }

    /// The process whose end is the shell's, and which gives its status.
    fn child(&self) -> Option<Pid> {
        self.shell.as_ref().map(|shell| shell.pty.child)
    }

    /// The shell whose directory a running command may have changed.
    fn busy_shell(&self) -> Option<Pid> {
        Pid::from_raw(self.session.busy_shell(self.leader()?.as_raw_pid() as u32)? as i32)
    }

    /// The command that is running, unless it is out of the kernel's sight.
    fn running_command(&self) -> Option<RunningCommand> {
        let (process, shell) = (self.shell.as_ref()?, self.busy_shell()?);
        let shell = Some(shell).filter(|_| process.kind.is_some());
        Some(RunningCommand {
            terminal: process.processes(),
            group: process.pty.foreground()?,
            shell,
        })
    }

    /// Takes the shell out of the session and its records. Dropping it hangs the terminal up.
    fn retire_shell(&mut self) -> Option<ShellProcess> {
        self.serve_channel();
        let shell = self.shell.take()?;
        if !shell.processes().are_known_to_be_gone() {
            self.former_shells.push(shell.pty.leader());
        }
        self.save();
        Some(shell)
    }

    /// Forgets the earlier shells that have no job left.
    async fn forget_finished_shells(&mut self) {
        let mut leaders = self.former_shells.clone();
        let with_jobs = offload::run_if(!leaders.is_empty(), move || {
            // An id that exists again has been reused, and names somebody else's processes.
            leaders.retain(|&pid| {
                !processes::exists(pid) && !processes::on_terminals(&[pid]).is_empty()
            });
            leaders
        });
        if let Ok(leaders) = with_jobs.await {
            self.former_shells = leaders;
        }
    }

    /// Sends the shell what waits for it, and takes its latest report of exported variables.
    fn serve_channel(&mut self) {
        let Some(shell) = &mut self.shell else { return };
        let Some(channel) = &mut shell.channel else { return };
        channel.send();
        shell.secrets.iter_mut().for_each(|pipe| pipe.send());
        if let Some(exports) = channel.receive_exports()
            && exports != self.spec.exports
        {
            self.set_exports(exports);
        }
        self.serve_update();
    }
}

/// The time for which a task may keep the daemon's thread. It holds its own end.
struct Turn(Moment);

impl Turn {
    fn begin() -> Self {
        Self(clock::now() + TURN)
    }

    fn is_over(&self) -> bool {
        clock::now() >= self.0
    }

    /// Lets other tasks run if the turn is over, and then begins the next.
    async fn yield_if_over(&mut self) {
        if self.is_over() {
            yield_now().await;
            *self = Self::begin();
        }
    }
}

/// Gives the engine `output`. Some escape sequences cost work for every cell of the screen, so it
/// goes in pieces, and other tasks get turns between them.
async fn feed(session: &mut Session, mut output: &[u8]) {
    let mut turn = Turn::begin();
    while !output.is_empty() {
        turn.yield_if_over().await;
        let (piece, rest) = output.split_at(session.piece_length(output));
        session.on_output(clock::now(), piece);
        output = rest;
    }
}
