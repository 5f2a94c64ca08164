//! How a session's task begins, afresh or from records, and how it ends.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use cleat_proto::config::Config;
use cleat_proto::{Refusal, SessionId, SessionName, Size};
use rustix::process::Pid;
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tracing::Instrument;

use super::records::{RecordStore, Records, SessionSpec};
use super::{Message, SessionHandle, SessionTask};
use crate::engine::{Caller, Launchers, Session, Setup};
use crate::os::kept::InheritedFiles;
use crate::os::shared_memory::SharedMemory;
use crate::os::{clock, inspect::processes};
use crate::runtime::Daemon;
use crate::runtime::calls::Call;
use crate::runtime::registry::SessionEntry;
use crate::runtime::search::OldListeners;
use crate::runtime::task::shell::ShellProcess;
use crate::runtime::task::viewers::Viewers;
use crate::saved::v2::Checkpoint;
use crate::store::{Folder, History, Policy, Resumption};

/// How long closing waits for the disk.
const LAST_WRITE: Duration = Duration::from_secs(1);

/// How a session ends.
pub struct Ending {
    pub may_resume: bool,
    /// Gets notices of the processes that live on.
    pub done: Option<oneshot::Sender<Vec<String>>>,
}

/// Takes a session out of the registry however its task ends, a panic included.
struct Registration(Rc<Daemon>, SessionId);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.registry.borrow_mut().remove(self.1);
        self.0.save();
    }
}

/// Starts the task, whose task `build` makes from its entry.
fn spawn(
    daemon: &Rc<Daemon>,
    mut entry: SessionEntry,
    build: impl AsyncFnOnce(Rc<Daemon>, SessionEntry, Folder) -> io::Result<SessionTask> + 'static,
) {
    let (handle, mut messages) = SessionHandle::new();
    daemon.registry.borrow_mut().connect(entry.id, handle.clone());
    entry.handle = handle.clone();
    let span = tracing::info_span!("session", id = %entry.id, name = %entry.name);
    let daemon = daemon.clone();
    let life = async move {
        // Declared first, the task is dropped last: no record names a descriptor that is closed.
        let mut task;
        let registration = Registration(daemon.clone(), entry.id);
        let folder = Folder::of(&daemon.paths, entry.project.as_ref(), &entry.name);
        task = match build(daemon.clone(), entry, folder).await {
            Ok(task) => Box::new(task),
            Err(error) => {
                let cause = format!("Cannot read this session's history in {error}.");
                return handle.set_end_reason(Refusal::Other(cause));
            }
        };
        match task.serve(&mut messages).await {
            Ok(Ending { may_resume, done }) => {
                handle.set_end_reason(Refusal::NoSession("The session was closed.".into()));
                task.flush();
                drop((registration, messages));
                let _restart_waits = daemon.handover.try_read();
                let notices = task.close(may_resume).await;
                done.map(|done| done.send(notices));
            }
            Err(error) => tracing::error!("{error:#}"),
        }
    };
    spawn_local(life.instrument(span));
}

/// Registers a session for `call` and starts its task. It goes on from `resumed`, if given.
pub fn start(
    call: &Call,
    name: SessionName,
    config: &Config,
    spec: SessionSpec,
    resumed: Option<Resumption>,
) -> io::Result<SessionId> {
    let (Call { daemon, client, .. }, launch) = (call, &spec.launch);
    let shared = SharedMemory::create(RecordStore::PARTS)?;
    let (records, memory) = RecordStore::of(&shared)?;
    let entry = daemon.registry.borrow_mut().insert(
        client,
        call.replies.sequence,
        name,
        shared.number(),
        launch.shell.is_some(),
    );
    daemon.save();
    let (id, policy) = (entry.id, Policy::of(config));
    let counter = daemon.paths.of_host("ids");
    drop(daemon.disk.then(move || std::fs::write(counter, id.0.to_string())));
    let setup = Setup {
        directory: launch.directory.clone(),
        size: launch.size,
        program: launch.text(),
        creator: client.role,
        // The prompt box's gate judges a command by the rules of the session's own shell.
        launchers: if entry.name.is_private() {
            Launchers::none()
        } else {
            Launchers::new(&config.launchers)
        },
        attach_command: daemon.paths.command_line(&["attach", &id.to_string()]),
    };
    spawn(daemon, entry, async move |daemon, entry, folder| {
        let (mut history, past) =
            History::open(daemon.disk.clone(), folder, policy, memory).await?;
        history.opened(entry.project.as_ref(), &entry.name);
        let (size, mut session) = (setup.size, Session::new(clock::now(), setup, past));
        resumed.into_iter().for_each(|old| session.resume_in(old.directory.into(), old.inside));
        session.ensure_shell();
        let mut task = SessionTask::new(daemon, entry, session, history, spec, records, size);
        task.set_exports(Vec::new());
        tracing::info!("opened");
        Ok(task)
    });
    Ok(id)
}

