//! `read_screen` and `resize`

use cleat_proto::v2::{Field, ReadScreen, Refusal, Report, Resize};

use super::CallContext;
use super::opening::Intent;
use crate::engine::SessionCall;
use crate::runtime::handle::Message;

pub async fn read(
    context: &CallContext,
    intent: Intent,
    read: ReadScreen,
) -> Result<Report, Refusal> {
    context.call_session(&intent, SessionCall::ReadScreen(read.format, read.scrollback)).await
}

pub async fn resize(
    context: &CallContext,
    intent: Intent,
    resize: Resize,
) -> Result<Report, Refusal> {
    let serve = async |session: &_| {
        context.request(session, |done| Message::Resize(resize.size(), done)).await?;
        Ok(Report(vec![Field::Cols(resize.cols.get()), Field::Rows(resize.rows.get())]))
    };
    context.in_session(&intent, serve).await
}
