//! Looks for a waiting call's pattern and port, away from the session's task.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use cleat_proto::{Refusal, Wait};
use regex::Regex;
use rustix::process::Pid;
use tokio::task::{AbortHandle, spawn_local};

use super::render::{compile, perform, render};
use super::task::{Message, SessionHandle};
use crate::engine::Search;
use crate::engine::text::{Matcher, Renderer};
use crate::os::inspect::ports::{self, Listener};
use crate::os::inspect::processes;
use crate::store::History;

/// The kernel does not announce a new listener.
const PORT_INTERVAL: Duration = Duration::from_millis(20);

/// The listeners that are too old to count as the latest command's, once they are known.
#[derive(Debug, Clone, Default)]
pub struct OldListeners(Rc<RefCell<Option<ListenerSnapshot>>>);

#[derive(Debug, Clone, Default)]
struct ListenerSnapshot {
    listeners: Vec<Listener>,
    /// Whether it was taken after the command started, and so may hold some of the command's own.
    is_late: bool,
}

impl OldListeners {
    /// A snapshot takes too long for every command to get one first. One that is still running
    /// after this long gets it then.
    pub const DELAY: Duration = Duration::from_millis(50);

    /// Takes the snapshot, unless it has been taken.
    pub async fn count(self, is_late: bool) {
        if self.0.borrow().is_none() {
            let listeners = perform(true, ports::listeners).await.unwrap_or_default();
            self.0.borrow_mut().get_or_insert(ListenerSnapshot { listeners, is_late });
        }
    }

    /// The command is over. If it was too quick for a snapshot, every listener counts.
    pub fn close(&self) {
        self.0.borrow_mut().get_or_insert_default();
    }

    /// Whether `port` has a listener that is not one of these, or that is on `leader`'s terminal.
    pub async fn has_new(&self, port: u16, leader: Option<Pid>) -> bool {
        let Some(old) = self.0.borrow().clone() else { return false };
        let look = move || {
            let mut listeners =
                ports::listeners().into_iter().filter(|listener| listener.0 == port);
            let is_own = || {
                old.is_late
                    && leader.is_some_and(|leader| {
                        ports::of(&processes::on_terminals(&[leader])).contains(&port)
                    })
            };
            listeners.any(|listener| !old.listeners.contains(&listener) || is_own())
        };
        perform(true, look).await.unwrap_or(false)
    }
}

/// A search's state between rounds, and the offset in the log that it has reached.
type Searcher = (Box<Renderer<Matcher>>, u64);

/// What a call waits for besides its command's end. Dropping it stops the looking.
#[derive(Default)]
pub struct Conditions {
    pattern: Option<Regex>,
    matcher: Rc<RefCell<Option<Searcher>>>,
    port: Option<u16>,
    /// The snapshot, if it was taken for this call before its command started.
    pub old_listeners: Option<OldListeners>,
    poller: Option<AbortHandle>,
}

impl Conditions {
    /// The conditions of `wait`, or the reason that its pattern is refused.
    pub fn of(wait: &Wait) -> Result<Self, Refusal> {
        let mut conditions = Self::default();
        conditions.pattern =
            wait.pattern.as_deref().map(|pattern| compile("pattern", pattern)).transpose()?;
        conditions.port = wait.port.map(u16::from);
        Ok(conditions)
    }

    /// Searches more output, and sends [`Message::Searched`].
    pub fn search(
        &self,
        Search { call, extract, from }: Search,
        history: &mut History,
        handle: &SessionHandle,
    ) {
        let Some(pattern) = &self.pattern else { return };
        let fresh =
            || (Box::new(Renderer::new(Matcher::new(pattern.clone(), from), extract.cols)), 0);
        let (mut renderer, reached) = self.matcher.take().unwrap_or_else(fresh);
        if extract.ranges.first().is_some_and(|range| range.start != reached) {
            renderer.separate();
        }
        let reached = extract.ranges.last().map_or(reached, |range| range.end);
        let (mut selection, entry, handle) =
            (history.select(&extract.ranges), self.matcher.clone(), handle.clone());
        spawn_local(async move {
            let look = move || {
                render(&mut selection, &mut renderer);
                (Matcher::find(&mut renderer), renderer)
            };
            let (found, renderer) = perform(true, look).await.ok().unzip();
            entry.replace(renderer.map(|renderer| (renderer, reached)));
            handle.send(Message::Searched(call, found.flatten()));
        });
    }

    /// Sends `opened` once the port has a listener that is not among the `old`.
    pub fn await_port(
        &mut self,
        old: OldListeners,
        leader: Option<Pid>,
        handle: &SessionHandle,
        opened: Message,
    ) {
        let Some(port) = self.port else { return };
        let handle = handle.clone();
        let poller = spawn_local(async move {
            while !old.has_new(port, leader).await {
                tokio::time::sleep(PORT_INTERVAL).await;
            }
            handle.send(opened);
        });
        self.poller = Some(poller.abort_handle());
    }
}

impl Drop for Conditions {
    fn drop(&mut self) {
        self.poller.iter().for_each(AbortHandle::abort);
    }
}
