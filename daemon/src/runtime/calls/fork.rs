//! Forks: throw-away sessions whose program is a `bash -c`, each for one `run_command`.

use cleat_proto::v2::{Field, Refusal, Report, Run, field};
use cleat_proto::{SessionName, State, Target};
use cleat_shell_integration::leaves_job;

use super::CallContext;
use super::opening::{self, Intent};
use super::planning::plan;
use crate::engine::is_superseded;
use crate::os::launch::Script;
use crate::runtime::handle::{Message, SessionHandle};
use crate::runtime::registry::SessionEntry;

const JOBS_END: &str = "A fork's background jobs end with it. Give a server a session of its own.";

/// Opens the fork for `run`, and has `serve` make the result. The `intent` names what is copied.
pub async fn carry_out(
    context: &CallContext,
    intent: &Intent,
    run: &Run,
    secrets: Vec<(String, String)>,
    serve: impl AsyncFnOnce(&SessionEntry) -> Result<Report, Refusal>,
) -> Result<Report, Refusal> {
    let earlier =
        context.daemon.registry.borrow().created_by(context.key()).find(|it| it.is_fork()).cloned();
    let fork = match earlier {
        Some(fork) => fork,
        None => open(context, intent, run, secrets).await?,
    };
    let mut report = serve(&fork).await.inspect_err(|refusal| {
        // Any other refusal means that its program could not be started, or it has been closed.
        if !is_superseded(refusal) {
            fork.handle.send(Message::Dispose { keeps_history: true });
        }
    })?;
    if !is_whole(&report) {
        report.0.insert(0, Field::Session(fork.name.clone()));
    }
    if field!(report, Truncated).is_some() {
        report.add_notices([format!("To read the rest, give read_output session={}.", fork.name)]);
    }
    report.add_notices(leaves_job(run.command.as_str()).then(|| JOBS_END.into()));
    Ok(context.conclude(&fork, report).await)
}

async fn open(
    context: &CallContext,
    intent: &Intent,
    run: &Run,
    secrets: Vec<(String, String)>,
) -> Result<SessionEntry, Refusal> {
    let name = SessionName::of_fork(context.client.id, context.replies.sequence());
    let target = Target::Name(name.clone());
    opening::check_retry(context, &intent.for_target(target.clone()))?;
    let snapshot = match context.snapshot_of(run.from.as_ref(), run.timeout).await? {
        Some(snapshot) => snapshot,
        None => context.snapshot(&opening::enter(context, intent).await?, run.timeout).await?,
    };
    context.place.leave();
    let (client, sequence) = context.key();
    let stdin = run.stdin.then(|| context.daemon.paths.stdin_pipe(client, sequence));
    let script = Script { text: run.command.as_str().into(), has_pipes: !run.tty, stdin, secrets };
    let new = plan(context, move |planner| planner.fork(name, *snapshot, script)).await?;
    let id = opening::open(context, new, &target).await?;
    opening::note_use(context, id.ok_or("Nothing ran: the fork's name was taken. Try again.")?)
}

/// Whether the `report` holds all that there is to know of its command.
fn is_whole(report: &Report) -> bool {
    field!(report, Completed) == Some(&true) && field!(report, Truncated).is_none()
}

/// If `report` gives the end of the fork's command, has the fork close once that has been sent.
/// Until then a crash leaves it there for the call's retry.
pub async fn close_if_ended(context: &CallContext, fork: &SessionEntry, report: &mut Report) {
    let has_ended = field!(report, Completed) == Some(&true);
    let state = report.0.iter_mut().find(|field| **field == Field::State(State::Exited));
    let Some(state) = state.filter(|_| has_ended) else { return };
    *state = Field::State(State::Idle);
    let keeps_history = fork.created_by != context.key() || !is_whole(report);
    if keeps_history {
        // The next call may read it from the disk.
        let _ = fork.handle.request(Message::Flush).await;
    }
    if context.daemon.registry.borrow_mut().spend(fork.id, &context.client) {
        let disposal = Disposal { fork: fork.handle.clone(), keeps_history };
        context.until_sent.set(Some(Box::new(disposal)));
    }
}

/// Ends a fork when it is dropped.
struct Disposal {
    fork: SessionHandle,
    keeps_history: bool,
}

impl Drop for Disposal {
    fn drop(&mut self) {
        self.fork.send(Message::Dispose { keeps_history: self.keeps_history });
    }
}
