//! The messages on a connection.
//!
//! The first variants of both enums are those of protocol 1, and encode to the same bytes. So one
//! reader serves a peer of either protocol, and both kinds of call can share a connection.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::value::Fields;
use super::{Acknowledged, Call, EncodedArgument, Frame, ProcessLimits, Refusal, Report, Sandbox};
use crate::{Identity, ViewerEvent, v1};

/// A message from a client. Each but `Hello` and `Limits` starts with its call's sequence number.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ToDaemon {
    /// The first message on a connection.
    Hello(Identity),
    /// A call of protocol 1, which gets one [`ToClient::Reply`] unless it is cancelled.
    Call {
        /// Grows with each call of one client.
        sequence: u64,
        /// What is asked.
        request: v1::Request,
    },
    /// Stops waiting for a call.
    Cancel {
        /// The call.
        sequence: u64,
    },
    /// Something happened at an attached terminal.
    Viewer {
        /// The call that attached it.
        sequence: u64,
        /// What happened.
        event: ViewerEvent,
    },
    /// Repeats a call of protocol 1.
    Again {
        /// The call.
        sequence: u64,
        /// What is asked.
        request: v1::Request,
        /// As [`Retry::mark`].
        mark: Option<u64>,
        /// As [`Retry::sent`].
        sent: Duration,
    },
    /// Makes or repeats a call, which gets one [`ToClient::Done`] unless it is cancelled.
    Invoke(Invoke),
    /// Follows `Hello`, with the limits that the client's sessions are to have.
    Limits(ProcessLimits),
}

/// A call as it is sent. Its arguments are decoded apart from the message, so that one which the
/// daemon cannot use costs only this call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Invoke {
    /// Grows with each call of one client. A write is done once, however often it is sent.
    pub sequence: u64,
    call: String,
    arguments: Vec<EncodedArgument>,
    /// Set if the call was open when a daemon of the same lineage went away.
    pub retry: Option<Retry>,
    /// The client's earlier calls that it will never send again.
    pub acknowledged: Acknowledged,
}

impl Invoke {
    /// Encodes a call.
    pub fn new(sequence: u64, call: &Call, retry: Option<Retry>, settled: Acknowledged) -> Self {
        let (call, arguments) = (call.name().into(), call.encode());
        Self { sequence, call, arguments, retry, acknowledged: settled }
    }

    /// Says that the client is confined to `sandbox`. That goes first among the arguments, so a
    /// daemon that knows nothing of it refuses the call.
    #[must_use]
    pub fn confined_to(mut self, sandbox: &Sandbox) -> Self {
        // Only a path that is not UTF-8 can fail here, and the daemon then refuses the empty value.
        let value = serde_json::to_vec(sandbox).unwrap_or_default().into();
        let name = Sandbox::ARGUMENT.into();
        self.arguments.insert(0, EncodedArgument { name, must_know: true, value });
        self
    }

    /// Decodes the call, or gives the refusal to answer it with.
    pub fn call(&self) -> Result<Call, Refusal> {
        Call::decode(&self.call, &self.arguments[self.sandbox()?.is_some().into()..])
    }

    /// The sandbox that the client is confined to, if any.
    pub fn sandbox(&self) -> Result<Option<Sandbox>, Refusal> {
        let argument = self.arguments.first().filter(|it| it.name == Sandbox::ARGUMENT);
        let decoded = argument.map(|argument| serde_json::from_slice(&argument.value)).transpose();
        decoded
            .map_err(|error| format!("Nothing was done: the sandbox is unusable: {error}.").into())
    }
}

/// How far a call had got with an earlier daemon.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retry {
    /// The last mark in the call's output, from which the output goes on.
    pub mark: Option<u64>,
    /// When the call was first sent, by [`crate::uptime`].
    pub sent: Duration,
}

impl Retry {
    /// A retry of a call that was first `sent` then, and whose output had reached `mark`.
    pub fn new(mark: Option<u64>, sent: Duration) -> Self {
        Self { mark, sent }
    }
}

/// A message from the daemon. Each but `Hello` starts with its call's sequence number.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ToClient {
    /// Ends a call of protocol 1.
    Reply {
        /// The call.
        sequence: u64,
        /// Its result.
        result: Result<v1::Report, v1::Refusal>,
    },
    /// Part of a streaming call's output.
    Output {
        /// The call.
        sequence: u64,
        /// The bytes to show.
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        /// Names the place after these bytes, for a [`Retry`].
        mark: Option<u64>,
    },
    /// Something that the person behind a streaming call should know now.
    Notice {
        /// The call.
        sequence: u64,
        /// One or two sentences.
        text: String,
    },
    /// The first message on a connection.
    Hello {
        /// Stays the same for as long as each daemon takes the sessions over from the one before.
        lineage: u64,
        /// The daemon's release.
        version: String,
    },
    /// Ends a call that was made with [`ToDaemon::Invoke`].
    Done(Done),
    /// One of the records that such a call streams before it ends.
    Item(Item),
}

/// A call's result as it is sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Done {
    /// The call.
    pub sequence: u64,
    /// The report, or else the refusal's code and text.
    result: Result<Fields, (String, String)>,
}

impl Done {
    /// Encodes a result.
    pub fn new(sequence: u64, result: &Result<Report, Refusal>) -> Self {
        let refusal = |refusal: &Refusal| (refusal.code().into(), refusal.to_string());
        Self { sequence, result: result.as_ref().map(Report::to_fields).map_err(refusal) }
    }

    /// Decodes the result. The outer error names a field that is damaged.
    pub fn result(self) -> Result<Result<Report, Refusal>, String> {
        match self.result {
            Ok(fields) => Report::from_fields(&fields).map(Ok),
            Err((code, text)) => Ok(Err(Refusal::with_code(&code, text))),
        }
    }
}

/// A streamed record as it is sent. A client skips the kinds that it does not know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// The call.
    pub sequence: u64,
    /// What the record is.
    pub kind: String,
    fields: Fields,
}

impl Item {
    /// Encodes a record.
    pub fn new(sequence: u64, kind: &str, report: &Report) -> Self {
        Self { sequence, kind: kind.into(), fields: report.to_fields() }
    }

    /// Decodes the record. An error names a field that is damaged.
    pub fn report(&self) -> Result<Report, String> {
        Report::from_fields(&self.fields)
    }
}

/// The protocol that a call was made in. Its reply takes the same form, whatever the client's
/// greeting said.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// [`ToDaemon::Call`] or [`ToDaemon::Again`].
    V1,
    /// [`ToDaemon::Invoke`].
    V2,
}

impl Form {
    /// The frame that ends a call. A result that is too large for one becomes a refusal.
    pub fn reply(self, sequence: u64, result: Result<Report, Refusal>) -> Frame {
        let message = match self {
            Self::V1 => {
                ToClient::Reply { sequence, result: result.map(Into::into).map_err(Into::into) }
            }
            Self::V2 => ToClient::Done(Done::new(sequence, &result)),
        };
        Frame::new(&message).unwrap_or_else(|too_large| {
            let text = format!(
                "The call was carried out, but its result {too_large}. Ask for less of it at once."
            );
            self.reply(sequence, Err(text.into()))
        })
    }
}
