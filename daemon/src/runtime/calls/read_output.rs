//! `read_output`. Stored output can be read from a closed session too.

use cleat_proto::v2::{ReadOutput, Refusal, Report};
use cleat_proto::{Field, State};

use super::CallContext;
use super::history;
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
    let Some((mut history, transcript)) =
        history::of_closed_session(context, &intent.target).await?
    else {
        return context.call_session(&intent, SessionCall::ReadStored(read.into())).await;
    };
    context.place.leave();
    let entry = transcript.find(read.command_id)?;
    let fields =
        vec![Field::ExitCode(entry.status), Field::Completed(true), Field::State(State::Idle)];
    let answer = Answer {
        report: cleat_proto::Report(fields),
        command: Some(entry.id),
        text: Some(Text::Stored(transcript.stored(entry, u64::MAX), read.into())),
        ..Answer::default()
    };
    Draft::new(answer, &mut history, None, None).complete().await
}
