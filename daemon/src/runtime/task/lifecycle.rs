//! How a session's task begins, afresh or from records, and how it ends.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use cleat_proto::config::Config;
use cleat_proto::v2::Refusal;
use cleat_proto::{Identity, SessionId, SessionName, Size};
use rustix::process::Pid;
use tokio::task::spawn_local;
use tracing::Instrument;

use super::records::{RecordStore, SavedSession, SessionSpec};
use super::viewers::Viewers;
use super::{SessionTask, Turn, feed};
use crate::engine::escape::Framer;
use crate::engine::{Caller, Launchers, Past, Session, Setup, Terminal};
use crate::os::channel::Channel;
use crate::os::clock;
use crate::os::inspect::{memory, processes};
use crate::os::limits::Refused;
use crate::os::shared_memory::SharedMemory;
use crate::os::watch::Watch;
use crate::runtime::context::Daemon;
use crate::runtime::events::Change;
use crate::runtime::handle::{Answer, Message, SessionHandle};
use crate::runtime::offload;
use crate::runtime::registry::SessionEntry;
use crate::runtime::search::OldListeners;
use crate::store::{Folder, History, Policy, Resumption, writable};

/// How long closing waits for the disk, and for the search for detached processes.
const CLOSING_PATIENCE: Duration = Duration::from_secs(1);
/// How long output is still read when a session closes or restarts.
const LAST_OUTPUT_TIME: Duration = Duration::from_millis(200);

/// Everything that is known of a session before it opens.
pub struct NewSession {
    pub name: SessionName,
    pub config: Config,
    pub spec: SessionSpec,
    /// Whether an earlier session of its name may have left history.
    pub may_have_past: bool,
    /// The earlier session of its name that it goes on from.
    pub resumes: Option<Resumption>,
    /// The directory that it watches from the start.
    pub watch_root: Option<PathBuf>,
}

/// How a session ends.
pub struct Ending {
    pub may_resume: bool,
    /// Gets notices about the processes that live on.
    pub answer: Option<Answer<Vec<String>>>,
}

/// Takes a session out of the registry however its task ends, a panic included.
struct Registration(Rc<Daemon>, SessionId);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.registry.borrow_mut().remove(self.1, clock::now());
        self.0.save();
    }
}

/// Starts the task that `build` makes.
fn spawn(
    daemon: &Rc<Daemon>,
    mut entry: SessionEntry,
    build: impl AsyncFnOnce(Rc<Daemon>, SessionEntry, Folder) -> io::Result<SessionTask> + 'static,
) {
    let (handle, mut messages) = SessionHandle::new();
    daemon.registry.borrow_mut().set_handle(entry.id, handle.clone());
    entry.handle = handle.clone();
    let span = tracing::info_span!("session", id = %entry.id, name = %entry.name);
    let (daemon, id) = (daemon.clone(), entry.id);
    let folder = Folder::of(&daemon.paths, entry.project.as_ref(), &entry.name);
    let built = Box::pin(build(daemon.clone(), entry, folder));
    let life = async move {
        // Declared first, the task is dropped last, so no record names a descriptor that is closed.
        let mut task;
        let registration = Registration(daemon.clone(), id);
        task = match built.await {
            Ok(task) => Box::new(task),
            Err(error) => {
                let cause = format!("Cannot read this session's history in {error}.");
                return handle.set_end_reason(Refusal::Other(cause));
            }
        };
        match task.serve(&mut messages).await {
            Ok(Ending { may_resume, answer }) => {
                handle.set_end_reason(Refusal::NoSession("The session was closed.".into()));
                task.read_last_output(Some(clock::now() + LAST_OUTPUT_TIME)).await;
                task.flush();
                // A new session can now take the name and its history folder. So nothing may be
                // awaited from here until the history is closed.
                drop(registration);
                // A handover that begins now waits for this lock. One that has begun waits for its
                // `Freeze` to be answered, which happens when `messages` is dropped.
                let _no_handover = daemon.handover_lock.try_read();
                let notices = Box::pin(task.close(may_resume, answer.is_some())).await;
                answer.map(|answer| answer.send(notices));
            }
            Err(error) => tracing::error!("{error:#}"),
        }
    };
    spawn_local(life.instrument(span));
}

