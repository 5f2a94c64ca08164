//! What has been typed at the shell's prompt, as far as the keys alone can tell.

use cleat_proto::Role;

use crate::engine::escape::{self, Csi, Token};
use crate::saved::v2 as saved;

/// A longer line is not typed again.
const LONGEST_REPLAY: usize = 4096;

/// Input that may still be in the shell's editor.
#[derive(Debug, Default)]
pub struct Typing {
    /// Lines that no prompt has followed yet. The shell may be at a continuation prompt.
    lines: u32,
    /// Whether anything came after the last of them.
    open: bool,
    /// Whether an editor has been there to take a line. Until then, a prompt is no sign of one
    /// taken.
    offered: bool,
    /// Whether a person typed last.
    by_person: bool,
    /// The keys of the open line, and the line before it.
    keys: Vec<u8>,
    last_line: Vec<u8>,
}

/// Whether `bytes` only say that a terminal has gained or lost the focus.
pub fn is_focus_report(bytes: &[u8]) -> bool {
    matches!(bytes, b"\x1b[I" | b"\x1b[O")
}

impl Typing {
    pub fn note(&mut self, bytes: &[u8], typist: Role) {
        self.by_person = typist == Role::Person;
        for &byte in bytes {
            self.open = !matches!(byte, b'\r' | b'\n' | 0x03);
            if !self.open {
                self.lines = if byte == 0x03 { 1 } else { self.lines.saturating_add(1) };
                self.last_line = std::mem::take(&mut self.keys);
            } else if self.keys.len() <= LONGEST_REPLAY {
                self.keys.push(byte);
            }
        }
    }

    /// Notes that the editor may hold something, and must be cleared before it is trusted.
    pub fn spoil(&mut self) {
        self.open = true;
    }

    /// Notes that a line may have been entered.
    pub fn note_line(&mut self) {
        self.note(b"\r", Role::Agent);
    }

    pub fn note_prompt(&mut self) {
        self.lines = self.lines.saturating_sub(self.offered.into());
        self.offered = true;
    }

    pub fn has_lines(&self) -> bool {
        self.lines > 0
    }

    pub fn is_clean(&self) -> bool {
        self.lines == 0 && !self.open
    }

    /// Whether a person has left something in the editor.
    pub fn is_persons(&self) -> bool {
        self.by_person && !self.is_clean()
    }

    /// Whether a person has entered a line that was not empty.
    pub fn has_persons_line(&self) -> bool {
        self.by_person && self.has_lines() && !self.last_line.is_empty()
    }

    /// Notes that the latest keys came from a script.
    pub fn disown(&mut self) {
        self.by_person = false;
    }

    /// The keys of the line that was entered last.
    pub fn last_line(&self) -> String {
        String::from_utf8_lossy(&self.last_line).into()
    }

    /// Notes that the shell has set the open line aside.
    pub fn note_aside(&mut self) {
        (self.open, self.by_person) = (false, false);
        self.keys.clear();
    }

    /// Takes the open line's keys, unless typing them again could do more than edit a line.
    pub fn take_keys(&mut self) -> Vec<u8> {
        self.by_person = false;
        let keys = std::mem::take(&mut self.keys);
        let only_edits = |token| match token {
            // Ctrl with A, B, E, F, H, I, K, U or W.
            Token::Text(text) => text
                .iter()
                .all(|byte| *byte >= b' ' || b"\x01\x02\x05\x06\x08\t\x0b\x15\x17".contains(byte)),
            Token::Sequence(sequence) => {
                sequence == b"\x1bO"
                    || Csi::parse(sequence).is_some_and(|csi| b"ABCDFH~".contains(&csi.action))
            }
        };
        if keys.len() <= LONGEST_REPLAY && escape::tokens(&keys).all(only_edits) {
            keys
        } else {
            Vec::new()
        }
    }
}

impl Typing {
    pub fn save(&self) -> saved::Typing<'_> {
        let Self { lines, open, offered, by_person, .. } = *self;
        let (keys, last_line) = (self.keys[..].into(), self.last_line[..].into());
        saved::Typing { lines, open, offered, by_person, keys, last_line }
    }

    pub fn restore(saved: saved::Typing) -> Self {
        let saved::Typing { lines, open, offered, by_person, keys, last_line } = saved;
        Self { lines, open, offered, by_person, keys: keys.into(), last_line: last_line.into() }
    }
}
