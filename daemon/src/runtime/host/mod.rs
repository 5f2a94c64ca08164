//! The task that owns one session. It feeds the engine events, and `effects` carries out what
//! the engine decides. It never waits for anything but its next event, so the terminal is always
//! drained.

mod effects;
mod mailbox;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use cleat_proto::config::Config;
use cleat_proto::{
    Access, ClientId, Field, Identity, Refusal, Report, SessionId, SessionName, ViewerEvent,
};
use rustix::process::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;

use self::mailbox::Watching;
pub use self::mailbox::{Extras, Mailbox, Message, Progress};
use super::conditions::OldListeners;
use super::results::Draft;
use super::shell::LiveShell;
use super::viewers::{Viewer, Viewers};
use super::{Daemon, calls};
use crate::engine::{Ask, CallId, Launchers, Session, Setup};
use crate::os::launch::Recipe;
use crate::os::processes;
use crate::os::watch::Watch;
use crate::store::History;

/// How long history gathers before it is written.
const FLUSH_DELAY: Duration = Duration::from_millis(200);

/// The most output handled before other tasks get a turn.
const CHUNK: usize = 64 << 10;

thread_local! {
    /// One buffer serves every session, since only one reads at a time.
    static BUFFER: std::cell::RefCell<Vec<u8>> = vec![0; CHUNK].into();
}

struct OpenCall {
    reply: oneshot::Sender<Result<Draft, Refusal>>,
    extras: Extras,
    describes: bool,
}

struct Host {
    daemon: Rc<Daemon>,
    id: SessionId,
    mailbox: Mailbox,
    session: Session,
    history: History,
    flush_at: Option<Instant>,
    recipe: Recipe,
    shell: Option<LiveShell>,
    /// Earlier shells whose background jobs may live on.
    former_shells: Vec<Pid>,
    /// The exported variables, as the shell last reported them.
    exports: Vec<u8>,
    calls: HashMap<CallId, OpenCall>,
    viewers: Viewers,
    launchers: Launchers,
    old_listeners: OldListeners,
    census_at: Option<Instant>,
    watch: Option<Watch>,
    watches_started: u64,
}

/// Takes a session out of the registry however its task ends, a panic included.
struct Registration(Rc<Daemon>, SessionId);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.registry.borrow_mut().remove(self.1);
    }
}

/// Registers a session for `client` and starts its task.
pub fn start(
    daemon: &Rc<Daemon>,
    client: &Identity,
    name: SessionName,
    config: Config,
    recipe: Recipe,
) -> SessionId {
    let (mailbox, mut inbox) = Mailbox::new(calls::internal_fault().0);
    let id = daemon.registry.borrow_mut().insert(
        client,
        name.clone(),
        mailbox.clone(),
        recipe.shell.is_some(),
    );
    let span = tracing::info_span!("session", %id, %name);
    let (daemon, project) = (daemon.clone(), PathBuf::from(&client.project));
    let launchers = Launchers::new(&config.launchers);
    let setup = Setup {
        directory: recipe.directory.clone(),
        size: recipe.size,
        program: recipe.text(),
        creator: client.role,
        launchers: launchers.clone(),
        attach_command: daemon.paths.command_line(&["attach", &id.to_string()]),
    };
    let task = async move {
        let registration = Registration(daemon.clone(), id);
        let cap = u64::from(config.max_command_output_mib.get()) << 20;
        let (mut history, past) =
            match History::open(daemon.disk.clone(), &daemon.paths, &project, &name, cap).await {
                Ok(opened) => opened,
                Err(error) => {
                    return mailbox
                        .set_farewell(format!("Cannot read this session's history in {error}."));
                }
            };
        history.opened(&project, &name);
        let mut host = Host {
            session: Session::new(Instant::now(), setup, past, history.end()),
            launchers,
            old_listeners: OldListeners::default(),
            census_at: None,
            viewers: Viewers::new(mailbox.clone(), recipe.size),
            daemon,
            id,
            mailbox,
            history,
            flush_at: None,
            recipe,
            shell: None,
            former_shells: Vec::new(),
            exports: Vec::new(),
            calls: HashMap::new(),
            watch: None,
            watches_started: 0,
        };
        tracing::info!("opened");
        match host.serve(&mut inbox).await {
            Ok(closed) => {
                host.mailbox.set_farewell("The session was closed.".into());
                drop((registration, inbox));
                let _ = closed.send(host.close().await);
            }
            Err(error) => tracing::error!("{error:#}"),
        }
    };
    tokio::task::spawn_local(task.instrument(span));
    id
}

