//! `cleatctl log`, for open and closed sessions alike.

use cleat_proto::v2::{Log, Refusal, Report};
use tokio::sync::watch;

use super::history::CommandOnDisk;
use super::opening::Intent;
use super::{CallContext, stream};
use crate::engine::SessionCall;

pub async fn carry_out(context: &CallContext, intent: Intent, log: Log) -> Result<Report, Refusal> {
    let Some(found) = CommandOnDisk::find(context, &intent.target, log.command_id).await? else {
        let call = SessionCall::Log(log.command_id, log.follow);
        let serve = async |session: &_| stream::follow(context, session, call, log.style).await;
        return context.in_session(&intent, serve).await;
    };
    let command = &found.command;
    // Its output no longer grows, so the one range is also the last.
    let (sender, ranges) = watch::channel(None);
    sender.send_replace(Some(command.entry.range.clone()));
    drop(sender);
    let select = async |range| Ok((command.select(&[range]), command.entry.cols));
    stream::copy(context, select, ranges, log.style).await?;
    Ok(found.ending())
}
