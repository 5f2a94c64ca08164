//! One client's connection.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use cleat_proto::{
    Codec, Identity, Refusal, Report, Request, ToClient, ToDaemon, VERSION, handshake,
};
use futures_util::{FutureExt, SinkExt, StreamExt};
use rustix::net::Shutdown;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::{AbortHandle, spawn_local};
use tokio_util::codec::{FramedRead, FramedWrite};

use super::task::{Message, SessionHandle};
use super::{Daemon, calls};
use crate::engine::{CallId, Moment};
use crate::os::ssh_agent;

/// How long a new connection may stay silent.
const GREETING_TIME: Duration = Duration::from_secs(10);

/// How much streamed output may wait for one client.
const MOST_UNSENT: u32 = 512 << 10;

type Outgoing = (ToClient, Option<OwnedSemaphorePermit>);

/// How far a call had got with an earlier daemon.
#[derive(Debug, Clone, Copy)]
pub struct Retry {
    /// The offset in the log from which its output goes on.
    pub mark: Option<u64>,
    /// When it was first made.
    pub sent: Moment,
}

/// Where one call's messages go.
#[derive(Debug, Clone)]
pub struct ReplySender {
    /// The client's number for the call.
    pub sequence: u64,
    /// Set if the call was first made to an earlier daemon.
    pub retry: Option<Retry>,
    queue: mpsc::UnboundedSender<Outgoing>,
    room: Arc<Semaphore>,
}

impl ReplySender {
    fn send(&self, message: ToClient, room: Option<OwnedSemaphorePermit>) {
        // The client may have gone, and then its calls are being cancelled.
        let _ = self.queue.send((message, room));
    }

    fn reply(&self, result: Result<Report, Refusal>) {
        self.send(ToClient::Reply { sequence: self.sequence, result }, None);
    }

    /// Sends a notice ahead of the reply.
    pub fn notice(&self, text: String) {
        self.send(ToClient::Notice { sequence: self.sequence, text }, None);
    }

    fn share(bytes: &[u8]) -> u32 {
        bytes.len().min(MOST_UNSENT as usize) as u32
    }

    /// Sends output once the client has room for it.
    pub async fn output(&self, bytes: Vec<u8>, mark: Option<u64>) {
        let room = self.room.clone().acquire_many_owned(Self::share(&bytes)).await.ok();
        self.send(ToClient::Output { sequence: self.sequence, bytes, mark }, room);
    }

    /// Sends output if the client has room for it now, and says whether it had.
    pub fn try_output(&self, bytes: &[u8]) -> bool {
        let Ok(room) = self.room.clone().try_acquire_many_owned(Self::share(bytes)) else {
            return false;
        };
        self.send(
            ToClient::Output { sequence: self.sequence, bytes: bytes.into(), mark: None },
            Some(room),
        );
        true
    }

    /// Waits until the client has taken all the output sent so far.
    pub async fn drained(&self) {
        let _ = self.room.acquire_many(MOST_UNSENT).await;
    }
}

/// The session and viewer that a call has attached, once it has.
pub type Attachment = Rc<OnceCell<(SessionHandle, CallId)>>;

struct OpenCall {
    task: AbortHandle,
    attachment: Attachment,
}

/// Serves a connection until it closes. Its calls are then cancelled, and its commands go on.
/// Until it has said who it is, it can be `evicted`.
pub async fn serve(daemon: Rc<Daemon>, stream: UnixStream, evicted: oneshot::Receiver<()>) {
    if let Err(error) = converse(daemon, stream, evicted).await {
        tracing::debug!("dropped a connection: {error:#}");
    }
}

type Reader = FramedRead<OwnedReadHalf, Codec<ToDaemon>>;
type Writer = FramedWrite<OwnedWriteHalf, Codec<ToDaemon>>;

async fn greet(lineage: u64, mut stream: UnixStream) -> anyhow::Result<(Identity, Reader, Writer)> {
    handshake::exchange(&mut stream).await?;
    let (reader, writer) = stream.into_split();
    let (mut reader, mut writer) =
        (Reader::new(reader, Codec::default()), Writer::new(writer, Codec::default()));
    writer.send(ToClient::Hello { lineage, version: VERSION.into() }).await?;
    let ToDaemon::Hello(client) = reader.next().await.context("it closed")?? else {
        bail!("it sent no hello")
    };
    Ok((client, reader, writer))
}

