//! Finds the session that a call is for, and creates or resumes it if need be.

use cleat_proto::v2::{Call, Refusal, Start};
use cleat_proto::{Role, SessionId, SessionName, Target, Timeout};

use super::planning::{Planner, plan};
use super::{CallContext, confinement};
use crate::engine::MAY_BE_DONE;
use crate::os::clock;
use crate::runtime::handle::Message;
use crate::runtime::refusals::{TAKEN_OVER, inside_itself, internal_fault};
use crate::runtime::registry::{Found, SessionEntry, chosen_name};
use crate::runtime::task::{self, NewSession};

/// What a call means to do with which session.
#[derive(Clone)]
pub struct Intent {
    pub target: Target,
    /// Whether it creates the session if there is none.
    creates: bool,
    /// The session that a new one is copied from, and how long its shell may take to start.
    from: Option<(Target, Timeout)>,
    /// Whether it must not be carried out twice.
    is_once_only: bool,
    /// Whether a person's exclusive attach keeps it out.
    needs_access: bool,
    /// Whether it copies the session's output to the client's own terminal as that comes.
    mirrors_output: bool,
    /// Whether it may mean another project's session, if only one has the name.
    reaches_other_projects: bool,
}

impl Intent {
    pub fn of(call: &Call, role: Role) -> Self {
        let is_attach = matches!(call, Call::Attach(_));
        let creates = call.creates() || matches!(call, Call::Attach(attach) if attach.create);
        Self {
            target: call.target().cloned().unwrap_or(Target::Default),
            creates,
            from: match call {
                Call::Run(run) => run.from.clone().map(|from| (from, run.timeout)),
                _ => None,
            },
            is_once_only: call.writes(Role::Agent),
            needs_access: call.writes(role),
            mirrors_output: match call {
                Call::Run(run) => run.stream.is_some() && !run.fork,
                Call::Log(log) => log.follow,
                _ => is_attach,
            },
            reaches_other_projects: is_attach && !creates,
        }
    }

    pub fn for_target(&self, target: Target) -> Self {
        Self { target, ..self.clone() }
    }
}

/// The session that `target` stands for. A default shell that can resume counts before a new one.
pub async fn find(context: &CallContext, target: &Target) -> Result<Found, Refusal> {
    let CallContext { daemon, client, .. } = context;
    let found = daemon.registry.borrow().find(client, target)?;
    if matches!(found, Found::Open(_)) || chosen_name(client, target).is_some() {
        return Ok(found);
    }
    let open: Vec<_> =
        daemon.registry.borrow().of_project(client).map(|entry| entry.name.clone()).collect();
    let to_resume = plan(context, move |planner| Ok(planner.default_to_resume(&open))).await?;
    Ok(to_resume.map_or(found, Found::Missing))
}

/// The session for a call, once the call has been found fit to use it.
pub async fn enter(context: &CallContext, intent: &Intent) -> Result<SessionEntry, Refusal> {
    let id = find_or_open(context, intent).await?;
    let registry = &context.daemon.registry;
    let would_loop = |inside| registry.borrow().reaches(inside, id);
    if intent.mirrors_output && context.client.inside.is_some_and(would_loop) {
        return Err(inside_itself(id));
    }
    if let Some(entry) = registry.borrow().get(id).filter(|_| intent.is_once_only || intent.creates)
    {
        confinement::check_write(context, entry)?;
    }
    // A retry may have been done already, and must not be told otherwise.
    if intent.needs_access && context.retry.is_none() && registry.borrow().is_taken_over(id) {
        return Err(TAKEN_OVER.into());
    }
    note_use(context, id)
}

