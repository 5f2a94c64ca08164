//! Past commands, as results, for live sessions and closed ones alike.

use std::cell::RefCell;

use cleat_proto::{Action, Field, Refusal, Report, SessionName, State};
use tokio::sync::watch;

use super::calls::Call;
use super::results::Draft;
use super::stream;
use crate::engine::{Answer, Text, Transcript};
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
    /// Carries out `action` on the history of a session that is not open, if it only reads and
    /// there is any.
    pub(super) async fn recall(
        &self,
        name: &SessionName,
        action: &Action,
    ) -> Result<Option<Report>, Refusal> {
        if !matches!(action, Action::History(_) | Action::Log { .. } | Action::ReadStored(_)) {
            return Ok(None);
        }
        let open = async {
            History::open(
                self.daemon.disk.clone(),
                self.folder(name),
                Policy::default(),
                Memory::unused()?,
            )
            .await
        };
        let (mut history, past) =
            open.await.map_err(|error| Refusal(format!("Cannot read the history in {error}.")))?;
        if past.entries.is_empty() {
            return Ok(None);
        }
        let transcript = Transcript::new(past);
        let ending = |status| vec![Field::ExitCode(status), Field::Completed(true)];
        Ok(Some(match action {
            Action::History(count) => {
                Report(vec![field(history.latest(*count).await.unwrap_or_default())])
            }
            Action::Log { command_id, style, .. } => {
                let entry = transcript.find(*command_id).map_err(Refusal)?;
                let (sender, ranges) = watch::channel(None);
                sender.send_replace(Some(entry.range.clone()));
                drop(sender);
                let history = RefCell::new(history);
                let select = async |range| Ok((history.borrow_mut().select(&[range]), entry.cols));
                stream::copy(select, ranges, *style, &self.outlet).await?;
                Report(ending(entry.status))
            }
            Action::ReadStored(page) => {
                let entry = transcript.find(page.command_id).map_err(Refusal)?;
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
