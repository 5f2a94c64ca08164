//! The calls that are open on a link, and the order in which their messages are written.
//!
//! This is the link's state, without any I/O. It keeps the rules that let the daemon run each write
//! at most once:
//!
//! - A call gets its sequence number and becomes open in one step, so no acknowledgement can cover
//!   a call that is still to be sent.
//! - A call that has been written is only ever sent again as a retry, and retries go in order.
//! - A call that has ended, in whatever way, is never sent again.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cleat_proto::limits::check_open_calls;
use cleat_proto::v2::{self, Acknowledged, Frame, Invoke, Report, Retry, ToDaemon};
use cleat_proto::{Action, Request, ViewerEvent, uptime};
use tokio::sync::{mpsc, oneshot};

use super::Error;
use super::connect::Peer;

/// What a call asks, in the protocol that it is sent in.
#[derive(Clone)]
pub enum Question {
    V1(Request),
    /// With the sandbox that the client is confined to.
    V2(v2::Call, Option<Box<v2::Sandbox>>),
}

impl Question {
    /// The oldest protocol that a daemon must speak to answer it.
    pub fn protocol(&self) -> u16 {
        match self {
            Self::V1(request) => request.protocol(),
            Self::V2(..) => v2::PROTOCOL,
        }
    }
}

/// What a call brings.
#[derive(Debug)]
pub enum Update {
    /// Part of a stream.
    Output(Vec<u8>),
    /// Something that the person should know now.
    Notice(String),
    /// One of a stream's records.
    Item(Report),
    /// The result, which ends the call.
    Reply(Report),
}

/// The caller's end of an open call.
pub struct Receivers {
    pub sequence: u64,
    /// Succeeds once the whole call has been written to a daemon.
    pub written: oneshot::Receiver<()>,
    /// Output and notices. It closes when the call ends.
    pub updates: mpsc::Receiver<Update>,
    /// The result or the error. It is sent before `written` or `updates` closes, unless the link
    /// closed before the call was written.
    pub outcome: oneshot::Receiver<Result<Report, Error>>,
}

/// A call that has not ended.
struct OpenCall {
    question: Question,
    /// When it was first sent, if it has been.
    sent: Option<Duration>,
    /// How many short connections in a row have broken since it was made or last had new output.
    broken_connections: u32,
    position: StreamPosition,
    written: Option<oneshot::Sender<()>>,
    updates: mpsc::Sender<Update>,
    outcome: oneshot::Sender<Result<Report, Error>>,
}

/// How far a stream has got. A retry's output starts again at the last mark.
#[derive(Default)]
struct StreamPosition {
    mark: Option<u64>,
    /// How many bytes the caller has had since the mark.
    past_mark: usize,
    /// How many of those are still to come a second time.
    repeated: usize,
}

impl StreamPosition {
    fn rewind(&mut self) {
        // An attached terminal has no marks, and is redrawn instead.
        self.repeated = if self.mark.is_some() { self.past_mark } else { 0 };
    }

    /// Takes out of `bytes` what the caller has had already.
    fn advance(&mut self, bytes: &mut Vec<u8>, mark: Option<u64>) {
        self.repeated -= bytes.drain(..self.repeated.min(bytes.len())).len();
        self.past_mark += bytes.len();
        if mark.is_some() {
            (self.mark, self.past_mark) = (mark, self.repeated);
        }
    }
}

impl OpenCall {
    /// The message that makes the call, or that repeats it if it has been sent.
    fn message(&self, sequence: u64, acknowledged: Acknowledged) -> ToDaemon {
        let (mark, spent) = (self.position.mark, |sent| uptime().saturating_sub(sent));
        match (&self.question, self.sent) {
            (Question::V1(request), None) => ToDaemon::Call { sequence, request: request.clone() },
            (Question::V1(request), Some(sent)) => {
                let mut request = request.clone();
                request.shorten(spent(sent));
                ToDaemon::Again { sequence, request, mark, sent }
            }
            (Question::V2(call, sandbox), sent) => {
                let (mut call, retry) = (Cow::Borrowed(call), sent.map(|it| Retry::new(mark, it)));
                sent.into_iter().for_each(|sent| call.to_mut().shorten(spent(sent)));
                let invoke = Invoke::new(sequence, &call, retry, acknowledged);
                ToDaemon::Invoke(match sandbox {
                    Some(sandbox) => invoke.confined_to(sandbox),
                    None => invoke,
                })
            }
        }
    }
}

/// Something to write. A call is encoded only when its turn comes, with the latest state.
enum Outgoing {
    Call(u64),
    Retry(u64),
    Other(Frame),
}

/// A link's open calls, and its queue of messages.
pub struct Calls {
    /// The daemon that the link is connected to, or last was.
    pub daemon: Peer,
    open: BTreeMap<u64, OpenCall>,
    /// The first entry stays until all of it has been written, so a broken write loses nothing.
    queue: VecDeque<Outgoing>,
}

