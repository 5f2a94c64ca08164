//! The people attached to a session.
//!
//! A viewer that falls behind is sent nothing until it has caught up, and then a redraw. The
//! terminal has the size of the viewer that last stated one, and its own size when none is left.

use std::time::Instant;

use cleat_proto::Size;

use super::connection::Outlet;
use super::host::{Mailbox, Message};
use crate::engine::{CallId, Session};

struct Viewer {
    call: CallId,
    outlet: Outlet,
    size: Option<Size>,
    is_behind: bool,
}

impl Viewer {
    fn show(&mut self, bytes: &[u8], mailbox: &Mailbox) {
        if self.is_behind || self.outlet.try_output(bytes) {
            return;
        }
        self.is_behind = true;
        let (call, outlet, mailbox) = (self.call, self.outlet.clone(), mailbox.clone());
        tokio::task::spawn_local(async move {
            outlet.drained().await;
            mailbox.send(Message::CaughtUp(call));
        });
    }
}

pub struct Viewers {
    /// The one that last stated its size is last.
    viewers: Vec<Viewer>,
    own_size: Size,
    mailbox: Mailbox,
}

impl Viewers {
    pub fn new(mailbox: Mailbox) -> Self {
        Self { viewers: Vec::new(), own_size: Size::default(), mailbox }
    }

    pub fn show(&mut self, bytes: &[u8]) {
        for viewer in &mut self.viewers {
            viewer.show(bytes, &self.mailbox);
        }
    }

    pub fn add(&mut self, call: CallId, outlet: Outlet, size: Option<Size>, session: &mut Session) {
        self.viewers.push(Viewer { call, outlet, size, is_behind: false });
        self.fit(session);
        self.redraw(call, session);
    }

    pub fn remove(&mut self, call: CallId, session: &mut Session) {
        if self.take(call).is_some() {
            self.fit(session);
        }
    }

    pub fn resize(&mut self, call: CallId, size: Size, session: &mut Session) {
        if let Some(viewer) = self.take(call) {
            self.viewers.push(Viewer { size: Some(size), ..viewer });
            self.fit(session);
        }
    }

    /// Resizes the terminal at a client's request.
    pub fn set_own_size(&mut self, size: Size, session: &mut Session) {
        self.own_size = size;
        session.resize(Instant::now(), size);
    }

    pub fn redraw(&mut self, call: CallId, session: &mut Session) {
        if let Some(viewer) = self.viewers.iter_mut().find(|viewer| viewer.call == call) {
            viewer.is_behind = false;
            viewer.show(&session.redraw(), &self.mailbox);
        }
    }

    fn take(&mut self, call: CallId) -> Option<Viewer> {
        let index = self.viewers.iter().position(|viewer| viewer.call == call)?;
        Some(self.viewers.remove(index))
    }

    fn fit(&self, session: &mut Session) {
        let size = self.viewers.iter().rev().find_map(|viewer| viewer.size);
        session.resize(Instant::now(), size.unwrap_or(self.own_size));
    }
}
