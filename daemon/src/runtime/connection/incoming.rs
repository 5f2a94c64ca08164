//! Turns a client's messages, of either protocol, into what the daemon does about them.

use cleat_proto::ViewerEvent;
use cleat_proto::v2::{
    Acknowledged, Call, Form, ProcessLimits, Refusal, Retry, Sandbox, ToDaemon, Undecodable,
};

pub enum Incoming {
    Call(Box<NewCall>),
    /// The client no longer waits for the call with this sequence number.
    Cancel(u64),
    /// Something happened at the terminal that this call attached.
    Viewer(u64, ViewerEvent),
    /// The client's own limits, for its sessions.
    Limits(ProcessLimits),
    /// A message that needs no reply, and that this release has no use for.
    Ignored,
}

pub struct NewCall {
    pub sequence: u64,
    /// The protocol that its reply must be in.
    pub form: Form,
    /// The call, or why it cannot be used.
    pub call: Result<Call, Refusal>,
    pub retry: Option<Retry>,
    /// Clients of protocol 1 acknowledge nothing.
    pub acknowledged: Option<Acknowledged>,
    pub sandbox: Option<Sandbox>,
}

impl Incoming {
    pub fn of(message: Result<ToDaemon, Undecodable>) -> Self {
        let call = |sequence, form, call, retry| {
            Self::Call(Box::new(NewCall {
                sequence,
                form,
                call,
                retry,
                acknowledged: None,
                sandbox: None,
            }))
        };
        match message {
            Ok(ToDaemon::Invoke(invoke)) => {
                Self::Call(Box::new(NewCall {
                    sequence: invoke.sequence,
                    form: Form::V2,
                    // If the sandbox is unusable, so is the call.
                    call: invoke.call(),
                    sandbox: invoke.sandbox().unwrap_or_default(),
                    retry: invoke.retry,
                    acknowledged: Some(invoke.acknowledged),
                }))
            }
            Ok(ToDaemon::Call { sequence, request }) => {
                call(sequence, Form::V1, request.try_into(), None)
            }
            Ok(ToDaemon::Again { sequence, request, mark, sent }) => {
                call(sequence, Form::V1, request.try_into(), Some(Retry::new(mark, sent)))
            }
            Err(Undecodable { call: Some((sequence, form)), cause, .. }) => {
                call(sequence, form, Err(format!("The call {cause}.").into()), None)
            }
            Ok(ToDaemon::Cancel { sequence }) => Self::Cancel(sequence),
            Ok(ToDaemon::Viewer { sequence, event }) => Self::Viewer(sequence, event),
            Ok(ToDaemon::Limits(limits)) => Self::Limits(limits),
            Ok(_) | Err(_) => Self::Ignored,
        }
    }
}
