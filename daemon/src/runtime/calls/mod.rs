//! Carries out one call. Dropping its future cancels it.

mod opening;
mod past;
mod stream;

use std::rc::Rc;

use cleat_proto::{
    Access, Action, Attach, ClientId, Field, Identity, Refusal, Report, Request, Run, SessionId,
    Start, State, Target, Timeout, VERSION, field,
};
use futures_util::future::join_all;

use super::connection::{Attachment, ReplySender};
use super::registry::{Attached, Found, SessionEntry};
use super::render::compile;
use super::search::{Conditions, OldListeners};
use super::task::{Extras, Message, SessionHandle};
use super::{Daemon, handover};
use crate::engine::{Caller, Keystrokes, SessionCall};

/// A call, with what it needs.
pub struct Call {
    pub daemon: Rc<Daemon>,
    pub client: Rc<Identity>,
    pub replies: ReplySender,
    pub attachment: Attachment,
}

/// The refusal for a bug.
pub fn internal_fault() -> Refusal {
    Refusal::Other(
        "cleatd hit an internal fault, which its log locates. Other sessions are unharmed; try \
         again."
            .into(),
    )
}

pub const TAKEN_OVER: &str = "Nothing was done: the person has attached to this session \
                              exclusively. You can still read it. Try again once they have \
                              detached, or name another session.";

/// The refusal for a client that would show a session its own output.
pub fn inside_itself(id: SessionId) -> Refusal {
    Refusal::Other(format!(
        "This runs inside session {id}, which would then show itself without end. Name another \
         session."
    ))
}

/// Keeps a terminal among the attached for as long as its call lasts.
struct AttachedGuard<'a>(&'a Daemon, Attached);

impl Drop for AttachedGuard<'_> {
    fn drop(&mut self) {
        self.0.registry.borrow_mut().detach(self.1);
    }
}

pub fn refusal(error: impl std::fmt::Display) -> Refusal {
    Refusal::Other(format!("{error:#}"))
}

impl Call {
    pub async fn carry_out(self, request: Request) -> Result<Report, Refusal> {
        match request {
            Request::Welcome => self.welcome().await,
            Request::Status => Ok(self.status()),
            Request::Restart(program) => {
                let restarted = handover::restart(&self.daemon, program.as_ref(), self.id()).await;
                restarted.map_err(|error| {
                    Refusal::Other(format!(
                        "The daemon goes on as it was, because it cannot move to {error:#}."
                    ))
                })?;
                Ok(self.status())
            }
            Request::Stop { force } => self.stop(force).await,
            Request::List { all, history } => {
                let sessions = self
                    .describe(history, |entry| all || entry.project == self.client.project)
                    .await;
                Ok(self.with_news(
                    Report(vec![Field::Version(VERSION.into()), Field::Sessions(sessions)]),
                    None,
                ))
            }
            Request::Session(target, Action::Start(start, timeout)) => {
                let (id, report) = self.start(&target, start, timeout).await?;
                Ok(self.with_news(report, Some(id)))
            }
            Request::Session(_, Action::Close)
                if let Some(name) = self.daemon.registry.borrow().closed_by(self.id()) =>
            {
                Ok(Report(vec![Field::Session(name), Field::Closed]))
            }
            Request::Session(target, action) => {
                if let Some(report) = self.recall(&target, &action).await? {
                    return Ok(report);
                }
                let entry = self.session(&target, &action)?;
                Ok(self.with_news(self.act(&entry, action).await?, Some(entry.id)))
            }
        }
    }

    /// What tells this call from every other, and not from its own retry.
    pub(super) fn id(&self) -> (ClientId, u64) {
        (self.client.id, self.replies.sequence)
    }

    fn status(&self) -> Report {
        Report(vec![
            Field::Pid(Some(std::process::id())),
            Field::Version(VERSION.into()),
            Field::Socket(self.daemon.paths.socket.to_string_lossy().into()),
            Field::Config(self.daemon.paths.config.to_string_lossy().into()),
            Field::SessionCount(self.daemon.registry.borrow().all().count() as u64),
        ])
    }

