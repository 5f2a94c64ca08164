//! `wait_for`

use cleat_proto::v2::{Refusal, Report, Wait};

use super::CallContext;
use super::opening::Intent;
use crate::engine::SessionCall;
use crate::runtime::handle::Extras;
use crate::runtime::search::Conditions;

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    wait: Wait,
) -> Result<Report, Refusal> {
    let extras = Extras { conditions: Conditions::of(&wait).await?, ..Extras::default() };
    let call = SessionCall::Wait(wait);
    context
        .in_session(&intent, async |session| context.call_with(session, call, extras).await)
        .await
}
