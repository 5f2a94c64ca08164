//! `run_command`, and `cleatctl run`, which streams the output.

use cleat_proto::v2::{Field, Refusal, Report, Run};

use super::opening::Intent;
use super::{CallContext, attach, fork, relay, secrets, stream};
use crate::engine::SessionCall;
use crate::os::stdin_pipe::StdinPipe;
use crate::runtime::handle::Extras;
use crate::runtime::registry::SessionEntry;
use crate::runtime::search::{Conditions, OldListeners};

pub async fn carry_out(context: &CallContext, intent: Intent, run: Run) -> Result<Report, Refusal> {
    let (port, style, old_listeners) = (run.port, run.stream, OldListeners::default());
    let mut conditions = Conditions::of(&run.wait()).await?;
    let secrets = secrets::values(context, &run.secrets).await?;
    if port.is_some() {
        old_listeners.clone().take_snapshot(false).await;
        conditions.old_listeners = Some(old_listeners.clone());
    }
    let (client, sequence) = context.key();
    let stdin =
        run.stdin.then(|| StdinPipe::create(context.daemon.paths.stdin_pipe(client, sequence)));
    let _stdin = stdin
        .transpose()
        .map_err(|error| format!("Nothing ran: cannot create a pipe: {error}."))?;
    // The rarer ways to run are in boxes, which keeps the future of a plain command small.
    let serve = async |session: &SessionEntry, call| {
        let _keyboard = run.interactive.then(|| attach::lend_keyboard(context, session, &run));
        match style {
            Some(_) if run.is_relayed() => Box::pin(relay::follow(context, session, call)).await,
            Some(style) => Box::pin(stream::follow(context, session, call, style)).await,
            None => {
                context.call_with(session, call, Extras { conditions, ..Extras::default() }).await
            }
        }
    };
    let mut report = if run.fork {
        let call = SessionCall::RunProgram(run.clone());
        let serve = async |fork: &SessionEntry| serve(fork, call).await;
        Box::pin(fork::carry_out(context, &intent, &run, secrets, serve)).await?
    } else {
        let serve = async |session: &SessionEntry| {
            if !secrets.is_empty() && session.project != context.client.project {
                return Err("Nothing ran: `secrets` are for this project's sessions.".into());
            }
            serve(session, SessionCall::Run(run.clone())).await
        };
        context.in_session(&intent, serve).await?
    };
    // A command that starts a service can end between two looks at the port.
    if let Some(port) = port
        && let Some(matched) = report.0.iter_mut().find(|field| **field == Field::Matched(false))
    {
        *matched = Field::Matched(old_listeners.has_new(port.get(), None).await);
    }
    Ok(report)
}
