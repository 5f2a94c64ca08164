//! What a confined client may do, and what it is told when the sandbox stops a command.

use cleat_proto::Role;
use cleat_proto::config::{Protection, SandboxMode};
use cleat_proto::v2::{Call, Field, Refusal, Report, Sandbox};

use super::CallContext;
use crate::runtime::offload;
use crate::runtime::registry::SessionEntry;

/// What programs say when the sandbox has stopped them, in lower case.
const DENIALS: [&str; 9] = [
    "permission denied",
    "operation not permitted",
    "read-only file system",
    "eacces",
    "eperm",
    "could not resolve",
    "failure in name resolution",
    "couldn't connect",
    "network is unreachable",
];

/// Whether a client that is confined to `limit` may write to a session that is confined to `own`.
pub fn permits(limit: Option<&Sandbox>, own: Option<&Sandbox>) -> bool {
    limit.is_none_or(|limit| own.is_some_and(|own| own.is_within(limit)))
}

pub fn check_write(context: &CallContext, session: &SessionEntry) -> Result<(), Refusal> {
    match &context.sandbox {
        Some(limit) if !permits(Some(limit), session.sandbox.as_deref()) => Err(format!(
            "Nothing was done: you are confined to the {} sandbox, and session {} may do more than \
             that. You can read it. To run something, use another name.",
            limit.mode, session.name
        )
        .into()),
        _ => Ok(()),
    }
}

/// Refuses the writes of a `cleat-mcp` from before sandboxes, if the config asks for one.
pub async fn check_old_server(context: &CallContext, call: &Call) -> Result<(), Refusal> {
    let is_old = context.acknowledged.is_none() && context.client.role == Role::Agent;
    if !is_old || !call.writes(Role::Agent) {
        return Ok(());
    }
    let config = context.daemon.paths.config.clone();
    let is_wanted =
        move || !Protection::load(&config).is_ok_and(|it| it.sandbox.mode == SandboxMode::Off);
    if offload::look_up("config.toml", is_wanted).await? {
        return Err(
            "Nothing was done: config.toml asks for a sandbox or cannot be read, and this \
                    cleat-mcp is too old to apply one. Restart it."
                .into(),
        );
    }
    Ok(())
}

/// The notice for a `report` of a failure that looks like the work of the `sandbox`.
pub fn denial_notice(sandbox: &Sandbox, report: &Report) -> Option<String> {
    let looks_denied = |text: String| DENIALS.iter().any(|denial| text.contains(denial));
    let has_failed = report.0.iter().any(|it| matches!(it, Field::ExitCode(Some(1..))));
    (has_failed && report.texts().map(str::to_ascii_lowercase).any(looks_denied)).then(|| {
        let paths: String =
            sandbox.writable.iter().map(|it| format!(", {}", it.display())).collect();
        format!(
            "The {} sandbox may have denied this. It lets the session write only in \
             $TMPDIR{paths}, with the network {}. Only the person can change that.",
            sandbox.mode,
            if sandbox.network { "on" } else { "off" }
        )
    })
}
