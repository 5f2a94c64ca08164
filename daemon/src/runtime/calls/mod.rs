//! Carries out calls. Each kind has a function in a file here, and dropping its future cancels it.
//!
//! Most calls find their session with `opening`, and pass a [`SessionCall`] to its task.

mod attach;
mod cast;
mod close;
mod confinement;
mod daemon;
mod events;
mod forget;
mod fork;
mod grep;
mod history;
mod interrupt;
mod latest_line;
mod list;
mod locate;
mod log;
mod opening;
mod order;
mod person;
mod planning;
mod read_output;
mod relay;
mod run;
mod screen;
mod secrets;
mod send_keys;
mod start;
mod stream;
mod wait;
mod wait_many;
mod watch;
mod wording;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;

use cleat_proto::v2::{
    Acknowledged, Call, Describe, ProcessLimits, Refusal, Report, Retry, Sandbox,
};
use cleat_proto::{Identity, Role, SessionId, SessionName, Target, Timeout};
use futures_util::future::{FutureExt, LocalBoxFuture};
use rustix::process::Pid;

use self::opening::Intent;
pub use self::order::CallOrder;
use self::order::PlaceInOrder;
use super::context::Daemon;
use super::handle::{Answer, EngineCall, Extras, Message, SessionHandle};
use super::offload;
use super::registry::{CallKey, Found, SessionEntry};
use super::reply::{Guard, ReplySender};
use super::snapshot::Snapshot;
use crate::engine::{CallId, Caller, Moment, SessionCall};
use crate::store::Folder;

/// The session and the viewer that a call has attached, once it has.
pub type Attachment = Rc<OnceCell<(SessionHandle, CallId)>>;

/// What every call comes with.
pub struct CallContext {
    pub daemon: Rc<Daemon>,
    pub client: Arc<Identity>,
    pub limits: Arc<ProcessLimits>,
    /// What the client is confined to.
    pub sandbox: Option<Arc<Sandbox>>,
    pub replies: ReplySender,
    /// Set if the call was first made to an earlier daemon.
    pub retry: Option<Retry>,
    pub acknowledged: Option<Acknowledged>,
    pub attachment: Attachment,
    pub place: PlaceInOrder,
    /// What is to be kept until the result has been sent.
    pub until_sent: Cell<Guard>,
}

/// Carries out one call.
pub async fn carry_out(context: &CallContext, call: Call) -> Result<Report, Refusal> {
    if context.client.role == Role::Agent {
        return dispatch_in_turn(context, call).await;
    }
    let target = call.target().cloned();
    wording::for_command_line(dispatch_in_turn(context, call).await, target.as_ref())
}

async fn dispatch_in_turn(context: &CallContext, call: Call) -> Result<Report, Refusal> {
    context.place.reach_front().await;
    confinement::check_old_server(context, &call).await?;
    dispatch(context, call).await
}

