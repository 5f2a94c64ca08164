//! The address of a session's task, and the messages that other tasks send to it.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use cleat_proto::v2::{Acknowledged, Attach, ProcessLimits, Refusal, Report};
use cleat_proto::{ClientId, Identity, Size, State, ViewerEvent};
use rustix::process::Pid;
use tokio::sync::{mpsc, oneshot, watch};

use super::refusals::internal_fault;
use super::render::Draft;
use super::reply::ReplySender;
use super::search::Conditions;
use super::snapshot::Snapshot;
use crate::engine::text::Bookmark;
use crate::engine::{CallId, CallKey, Caller, Piece, SessionCall, Standing};
use crate::os::inspect::RunningCommand;
use crate::store::Selection;

/// Where a session's task sends its answer to a message.
pub type Answer<T> = oneshot::Sender<T>;

/// A call for the engine, with what the task needs to serve it.
pub struct EngineCall {
    pub caller: Caller,
    pub call: SessionCall,
    /// The caller's earlier calls that it will never send again, if its protocol says.
    pub acknowledged: Option<Acknowledged>,
    pub extras: Extras,
}

/// What the task keeps beside a call while the engine has it.
#[derive(Default)]
pub struct Extras {
    pub stream: Option<StreamProgress>,
    pub conditions: Conditions,
    /// In a wait for many sessions: this one's place among them, and where it reports its standing.
    pub contest: Option<(usize, StandingSender)>,
}

type StandingSender = mpsc::UnboundedSender<(usize, CallId, Standing)>;

/// Where a streaming call hears how its command is getting on.
pub struct StreamProgress {
    /// The command's output so far, as a range of the log, once it has started.
    pub range: watch::Sender<Option<Range<u64>>>,
    pub replies: ReplySender,
}

/// A person's terminal that is to show the session.
pub struct NewViewer {
    pub call: CallId,
    pub attach: Attach,
    pub replies: ReplySender,
    /// Whether it was attached to an earlier daemon, and so has the scrollback already.
    pub is_returning: bool,
    /// Whether it gives only keys and a size, for a command whose output it gets by other means.
    pub is_keyboard: bool,
}

