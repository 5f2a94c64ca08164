//! The link to one lineage of daemons: a task that writes the calls and routes the replies.
//!
//! When a daemon restarts or crashes, the link connects to its successor and repeats the open
//! calls, unnoticed by their callers. The successor knows which writes were done already.
//!
//! Every call ends. It gets an error if its reply cannot be decoded, if the daemon stays silent
//! although it was pinged, or if the connection keeps breaking.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cleat_proto::paths::Paths;
use cleat_proto::v2::{Frame, ProcessLimits, Report, ToClient, ToDaemon, Undecodable, field};
use cleat_proto::{Identity, Request, VERSION, ViewerEvent, uptime};
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{Notify, mpsc};

use super::Error;
use super::calls::{Calls, Question, Receivers, Update};
use super::connect::{self, Connection, Incoming, Peer, sleep_while_running};

/// How long the daemon may be silent, while calls are open, before it is pinged.
const PING_AFTER: Duration = Duration::from_secs(4);
/// How long it then has to send anything at all.
const PING_PATIENCE: Duration = Duration::from_secs(8);
/// A ping is a status call, which a daemon of any age answers. No other call has this number.
const PING_SEQUENCE: u64 = 0;

/// A call is given up once this many short connections in a row have broken under it. It may be
/// what crashes each daemon.
const MOST_BREAKS: u32 = 40;
const SHORT_CONNECTION: Duration = Duration::from_secs(10);
/// Each such break lengthens the pause before the next connection by this much.
const PAUSE_STEP: Duration = Duration::from_millis(10);

/// The kinds of streamed record that this release has a use for.
const ITEM_KINDS: [&str; 3] = ["event", "session", "stderr"];

/// What the task and the handles share.
struct Shared {
    paths: Paths,
    calls: Mutex<Calls>,
    wants_ping: AtomicBool,
    /// Wakes the writer.
    has_work: Notify,
    /// Wakes the timer for a silent daemon.
    has_calls: Notify,
}

/// A handle on the link. The task ends when the last one is dropped.
#[derive(Clone)]
pub struct Link {
    shared: Arc<Shared>,
    /// Carries nothing. Each end only tells whether the other is still there.
    task: mpsc::Sender<Infallible>,
}

impl Link {
    pub fn open(connection: Connection, paths: Paths, identity: Identity) -> Self {
        let shared = Arc::new(Shared {
            paths,
            calls: Mutex::new(Calls::new(connection.daemon.clone())),
            wants_ping: AtomicBool::new(false),
            has_work: Notify::new(),
            has_calls: Notify::new(),
        });
        let (task, handles) = mpsc::channel(1);
        let hello = ToDaemon::Hello(identity);
        tokio::spawn(Task { shared: shared.clone(), hello, handles }.run(connection));
        Self { shared, task }
    }

    /// The daemon that it is connected to, or last was.
    pub fn daemon(&self) -> Peer {
        self.shared.calls().daemon.clone()
    }

    pub fn is_open(&self) -> bool {
        !self.task.is_closed()
    }

    pub async fn closed(&self) {
        self.task.closed().await;
    }

    /// Makes a call, and returns once it has been written. It gives nothing if the link closed or
    /// its daemon changed first, in which case no daemon has seen the call.
    pub async fn call(
        &self,
        last_sequence: &AtomicU64,
        question: Question,
    ) -> Result<Option<Invocation>, Error> {
        let receivers = {
            let mut calls = self.shared.calls();
            if !self.is_open() || calls.daemon.protocol < question.protocol() {
                return Ok(None);
            }
            calls.open(last_sequence, question)?
        };
        self.shared.has_work.notify_one();
        self.shared.has_calls.notify_one();
        let mut call = Invocation { link: self.clone(), receivers };
        match (&mut call.receivers.written).await {
            Ok(()) => Ok(Some(call)),
            Err(_) => call.receivers.outcome.try_recv().ok().transpose().map(|_| None),
        }
    }
}

/// A call that is open. Dropping it cancels it.
pub struct Invocation {
    link: Link,
    receivers: Receivers,
}

impl Invocation {
    pub fn sequence(&self) -> u64 {
        self.receivers.sequence
    }

