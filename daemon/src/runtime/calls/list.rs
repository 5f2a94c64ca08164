//! `list_sessions`, and the other calls that describe sessions.

use cleat_proto::v2::{Field, List, Refusal, Report, Start, field};
use cleat_proto::{Role, Target, VERSION};
use futures_util::future::join_all;

use super::CallContext;
use super::history;
use super::opening::Intent;
use super::planning::plan;
use crate::runtime::registry::{Found, SessionEntry};

pub async fn list(context: &CallContext, list: List) -> Report {
    let is_wanted = |entry: &SessionEntry| list.all || entry.project == context.client.project;
    let sessions = describe_all(context, list.history, is_wanted).await;
    context.with_news(Report(vec![Field::Version(VERSION.into()), Field::Sessions(sessions)]), None)
}

/// One session's entry in the list.
pub async fn describe(context: &CallContext, intent: Intent) -> Result<Report, Refusal> {
    context.in_session(&intent, async |session| describe_one(context, session, 0).await).await
}

/// What an MCP server tells its model at the start: the sessions that it could take up, and the
/// shell that it will get.
pub async fn welcome(context: &CallContext) -> Result<Report, Refusal> {
    let CallContext { daemon, client, .. } = context;
    let is_available = |entry: &SessionEntry| {
        entry.project == client.project
            && !daemon.registry.borrow().is_held_by_another(entry, client)
    };
    let mut sessions = describe_all(context, 0, is_available).await;
    let mut shell = None;
    if let Found::Open(id) = daemon.registry.borrow().find(client, &Target::Default)?
        && let Some(default) = sessions.iter_mut().find(|session| field!(session, Id) == Some(&id))
    {
        default.push(Field::YourDefault(true));
        shell = field!(default, Shell).cloned();
    }
    // A fault in the config is left for the first call that needs a session.
    if shell.is_none()
        && let Ok((config, spec)) =
            plan(context, |planner| planner.settings(Start::default(), None)).await
    {
        daemon.note_config(&config);
        shell = spec.launch.shell.map(|shell| shell.to_string());
    }
    Ok(Report([Field::Sessions(sessions)].into_iter().chain(shell.map(Field::Shell)).collect()))
}

/// Describes the sessions that are `wanted`, each with this many of its latest `commands`.
pub async fn describe_all(
    context: &CallContext,
    commands: u32,
    wanted: impl Fn(&SessionEntry) -> bool,
) -> Vec<Report> {
    let is_listed = |entry: &&SessionEntry| entry.is_visible_to(&context.client) && wanted(entry);
    let entries: Vec<_> =
        context.daemon.registry.borrow().all().filter(is_listed).cloned().collect();
    let reports =
        join_all(entries.iter().map(|entry| describe_one(context, entry, commands))).await;
    // A session that has closed meanwhile is left out.
    reports.into_iter().flatten().collect()
}

pub async fn describe_one(
    context: &CallContext,
    session: &SessionEntry,
    commands: u32,
) -> Result<Report, Refusal> {
    let mut report = Report(vec![
        Field::Session(session.name.clone()),
        Field::Id(session.id),
        Field::Project(session.project.to_string_lossy().into()),
    ]);
    report.0.extend(context.describe(session).await?.0);
    report.push(Field::Sandbox(
        session.sandbox.as_ref().map(|it| it.mode).unwrap_or_default().to_string(),
    ));
    let holder = holder(context, session, &report);
    if context.client.role == Role::Person {
        report.0.extend(holder.map(|holder| Field::HeldBy(holder.into())));
    } else {
        // An agent pays for every byte, and has `history` for the statuses.
        report.0.retain(|field| !matches!(field, Field::LastExitCode(_)));
        report.0.extend(holder.filter(|it| *it != "agent").map(|it| Field::HeldBy(it.into())));
    }
    if commands > 0 {
        report.push(history::of_open_session(context, session, commands).await?);
    }
    Ok(report)
}

/// The value of `held_by`, for a session of which the engine has given these `details`.
fn holder(context: &CallContext, session: &SessionEntry, details: &Report) -> Option<&'static str> {
    let registry = context.daemon.registry.borrow();
    if registry.is_taken_over(session.id) {
        Some("exclusive")
    } else if field!(details, Viewers).is_some_and(|count| *count > 0) {
        Some("person")
    } else {
        registry.has_agent(session).then_some("agent")
    }
}
