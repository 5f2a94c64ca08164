//! Lines that are typed into a nested shell out of sight, each once the one before is answered.

use std::collections::VecDeque;

use cleat_proto::Size;

use crate::engine::terminal::Terminal;
use crate::saved::{Bytes, v2 as saved};

pub struct Delivery {
    /// The lines that have not been typed yet.
    lines: VecDeque<Vec<u8>>,
    /// Takes the echo, and answers any queries in it.
    hidden_terminal: Terminal,
    /// Whether the lines bring the test or the hooks, and not a command.
    is_entry: bool,
}

impl Delivery {
    pub fn new(lines: Vec<Vec<u8>>, size: Size, is_entry: bool) -> Self {
        let mut hidden_terminal = Terminal::new(size);
        // busybox asks where the cursor is at each prompt. An answer for the first row starts as
        // Ctrl with an arrow does, and busybox then drops the start of the line that follows it.
        hidden_terminal.feed(b"\n", &mut Vec::new());
        Self { lines: lines.into(), hidden_terminal, is_entry }
    }

    pub fn next_line(&mut self) -> Option<Vec<u8>> {
        self.lines.pop_front()
    }

    pub fn is_entry(&self) -> bool {
        self.is_entry
    }

    pub fn is_all_typed(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn terminal(&self) -> &Terminal {
        &self.hidden_terminal
    }

    pub fn feed(&mut self, bytes: &[u8], answers: &mut Vec<u8>) {
        self.hidden_terminal.feed(bytes, answers);
    }

    /// Output that shows what the lines brought to the hidden terminal.
    pub fn into_output(mut self) -> String {
        self.hidden_terminal.text().trim_start_matches('\n').replace('\n', "\r\n") + " "
    }

    pub fn save(&self) -> saved::Delivery<'_> {
        saved::Delivery {
            lines: self.lines.iter().map(|line| line[..].into()).collect(),
            size: self.hidden_terminal.size(),
            is_entry: self.is_entry,
        }
    }

    pub fn restore(saved: saved::Delivery) -> Self {
        let lines = saved.lines.into_iter().map(Bytes::into_vec).collect();
        Self::new(lines, saved.size, saved.is_entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Guards against hooks that lack a line in busybox, whose prompt is `/ # `.
    #[test]
    fn the_cursor_is_never_reported_in_the_first_row() {
        let (mut delivery, mut answers) = (Delivery::new(vec![], Size::default(), true), vec![]);
        delivery.feed(b"/ # \x1b[6n", &mut answers);
        assert_eq!(answers, b"\x1b[2;5R");
    }
}
