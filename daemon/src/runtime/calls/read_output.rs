//! `read_output`. Stored output can be read from a closed session too.

use cleat_proto::State;
use cleat_proto::v2::{Field, ReadOutput, Refusal, Report, field};

use super::CallContext;
use super::history::CommandOnDisk;
use super::opening::Intent;
use crate::engine::{Answer, SessionCall, Text};
use crate::runtime::render::Draft;

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    read: ReadOutput,
) -> Result<Report, Refusal> {
    if !read.is_stored() {
        return context
            .call_session(&intent, SessionCall::ReadNew(read.timeout, read.max_chars))
            .await;
    }
    let Some(found) = CommandOnDisk::find(context, &intent.target, read.command_id).await? else {
        return context.call_session(&intent, SessionCall::ReadStored(read)).await;
    };
    let state = match &found.session {
        Some(session) => field!(context.describe(session).await?, State).copied(),
        None => None,
    };
    let mut report = found.ending();
    report.push(Field::State(state.unwrap_or(State::Idle)));
    let command = &found.command;
    let answer = Answer {
        report,
        command: Some(command.entry.id),
        text: Some(Text::Stored(command.extract.clone(), read)),
        ..Answer::default()
    };
    Draft::new(answer, |ranges| command.select(ranges)).complete().await
}
