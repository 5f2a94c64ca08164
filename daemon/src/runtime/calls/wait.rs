//! `wait_for`

use cleat_proto::v2::{Refusal, Report, Wait};

use super::opening::Intent;
use super::{CallContext, person};
use crate::engine::SessionCall;
use crate::runtime::handle::Extras;
use crate::runtime::search::Conditions;

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    wait: Wait,
) -> Result<Report, Refusal> {
    let extras = Extras { conditions: Conditions::of(&wait).await?, ..Extras::default() };
    let is_for_match = extras.conditions.has_any();
    let serve = async |session: &_| {
        let mut report = context.call_with(session, SessionCall::Wait(wait), extras).await?;
        if !is_for_match {
            person::note_takeover(context, session, &mut report);
        }
        Ok(report)
    };
    context.in_session(&intent, serve).await
}