/// Each kind of call has a box of its own size. One future for all would be as large as the
/// largest, and hundreds of calls can wait at once.
fn dispatch(context: &CallContext, call: Call) -> LocalBoxFuture<'_, Result<Report, Refusal>> {
    let intent = Intent::of(&call, context.client.role);
    match call {
        Call::Run(call) => run::carry_out(context, intent, call).boxed_local(),
        Call::ReadOutput(call) => read_output::carry_out(context, intent, call).boxed_local(),
        Call::Wait(call) if !call.sessions.is_empty() => {
            wait_many::carry_out(context, call).boxed_local()
        }
        Call::Wait(call) => wait::carry_out(context, intent, call).boxed_local(),
        Call::SendKeys(call) => send_keys::carry_out(context, intent, call).boxed_local(),
        Call::ReadScreen(call) => screen::read(context, intent, call).boxed_local(),
        Call::Resize(call) => screen::resize(context, intent, call).boxed_local(),
        Call::Watch(call) => watch::carry_out(context, intent, call).boxed_local(),
        Call::Interrupt(call) => interrupt::carry_out(context, intent, call).boxed_local(),
        Call::Close(_) => close::carry_out(context, intent).boxed_local(),
        Call::Start(call) => start::start(context, intent, call).boxed_local(),
        Call::Restart(call) => start::restart(context, intent, call).boxed_local(),
        Call::History(call) => history::carry_out(context, intent, call).boxed_local(),
        Call::Grep(call) => grep::carry_out(context, call).boxed_local(),
        Call::Log(call) if call.cast => cast::carry_out(context, call).boxed_local(),
        Call::Log(call) => log::carry_out(context, intent, call).boxed_local(),
        Call::Attach(call) => attach::carry_out(context, intent, call).boxed_local(),
        Call::List(call) => list::list(context, call).map(Ok).boxed_local(),
        Call::Describe(_) => list::describe(context, intent).boxed_local(),
        Call::LatestLine(call) => latest_line::carry_out(context, call).boxed_local(),
        Call::Locate(call) => locate::carry_out(context, call).boxed_local(),
        Call::Events(call) => events::carry_out(context, call).boxed_local(),
        Call::Forget(call) => forget::carry_out(context, call).boxed_local(),
        Call::SetSecret(call) => secrets::set(context, call).boxed_local(),
        Call::ListSecrets(_) => secrets::list(context).boxed_local(),
        Call::Welcome(_) => list::welcome(context).boxed_local(),
        Call::Status(_) => async { Ok(daemon::status(context)) }.boxed_local(),
        Call::StopDaemon(call) => daemon::stop(context, call).boxed_local(),
        Call::RestartDaemon(call) => daemon::restart(context, call).boxed_local(),
        call => {
            let refusal = Refusal::Unsupported(format!("This cleatd has no call {}.", call.name()));
            async { Err(refusal) }.boxed_local()
        }
    }
}

/// The process that a client means by `number`, if any could have it.
fn to_pid(number: u32) -> Option<Pid> {
    Pid::from_raw(number.try_into().ok()?)
}

impl CallContext {
    fn key(&self) -> CallKey {
        (self.client.id, self.replies.sequence())
    }

    /// The history folder of the session with this name in the client's project.
    fn folder(&self, name: &SessionName) -> Folder {
        Folder::of(&self.daemon.paths, self.client.project.as_ref(), name)
    }

    /// The same for a session that is not open. It is refused unless it has left a history.
    async fn folder_of_closed(&self, name: &SessionName) -> Result<Folder, Refusal> {
        let folder = Some(self.folder(name));
        let folder = offload::look_up("the history", || folder.filter(Folder::exists)).await?;
        folder.ok_or_else(|| self.daemon.registry.borrow().no_such_session(&self.client, name))
    }

    /// The history folder of an open session, which may be another project's.
    fn folder_of_open(&self, session: &SessionEntry) -> Folder {
        Folder::of(&self.daemon.paths, session.project.as_ref(), &session.name)
    }

    /// When the call was first sent, if this is a retry.
    fn first_sent(&self) -> Option<Moment> {
        self.retry.map(|retry| Moment::default() + retry.sent)
    }

    fn caller(&self, session: &SessionEntry) -> Caller {
        Caller {
            call: session.handle.next_call(),
            client: self.client.id,
            role: self.client.role,
            sequence: self.replies.sequence(),
            first_made: self.first_sent(),
        }
    }

    /// Makes a call to a session's engine.
    async fn call(&self, session: &SessionEntry, call: SessionCall) -> Result<Report, Refusal> {
        self.call_with(session, call, Extras::default()).await
    }

    /// The same, with `extras` for the session's task to keep beside the call.
    async fn call_with(
        &self,
        session: &SessionEntry,
        call: SessionCall,
        extras: Extras,
    ) -> Result<Report, Refusal> {
        let (caller, acknowledged) = (self.caller(session), self.acknowledged.clone());
        self.place.leave();
        let call = Box::new(EngineCall { caller, call, acknowledged, extras });
        Ok(secrets::mask_paths(self, session.handle.call(call).await?))
    }

    /// A session's state, directory and command. This uses up nothing that the client has not read.
    async fn describe(&self, session: &SessionEntry) -> Result<Report, Refusal> {
        self.look(session, SessionCall::Describe).await
    }

