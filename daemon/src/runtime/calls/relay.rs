//! Sends a client the exact stdout and stderr of its command. `engine/relay.rs` keeps them.

use cleat_proto::v2::{Field, Refusal, Report};
use tokio::sync::watch;

use super::CallContext;
use crate::engine::text::Stream;
use crate::engine::{CallKey, Piece, SessionCall};
use crate::runtime::handle::{Extras, Message, SessionHandle, StreamProgress};
use crate::runtime::registry::SessionEntry;

/// Lets the command go on without its client, however the call ends.
struct CloseOnDrop<'a>(&'a SessionHandle, CallKey);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.send(Message::CloseRelay(self.1));
    }
}

/// Makes `call`, and sends its command's output before the result.
pub async fn follow(
    context: &CallContext,
    session: &SessionEntry,
    call: SessionCall,
) -> Result<Report, Refusal> {
    // The next daemon must know the client's process, to tell whether it will come back.
    context.daemon.save();
    let _relay = CloseOnDrop(&session.handle, context.key());
    let (range, mut ranges) = watch::channel(None);
    let stream = Some(StreamProgress { range, replies: context.replies.clone() });
    let copy = async {
        let has_started = ranges.wait_for(Option::is_some).await.is_ok();
        if has_started { copy(context, &session.handle).await } else { Ok(()) }
    };
    let extras = Extras { stream, ..Extras::default() };
    let (result, copied) = tokio::join!(context.call_with(session, call, extras), copy);
    result.and_then(|report| copied.map(|()| report))
}

async fn copy(context: &CallContext, session: &SessionHandle) -> Result<(), Refusal> {
    let replies = &context.replies;
    let mut sent = context.retry.and_then(|retry| retry.mark).unwrap_or(0);
    // Tells the client that its command has started.
    replies.output(Vec::new(), Some(sent)).await;
    while let Some(Piece { stream, bytes, end }) =
        session.request(|answer| Message::NextRelayed(context.key(), sent, answer)).await?
    {
        match stream {
            Stream::Stdout => replies.output(bytes, Some(end)).await,
            Stream::Stderr => {
                let item = Report(vec![Field::StderrBytes(bytes), Field::Mark(end)]);
                replies.item("stderr", &item).await;
            }
        }
        // Only what is in the socket would still reach the client after a crash.
        replies.drained().await;
        sent = end;
    }
    Ok(())
}
