//! `cleatctl attach`

use cleat_proto::Access;
use cleat_proto::v2::{Attach, Field, Refusal, Report, Run};
use tokio::sync::oneshot;

use super::CallContext;
use super::opening::Intent;
use crate::runtime::context::Daemon;
use crate::runtime::handle::{CancelOnDrop, Message, NewViewer};
use crate::runtime::registry::{Attached, SessionEntry};

/// Keeps a terminal in the registry for as long as its call lasts.
struct AttachedGuard<'a>(&'a Daemon, Attached);

impl Drop for AttachedGuard<'_> {
    fn drop(&mut self) {
        self.0.registry.borrow_mut().detach(self.1);
    }
}

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    attach: Attach,
) -> Result<Report, Refusal> {
    let serve = async |session: &SessionEntry| {
        let terminal = Attached {
            shows: session.id,
            inside: context.client.inside,
            is_exclusive: attach.access == Access::Exclusive,
        };
        // No await may come between the check for a loop of attaches, in `opening`, and this.
        context.daemon.registry.borrow_mut().attach(terminal);
        let call = session.handle.next_call();
        let _guards =
            (AttachedGuard(&context.daemon, terminal), session.handle.cancel_on_drop(call));
        let identity = vec![Field::Session(session.name.clone()), Field::Id(session.id)];
        // Clients of protocol 1 acknowledge nothing, and know no items.
        if context.acknowledged.is_some() && context.retry.is_none() {
            context.replies.item("session", &Report(identity)).await;
        }
        let _ = context.attachment.set((session.handle.clone(), call));
        let (replies, is_returning) = (context.replies.clone(), context.retry.is_some());
        let viewer =
            Box::new(NewViewer { call, attach, replies, is_returning, is_keyboard: false });
        let dismissed = context.request(session, |answer| Message::Attach(viewer, answer)).await;
        dismissed.unwrap_or_else(|_| Ok(Report(vec![Field::Closed(true)])))
    };
    context.in_session(&intent, serve).await
}

/// Has the session take the keys and the size of the client's terminal for the command of `run`,
/// until the result is dropped.
pub fn lend_keyboard<'a>(
    context: &CallContext,
    session: &'a SessionEntry,
    run: &Run,
) -> CancelOnDrop<'a> {
    let call = session.handle.next_call();
    let _ = context.attachment.set((session.handle.clone(), call));
    let (attach, replies) =
        (Attach::default().cols(run.cols).rows(run.rows), context.replies.clone());
    let viewer = NewViewer { call, attach, replies, is_returning: false, is_keyboard: true };
    session.handle.send(Message::Attach(viewer.into(), oneshot::channel().0));
    session.handle.cancel_on_drop(call)
}
