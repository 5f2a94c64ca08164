//! `close_session`

use cleat_proto::v2::{Field, Refusal, Report};

use super::opening::Intent;
use super::{CallContext, person};
use crate::runtime::handle::Message;
use crate::runtime::registry::SessionEntry;

pub async fn carry_out(context: &CallContext, intent: Intent) -> Result<Report, Refusal> {
    let closed = |name| Report(vec![Field::Session(name), Field::Closed(true)]);
    // A retry must not close a newer session of the same name.
    if let Some(name) = context.daemon.registry.borrow().closed_by(context.key()) {
        return Ok(closed(name));
    }
    let serve = async |session: &SessionEntry| {
        person::before_ending(context, session).await?;
        context.daemon.registry.borrow_mut().note_closing(session.id, context.key());
        let mut report = closed(session.name.clone());
        // This call keeps its place in the order, so that the client's next one for the same name
        // gets a new session.
        report.add_notices(session.handle.request(Message::Close).await?);
        Ok(report)
    };
    context.in_session(&intent, serve).await
}
