//! A command's end and its questions, for those who have no call waiting on the session.

use cleat_proto::{ClientId, Role, State};

use super::Session;
use crate::engine::view::View;
use crate::engine::{Effect, Milestone, Stage};

impl Session {
    /// Whether `client` has left command `id` running, and has still not been told that it has
    /// ended, or that it `asks` in that state.
    pub fn is_news_to(&self, client: ClientId, id: u64, asks: Option<State>) -> bool {
        let is_owed = self.absent_owners(id).any(|owner| owner == client);
        let Some(state) = asks else { return is_owed && !self.readers.has_heard_elsewhere(client) };
        let is_open = self.questions.announced() == Some((id, state));
        // A password prompt is worth telling even after another kind of question.
        let is_known = self.readers.known_request(client).is_some_and(|(known, log_end)| {
            known == id && (state != State::Password || log_end == self.commands.transcript().end())
        });
        is_owed && is_open && self.current_command() == Some(id) && !is_known
    }

    /// Publishes any new question that a probe has found.
    pub(super) fn publish_question(&mut self, probed: &View) {
        if let Some((id, state)) = self.questions.observe(probed) {
            let brief = self.current().map_or("", |(_, brief)| brief).to_owned();
            let by = self.commands.author().unwrap_or(Role::Agent);
            self.publish(id, self.masks().mask(brief), by, Stage::Asks(state));
            self.emit(Effect::Checkpoint);
        }
    }

    pub(super) fn publish(&mut self, id: u64, brief: String, by: Role, stage: Stage) {
        let is_awaited = !self.waits.is_empty();
        let is_owed = by == Role::Agent && self.absent_owners(id).next().is_some();
        self.emit(Effect::Publish(Milestone { id, brief, stage, is_awaited, is_owed }.into()));
    }

    /// The agents that work in this session, last saw command `id` running, and have no call here.
    pub fn absent_owners(&self, id: u64) -> impl Iterator<Item = ClientId> {
        self.readers.watchers(id).filter(|&client| {
            self.readers.works_here(client) && self.waits.attendants().all(|it| it.client != client)
        })
    }
}
