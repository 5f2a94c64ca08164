//! One client's connection: the greeting, and then a task for each call.
//!
//! A client may use either protocol, even both at once. `incoming` turns its calls into those of
//! protocol 2, which is all that the rest of the daemon knows.

mod incoming;

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use cleat_proto::v2::{Call, FrameReader, ProcessLimits, Refusal, ToClient, ToDaemon};
use cleat_proto::{Identity, VERSION, handshake, limits};
use futures_util::{FutureExt, StreamExt};
use rustix::net::Shutdown;
use rustix::process::Pid;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio_util::codec::FramedRead;
use tokio_util::task::AbortOnDropHandle;

use self::incoming::{Incoming, NewCall};
use super::calls::{self, Attachment, CallContext, CallOrder};
use super::context::Daemon;
use super::handle::Message;
use super::offload;
use super::refusals::internal_fault;
use super::reply::ReplyQueue;
use crate::os::{self, ssh_agent};

/// How long a new connection may stay silent.
const GREETING_TIME: Duration = Duration::from_secs(10);
/// How long a client's first call waits for the links to ssh agents to be brought up to date.
const AGENT_LINK_TIME: Duration = Duration::from_secs(1);

const STRANDED: &str = "Nothing was done: cleat's state folder was deleted, so every session has \
                        ended and its history is gone. Call again to get a new shell. Session ids \
                        and command ids from before now mean nothing.";

type Messages = FramedRead<OwnedReadHalf, FrameReader<ToDaemon>>;

/// Serves a connection until it closes. Its calls are then cancelled, and its commands go on.
/// Until it has said who it is, it can be `evicted`.
pub async fn serve(daemon: Rc<Daemon>, stream: UnixStream, evicted: oneshot::Receiver<()>) {
    if let Err(error) = try_serve(daemon, stream, evicted).await {
        tracing::debug!("dropped a connection: {error:#}");
    }
}

async fn try_serve(
    daemon: Rc<Daemon>,
    mut stream: UnixStream,
    evicted: oneshot::Receiver<()>,
) -> anyhow::Result<()> {
    let peer = stream.peer_cred()?;
    ensure!(peer.uid() == rustix::process::geteuid().as_raw(), "it comes from user {}", peer.uid());
    let greet = async {
        let protocol = handshake::exchange(&mut stream).await?;
        let (reader, writer) = stream.into_split();
        let mut messages = Messages::new(reader, FrameReader::default());
        let (replies, writer) = ReplyQueue::new(writer);
        let writer = AbortOnDropHandle::new(spawn_local(writer));
        let lineage = daemon.handover.lineage;
        replies.send(&ToClient::Hello { lineage, version: VERSION.into() }, None);
        let Ok(ToDaemon::Hello(client)) = messages.next().await.context("it closed")?? else {
            bail!("it sent no hello")
        };
        tracing::debug!(protocol, pid = peer.pid(), role = %client.role, "a client connected");
        Ok((protocol, Arc::new(client), messages, replies, writer))
    };
    let (protocol, client, mut messages, replies, writer) = tokio::select! {
        greeted = tokio::time::timeout(GREETING_TIME, greet) => greeted??,
        _ = evicted => bail!("too many connections are silent"),
    };
    let is_listening = daemon.connections.token();
    let connection = Connection::new(daemon.clone(), client, peer.pid(), replies);
    // Only a client of a later protocol tells its limits.
    if let Some(pid) = peer.pid().and_then(Pid::from_raw).filter(|_| protocol == 1) {
        connection.limits.replace(os::limits::of_process(pid).into());
    }
    connection.update_agent_links().await;
    connection.read(&mut messages).await?;

    if daemon.stopping.is_cancelled() {
        stop_reading(&messages);
        drop(is_listening);
        // The open calls still get their replies, and the process's end closes the connection.
        std::future::pending::<()>().await;
    } else if daemon.is_stranded.get() {
        drop(connection);
        let _ = writer.await;
    }
    Ok(())
}

/// Makes the client's next write fail. It then knows that this daemon never saw that call, and can
/// give it to another.
fn stop_reading(messages: &Messages) {
    let _ = rustix::net::shutdown(messages.get_ref().as_ref(), Shutdown::Read);
}

/// A call that has had no reply. Dropping it cancels the call.
struct OpenCall {
    task: AbortOnDropHandle<()>,
    attachment: Attachment,
}

