//! `send_keys`

use cleat_proto::v2::{Refusal, Report, SendKeys};

use super::opening::Intent;
use super::{CallContext, person, secrets};
use crate::engine::{Keystrokes, SessionCall};
use crate::runtime::patterns;

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    mut keys: SendKeys,
) -> Result<Report, Refusal> {
    if let Some((name, value)) = secrets::values(context, keys.secret.as_slice()).await?.pop() {
        // The prompt would take only part of it, and the rest could run as a command.
        if value.contains(char::is_control) {
            return Err(
                format!("Nothing was sent: the secret {name} is not one plain line.").into()
            );
        }
        (keys.keys, keys.enter) = (value, true);
    }
    let pattern = patterns::compile("pattern", keys.pattern.as_deref()).await?;
    let regex = pattern.as_ref().map(|pattern| pattern.regex.clone());
    let keys = Keystrokes::new(keys, regex)?;
    let serve = async |session: &_| {
        // That would be `interrupt` by another name.
        if keys.has_signal_key() {
            person::spare_their_work(context, session).await?;
        }
        context.call(session, SessionCall::SendKeys(keys)).await
    };
    context.in_session(&intent, serve).await
}
