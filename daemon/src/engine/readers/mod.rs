//! What each client has been told, so that it gets output, notices and a command's end once.
//!
//! Each client has a `reader`. A reply takes from that through a [`Reading`], and leaves a
//! `receipt` for its retry.

mod notices;
mod reader;
mod reading;
mod receipt;
#[cfg(test)]
mod tests;

use cleat_proto::{ClientId, Role};

use self::notices::Notices;
use self::reader::Reader;
pub use self::reading::{Progress, Reading, Unread};
pub use self::receipt::Receipt;
use super::call_records::{CallRecords, Lookup};
use super::text::Bookmark;
use super::transcript::{Position, Transcript};
use super::{Caller, Moment};
use crate::saved::v2 as saved;

const MOST_READERS: usize = 64;

#[derive(Debug, Default)]
pub struct Readers {
    /// The most recently used is last.
    readers: Vec<(ClientId, Reader)>,
    notices: Notices,
    /// How many notices the person has had. Each run of `cleatctl` is a new client, whose reader
    /// ends with its reply.
    seen_by_person: u64,
    receipts: CallRecords<Receipt>,
}

/// Where a new client starts to read: at the latest command.
fn first_position(transcript: &Transcript) -> Position {
    Position::at(transcript.find(None).map_or(0, |entry| entry.range.start))
}

impl Readers {
    pub fn acknowledge(&mut self, client: ClientId, is_settled: impl Fn(u64) -> bool) {
        self.receipts.acknowledge(client, is_settled);
    }

    /// Makes the caller known, so that it gets the notices from now on. Its call `is_work` if it
    /// writes or waits.
    pub fn note_call(&mut self, caller: &Caller, is_work: bool, transcript: &Transcript) {
        self.reader(caller, transcript).works_here |= is_work && caller.role == Role::Agent;
    }

    /// Has a caller that is not known yet start to read here, and not at the latest command.
    pub fn skip_earlier_output(&mut self, caller: &Caller, transcript: &Transcript) {
        if self.find(caller.client).is_none() {
            self.reader(caller, transcript).position = Position::at(transcript.end());
        }
    }

    /// Leaves the details of how command `id` ended out of the caller's next result.
    pub fn skip_details(&mut self, caller: &Caller, id: u64, transcript: &Transcript) {
        self.reader(caller, transcript).reported = id;
    }

    /// Whether `client` is an agent that has written or waited.
    pub fn works_here(&self, client: ClientId) -> bool {
        self.find(client).is_some_and(|reader| reader.works_here)
    }

    /// Notes who is behind a client that may have just acknowledged.
    pub fn note_role(&mut self, caller: &Caller) {
        self.receipts.note_call(caller);
    }

    /// What an earlier attempt at the call has used up.
    pub fn receipt(&self, caller: &Caller) -> Option<&Receipt> {
        if let Lookup::Found(receipt) = self.receipts.find(caller) { Some(receipt) } else { None }
    }

    /// How far `client` has got.
    pub fn progress(&self, client: ClientId) -> Option<Progress> {
        self.find(client)
            .map(|reader| Progress { position: reader.position, reported: reader.reported })
    }

    pub fn begin_reply(&mut self, caller: &Caller, transcript: &Transcript) -> Reading {
        let reader = self.take_reader(caller, transcript);
        let unseen = self.notices.after(reader.notices_seen, caller.role).collect();
        Reading {
            caller: *caller,
            since: None,
            reader,
            receipt: self.receipt(caller).cloned().unwrap_or_default(),
            shared_notices: (unseen, self.notices.count()),
        }
    }

    pub fn end_reply(&mut self, now: Moment, Reading { caller, reader, receipt, .. }: Reading) {
        if receipt != Receipt::default() {
            self.receipts.insert(now, &caller, receipt);
        }
        if caller.role == Role::Person {
            self.seen_by_person = self.seen_by_person.max(reader.notices_seen);
        } else {
            self.put_reader(caller.client, reader);
        }
    }

