//! Adds what happens in a session to the daemon's events.

use cleat_proto::State;
use cleat_proto::text::first_chars;
use tokio::task::spawn_local;

use super::SessionTask;
use crate::engine::{Began, Milestone, Stage};
use crate::runtime::events::{Change, Event};
use crate::runtime::notifications;

/// An event holds this many characters of a command's text.
const LONGEST_COMMAND: usize = 1000;

impl SessionTask {
    pub(super) fn publish_start(&self, Began { id, text, .. }: &Began) {
        let start = first_chars(text, LONGEST_COMMAND);
        let command = if start.len() < text.len() { format!("{start}…") } else { start.into() };
        self.publish(Change::Started { command_id: *id, command });
    }

    pub(super) fn publish_milestone(&mut self, milestone: &Milestone) {
        let Milestone { id: command_id, is_awaited, is_owed, .. } = *milestone;
        let command = milestone.brief.clone();
        let (change, is_unseen) = match milestone.stage {
            Stage::Asks(state) => (
                Change::Input { command_id, command, state, is_owed },
                state == State::Password && self.viewers.count() == 0,
            ),
            Stage::Ended(status, took) => {
                let duration_ms = took.as_millis() as u64;
                let taken_from = std::mem::take(&mut self.taken_from);
                let is_owed = is_owed || !taken_from.is_empty();
                let change =
                    Change::Ended { command_id, command, status, duration_ms, is_owed, taken_from };
                (change, !is_awaited && !self.is_closing)
            }
        };
        if let Some(event) = self.publish(change).filter(|_| is_unseen) {
            spawn_local(notifications::notify(self.daemon.clone(), event));
        }
    }

    pub(super) fn publish(&self, change: Change) -> Option<Event> {
        self.daemon.handover.events.publish(&self.entry, change)
    }
}
