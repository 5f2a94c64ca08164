//! The recovery ladder.

use super::*;

#[test]
fn the_ladder_keeps_its_times_and_ends_at_the_new_shells_mark() {
    let mut bench = Bench::running(run(10.0, true));
    bench.pass(15.0);
    let rungs = [
        Effect::Type(b"\x03".into()),
        Effect::Signal(Signal::Terminate, None),
        Effect::Signal(Signal::Kill, None),
        Effect::Abandon,
    ];
    assert_eq!(rungs.map(|rung| bench.times(&rung)), [[10.0], [12.0], [13.0], [14.0]]);
    assert!(bench.reply(1).is_none());
    bench.prompt();
    let report = bench.report(1).1;
    assert_eq!(
        (field!(report, Recovered), field!(report, ExitCode)),
        (Some(&Recovery::Respawn), Some(&Some(137)))
    );
}

#[test]
fn a_mark_stops_the_climb() {
    for (after, rung) in [(1.5, Recovery::Interrupt), (3.5, Recovery::Kill), (4.5, Recovery::Kill)]
    {
        let mut bench = Bench::running(run(1.0, true));
        bench.pass(after);
        bench.end(0);
        bench.prompt();
        bench.pass(10.0);
        let report = bench.report(1).1;
        assert_eq!(field!(report, Recovered), Some(&rung));
        assert_eq!(field!(report, ExitCode) == Some(&Some(0)), rung == Recovery::Interrupt);
        assert!(bench.times(&Effect::Abandon).is_empty());
    }
}

#[test]
fn the_recovery_timeout_counts_from_the_commands_start() {
    let mut bench = Bench::running(run(30.0, false));
    bench.call(run(5.0, true));
    bench.pass(4.0);
    bench.end(0);
    bench.prompt();
    bench.start_command();
    bench.session.on_cancel(bench.now, CallId(2));
    bench.pass(6.0);
    assert_eq!(bench.times(&Effect::Type(b"\x03".into())), [9.0]);
}

#[test]
fn a_gentle_interrupt_spares_only_a_program_that_it_brought_to_a_prompt() {
    for (before, force, is_spared) in
        [(WORKING, false, true), (WORKING, true, false), (READING, false, false)]
    {
        let mut bench = Bench::running(run(0.001, false));
        bench.probe = before;
        bench.pass(1.0);
        bench.call(SessionCall::Interrupt(Interrupt::default().force(force)));
        bench.probe = READING;
        bench.pass(2.5);
        assert_eq!(bench.times(&Effect::Signal(Signal::Terminate, None)).is_empty(), is_spared);
        assert_eq!(bench.reply(2).is_some(), is_spared);
    }
}

fn ctrl_c_times(bench: &Bench) -> Vec<f64> {
    bench.times(&Effect::Type(b"\x03".into()))
}

/// Guards against a kill for a program that was still being started when Ctrl-C came.
#[test]
fn a_ctrl_c_that_a_new_process_may_have_missed_is_pressed_again_before_any_signal() {
    let mut bench = Bench::running(run(30.0, false));
    bench.call(SessionCall::Interrupt(Interrupt::default()));
    bench.pass(2.1);
    assert_eq!(ctrl_c_times(&bench), [0.025, 2.025]);
    bench.end(130);
    assert_eq!(field!(bench.report(1).1, Recovered), Some(&Recovery::Interrupt));
}

#[test]
fn ctrl_c_waits_for_the_start_mark_and_is_repeated_if_that_comes_later_still() {
    for (starts_after, expected) in [(0.5, &[0.525][..]), (1.5, &[1.0, 1.525])] {
        let mut bench = Bench::new();
        bench.call(run(30.0, false));
        bench.probe = ProbeResult { activity: Activity::Working, ..AT_PROMPT };
        bench.call(SessionCall::Interrupt(Interrupt::default()));
        bench.pass(starts_after);
        bench.start_command();
        bench.pass(1.0);
        assert_eq!(ctrl_c_times(&bench), expected);
    }
}

/// Guards against a command that was tried again, and ran, after its interrupt had returned.
#[test]
fn an_interrupted_command_whose_key_was_swallowed_never_runs() {
    let mut bench = Bench::new();
    bench.call(run(30.0, false));
    bench.call(SessionCall::Interrupt(Interrupt::default()));
    bench.pass(0.6);
    bench.prompt();
    bench.pass(5.0);
    assert_eq!(bench.times(&Effect::Type(RUN_KEY.into())), [0.0]);
    assert!(
        bench.reply(1).unwrap().1.as_ref().is_err_and(|why| why.to_string().contains("never ran"))
    );
}