pub enum Message {
    Call(Box<EngineCall>, Answer<Result<Box<Draft>, Refusal>>),
    /// A call or a viewer has gone.
    Cancel(CallId),
    /// A round of a call's pattern search is done, and found a match that ends here or none.
    Searched(CallId, Option<Bookmark>),
    /// The screen has been searched for a call's pattern, and matched or not.
    ScreenSearched(CallId, bool),
    /// The port that a call waits for has a new listener.
    PortOpen(CallId),
    /// Asks a wait on many sessions to give this one's result. The answer says whether it will.
    Choose(CallId, Answer<bool>),
    /// Gives the session's directory and variables, unless this caller cannot have them.
    Snapshot(Caller, Answer<Result<Box<Snapshot>, String>>),
    /// Gives the running command, for a look at what it is doing.
    RunningCommand(Answer<Option<RunningCommand>>),
    /// Gives the latest line of the running command's output.
    LatestLine(Answer<Option<String>>),
    /// Describes what the person is doing in the session, if they are attached to it.
    PersonsWork(Answer<Option<String>>),
    /// The person is about to close or restart the session.
    PersonEnds,
    /// Says whether this client has yet to hear that the command with this id has ended or, if a
    /// state is given, that it waits for input in that state.
    IsNews(ClientId, u64, Option<State>, Answer<bool>),
    /// A client has been told of a command's end here, with another session's result.
    EndReported(ClientId),
    /// The session has become `successor`'s default, which reads on where `predecessor` stopped.
    HolderChanged {
        successor: ClientId,
        predecessor: ClientId,
    },
    /// The session is this client's default, and is to take its environment and limits.
    FollowClient(Arc<Identity>, Arc<ProcessLimits>),
    /// Hands the session's history to the disk, so that it can be read from there.
    Flush(Answer<()>),
    /// The daemon's secrets have changed.
    UpdateMasks(Answer<()>),
    /// Removes the command with this id, or else all, from the history and the screen.
    Forget(Option<u64>, Answer<Result<(), Refusal>>),
    /// Says whether the command with this id is so old that only the disk still knows of it.
    HasForgotten(u64, Answer<bool>),
    /// Gives a range of the log for reading, and the terminal's width.
    Select(Range<u64>, Answer<(Selection, u16)>),
    /// Gives the exact output that follows the bytes which a call has sent, once there is some.
    NextRelayed(CallKey, u64, Answer<Option<Piece>>),
    /// The call wants no more of the output that `NextRelayed` gives.
    CloseRelay(CallKey),
    Resize(Size, Answer<()>),
    /// Makes a path absolute, as the session's shell would.
    WatchPath(PathBuf, Answer<PathBuf>),
    /// Watches the files under a directory, or stops watching. The receiver in the answer fires
    /// once the files have been listed.
    Watch(Option<PathBuf>, Answer<Result<Option<oneshot::Receiver<()>>, String>>),
    /// The file watch has set earlier changes aside, so the shell can be given its command.
    WatchReady,
    /// Adds a viewer, and answers when it is dismissed.
    Attach(Box<NewViewer>, Answer<Result<Report, Refusal>>),
    Viewer(CallId, ViewerEvent),
    /// A viewer that fell behind has taken everything that it was sent.
    ViewerCaughtUp(CallId),
    /// A shell that is not this daemon's child has ended, with this status if that is known.
    OrphanExited(Pid, Option<i32>),
    /// Starts the session again, and answers once its old processes have ended.
    Restart(Caller, Answer<()>),
    /// Writes the last checkpoint before a handover. The task then does nothing more until the
    /// sender in its answer is dropped.
    Freeze(Answer<Result<oneshot::Sender<()>, String>>),
    /// Ends the session, and answers with notices about any processes that live on.
    Close(Answer<Vec<String>>),
    /// Ends a fork whose end has been given. Unless it `keeps_history`, nothing of it is left.
    Dispose {
        keeps_history: bool,
    },
    /// As `Close`, but the next call for the session's name resumes it.
    Suspend(Answer<Vec<String>>),
    /// Suspends the session if it has been idle for this long.
    SuspendIfIdle(Duration),
}

/// The address of a session's task.
#[derive(Debug, Clone)]
pub struct SessionHandle {
    messages: mpsc::UnboundedSender<Message>,
    last_call: Rc<Cell<u64>>,
    /// The refusal for those who find that the task has ended.
    end_reason: Rc<RefCell<Refusal>>,
}

/// Tells the session that a call has gone, if the call's future is dropped before it has a result.
pub struct CancelOnDrop<'a> {
    handle: &'a SessionHandle,
    call: Option<CallId>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(call) = self.call {
            self.handle.send(Message::Cancel(call));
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
    /// An address, and the receiver for its task.
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Message>) {
        let (messages, receiver) = mpsc::unbounded_channel();
        let end_reason = Rc::new(internal_fault().into());
        (Self { messages, last_call: Rc::default(), end_reason }, receiver)
    }

    pub fn set_end_reason(&self, reason: Refusal) {
        self.end_reason.replace(reason);
    }

    pub fn next_call(&self) -> CallId {
        self.last_call.update(|last| last + 1);
        CallId(self.last_call.get())
    }

    /// Sends a message that needs no answer.
    pub fn send(&self, message: Message) {
        let _ = self.messages.send(message);
    }

    /// Sends a message and waits for its answer.
    pub async fn request<T>(
        &self,
        message: impl FnOnce(Answer<T>) -> Message,
    ) -> Result<T, Refusal> {
        let (answer, answered) = oneshot::channel();
        self.send(message(answer));
        answered.await.map_err(|_| self.end_reason.borrow().clone())
    }

    /// Makes a call to the engine, and completes its result.
    pub async fn call(&self, call: Box<EngineCall>) -> Result<Report, Refusal> {
        let mut cancel = self.cancel_on_drop(call.caller.call);
        let draft = self.request(|answer| Message::Call(call, answer)).await;
        cancel.call = None;
        draft??.complete().await
    }

    pub fn cancel_on_drop(&self, call: CallId) -> CancelOnDrop<'_> {
        CancelOnDrop { handle: self, call: Some(call) }
    }
}