impl Host {
    /// Serves until the session is to be closed, and returns whom to tell when it is.
    async fn serve(
        &mut self,
        inbox: &mut mpsc::UnboundedReceiver<Message>,
    ) -> anyhow::Result<oneshot::Sender<Option<String>>> {
        let mut child_ends = signal(SignalKind::child())?;
        let timer = tokio::time::sleep(Duration::ZERO);
        tokio::pin!(timer);
        loop {
            self.carry_out_effects();
            if self.flush_at.is_none() && self.history.is_dirty() {
                self.flush_at = Some(Instant::now() + FLUSH_DELAY);
            }
            let deadline = self
                .session
                .deadline()
                .into_iter()
                .chain(self.flush_at)
                .chain(self.census_at)
                .min();
            if let Some(deadline) = deadline {
                timer.as_mut().reset(deadline.into());
            }
            tokio::select! {
                biased;
                Some(message) = inbox.recv() => match message {
                    Message::Close(closed) => return Ok(closed),
                    Message::Restart(client, done) => {
                        self.restart(client).await;
                        let _ = done.send(());
                    }
                    message => self.handle(message),
                },
                _ = child_ends.recv() => self.check_exit(),
                () = &mut timer, if deadline.is_some() => self.on_deadline(),
                ready = LiveShell::ready(&mut self.shell) => {
                    ready?;
                    if self.read_output() == CHUNK {
                        self.carry_out_effects();
                        tokio::task::yield_now().await;
                    }
                }
            }
        }
    }

    /// Gives the engine one chunk of output, and returns its length.
    fn read_output(&mut self) -> usize {
        let Some(shell) = &self.shell else { return 0 };
        BUFFER.with_borrow_mut(|buffer| {
            let length = shell.pty.read(buffer);
            if length > 0 {
                self.session.on_output(Instant::now(), &buffer[..length]);
            }
            length
        })
    }

    /// Gives the engine what an ended shell has left, without chasing a job that prints on.
    fn read_last_output(&mut self) {
        for _ in 0..4 {
            self.read_output();
        }
    }

    fn on_deadline(&mut self) {
        let now = Instant::now();
        if self.flush_at.take_if(|at| *at <= now).is_some() {
            self.history.flush();
        }
        if self.census_at.take_if(|at| *at <= now).is_some() {
            tokio::task::spawn_local(self.old_listeners.clone().count(true));
        }
        self.session.on_deadline(now);
    }