/// Starts the task for a session that an earlier daemon left.
pub fn restore(
    daemon: &Rc<Daemon>,
    entry: SessionEntry,
    saved: Records,
    inherited: &mut InheritedFiles,
) {
    let Records { spec, checkpoint, screen, records, memory } = saved;
    let Checkpoint { session, history, shell, former_shells, own_size, watch_root, round } =
        checkpoint;
    let shell = shell.and_then(|shell| {
        let restored =
            ShellProcess::restore(shell, &spec.launch, daemon.run_folder.stem(entry.id), inherited);
        restored
            .inspect_err(|error| tracing::error!(session = %entry.id, "lost its shell: {error:#}"))
            .ok()
    });
    spawn(daemon, entry, async move |daemon, entry, folder| {
        let (history, past) = History::restore(daemon.disk.clone(), folder, history, memory).await;
        let mut session = Session::from_saved(session).ok_or(io::ErrorKind::InvalidData)?;
        let latest = past.entries.last().map(|entry| entry.id);
        session.restore(
            clock::now(),
            past,
            &[screen.bytes.into_vec(), history.recent(screen.offset)].concat(),
            shell.is_some(),
            daemon.office.follows_crash,
        );
        let mut task = SessionTask::new(daemon, entry, session, history, spec, records, own_size);
        task.shell = shell;
        task.former_shells = former_shells.into_iter().filter_map(Pid::from_raw).collect();
        task.former_shells.iter().for_each(|&leader| drop(spawn_local(processes::reap(leader))));
        task.old_listeners.close();
        if watch_root.is_some() && task.set_watch(watch_root.map(Into::into)).is_ok() {
            task.watch.iter().zip(latest).for_each(|((watch, _), id)| watch.note_missed(id));
        }
        task.follow_orphan();
        let unsaved = task.records.replay.recover(round);
        if !unsaved.is_empty() {
            task.session.on_output(clock::now(), unsaved);
        }
        task.flush();
        Ok(task)
    });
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
        Self {
            daemon,
            id: entry.id,
            viewers: Viewers::new(entry.handle.clone(), own_size),
            handle: entry.handle,
            session,
            effects: VecDeque::new(),
            history,
            flush_at: None,
            resumption: None,
            spec,
            records,
            shell: None,
            former_shells: Vec::new(),
            calls: HashMap::new(),
            old_listeners: OldListeners::default(),
            snapshot_at: None,
            watch: None,
            watches_started: 0,
        }
    }

    /// Has the shell's end reported, if it is not this daemon's child.
    fn follow_orphan(&self) {
        if let Some(leader) = self.leader().filter(|&leader| !processes::is_child(leader)) {
            let (daemon, handle) = (self.daemon.clone(), self.handle.clone());
            spawn_local(async move {
                handle.send(Message::Exited(leader, daemon.orphans.end_of(leader).await))
            });
        }
    }

    /// Whether the session has had no job, viewer, call or activity for `limit`.
    pub(super) fn has_idled(&self, limit: Duration) -> bool {
        let leaders: Vec<_> = self.former_shells.iter().copied().chain(self.leader()).collect();
        self.session.idle_since().is_some_and(|since| clock::now() - since >= limit)
            && self.viewers.count() == 0
            && self.calls.is_empty()
            && processes::on_terminals(&leaders).iter().all(|&pid| Some(pid) == self.leader())
    }

    /// Starts the session again. There is no terminal to drain while the old processes end.
    pub(super) async fn restart(&mut self, caller: Caller) {
        self.read_last_output();
        if self.session.on_restart(clock::now(), &caller) {
            let survivors = self.end_processes().await;
            processes::survivors_notice(&survivors)
                .into_iter()
                .for_each(|notice| self.session.notify(notice));
            self.viewers.reset_size(self.spec.launch.size, &mut self.session);
            self.session.ensure_shell();
        }
    }

    /// Closes the session, and returns notices of the processes that live on.
    async fn close(&mut self, may_resume: bool) -> Vec<String> {
        self.read_last_output();
        self.session.on_close(clock::now());
        self.flush();
        let written = self.history.close(may_resume);
        let survivors = self.end_processes().await;
        let _ = tokio::time::timeout(LAST_WRITE, written).await;
        tracing::info!("closed");
        let detached =
            (!may_resume).then(|| processes::detached_notice(self.id, &survivors)).flatten();
        processes::survivors_notice(&survivors).into_iter().chain(detached).collect()
    }

    /// Ends every process of the session's terminals, and returns those that would not go.
    async fn end_processes(&mut self) -> Vec<Pid> {
        if self.shell.is_none() {
            self.former_shells.retain(|&leader| !processes::exists(leader));
        }
        // The terminal hangs up now, and the channel stays until nothing can write to it.
        let (leader, _channel) =
            self.retire_shell().map(|shell| (shell.pty.leader(), shell.channel)).unzip();
        self.set_exports(Vec::new());
        self.carry_out_effects();
        let survivors = processes::end_terminals(&std::mem::take(&mut self.former_shells)).await;
        leader.map(|leader| spawn_local(processes::reap(leader)));
        survivors
    }
}
