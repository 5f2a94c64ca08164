//! What an MCP server shows of a call that is still waiting. It uses up no output and no notice.

use cleat_proto::v2::{Field, LatestLine, Refusal, Report};

use super::CallContext;
use crate::runtime::handle::Message;

pub async fn carry_out(context: &CallContext, call: LatestLine) -> Result<Report, Refusal> {
    let session = {
        let registry = context.daemon.registry.borrow();
        let fork = registry.created_by((context.client.id, call.call)).find(|it| it.is_fork());
        fork.cloned().map_or_else(|| registry.find_open(&context.client, &call.name), Ok)?
    };
    let line = session.handle.request(Message::LatestLine).await?;
    Ok(Report(line.map(Field::Output).into_iter().collect()))
}
