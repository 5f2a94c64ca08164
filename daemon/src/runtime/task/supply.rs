//! Supplies the session with a shell, and the shell with commands.

use std::path::Path;
use std::time::Duration;

use cleat_proto::Size;
use cleat_proto::v2::{Refusal, Run};
use cleat_shell_integration::{Request, offer};

use super::SessionTask;
use super::shell::{Launched, ShellProcess};
use crate::os::{ssh_agent, stdin_pipe};
use crate::runtime::offload;

/// How long a command waits for the link to its ssh agent to be checked.
const AGENT_LINK_TIME: Duration = Duration::from_millis(250);

impl SessionTask {
    /// Starts the shell or program in the directory `wanted`.
    pub(super) async fn launch(&mut self, wanted: &Path, size: Size) {
        let spec = self.settings_for_new_shell();
        // A sandbox can let the shell write only to pipes that exist when it starts.
        if let Some(Err(refusal)) = spec.confinement.as_ref().map(|_| self.open_pipes()) {
            return self.session.on_launch_failed(&refusal.to_string());
        }
        let exports = self.spec.exports_for(spec.shell);
        match ShellProcess::launch(&spec, self.id, wanted, size, &self.daemon, &exports).await {
            Ok(Launched { shell, secret, directory, refused }) => {
                if directory != wanted {
                    let [wanted, directory] = [wanted, &directory].map(Path::display);
                    self.session
                        .notify(format!("{wanted} is gone, so the shell starts in {directory}."));
                }
                // A shell that replaces another lacks the same, and that is said once.
                if std::mem::replace(&mut self.refused_limits, refused) != refused
                    && let Some(notice) = refused.notice(&spec.limits)
                {
                    self.session.notify(notice);
                }
                let pid = self.shell.insert(shell).pty.leader();
                self.session.on_launched(spec.shell, &secret);
                self.save();
                if !self.is_fork() {
                    tracing::info!(%pid, shell = ?spec.shell, "started a shell");
                }
            }
            Err(error) => {
                tracing::warn!("cannot start a shell: {error:#}");
                let reason = format!("Cannot start {}: {error:#}", spec.program().display());
                self.session.on_launch_failed(&format!("{}.", reason.trim_end_matches('.')));
            }
        }
    }

    /// Gets ready for a command, or says why it cannot run.
    pub(super) fn prepare_for(&mut self, run: &Run) -> Result<(), Refusal> {
        let has_old_hooks =
            self.shell.as_ref().is_some_and(|it| it.kind.is_some() && !it.takes_requests());
        if has_old_hooks && (!run.tty || run.stdin || !run.secrets.is_empty()) {
            return Err(
                "Nothing ran: an earlier release started this shell, and its hooks cannot \
                        do `tty: false`, stdin or `secrets`. Use a fork, or call restart_session."
                    .into(),
            );
        }
        let can_skip_prompts = self.shell.as_ref().is_none_or(ShellProcess::can_skip_prompts);
        self.session.set_needs_run_key(self.watch.is_some() || !can_skip_prompts);
        if run.tty { Ok(()) } else { self.open_pipes() }
    }

    /// Puts a command in the shell's command file.
    pub(super) async fn offer(&mut self, mut bytes: Vec<u8>) {
        self.serve_channel();
        if let Some(link) = self.spec.launch.agent_link().map(Path::to_owned)
            && let Some(replacement) = ssh_agent::replacement_for(&link)
        {
            offload::run_within(AGENT_LINK_TIME, move || {
                ssh_agent::replace_if_dead(&link, &replacement)
            })
            .await;
        }
        if self.offer_changes() {
            Request::Update.add_to(&mut bytes);
        }
        if self.offer_secrets() {
            Request::Secrets.add_to(&mut bytes);
        }
        let stdin = self.session.pending_stdin();
        let stdin = stdin.map(|(client, sequence)| self.daemon.paths.stdin_pipe(client, sequence));
        let Some(channel) = self.channel() else { return };
        channel.forget_releases();
        let linked = stdin.map_or(Ok(()), |pipe| {
            Request::Stdin.add_to(&mut bytes);
            stdin_pipe::link(channel.stem(), &pipe)
        });
        if let Err(error) = linked.and_then(|()| channel.put(&bytes)) {
            // Part of a command must never run.
            let _ = channel.put(&offer(1, ""));
            self.session.notify(format!(
                "The command did not run, because it could not be handed to the shell: {error}."
            ));
        }
    }
}
