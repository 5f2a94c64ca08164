//! The link to one lineage of daemons, and the calls that are open on it.
//!
//! When a daemon restarts or crashes, the link connects to its successor and repeats the open
//! calls, unnoticed by their callers. The successor knows which writes were done already.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cleat_proto::paths::Paths;
use cleat_proto::{
    Action, Codec, CodecError, Identity, Report, Request, ToClient, ToDaemon, ViewerEvent, uptime,
};
use futures_util::{SinkExt, StreamExt};
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{mpsc, oneshot};
use tokio_util::codec::FramedWrite;

use super::Error;
use super::connect::{self, Connection, Peer};

type Writer = FramedWrite<OwnedWriteHalf, Codec<ToClient>>;

/// A call that has had no reply.
struct Open {
    request: Request,
    caller: mpsc::Sender<ToClient>,
    /// When it was first sent, if it has been.
    sent: Option<Duration>,
    /// Taken once the whole of it has been written to a daemon.
    delivery: Option<oneshot::Sender<()>>,
    /// The last mark in its output, and how many bytes the caller has had since.
    mark: Option<u64>,
    past_mark: usize,
    /// How many of those bytes are still to come a second time.
    repeated: usize,
}

impl Open {
    /// The message that repeats the call, if it was sent.
    fn again(&mut self, sequence: u64) -> Option<ToDaemon> {
        let (sent, mut request) = (self.sent?, self.request.clone());
        request.shorten(uptime().saturating_sub(sent));
        // An attached terminal is redrawn instead.
        self.repeated = if self.mark.is_some() { self.past_mark } else { 0 };
        Some(ToDaemon::Again { sequence, request, mark: self.mark, sent })
    }

    /// Takes out of `bytes` what the caller has had already.
    fn note_output(&mut self, bytes: &mut Vec<u8>, mark: Option<u64>) {
        self.repeated -= bytes.drain(..self.repeated.min(bytes.len())).len();
        self.past_mark += bytes.len();
        if mark.is_some() {
            (self.mark, self.past_mark) = (mark, self.repeated);
        }
    }
}

/// The open calls, by sequence number.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<BTreeMap<u64, Open>>>);

impl Calls {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Open>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Who `message` is for.
    fn route(&self, message: &mut ToClient) -> Option<mpsc::Sender<ToClient>> {
        let mut calls = self.lock();
        match message {
            ToClient::Reply { sequence, .. } => Some(calls.remove(sequence)?.caller),
            ToClient::Notice { sequence, .. } => Some(calls.get(sequence)?.caller.clone()),
            ToClient::Output { sequence, bytes, mark } => {
                let call = calls.get_mut(sequence)?;
                call.note_output(bytes, *mark);
                Some(call.caller.clone())
            }
            ToClient::Hello { .. } => None,
        }
    }

    /// Writes `message`, and notes how far its call has got.
    async fn send(&self, frames: &mut Writer, message: ToDaemon) -> Result<(), CodecError> {
        let (ToDaemon::Call { sequence, .. } | ToDaemon::Again { sequence, .. }) = message else {
            return frames.send(message).await;
        };
        if let Some(call) = self.lock().get_mut(&sequence) {
            call.sent.get_or_insert_with(uptime);
        }
        frames.send(message).await?;
        if let Some(delivery) = self.lock().get_mut(&sequence).and_then(|call| call.delivery.take())
        {
            let _ = delivery.send(());
        }
        Ok(())
    }

    /// Carries messages both ways, starting with `opening`, until the connection ends.
    async fn converse(
        &self,
        Connection { mut incoming, outgoing, .. }: Connection,
        opening: Vec<ToDaemon>,
        queue: &mut mpsc::UnboundedReceiver<ToDaemon>,
    ) {
        let write = async {
            let mut frames = Writer::new(outgoing, Codec::default());
            for message in opening {
                self.send(&mut frames, message).await?;
            }
            while let Some(message) = queue.recv().await {
                self.send(&mut frames, message).await?;
            }
            Ok::<_, CodecError>(())
        };
        let read = async {
            while let Some(Ok(mut message)) = incoming.next().await {
                if let Some(caller) = self.route(&mut message) {
                    // Waiting here is what slows the daemon to the pace of a stream's reader.
                    let _ = caller.send(message).await;
                }
            }
        };
        // After a failed write, what the daemon sent before it went is still read.
        tokio::select! { Ok(()) = write => {}, () = read => {} }
    }
}

