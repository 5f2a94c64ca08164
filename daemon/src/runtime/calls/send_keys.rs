//! `send_keys`

use cleat_proto::v2::{Refusal, Report, SendKeys};

use super::CallContext;
use super::opening::Intent;
use crate::engine::{Keystrokes, SessionCall};
use crate::runtime::patterns;

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    keys: SendKeys,
) -> Result<Report, Refusal> {
    let pattern = patterns::compile("pattern", keys.pattern.as_deref()).await?;
    let regex = pattern.as_ref().map(|pattern| pattern.regex.clone());
    let call = SessionCall::SendKeys(Keystrokes::new(keys, regex)?);
    context.call_session(&intent, call).await
}
