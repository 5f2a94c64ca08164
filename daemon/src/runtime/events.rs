//! The daemon's one stream of events.
//!
//! The latest are in a ring that outlives the daemon. Publishing never waits: each reader goes at
//! its own pace, and finds from the events' numbers what the ring has dropped meanwhile.

use std::cell::{Cell, RefCell};
use std::io;
use std::mem::{Discriminant, discriminant};
use std::os::fd::RawFd;

use cleat_proto::SessionId;
use tokio::sync::Notify;

use super::registry::SessionEntry;
use crate::os::shared_memory::SharedMemory;
pub use crate::saved::v2::{Change, Event};
use crate::store::Ring;

/// Room for about three hundred events.
const RING_SIZE: usize = 64 << 10;

/// Identifies the start or the end of a command: the session, the command, and which of the two.
type Key = (SessionId, u64, Discriminant<Change>);

pub struct EventStream {
    memory: SharedMemory,
    ring: RefCell<Ring>,
    last_number: Cell<u64>,
    /// The starts and ends that an earlier daemon published. After a crash, output that is played
    /// again brings some of them a second time.
    inherited: Vec<Key>,
    has_grown: Notify,
}

fn key(id: SessionId, change: &Change) -> Option<Key> {
    match change {
        Change::Started { command_id, .. } | Change::Ended { command_id, .. } => {
            Some((id, *command_id, discriminant(change)))
        }
        Change::Input { .. } | Change::Closed => None,
    }
}

/// The events in `lines`. One that the ring has cut, or that a crash has torn, is left out.
fn parse(lines: &[u8]) -> Vec<Event> {
    let lines = lines.split(|&byte| byte == b'\n');
    lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

impl EventStream {
    /// The stream in `memory`, which is new or an earlier daemon's.
    pub fn new(memory: SharedMemory) -> io::Result<Self> {
        let ring = Ring(memory.part(0, RING_SIZE)?);
        let earlier = parse(&ring.read(0..ring.end()));
        Ok(Self {
            memory,
            ring: ring.into(),
            last_number: earlier.last().map_or(0, |event| event.number).into(),
            inherited: earlier.iter().filter_map(|event| key(event.id, &event.change)).collect(),
            has_grown: Notify::new(),
        })
    }

    /// The descriptor of its memory.
    pub fn descriptor(&self) -> Option<RawFd> {
        self.memory.number()
    }

    /// Adds an event, and returns it unless it had been published already.
    pub fn publish(&self, session: &SessionEntry, change: Change) -> Option<Event> {
        if key(session.id, &change).is_some_and(|key| self.inherited.contains(&key)) {
            return None;
        }
        self.last_number.update(|last| last + 1);
        let event = Event {
            number: self.last_number.get(),
            id: session.id,
            name: session.name.clone(),
            project: session.project.to_string_lossy().into(),
            change,
        };
        self.append(&event);
        self.has_grown.notify_waiters();
        Some(event)
    }

    fn append(&self, event: &Event) {
        // The line end comes first, so that a torn event costs only itself.
        let mut line = vec![b'\n'];
        if serde_json::to_writer(&mut line, event).is_ok() {
            let mut ring = self.ring.borrow_mut();
            let end = ring.end();
            ring.write(end, &line);
        }
    }

    /// Removes the text of every command of the session with this name.
    pub fn forget_commands(&self, project: &str, name: &str) {
        let mut ring = self.ring.borrow_mut();
        let (end, events) = (ring.end(), parse(&ring.read(0..ring.end())));
        ring.erase(end);
        drop(ring);
        for mut event in events {
            if let Change::Started { command, .. }
            | Change::Ended { command, .. }
            | Change::Input { command, .. } = &mut event.change
                && (event.project.as_str(), event.name.as_str()) == (project, name)
            {
                command.clear();
            }
            self.append(&event);
        }
    }

    /// The number of the latest event.
    pub fn last_number(&self) -> u64 {
        self.last_number.get()
    }

    /// A reader of the events after the one with this `number`.
    pub fn after(&self, number: u64) -> EventReader<'_> {
        EventReader { stream: self, offset: 0, number }
    }
}

pub struct EventReader<'a> {
    stream: &'a EventStream,
    /// How far it has read in the ring.
    offset: u64,
    /// The number of the last event that it has given.
    number: u64,
}

impl EventReader<'_> {
    /// Waits for more events. Also returns how many before them are no longer there.
    pub async fn next(&mut self) -> (Vec<Event>, u64) {
        loop {
            let mut events = {
                let ring = self.stream.ring.borrow();
                parse(&ring.read(std::mem::replace(&mut self.offset, ring.end())..ring.end()))
            };
            events.retain(|event| event.number > self.number);
            if let Some((first, last)) = events.first().zip(events.last()) {
                let missed = first.number - std::mem::replace(&mut self.number, last.number) - 1;
                return (events, missed);
            }
            self.stream.has_grown.notified().await;
        }
    }
}
