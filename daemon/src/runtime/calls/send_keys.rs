//! `send_keys`

use cleat_proto::v2::{Refusal, Report, SendKeys};

use super::CallContext;
use super::opening::Intent;
use crate::engine::{Keystrokes, SessionCall};
use crate::runtime::search::compile_pattern;

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    keys: SendKeys,
) -> Result<Report, Refusal> {
    let pattern = compile_pattern(keys.pattern.clone()).await?;
    let call = SessionCall::SendKeys(Keystrokes::new(keys, pattern)?);
    context.call_session(&intent, call).await
}
