//! Past commands, as results, for live sessions and closed ones alike.

use std::cell::RefCell;
use std::path::Path;

use cleat_proto::{Action, Field, Refusal, Report, SessionName};
use tokio::sync::watch;

use super::calls::Call;
use super::stream;
use crate::engine::Entry;
use crate::store::{History, PastCommand};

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
    /// Carries out `action` on the history of a closed session, if there is any.
    pub(super) async fn recall(
        &self,
        name: &SessionName,
        action: &Action,
    ) -> Option<Result<Report, Refusal>> {
        let project = Path::new(&self.client.project);
        let (mut history, entries) =
            match History::open(self.daemon.disk.clone(), &self.daemon.paths, project, name, 0)
                .await
            {
                Ok(opened) => Some(opened).filter(|(_, entries)| !entries.is_empty())?,
                Err(error) => {
                    return Some(Err(Refusal(format!("Cannot read the history in {error}."))));
                }
            };
        match *action {
            Action::History(count) => {
                Some(Ok(Report(vec![field(history.latest(count).await.ok()?)])))
            }
            Action::Log { command_id, style, .. } => {
                let entry = match Entry::find(&entries, command_id) {
                    Ok(entry) => entry,
                    Err(reason) => return Some(Err(Refusal(reason))),
                };
                let (sender, ranges) = watch::channel(None);
                sender.send_replace(Some(entry.range.clone()));
                drop(sender);
                let history = RefCell::new(history);
                let select = async |range| Ok((history.borrow_mut().select(&[range]), entry.cols));
                let copied = stream::copy(select, ranges, style, &self.outlet).await;
                Some(
                    copied.map(|()| {
                        Report(vec![Field::ExitCode(entry.status), Field::Completed(true)])
                    }),
                )
            }
            _ => None,
        }
    }
}
