//! `cleatctl history`, and finding commands on disk, for open and closed sessions alike.

use cleat_proto::Target;
use cleat_proto::v2::{Field, History, Refusal, Report};

use super::CallContext;
use super::opening::{self, Intent};
use crate::engine::Entry;
use crate::runtime::handle::Message;
use crate::runtime::registry::{Found, SessionEntry};
use crate::store::{self, Folder, PastCommand, StoredCommand};

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    call: History,
) -> Result<Report, Refusal> {
    if let Found::Missing(name) = opening::find(context, &intent.target).await? {
        let (disk, folder) = (&context.daemon.disk, context.folder(&name));
        // Even for a count of 0, whether there is any history decides what happens next.
        let mut commands = store::latest_commands(disk, folder, call.last.max(1)).await?;
        if !commands.is_empty() {
            commands.truncate(call.last as usize);
            return Ok(Report(vec![to_field(commands)]));
        }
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
    context.place.leave();
    let folder = flushed_folder(context, session).await?;
    Ok(to_field(store::latest_commands(&context.daemon.disk, folder, count).await?))
}

async fn flushed_folder(context: &CallContext, session: &SessionEntry) -> Result<Folder, Refusal> {
    session.handle.request(Message::Flush).await?;
    Ok(context.folder_of_open(session))
}

/// A command that no session's engine knows of, and its session if that is open.
pub struct CommandOnDisk {
    pub command: StoredCommand,
    pub session: Option<SessionEntry>,
}

impl CommandOnDisk {
    /// The command with `id`, or else the latest, if its session is closed or has forgotten it.
    pub async fn find(
        context: &CallContext,
        target: &Target,
        id: Option<u64>,
    ) -> Result<Option<Self>, Refusal> {
        let (folder, session) = match opening::find(context, target).await? {
            Found::Missing(name) => (context.folder(&name), None),
            Found::Open(session) => {
                let session = context.daemon.registry.borrow().get(session).cloned();
                let Some((session, id)) = session.zip(id) else { return Ok(None) };
                if !session.handle.request(|answer| Message::HasForgotten(id, answer)).await? {
                    return Ok(None);
                }
                (flushed_folder(context, &session).await?, Some(session))
            }
        };
        let command = StoredCommand::find(&context.daemon.disk, folder, id).await?;
        Ok(command.inspect(|_| context.place.leave()).map(|command| Self { command, session }))
    }

    /// The command with `id`, or else the latest, from the disk even if its session knows of it.
    pub async fn find_any(
        context: &CallContext,
        target: &Target,
        id: Option<u64>,
    ) -> Result<StoredCommand, Refusal> {
        let CallContext { daemon, client, .. } = context;
        let folder = match opening::find(context, target).await? {
            Found::Missing(name) => context.folder_of_closed(&name).await?,
            Found::Open(_) => {
                let session = daemon.registry.borrow().find_open(client, target)?;
                flushed_folder(context, &session).await?
            }
        };
        context.place.leave();
        let command = StoredCommand::find(&daemon.disk, folder, id).await?;
        Ok(command.ok_or("No command of this session is stored.")?)
    }

    /// The fields that say how it ended.
    pub fn ending(&self) -> Report {
        let status = self.command.entry.status;
        let mut report = Report(vec![Field::ExitCode(status), Field::Completed(true)]);
        report.add_notices(status.is_none().then(|| Entry::END_UNKNOWN.into()));
        report
    }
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