    /// Waits for what comes next. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Update, Error> {
        match self.receivers.updates.recv().await {
            Some(update) => Ok(update),
            None => {
                self.receivers.outcome.try_recv().unwrap_or(Err(Error::Lost)).map(Update::Reply)
            }
        }
    }

    /// Waits for the result, and drops whatever comes before it.
    pub async fn result(mut self) -> Result<Report, Error> {
        loop {
            if let Update::Reply(report) = self.next().await? {
                return Ok(report);
            }
        }
    }

    /// Waits for the next streamed record. There is none once the call has ended.
    pub async fn next_item(&mut self) -> Result<Option<Report>, Error> {
        loop {
            match self.next().await? {
                Update::Item(report) => return Ok(Some(report)),
                Update::Reply(_) => return Ok(None),
                Update::Output(_) | Update::Notice(_) => {}
            }
        }
    }

    /// Passes on what happened at an attached terminal.
    pub fn send(&self, event: ViewerEvent) {
        self.link.shared.calls().push_event(self.receivers.sequence, event);
        self.link.shared.has_work.notify_one();
    }
}

impl Drop for Invocation {
    fn drop(&mut self) {
        self.link.shared.calls().cancel(self.receivers.sequence);
        self.link.shared.has_work.notify_one();
    }
}

/// Why a connection is over.
enum Ending {
    /// The daemon has gone, or has sent something that is not a frame.
    Broken,
    /// The daemon did not answer a ping.
    Silent,
    /// Every handle has been dropped.
    Unused,
}

struct Task {
    shared: Arc<Shared>,
    hello: ToDaemon,
    handles: mpsc::Receiver<Infallible>,
}

impl Task {
    async fn run(mut self, mut connection: Connection) {
        let ending = loop {
            let connected = Instant::now();
            let next = match self.converse(connection).await {
                Ending::Broken => self.reconnect(connected.elapsed()).await,
                other => Err(other),
            };
            match next {
                Ok(next) => connection = next,
                Err(ending) => break ending,
            }
        };
        // No call can be opened after this, so the next step misses none.
        self.handles.close();
        self.shared.calls().end_all(|was_sent| match ending {
            Ending::Silent => Some(connect::silence(&self.shared.paths, was_sent)),
            Ending::Broken | Ending::Unused => was_sent.then_some(Error::Lost),
        });
    }

    /// Carries messages both ways until the connection ends.
    async fn converse(&mut self, connection: Connection) -> Ending {
        let shared = self.shared.clone();
        // After a failed write, what the daemon sent before it went is still read.
        tokio::select! {
            Ok(()) = self.write(connection.outgoing) => Ending::Unused,
            ending = shared.read(connection.incoming) => ending,
        }
    }

    /// Writes whatever is queued, until every handle has been dropped.
    async fn write(&mut self, mut socket: OwnedWriteHalf) -> io::Result<()> {
        let encode = |message: &ToDaemon| Frame::new(message).map_err(io::Error::other);
        let ping = encode(&ToDaemon::Call { sequence: PING_SEQUENCE, request: Request::Status })?;
        socket.write_all(encode(&self.hello)?.as_bytes()).await?;
        // A daemon of protocol 1 would close the connection on a message that it does not know.
        if self.shared.calls().daemon.protocol > 1 {
            socket.write_all(encode(&ToDaemon::Limits(ProcessLimits::own()))?.as_bytes()).await?;
        }
        loop {
            // A ping goes first, so that a long queue does not make the daemon look silent.
            if self.shared.wants_ping.swap(false, Ordering::Relaxed) {
                socket.write_all(ping.as_bytes()).await?;
            }
            let (frame, began) = (self.shared.calls().next_frame(), uptime());
            match frame {
                Some(frame) => {
                    socket.write_all(frame.as_bytes()).await?;
                    self.shared.calls().note_written(began);
                }
                None => tokio::select! {
                    biased;
                    () = self.shared.has_work.notified() => {}
                    None = self.handles.recv() => return Ok(()),
                },
            }
        }
    }

