//! The calls for the daemon itself.

use cleat_proto::v2::{Field, Refusal, Report, RestartDaemon, StopDaemon, field};
use cleat_proto::{State, VERSION};

use super::{CallContext, list};
use crate::runtime::handover;

pub fn status(CallContext { daemon, .. }: &CallContext) -> Report {
    Report(vec![
        Field::Pid(Some(std::process::id())),
        Field::Version(VERSION.into()),
        Field::Socket(daemon.paths.socket.to_string_lossy().into()),
        Field::Config(daemon.paths.config.to_string_lossy().into()),
        Field::SessionCount(daemon.registry.borrow().all().count() as u64),
    ])
}

pub async fn stop(context: &CallContext, stop: StopDaemon) -> Result<Report, Refusal> {
    let sessions = if stop.force { vec![] } else { list::describe_all(context, 0, |_| true).await };
    let is_busy =
        |session: &&Report| !matches!(field!(session, State), Some(State::Idle | State::Exited));
    let name = |session: &Report| {
        Some(format!("{} ({})", field!(session, Session)?, field!(session, Id)?))
    };
    let busy: Vec<_> = sessions.iter().filter(is_busy).filter_map(name).collect();
    if !busy.is_empty() {
        let busy = busy.join(", ");
        return Err(format!("Commands are running in {busy}. Use --force to end them.").into());
    }
    context.daemon.stopping.cancel();
    Ok(Report::default())
}

pub async fn restart(context: &CallContext, restart: RestartDaemon) -> Result<Report, Refusal> {
    let restarted =
        handover::restart(&context.daemon, restart.program.as_ref(), context.key()).await;
    restarted.map_err(|error| {
        format!("The daemon goes on as it was, because it cannot move to {error:#}.")
    })?;
    Ok(status(context))
}
