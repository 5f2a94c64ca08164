//! `wait_for` with `sessions`. Each session gets the call and reports how it stands. One is chosen
//! to give its result, and the others are cancelled with nothing used up.

use std::collections::BTreeMap;

use cleat_proto::v2::{Field, Refusal, Report, Wait, field};
use cleat_proto::{State, Target};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;

use super::{CallContext, secrets};
use crate::engine::{CallId, SessionCall, Standing};
use crate::runtime::handle::{Extras, Message};
use crate::runtime::registry::SessionEntry;
use crate::runtime::render;
use crate::runtime::search::Conditions;

/// After a timeout, the result's `activity` covers at most this many sessions.
const MOST_ACTIVITIES: usize = 5;

/// For each session, by its place among them: its attempt at the call, and how it stands. One that
/// has not said yet is absent.
type Standings = BTreeMap<usize, (Option<CallId>, Standing)>;

pub async fn carry_out(context: &CallContext, wait: Wait) -> Result<Report, Refusal> {
    let sessions = resolve(context, &wait.sessions)?;
    let conditions = Conditions::of(&wait).await?;
    let mut standings = Standings::new();
    let winner = first_result(context, &sessions, &wait, &conditions, &mut standings).await?;
    let is_working = |place: &usize| match &winner {
        Some((first, report)) if first == place => field!(report, State) == Some(&State::Running),
        _ => standings.get(place).is_none_or(|(_, standing)| *standing == Standing::Working),
    };
    let working: Vec<_> = (0..sessions.len()).filter(is_working).map(|at| &sessions[at]).collect();
    let running = Field::Running(working.iter().map(|it| it.name_for(&context.client)).collect());
    let mut report = match winner {
        Some((place, mut report)) => {
            report.0.insert(0, Field::Session(sessions[place].name.clone()));
            context.conclude(&sessions[place], report).await
        }
        None => context.with_news(without_winner(context, &working, &conditions).await, None),
    };
    report.push(running);
    Ok(report)
}

fn resolve(context: &CallContext, names: &[String]) -> Result<Vec<SessionEntry>, Refusal> {
    let (registry, client) = (context.daemon.registry.borrow(), &context.client);
    let mut sessions = BTreeMap::new();
    for name in names {
        if name == "*" {
            sessions.extend(registry.of_project(client).map(|entry| (entry.id, entry.clone())));
            continue;
        }
        let invalid = |rule| format!("Each of `sessions` {rule}, or be `*`.");
        let target = name.parse::<Target>().map_err(invalid)?;
        match registry.find_open(client, &target) {
            Ok(entry) => drop(sessions.insert(entry.id, entry)),
            // A fork closes by itself, and a client that repeats its list need not know.
            Err(_) if matches!(target, Target::Name(name) if name.is_forks()) => {}
            Err(refusal) => return Err(refusal),
        }
    }
    Ok(sessions.into_values().collect())
}

/// The result of the session that is chosen, with its place. There is none at the timeout, or once
/// there is nothing to wait for.
async fn first_result(
    context: &CallContext,
    sessions: &[SessionEntry],
    wait: &Wait,
    conditions: &Conditions,
    standings: &mut Standings,
) -> Result<Option<(usize, Report)>, Refusal> {
    let (sender, mut reports) = mpsc::unbounded_channel();
    let take_part = |(place, session)| {
        let contest = Some((place, sender.clone()));
        let extras = Extras { conditions: conditions.for_another(), contest, ..Extras::default() };
        let call = SessionCall::WaitAmongMany(wait.clone().sessions(Vec::new()));
        async move { (place, context.call_with(session, call, extras).await) }
    };
    let mut calls: FuturesUnordered<_> = sessions.iter().enumerate().map(take_part).collect();
    let timeout = tokio::time::sleep(wait.timeout.duration());
    tokio::pin!(timeout);
    loop {
        let is_late = timeout.is_elapsed();
        if standings.len() == sessions.len() || is_late {
            let is_working = standings.values().any(|(_, it)| *it == Standing::Working);
            match standings.iter().map(|(&place, &it)| (place, it)).min_by_key(|(_, (_, it))| *it) {
                // A question that the client knows of must not keep it from waiting for the rest.
                Some((place, (Some(call), best @ (Standing::News(_) | Standing::Asking))))
                    if best != Standing::Asking || !is_working =>
                {
                    let choose = |answer| Message::Choose(call, answer);
                    if sessions[place].handle.request(choose).await == Ok(true) {
                        while let Some((other, result)) = calls.next().await {
                            if other == place {
                                return Ok(Some((place, result?)));
                            }
                        }
                    }
                }
                _ if is_late || !is_working => return Ok(None),
                _ => {}
            }
        }
        tokio::select! {
            biased;
            Some((place, call, standing)) = reports.recv() => {
                standings.insert(place, (Some(call), standing));
            }
            // The session has been closed or restarted.
            Some((place, _)) = calls.next() => {
                standings.insert(place, (None, Standing::Nothing));
            }
            () = &mut timeout => {}
        }
    }
}

/// The result when only the `working` sessions are left, if any.
async fn without_winner(
    context: &CallContext,
    working: &[&SessionEntry],
    conditions: &Conditions,
) -> Report {
    let state = if working.is_empty() { State::Idle } else { State::Running };
    let mut report = Report(vec![
        Field::Output(String::new()),
        Field::ExitCode(None),
        Field::Completed(working.is_empty()),
        Field::State(state),
    ]);
    report.0.extend(conditions.has_any().then_some(Field::Matched(false)));
    let describe = async |session: &&SessionEntry| {
        let command = session.handle.request(Message::RunningCommand).await.ok()??;
        Some(format!("{}: {}", session.name_for(&context.client), render::activity(command).await?))
    };
    let activities = join_all(working.iter().take(MOST_ACTIVITIES).map(describe)).await;
    let activities: Vec<_> = activities.into_iter().flatten().collect();
    report.0.extend((!activities.is_empty()).then(|| Field::Activity(activities.join(" "))));
    secrets::mask_paths(context, report)
}
