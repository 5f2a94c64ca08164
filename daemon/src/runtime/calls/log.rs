//! `cleatctl log`, for open and closed sessions alike.

use std::cell::RefCell;

use cleat_proto::v2::{Field, Log, Refusal, Report};
use tokio::sync::watch;

use super::CallContext;
use super::opening::Intent;
use super::{history, stream};
use crate::engine::SessionCall;

pub async fn carry_out(context: &CallContext, intent: Intent, log: Log) -> Result<Report, Refusal> {
    if let Some((history, transcript)) = history::of_closed_session(context, &intent.target).await?
    {
        context.place.leave();
        let entry = transcript.find(log.command_id)?;
        let (sender, ranges) = watch::channel(None);
        sender.send_replace(Some(entry.range.clone()));
        drop(sender);
        let history = RefCell::new(history);
        let select = async |range| Ok((history.borrow_mut().select(&[range]), entry.cols));
        stream::copy(context, select, ranges, log.style).await?;
        return Ok(Report(vec![Field::ExitCode(entry.status), Field::Completed(true)]));
    }
    let call = SessionCall::Log(log.command_id, log.follow);
    context
        .in_session(&intent, async |session| {
            stream::follow(context, session, call, log.style).await
        })
        .await
}
