//! The people attached to a session.
//!
//! The terminal has the size of the viewer that last typed or stated one, and its own size when
//! none is left. A viewer of that size gets the output as it is. Any other gets frames that are cut
//! to fit. A viewer that falls behind is sent nothing until it has caught up, and then a redraw.

use std::time::Duration;

use cleat_proto::text::{LEAVE_ALTERNATE_SCREEN, RESET_MODES};
use cleat_proto::v2::{Refusal, Report};
use cleat_proto::{Access, Size};

use crate::engine::{CallId, Session, is_focus_report};
use crate::os::clock;
use crate::runtime::handle::{Answer, Message, NewViewer, SessionHandle};
use crate::runtime::reply::ReplySender;

/// How many earlier lines a new viewer gets.
const SCROLLBACK: usize = 2000;

/// The shortest time between two frames or redraws for one viewer.
const FRAME_INTERVAL: Duration = Duration::from_millis(30);

pub struct Viewer {
    call: CallId,
    replies: ReplySender,
    size: Option<Size>,
    access: Access,
    /// Ends its call.
    answer: Answer<Result<Report, Refusal>>,
    /// Whether it was attached to an earlier daemon, and so has the scrollback already.
    is_returning: bool,
    /// Whether it is shown nothing, and types only into a running command.
    is_keyboard: bool,
    /// Whether its size differs from the terminal's, so that it gets frames and not the output.
    gets_frames: bool,
    /// Whether it is sent nothing until [`Message::ViewerCaughtUp`] comes.
    is_behind: bool,
}

impl Viewer {
    pub fn new(viewer: NewViewer, answer: Answer<Result<Report, Refusal>>) -> Self {
        let NewViewer { call, attach, replies, is_returning, is_keyboard } = viewer;
        Self {
            call,
            replies,
            size: attach.size(),
            access: attach.access,
            answer,
            is_returning,
            is_keyboard,
            gets_frames: false,
            is_behind: false,
        }
    }

    fn fall_behind(&mut self, handle: &SessionHandle) {
        self.is_behind = true;
        let (call, replies, handle) = (self.call, self.replies.clone(), handle.clone());
        tokio::task::spawn_local(async move {
            tokio::time::sleep(FRAME_INTERVAL).await;
            replies.drained().await;
            handle.send(Message::ViewerCaughtUp(call));
        });
    }

    /// Sends the whole screen, after `scrollback` earlier lines.
    fn redraw(&mut self, scrollback: usize, session: &mut Session, handle: &SessionHandle) {
        if self.is_keyboard {
            return;
        }
        let window = self.size.filter(|size| *size != session.size());
        let had_frames = std::mem::replace(&mut self.gets_frames, window.is_some());
        let mut bytes = Vec::new();
        if !had_frames || !self.gets_frames {
            bytes.extend([LEAVE_ALTERNATE_SCREEN, RESET_MODES].concat().bytes());
            let size = window.unwrap_or(session.size());
            bytes.extend(session.terminal().scroll_in(scrollback, size));
        }
        bytes.extend(match window {
            Some(window) => session.terminal().frame(window),
            None => session.terminal().redraw(),
        });
        self.is_behind = false;
        if !self.replies.try_output(&bytes) {
            self.fall_behind(handle);
        }
    }
}

pub struct Viewers {
    /// The one that last typed or stated its size is last.
    viewers: Vec<Viewer>,
    own_size: Size,
    handle: SessionHandle,
}

impl Viewers {
    pub fn new(handle: SessionHandle, own_size: Size) -> Self {
        Self { viewers: Vec::new(), own_size, handle }
    }

    /// The size that the terminal has when no viewer decides it.
    pub fn own_size(&self) -> Size {
        self.own_size
    }

    pub fn count(&self) -> u32 {
        self.viewers.len() as u32
    }

    pub fn show(&mut self, bytes: &[u8]) {
        for viewer in self.viewers.iter_mut().filter(|it| !it.is_behind && !it.is_keyboard) {
            if viewer.gets_frames || !viewer.replies.try_output(bytes) {
                viewer.fall_behind(&self.handle);
            }
        }
    }

