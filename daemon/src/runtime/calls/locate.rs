//! Tells a permission hook where an agent's command would run. It opens nothing.

use std::sync::Arc;

use cleat_proto::v2::{Field, Locate, Refusal, Report, Start};
use cleat_proto::{Identity, Target};

use super::list::describe_one;
use super::planning::{Planner, plan_for};
use super::{CallContext, to_pid};
use crate::runtime::registry::{Found, SessionEntry, chosen_name, is_default_name};

pub async fn carry_out(context: &CallContext, locate: Locate) -> Result<Report, Refusal> {
    let agent = locate.agent.and_then(to_pid);
    let mut servers = context.daemon.registry.borrow().servers_of(agent, context.client.id);
    let mut places = Vec::new();
    if servers.is_empty() {
        // The server has not connected to this daemon yet, so any default shell may be its own.
        servers.push(context.client.clone());
        let may_be_meant = |entry: &&SessionEntry| {
            locate.session == Target::Default && is_default_name(&entry.name)
        };
        let open: Vec<_> = context
            .daemon
            .registry
            .borrow()
            .of_project(&context.client)
            .filter(may_be_meant)
            .cloned()
            .collect();
        for entry in &open {
            places.push(describe_one(context, entry, 0).await?);
        }
    }
    for server in servers {
        places.push(place(context, server, &locate.session).await?);
    }
    Ok(Report(vec![Field::Sessions(places)]))
}

/// The session that `server` means by `target`, as it is or as it would start.
async fn place(
    context: &CallContext,
    server: Arc<Identity>,
    target: &Target,
) -> Result<Report, Refusal> {
    let registry = &context.daemon.registry;
    let found = registry.borrow().find(&server, target)?;
    let Found::Missing(name) = found else {
        let entry = registry.borrow().find_open(&server, target)?;
        return describe_one(context, &entry, 0).await;
    };
    let has_named = chosen_name(&server, target).is_some();
    let open: Vec<_> = registry.borrow().of_project(&server).map(|it| it.name.clone()).collect();
    let project = Field::Project(server.project.to_string_lossy().into());
    let foresee = move |planner: &Planner| {
        let name = if has_named { name } else { planner.default_to_resume(&open).unwrap_or(name) };
        match planner.resumption(&name, has_named) {
            Some(earlier) => planner.resumed(name, earlier),
            None => planner.fresh(name, Start::default(), None),
        }
    };
    let new = plan_for(context, server, foresee).await?;
    let launch = &new.spec.launch;
    let directory =
        new.resumes.map_or(launch.directory.to_string_lossy().into(), |it| it.directory);
    let mut report = Report(vec![project, Field::Cwd(directory)]);
    report.0.extend(launch.shell.map(|shell| Field::Shell(shell.to_string())));
    report
        .0
        .extend(launch.confinement.as_ref().map(|it| Field::Sandbox(it.sandbox.mode.to_string())));
    Ok(report)
}