async fn converse(
    daemon: Rc<Daemon>,
    stream: UnixStream,
    evicted: oneshot::Receiver<()>,
) -> anyhow::Result<()> {
    let peer = stream.peer_cred()?;
    ensure!(peer.uid() == rustix::process::geteuid().as_raw(), "it comes from user {}", peer.uid());
    let greeting = tokio::time::timeout(GREETING_TIME, greet(daemon.office.lineage, stream));
    let (client, mut messages, writer) = tokio::select! {
        greeted = greeting => greeted??,
        _ = evicted => bail!("too many connections are silent"),
    };
    ssh_agent::welcome(&daemon.paths, &client);

    let (queue, outgoing) = mpsc::unbounded_channel();
    let writer = spawn_local(write(writer, outgoing));
    let replies = ReplySender {
        sequence: 0,
        retry: None,
        queue,
        room: Arc::new(Semaphore::new(MOST_UNSENT as usize)),
    };
    let connection = Connection {
        daemon,
        client: Rc::new(client),
        calls: Rc::default(),
        replies,
        writer: writer.abort_handle(),
    };
    connection.daemon.registry.borrow_mut().arrive(connection.client.id, peer.pid());
    let stopping = &connection.daemon.stopping;
    let is_listening = connection.daemon.listening.token();
    while let Some(Some(message)) = stopping.run_until_cancelled(messages.next()).await {
        let message = message?;
        let is_retry = matches!(message, ToDaemon::Again { .. });
        connection.handle(message);
        if is_retry {
            // A terminal must be attached again before the keys that follow can reach it.
            tokio::task::yield_now().await;
        }
    }
    if stopping.is_cancelled() {
        // A call now fails to be written, so its client knows that the next daemon may have it.
        let _ = rustix::net::shutdown(messages.get_ref().as_ref(), Shutdown::Read);
        drop(is_listening);
        // The open calls still get their replies, and the process's end closes the connection.
        std::future::pending::<()>().await;
    }
    Ok(())
}

async fn write(mut frames: Writer, mut outgoing: mpsc::UnboundedReceiver<Outgoing>) {
    while let Some((message, _room)) = outgoing.recv().await {
        if let Err(error) = frames.send(message).await {
            return tracing::debug!(%error, "cannot write to a client");
        }
    }
}

struct Connection {
    daemon: Rc<Daemon>,
    client: Rc<Identity>,
    calls: Rc<RefCell<HashMap<u64, OpenCall>>>,
    replies: ReplySender,
    writer: AbortHandle,
}

impl Connection {
    fn begin(&self, sequence: u64, request: Request, retry: Option<Retry>) {
        let attachment = Attachment::default();
        let replies = ReplySender { sequence, retry, ..self.replies.clone() };
        let call = calls::Call {
            daemon: self.daemon.clone(),
            client: self.client.clone(),
            replies: replies.clone(),
            attachment: attachment.clone(),
        };
        let open = self.calls.clone();
        let task = spawn_local(async move {
            let result = std::panic::AssertUnwindSafe(call.carry_out(request)).catch_unwind().await;
            replies.reply(result.unwrap_or_else(|_| Err(calls::internal_fault())));
            open.borrow_mut().remove(&sequence);
        });
        self.calls
            .borrow_mut()
            .insert(sequence, OpenCall { task: task.abort_handle(), attachment });
    }

    fn handle(&self, message: ToDaemon) {
        match message {
            ToDaemon::Hello(_) => {}
            ToDaemon::Call { sequence, request } => self.begin(sequence, request, None),
            ToDaemon::Again { sequence, request, mark, sent } => {
                self.begin(sequence, request, Some(Retry { mark, sent: Moment::default() + sent }))
            }
            ToDaemon::Cancel { sequence } => {
                if let Some(call) = self.calls.borrow_mut().remove(&sequence) {
                    call.task.abort();
                }
            }
            ToDaemon::Viewer { sequence, event } => {
                if let Some(call) = self.calls.borrow().get(&sequence)
                    && let Some((handle, viewer)) = call.attachment.get()
                {
                    handle.send(Message::Viewer(*viewer, event));
                }
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.calls.take().values().for_each(|call| call.task.abort());
        self.writer.abort();
        self.daemon.registry.borrow_mut().depart(self.client.id);
    }
}
