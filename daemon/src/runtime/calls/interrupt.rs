//! `interrupt`

use cleat_proto::v2::{Interrupt, Refusal, Report};

use super::opening::Intent;
use super::{CallContext, person};
use crate::engine::SessionCall;

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    interrupt: Interrupt,
) -> Result<Report, Refusal> {
    let serve = async |session: &_| {
        if !interrupt.force {
            person::spare_their_work(context, session).await?;
        }
        context.call(session, SessionCall::Interrupt(interrupt)).await
    };
    context.in_session(&intent, serve).await
}
