//! Past commands, as results, for live sessions and closed ones alike.

use std::cell::RefCell;

use cleat_proto::{Action, Field, Refusal, Report, State, Target};
use tokio::sync::watch;

use super::stream;
use crate::engine::{Answer, Text, Transcript};
use crate::runtime::calls::Call;
use crate::runtime::registry::Found;
use crate::runtime::render::Draft;
use crate::store::{History, Memory, PastCommand, Policy};

/// The `history` field for these commands.
pub fn field(commands: Vec<PastCommand>) -> Field {
    let describe = |PastCommand { id, command, cwd, by, started_ms, end }| {
        let mut fields = vec![
            Field::CommandId(id),
            Field::Command(command),
            Field::Cwd(cwd),
            Field::By(by),
            Field::StartedMs(started_ms),
        ];
        fields.push(Field::ExitCode(end.map(|(status, _)| status)));
        fields.extend(
            end.map(|(_, ended_ms)| Field::DurationMs(ended_ms.saturating_sub(started_ms))),
        );
        Report(fields)
    };
    Field::History(commands.into_iter().map(describe).collect())
}

impl Call {
    /// The history of the session that `target` means, if that is not open and has any.
    async fn closed(&self, target: &Target) -> Result<Option<(History, Transcript)>, Refusal> {
        let Found::Missing(name) = self.find(target)? else { return Ok(None) };
        let (disk, folder) = (self.daemon.disk.clone(), self.folder(&name));
        let open =
            async { History::open(disk, folder, Policy::default(), Memory::unused()?).await };
        let unreadable = |error| Refusal::Other(format!("Cannot read the history in {error}."));
        let (history, past) = open.await.map_err(unreadable)?;
        Ok((!past.entries.is_empty()).then(|| (history, Transcript::new(past))))
    }

    /// Carries out `action`, if it only reads and is for a closed session that has history.
    pub(super) async fn recall(
        &self,
        target: &Target,
        action: &Action,
    ) -> Result<Option<Report>, Refusal> {
        let ending = |status| vec![Field::ExitCode(status), Field::Completed(true)];
        Ok(Some(match action {
            Action::History(count) if let Some((history, _)) = self.closed(target).await? => {
                Report(vec![field(history.latest(*count).await.unwrap_or_default())])
            }
            Action::Log { command_id, style, .. }
                if let Some((history, transcript)) = self.closed(target).await? =>
            {
                let entry = transcript.find(*command_id).map_err(Refusal::Other)?;
                let (sender, ranges) = watch::channel(None);
                sender.send_replace(Some(entry.range.clone()));
                drop(sender);
                let history = RefCell::new(history);
                let select = async |range| Ok((history.borrow_mut().select(&[range]), entry.cols));
                stream::copy(select, ranges, *style, &self.replies).await?;
                Report(ending(entry.status))
            }
            Action::ReadStored(page)
                if let Some((mut history, transcript)) = self.closed(target).await? =>
            {
                let entry = transcript.find(page.command_id).map_err(Refusal::Other)?;
                let answer = Answer {
                    report: Report(
                        [ending(entry.status), vec![Field::State(State::Idle)]].concat(),
                    ),
                    command: Some(entry.id),
                    text: Some(Text::Stored(transcript.stored(entry, u64::MAX), page.clone())),
                    ..Answer::default()
                };
                Draft::new(answer, &mut history, None, Vec::new()).complete().await?
            }
            _ => return Ok(None),
        }))
    }
}
