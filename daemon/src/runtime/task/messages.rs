//! Turns other tasks' messages into events for the engine.

use std::ffi::OsString;
use std::path::Path;

use cleat_proto::{Access, Refusal, ViewerEvent};

use super::{Message, OpenCall, SessionTask};
use crate::engine::{SessionCall, UNKNOWN_STATUS};
use crate::os::clock;
use crate::os::watch::Watch;
use crate::runtime::calls;
use crate::runtime::handle::Watching;
use crate::runtime::task::shell::ShellProcess;
use crate::runtime::task::viewers::Viewer;

impl SessionTask {
    pub(super) fn handle(&mut self, message: Message) {
        let now = clock::now();
        match message {
            Message::Call(caller, ask, reply, extras) => {
                let describes = matches!(ask, SessionCall::Describe);
                self.calls.insert(caller.call, OpenCall { reply, extras: *extras, describes });
                self.session.on_call(now, caller, ask);
            }
            Message::Cancel(call) => {
                self.calls.remove(&call);
                self.viewers.remove(call, &mut self.session);
                self.session.on_cancel(now, call);
            }
            Message::Searched(call, found) => self.session.on_searched(now, call, found),
            Message::PortOpen(call) => self.session.on_matched(now, call),
            Message::Heard(client) => self.session.note_heard(client),
            Message::History(count, reply) => {
                self.flush();
                drop(reply.send(self.history.latest(count)))
            }
            Message::Inherit { heir, predecessor } => self.session.inherit(heir, predecessor),
            Message::Select(range, reply) => {
                drop(reply.send((self.history.select(&[range]), self.session.size().cols.get())))
            }
            Message::Resize(size, done) => {
                self.viewers.set_own_size(size, &mut self.session);
                self.carry_out_effects();
                let _ = done.send(());
            }
            Message::Watch(path, reply) => {
                let watching = self.set_watch(path);
                self.save();
                drop(reply.send(watching))
            }
            Message::Baselined => self.shell.iter_mut().for_each(ShellProcess::resume_input),
            Message::Attach(_, _, attach, reply)
                if self.shell.as_ref().and_then(|shell| shell.pty.device())
                    == Some(attach.device) =>
            {
                let _ = reply.send(Err(calls::inside_itself(self.id)));
            }
            Message::Attach(call, replies, attach, reply) => {
                self.session.ensure_shell();
                if attach.access == Access::Exclusive {
                    self.session.refuse_turns(calls::TAKEN_OVER);
                }
                self.viewers.add(Viewer::new(call, replies, attach, reply), &mut self.session);
                if let Some(status) = self.session.exit_status() {
                    self.dismiss_viewers(status, true);
                }
            }
            Message::Viewer(call, ViewerEvent::Typed(bytes)) => {
                self.viewers.type_keys(call, bytes, &mut self.session)
            }
            Message::Viewer(call, ViewerEvent::Resized(size)) => {
                self.viewers.resize(call, size, &mut self.session)
            }
            Message::CaughtUp(call) => self.viewers.catch_up(call, &mut self.session),
            Message::Exited(pid, status) if self.leader() == Some(pid) => {
                if status.is_none() {
                    self.session.notify(format!(
                        "The shell had lived through a crash of cleatd, so {UNKNOWN_STATUS} \
                         stands in for its status."
                    ));
                }
                self.on_exit(status.unwrap_or(UNKNOWN_STATUS))
            }
            // These are out of date, or `serve` has dealt with them.
            Message::Exited(..)
            | Message::Expire(_)
            | Message::Restart(..)
            | Message::Freeze(_)
            | Message::Close(_)
            | Message::Suspend(_) => {}
        }
    }

    pub(super) fn set_watch(&mut self, path: Option<OsString>) -> Result<Watching, Refusal> {
        let Some(path) = path else {
            self.watch = None;
            return Ok((None, None));
        };
        let path = self.session.directory().join(self.spec.launch.expand_home(Path::new(&path)));
        let unusable = |why: &dyn std::fmt::Display| {
            Refusal::Other(format!(
                "`path` must be a directory, and {} is not one: {why}.",
                path.display()
            ))
        };
        let root = path.canonicalize().map_err(|error| unusable(&error))?;
        if !root.is_dir() {
            return Err(unusable(&"it is a file"));
        }
        self.watches_started += 1;
        let marker = self
            .daemon
            .run_folder
            .path
            .join(format!("{}-{}.marker", self.id.0, self.watches_started));
        let watch = Watch::start(root.clone(), marker)
            .map_err(|error| Refusal::Other(format!("Cannot start the watch: {error}.")))?;
        Ok((Some(root.clone()), Some(self.watch.insert((watch, root)).0.baseline())))
    }
}
