//! MCP's messages on stdin and stdout, a line each.
//!
//! rmcp's own reader drops a line that is not valid JSON, which leaves its caller waiting for ever,
//! and parses any line that fits, at some 100 bytes of memory for each value in it. This one checks
//! the limits first, and answers every request that it cannot pass on. rmcp still does the writing.

use std::{io, mem};

use futures_util::FutureExt;
use futures_util::future::join_all;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, JsonRpcRequest, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::io::{StdioReader, StdioWriter, stdio_pipes};
use rmcp::{ErrorData, RoleServer};
use tokio::io::{AsyncBufReadExt, BufReader, Empty};
use tokio::sync::oneshot;

use super::outline::{Envelope, Outline};
use crate::schema::json::MAX_VALUES;

/// The most bytes in a line. JSON can spell each byte of a 4 MiB command in six.
const MAX_LINE: usize = 32 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The server's end of the conversation.
pub struct Stdio {
    input: BufReader<StdioReader>,
    /// The line so far, unless it has passed a limit.
    line: Vec<u8>,
    outline: Outline,
    output: AsyncRwTransport<RoleServer, Empty, StdioWriter>,
    /// Dropped when stdin ends.
    is_open: Option<oneshot::Sender<()>>,
}

impl Stdio {
    /// Also gives a future that is ready once stdin has ended.
    pub fn open() -> (Self, impl Future) {
        let (input, output) = stdio_pipes();
        let (is_open, ended) = oneshot::channel();
        let stdio = Self {
            input: BufReader::with_capacity(64 << 10, input),
            line: Vec::new(),
            outline: Outline::default(),
            output: AsyncRwTransport::new(tokio::io::empty(), output),
            is_open: Some(is_open),
        };
        (stdio, ended)
    }

    /// Reads the next line. rmcp can drop this future, so the part that has been read is in `self`.
    async fn read_line(&mut self) -> Option<(Vec<u8>, Outline)> {
        loop {
            let available = self.input.fill_buf().await;
            let available = available.inspect_err(|error| eprintln!("cleat-mcp: stdin: {error}"));
            let available = available.ok().filter(|bytes| !bytes.is_empty())?;
            let end = available.iter().position(|byte| *byte == b'\n');
            let part = &available[..end.unwrap_or(available.len())];
            self.outline.feed(part);
            match check_limits(&self.outline) {
                Ok(()) => self.line.extend_from_slice(part),
                Err(_) => self.line = Vec::new(),
            }
            let used = part.len() + usize::from(end.is_some());
            self.input.consume(used);
            if end.is_some() {
                return Some((mem::take(&mut self.line), mem::take(&mut self.outline)));
            }
        }
    }

    /// Sends `error` to each of `callers`. A task does it, since rmcp can drop this future too.
    async fn refuse(&mut self, callers: Vec<Option<RequestId>>, error: ErrorData) {
        let mut replies = Vec::new();
        for id in callers {
            replies.push(self.output.send(ServerJsonRpcMessage::error(error.clone(), id)).boxed());
        }
        let _ = tokio::spawn(join_all(replies)).await;
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while let Some((line, outline)) = self.read_line().await {
            match parse(&line, &outline) {
                Ok(Some(message)) => return Some(message),
                Ok(None) => {}
                Err(error) => self.refuse(callers(&outline), error).await,
            }
        }
        self.is_open = None;
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}

fn invalid(cause: &str) -> ErrorData {
    ErrorData::invalid_request(format!("Nothing was done: {cause}."), None)
}

fn check_limits(&Outline { bytes, values, .. }: &Outline) -> Result<(), ErrorData> {
    if bytes > MAX_LINE {
        let limit = MAX_LINE >> 20;
        let cause = format!("the request is {bytes} bytes, and the limit is {limit} MiB");
        return Err(invalid(&cause));
    }
    if values > MAX_VALUES {
        let cause = format!("the request has {values} values, and the limit is {MAX_VALUES}");
        return Err(invalid(&cause));
    }
    Ok(())
}

/// The message in `line`, or nothing if the line is blank.
fn parse(line: &[u8], outline: &Outline) -> Result<Option<ClientJsonRpcMessage>, ErrorData> {
    check_limits(outline)?;
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    if outline.is_batch {
        return Err(invalid("batches are not supported, so send each request on its own line"));
    }
    // rmcp could take this for a notification, which gets no reply.
    if let [Envelope { has_method: true, has_id: true, id: None, .. }] = outline.envelopes[..] {
        return Err(invalid("the request's `id` must be a string or a whole number"));
    }
    // rmcp would try every kind of request in turn, and nearly all are of this one.
    if let [Envelope { has_outcome: false, .. }] = outline.envelopes[..]
        && let Ok(call) = serde_json::from_slice::<JsonRpcRequest<CallToolRequest>>(line)
    {
        return Ok(Some(ClientJsonRpcMessage::request(call.request.into(), call.id)));
    }
    serde_json::from_slice(line).map(Some).map_err(|error| {
        if error.is_data() {
            return invalid(
                "a request needs `jsonrpc` as \"2.0\", `id`, `method` as a string, and any \
                 `params` as an object",
            );
        }
        let text = format!("Nothing was done: the request cannot be read as JSON: {error}.");
        ErrorData::parse_error(text, None)
    })
}

/// The ids under which a refused line is answered. Notifications and responses get no answer.
fn callers(outline: &Outline) -> Vec<Option<RequestId>> {
    if outline.envelopes.is_empty() {
        return vec![None];
    }
    let awaits_reply = |envelope: &Envelope| match envelope.has_method {
        // A line that breaks off may have had its id further on.
        true => envelope.has_id || !outline.is_balanced(),
        false => !envelope.has_outcome,
    };
    let waiting = outline.envelopes.iter().filter(|envelope| awaits_reply(envelope));
    waiting.map(|envelope| envelope.id.clone()).collect()
}
