//! The runtime's part when something else takes the place of the session's shell.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use cleat_shell_integration::Shell;
use rustix::process::Signal;
use tokio::task::spawn_local;

use super::SessionTask;
use crate::os::clock;
use crate::os::inspect::{multiplexer_servers, processes};
use crate::os::launch::LaunchSpec;
use crate::runtime::offload;

/// A multiplexer's variable holds the path of its socket. Nothing can ever be at this one.
const NO_SOCKET: &str = "/dev/null/cleat,0,0";

/// Other sessions that are starting may have attached to a new server, and get this long to leave.
const SERVER_TIME: Duration = Duration::from_secs(1);

impl SessionTask {
    /// What the next shell starts with.
    pub(super) fn next_launch(&self) -> Arc<LaunchSpec> {
        let (mut spec, fallback) = (self.spec.launch.clone(), self.session.fallback());
        if let Some(multiplexer) = fallback.inside {
            Arc::make_mut(&mut spec).set_for_startup(multiplexer.variable, NO_SOCKET);
        }
        if fallback.skips_files {
            Arc::make_mut(&mut spec).skips_rc = true;
        }
        spec
    }

    /// Gets the hooks ready for a shell of this `kind` that has replaced the session's own.
    pub(super) async fn prepare_hooks(&mut self, kind: Shell) {
        if let Err(error) = self.try_prepare_hooks(kind).await {
            tracing::warn!("cannot give the new shell its hooks: {error:#}");
            self.session.on_hooks_unreachable();
        }
    }

    async fn try_prepare_hooks(&mut self, kind: Shell) -> anyhow::Result<()> {
        let (folder, id) = (self.daemon.run_folder.clone(), self.id);
        offload::look_up("the hooks", move || folder.write_hooks(Some(kind), id)).await??;
        // A shell that a command has started has inherited the exported variables.
        let exports = self.session.is_starting().then(|| self.spec.exports_for(Some(kind)));
        let shell = self.shell.as_mut().context("it has ended")?;
        let secret = shell.adopt(kind, &exports.unwrap_or_default())?;
        let (hooks, stem) = (&self.daemon.run_folder.hooks, self.stem());
        self.session.on_hooks_prepared(clock::now(), &secret, hooks, &stem);
        Ok(())
    }

    /// Ends the multiplexer servers that the start-up files have just started. A person who
    /// attached to one later would get this session's environment, with its pagers turned off.
    pub(super) async fn end_new_multiplexers(&mut self) {
        let (Some(shell), id) = (self.leader(), self.id) else { return };
        let find = move || multiplexer_servers(shell, id);
        let servers = offload::run_within(SERVER_TIME, find).await.unwrap_or_default();
        spawn_local(async move {
            tokio::time::sleep(SERVER_TIME).await;
            processes::send(Signal::TERM, servers);
        });
    }
}