struct Connection {
    daemon: Rc<Daemon>,
    client: Arc<Identity>,
    limits: RefCell<Arc<ProcessLimits>>,
    replies: ReplyQueue,
    order: CallOrder,
    /// By sequence number.
    calls: Rc<RefCell<HashMap<u64, OpenCall>>>,
}

impl Connection {
    fn new(
        daemon: Rc<Daemon>,
        client: Arc<Identity>,
        pid: Option<i32>,
        replies: ReplyQueue,
    ) -> Self {
        let must_save = daemon.registry.borrow_mut().note_connected(client.clone(), pid);
        if must_save {
            daemon.save();
        }
        Self {
            daemon,
            client,
            limits: RefCell::default(),
            replies,
            order: CallOrder::default(),
            calls: Rc::default(),
        }
    }

    /// Gives this client's ssh agent to the shells whose own has gone.
    async fn update_agent_links(&self) {
        if let Some(socket) = ssh_agent::socket_of(&self.client) {
            let paths = self.daemon.paths.clone();
            offload::run_within(AGENT_LINK_TIME, move || ssh_agent::offer(&paths, &socket)).await;
        }
    }

    /// Handles messages until the client closes the connection, or the daemon stops.
    async fn read(&self, messages: &mut Messages) -> std::io::Result<()> {
        let stopping = &self.daemon.stopping;
        while let Some(Some(message)) = stopping.run_until_cancelled(messages.next()).await {
            match Incoming::of(message?) {
                Incoming::Call(call) if self.daemon.is_stranded.get() => {
                    stop_reading(messages);
                    self.replies
                        .sender(call.sequence, call.form)
                        .finish(Err(STRANDED.into()), None);
                }
                Incoming::Call(call) => {
                    let is_retry = call.retry.is_some();
                    self.begin(*call);
                    if is_retry {
                        // A terminal must be attached again before the keys that follow reach it.
                        tokio::task::yield_now().await;
                    }
                }
                Incoming::Cancel(sequence) => drop(self.calls.borrow_mut().remove(&sequence)),
                Incoming::Viewer(sequence, event) => {
                    if let Some(call) = self.calls.borrow().get(&sequence)
                        && let Some((handle, viewer)) = call.attachment.get()
                    {
                        handle.send(Message::Viewer(*viewer, event));
                    }
                }
                Incoming::Limits(limits) => drop(self.limits.replace(limits.into())),
                Incoming::Ignored => {}
            }
        }
        Ok(())
    }

    fn check_room(&self, call: Call) -> Result<Call, Refusal> {
        // Clients ask for the status to see whether the daemon is alive.
        if !matches!(call, Call::Status(_)) {
            limits::check_open_calls(self.calls.borrow().len())?;
        }
        Ok(call)
    }

    fn begin(&self, NewCall { sequence, form, call, retry, acknowledged, sandbox }: NewCall) {
        let replies = self.replies.sender(sequence, form);
        let call = match call.and_then(|call| self.check_room(call)) {
            Ok(call) => call,
            Err(refusal) => return replies.finish(Err(refusal), None),
        };
        let (attachment, sandbox) = (Attachment::default(), sandbox.map(Arc::new));
        // Clients ask for the status at any time, to see whether the daemon is alive.
        if !matches!(call, Call::Status(_)) {
            self.daemon.registry.borrow_mut().note_sandbox(self.client.id, sandbox.clone());
        }
        let context = CallContext {
            daemon: self.daemon.clone(),
            client: self.client.clone(),
            limits: self.limits.borrow().clone(),
            replies: replies.clone(),
            retry,
            acknowledged,
            sandbox,
            attachment: attachment.clone(),
            until_sent: Default::default(),
            place: self.order.join(&call, &self.client, &self.daemon.registry.borrow()),
        };
        let open_calls = self.calls.clone();
        let task = spawn_local(async move {
            let result = AssertUnwindSafe(calls::carry_out(&context, call)).catch_unwind().await;
            replies.finish(
                result.unwrap_or_else(|_| Err(internal_fault())),
                context.until_sent.take(),
            );
            open_calls.borrow_mut().remove(&sequence).map(|call| call.task.detach());
            context.daemon.call_ended.notify_one();
        });
        let task = AbortOnDropHandle::new(task);
        self.calls.borrow_mut().insert(sequence, OpenCall { task, attachment });
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        drop(self.calls.take());
        self.daemon.registry.borrow_mut().note_disconnected(self.client.id);
    }
}
