//! The exact output of a piped command, on its way to `cleatctl run --no-tty`.
//!
//! The log cannot serve for that: it holds text for a terminal, and drops the middle of a flood. So
//! each chunk is also kept as it came, until the client has been sent it. Meanwhile the pipes are
//! not read, which slows the command to the client's pace. What is kept is in the checkpoint, so no
//! byte is lost or repeated when another daemon takes over.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use cleat_proto::ClientId;

use super::masking::Masking;
use super::text::Stream;
use super::{Masks, Moment};
use crate::saved::v2 as saved;

/// A client and its sequence number, which a call shares only with its own retries.
pub type CallKey = (ClientId, u64);

/// Part of a command's output.
#[derive(Debug, Clone, PartialEq)]
pub struct Piece {
    /// Where the command wrote it.
    pub stream: Stream,
    /// What it wrote, but for masked secrets.
    pub bytes: Vec<u8>,
    /// How many bytes of both streams there have been, with these.
    pub end: u64,
}

#[derive(Debug)]
struct Relay {
    call: CallKey,
    command: u64,
    masking: Masking,
    unsent: VecDeque<Piece>,
    length: u64,
}

impl Relay {
    fn add(&mut self, stream: Stream, bytes: Vec<u8>) {
        self.length += bytes.len() as u64;
        self.unsent.extend((!bytes.is_empty()).then_some(Piece {
            stream,
            bytes,
            end: self.length,
        }));
    }
}

/// The running command's relay, and those of earlier ones whose clients are still reading.
#[derive(Debug, Default)]
pub struct Relays(Vec<Relay>);

impl Relays {
    /// Starts to keep the output of `command` for `call`.
    pub fn open(&mut self, call: CallKey, command: u64, masks: Arc<Masks>) {
        let mut masking = Masking::default();
        masking.set_masks(masks);
        self.0.push(Relay { call, command, masking, unsent: VecDeque::new(), length: 0 });
    }

    pub fn close(&mut self, call: CallKey) {
        self.0.retain(|relay| relay.call != call);
    }

    pub fn calls(&self) -> impl Iterator<Item = CallKey> {
        self.0.iter().map(|relay| relay.call)
    }

    pub fn set_masks(&mut self, masks: &Arc<Masks>) {
        self.0.iter_mut().for_each(|relay| relay.masking.set_masks(masks.clone()));
    }

    /// Adds a `chunk` of the `running` command's output.
    pub fn push(&mut self, now: Moment, running: Option<u64>, stream: Stream, chunk: &[u8]) {
        if let Some(relay) = self.0.iter_mut().find(|relay| Some(relay.command) == running) {
            let masked = relay.masking.push(now, Some(stream), chunk).into_owned();
            relay.add(stream, masked);
        }
    }

    /// When output that may be the start of a secret must be released.
    pub fn deadline(&self) -> Option<Moment> {
        self.0.iter().filter_map(|relay| relay.masking.deadline()).min()
    }

    /// Releases that output now.
    pub fn release(&mut self) {
        for relay in &mut self.0 {
            for stream in Stream::BOTH {
                let held = relay.masking.release(Some(stream));
                relay.add(stream, held);
            }
        }
    }

    /// Whether the `running` command's client has yet to be sent some of its output.
    pub fn is_behind(&self, running: Option<u64>) -> bool {
        self.0.iter().any(|relay| Some(relay.command) == running && !relay.unsent.is_empty())
    }

    /// The piece that follows the bytes which `call` has `sent`. There is none after the last.
    pub fn next(
        &mut self,
        call: CallKey,
        sent: u64,
        is_over: impl Fn(u64) -> bool,
    ) -> Poll<Option<Piece>> {
        let Some(relay) = self.0.iter_mut().find(|relay| relay.call == call) else {
            return Poll::Ready(None);
        };
        relay.unsent.retain(|piece| piece.end > sent);
        match relay.unsent.front() {
            None if !is_over(relay.command) => Poll::Pending,
            piece => Poll::Ready(piece.cloned()),
        }
    }

    pub fn save(&self) -> Vec<saved::Relay<'_>> {
        let relays = self.0.iter().map(|relay| {
            let unsent = relay.unsent.iter();
            saved::Relay {
                call: relay.call,
                command: relay.command,
                masking: relay.masking.save(),
                unsent: unsent
                    .map(|it| (it.stream == Stream::Stderr, it.bytes[..].into(), it.end))
                    .collect(),
                length: relay.length,
            }
        });
        relays.collect()
    }

    pub fn restore(saved: Vec<saved::Relay>) -> Self {
        let relays =
            saved.into_iter().map(|saved::Relay { call, command, masking, unsent, length }| {
                let unsent = unsent.into_iter().map(|(is_stderr, bytes, end)| Piece {
                    stream: Stream::BOTH[usize::from(is_stderr)],
                    bytes: bytes.into_vec(),
                    end,
                });
                let (masking, unsent) = (Masking::restore(masking), unsent.collect());
                Relay { call, command, masking, unsent, length }
            });
        Self(relays.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_is_kept_until_it_has_been_sent_also_in_a_checkpoint() {
        let (mut relays, call) = (Relays::default(), (ClientId(1), 1));
        relays.open(call, 7, Arc::default());
        relays.push(Moment::default(), Some(6), Stream::Stdout, b"another's");
        relays.push(Moment::default(), Some(7), Stream::Stdout, b"\0\n");
        relays.push(Moment::default(), Some(7), Stream::Stderr, b"\xff");
        assert!(relays.is_behind(Some(7)));

        let mut relays = Relays::restore(relays.save());
        let second = Piece { stream: Stream::Stderr, bytes: vec![0xff], end: 3 };
        assert_eq!(relays.next(call, 2, |_| true), Poll::Ready(Some(second)));
        assert_eq!(relays.next(call, 3, |_| false), Poll::Pending);
        assert!(!relays.is_behind(Some(7)));
        assert_eq!(relays.next(call, 3, |_| true), Poll::Ready(None));
    }

    #[test]
    fn a_secret_with_colours_in_it_is_masked_wherever_a_read_ends() {
        let masks =
            Arc::new(Masks::new(&[("KEY".into(), "mäde-up".into())].into(), false).unwrap());
        let output = "<mä\x1b[01;31m\x1b[Kde\x1b[m-up> mäde\x1b[2J-up mä\x1b[".as_bytes();
        let expected = "<[secret KEY]\x1b[01;31m\x1b[K\x1b[m> mäde\x1b[2J-up mä\x1b[";
        for size in 1..=output.len() {
            let mut relays = Relays::default();
            relays.open((ClientId(1), 1), 7, masks.clone());
            for chunk in output.chunks(size) {
                relays.push(Moment::default(), Some(7), Stream::Stdout, chunk);
                relays = Relays::restore(relays.save());
                relays.set_masks(&masks);
            }
            relays.release();
            let sent: Vec<_> = relays.0[0].unsent.iter().flat_map(|it| it.bytes.clone()).collect();
            assert_eq!(String::from_utf8_lossy(&sent), expected, "reads of {size}");
        }
    }
}