    /// Notes a write, and the command that it gave. The end of an earlier command becomes a notice.
    pub fn note_write(
        &mut self,
        caller: &Caller,
        command: Option<u64>,
        transcript: &Transcript,
        end_notice: impl Fn(u64) -> Option<String>,
    ) {
        let reader = self.reader(caller, transcript);
        if let Some(notice) = command.and_then(|_| reader.take_news(end_notice)) {
            reader.notify(notice);
        }
        reader.watching = command.or(reader.watching);
        reader.left_running = command.or(reader.left_running);
        (reader.heard_elsewhere, reader.has_password_hint) = (false, false);
    }

    /// The command that `client` last saw running, unless it has heard of its end.
    pub fn watched_by(&self, client: ClientId) -> Option<u64> {
        self.find(client)?.watching
    }

    /// The same, until a result has given it the end.
    pub fn left_running(&self, client: ClientId) -> Option<u64> {
        self.find(client)?.left_running
    }

    /// Notes that `client` waits for the `current` command, and returns what it has left running.
    pub fn note_wait(&mut self, client: ClientId, current: Option<u64>) -> Option<u64> {
        let reader = self.find_mut(client)?;
        reader.left_running = current.or(reader.left_running);
        reader.left_running
    }

    /// The command that `client` was last told wants input, and which of its requests that was.
    pub fn known_request(&self, client: ClientId) -> Option<(u64, u64)> {
        self.find(client)?.known_request
    }

    /// Whether `client` has had the news of a command's end with another session's result.
    pub fn has_heard_elsewhere(&self, client: ClientId) -> bool {
        self.find(client).is_some_and(|reader| reader.heard_elsewhere)
    }

    /// If the command that `client` last saw running has ended: the notice of that, which the
    /// client must now be given.
    pub fn take_end(
        &mut self,
        client: ClientId,
        end_notice: impl Fn(u64) -> Option<String>,
    ) -> Option<String> {
        self.find_mut(client)?.take_end(end_notice)
    }

    /// The clients that last saw command `id` running.
    pub fn watchers(&self, id: u64) -> impl Iterator<Item = ClientId> {
        let watchers = self.readers.iter().filter(move |(_, reader)| reader.watching == Some(id));
        watchers.map(|(client, _)| *client)
    }

    /// Makes sure that nobody gets a notice of the end of command `id`.
    pub fn stop_watching(&mut self, id: u64) {
        for (_, reader) in &mut self.readers {
            reader.watching.take_if(|watched| *watched == id);
            reader.left_running.take_if(|left| *left == id);
        }
    }

    /// Notes that `client` has had the news of a command's end with another session's result.
    pub fn note_heard(&mut self, client: ClientId) {
        if let Some(reader) = self.find_mut(client) {
            reader.heard_elsewhere = reader.watching.is_some();
        }
    }

    /// How far `client` has read.
    pub fn position(&self, client: ClientId, transcript: &Transcript) -> Position {
        self.find(client).map_or_else(|| first_position(transcript), |reader| reader.position)
    }

    /// Whether a reply to the call would have any output. It uses none up.
    pub fn has_output(&self, caller: &Caller, transcript: &Transcript) -> bool {
        self.has_output_before(u64::MAX, caller, transcript)
    }

    /// The same, for output that starts before offset `end` in the log.
    pub fn has_output_before(&self, end: u64, caller: &Caller, transcript: &Transcript) -> bool {
        let unread = transcript.unread(self.position(caller.client, transcript)).next();
        unread.is_some_and(|(_, range)| range.start < end)
            || self.receipt(caller).is_some_and(|receipt| !receipt.output.is_empty())
    }

    /// Where in the text of command `id` a match for `client` may start.
    pub fn search_start(&self, client: ClientId, id: u64) -> Bookmark {
        match self.find(client).map(|reader| &reader.last_match) {
            Some((command, end)) if *command == id => end.clone(),
            _ => Bookmark::default(),
        }
    }

    /// Notes that the call's port has opened, or that its pattern has matched up to `end` in the
    /// text of a command. The client's next search starts there.
    pub fn note_match(&mut self, now: Moment, caller: &Caller, end: Option<(u64, Bookmark)>) {
        if let Some((reader, end)) = self.find_mut(caller.client).zip(end) {
            reader.last_match = end;
        }
        let earlier = self.receipt(caller).cloned().unwrap_or_default();
        self.receipts.insert(now, caller, Receipt { has_matched: true, ..earlier });
    }

