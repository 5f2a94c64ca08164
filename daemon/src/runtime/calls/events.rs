//! `cleatctl events`, and the plugin's monitor, which wakes an agent.

use std::time::Duration;

use cleat_proto::Role;
use cleat_proto::v2::{EventKind, Events, Field, Refusal, Report};
use rustix::process::Pid;
use tokio::time::{Instant, sleep_until};

use super::{CallContext, to_pid};
use crate::runtime::events::{Change, Event, EventReader};
use crate::runtime::handle::Message;

/// Before an agent is woken, a call of its own gets this long to bring it the news.
const GRACE: Duration = Duration::from_millis(500);
/// Claude Code drops a monitor's lines if they keep coming faster than this.
const WAKING_INTERVAL: Duration = Duration::from_millis(2100);

/// Streams events until the call is cancelled.
pub async fn carry_out(context: &CallContext, call: Events) -> Result<Report, Refusal> {
    let stream = &context.daemon.handover.events;
    let number = match context.retry.and_then(|retry| retry.mark) {
        Some(number) => number,
        None => {
            // An agent's monitor may find a new daemon only after a command has ended there.
            let number = if call.agent.is_some() { 0 } else { stream.last_number() };
            send(context, vec![Field::Event(EventKind::Ready), Field::Mark(number)]).await;
            number
        }
    };
    match call.agent {
        Some(pid) => wake(context, stream.after(number), to_pid(pid)).await,
        None => follow(context, stream.after(number), call.all).await,
    }
}

async fn follow(context: &CallContext, mut reader: EventReader<'_>, is_for_all: bool) -> ! {
    let (client, project) = (&context.client, context.client.project.to_string_lossy());
    let is_wanted = |event: &Event| {
        (is_for_all || event.project == project)
            && (client.role == Role::Person || !event.name.is_private())
    };
    loop {
        let (events, missed) = reader.next().await;
        if let Some(first) = events.first().filter(|_| missed > 0) {
            let (kind, mark) = (Field::Event(EventKind::Missed), Field::Mark(first.number - 1));
            send(context, vec![kind, Field::Count(missed), mark]).await;
        }
        for event in events {
            match is_wanted(&event) {
                true => send(context, fields(event, is_for_all)).await,
                // A retry must not take the events that were left out for missed ones.
                false => context.replies.output(Vec::new(), Some(event.number)).await,
            }
        }
    }
}

/// Gives only what is news to an MCP server that the `agent`'s process has started.
async fn wake(context: &CallContext, mut reader: EventReader<'_>, agent: Option<Pid>) -> ! {
    let mut next_waking = Instant::now();
    loop {
        let (mut events, _) = reader.next().await;
        events.retain(|event| {
            use Change::*;
            matches!(event.change, Ended { is_owed: true, .. } | Input { is_owed: true, .. })
        });
        if !events.is_empty() {
            sleep_until(next_waking.max(Instant::now() + GRACE)).await;
        }
        for event in events {
            let is_closed = is_taken_from(context, &event, agent);
            if is_closed || is_news(context, &event, agent).await {
                let closed = is_closed.then_some(Field::Closed(true));
                send(context, fields(event, true).into_iter().chain(closed).collect()).await;
                next_waking = Instant::now() + WAKING_INTERVAL;
            }
        }
    }
}

/// Whether `event` is the end of a command that the `agent` left running, in a session that the
/// person has closed or restarted.
fn is_taken_from(context: &CallContext, event: &Event, agent: Option<Pid>) -> bool {
    let Change::Ended { taken_from, .. } = &event.change else { return false };
    context.daemon.registry.borrow().clients_of(agent).any(|client| taken_from.contains(&client))
}

/// Whether one of the `agent`'s clients has yet to hear of `event`.
async fn is_news(context: &CallContext, event: &Event, agent: Option<Pid>) -> bool {
    let (id, asks) = match event.change {
        Change::Input { command_id, state, .. } => (command_id, Some(state)),
        Change::Ended { command_id, .. } => (command_id, None),
        Change::Started { .. } | Change::Closed => return false,
    };
    let registry = &context.daemon.registry;
    let Some(session) = registry.borrow().get(event.id).map(|it| it.handle.clone()) else {
        return false;
    };
    let clients: Vec<_> = registry.borrow().clients_of(agent).collect();
    for client in clients {
        if session.request(|answer| Message::IsNews(client, id, asks, answer)).await == Ok(true) {
            return true;
        }
    }
    false
}

async fn send(context: &CallContext, fields: Vec<Field>) {
    context.replies.item("event", &Report(fields)).await;
}

/// A name alone does not tell one project's session from another's, so an event that
/// `may_be_foreign` also has the id and the project.
fn fields(Event { number, id, name, project, change }: Event, may_be_foreign: bool) -> Vec<Field> {
    use Field::{Command, CommandId, DurationMs, ExitCode};
    let (kind, details) = match change {
        Change::Started { command_id, command } => {
            (EventKind::Started, vec![CommandId(command_id), Command(command)])
        }
        Change::Ended { command_id, command, status, duration_ms, .. } => {
            let (status, duration) = (ExitCode(Some(status)), DurationMs(duration_ms));
            (EventKind::Ended, vec![CommandId(command_id), Command(command), status, duration])
        }
        Change::Input { command_id, command, state, .. } => {
            (EventKind::Input, vec![CommandId(command_id), Command(command), Field::State(state)])
        }
        Change::Closed => (EventKind::Closed, Vec::new()),
    };
    let place = may_be_foreign.then_some([Field::Id(id), Field::Project(project)]);
    let start = [Field::Event(kind), Field::Session(name), Field::Mark(number)];
    start.into_iter().chain(place.into_iter().flatten()).chain(details).collect()
}
