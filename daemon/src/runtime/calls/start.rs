//! `start_session` and `restart_session`

use cleat_proto::v2::{Field, Refusal, Report, Restart, Start, field};
use cleat_proto::{SessionId, SessionName, State, Target, Timeout};

use super::opening::{self, Intent};
use super::planning::plan;
use super::{CallContext, confinement, person};
use crate::engine::{SessionCall, is_superseded};
use crate::runtime::handle::Message;
use crate::runtime::registry::{Found, SessionEntry};

pub async fn start(context: &CallContext, intent: Intent, start: Start) -> Result<Report, Refusal> {
    let Target::Name(name) = &intent.target else {
        return Err("`session` must be a new name.".into());
    };
    let timeout = start.timeout;
    // An earlier attempt may also have opened the default shell, for `from`.
    let own_id = |entry: &SessionEntry| (entry.name == *name).then_some(entry.id);
    let earlier = context.daemon.registry.borrow().created_by(context.key()).find_map(own_id);
    let id = match earlier {
        Some(id) => id,
        None => create(context, &intent, name, start).await?,
    };
    let session = opening::note_use(context, id)?;
    let started = await_first_screen(context, &session, timeout).await;
    if started.as_ref().is_err_and(|refusal| !is_superseded(refusal)) {
        let _ = context.request(&session, Message::Close).await;
    }
    Ok(context.conclude(&session, started?).await)
}

pub async fn restart(
    context: &CallContext,
    intent: Intent,
    restart: Restart,
) -> Result<Report, Refusal> {
    let serve = async |session: &SessionEntry| {
        person::before_ending(context, session).await?;
        context.request(session, |done| Message::Restart(context.caller(session), done)).await?;
        await_first_screen(context, session, restart.timeout).await
    };
    context.in_session(&intent, serve).await
}

async fn create(
    context: &CallContext,
    intent: &Intent,
    name: &SessionName,
    start: Start,
) -> Result<SessionId, Refusal> {
    opening::check_retry(context, intent)?;
    // This comes first, so that a bad argument does not cost the session that would be replaced.
    let planned_name = name.clone();
    let snapshot = context.snapshot_of(start.from.as_ref(), start.timeout).await?;
    let new = plan(context, move |planner| planner.fresh(planned_name, start, snapshot)).await?;
    close_if_exited(context, &intent.target).await?;
    opening::open(context, new, &intent.target).await?.ok_or_else(|| {
        format!("Session {name} is open already. Restart it, close it, or choose another name.")
            .into()
    })
}

/// Frees the name of a session whose program has exited.
async fn close_if_exited(context: &CallContext, target: &Target) -> Result<(), Refusal> {
    let Found::Open(id) = opening::find(context, target).await? else { return Ok(()) };
    let Some(session) = context.daemon.registry.borrow().get(id).cloned() else { return Ok(()) };
    confinement::check_write(context, &session)?;
    let details = context.describe(&session).await;
    if details.is_ok_and(|details| field!(details, State) == Some(&State::Exited)) {
        let _ = session.handle.request(Message::Close).await;
    }
    Ok(())
}

async fn await_first_screen(
    context: &CallContext,
    session: &SessionEntry,
    timeout: Timeout,
) -> Result<Report, Refusal> {
    let mut report = context.call(session, SessionCall::Started(timeout)).await?;
    report.0.insert(0, Field::Session(session.name.clone()));
    Ok(report)
}
