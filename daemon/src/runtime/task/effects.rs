//! Carries out what the engine decides.

use cleat_proto::v2::{Field, Refusal, field};
use cleat_shell_integration::offer;
use rustix::process::Pid;
use tokio::task::spawn_local;

use super::SessionTask;
use super::shell::{ShellProcess, new_secret};
use crate::engine::{Answer, CallId, Effect, ProbeResult, Search, Settings};
use crate::os::channel::Channel;
use crate::os::clock;
use crate::os::inspect::{memory, processes};
use crate::os::pty::MOST_UNWRITTEN;
use crate::runtime::handle::{Message, StreamProgress};
use crate::runtime::offload;
use crate::runtime::render::Draft;
use crate::runtime::search::OldListeners;

impl SessionTask {
    /// Carries out effects until the engine has no more, with a checkpoint before each that cannot
    /// be repeated.
    pub(super) async fn carry_out_effects(&mut self) {
        // Looking at the terminal comes last, so that it sees all that was done to it.
        let (mut wants_probe, mut has_probed, mut wants_editor_check) = (false, false, false);
        loop {
            if self.take_effects() {
                self.save();
            }
            match self.effects.pop_front() {
                Some(Effect::Probe) => wants_probe = true,
                Some(Effect::CheckEditor) => wants_editor_check = true,
                Some(effect) => self.carry_out(effect).await,
                None if std::mem::take(&mut wants_editor_check) => {
                    if self.shell.as_ref().is_some_and(|shell| shell.pty.editor_is_open()) {
                        self.session.on_editor_open(clock::now());
                    }
                }
                None if std::mem::take(&mut wants_probe) => {
                    // The program that is being looked at again may need this core.
                    if std::mem::replace(&mut has_probed, true) {
                        std::thread::yield_now();
                    }
                    self.probe().await;
                }
                None => return,
            }
        }
    }

    async fn carry_out(&mut self, effect: Effect) {
        match effect {
            // These are rare, and boxing them keeps every session's future small.
            Effect::Launch(directory, size) => Box::pin(self.launch(&directory, size)).await,
            Effect::Abandon => Box::pin(self.abandon_shell()).await,
            Effect::PrepareHooks(kind) => Box::pin(self.prepare_hooks(kind)).await,
            Effect::EndNewMultiplexers => Box::pin(self.end_new_multiplexers()).await,
            Effect::Type(bytes) => self.type_input(&bytes),
            Effect::Offer(bytes) => self.offer(bytes).await,
            Effect::DrainPipes => {
                self.drain_pipes();
                self.session.on_pipes_drained(clock::now());
            }
            Effect::CheckSettings => self.check_settings().await,
            Effect::Baseline => self.prepare_watch(),
            Effect::Show(bytes, _) => self.viewers.show(&bytes),
            Effect::Began(_) => {
                self.channel().map(Channel::note_start);
                self.old_listeners = OldListeners::default();
                self.snapshot_at = Some(clock::now() + OldListeners::DELAY);
            }
            Effect::Ended(ended) => {
                if self.snapshot_at.take().is_some() {
                    self.old_listeners.skip_snapshot();
                }
                self.watch.iter().for_each(|(watch, _)| watch.collect(ended.id));
            }
            Effect::Search(search) => self.search(search),
            Effect::SearchScreen(search) => {
                let (call, handle) = (search.call, self.handle.clone());
                spawn_local(async move {
                    let is_match = offload::run(move || search.is_match()).await;
                    handle.send(Message::ScreenSearched(call, is_match.unwrap_or(false)));
                });
            }
            Effect::AwaitPort(call) => self.await_port(call),
            Effect::MakeSecret => match new_secret() {
                Ok(secret) => self.session.on_secret(clock::now(), secret),
                Err(error) => tracing::error!(%error, "cannot make a nested shell's secret"),
            },
            Effect::Announce(client, news) => {
                self.daemon.registry.borrow_mut().add_news(client, self.id, news)
            }
            Effect::Alarm(line) => {
                self.daemon.registry.borrow_mut().set_alarm(self.id, line);
                self.daemon.save();
            }
            Effect::Stream(call, range) => {
                self.stream_of(call).map(|stream| stream.range.send_replace(Some(range)));
            }
            Effect::Tell(call, notice) => {
                let attach = self.daemon.paths.command_line(&["attach", &self.id.to_string()]);
                if let Some(stream) = self.stream_of(call) {
                    stream.replies.notice(format!("{notice} Answer with: {attach}"));
                }
            }
            Effect::Queued(call) => {
                let notice = "This waits for the command that has the session. If both are in one \
                              pipeline, give them --fork.";
                self.stream_of(call).inspect(|stream| stream.replies.notice(notice.into()));
            }
            Effect::Standing(call, standing) => {
                let contest = self.calls.get(&call).and_then(|open| open.extras.contest.as_ref());
                contest.map(|(place, standings)| standings.send((*place, call, standing)));
            }
            Effect::Reply(call, result) => self.reply(call, result),
            effect => self.carry_out_on_shell(effect).await,
        }
    }

