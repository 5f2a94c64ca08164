//! Looks for a waiting call's pattern and port, on other threads.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use cleat_proto::v2::{Refusal, Wait};
use rustix::process::Pid;
use tokio::task::spawn_local;
use tokio_util::task::AbortOnDropHandle;

use super::offload;
use super::patterns::{self, CompiledPattern};
use super::render::render;
use crate::engine::Search;
use crate::engine::text::{Bookmark, CancelOnDrop, LogReader, Matcher, MergingRenderer};
use crate::os::inspect::ports::{self, Listener};
use crate::os::inspect::processes;
use crate::store::History;

/// The kernel does not announce a new listener, so ports are polled.
const PORT_INTERVAL: Duration = Duration::from_millis(20);

/// The sockets that were listening before a command started. A wait for a port ignores them, so
/// that it is not satisfied by the server which the command is about to replace.
#[derive(Debug, Clone, Default)]
pub struct OldListeners(Rc<RefCell<Option<ListenerSnapshot>>>);

#[derive(Debug, Clone, Default)]
struct ListenerSnapshot {
    listeners: Vec<Listener>,
    /// Whether it was taken after the command started, and so may hold the command's own sockets.
    is_late: bool,
}

impl OldListeners {
    /// A snapshot takes too long for every command to get one first. A command that is still
    /// running after this long gets it then.
    pub const DELAY: Duration = Duration::from_millis(50);

    /// Takes the snapshot, unless it has been taken.
    pub async fn take_snapshot(self, is_late: bool) {
        if self.0.borrow().is_none() {
            let listeners = offload::run(ports::listeners).await.unwrap_or_default();
            self.0.borrow_mut().get_or_insert(ListenerSnapshot { listeners, is_late });
        }
    }

    /// Notes that no snapshot will come. If there is none yet, every listener counts as new.
    pub fn skip_snapshot(&self) {
        self.0.borrow_mut().get_or_insert_default();
    }

    /// Whether `port` has a new listener, or one that belongs to the terminal of `leader`.
    pub async fn has_new(&self, port: u16, leader: Option<Pid>) -> bool {
        let Some(old) = self.0.borrow().clone() else { return false };
        let look = move || {
            let is_own = || {
                let leader = leader.filter(|_| old.is_late);
                leader
                    .is_some_and(|pid| ports::of(&processes::on_terminals(&[pid])).contains(&port))
            };
            let mut on_port = ports::listeners().into_iter().filter(|listener| listener.0 == port);
            on_port.any(|listener| !old.listeners.contains(&listener) || is_own())
        };
        offload::run(look).await.unwrap_or(false)
    }
}

/// A pattern search between two of its rounds.
struct SearchProgress {
    renderer: Box<MergingRenderer<Matcher>>,
    /// The offset in the log up to which it has searched.
    reached: u64,
}

/// What a call waits for besides its command's end. Dropping it stops the looking.
#[derive(Default)]
pub struct Conditions {
    pattern: Option<Rc<CompiledPattern>>,
    /// Empty before the first round, and while a round runs.
    progress: Rc<RefCell<Option<SearchProgress>>>,
    searching: CancelOnDrop,
    port: Option<u16>,
    /// The snapshot, if it was taken for this call before its command started.
    pub old_listeners: Option<OldListeners>,
    port_poller: Option<AbortOnDropHandle<()>>,
}

impl Conditions {
    /// The conditions of `wait`, or the reason that its pattern is refused.
    pub async fn of(wait: &Wait) -> Result<Self, Refusal> {
        let pattern = patterns::compile("pattern", wait.pattern.as_deref()).await?;
        Ok(Self {
            pattern: pattern.map(Rc::new),
            port: wait.port.map(u16::from),
            ..Self::default()
        })
    }

    /// Whether there is a pattern or a port.
    pub fn has_any(&self) -> bool {
        self.pattern.is_some() || self.port.is_some()
    }

    /// The same conditions for another session.
    pub fn for_another(&self) -> Self {
        Self { pattern: self.pattern.clone(), port: self.port, ..Self::default() }
    }

    /// Searches more output, then calls `report` with the end of the match if there is one.
    pub fn search(
        &self,
        Search { extract, from, is_fresh, .. }: Search,
        history: &mut History,
        report: impl FnOnce(Option<Bookmark>) + 'static,
    ) {
        let Some(pattern) = &self.pattern else { return };
        let earlier = self.progress.take().filter(|_| !is_fresh);
        let SearchProgress { mut renderer, reached } = earlier.unwrap_or_else(|| {
            let matcher = Matcher::new(pattern.regex.clone(), from).stop_on(self.searching.flag());
            let mut renderer = Box::new(MergingRenderer::new(matcher, extract.cols));
            if extract.in_alternate_screen {
                renderer.renderer.start_in_alternate_screen();
            }
            SearchProgress { renderer, reached: extract.ranges.first().map_or(0, |it| it.start) }
        });
        if extract.ranges.first().is_some_and(|range| range.start != reached) {
            renderer.separate();
        }
        let reached = extract.ranges.last().map_or(reached, |range| range.end);
        let (mut selection, progress) = (history.select(&extract.ranges), self.progress.clone());
        selection.stop_on(self.searching.flag());
        spawn_local(async move {
            let look = move || {
                render(&mut selection, &mut *renderer);
                (Matcher::find(&mut renderer.renderer), renderer)
            };
            let (found, renderer) = offload::run(look).await.ok().unzip();
            progress.replace(renderer.map(|renderer| SearchProgress { renderer, reached }));
            report(found.flatten());
        });
    }

    /// Calls `report` once the port has a listener that is not among the `old`.
    pub fn await_port(
        &mut self,
        old: OldListeners,
        leader: Option<Pid>,
        report: impl FnOnce() + 'static,
    ) {
        let Some(port) = self.port else { return };
        self.port_poller = Some(AbortOnDropHandle::new(spawn_local(async move {
            while !old.has_new(port, leader).await {
                tokio::time::sleep(PORT_INTERVAL).await;
            }
            report();
        })));
    }
}