    pub fn add(&mut self, mut viewer: Viewer, session: &mut Session) {
        if let Some(size) = viewer.size.filter(|_| viewer.access != Access::ReadOnly) {
            self.set_size(size, session);
        }
        let scrollback = if viewer.is_returning { 0 } else { SCROLLBACK };
        viewer.redraw(scrollback, session, &self.handle);
        self.viewers.push(viewer);
        self.report_change(session);
    }

    fn report_change(&self, session: &mut Session) {
        let is_taken_over = self.viewers.iter().any(|viewer| viewer.access == Access::Exclusive);
        session.on_viewers_changed(clock::now(), !self.viewers.is_empty(), is_taken_over);
    }

    pub fn remove(&mut self, call: CallId, session: &mut Session) {
        if self.take(call).is_some() {
            self.fit(session);
            self.report_change(session);
        }
    }

    /// Ends the call of each viewer, or only of the one that typed last, with `report`.
    pub fn dismiss(&mut self, everyone: bool, report: &Report, session: &mut Session) {
        let typist = self
            .viewers
            .iter()
            .rfind(|viewer| viewer.access != Access::ReadOnly)
            .map(|viewer| viewer.call);
        for mut viewer in
            self.viewers.extract_if(.., |viewer| everyone || Some(viewer.call) == typist)
        {
            if viewer.is_behind {
                viewer.redraw(0, session, &self.handle);
            }
            let _ = viewer.answer.send(Ok(report.clone()));
        }
        self.fit(session);
        self.report_change(session);
    }

    pub fn type_keys(&mut self, call: CallId, bytes: Vec<u8>, session: &mut Session) {
        let may_type = |viewer: &Viewer| viewer.call == call && viewer.access != Access::ReadOnly;
        let Some(index) = self.viewers.iter().position(may_type) else { return };
        if self.viewers[index].is_keyboard && session.running_command().is_none() {
            return;
        }
        if !is_focus_report(&bytes) && index + 1 < self.viewers.len() {
            self.viewers[index..].rotate_left(1);
            self.fit(session);
        }
        session.on_typed(clock::now(), bytes);
    }

    pub fn resize(&mut self, call: CallId, size: Size, session: &mut Session) {
        let Some(mut viewer) = self.take(call) else { return };
        viewer.size = Some(size);
        if viewer.access != Access::ReadOnly {
            self.set_size(size, session);
        }
        if !viewer.is_behind {
            viewer.redraw(0, session, &self.handle);
        }
        self.viewers.push(viewer);
    }

    /// Resizes the terminal at a client's request.
    pub fn set_own_size(&mut self, size: Size, session: &mut Session) {
        self.own_size = size;
        self.set_size(size, session);
    }

    /// Goes back to the size that the session began with, unless a viewer decides it.
    pub fn reset_size(&mut self, size: Size, session: &mut Session) {
        self.own_size = size;
        self.fit(session);
    }

    pub fn catch_up(&mut self, call: CallId, session: &mut Session) {
        if let Some(viewer) = self.viewers.iter_mut().find(|viewer| viewer.call == call) {
            viewer.redraw(0, session, &self.handle);
        }
    }

    fn take(&mut self, call: CallId) -> Option<Viewer> {
        let index = self.viewers.iter().position(|viewer| viewer.call == call)?;
        Some(self.viewers.remove(index))
    }

    fn fit(&mut self, session: &mut Session) {
        let interactive =
            self.viewers.iter().rev().filter(|viewer| viewer.access != Access::ReadOnly);
        let size = interactive.filter_map(|viewer| viewer.size).next();
        self.set_size(size.unwrap_or(self.own_size), session);
    }

    fn set_size(&mut self, size: Size, session: &mut Session) {
        if size != session.size() {
            session.resize(clock::now(), size);
            for viewer in self.viewers.iter_mut().filter(|viewer| !viewer.is_behind) {
                viewer.redraw(0, session, &self.handle);
            }
        }
    }
}
