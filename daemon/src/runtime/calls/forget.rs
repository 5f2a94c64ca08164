//! `cleatctl forget`

use cleat_proto::v2::{Forget, Refusal, Report};

use super::CallContext;
use crate::runtime::handle::Message;
use crate::runtime::registry::Found;
use crate::store;

pub async fn carry_out(context: &CallContext, call: Forget) -> Result<Report, Refusal> {
    let CallContext { daemon, client, .. } = context;
    let events = &daemon.handover.events;
    let found = daemon.registry.borrow().find(client, &call.session)?;
    match found {
        Found::Open(_) => {
            let session = daemon.registry.borrow().find_open(client, &call.session)?;
            context.request(&session, |done| Message::Forget(call.command_id, done)).await??;
            events.forget_commands(&session.project.to_string_lossy(), session.name.as_str());
        }
        Found::Missing(name) => {
            store::forget(&daemon.disk, context.folder(&name), call.command_id, None).await?;
            // This refuses a name without a history. It comes second, since a session could open
            // under the name while it waits.
            context.folder_of_closed(&name).await?;
            events.forget_commands(&client.project.to_string_lossy(), name.as_str());
        }
    }
    Ok(Report::default())
}