    fn with_news(&self, mut report: Report, current: Option<SessionId>) -> Report {
        report.add_notices(self.daemon.registry.borrow_mut().take_news(&self.client, current));
        report
    }

    fn caller(&self, handle: &SessionHandle) -> Caller {
        Caller {
            call: handle.next_call(),
            client: self.client.id,
            role: self.client.role,
            sequence: self.replies.sequence,
            first_made: self.replies.retry.map(|retry| retry.sent),
        }
    }

    async fn ask(&self, handle: &SessionHandle, ask: SessionCall) -> Result<Report, Refusal> {
        handle.ask(self.caller(handle), ask, Extras::default()).await
    }

    async fn run(&self, handle: &SessionHandle, run: Run) -> Result<Report, Refusal> {
        let (mut conditions, port, old) =
            (Conditions::of(&run.wait)?, run.wait.port, OldListeners::default());
        if port.is_some() {
            old.clone().count(false).await;
            conditions.old_listeners = Some(old.clone());
        }
        let mut report = handle
            .ask(self.caller(handle), SessionCall::Run(run), Extras { conditions, progress: None })
            .await?;
        // A command that starts a service can end between two looks at the port.
        if let (Some(port), Some(matched)) =
            (port, report.0.iter_mut().find(|field| **field == Field::Matched(false)))
        {
            *matched = Field::Matched(old.has_new(port.get(), None).await);
        }
        Ok(report)
    }

    async fn history(&self, handle: &SessionHandle, count: u32) -> Result<Field, Refusal> {
        let commands = handle.request(|reply| Message::History(count, reply)).await?;
        Ok(past::field(commands.await.map_err(|_| internal_fault())?))
    }

    pub(super) async fn describe(
        &self,
        history: u32,
        wanted: impl Fn(&SessionEntry) -> bool,
    ) -> Vec<Report> {
        let entries: Vec<_> = self
            .daemon
            .registry
            .borrow()
            .all()
            .filter(|entry| entry.is_visible_to(&self.client) && wanted(entry))
            .cloned()
            .collect();
        let reports = join_all(entries.into_iter().map(async |entry| {
            let mut details = self.ask(&entry.handle, SessionCall::Describe).await.ok()?;
            if history > 0 {
                details.push(self.history(&entry.handle, history).await.ok()?);
            }
            let names = [
                Field::Session(entry.name),
                Field::Id(entry.id),
                Field::Project(entry.project.to_string_lossy().into()),
            ];
            Some(Report(names.into_iter().chain(details.0).collect()))
        }));
        reports.await.into_iter().flatten().collect()
    }

    async fn welcome(&self) -> Result<Report, Refusal> {
        let registry = &self.daemon.registry;
        let mut sessions = self
            .describe(0, |entry| {
                entry.project == self.client.project
                    && !registry.borrow().is_anothers(entry, &self.client)
            })
            .await;
        let mut shell = None;
        if let Found::Live(id) = registry.borrow().find(&self.client, &Target::Default)?
            && let Some(default) =
                sessions.iter_mut().find(|session| field!(session, Id) == Some(&id))
        {
            default.push(Field::YourDefault);
            shell = field!(default, Shell).cloned();
        }
        // A fault in the config is left for the first call that needs a session.
        let shell = shell
            .or_else(|| Some(self.settings(Start::default()).ok()?.1.launch.shell?.to_string()));
        Ok(Report([Field::Sessions(sessions)].into_iter().chain(shell.map(Field::Shell)).collect()))
    }

    async fn stop(&self, force: bool) -> Result<Report, Refusal> {
        let sessions = if force { vec![] } else { self.describe(0, |_| true).await };
        let busy = sessions
            .iter()
            .filter(|session| !matches!(field!(session, State), Some(State::Idle | State::Exited)));
        let busy: Vec<_> = busy
            .filter_map(|session| {
                Some(format!("{} ({})", field!(session, Session)?, field!(session, Id)?))
            })
            .collect();
        if !busy.is_empty() {
            return Err(Refusal::Other(format!(
                "Commands are running in {}. Use --force to end them.",
                busy.join(", ")
            )));
        }
        self.daemon.stopping.cancel();
        Ok(Report::default())
    }