    /// Makes a call that only looks, and keeps this call's place in the order.
    async fn look(&self, session: &SessionEntry, call: SessionCall) -> Result<Report, Refusal> {
        let (caller, extras) = (self.caller(session), Extras::default());
        let call = Box::new(EngineCall { caller, call, acknowledged: None, extras });
        Ok(secrets::mask_paths(self, session.handle.call(call).await?))
    }

    /// A session's directory and variables. Its shell gets until the `timeout` to start.
    async fn snapshot(
        &self,
        session: &SessionEntry,
        timeout: Timeout,
    ) -> Result<Box<Snapshot>, Refusal> {
        self.look(session, SessionCall::Settle(timeout)).await?;
        let caller = self.caller(session);
        Ok(session.handle.request(|answer| Message::Snapshot(caller, answer)).await??)
    }

    /// The same for the session that an argument `from` names, if it is given.
    async fn snapshot_of(
        &self,
        from: Option<&Target>,
        timeout: Timeout,
    ) -> Result<Option<Box<Snapshot>>, Refusal> {
        let Some(from) = from else { return Ok(None) };
        self.open_default_if_meant(from).await?;
        let source = self.daemon.registry.borrow().find_open(&self.client, from)?;
        self.snapshot(&source, timeout).await.map(Some)
    }

    /// Opens the client's default shell, if `target` is the name that this is going to have. So
    /// `from: "main"` works in a client's first call.
    async fn open_default_if_meant(&self, target: &Target) -> Result<(), Refusal> {
        let found = self.daemon.registry.borrow().find(&self.client, target)?;
        if matches!(found, Found::Missing(_))
            && opening::find(self, &Target::Default).await? == found
        {
            let intent = Intent::of(&Describe::default().into(), self.client.role);
            // Opening a session can take a snapshot in turn, so this future needs a box.
            Box::pin(opening::enter(self, &intent)).await?;
        }
        Ok(())
    }

    /// Sends a session's task a message, and waits for its answer.
    async fn request<T>(
        &self,
        session: &SessionEntry,
        message: impl FnOnce(Answer<T>) -> Message,
    ) -> Result<T, Refusal> {
        self.place.leave();
        session.handle.request(message).await
    }

    /// Finds the call's session, has `serve` make the result, and adds any news from the others.
    async fn in_session(
        &self,
        intent: &Intent,
        serve: impl AsyncFnOnce(&SessionEntry) -> Result<Report, Refusal>,
    ) -> Result<Report, Refusal> {
        let session = opening::enter(self, intent).await?;
        Ok(self.conclude(&session, serve(&session).await?).await)
    }

    /// Completes the `report` that a session has given.
    async fn conclude(&self, session: &SessionEntry, mut report: Report) -> Report {
        let denial =
            session.sandbox.as_ref().and_then(|it| confinement::denial_notice(it, &report));
        report.add_notices(denial.into_iter().chain(secrets::notice(self, &report)));
        if session.is_fork() {
            fork::close_if_ended(self, session, &mut report).await;
        }
        self.with_news(report, Some(session.id))
    }

    /// As [`CallContext::in_session`], for a call that the engine answers by itself.
    async fn call_session(&self, intent: &Intent, call: SessionCall) -> Result<Report, Refusal> {
        self.in_session(intent, async |session| self.call(session, call).await).await
    }

    /// Adds a notice for each command that the client left running and that has ended, and for each
    /// error in a session that it has not read. The `current` session has given its own.
    fn with_news(&self, mut report: Report, current: Option<SessionId>) -> Report {
        let mut registry = self.daemon.registry.borrow_mut();
        let news = registry.take_news(self.client.id).filter(|news| Some(news.0.id) != current);
        report.add_notices(news.map(|(session, news)| {
            session.handle.send(Message::EndReported(self.client.id));
            format!("In session {}: {news}", session.name_for(&self.client))
        }));
        let alarms = registry.take_alarms(&self.client, current);
        drop(registry);
        if !alarms.is_empty() {
            self.daemon.save();
        }
        report.add_notices(alarms);
        report
    }
}
