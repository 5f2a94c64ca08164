//! Brings a default shell in line with the client that resumes it.
//!
//! The launch settings become that client's at once, so a restart gets all of them. The running
//! shell takes the changed variables just before its next command. Until it has, the session keeps
//! the environment that they are changes to.

use std::sync::Arc;
use std::time::Duration;

use cleat_proto::Identity;
use cleat_proto::v2::ProcessLimits;
use cleat_shell_integration::Shell;

use super::SessionTask;
use crate::os::environment::Changes;
use crate::os::launch::LaunchSpec;
use crate::os::limits;
use crate::os::update_pipe::UpdatePipe;
use crate::runtime::offload;

/// How long the link to the client's ssh agent may take to make.
const AGENT_LINK_TIME: Duration = Duration::from_secs(1);

/// Changes that are on their way to the shell.
pub struct Update {
    pub pipe: UpdatePipe,
    /// The settings whose environment they lead to.
    target: Arc<LaunchSpec>,
}

impl SessionTask {
    /// The session is now the default of `client`. To be told so again changes nothing.
    pub(super) async fn follow_client(&mut self, client: &Identity, limits: &ProcessLimits) {
        let old = self.spec.launch.clone();
        if old.shell.is_none() || old.client == Some(client.id) {
            return;
        }
        let new = old.for_client(client, limits.clone());
        let (mut linked, paths) = (new.clone(), self.daemon.paths.clone());
        let link = move || {
            linked.link_agent(&paths);
            linked
        };
        let new = Arc::new(offload::run_within(AGENT_LINK_TIME, link).await.unwrap_or(new));

        self.serve_channel();
        let earlier = self.spec.earlier_environment.take();
        let earlier = earlier.unwrap_or_else(|| old.environment().clone());
        let differs = !Changes::between(&earlier, new.environment()).is_empty();
        self.spec.earlier_environment = differs.then_some(earlier);
        self.spec.launch = new;
        self.save_spec();
        self.change_limits(&old.limits, limits);
        self.has_announced_changes = false;
        self.announce_late_changes();
    }

    fn change_limits(&mut self, old: &ProcessLimits, new: &ProcessLimits) {
        let Some(shell) = &self.shell else { return };
        // zsh reads its limits only once, and its `ulimit` would go on from the old ones.
        let niceness_only = shell.kind == Some(Shell::Zsh);
        let refused = limits::change(shell.pty.leader(), old, new, niceness_only);
        if let Some(limits) = refused.describe(new) {
            self.session.notify(format!(
                "The running shell cannot be given this client's {limits}. After restart_session \
                 it has as much of that as cleatd can grant."
            ));
        }
    }

    fn changes(&self) -> Option<Changes<'_>> {
        let earlier = self.spec.earlier_environment.as_ref()?;
        Some(Changes::between(earlier, self.spec.launch.environment()))
    }

    /// Tells of the changes that the next command may not see.
    fn announce_late_changes(&mut self) {
        let Some(changes) = self.changes() else { return };
        let has_old_hooks = self.shell.as_ref().is_some_and(|shell| !shell.takes_requests());
        let out_of_reach = if has_old_hooks { changes.names() } else { changes.unsettable_names() };
        if let Some(names) = out_of_reach {
            self.has_announced_changes = has_old_hooks;
            self.session.notify(format!(
                "The shell cannot take this client's changes to these variables until \
                 restart_session: {names}."
            ));
        }
        if self.session.current_command().is_some() || self.session.is_in_nested_shell() {
            self.announce_waiting_changes();
        }
    }

    /// Says, once for each client, that something is to run before the shell takes the changes.
    pub(super) fn announce_waiting_changes(&mut self) {
        if !std::mem::replace(&mut self.has_announced_changes, true)
            && let Some(names) = self.changes().and_then(|changes| changes.names())
        {
            self.session.notify(format!(
                "This client has changed these variables: {names}. The session's own shell takes \
                 that at its next run_command. Running programs, nested shells and typed lines \
                 have the old values until then."
            ));
        }
    }

    /// Puts the changes where the shell reads them, and says whether there are any for it.
    pub(super) fn offer_changes(&mut self) -> bool {
        let Some(contents) = self.changes().map(|changes| changes.for_hooks()) else {
            return false;
        };
        let stem = self.stem();
        let Some(shell) = self.shell.as_mut().filter(|shell| shell.takes_requests()) else {
            return false;
        };
        // The shell may have read part of an earlier one before Ctrl-C stopped it.
        shell.update = None;
        match UpdatePipe::create(&stem, "update", contents) {
            Ok(pipe) => shell.update = Some(Update { pipe, target: self.spec.launch.clone() }),
            Err(error) => self.session.notify(format!(
                "The shell could not be given this client's changed variables: {error}."
            )),
        }
        shell.update.is_some()
    }

    /// Sends more of the changes, or notes that the shell has them all.
    pub(super) fn serve_update(&mut self) {
        let Some(shell) = &mut self.shell else { return };
        shell.update.iter_mut().for_each(|update| update.pipe.send());
        if let Some(Update { target, .. }) = shell.update.take_if(|it| it.pipe.has_been_read()) {
            // Yet another client may have come meanwhile.
            let is_latest = Arc::ptr_eq(&target, &self.spec.launch);
            self.spec.earlier_environment = (!is_latest).then(|| target.environment().clone());
            self.save_spec();
        }
    }

    /// The settings for a shell that is about to start.
    pub(super) fn settings_for_new_shell(&mut self) -> Arc<LaunchSpec> {
        // With no variables to restore, the shell has only the latest client's.
        if self.spec.exports.is_empty() && self.spec.earlier_environment.take().is_some() {
            self.save_spec();
        }
        match &self.spec.earlier_environment {
            // The hooks find what the start-up files add to PATH by looking for the earlier one.
            Some(earlier) => self.next_launch().with_path_of(earlier).into(),
            None => self.next_launch(),
        }
    }
}
