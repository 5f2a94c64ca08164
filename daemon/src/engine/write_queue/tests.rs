use cleat_proto::{ClientId, Role};

use super::*;
use crate::engine::keys::Keystrokes;

fn blank() -> Screen {
    Screen::new(Default::default())
}

fn command() -> Write {
    Write::Command(cleat_proto::v2::Run::default().stream(Some(cleat_proto::Style::Plain)))
}

fn keys(text: &str) -> Write {
    Write::Keys(Keystrokes::for_test(text, &[], None))
}

/// A queue of calls that are numbered from 1, with timeouts of 10 s.
fn queue(writes: impl IntoIterator<Item = Write>) -> WriteQueue {
    let mut queue = WriteQueue::default();
    for (number, write) in (1..).zip(writes) {
        let (call, client) = (CallId(number), ClientId(1));
        let caller = Caller { call, client, role: Role::Agent, sequence: number, first_made: None };
        let timeout = Some(Moment::default() + Duration::from_secs(10));
        queue.push(Turn::new(caller, timeout, write));
    }
    queue
}

/// The number of the call that may write next.
fn writer(queue: &mut WriteQueue, view: &View, blocked: Blocked) -> Option<u64> {
    match queue.next(view, &blank(), blocked).next? {
        Next::Write(turn, _) => Some(turn.caller.call.0),
        Next::TimedOut(call) => panic!("{call:?} has timed out"),
    }
}

#[test]
fn keys_pass_a_queued_command_and_ctrl_c_passes_everything() {
    let (mut queue, view) =
        (queue([command(), keys("y"), keys("\x03")]), View::busy(Activity::Reading));
    let (all, commands) =
        (Blocked { keys: true, commands: true }, Blocked { keys: false, commands: true });
    let order = [all, all, commands, commands].map(|blocked| writer(&mut queue, &view, blocked));
    assert_eq!(order, [Some(3), None, Some(2), None]);
    assert!(matches!(
        queue.next(&view.after(10_000), &blank(), all).next,
        Some(Next::TimedOut(CallId(1)))
    ));
}

#[test]
fn after_a_restart_a_command_queues_until_the_running_ones_call_can_be_back() {
    let (mut queue, view) = (queue([command()]), View::busy(Activity::Working));
    queue.expect_retries(view.now);
    assert_eq!(writer(&mut queue, &view, Blocked::default()), None);
    assert_eq!(queue.deadline(), Some(view.now + RETRY_TIME));
    assert_eq!(writer(&mut queue, &view.after(500), Blocked::default()), Some(1));
}

#[test]
fn keys_for_a_resumed_session_are_refused_once() {
    let mut queue = WriteQueue::default();
    queue.set_resumed(true);
    let mut check = || queue.check(&keys("y"), State::Idle, &View::at_prompt(), &Holder::default());
    assert_eq!([check().is_ok(), check().is_ok()], [false, true]);
}
