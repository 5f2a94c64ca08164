//! `run_command`, and `cleatctl run`, which streams the output.

use cleat_proto::v2::{Field, Refusal, Report, Run};

use super::CallContext;
use super::opening::Intent;
use super::stream;
use crate::engine::SessionCall;
use crate::runtime::handle::Extras;
use crate::runtime::search::{Conditions, OldListeners};

pub async fn carry_out(context: &CallContext, intent: Intent, run: Run) -> Result<Report, Refusal> {
    if let Some(style) = run.stream {
        let call = SessionCall::Run(run);
        return context
            .in_session(&intent, async |session| {
                stream::follow(context, session, call, style).await
            })
            .await;
    }
    let (port, old_listeners) = (run.port, OldListeners::default());
    let mut conditions = Conditions::of(&run.wait()).await?;
    if port.is_some() {
        old_listeners.clone().take_snapshot(false).await;
        conditions.old_listeners = Some(old_listeners.clone());
    }
    let (call, extras) = (SessionCall::Run(run), Extras { conditions, ..Extras::default() });
    let mut report = context
        .in_session(&intent, async |session| context.call_with(session, call, extras).await)
        .await?;
    // A command that starts a service can end between two looks at the port.
    if let Some(port) = port
        && let Some(matched) = report.0.iter_mut().find(|field| **field == Field::Matched(false))
    {
        *matched = Field::Matched(old_listeners.has_new(port.get(), None).await);
    }
    Ok(report)
}
