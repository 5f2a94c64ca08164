//! How other tasks talk to a session's task.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use cleat_proto::{Attach, ClientId, Refusal, Report, Size, ViewerEvent};
use rustix::process::Pid;
use tokio::sync::{mpsc, oneshot, watch};

use crate::engine::text::Bookmark;
use crate::engine::{CallId, Caller, SessionCall};
use crate::runtime::calls::internal_fault;
use crate::runtime::connection::ReplySender;
use crate::runtime::render::Draft;
use crate::runtime::search::Conditions;
use crate::store::{PastCommand, Selection};

/// Where a streaming call hears how its command is getting on.
pub struct Progress {
    /// The command's output so far, once it has started.
    pub range: watch::Sender<Option<Range<u64>>>,
    pub replies: ReplySender,
}

/// What the runtime keeps beside a call to the engine.
#[derive(Default)]
pub struct Extras {
    pub progress: Option<Progress>,
    pub conditions: Conditions,
}

/// A watched root, and a receiver that fires once it has been scanned.
pub type Watching = (Option<PathBuf>, Option<oneshot::Receiver<()>>);

pub enum Message {
    Call(Caller, SessionCall, oneshot::Sender<Result<Draft, Refusal>>, Box<Extras>),
    /// A round of a call's search is done.
    Searched(CallId, Option<Bookmark>),
    PortOpen(CallId),
    /// A client has been told of a command's end with another session's result.
    Heard(ClientId),
    History(u32, oneshot::Sender<oneshot::Receiver<Vec<PastCommand>>>),
    /// A call or a viewer has gone.
    Cancel(CallId),
    Inherit {
        heir: ClientId,
        predecessor: ClientId,
    },
    Select(Range<u64>, oneshot::Sender<(Selection, u16)>),
    Resize(Size, oneshot::Sender<()>),
    Watch(Option<OsString>, oneshot::Sender<Result<Watching, Refusal>>),
    /// The watch is ready for a command, so the shell can have its key.
    Baselined,
    Attach(CallId, ReplySender, Attach, oneshot::Sender<Result<Report, Refusal>>),
    Viewer(CallId, ViewerEvent),
    /// A viewer that fell behind has taken what it was sent.
    CaughtUp(CallId),
    /// A shell that is not this daemon's child has ended with this status, if that is known.
    Exited(Pid, Option<i32>),
    /// Replies once the old processes have ended.
    Restart(Caller, oneshot::Sender<()>),
    /// Writes an exact checkpoint, and stands still until the reply is dropped.
    Freeze(oneshot::Sender<oneshot::Sender<()>>),
    /// Replies with notices of the processes that live on.
    Close(oneshot::Sender<Vec<String>>),
    /// The same, but the next command for its name resumes it.
    Suspend(oneshot::Sender<Vec<String>>),
    /// Suspends the session if it has been idle for this long.
    Expire(Duration),
}

/// The address of a session's task.
#[derive(Debug, Clone)]
pub struct SessionHandle {
    messages: mpsc::UnboundedSender<Message>,
    calls: Rc<Cell<u64>>,
    /// Why the task has ended, for those who find it gone.
    end_reason: Rc<RefCell<Refusal>>,
}

/// Tells the session when a call's future is dropped.
pub struct CancelOnDrop<'a>(&'a SessionHandle, Option<CallId>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(call) = self.1 {
            self.0.send(Message::Cancel(call));
        }
    }
}

impl Default for SessionHandle {
    /// The address of no task.
    fn default() -> Self {
        Self::new().0
    }
}

impl SessionHandle {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Message>) {
        let (messages, inbox) = mpsc::unbounded_channel();
        (
            Self { messages, calls: Rc::default(), end_reason: Rc::new(internal_fault().into()) },
            inbox,
        )
    }

    pub fn set_end_reason(&self, end_reason: Refusal) {
        self.end_reason.replace(end_reason);
    }

    pub fn next_call(&self) -> CallId {
        self.calls.update(|calls| calls + 1);
        CallId(self.calls.get())
    }

    /// Sends a message that needs no answer.
    pub fn send(&self, message: Message) {
        let _ = self.messages.send(message);
    }

    /// Sends a message and waits for its answer.
    pub async fn request<T>(
        &self,
        message: impl FnOnce(oneshot::Sender<T>) -> Message,
    ) -> Result<T, Refusal> {
        let (reply, answer) = oneshot::channel();
        self.send(message(reply));
        answer.await.map_err(|_| self.end_reason.borrow().clone())
    }

    /// Makes a call to the engine, and completes its result.
    pub async fn ask(
        &self,
        caller: Caller,
        ask: SessionCall,
        extras: Extras,
    ) -> Result<Report, Refusal> {
        let mut cancel = self.cancel_on_drop(caller.call);
        let draft = self.request(|reply| Message::Call(caller, ask, reply, Box::new(extras))).await;
        cancel.1 = None;
        draft??.complete().await
    }

    pub fn cancel_on_drop(&self, call: CallId) -> CancelOnDrop<'_> {
        CancelOnDrop(self, Some(call))
    }
}
