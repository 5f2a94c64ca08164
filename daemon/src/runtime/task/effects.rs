//! Carries out what the engine decides.

use std::path::Path;

use cleat_proto::{Field, Refusal, Size, field};
use cleat_shell_integration::offer;
use rustix::process::Pid;
use tokio::task::spawn_local;

use super::{Message, SessionTask};
use crate::engine::{Answer, CallId, Effect};
use crate::os::{clock, inspect::processes};
use crate::runtime::render::Draft;
use crate::runtime::search::OldListeners;
use crate::runtime::task::shell::ShellProcess;

impl SessionTask {
    pub(super) fn carry_out_effects(&mut self) {
        // Looking at the terminal comes last, so that it sees all that was done to it.
        let (mut probe, mut has_probed, mut check_editor) = (false, false, false);
        loop {
            if self.take_effects() {
                self.save();
            }
            match self.effects.pop_front() {
                Some(Effect::Probe) => probe = true,
                Some(Effect::CheckEditor) => check_editor = true,
                Some(effect) => self.carry_out(effect),
                None if std::mem::take(&mut check_editor) => {
                    if self.shell.as_ref().is_some_and(|shell| shell.pty.editor_is_open()) {
                        self.session.on_editor_open(clock::now());
                    }
                }
                None if std::mem::take(&mut probe) => {
                    // The program that is being looked at again may need this core.
                    if std::mem::replace(&mut has_probed, true) {
                        std::thread::yield_now();
                    }
                    self.probe();
                }
                None => return,
            }
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Launch(directory, size) => self.launch(&directory, size),
            Effect::Abandon => self.abandon_shell(),
            Effect::Show(bytes, _) => self.viewers.show(&bytes),
            Effect::Began(_) => {
                self.shell.iter_mut().for_each(|shell| shell.channel.note_start());
                self.old_listeners = OldListeners::default();
                self.snapshot_at = Some(clock::now() + OldListeners::DELAY);
            }
            Effect::Search(search) => {
                if let Some(call) = self.calls.get(&search.call) {
                    call.extras.conditions.search(search, &mut self.history, &self.handle);
                }
            }
            Effect::AwaitPort(call) => {
                let leader = self.leader();
                let Some(conditions) =
                    self.calls.get_mut(&call).map(|call| &mut call.extras.conditions)
                else {
                    return;
                };
                if let Some(exact) = conditions.old_listeners.take() {
                    self.old_listeners = exact;
                }
                conditions.await_port(
                    self.old_listeners.clone(),
                    leader,
                    &self.handle,
                    Message::PortOpen(call),
                );
            }
            Effect::Announce(client, news) => {
                self.daemon.registry.borrow_mut().announce(client, self.id, news)
            }
            Effect::Baseline => self.baseline(),
            Effect::Ended(ended) => {
                if self.snapshot_at.take().is_some() {
                    self.old_listeners.close();
                }
                self.watch.iter().for_each(|(watch, _)| watch.collect(ended.id));
            }
            Effect::Stream(call, range) => {
                if let Some(progress) =
                    self.calls.get(&call).and_then(|call| call.extras.progress.as_ref())
                {
                    progress.range.send_replace(Some(range));
                }
            }
            Effect::Tell(call, notice) => {
                if let Some(progress) =
                    self.calls.get(&call).and_then(|call| call.extras.progress.as_ref())
                {
                    progress.replies.notice(format!(
                        "{notice} Answer with: {}",
                        self.daemon.paths.command_line(&["attach", &self.id.to_string()])
                    ));
                }
            }
            Effect::Reply(call, result) => self.reply(call, result),
            Effect::Offer(bytes) => self.offer(&bytes),
            effect => {
                let Some(shell) = &mut self.shell else { return };
                match effect {
                    Effect::Type(bytes) => shell.write(&bytes),
                    Effect::DiscardInput => shell.discard_input(),
                    Effect::RestoreSettings => shell.pty.restore_settings(),
                    Effect::Resize(size) => shell.pty.resize(size),
                    // It shrinks the file, which cannot fail for lack of room.
                    Effect::Withdraw => drop(shell.channel.put(&offer(0, ""))),
                    Effect::Release => shell.channel.release(),
                    Effect::Signal(signal, nested) => {
                        shell.signal(signal, nested.and_then(|pid| Pid::from_raw(pid as i32)))
                    }
                    _ => {}
                }
            }
        }
    }