    /// Has `heir` carry on where `predecessor` stopped, unless it has a reader already.
    pub fn inherit(&mut self, heir: ClientId, predecessor: ClientId) {
        if self.find(heir).is_none()
            && let Some(reader) = self.remove(predecessor)
        {
            self.put_reader(heir, reader);
        }
    }

    /// Has every client skip the output before `offset`.
    pub fn skip_to(&mut self, offset: u64) {
        self.readers.iter_mut().for_each(|(_, reader)| reader.position = Position::at(offset));
    }

    /// Adds a notice for every client.
    pub fn notify(&mut self, notice: String) {
        self.notices.add(notice, false);
    }

    /// Adds a notice of something that the person knows already.
    pub fn notify_agents(&mut self, notice: String) {
        self.notices.add(notice, true);
    }

    /// Adds a notice for each known client but `client`.
    pub fn notify_others(&mut self, client: ClientId, notice: &str) {
        for (_, reader) in self.readers.iter_mut().filter(|(known, _)| *known != client) {
            reader.notify(notice.into());
        }
    }

    /// Adds a notice to the reply to one call, where no other call of its client can take it.
    pub fn notify_call(&mut self, now: Moment, caller: &Caller, notice: &str) {
        let mut receipt = self.receipt(caller).cloned().unwrap_or_default();
        if receipt.notices.iter().all(|earlier| earlier != notice) {
            receipt.notices.push(notice.into());
        }
        self.receipts.insert(now, caller, receipt);
    }

    fn find(&self, client: ClientId) -> Option<&Reader> {
        self.readers.iter().rfind(|(known, _)| *known == client).map(|(_, reader)| reader)
    }

    fn find_mut(&mut self, client: ClientId) -> Option<&mut Reader> {
        self.readers.iter_mut().rfind(|(known, _)| *known == client).map(|(_, reader)| reader)
    }

    fn remove(&mut self, client: ClientId) -> Option<Reader> {
        let index = self.readers.iter().rposition(|(known, _)| *known == client)?;
        Some(self.readers.remove(index).1)
    }

    fn reader(&mut self, caller: &Caller, transcript: &Transcript) -> &mut Reader {
        let reader = self.take_reader(caller, transcript);
        self.put_reader(caller.client, reader)
    }

    fn take_reader(&mut self, caller: &Caller, transcript: &Transcript) -> Reader {
        self.remove(caller.client).unwrap_or_else(|| {
            // A client that finds the session unattended also gets the notices that nobody took.
            let notices_seen = match caller.role {
                _ if !self.readers.is_empty() => self.notices.count(),
                Role::Person => self.seen_by_person,
                _ => 0,
            };
            // A restarted agent is owed the end that its predecessor was.
            let owed = self.readers.last().and_then(|(_, latest)| latest.left_running);
            let left_running = owed.filter(|_| caller.role == Role::Agent);
            let position = first_position(transcript);
            Reader { position, notices_seen, left_running, ..Reader::default() }
        })
    }

    fn put_reader(&mut self, client: ClientId, reader: Reader) -> &mut Reader {
        if self.readers.len() >= MOST_READERS {
            self.readers.remove(0);
        }
        &mut self.readers.push_mut((client, reader)).1
    }

    pub fn save(&self) -> saved::Readers<'_> {
        saved::Readers {
            readers: self.readers.iter().map(|(client, reader)| (*client, reader.save())).collect(),
            notices: self.notices.save(),
            seen_by_person: self.seen_by_person,
            receipts: self.receipts.save(Receipt::save),
        }
    }

    pub fn restore(saved: saved::Readers) -> Self {
        let readers = saved.readers.into_iter();
        Self {
            readers: readers.map(|(client, reader)| (client, Reader::restore(reader))).collect(),
            notices: Notices::restore(saved.notices),
            seen_by_person: saved.seen_by_person,
            receipts: CallRecords::restore(saved.receipts, Receipt::restore),
        }
    }
}