    fn check_exit(&mut self) {
        let Some(status) = self.shell.as_ref().and_then(|shell| shell.pty.reap()) else { return };
        tracing::info!(status, "the shell exited");
        self.read_last_output();
        self.retire_shell();
        self.carry_out_effects();
        let was_starting = self.session.is_starting();
        self.session.on_exit(Instant::now(), status);
        self.carry_out_effects();
        if self.recipe.shell.is_none() || self.session.follows_person() || was_starting {
            self.dismiss_viewers(status, self.recipe.shell.is_none() || was_starting);
        }
        if !self.viewers.is_empty() {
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

    /// Hangs up the terminal, keeping what a later shell and a later close need.
    fn retire_shell(&mut self) {
        self.receive_exports();
        self.former_shells.retain(|&leader| !processes::on_terminals(&[leader]).is_empty());
        self.former_shells.extend(self.shell.take().map(|shell| shell.pty.leader()));
    }

    fn receive_exports(&mut self) {
        if let Some(exports) = self.shell.as_mut().and_then(|shell| shell.channel.receive_exports())
        {
            self.exports = exports;
        }
    }

    fn handle(&mut self, message: Message) {
        let now = Instant::now();
        match message {
            Message::Call(caller, ask, reply, extras) => {
                let describes = matches!(ask, Ask::Describe);
                self.calls.insert(caller.call, OpenCall { reply, extras: *extras, describes });
                self.session.on_call(now, caller, ask);
            }
            Message::Cancel(call) => {
                self.calls.remove(&call);
                self.viewers.remove(call, &mut self.session);
                self.session.on_cancel(now, call);
            }
            Message::Searched(call, found) => self.session.on_searched(now, call, found),
            Message::PortOpen(call) => self.session.on_matched(now, call),
            Message::Heard(client) => self.session.note_heard(client),
            Message::History(count, reply) => drop(reply.send(self.history.latest(count))),
            Message::Inherit { heir, predecessor } => self.session.inherit(heir, predecessor),
            Message::Select(range, reply) => {
                drop(reply.send((self.history.select(&[range]), self.session.size().cols.get())))
            }
            Message::Resize(size, done) => {
                self.viewers.set_own_size(size, &mut self.session);
                let _ = done.send(());
            }
            Message::Watch(path, reply) => drop(reply.send(self.set_watch(path))),
            Message::Baselined => self.shell.iter_mut().for_each(LiveShell::resume_input),
            Message::Attach(_, _, attach, reply)
                if self.shell.as_ref().and_then(|shell| shell.pty.device())
                    == Some(attach.device) =>
            {
                let _ = reply.send(Err(calls::inside_itself(self.id)));
            }
            Message::Attach(call, outlet, attach, reply) => {
                self.session.ensure_shell();
                if attach.access == Access::Exclusive {
                    self.session.refuse_turns(calls::TAKEN_OVER);
                }
                self.viewers.add(Viewer::new(call, outlet, attach, reply), &mut self.session);
                if let Some(status) = self.session.exit_status() {
                    self.dismiss_viewers(status, true);
                }
            }
            Message::Viewer(call, ViewerEvent::Typed(bytes)) => {
                self.viewers.type_keys(call, bytes, &mut self.session)
            }
            Message::Viewer(call, ViewerEvent::Resized(size)) => {
                self.viewers.resize(call, size, &mut self.session)
            }
            Message::CaughtUp(call) => self.viewers.catch_up(call, &mut self.session),
            // These take time, so `serve` has dealt with them.
            Message::Restart(..) | Message::Close(_) => {}
        }
    }

    fn set_watch(&mut self, path: Option<OsString>) -> Result<Watching, Refusal> {
        let Some(path) = path else {
            self.watch = None;
            return Ok((None, None));
        };
        let path = self.session.directory().join(self.recipe.expand_home(Path::new(&path)));
        let unusable = |why: &dyn std::fmt::Display| {
            Refusal(format!(
                "`path` must be a directory, and {} is not one: {why}.",
                path.display()
            ))
        };
        let root = path.canonicalize().map_err(|error| unusable(&error))?;
        if !root.is_dir() {
            return Err(unusable(&"it is a file"));
        }
        self.watches_started += 1;
        let marker =
            self.daemon.run_folder.join(format!("{}-{}.marker", self.id.0, self.watches_started));
        let watch = Watch::start(root.clone(), marker)
            .map_err(|error| Refusal(format!("Cannot start the watch: {error}.")))?;
        Ok((Some(root), Some(self.watch.insert(watch).baseline())))
    }

    /// Starts the session again. There is no terminal to drain while the old processes end.
    async fn restart(&mut self, client: ClientId) {
        self.read_last_output();
        self.session.on_restart(Instant::now(), client);
        if let Some(notice) = self.end_processes().await {
            self.session.notify(notice);
        }
        self.exports = Vec::new();
        self.viewers.reset_size(self.recipe.size, &mut self.session);
        self.session.ensure_shell();
    }

    /// Closes the session, and returns a notice if any process would not end.
    async fn close(mut self) -> Option<String> {
        self.read_last_output();
        self.session.on_close(Instant::now());
        let notice = self.end_processes().await;
        tracing::info!("closed");
        notice
    }

    async fn end_processes(&mut self) -> Option<String> {
        self.carry_out_effects();
        self.history.flush();
        // An id that has been reused names somebody else's processes.
        self.former_shells.retain(|&leader| !processes::exists(leader));
        // The terminal hangs up now, and the channel stays until nothing can write to it.
        let (leader, _channel) =
            self.shell.take().map(|shell| (shell.pty.leader(), shell.channel)).unzip();
        self.former_shells.extend(leader);
        let survivors = processes::end_terminals(&std::mem::take(&mut self.former_shells)).await;
        leader.map(|leader| tokio::task::spawn_local(processes::reap(leader)));
        processes::survivors_notice(&survivors)
    }
}
