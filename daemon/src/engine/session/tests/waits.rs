//! When calls return.

use super::*;

#[test]
fn a_call_that_is_open_when_its_session_closes_is_told_that_there_is_none() {
    let mut bench = Bench::running(run(30.0, false));
    bench.session.on_close(bench.now);
    bench.drain();
    assert!(matches!(bench.reply(1), Some((_, Err(Refusal::NoSession(_))))));
}

#[test]
fn a_plain_command_needs_no_probe_and_no_timer() {
    let mut bench = Bench::running(run(30.0, false));
    bench.output("hi\r\n");
    bench.end(0);
    let answer = bench.reply(1).unwrap().1.as_ref().unwrap();
    assert_eq!(
        answer.report.0,
        [Field::ExitCode(Some(0)), Field::Completed(true), Field::State(State::Idle)]
    );
    assert!(matches!(&answer.text, Some(Text::Captured([excerpt, _])) if excerpt.text == "hi"));
    assert_eq!(bench.probes, 0);
}

#[test]
fn an_idle_session_sets_no_timer_and_a_command_that_nobody_waits_on_gets_few_probes() {
    assert_eq!(Bench::new().session.deadline(), None);
    let mut bench = Bench::running(run(1.0, false));
    bench.pass(10.0);
    let earlier = bench.probes;
    bench.pass(60.0);
    assert!((1..=30).contains(&(bench.probes - earlier)), "{}", bench.probes - earlier);
}

#[test]
fn silence_is_waited_out_until_the_timeout() {
    let mut bench = Bench::running(run(30.0, false));
    bench.output(">>> ");
    bench.pass(60.0);
    let (time, report) = bench.report(1);
    assert_eq!((time, field!(report, State)), (30.0, Some(&State::Running)));
    assert!(bench.times(&Effect::Type(b"\x03".into())).is_empty());
}

#[test]
fn only_a_sure_need_for_input_ends_the_wait() {
    let unsure = [
        ProbeResult { stale: true, ..READING },
        ProbeResult { input_pending: true, ..READING },
        ProbeResult { activity: Activity::Watching, ..READING },
    ];
    let mut bench = Bench::running(run(30.0, false));
    for probe in unsure.into_iter().chain([READING]) {
        bench.probe = probe;
        bench.pass(1.0);
    }
    let (time, report) = bench.report(1);
    assert!((3.0..=3.1).contains(&time), "{time}");
    assert_eq!(field!(report, State), Some(&State::AwaitingInput));
}

#[test]
fn unread_output_is_given_after_a_pause_or_a_long_burst() {
    let mut bench = Bench::running(run(0.001, false));
    bench.pass(1.0);
    let read = || SessionCall::ReadNew(wait(2.0).timeout, MaxChars::default());
    bench.call(read());
    bench.pass(1.0);
    bench.output("one\r\n");
    bench.pass(1.0);
    assert_eq!(bench.report(2).0, 2.05);

    bench.call(read());
    for _ in 0..100 {
        bench.output("more\r\n");
        bench.pass(0.01);
    }
    assert_eq!(bench.report(3).0, 3.5);
}

#[test]
fn the_log_of_a_command_whose_end_was_never_recorded_says_so() {
    let entries = vec![Entry { id: 1, range: 0..5, status: None, cols: 80 }];
    let mut bench = Bench::new();
    bench.session =
        Session::new(bench.now, setup(), Past { entries, last_id: 1, end: 5, ..Past::default() });
    bench.call(SessionCall::Log(Some(1), false));
    assert_eq!(field!(bench.report(1).1, Notices).unwrap()[..], [Entry::END_UNKNOWN]);
}

#[test]
fn of_two_attempts_at_a_call_one_is_superseded_and_the_other_gets_the_result() {
    let mut bench = Bench::running(run(30.0, false));
    bench.call_as(1, run(30.0, false));
    assert!(bench.reply(2).unwrap().1.as_ref().is_err_and(is_superseded));
    bench.end(3);
    bench.prompt();
    bench.pass(1.0);
    assert_eq!(field!(bench.report(1).1, ExitCode), Some(&Some(3)));
}
