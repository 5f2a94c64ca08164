//! One connection, and the calls that are open on it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cleat_proto::{Codec, Identity, Report, Request, ToClient, ToDaemon, ViewerEvent};
use futures_util::{SinkExt, StreamExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, FramedWrite};

use super::Error;

/// The open calls, by sequence number.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<HashMap<u64, mpsc::Sender<ToClient>>>>);

impl Calls {
    fn lock(&self) -> MutexGuard<'_, HashMap<u64, mpsc::Sender<ToClient>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Link {
    outgoing: mpsc::UnboundedSender<ToDaemon>,
    calls: Calls,
}

impl Link {
    /// Takes over a stream on which the handshake is done.
    pub fn open(stream: UnixStream, identity: Identity) -> Self {
        let (outgoing, mut queue) = mpsc::unbounded_channel();
        let _ = outgoing.send(ToDaemon::Hello(identity));
        let calls = Calls::default();
        let open = calls.clone();
        tokio::spawn(async move {
            let (reader, writer) = stream.into_split();
            let write = async {
                let mut frames = FramedWrite::new(writer, Codec::<ToClient>::default());
                while let Some(message) = queue.recv().await
                    && frames.send(message).await.is_ok()
                {}
            };
            let read = async {
                let mut messages = FramedRead::new(reader, Codec::<ToClient>::default());
                while let Some(Ok(message)) = messages.next().await {
                    let (ToClient::Reply { sequence, .. }
                    | ToClient::Output { sequence, .. }
                    | ToClient::Notice { sequence, .. }) = message;
                    let call = open.lock().get(&sequence).cloned();
                    if let Some(call) = call {
                        // Waiting here is what slows the daemon to the pace of a stream's reader.
                        let _ = call.send(message).await;
                    }
                }
            };
            tokio::select! { () = write => {}, () = read => {} }
            queue.close();
            open.lock().clear();
        });
        Self { outgoing, calls }
    }

    pub fn is_open(&self) -> bool {
        !self.outgoing.is_closed()
    }

    pub async fn closed(&self) {
        self.outgoing.closed().await;
    }

    pub fn call(&self, sequence: u64, request: Request) -> Call {
        let (sender, messages) = mpsc::channel(4);
        self.calls.lock().insert(sequence, sender);
        if self.outgoing.send(ToDaemon::Call { sequence, request }).is_err() {
            self.calls.lock().remove(&sequence);
        }
        Call {
            sequence,
            messages,
            outgoing: self.outgoing.clone(),
            calls: self.calls.clone(),
            is_over: false,
        }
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
    is_over: bool,
}

impl Call {
    /// Waits for what comes next.
    pub async fn next(&mut self) -> Result<Event, Error> {
        match self.messages.recv().await.ok_or(Error::Lost)? {
            ToClient::Output { bytes, .. } => Ok(Event::Output(bytes)),
            ToClient::Notice { text, .. } => Ok(Event::Notice(text)),
            ToClient::Reply { result, .. } => {
                self.is_over = true;
                Ok(Event::Reply(result?))
            }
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
        let _ = self.outgoing.send(ToDaemon::Viewer { sequence: self.sequence, event });
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.calls.lock().remove(&self.sequence);
        if !self.is_over {
            let _ = self.outgoing.send(ToDaemon::Cancel { sequence: self.sequence });
        }
    }
}
