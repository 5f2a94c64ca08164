//! A made-up client, which makes overlapping calls and repeats those that have had no reply.

use std::collections::{BTreeMap, VecDeque};

use cleat_proto::v2::{Run, SendKeys, Wait};
use cleat_proto::{ClientId, MaxChars, Role, Timeout};

use super::daemon::Reply;
use crate::engine::{CallId, Keystrokes, Moment, SessionCall};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Run,
    Stream,
    Keys,
    CtrlC,
    Interrupt,
    Restart,
    Wait,
    Read,
}

#[derive(Debug, Clone, Copy)]
pub struct Call {
    pub kind: Kind,
    /// A number that no other call of any client has, and that serves as its sequence number.
    pub token: u64,
    pub made: Moment,
    pub timeout: Timeout,
    pub is_retry: bool,
    /// The attempt that the daemon is working on, once it has been delivered.
    pub attempt: Option<CallId>,
}

impl Call {
    pub fn to_session_call(self) -> SessionCall {
        let Self { kind, token, timeout, .. } = self;
        let max_chars = MaxChars::default();
        let command = format!("job {token}").try_into().unwrap();
        let keys = |text| {
            let keys = SendKeys::default().keys(text).timeout(Timeout::from_seconds(0.02).unwrap());
            SessionCall::SendKeys(Keystrokes::new(keys, None).unwrap())
        };
        match kind {
            Kind::Run => SessionCall::Run(Run::default().command(command).timeout(timeout)),
            Kind::Stream => SessionCall::Run(
                Run::default().command(command).stream(Some(cleat_proto::Style::Plain)),
            ),
            Kind::Keys => keys(format!("k{token}")),
            Kind::CtrlC => keys("\x03".into()),
            Kind::Interrupt => SessionCall::Interrupt(Default::default()),
            Kind::Restart => SessionCall::Started(timeout),
            Kind::Wait => SessionCall::Wait(Wait::default().timeout(timeout)),
            Kind::Read => SessionCall::ReadNew(Timeout::from_seconds(0.05).unwrap(), max_chars),
        }
    }
}

pub struct FakeClient {
    pub id: ClientId,
    pub role: Role,
    pub acknowledges: bool,
    /// The calls that have had no reply, by token.
    pub open: BTreeMap<u64, Call>,
    /// The replies that are on their way to it.
    pub incoming: VecDeque<(u64, Reply)>,
    pub paused_until: Moment,
}

impl FakeClient {
    pub fn new(id: u64, role: Role, acknowledges: bool) -> Self {
        Self {
            id: ClientId(id),
            role,
            acknowledges,
            open: BTreeMap::new(),
            incoming: VecDeque::new(),
            paused_until: Moment::default(),
        }
    }

    /// Loses the connection, and the replies in it. Returns the attempts that the daemon had.
    pub fn disconnect(&mut self) -> Vec<CallId> {
        self.incoming.clear();
        self.open.values_mut().for_each(|call| call.is_retry = true);
        self.open.values_mut().filter_map(|call| call.attempt.take()).collect()
    }
}