    fn launch(&mut self, wanted: &Path, size: Size) {
        let directory = wanted.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("/"));
        if directory != wanted && self.spec.launch.shell.is_none() {
            return self
                .session
                .on_launch_failed(&format!("Cannot start in {}: it is gone.", wanted.display()));
        } else if directory != wanted {
            self.session.notify(format!(
                "{} is gone, so the shell starts in {}.",
                wanted.display(),
                directory.display()
            ));
        }
        match ShellProcess::launch(
            &self.spec.launch,
            self.id,
            directory,
            size,
            &self.daemon.run_folder,
            &self.spec.exports,
        ) {
            Ok((shell, secret)) => {
                let pid = self.shell.insert(shell).pty.leader();
                self.session.on_launched(self.spec.launch.shell, &secret);
                self.save();
                tracing::info!(%pid, shell = ?self.spec.launch.shell, "started a shell");
            }
            Err(error) => {
                tracing::warn!("cannot start a shell: {error:#}");
                self.session.on_launch_failed(&format!(
                    "Cannot start {}: {error:#}.",
                    self.spec.launch.program().display()
                ));
            }
        }
    }

    fn abandon_shell(&mut self) {
        let Some(shell) = &mut self.shell else { return };
        tracing::warn!("replacing a stuck shell");
        let notice = shell.kill();
        spawn_local(processes::reap(shell.pty.leader()));
        notice.into_iter().for_each(|notice| self.session.notify(notice));
        self.retire_shell();
    }

    fn offer(&mut self, bytes: &[u8]) {
        self.receive_exports();
        self.spec.launch.repair_agent_link();
        let Some(shell) = &mut self.shell else { return };
        shell.channel.forget_releases();
        if let Err(error) = shell.channel.put(bytes) {
            // Part of a command must never run.
            let _ = shell.channel.put(&offer(1, ""));
            self.session.notify(format!(
                "The command did not run, because it could not be handed to the shell: {error}."
            ));
        }
    }

    fn baseline(&mut self) {
        if let Some(((watch, _), shell)) = self.watch.as_ref().zip(self.shell.as_mut()) {
            shell.pause_input();
            let (baselined, handle) = (watch.baseline(), self.handle.clone());
            spawn_local(async move {
                let _ = baselined.await;
                handle.send(Message::Baselined);
            });
        }
    }

    fn probe(&mut self) {
        // A shell with many variables fills the pipes, and then looks as if it were at work.
        self.receive_exports();
        let mut result = self
            .shell
            .as_mut()
            .map(|shell| shell.probe(self.session.launchers()))
            .unwrap_or_default();
        // Whatever was printed before the probe must reach the engine before its result does.
        result.stale |= self.read_output() > 0;
        self.session.on_probed(clock::now(), &result);
    }

    pub(super) fn leader(&self) -> Option<Pid> {
        self.shell.as_ref().map(|shell| shell.pty.leader())
    }

    fn reply(&mut self, call: CallId, result: Result<Answer, Refusal>) {
        let Some(call) = self.calls.remove(&call) else { return };
        let draft = result.map(|mut answer| {
            if call.describes {
                let pid = self.leader().map(|leader| leader.as_raw_pid() as u32);
                answer.report.0.extend([Field::Pid(pid), Field::Viewers(self.viewers.count())]);
                answer
                    .report
                    .0
                    .extend(self.spec.launch.shell.map(|shell| Field::Shell(shell.to_string())));
            } else if let Some(cause) = self.history.take_failure() {
                answer.report.add_notices([format!(
                    "History cannot be written: {cause}. Commands go on, but their output may not \
                     be readable later."
                )]);
            }
            let ended = std::mem::take(&mut answer.ended);
            let files = self
                .watch
                .as_ref()
                .filter(|_| !ended.is_empty())
                .map(|(watch, _)| watch.fetch(ended));
            let is_unfinished = field!(answer.report, Completed) == Some(&false)
                || field!(answer.report, Command).is_some();
            let listeners =
                self.shell.as_mut().filter(|_| is_unfinished).map(|shell| shell.pty.processes());
            Draft::new(answer, &mut self.history, files, listeners.unwrap_or_default())
        });
        let _ = call.reply.send(draft);
    }
}
