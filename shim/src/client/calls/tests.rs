use cleat_proto::limits::{MAX_FRAME, MAX_OPEN_CALLS};
use cleat_proto::v2::{FrameReader, List, SendKeys};
use tokio_util::codec::Decoder;

use super::*;

struct Fixture {
    calls: Calls,
    last_sequence: AtomicU64,
}

fn daemon(protocol: u16) -> Peer {
    Peer { protocol, version: "0.2.0".into(), lineage: 1 }
}

impl Fixture {
    fn new() -> Self {
        Self { calls: Calls::new(daemon(2)), last_sequence: AtomicU64::new(0) }
    }

    fn open(&mut self) -> Receivers {
        self.calls.open(&self.last_sequence, Question::V2(List::default().into(), None)).unwrap()
    }

    /// Writes the queue, and gives the calls in it.
    fn write(&mut self) -> Vec<Invoke> {
        let mut invokes = Vec::new();
        while let Some(frame) = self.calls.next_frame() {
            self.calls.note_written(uptime());
            let message = FrameReader::default().decode(&mut frame.as_bytes().into()).unwrap();
            if let Some(Ok(ToDaemon::Invoke(invoke))) = message {
                invokes.push(invoke);
            }
        }
        invokes
    }
}

#[test]
fn a_call_acknowledges_the_earlier_ones_that_have_ended() {
    let mut link = Fixture::new();
    let _callers = [link.open(), link.open(), link.open()];
    link.write();
    link.calls.end(1, Ok(Report::default()));
    link.calls.cancel(3);
    let _later = [link.open(), link.open()];
    let last = link.write().pop().unwrap();
    let settled: Vec<_> = (1..=6).filter(|call| last.acknowledged.is_settled(*call)).collect();
    assert_eq!((last.sequence, settled), (5, vec![1, 3]));
}

#[test]
fn written_calls_go_again_in_order_as_retries_and_a_broken_write_as_a_fresh_call() {
    let mut link = Fixture::new();
    let _written = [link.open(), link.open()];
    link.write();
    let _unwritten = link.open();
    for _ in 0..2 {
        // The connection breaks in the middle of this frame.
        link.calls.next_frame().unwrap();
        link.calls.resume(daemon(2), || Error::Lost);
    }
    let sent: Vec<_> =
        link.write().iter().map(|call| (call.sequence, call.retry.is_some())).collect();
    assert_eq!(sent, [(1, true), (2, true), (3, false)]);
}

#[test]
fn a_daemon_that_has_gone_back_a_protocol_is_sent_no_call_that_it_cannot_read() {
    let mut link = Fixture::new();
    let mut written = link.open();
    link.write();
    let mut unwritten = link.open();
    link.calls.resume(daemon(1), || Error::Lost);
    assert!(link.write().is_empty());
    assert!(matches!(written.outcome.try_recv(), Ok(Err(Error::Lost))));
    assert!(unwritten.outcome.try_recv().is_err(), "it can be made again");
}

#[test]
fn a_call_past_a_limit_is_refused_and_the_others_go_on() {
    let mut link = Fixture::new();
    let huge = Question::V2(SendKeys::default().keys("x".repeat(MAX_FRAME)).into(), None);
    let mut huge = link.calls.open(&link.last_sequence, huge).unwrap();
    let _small = link.open();
    assert_eq!(link.write().len(), 1);
    let refusal = huge.outcome.try_recv().unwrap().unwrap_err().to_string();
    assert!(refusal.starts_with("Nothing was done") && refusal.contains("48 MiB"), "{refusal}");

    let _all: Vec<_> = (1..MAX_OPEN_CALLS).map(|_| link.open()).collect();
    let one_more = link.calls.open(&link.last_sequence, Question::V1(Request::Status));
    assert!(one_more.is_err_and(|error| error.to_string().contains("4096 calls are open")));
}
