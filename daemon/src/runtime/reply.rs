//! The queue of messages from a connection's calls to their client.
//!
//! Replies are always queued, and there are at most as many as open calls. Streamed output has to
//! wait for room, so a client that reads slowly holds up only its own streams.

use std::any::Any;
use std::io;
use std::sync::Arc;

use cleat_proto::v2::{Form, Frame, Item, Refusal, Report, ToClient};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

/// How many bytes of streamed output may wait for one client.
const MOST_UNSENT: u32 = 512 << 10;

/// Something that is dropped once a frame has been written, such as the room that it takes up.
pub type Guard = Option<Box<dyn Any>>;

type Queued = (Frame, Guard);

/// One connection's queue.
#[derive(Debug, Clone)]
pub struct ReplyQueue {
    frames: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
}

impl ReplyQueue {
    /// A queue, and the future that writes it to `socket`. That ends once every sender is dropped.
    pub fn new(
        mut socket: impl AsyncWrite + Unpin,
    ) -> (Self, impl Future<Output = io::Result<()>>) {
        let (frames, mut queued) = mpsc::unbounded_channel::<Queued>();
        let writer = async move {
            while let Some((frame, _guard)) = queued.recv().await {
                socket.write_all(frame.as_bytes()).await?;
            }
            Ok(())
        };
        (Self { frames, room: Arc::new(Semaphore::new(MOST_UNSENT as usize)) }, writer)
    }

    /// The sender for the call with this sequence number, which was made in protocol `form`.
    pub fn sender(&self, sequence: u64, form: Form) -> ReplySender {
        ReplySender { sequence, form, queue: self.clone() }
    }

    /// Queues a message. One that is too large for a frame is left out.
    pub fn send(&self, message: &ToClient, room: Option<OwnedSemaphorePermit>) {
        match Frame::new(message) {
            Ok(frame) => self.push(frame, room.map(|room| Box::new(room) as _)),
            Err(too_large) => tracing::warn!("a message for a client {too_large}"),
        }
    }

    fn push(&self, frame: Frame, guard: Guard) {
        // If the client has gone, its calls are being cancelled.
        let _ = self.frames.send((frame, guard));
    }
}

/// Sends one call's messages.
#[derive(Debug, Clone)]
pub struct ReplySender {
    sequence: u64,
    form: Form,
    queue: ReplyQueue,
}

/// The room that `bytes` need. More than there is could never be had.
fn room_for(bytes: &[u8]) -> u32 {
    bytes.len().min(MOST_UNSENT as usize) as u32
}

impl ReplySender {
    /// The client's number for the call.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// Ends the call. The `guard` is kept until the client has been sent the result.
    pub fn finish(&self, result: Result<Report, Refusal>, guard: Guard) {
        self.queue.push(self.form.reply(self.sequence, result), guard);
    }

    /// Sends a notice ahead of the result.
    pub fn notice(&self, text: String) {
        self.queue.send(&ToClient::Notice { sequence: self.sequence, text }, None);
    }

    /// Sends output once the client has room for it. A retry can go on from `mark`.
    pub async fn output(&self, bytes: Vec<u8>, mark: Option<u64>) {
        let room = self.queue.room.clone().acquire_many_owned(room_for(&bytes)).await.ok();
        self.queue.send(&ToClient::Output { sequence: self.sequence, bytes, mark }, room);
    }

    /// Sends a record of some `kind` once the client has room for it.
    pub async fn item(&self, kind: &str, report: &Report) {
        let Ok(frame) = Frame::new(&ToClient::Item(Item::new(self.sequence, kind, report))) else {
            return;
        };
        let room = self.queue.room.clone().acquire_many_owned(room_for(frame.as_bytes())).await;
        self.queue.push(frame, Some(Box::new(room)));
    }

    /// Sends output if the client has room for it now, and says whether it had.
    pub fn try_output(&self, bytes: &[u8]) -> bool {
        let Ok(room) = self.queue.room.clone().try_acquire_many_owned(room_for(bytes)) else {
            return false;
        };
        let output = ToClient::Output { sequence: self.sequence, bytes: bytes.into(), mark: None };
        self.queue.send(&output, Some(room));
        true
    }

    /// Waits until the client has taken all the output sent so far.
    pub async fn drained(&self) {
        let _ = self.queue.room.acquire_many(MOST_UNSENT).await;
    }
}
