//! Turns other tasks' messages into events for the engine.

use std::ops::ControlFlow;

use cleat_proto::v2::{Refusal, Report};
use cleat_proto::{Access, Timeout, ViewerEvent};
use tokio::sync::mpsc;

use super::lifecycle::Ending;
use super::viewers::Viewer;
use super::{OpenCall, SessionTask};
use crate::engine::escape::Framer;
use crate::engine::text::{Renderer, brief};
use crate::engine::{SessionCall, UNKNOWN_STATUS};
use crate::os::clock;
use crate::os::inspect::processes;
use crate::runtime::handle::{Answer, EngineCall, Message, NewViewer};
use crate::runtime::offload;
use crate::runtime::refusals::{TAKEN_OVER, inside_itself};

impl SessionTask {
    /// Deals with one message, and breaks if it ends the session. `queue` holds those after it.
    pub(super) async fn on_message(
        &mut self,
        message: Message,
        queue: &mpsc::UnboundedReceiver<Message>,
    ) -> ControlFlow<Ending> {
        let now = clock::now();
        let end = |may_resume, answer| ControlFlow::Break(Ending { may_resume, answer });
        match message {
            Message::Call(call, answer) => {
                let EngineCall { caller, mut call, acknowledged, extras } = *call;
                if let SessionCall::ReadNew(timeout, _) = &mut call
                    && self.has_nothing_that_can_print().await
                {
                    *timeout = Timeout::seconds(0);
                }
                if let SessionCall::Run(run) | SessionCall::RunProgram(run) = &call
                    && let Err(refusal) = self.prepare_for(run)
                {
                    let _ = answer.send(Err(refusal));
                    return ControlFlow::Continue(());
                }
                if let Some(acknowledged) = acknowledged {
                    self.session
                        .on_acknowledged(caller.client, |call| acknowledged.is_settled(call));
                }
                if matches!(call, SessionCall::SendKeys(_))
                    && self.session.current_command().is_none()
                {
                    self.announce_waiting_changes();
                }
                let is_description = call.describes();
                self.calls.insert(caller.call, OpenCall { answer, extras, is_description });
                self.session.on_call(clock::now(), caller, call);
            }
            Message::Cancel(call) => {
                self.calls.remove(&call);
                self.viewers.remove(call, &mut self.session);
                self.session.on_cancel(now, call);
            }
            Message::Searched(call, found) => self.session.on_searched(now, call, found),
            Message::ScreenSearched(call, is_match) => {
                self.session.on_screen_searched(now, call, is_match)
            }
            Message::PortOpen(call) => self.session.on_matched(now, call),
            Message::Choose(call, answer) => drop(answer.send(self.session.on_chosen(now, call))),
            Message::Snapshot(caller, answer) => {
                let _ =
                    answer.send(self.session.check_copy(&caller).map(|()| self.snapshot().into()));
            }
            Message::RunningCommand(answer) => drop(answer.send(self.running_command())),
            Message::LatestLine(answer) => drop(answer.send(self.latest_line())),
            Message::PersonsWork(answer) => {
                let editor_is_open = self.shell.as_ref().is_some_and(|it| it.pty.editor_is_open());
                let work = self.session.persons_work(editor_is_open);
                let _ = answer.send(work.filter(|_| self.viewers.count() > 0));
            }
            Message::PersonEnds => {
                let running = self.session.running_command().into_iter();
                self.taken_from = running.flat_map(|id| self.session.absent_owners(id)).collect();
            }
            Message::IsNews(client, id, asks, answer) => {
                let _ = answer.send(self.session.is_news_to(client, id, asks));
            }
            Message::EndReported(client) => self.session.note_heard(client),
            Message::HolderChanged { successor, predecessor } => {
                self.session.inherit(successor, predecessor)
            }
            Message::FollowClient(client, limits) => {
                Box::pin(self.follow_client(&client, &limits)).await
            }
            Message::Flush(answer) => {
                self.flush();
                let _ = answer.send(());
            }
            Message::UpdateMasks(answer) => {
                if self.update_masks() {
                    self.save();
                }
                let _ = answer.send(());
            }
            Message::Forget(id, answer) => drop(answer.send(Box::pin(self.forget(id)).await)),
            Message::HasForgotten(id, answer) => {
                let _ = answer.send(self.session.is_before_transcript(id));
            }
            Message::Select(range, answer) => {
                let _ =
                    answer.send((self.history.select(&[range]), self.session.size().cols.get()));
            }
            Message::NextRelayed(call, sent, answer) => {
                self.relay_requests.push((call, sent, answer))
            }
            Message::CloseRelay(call) => self.session.close_relay(call),
            Message::Resize(size, answer) => {
                self.viewers.set_own_size(size, &mut self.session);
                self.carry_out_effects().await;
                let _ = answer.send(());
            }
            Message::WatchPath(path, answer) => drop(answer.send(self.watch_path(&path))),
            Message::Watch(root, answer) => {
                self.watch.take_if(|_| root.is_none());
                let started = root.map(|root| Ok(self.watch_root(root)?.baseline())).transpose();
                self.save();
                let _ = answer.send(started);
            }
            Message::WatchReady => self.type_held_input(),
            Message::Attach(viewer, answer) => self.attach(*viewer, answer),
            Message::Viewer(call, ViewerEvent::Typed(bytes)) => {
                self.viewers.type_keys(call, bytes, &mut self.session)
            }
            Message::Viewer(call, ViewerEvent::Resized(size)) => {
                self.viewers.resize(call, size, &mut self.session)
            }
            Message::ViewerCaughtUp(call) => self.viewers.catch_up(call, &mut self.session),
            // The shell may have been replaced since.
            Message::OrphanExited(pid, _) if self.child() != Some(pid) => {}
            Message::OrphanExited(_, status) => {
                if status.is_none() {
                    self.session.notify(format!(
                        "The shell had lived through a crash of cleatd, so {UNKNOWN_STATUS} \
                         stands in for its status."
                    ));
                }
                self.on_exit(status.unwrap_or(UNKNOWN_STATUS)).await;
            }
            Message::Restart(caller, answer) => {
                self.restart(caller).await;
                let _ = answer.send(());
            }
            Message::Freeze(answer) => self.freeze(answer).await,
            Message::Close(answer) => return end(false, Some(answer)),
            Message::Dispose { keeps_history } => {
                if !keeps_history {
                    self.history.discard();
                }
                return end(false, None);
            }
            Message::Suspend(answer) => return end(true, Some(answer)),
            Message::SuspendIfIdle(limit) => {
                if self.is_idle_for(limit).await && queue.is_empty() {
                    return end(true, None);
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Whether the shell is idle, with nobody attached and no job, disowned or not.
    async fn has_nothing_that_can_print(&self) -> bool {
        if !self.session.is_at_rest() || self.viewers.count() > 0 {
            return false;
        }
        let Some(shell) = &self.shell else { return true };
        // A prompt's own programs are in one of these groups.
        let (all, own) = (shell.processes(), [self.leader(), shell.pty.foreground()]);
        let is_own =
            move |pid| processes::name(pid).is_none() || own.contains(&processes::group_of(pid));
        offload::run(move || all.list().into_iter().all(is_own)).await.unwrap_or(false)
    }

    fn latest_line(&self) -> Option<String> {
        let output = self.session.text_of_running_command()?;
        let end = self.history.recent(output.start.max(output.end.saturating_sub(2048)));
        let mut renderer = Renderer::new(String::new(), self.session.size().cols.get());
        Framer::default().push(&end, |whole| renderer.feed(whole));
        renderer.finish().lines().rfind(|line| !line.trim().is_empty()).map(brief)
    }

    fn attach(&mut self, viewer: NewViewer, answer: Answer<Result<Report, Refusal>>) {
        let viewers_terminal = Some((viewer.attach.file_system, viewer.attach.inode));
        if self.shell.as_ref().is_some_and(|shell| shell.pty.file_id() == viewers_terminal) {
            let _ = answer.send(Err(inside_itself(self.id)));
            return;
        }
        if viewer.is_keyboard {
            return self.viewers.add(Viewer::new(viewer, answer), &mut self.session);
        }
        self.session.ensure_shell();
        if viewer.attach.access == Access::Exclusive {
            self.session.refuse_turns(TAKEN_OVER);
        }
        self.viewers.add(Viewer::new(viewer, answer), &mut self.session);
        if let Some(status) = self.session.exit_status() {
            self.dismiss_viewers(status, true);
        }
    }
}
