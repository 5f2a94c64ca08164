//! Keeps an agent from ending what an attached person is doing in a session.

use cleat_proto::Role;
use cleat_proto::v2::{Field, Refusal, Report};

use super::CallContext;
use crate::runtime::handle::Message;
use crate::runtime::registry::SessionEntry;

/// Refuses an agent's call that would end the work of a person who is attached.
pub async fn spare_their_work(
    context: &CallContext,
    session: &SessionEntry,
) -> Result<(), Refusal> {
    // A retry may have been done already, and must not be told otherwise.
    if context.client.role == Role::Person || context.retry.is_some() {
        return Ok(());
    }
    let Some(work) = session.handle.request(Message::PersonsWork).await? else { return Ok(()) };
    Err(Refusal::Other(format!(
        "Nothing was done: the person is using this session, and has {work}. Use fork or name \
         another session. Only if they ask you to stop it, call interrupt with force."
    )))
}

/// The same for a call that closes or restarts the session. If the person makes it, an agent that
/// has left a command running there is woken.
pub async fn before_ending(context: &CallContext, session: &SessionEntry) -> Result<(), Refusal> {
    if context.client.role == Role::Person && context.retry.is_none() {
        session.handle.send(Message::PersonEnds);
    }
    spare_their_work(context, session).await
}

/// Marks an agent's wait as not completed, if the person is still attached with `--exclusive`.
pub fn note_takeover(context: &CallContext, session: &SessionEntry, report: &mut Report) {
    let is_taken_over = context.daemon.registry.borrow().is_taken_over(session.id);
    if is_taken_over && context.client.role == Role::Agent {
        let completed = report.0.iter_mut().filter(|field| matches!(field, Field::Completed(_)));
        completed.for_each(|field| *field = Field::Completed(false));
        report.add_notices(["The person is still using this session exclusively.".into()]);
    }
}
