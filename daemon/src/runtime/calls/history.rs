//! `cleatctl history`, for open and closed sessions alike.

use cleat_proto::Target;
use cleat_proto::v2::{self, Field, Refusal, Report};

use super::CallContext;
use super::opening::{self, Intent};
use crate::engine::Transcript;
use crate::runtime::handle::Message;
use crate::runtime::refusals::internal_fault;
use crate::runtime::registry::SessionEntry;
use crate::store::{History, Memory, PastCommand, Policy};

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    call: v2::History,
) -> Result<Report, Refusal> {
    if let Some((history, _)) = of_closed_session(context, &intent.target).await? {
        return Ok(Report(vec![to_field(history.latest(call.last).await.unwrap_or_default())]));
    }
    let serve =
        async |session: &_| Ok(Report(vec![of_open_session(context, session, call.last).await?]));
    context.in_session(&intent, serve).await
}

/// The `history` field with this many of the session's latest commands.
pub async fn of_open_session(
    context: &CallContext,
    session: &SessionEntry,
    count: u32,
) -> Result<Field, Refusal> {
    let commands = context.request(session, |answer| Message::History(count, answer)).await?;
    Ok(to_field(commands.await.map_err(|_| internal_fault())?))
}

/// The history of the session that `target` means, if that is not open and has any.
pub async fn of_closed_session(
    context: &CallContext,
    target: &Target,
) -> Result<Option<(History, Transcript)>, Refusal> {
    let Some(folder) = opening::folder_if_closed(context, target).await? else { return Ok(None) };
    let disk = context.daemon.disk.clone();
    let open = async { History::open(disk, folder, Policy::default(), Memory::unused()?).await };
    let (history, past) =
        open.await.map_err(|error| format!("Cannot read the history in {error}."))?;
    Ok((!past.entries.is_empty()).then(|| (history, Transcript::new(past))))
}

fn to_field(commands: Vec<PastCommand>) -> Field {
    let describe = |PastCommand { id, command, cwd, by, started_ms, end }| {
        let mut fields = vec![
            Field::CommandId(id),
            Field::Command(command),
            Field::Cwd(cwd),
            Field::By(by),
            Field::StartedMs(started_ms),
            Field::ExitCode(end.map(|(status, _)| status)),
        ];
        let duration_ms = end.map(|(_, ended_ms)| ended_ms.saturating_sub(started_ms));
        fields.extend(duration_ms.map(Field::DurationMs));
        Report(fields)
    };
    Field::History(commands.into_iter().map(describe).collect())
}