impl Calls {
    pub fn new(daemon: Peer) -> Self {
        Self { daemon, open: BTreeMap::new(), queue: VecDeque::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Opens a call under the number after `last_sequence`, which all of a client's links share.
    pub fn open(
        &mut self,
        last_sequence: &AtomicU64,
        question: Question,
    ) -> Result<Receivers, Error> {
        check_open_calls(self.open.len()).map_err(|text| Error::Refused(text.into()))?;
        let sequence = last_sequence.fetch_add(1, Ordering::Relaxed) + 1;
        let (written, updates, outcome) =
            (oneshot::channel(), mpsc::channel(4), oneshot::channel());
        let call = OpenCall {
            question,
            sent: None,
            broken_connections: 0,
            position: StreamPosition::default(),
            written: Some(written.0),
            updates: updates.0,
            outcome: outcome.0,
        };
        self.open.insert(sequence, call);
        self.queue.push_back(Outgoing::Call(sequence));
        Ok(Receivers { sequence, written: written.1, updates: updates.1, outcome: outcome.1 })
    }

    /// Ends a call that its caller no longer waits for.
    pub fn cancel(&mut self, sequence: u64) {
        if self.open.remove(&sequence).is_some() {
            self.push(&ToDaemon::Cancel { sequence });
        }
    }

    /// Queues an event of an attached terminal. A new size also goes into any retry of the call.
    pub fn push_event(&mut self, sequence: u64, event: ViewerEvent) {
        match (&event, self.open.get_mut(&sequence).map(|call| &mut call.question)) {
            (ViewerEvent::Resized(size), Some(Question::V2(v2::Call::Attach(attach), _))) => {
                attach.set_size(Some(*size));
            }
            (
                ViewerEvent::Resized(size),
                Some(Question::V1(Request::Session(_, Action::Attach(attach)))),
            ) => attach.size = Some(*size),
            _ => {}
        }
        self.push(&ToDaemon::Viewer { sequence, event });
    }

    fn push(&mut self, message: &ToDaemon) {
        self.queue.extend(Frame::new(message).map(Outgoing::Other));
    }

    /// The frame to write next. Call [`Calls::note_written`] once that has been done.
    pub fn next_frame(&mut self) -> Option<Frame> {
        loop {
            let sequence = match self.queue.front()? {
                Outgoing::Other(frame) => return Some(frame.clone()),
                Outgoing::Call(sequence) | Outgoing::Retry(sequence) => *sequence,
            };
            if let Some(call) = self.open.get(&sequence) {
                let acknowledged = Acknowledged::new(sequence, self.open.keys().copied());
                match Frame::new(&call.message(sequence, acknowledged)) {
                    Ok(frame) => return Some(frame),
                    Err(too_large) => {
                        let text = format!("Nothing was done: the request {too_large}.");
                        self.end(sequence, Err(Error::Refused(text.into())));
                    }
                }
            }
            self.queue.pop_front();
        }
    }

    /// The frame from [`Calls::next_frame`] has been written whole, by a write that `began` then.
    pub fn note_written(&mut self, began: Duration) {
        if let Some(Outgoing::Call(sequence)) = self.queue.pop_front()
            && let Some(call) = self.open.get_mut(&sequence)
        {
            call.sent = Some(began);
            call.written.take().map(|written| written.send(()));
        }
    }

    /// Where a call's output and notices go.
    pub fn updates(&self, sequence: u64) -> Option<mpsc::Sender<Update>> {
        Some(self.open.get(&sequence)?.updates.clone())
    }

    /// Takes out of a call's output what its caller has had before a retry.
    pub fn note_output(&mut self, sequence: u64, bytes: &mut Vec<u8>, mark: Option<u64>) {
        let Some(call) = self.open.get_mut(&sequence) else { return };
        call.position.advance(bytes, mark);
        if !bytes.is_empty() {
            self.note_progress(sequence);
        }
    }

    /// Notes that a call has brought something new, and so is not what breaks the connections.
    pub fn note_progress(&mut self, sequence: u64) {
        self.open.entry(sequence).and_modify(|call| call.broken_connections = 0);
    }

    /// Ends a call.
    pub fn end(&mut self, sequence: u64, outcome: Result<Report, Error>) {
        if let Some(call) = self.open.remove(&sequence) {
            let _ = call.outcome.send(outcome);
        }
    }

    /// Ends a call with an error, and tells the daemon, which may still be at work on it.
    pub fn fail(&mut self, sequence: u64, error: Error) {
        if self.open.contains_key(&sequence) {
            self.end(sequence, Err(error));
            self.push(&ToDaemon::Cancel { sequence });
        }
    }

    /// Ends every call with `error(was_sent)`. Where that is `None`, the caller is free to make the
    /// call again on another link.
    pub fn end_all(&mut self, error: impl Fn(bool) -> Option<Error>) {
        self.end_where(|_| true, error);
    }

    fn end_where(
        &mut self,
        ends: impl Fn(&OpenCall) -> bool,
        error: impl Fn(bool) -> Option<Error>,
    ) {
        for (_, call) in self.open.extract_if(.., |_, call| ends(call)) {
            if let Some(error) = error(call.sent.is_some()) {
                let _ = call.outcome.send(Err(error));
            }
        }
    }

    /// Counts a broken connection against each call, and ends those that have seen `limit` short
    /// ones in a row. Returns the highest count among the rest.
    pub fn note_break(&mut self, was_short: bool, limit: u32, error: impl Fn() -> Error) -> u32 {
        for call in self.open.values_mut() {
            call.broken_connections = if was_short { call.broken_connections + 1 } else { 1 };
        }
        self.end_where(|call| call.broken_connections >= limit, |_| Some(error()));
        self.open.values().map(|call| call.broken_connections).max().unwrap_or(0)
    }

    /// Prepares for a new connection, to `daemon`, by putting the retries first in the queue. An
    /// upgrade can be rolled back, so calls that were sent and are `too_new` for it end.
    pub fn resume(&mut self, daemon: Peer, too_new: impl Fn() -> Error) {
        let needs_more = |call: &OpenCall| call.question.protocol() > daemon.protocol;
        self.end_where(needs_more, |was_sent| was_sent.then(&too_new));
        self.daemon = daemon;
        self.queue.retain(|outgoing| !matches!(outgoing, Outgoing::Retry(_)));
        for (sequence, call) in self.open.iter_mut().rev().filter(|(_, call)| call.sent.is_some()) {
            call.position.rewind();
            self.queue.push_front(Outgoing::Retry(*sequence));
        }
    }
}

#[cfg(test)]
mod tests;
