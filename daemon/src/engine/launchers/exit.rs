//! Tells a shell's end that its caller asked for from one that nobody expected.

use super::last_command;
use crate::saved::v2 as saved;

/// An `exit` at the end of a command, which runs if all before it went well.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exit {
    follows_work: bool,
    status: Option<i32>,
}

impl Exit {
    /// The one that `text` ends in. `make || exit` has none, since nobody expects that to leave.
    pub fn of(text: &str) -> Option<Self> {
        let (follows_work, words) = last_command(text);
        match words[..] {
            ["exit" | "logout"] => Some(Self { follows_work, status: None }),
            ["exit" | "logout", status] => Some(Self { follows_work, status: status.parse().ok() }),
            _ => None,
        }
    }

    /// The status that it ends the shell with, after a command with status `last`.
    pub fn status(self, last: i32) -> i32 {
        self.status.unwrap_or(last)
    }

    /// Whether a shell that ended with `status` got this far. A signal or a lost connection gives
    /// more than 128.
    pub fn explains(self, status: i32) -> bool {
        !self.follows_work || self.status.map_or(status <= 128, |own| own == status)
    }

    pub fn save(self) -> saved::Exit {
        saved::Exit { follows_work: self.follows_work, status: self.status }
    }

    pub fn restore(saved::Exit { follows_work, status }: saved::Exit) -> Self {
        Self { follows_work, status }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_certain_exit_is_the_callers_own() {
        let explains = |text, status| Exit::of(text).is_some_and(|exit| exit.explains(status));
        for (text, status) in
            [("exit", 130), ("echo bye; exit 9\n", 9), ("cd / && logout # done", 0)]
        {
            assert!(explains(text, status), "{text}");
        }
        for (text, status) in [
            ("make || exit 1", 1),
            ("echo exit", 0),
            ("exit; ls", 0),
            ("./deploy; exit", 255),
            ("a\nexit 0", 1),
        ] {
            assert!(!explains(text, status), "{text}");
        }
    }
}