async fn find_or_open(context: &CallContext, intent: &Intent) -> Result<SessionId, Refusal> {
    // Another call can open the session while this one plans, and then it is looked for again.
    loop {
        let found = find(context, &intent.target).await?;
        check_retry(context, intent)?;
        let name = match found {
            Found::Open(id) => return Ok(id),
            Found::Missing(name) => name,
        };
        let has_named = chosen_name(&context.client, &intent.target).is_some();
        // A call for a fork that has closed must not get a new shell in its place.
        let may_create = intent.creates && !name.is_forks() || intent.target == Target::Default;
        let planned_name = name.clone();
        let snapshot = match &intent.from {
            Some((from, timeout)) => context.snapshot_of(Some(from), *timeout).await?,
            None => None,
        };
        let make_plan = move |planner: &Planner| match planner
            .resumption(&planned_name, has_named)
            .filter(|_| snapshot.is_none())
        {
            Some(earlier) => planner.resumed(planned_name, earlier).map(Some),
            None if may_create => planner.fresh(planned_name, Start::default(), snapshot).map(Some),
            None => Ok(None),
        };
        let Some(new) = plan(context, make_plan).await? else {
            let elsewhere =
                only_session_named(context, &name).filter(|_| intent.reaches_other_projects);
            let registry = context.daemon.registry.borrow();
            return elsewhere.ok_or_else(|| registry.no_such_session(&context.client, name));
        };
        if let Some(id) = open(context, new, &intent.target).await? {
            return Ok(id);
        }
    }
}

/// Opens the `new` session, unless the call's target or that name has one by now.
pub async fn open(
    context: &CallContext,
    new: NewSession,
    target: &Target,
) -> Result<Option<SessionId>, Refusal> {
    let CallContext { daemon, client, .. } = context;
    let _no_handover = daemon.handover_lock.read().await;
    if daemon.stopping.is_cancelled() || daemon.is_stranded.get() {
        return Err("Nothing was done: cleatd is stopping. Try again.".into());
    }
    daemon.note_config(&new.config);
    {
        let registry = daemon.registry.borrow();
        let is_open = matches!(registry.find(client, target)?, Found::Open(_));
        if is_open || registry.named(client, &new.name).is_some() {
            return Ok(None);
        }
        if registry.all().count() >= new.config.max_sessions.get() {
            return Err(Refusal::Full(format!(
                "{} sessions are open, which is the limit. Close one, or raise max_sessions in {}.",
                new.config.max_sessions,
                daemon.paths.config.display()
            )));
        }
    }
    task::open(daemon, client, context.replies.sequence(), new).map(Some).map_err(|error| {
        Refusal::Full(format!(
            "Cannot open a session: {error}. Close some, or raise the daemon's `ulimit -n`."
        ))
    })
}

/// Refuses the retry of a write that may have been done in a session which has since ended.
pub fn check_retry(context: &CallContext, intent: &Intent) -> Result<(), Refusal> {
    let registry = context.daemon.registry.borrow();
    let is_in_doubt = |sent| {
        registry.may_have_reached_ended_session(
            &context.client,
            &intent.target,
            context.key(),
            sent,
        )
    };
    if intent.is_once_only && context.first_sent().is_some_and(is_in_doubt) {
        return Err(MAY_BE_DONE.into());
    }
    Ok(())
}

fn only_session_named(context: &CallContext, name: &SessionName) -> Option<SessionId> {
    let registry = context.daemon.registry.borrow();
    let mut named =
        registry.all().filter(|entry| entry.name == *name && entry.is_visible_to(&context.client));
    named.next().filter(|_| named.next().is_none()).map(|entry| entry.id)
}

/// Notes that the client uses the session, which may make it the client's default.
pub fn note_use(context: &CallContext, id: SessionId) -> Result<SessionEntry, Refusal> {
    let CallContext { daemon, client, .. } = context;
    let change = daemon.registry.borrow_mut().note_use(client, id, clock::now());
    let entry = daemon.registry.borrow().get(id).cloned().ok_or_else(internal_fault)?;
    let has_changed_hands = change.is_some();
    if let Some(change) = change {
        // After a crash, the retry of this call must find the same default.
        daemon.try_save().map_err(|error| format!("Nothing was done: cannot save: {error}."))?;
        if let Some(predecessor) = change.previous {
            entry.handle.send(Message::HolderChanged { successor: client.id, predecessor });
        }
    }
    // If a crash came between that and this, the session hears of it with the call's retry.
    if entry.holder == Some(client.id) && (has_changed_hands || context.retry.is_some()) {
        entry.handle.send(Message::FollowClient(client.clone(), context.limits.clone()));
    }
    Ok(entry)
}
