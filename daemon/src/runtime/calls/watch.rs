//! `watch_files`

use std::path::PathBuf;

use cleat_proto::v2::{Field, Refusal, Report, Watch};

use super::opening::Intent;
use super::{CallContext, secrets};
use crate::runtime::handle::Message;
use crate::runtime::offload;
use crate::runtime::refusals::internal_fault;
use crate::runtime::registry::SessionEntry;

pub async fn carry_out(
    context: &CallContext,
    intent: Intent,
    watch: Watch,
) -> Result<Report, Refusal> {
    let serve = async |session: &SessionEntry| {
        let root = match watch.path {
            path if path.is_empty() => None,
            path => Some(resolve(session, path.into()).await?),
        };
        let field = Field::WatchRoot(root.as_ref().map(|root| root.to_string_lossy().into()));
        if let Some(listed) =
            context.request(session, |answer| Message::Watch(root, answer)).await??
        {
            listed.await.map_err(|_| internal_fault())?;
        }
        Ok(secrets::mask_paths(context, Report(vec![field])))
    };
    context.in_session(&intent, serve).await
}

/// The directory that `path` names in the session.
async fn resolve(session: &SessionEntry, path: PathBuf) -> Result<PathBuf, Refusal> {
    let path = session.handle.request(|answer| Message::WatchPath(path, answer)).await?;
    let shown = path.display().to_string();
    let look_up = move || match path.canonicalize() {
        Ok(root) if root.is_dir() => Ok(root),
        Ok(_) => Err("it is a file".into()),
        Err(error) => Err(error.to_string()),
    };
    let root = offload::look_up(&shown, look_up).await?;
    root.map_err(|why| format!("`path` must be a directory, and {shown} is not one: {why}.").into())
}
