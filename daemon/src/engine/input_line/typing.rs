//! What has been typed at the shell's prompt, as far as the keys alone can tell.

use cleat_proto::Role;

use crate::engine::escape::{self, Csi, Token};
use crate::engine::keys::CTRL_C;
use crate::saved::v2 as saved;

/// A longer line is not typed again.
const LONGEST_REPLAY: usize = 4096;

/// Input that may still be in the shell's editor.
#[derive(Debug, Default)]
pub struct Typing {
    /// Lines that no prompt has followed yet. The shell may be at a continuation prompt.
    entered_lines: u32,
    /// Whether anything came after the last of them.
    has_open_line: bool,
    /// Whether there has been a prompt. The first one is no sign that a line has been taken.
    has_had_prompt: bool,
    /// Whether a person typed last.
    by_person: bool,
    /// The keys of the open line, and of the line before it.
    keys: Vec<u8>,
    last_line: Vec<u8>,
}

impl Typing {
    pub fn note_keys(&mut self, bytes: &[u8], typist: Role) {
        self.by_person = typist == Role::Person;
        let line_ends = memchr::memchr3_iter(b'\r', b'\n', CTRL_C, bytes);
        let (mut line_start, mut open_start) = (0, 0);
        for end in line_ends {
            // Ctrl-C drops every line so far, and is itself answered with one prompt.
            let earlier = if bytes[end] == CTRL_C { 0 } else { self.entered_lines };
            self.entered_lines = earlier.saturating_add(1);
            (line_start, open_start) = (open_start, end + 1);
        }
        if open_start > 0 {
            if line_start > 0 {
                self.keys.clear();
            }
            self.add_keys(&bytes[line_start..open_start - 1]);
            self.last_line = std::mem::take(&mut self.keys);
            self.has_open_line = false;
        }
        self.add_keys(&bytes[open_start..]);
        self.has_open_line |= open_start < bytes.len();
    }

    /// Of a long line the end is kept, since that says whether it opens or leaves a shell. One byte
    /// past the limit shows that it was long.
    fn add_keys(&mut self, bytes: &[u8]) {
        self.keys.extend(&bytes[bytes.len().saturating_sub(LONGEST_REPLAY + 1)..]);
        self.keys.drain(..self.keys.len().saturating_sub(LONGEST_REPLAY + 1));
    }

    pub fn mark_dirty(&mut self) {
        self.has_open_line = true;
    }

    pub fn note_prompt(&mut self) {
        self.entered_lines = self.entered_lines.saturating_sub(self.has_had_prompt.into());
        self.has_had_prompt = true;
    }

    pub fn has_entered(&self) -> bool {
        self.entered_lines > 0
    }

    pub fn is_dirty(&self) -> bool {
        self.has_entered() || self.has_open_line
    }

    /// Whether a person has left something in the editor.
    pub fn is_persons(&self) -> bool {
        self.by_person && self.is_dirty()
    }

    /// Whether a person has entered a line that was not empty.
    pub fn has_persons_line(&self) -> bool {
        self.by_person && self.has_entered() && !self.last_line.is_empty()
    }

    /// The keys of the line that was entered last, or the end of a long one.
    pub fn last_line(&self) -> String {
        let omission = if self.last_line.len() > LONGEST_REPLAY { "…" } else { "" };
        format!("{omission}{}", String::from_utf8_lossy(&self.last_line))
    }

    /// Notes that the shell has set the open line aside.
    pub fn note_set_aside(&mut self) {
        (self.has_open_line, self.by_person) = (false, false);
        self.keys.clear();
    }

    /// Takes the open line's keys, unless typing them again could do more than edit a line.
    pub fn take_keys(&mut self) -> Option<Vec<u8>> {
        self.by_person = false;
        let keys = std::mem::take(&mut self.keys);
        let only_edits = |token| match token {
            // Ctrl with A, B, E, F, H, I, K, U or W.
            Token::Text(text) => text
                .iter()
                .all(|byte| *byte >= b' ' || b"\x01\x02\x05\x06\x08\t\x0b\x15\x17".contains(byte)),
            // The arrows, Home, End and Delete.
            Token::Sequence(sequence) => {
                sequence == b"\x1bO"
                    || Csi::parse(sequence).is_some_and(|csi| b"ABCDFH~".contains(&csi.action))
            }
        };
        let is_safe =
            (1..=LONGEST_REPLAY).contains(&keys.len()) && escape::tokens(&keys).all(only_edits);
        is_safe.then_some(keys)
    }

    pub fn save(&self) -> saved::Typing<'_> {
        saved::Typing {
            lines: self.entered_lines,
            open: self.has_open_line,
            offered: self.has_had_prompt,
            by_person: self.by_person,
            keys: self.keys[..].into(),
            last_line: self.last_line[..].into(),
        }
    }

    pub fn restore(saved: saved::Typing) -> Self {
        Self {
            entered_lines: saved.lines,
            has_open_line: saved.open,
            has_had_prompt: saved.offered,
            by_person: saved.by_person,
            keys: saved.keys.into(),
            last_line: saved.last_line.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_the_last_line_is_known_however_the_keys_are_cut_up() {
        let keys = format!("one\x03two\rnote={}; exit\nls", "x".repeat(5000));
        for size in [1, 3, 4100, 9999] {
            let mut typing = Typing::default();
            keys.as_bytes().chunks(size).for_each(|keys| typing.note_keys(keys, Role::Agent));
            let line = typing.last_line();
            assert!(line.starts_with("…x") && line.ends_with("x; exit"), "{line}");
            assert_eq!((typing.entered_lines, typing.take_keys()), (3, Some(b"ls".into())));
        }
    }
}