/// Registers a session for the client's call with this sequence number, and starts its task.
pub fn open(
    daemon: &Rc<Daemon>,
    client: &Identity,
    sequence: u64,
    new: NewSession,
) -> io::Result<SessionId> {
    let NewSession { name, config, spec, may_have_past, resumes, watch_root } = new;
    let shared = SharedMemory::create(RecordStore::PARTS)?;
    let (records, memory) = RecordStore::new(&shared)?;
    let has_shell = spec.launch.shell.is_some();
    let sandbox = spec.launch.confinement.as_ref().map(|it| it.sandbox.clone().into());
    let entry = daemon.registry.borrow_mut().insert(
        client,
        sequence,
        name,
        shared.number(),
        has_shell,
        sandbox,
    );
    let id = entry.id;
    // After a crash, a session that the record lacks would be opened again and repeat its calls.
    daemon.try_save().inspect_err(|_| daemon.registry.borrow_mut().remove_unused(id))?;
    let counter = daemon.paths.of_host("ids");
    drop(daemon.disk.then(move || overwrite(&counter, &id.0.to_string())));

    let setup = Setup {
        directory: spec.launch.directory.clone(),
        size: spec.launch.size,
        program: spec.launch.text(),
        creator: client.role,
        // The prompt box's gate judges a command by the rules of the session's own shell, and a
        // fork has only the one command.
        launchers: if entry.name.is_private() || entry.is_fork() {
            Launchers::none()
        } else {
            Launchers::new(&config.launchers)
        },
        attach_command: daemon.paths.command_line(&["attach", &id.to_string()]),
    };
    let policy = Policy::of(&config);
    spawn(daemon, entry, async move |daemon, entry, folder| {
        let disk = daemon.disk.clone();
        let (mut history, past) = if may_have_past {
            History::open(disk, folder, policy, memory).await?
        } else {
            (History::empty(disk, folder, policy, memory), Past::default())
        };
        history.opened(entry.project.as_ref(), &entry.name);
        let (size, mut session) = (setup.size, Session::new(clock::now(), setup, past));
        if let Some(earlier) = resumes {
            session.resume_in(earlier.directory.into(), earlier.inside);
        }
        // A fork starts with its call, which then misses none of its output.
        if !entry.is_fork() {
            session.ensure_shell();
            tracing::info!("opened");
        }
        let mut task = SessionTask::new(daemon, entry, session, history, spec, records, size);
        match watch_root.map(|root| task.watch_root(root).map(Watch::baseline)) {
            Some(Ok(listed)) => drop(listed.await),
            Some(Err(reason)) => task.session.notify(reason),
            None => {}
        }
        Ok(task)
    });
    Ok(id)
}

/// Replaces a short file's text in place. Emptying it first would have ext4 write it out at once.
fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let mut file = writable().open(path)?;
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)
}

/// Starts the task for a session that an earlier daemon left.
pub fn restore(daemon: &Rc<Daemon>, entry: SessionEntry, saved: SavedSession) {
    spawn(daemon, entry, async move |daemon, entry, folder| {
        let SavedSession { mut session, mut shell, screen, .. } = saved;
        let channel = shell.as_mut().and_then(|shell| shell.channel.as_mut());
        if let Some(Err(error)) = channel.map(Channel::update_link) {
            tracing::warn!(%error, "cannot link the shell's command file");
        }
        let (history, past) =
            History::restore(daemon.disk.clone(), folder, saved.history, saved.memory).await;
        let contents = [screen.bytes.into_vec(), history.recent(screen.offset)].concat();
        redraw(session.terminal(), &contents).await;
        let latest = past.entries.last().map(|entry| entry.id);
        session.restore(clock::now(), past, shell.is_some(), daemon.handover.follows_crash);
        let in_flight = session.current_command();

        let mut task = SessionTask::new(
            daemon,
            entry,
            session,
            history,
            saved.spec,
            saved.records,
            saved.own_size,
        );
        (task.shell, task.pipes, task.former_shells) = (shell, saved.pipes, saved.former_shells);
        task.former_shells.iter().for_each(|&leader| drop(spawn_local(processes::reap(leader))));
        task.old_listeners.skip_snapshot();
        task.follow_orphan();
        task.await_relayed_clients();
        // The shell may be waiting for them.
        task.offer_changes();
        task.offer_secrets();
        match (task.records.replay_pipe, task.records.replay.recover(saved.round)) {
            (Some(stream), chunk) => task.session.on_piped_output(clock::now(), stream, chunk),
            (None, output) => feed(&mut task.session, output).await,
        }
        if let Some(root) = saved.watch_root {
            // Whatever these commands changed while no daemon watched is not known.
            let missed = latest.max(in_flight).max(task.session.current_command());
            match task.watch_root(root) {
                Ok(watch) => {
                    watch.note_missed_up_to(missed.unwrap_or(0));
                    drop(watch.baseline());
                }
                Err(reason) => task.session.notify(reason),
            }
        }
        task.flush();
        Ok(task)
    });
}

/// Draws a saved screen. As with new output, other tasks get turns meanwhile.
async fn redraw(terminal: &mut Terminal, mut contents: &[u8]) {
    let (mut framer, mut turn) = (Framer::default(), Turn::begin());
    while !contents.is_empty() {
        turn.yield_if_over().await;
        let (piece, rest) = contents.split_at(terminal.piece_length(contents));
        framer.push(piece, |whole| drop(terminal.feed(whole, &mut Vec::new())));
        contents = rest;
    }
}

