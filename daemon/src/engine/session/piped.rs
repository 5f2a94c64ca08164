//! The output that comes through the pipes, and the end of a command that has them.

use std::task::Poll;

use cleat_proto::v2::Run;

use super::Session;
use crate::engine::text::{STDERR_END, STDERR_START, Stream};
use crate::engine::{CallKey, Caller, Moment, Piece, Source};

impl Session {
    /// Whether the pipes may be read. Once the shell has been told to run a command, what is in
    /// them may be that command's, and has to wait for its start mark.
    pub fn takes_piped_output(&self) -> bool {
        !self.dispatch.is_sent()
    }

    /// The same, unless the command's client must first take what has been read.
    pub fn wants_piped_output(&self) -> bool {
        self.takes_piped_output() && !self.relays.is_behind(self.running_command())
    }

    /// The call whose stdin the command which is about to start is to read.
    pub fn pending_stdin(&self) -> Option<CallKey> {
        self.dispatch.pending().and(self.stdin)
    }

    /// The exact output that follows the bytes which `call` has `sent`, or none after the last.
    pub fn next_relayed(&mut self, call: CallKey, sent: u64) -> Poll<Option<Piece>> {
        let view = self.view(None);
        self.relays.next(call, sent, |id| view.is_over(id))
    }

    /// The calls that exact output is kept for.
    pub fn relayed_calls(&self) -> Vec<CallKey> {
        self.relays.calls().collect()
    }

    /// Keeps no more for `call`.
    pub fn close_relay(&mut self, call: CallKey) {
        self.relays.close(call);
    }

    /// Notes which pipes the command that `caller` has given is to have. It has the number `id`.
    pub(super) fn plan_pipes(&mut self, caller: &Caller, id: u64, run: &Run) {
        (self.pipes.are_wanted, self.stdin) = (!run.tty, run.stdin.then(|| caller.key()));
        if run.is_relayed() {
            self.relays.open(caller.key(), id, self.masking.masks().clone());
        }
    }

    /// One of the pipes has output.
    pub fn on_piped_output(&mut self, now: Moment, stream: Stream, chunk: &[u8]) {
        self.now = now;
        self.probes.note_output(now);
        self.relays.push(now, self.running_command(), stream, chunk);
        let text = self.pipes.convert(stream, chunk);
        let text = self.masking.push(now, Some(stream), &text);
        self.show_piped(stream, &text);
        self.advance(now, None);
    }

    /// [`Effect::DrainPipes`](crate::engine::Effect::DrainPipes) has been carried out.
    pub fn on_pipes_drained(&mut self, now: Moment) {
        self.now = now;
        self.release_held_end();
        self.advance(now, None);
    }

    pub(super) fn release_held_end(&mut self) {
        if let Some(end) = self.pipes.held_end.take() {
            self.on_own_end_mark(end);
        }
    }

    /// Shows whatever the pipes' output has left unfinished, since its command ends.
    pub(super) fn flush_pipes(&mut self) {
        self.pipes.held_end = None;
        for stream in Stream::BOTH {
            let rest = self.pipes.take_rest(stream);
            let rest = self.masking.push(self.now, Some(stream), &rest);
            self.show_piped(stream, &rest);
        }
    }

    pub(super) fn show_piped(&mut self, stream: Stream, text: &[u8]) {
        if text.is_empty() {
            return;
        }
        let mut output = self.screen.feed(self.now, text, &mut Vec::new());
        // An earlier command's job can still write there. Beside a command on the terminal, all
        // that it prints is merged, as any other job's output is.
        if stream == Stream::Stderr && self.pipes.are_in_use {
            output = [STDERR_START, &output, STDERR_END].concat();
        }
        match self.commands.printing() {
            Some(id) => self.show_command_output(id, output),
            None => self.show([(output, Source::Background)]),
        }
    }
}
