//! What one client has been told, and what it is still owed.

use super::notices::MOST_NOTICES;
use crate::engine::text::Bookmark;
use crate::engine::transcript::Position;
use crate::saved::v2 as saved;

#[derive(Debug, Default)]
pub struct Reader {
    /// How far it has read.
    pub position: Position,
    /// The command that it last saw running, until it hears of that command's end.
    pub watching: Option<u64>,
    /// Whether it has written to the session or waited on it, and has not only looked.
    pub works_here: bool,
    /// Whether it has had the news of that end with another session's result.
    pub heard_elsewhere: bool,
    /// The latest command whose end it has had the details of.
    pub reported: u64,
    /// The command that it last saw running, until a result gives it the end. A notice does not.
    pub left_running: Option<u64>,
    /// The command that it was last told wants input, and which of its requests that was.
    pub known_request: Option<(u64, u64)>,
    /// The command in which its pattern last matched, and where in the text the match ended.
    pub last_match: (u64, Bookmark),
    /// Whether it has been told how the person can answer the present password prompt.
    pub has_password_hint: bool,
    /// The commands whose end it has heard of, but not their changed files.
    pub files_owed: Vec<u64>,
    /// Notices for it alone.
    pub own_notices: Vec<String>,
    /// How many of the notices for every client it has had.
    pub notices_seen: u64,
}

/// Adds to a list that only a reply empties, and that a client's cancelled calls must not grow.
fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() >= MOST_NOTICES {
        list.remove(0);
    }
    list.push(item);
}

impl Reader {
    pub fn notify(&mut self, notice: String) {
        self.own_notices.retain(|earlier| *earlier != notice);
        push_bounded(&mut self.own_notices, notice);
    }

    /// If the command that it watches has ended: the notice of that, which `end_notice` words.
    pub fn take_end(&mut self, end_notice: impl Fn(u64) -> Option<String>) -> Option<String> {
        let id = self.watching?;
        let notice = end_notice(id)?;
        self.watching = None;
        push_bounded(&mut self.files_owed, id);
        Some(notice)
    }

    /// As [`Reader::take_end`], but gives no notice if the client has had the news elsewhere.
    pub fn take_news(&mut self, end_notice: impl Fn(u64) -> Option<String>) -> Option<String> {
        self.take_end(end_notice).filter(|_| !std::mem::take(&mut self.heard_elsewhere))
    }

    pub fn save(&self) -> saved::Reader<'_> {
        saved::Reader {
            position: self.position.save(),
            watching: self.watching,
            works_here: self.works_here,
            heard_elsewhere: self.heard_elsewhere,
            reported: self.reported,
            left_running: self.left_running,
            known_request: self.known_request,
            last_match: (self.last_match.0, self.last_match.1.save()),
            has_password_hint: self.has_password_hint,
            files_owed: self.files_owed[..].into(),
            own_notices: self.own_notices[..].into(),
            notices_seen: self.notices_seen,
        }
    }

    pub fn restore(saved: saved::Reader) -> Self {
        Self {
            position: Position::restore(saved.position),
            watching: saved.watching,
            works_here: saved.works_here,
            heard_elsewhere: saved.heard_elsewhere,
            reported: saved.reported,
            left_running: saved.left_running,
            known_request: saved.known_request,
            last_match: (saved.last_match.0, Bookmark::restore(saved.last_match.1)),
            has_password_hint: saved.has_password_hint,
            files_owed: saved.files_owed.into(),
            own_notices: saved.own_notices.into(),
            notices_seen: saved.notices_seen,
        }
    }
}
