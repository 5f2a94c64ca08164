//! The calls of protocol 1, for programs that were written against the first release. A daemon of
//! any age serves them, so they never upgrade it.

use cleat_proto::{Action, Report, Request, Target, ViewerEvent};

use super::calls::{Question, Update};
use super::link::Invocation;
use super::{Client, Error};

impl Client {
    /// Starts a call, and a daemon if none runs. Dropping the call cancels it.
    pub async fn begin(&self, request: Request) -> Result<Call, Error> {
        self.deliver(Question::V1(request), true).await.map(Call)
    }

    /// Makes a call and waits for its result.
    pub async fn call(&self, request: Request) -> Result<Report, Error> {
        self.begin(request).await?.result().await
    }

    /// As [`Client::call`], but it starts no daemon.
    pub async fn call_if_running(&self, request: Request) -> Result<Report, Error> {
        Call(self.deliver(Question::V1(request), false).await?).result().await
    }

    /// Does something with one session.
    pub async fn act(&self, target: Target, action: Action) -> Result<Report, Error> {
        self.call(Request::Session(target, action)).await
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
pub struct Call(Invocation);

impl Call {
    /// Waits for what comes next.
    pub async fn next(&mut self) -> Result<Event, Error> {
        Ok(match self.0.next().await? {
            Update::Output(bytes) => Event::Output(bytes),
            Update::Notice(text) => Event::Notice(text),
            // No call of protocol 1 brings any.
            Update::Item(_) => Event::Output(Vec::new()),
            Update::Reply(report) => Event::Reply(report.into()),
        })
    }

    /// Waits for the result, and drops whatever comes before it.
    pub async fn result(self) -> Result<Report, Error> {
        self.0.result().await.map(Into::into)
    }

    /// Passes on what happened at an attached terminal.
    pub fn send(&self, event: ViewerEvent) {
        self.0.send(event);
    }
}