impl SessionTask {
    fn new(
        daemon: Rc<Daemon>,
        entry: SessionEntry,
        session: Session,
        history: History,
        spec: SessionSpec,
        mut records: RecordStore,
        own_size: Size,
    ) -> Self {
        records.screen_at.1 = session.size();
        let mut task = Self {
            daemon,
            id: entry.id,
            viewers: Viewers::new(entry.handle.clone(), own_size),
            handle: entry.handle.clone(),
            entry,
            is_closing: false,
            taken_from: Vec::new(),
            session,
            effects: VecDeque::new(),
            history,
            flush_at: None,
            resumption: None,
            spec,
            records,
            shell: None,
            pipes: None,
            relay_requests: Vec::new(),
            refused_limits: Refused::default(),
            has_announced_changes: false,
            former_shells: Vec::new(),
            calls: HashMap::new(),
            old_listeners: OldListeners::default(),
            snapshot_at: None,
            memory_kills: memory::recent_kill_count(),
            watch: None,
            watches_started: 0,
            masked: None,
        };
        task.update_masks();
        task
    }

    /// Has the shell's end reported, if it is not this daemon's child.
    fn follow_orphan(&self) {
        if let Some(child) = self.child().filter(|&child| !processes::is_child(child)) {
            let (daemon, handle) = (self.daemon.clone(), self.handle.clone());
            spawn_local(async move {
                handle.send(Message::OrphanExited(child, daemon.orphans.wait_for(child).await))
            });
        }
    }

    /// Whether the session has had no job, viewer, call or activity for `limit`.
    pub(super) async fn is_idle_for(&self, limit: Duration) -> bool {
        let shell = self.leader();
        let leaders: Vec<_> = self.former_shells.iter().copied().chain(shell).collect();
        let has_no_jobs =
            move || processes::on_terminals(&leaders).iter().all(|&pid| Some(pid) == shell);
        self.session.idle_since().is_some_and(|since| clock::now() - since >= limit)
            && self.viewers.count() == 0
            && self.calls.is_empty()
            && offload::run(has_no_jobs).await.unwrap_or(false)
    }

    /// Starts the session again. There is no terminal to drain while the old processes end.
    pub(super) async fn restart(&mut self, caller: Caller) {
        self.read_last_output(Some(clock::now() + LAST_OUTPUT_TIME)).await;
        self.forget_finished_shells().await;
        if self.session.on_restart(clock::now(), &caller) {
            self.is_closing = true;
            let survivors = self.end_processes().await;
            self.is_closing = false;
            if let Some(notice) = processes::survivors_notice(&survivors) {
                self.session.notify(notice);
            }
            self.viewers.reset_size(self.spec.launch.size, &mut self.session);
            self.session.ensure_shell();
        }
    }

    /// Closes the session, and returns notices about the processes that live on, if a call
    /// `wants_notices`.
    async fn close(&mut self, may_resume: bool, wants_notices: bool) -> Vec<String> {
        self.is_closing = true;
        self.session.on_close(clock::now());
        self.flush();
        self.publish(Change::Closed);
        // A command that was still waiting for the prompt has an id, and no record.
        self.history.note_id(self.session.last_id());
        let written = self.history.close(may_resume);
        self.forget_finished_shells().await;
        let survivors = self.end_processes().await;
        let _ = tokio::time::timeout(CLOSING_PATIENCE, written).await;
        if let Some(confinement) = self.spec.launch.confinement.clone() {
            offload::run_within(CLOSING_PATIENCE, move || confinement.clean_up()).await;
        }
        if !self.is_fork() {
            tracing::info!("closed");
        }
        let mut notices = Vec::from_iter(processes::survivors_notice(&survivors));
        if !may_resume && wants_notices {
            let id = self.id;
            let find_detached = move || processes::detached_notice(id, &survivors);
            notices.extend(offload::run_within(CLOSING_PATIENCE, find_detached).await.flatten());
        }
        notices
    }

    /// Ends every process of the session's terminals, and returns those that would not go.
    async fn end_processes(&mut self) -> Vec<Pid> {
        // The terminal hangs up now, and the channel stays until nothing can write to it.
        let (child, _channel) =
            self.retire_shell().map(|shell| (shell.pty.child, shell.channel)).unzip();
        self.set_exports(Vec::new());
        self.carry_out_effects().await;
        let leaders = std::mem::take(&mut self.former_shells);
        let survivors =
            offload::run_if(!leaders.is_empty(), move || processes::end_terminals(&leaders)).await;
        child.map(|child| spawn_local(processes::reap(child)));
        survivors.unwrap_or_default()
    }
}
