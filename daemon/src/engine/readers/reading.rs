//! Takes the output, notices and details that a client has not had yet, for one reply.

use std::ops::Range;

use cleat_proto::Role;

use super::reader::Reader;
use super::receipt::Receipt;
use crate::engine::Caller;
use crate::engine::outcome::Outcome;
use crate::engine::transcript::{Position, Transcript};

/// A client's reader and a call's receipt, while a reply is made. [`super::Readers::end_reply`]
/// puts them back.
#[must_use]
pub struct Reading {
    pub(super) caller: Caller,
    /// How far the client had got when the call began to wait. What its other calls have taken
    /// since then is given to this one too.
    pub since: Option<Progress>,
    pub(super) reader: Reader,
    pub(super) receipt: Receipt,
    /// The notices for every client that this one has not had, and how many there have been.
    pub(super) shared_notices: (Vec<String>, u64),
}

/// How far a client had got at some moment.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub position: Position,
    /// The latest command whose end it had had the details of.
    pub(super) reported: u64,
}

/// Output that a client has not had.
pub struct Unread {
    /// The parts of the log, each with the command that it belongs to.
    pub parts: Vec<(u64, Range<u64>)>,
    /// Whether a full-screen program is open where the first part starts.
    pub in_alternate_screen: bool,
}

impl Reading {
    /// Takes all output so far. At its end the terminal is `in_alternate_screen`, or not.
    pub fn take_output(&mut self, transcript: &Transcript, in_alternate_screen: bool) -> Unread {
        let end = transcript.end();
        let caught_up = Position { in_alternate_screen, ..Position::at(end) };
        let from = std::mem::replace(&mut self.reader.position, caught_up);
        let from = self.since.map_or(from, |since| since.position);
        self.receipt.notices.extend(transcript.skipped_notice(from));
        if transcript.unread(from).next().is_some() {
            self.receipt.output.push((from, end));
        }
        let parts = self.receipt.output.iter().flat_map(|&(from, end)| {
            let parts = transcript.unread(from).take_while(move |(_, range)| range.start < end);
            parts.map(move |(owner, range)| (owner, range.start..range.end.min(end)))
        });
        let parts: Vec<_> = parts.collect();
        let first = self.receipt.output.first().zip(parts.first());
        let in_alternate_screen = first.is_some_and(|((from, _), (_, range))| {
            from.in_alternate_screen && range.start == from.commands
        });
        Unread { parts, in_alternate_screen }
    }

    /// Notes that the client has had commands' output up to `end`. Background output stays unread.
    pub fn skip_command_output(&mut self, end: u64, in_alternate_screen: bool) {
        let position = &mut self.reader.position;
        if end >= position.commands {
            *position = Position { commands: end, in_alternate_screen, ..*position };
        }
    }

    /// Whether the client has seen command `id` running, and no result has given it the end.
    pub fn has_left_running(&self, id: u64) -> bool {
        self.reader.left_running == Some(id)
    }

    /// Notes the request for input that the reply tells of, if any.
    pub fn note_request(&mut self, request: Option<(u64, u64)>) {
        self.reader.known_request = request;
    }

    /// Says whether the details of `outcome` are news to the client, and notes that it has them.
    /// The call that gave the command `is_own`.
    pub fn take_details(&mut self, outcome: &Outcome, is_own: bool) -> bool {
        let id = outcome.entry.id;
        self.reader.left_running.take_if(|left| *left == id);
        let reported = std::mem::replace(&mut self.reader.reported, id);
        let is_news = self.since.map_or(reported, |since| since.reported) != id;
        if is_news && !is_own {
            self.receipt.outcome = Some(outcome.clone());
        }
        is_news
    }

    /// Notes that a retry gives the details of command `id`, which need not be the latest.
    pub fn repeat_details(&mut self, id: u64) {
        self.reader.reported = self.reader.reported.max(id);
        self.reader.left_running.take_if(|left| *left == id);
    }

    /// Takes the notices for a reply that is `about` a command, while another may be `current`.
    /// Returns them, and the commands whose changed files are due.
    pub fn take_notices(
        &mut self,
        about: Option<u64>,
        current: Option<u64>,
        end_notice: impl Fn(u64) -> Option<String>,
        password_hint: Option<String>,
    ) -> (Vec<String>, Vec<u64>) {
        let Self { caller, reader, receipt, shared_notices, .. } = self;
        reader.watching.take_if(|id| Some(*id) == about);
        let end = reader.take_news(end_notice);
        reader.watching = current.or(reader.watching);
        reader.left_running = current.or(reader.left_running);
        let hint = password_hint.filter(|_| caller.role == Role::Agent);
        let has_had_hint = std::mem::replace(&mut reader.has_password_hint, hint.is_some());

        receipt.notices.extend(reader.own_notices.drain(..).chain(end));
        receipt.notices.append(&mut shared_notices.0);
        reader.notices_seen = shared_notices.1;
        receipt.notices.extend(hint.filter(|_| !has_had_hint));
        receipt.files_of.append(&mut reader.files_owed);
        (receipt.notices.clone(), receipt.files_of.clone())
    }
}
