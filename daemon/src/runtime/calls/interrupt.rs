//! `interrupt`

use cleat_proto::v2::{Interrupt, Refusal, Report};

use super::CallContext;
use super::opening::Intent;
use crate::engine::SessionCall;

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    interrupt: Interrupt,
) -> Result<Report, Refusal> {
    context.call_session(&intent, SessionCall::Interrupt(interrupt)).await
}