    /// Carries out the effects that mean nothing without a shell.
    async fn carry_out_on_shell(&mut self, effect: Effect) {
        let Some(shell) = &mut self.shell else { return };
        match effect {
            Effect::DiscardInput => shell.discard_input(),
            Effect::ResumeOutput => shell.pty.resume_output(),
            Effect::Resize(size) => shell.pty.resize(size),
            Effect::Withdraw => {
                // This shrinks the file, which cannot fail for lack of room.
                shell.channel.as_mut().map(|channel| channel.put(&offer(0, "")));
                shell.secrets = None;
            }
            Effect::Release => shell.channel.iter_mut().for_each(Channel::release),
            // New variables, secrets and a watch's baseline all go with the run key.
            Effect::ReleaseForCommand => {
                let needs_key = shell.update.is_some() || shell.secrets.is_some();
                if needs_key || self.watch.is_some() {
                    shell.channel.iter_mut().for_each(Channel::release);
                    self.session.on_declined();
                } else {
                    shell.channel.iter_mut().for_each(Channel::release_for_command);
                }
            }
            Effect::Signal(signal, nested) => {
                shell.signal(signal, nested.and_then(|pid| Pid::from_raw(pid as i32))).await
            }
            _ => {}
        }
    }

    async fn abandon_shell(&mut self) {
        let Some(shell) = &mut self.shell else { return };
        tracing::warn!("replacing a stuck shell");
        if let Some(notice) = shell.kill().await {
            self.session.notify(notice);
        }
        spawn_local(processes::reap(shell.pty.child));
        self.forget_finished_shells().await;
        self.retire_shell();
    }

    async fn check_settings(&mut self) {
        let Some(shell) = &self.shell else { return };
        // This undoes `stty cols`. The kernel ignores a size that is no change.
        shell.pty.resize(self.session.size());
        let is_new = |found: &Settings| Some(found) != self.session.kept_settings();
        let Some(found) = shell.pty.settings().filter(is_new) else { return };
        // If the shell has gone on to its prompt, the mark of that must reach the engine first.
        self.read_output().await;
        let must_restore = self.session.must_restore_settings(found);
        let Some(shell) = self.shell.as_mut().filter(|_| must_restore) else { return };
        match shell.pty.restore_settings(self.session.kept_settings()) {
            Ok(()) => shell.channel.iter_mut().for_each(Channel::note_restored_settings),
            Err(error) => self.session.notify(format!(
                "The terminal's settings could not be reset: {error:#}. Run `stty sane`."
            )),
        }
    }

    pub(super) fn type_input(&mut self, bytes: &[u8]) {
        if self.shell.as_mut().is_some_and(|shell| !shell.write(bytes)) {
            self.session.notify(format!(
                "Input was dropped, because the program has left {} MiB of earlier input unread. \
                 Ctrl-C discards that.",
                MOST_UNWRITTEN >> 20
            ));
        }
    }

    async fn probe(&mut self) {
        // A shell that waits for room in a pipe would look as if it were at work.
        self.serve_channel();
        let may_run_program = self.session.may_run_program();
        let mut result = match &mut self.shell {
            Some(shell) => shell.probe(self.session.launchers(), may_run_program).await,
            None => ProbeResult::default(),
        };
        // Whatever was printed before the probe must reach the engine before its result does.
        result.stale |= self.read_output().await + self.read_pipes() > 0;
        self.session.on_probed(clock::now(), &result);
    }

    fn search(&mut self, search: Search) {
        let (id, handle) = (search.call, self.handle.clone());
        if let Some(call) = self.calls.get(&id) {
            let report = move |found| handle.send(Message::Searched(id, found));
            call.extras.conditions.search(search, &mut self.history, report);
        }
    }

    fn await_port(&mut self, id: CallId) {
        let (leader, handle) = (self.leader(), self.handle.clone());
        let Some(call) = self.calls.get_mut(&id) else { return };
        if let Some(from_before_the_command) = call.extras.conditions.old_listeners.take() {
            self.old_listeners = from_before_the_command;
        }
        let report = move || handle.send(Message::PortOpen(id));
        call.extras.conditions.await_port(self.old_listeners.clone(), leader, report);
    }

    fn stream_of(&self, call: CallId) -> Option<&StreamProgress> {
        self.calls.get(&call)?.extras.stream.as_ref()
    }

    fn reply(&mut self, call: CallId, result: Result<Answer, Refusal>) {
        let Some(call) = self.calls.remove(&call) else { return };
        let draft = result.map(|answer| Box::new(self.draft(answer, call.is_description)));
        let _ = call.answer.send(draft);
    }

    /// Adds what only the runtime knows to the engine's answer.
    fn draft(&mut self, mut answer: Answer, is_description: bool) -> Draft {
        let report = &mut answer.report;
        if is_description {
            let pid = self.leader().map(|leader| leader.as_raw_pid() as u32);
            report.0.extend([Field::Pid(pid), Field::Viewers(self.viewers.count())]);
            let kind = self.shell.as_ref().map_or(self.spec.launch.shell, |shell| shell.kind);
            report.0.extend(kind.map(|kind| Field::Shell(kind.to_string())));
        } else if let Some(cause) = self.history.take_failure() {
            report.add_notices([format!(
                "History cannot be written: {cause}. Commands go on, but their output may not be \
                 readable later."
            )]);
        }
        if field!(report, Signal).is_some_and(|name| name == "SIGKILL") {
            report.add_notices(self.memory_kills.and_then(memory::notice_since));
        }
        let is_unfinished =
            field!(report, Completed) == Some(&false) || field!(report, Command).is_some();
        let listeners = self.shell.as_ref().filter(|_| is_unfinished).map(ShellProcess::processes);
        let ended = std::mem::take(&mut answer.ended);
        let watch = self.watch.as_ref().filter(|_| !ended.is_empty());
        let files = watch.map(|(watch, _)| watch.fetch(ended));
        let stalled = answer.has_timed_out.then(|| self.running_command()).flatten();
        let mut draft = Draft::new(answer, |ranges| self.history.select(ranges));
        (draft.files, draft.listeners, draft.stalled) = (files, listeners, stalled);
        draft.busy_shell = self.busy_shell().filter(|_| is_description);
        draft
    }
}
