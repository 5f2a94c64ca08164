//! Reads the pipes of commands that run with `tty: false`, and passes their exact output on.

use std::task::Poll;
use std::time::Duration;

use cleat_proto::v2::Refusal;
use tokio::task::spawn_local;

use super::SessionTask;
use crate::engine::text::Stream;
use crate::os::clock;
use crate::os::output_pipes::OutputPipes;
use crate::runtime::handle::Message;

impl SessionTask {
    /// Creates the pipes, unless the session has them, or says why no command can run on them.
    pub(super) fn open_pipes(&mut self) -> Result<(), Refusal> {
        if self.pipes.is_none() {
            let pipes = OutputPipes::create(&self.stem());
            self.pipes =
                Some(pipes.map_err(|error| format!("Nothing ran: cannot create pipes: {error}."))?);
        }
        Ok(())
    }

    /// Gives the engine up to one chunk from each pipe, and returns how much that was.
    pub(super) fn read_pipes(&mut self) -> usize {
        if !self.session.wants_piped_output() {
            return 0;
        }
        self.read_pipe(Stream::Stdout) + self.read_pipe(Stream::Stderr)
    }

    /// Gives the engine all that is in the pipes, without chasing a job that prints on.
    pub(super) fn drain_pipes(&mut self) {
        for stream in Stream::BOTH {
            let mut left = self.pipes.as_ref().map_or(0, |pipes| pipes.waiting(stream));
            while left > 0
                && let length @ 1.. = self.read_pipe(stream)
            {
                left = left.saturating_sub(length);
            }
        }
        self.pipes.iter().for_each(OutputPipes::shrink);
    }

    /// Answers each call that waits for more of its command's exact output, if there is some.
    pub(super) fn serve_relays(&mut self) {
        for (call, sent, answer) in std::mem::take(&mut self.relay_requests) {
            match self.session.next_relayed(call, sent) {
                Poll::Ready(piece) => drop(answer.send(piece)),
                Poll::Pending => self.relay_requests.push((call, sent, answer)),
            }
        }
    }

    /// After a takeover, has each relay closed once its client has gone. One whose reader is slow
    /// can take any time to come back.
    pub(super) fn await_relayed_clients(&self) {
        for call in self.session.relayed_calls() {
            let (daemon, handle) = (self.daemon.clone(), self.handle.clone());
            spawn_local(async move {
                while daemon.registry.borrow().is_present(call.0) {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                handle.send(Message::CloseRelay(call));
            });
        }
    }

    fn read_pipe(&mut self, stream: Stream) -> usize {
        let has_output = self.pipes.as_ref().is_some_and(|pipes| pipes.waiting(stream) > 0);
        if !has_output || !self.session.takes_piped_output() {
            return 0;
        }
        // A chunk has the replay buffer to itself, so the next daemon would log the same bytes.
        self.records.replay_pipe = Some(stream);
        self.save();
        let Some(pipes) = &self.pipes else { return 0 };
        let chunk = self.records.replay.fill(|room| pipes.read(stream, room));
        self.session.on_piped_output(clock::now(), stream, chunk);
        chunk.len()
    }
}