pub struct Link {
    /// The daemon that the link was opened to.
    pub daemon: Peer,
    outgoing: mpsc::UnboundedSender<ToDaemon>,
    calls: Calls,
}

impl Link {
    pub fn open(mut connection: Connection, paths: Paths, identity: Identity) -> Self {
        let (outgoing, mut queue) = mpsc::unbounded_channel();
        let link = Self { daemon: connection.daemon.clone(), outgoing, calls: Calls::default() };
        let (calls, lineage) = (link.calls.clone(), link.daemon.lineage);
        tokio::spawn(async move {
            loop {
                let mut opening = vec![ToDaemon::Hello(identity.clone())];
                opening.extend(
                    calls.lock().iter_mut().filter_map(|(sequence, call)| call.again(*sequence)),
                );
                calls.converse(connection, opening, &mut queue).await;
                if calls.lock().is_empty() {
                    break;
                }
                match connect::to_running(&paths).await {
                    // Any other daemon knows nothing of the calls, and would run them again.
                    Ok(next) if next.daemon.lineage == lineage => connection = next,
                    _ => break,
                }
            }
            queue.close();
            calls.lock().clear();
        });
        link
    }

    pub fn is_open(&self) -> bool {
        !self.outgoing.is_closed()
    }

    pub async fn closed(&self) {
        self.outgoing.closed().await;
    }

    /// Opens a call. The future gives it once a daemon has been sent it, or gives nothing if the
    /// link closed first, in which case none can have seen it.
    pub fn call(
        &self,
        sequence: u64,
        request: Request,
    ) -> impl Future<Output = Option<Call>> + use<> {
        let (caller, messages) = mpsc::channel(4);
        let (delivery, delivered) = oneshot::channel();
        let open = Open {
            request: request.clone(),
            caller,
            sent: None,
            delivery: Some(delivery),
            mark: None,
            past_mark: 0,
            repeated: 0,
        };
        self.calls.lock().insert(sequence, open);
        if self.outgoing.send(ToDaemon::Call { sequence, request }).is_err() {
            self.calls.lock().remove(&sequence);
        }
        let call =
            Call { sequence, messages, outgoing: self.outgoing.clone(), calls: self.calls.clone() };
        async { delivered.await.ok().map(|()| call) }
    }
}

/// What a call brings.
#[derive(Debug)]
pub enum Event {
    /// Part of a stream.
    Output(Vec<u8>),
    /// Something that the person should know now.
    Notice(String),
    /// The result, which ends the call.
    Reply(Report),
}

/// A call that is open. Dropping it cancels it.
pub struct Call {
    sequence: u64,
    messages: mpsc::Receiver<ToClient>,
    outgoing: mpsc::UnboundedSender<ToDaemon>,
    calls: Calls,
}

impl Call {
    /// Waits for what comes next.
    pub async fn next(&mut self) -> Result<Event, Error> {
        match self.messages.recv().await {
            Some(ToClient::Output { bytes, .. }) => Ok(Event::Output(bytes)),
            Some(ToClient::Notice { text, .. }) => Ok(Event::Notice(text)),
            Some(ToClient::Reply { result, .. }) => Ok(Event::Reply(result?)),
            Some(ToClient::Hello { .. }) | None => Err(Error::Lost),
        }
    }

    /// Waits for the result, and drops whatever comes before it.
    pub async fn result(mut self) -> Result<Report, Error> {
        loop {
            if let Event::Reply(report) = self.next().await? {
                return Ok(report);
            }
        }
    }

    /// Passes on what happened at an attached terminal.
    pub fn send(&self, event: ViewerEvent) {
        if let ViewerEvent::Resized(size) = event
            && let Some(call) = self.calls.lock().get_mut(&self.sequence)
            && let Request::Session(_, Action::Attach(attach)) = &mut call.request
        {
            attach.size = Some(size);
        }
        let _ = self.outgoing.send(ToDaemon::Viewer { sequence: self.sequence, event });
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.calls.lock().remove(&self.sequence).is_some() {
            let _ = self.outgoing.send(ToDaemon::Cancel { sequence: self.sequence });
        }
    }
}