    pub(super) async fn await_start(
        &self,
        entry: &SessionEntry,
        timeout: Timeout,
    ) -> Result<Report, Refusal> {
        let mut report = self.ask(&entry.handle, SessionCall::Started(timeout)).await?;
        report.0.insert(0, Field::Session(entry.name.clone()));
        Ok(report)
    }

    async fn act(&self, entry: &SessionEntry, action: Action) -> Result<Report, Refusal> {
        let SessionEntry { name, handle, .. } = entry;
        let ask = match action {
            Action::Run(run) => return self.run(handle, run).await,
            Action::ReadNew { timeout, max_chars } => SessionCall::ReadNew(timeout, max_chars),
            Action::ReadStored(page) => SessionCall::ReadStored(page),
            Action::Wait(wait) => {
                let extras = Extras { conditions: Conditions::of(&wait)?, progress: None };
                return handle.ask(self.caller(handle), SessionCall::Wait(wait), extras).await;
            }
            Action::History(count) => return Ok(Report(vec![self.history(handle, count).await?])),
            Action::Log { command_id, follow, style } => {
                return stream::follow(
                    handle,
                    self.caller(handle),
                    SessionCall::Log(command_id, follow),
                    style,
                    &self.replies,
                )
                .await;
            }
            Action::SendKeys(keys) => {
                let pattern = keys
                    .pattern
                    .as_deref()
                    .map(|pattern| compile("pattern", pattern))
                    .transpose()?;
                SessionCall::SendKeys(Keystrokes::new(keys, pattern).map_err(Refusal::Other)?)
            }
            Action::ReadScreen { format, scrollback } => {
                SessionCall::ReadScreen(format, scrollback)
            }
            Action::Start(_, timeout) => return self.await_start(entry, timeout).await,
            Action::Restart(timeout) => {
                handle.request(|done| Message::Restart(self.caller(handle), done)).await?;
                return self.await_start(entry, timeout).await;
            }
            Action::Describe => {
                return self
                    .describe(0, |other| other.id == entry.id)
                    .await
                    .pop()
                    .ok_or_else(internal_fault);
            }
            Action::Interrupt { force } => SessionCall::Interrupt(force),
            Action::Resize(size) => {
                handle.request(|done| Message::Resize(size, done)).await?;
                return Ok(Report(vec![Field::Resized(size)]));
            }
            Action::Watch(path) => {
                let (root, scanned) = handle.request(|reply| Message::Watch(path, reply)).await??;
                if let Some(scanned) = scanned {
                    scanned.await.map_err(|_| internal_fault())?;
                }
                return Ok(Report(vec![Field::WatchRoot(
                    root.map(|root| root.to_string_lossy().into()),
                )]));
            }
            Action::Close => {
                self.daemon.registry.borrow_mut().note_closing(entry.id, self.id());
                let mut report = Report(vec![Field::Session(name.clone()), Field::Closed]);
                report.add_notices(handle.request(Message::Close).await?);
                return Ok(report);
            }
            Action::Attach(attach) => return self.attach(entry, attach).await,
            Action::Stream { command, recover_after, style } => {
                let ask = SessionCall::Stream(command, recover_after);
                return stream::follow(handle, self.caller(handle), ask, style, &self.replies)
                    .await;
            }
        };
        self.ask(handle, ask).await
    }

    async fn attach(
        &self,
        SessionEntry { id, handle, .. }: &SessionEntry,
        attach: Attach,
    ) -> Result<Report, Refusal> {
        let terminal = Attached {
            shows: *id,
            inside: self.client.inside,
            is_exclusive: attach.access == Access::Exclusive,
        };
        self.daemon.registry.borrow_mut().attach(terminal);
        let call = handle.next_call();
        let _guards = (AttachedGuard(&self.daemon, terminal), handle.cancel_on_drop(call));
        let _ = self.attachment.set((handle.clone(), call));
        let ended = handle
            .request(|reply| Message::Attach(call, self.replies.clone(), attach, reply))
            .await;
        ended.unwrap_or_else(|_| Ok(Report(vec![Field::Closed])))
    }
}