    /// Connects to the successor of a daemon whose connection `lasted` so long, if any call still
    /// needs one.
    async fn reconnect(&self, lasted: Duration) -> Result<Connection, Ending> {
        let shared = &self.shared;
        let breaks = shared.calls().note_break(lasted < SHORT_CONNECTION, MOST_BREAKS, || {
            shared.error(format!(
                "the connection broke {MOST_BREAKS} times in a row, so the call was given up. It \
                 may have run. See {}",
                shared.paths.of_host("log").display()
            ))
        });
        if shared.calls().is_empty() {
            return Err(Ending::Broken);
        }
        if breaks > 1 {
            tokio::time::sleep(PAUSE_STEP * (breaks - 1)).await;
        }
        let next = connect::to_running(&shared.paths).await.map_err(|error| {
            if connect::is_silence(&error) { Ending::Silent } else { Ending::Broken }
        })?;
        let Peer { protocol, version, lineage } = &next.daemon;
        let mut calls = shared.calls();
        // Any other daemon knows nothing of the calls, and would run them again.
        if *lineage != calls.daemon.lineage {
            return Err(Ending::Broken);
        }
        calls.resume(next.daemon.clone(), || {
            shared.error(format!(
                "during the call it went back to {version}, whose protocol {protocol} is too old \
                 for this cleat {VERSION}. The call may have run"
            ))
        });
        Ok(next)
    }
}

impl Shared {
    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn error(&self, cause: String) -> Error {
        Error::Connect(self.paths.socket.clone(), io::Error::new(ErrorKind::InvalidData, cause))
    }

    async fn read(&self, mut incoming: Incoming) -> Ending {
        loop {
            let message = tokio::select! {
                biased;
                message = incoming.next() => message,
                () = self.await_silence() => return Ending::Silent,
            };
            let Some(Ok(message)) = message else { return Ending::Broken };
            if let Some((caller, update)) = self.route(message) {
                // Waiting here is what slows the daemon to the pace of a stream's reader. No timer
                // runs meanwhile, so a slow reader is not taken for a silent daemon.
                let _ = caller.send(update).await;
            }
        }
    }

    /// Returns once the daemon has ignored a ping. Each message from the daemon starts it anew, and
    /// it sets no timer while no call is open.
    async fn await_silence(&self) {
        loop {
            while self.calls().is_empty() {
                self.has_calls.notified().await;
            }
            tokio::time::sleep(PING_AFTER).await;
            if !self.calls().is_empty() {
                self.wants_ping.store(true, Ordering::Relaxed);
                self.has_work.notify_one();
                return sleep_while_running(PING_PATIENCE).await;
            }
        }
    }

    /// Ends the call that `message` answers, or else says what to pass on to which caller.
    fn route(
        &self,
        message: Result<ToClient, Undecodable>,
    ) -> Option<(mpsc::Sender<Update>, Update)> {
        let mut calls = self.calls();
        let undecodable =
            |cause| self.error(format!("the call may have run, but its reply was lost: {cause}"));
        match message {
            Ok(ToClient::Output { sequence, mut bytes, mark }) => {
                calls.note_output(sequence, &mut bytes, mark);
                return Some((calls.updates(sequence)?, Update::Output(bytes)));
            }
            Ok(ToClient::Notice { sequence, text }) => {
                return Some((calls.updates(sequence)?, Update::Notice(text)));
            }
            Ok(ToClient::Item(item)) if ITEM_KINDS.contains(&item.kind.as_str()) => {
                let sequence = item.sequence;
                match item.report() {
                    Ok(report) => {
                        calls.note_output(sequence, &mut Vec::new(), field!(report, Mark).copied());
                        calls.note_progress(sequence);
                        return Some((calls.updates(sequence)?, Update::Item(report)));
                    }
                    // To go on without it would leave a gap that the caller cannot see.
                    Err(cause) => {
                        calls.fail(sequence, undecodable(cause));
                        self.has_work.notify_one();
                    }
                }
            }
            Ok(ToClient::Reply { sequence, result }) => {
                calls.end(sequence, result.map(Into::into).map_err(Error::Refused));
            }
            Ok(ToClient::Done(done)) => {
                let sequence = done.sequence;
                let result = done.result().map_err(undecodable);
                calls.end(sequence, result.and_then(|result| result.map_err(super::refused)));
            }
            Err(Undecodable { call: Some((sequence, _)), cause, .. }) => {
                calls.fail(sequence, undecodable(format!("it {cause}")));
                self.has_work.notify_one();
            }
            // A kind of message or item that this release has no use for.
            Ok(_) | Err(_) => {}
        }
        None
    }
}
