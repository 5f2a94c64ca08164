//! The output of commands that run with `tty: false`.
//!
//! It is made to look like the terminal's, so that the screen, the log and every reader treat it
//! alike. The end mark still comes through the terminal, and can overtake what is in the pipes. It
//! is therefore held until they have been drained.

use cleat_shell_integration::End;

use super::escape::{self, Framer, Token};
use super::terminal::stays_on_its_row;
use super::text::Stream;
use crate::saved::{Bytes, v2 as saved};

#[derive(Debug, Default)]
pub struct Pipes {
    /// Whether the pending command is to have the pipes, and whether the latest to start did.
    pub are_wanted: bool,
    pub are_in_use: bool,
    framers: [Framer; 2],
    pub held_end: Option<End>,
    /// Whether the latest mark was fish's request to have them drained, ahead of its `E` mark.
    pub is_drain_awaited: bool,
}

impl Pipes {
    /// What is whole once `chunk` is added, as a terminal would have passed it on.
    pub fn convert(&mut self, stream: Stream, chunk: &[u8]) -> Vec<u8> {
        let mut converted = Vec::new();
        self.framers[stream as usize].push(chunk, |whole| converted = for_terminal(whole));
        converted
    }

    /// The same for an unfinished character or sequence, at the end of a command.
    pub fn take_rest(&mut self, stream: Stream) -> Vec<u8> {
        for_terminal(&self.framers[stream as usize].take_rest())
    }

    pub fn save(&self) -> Option<saved::Pipes<'_>> {
        let held_end =
            self.held_end.as_ref().map(|End { status, pipeline, has_jobs, directory }| {
                (*status, pipeline[..].into(), *has_jobs, Bytes::of_path(directory))
            });
        (self.are_wanted || self.are_in_use).then(|| saved::Pipes {
            are_wanted: self.are_wanted,
            are_in_use: self.are_in_use,
            framers: self.framers.each_ref().map(Framer::save),
            held_end,
            is_drain_awaited: self.is_drain_awaited,
        })
    }

    pub fn restore(saved: Option<saved::Pipes>) -> Self {
        saved.map_or_else(Self::default, |saved| Self {
            are_wanted: saved.are_wanted,
            are_in_use: saved.are_in_use,
            is_drain_awaited: saved.is_drain_awaited,
            framers: saved.framers.map(Framer::restore),
            held_end: saved.held_end.map(|(status, pipeline, has_jobs, directory)| End {
                status,
                pipeline: pipeline.into(),
                has_jobs,
                directory: directory.into_path(),
            }),
        })
    }
}

/// `bytes` with a CR before each LF. What goes through a pipe is data, which must not switch
/// screens or ask the terminal questions, so the only sequences left are colours and erasures.
fn for_terminal(bytes: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(bytes.len() + bytes.len() / 4);
    let mut add = |text: &[u8]| {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text) {
            converted.extend_from_slice(&text[start..end]);
            converted.push(b'\r');
            start = end;
        }
        converted.extend_from_slice(&text[start..]);
    };
    let (styled, rest) = bytes.split_at(escape::styled_text(bytes).length);
    add(styled);
    for token in escape::tokens(rest) {
        match token {
            Token::Sequence(sequence) if !stays_on_its_row(sequence) => {}
            Token::Text(kept) | Token::Sequence(kept) => add(kept),
        }
    }
    converted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stream_is_passed_on_in_whole_characters_and_without_commands_for_the_terminal() {
        let mut pipes = Pipes::default();
        assert_eq!(pipes.convert(Stream::Stdout, b"a\n\xc3"), b"a\r\n");
        assert_eq!(
            pipes.convert(Stream::Stderr, b"\x1b[6n\x1b[?1049h\x1b[31mb\n"),
            b"\x1b[31mb\r\n"
        );
        assert_eq!(pipes.convert(Stream::Stdout, b"\xa9\r\n\xc3"), "é\r\r\n".as_bytes());
        assert_eq!(pipes.take_rest(Stream::Stdout), b"\xc3");
    }
}
