//! Checkpoints.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::engine::Settings;
use crate::saved::{fixtures, v2 as saved};

#[test]
fn each_released_session_restores_and_saves_to_the_same_value() {
    let records = || fixtures::checkpoints().into_iter().map(saved::Checkpoint::from);
    for (record, expected) in records().zip(records()) {
        assert_eq!(Session::from_saved(record.session).unwrap().save(), expected.session);
    }
}

#[test]
fn a_command_that_was_sent_to_a_shell_which_is_lost_is_not_sent_to_the_next() {
    let mut bench = Bench::new();
    bench.call(run(30.0, false));
    bench.session = Session::from_saved(bench.session.save()).unwrap();
    bench.session.restore(bench.now, Past::default(), false, true);
    bench.call_as(1, run(30.0, false));
    assert_eq!(bench.reply(2).unwrap().1, &Err(crate::engine::MAY_BE_DONE.into()));
}

/// Guards against line mode being put back under fish's editor, which then took no more commands.
#[test]
fn settings_are_left_alone_when_a_new_daemon_may_have_released_the_shell_early() {
    let cooked = Settings { is_cooked: true, ..Settings::default() };
    let editors = Settings::default();
    let mut bench = Bench::new();
    bench.output("\x1b]133;P;cleat=S;settings\x07");
    assert!(!bench.session.must_restore_settings(cooked));
    bench.call(run(30.0, false));
    bench.session = Session::from_saved(bench.session.save()).unwrap();
    bench.session.restore(bench.now, Past::default(), true, true);
    bench.start_command();
    bench.end(0);
    assert!(!bench.session.must_restore_settings(editors));

    bench.prompt();
    bench.call(run(30.0, false));
    bench.start_command();
    bench.end(0);
    assert!(bench.session.must_restore_settings(editors));
}

fn nested_mark(bench: &mut Bench, kind: char, fields: &str) {
    bench.output(&format!("\x1b]133;{kind};cleat={NESTED_SECRET};{fields}\x07"));
}

/// What can happen to a session. In a random order much of it makes no sense, and must do no harm.
const EVENTS: &[fn(&mut Bench)] = &[
    |bench| bench.call(run(30.0, false)),
    |bench| bench.call(run(1.0, true)),
    |bench| bench.call(keys("exit", &["Enter", "x"])),
    |bench| bench.call(SessionCall::Wait(wait(0.5))),
    |bench| bench.call(SessionCall::Interrupt(Interrupt::default())),
    |bench| bench.call(SessionCall::Interrupt(Interrupt::default().force(true))),
    |bench| bench.call_as(1, run(30.0, false)),
    |bench| bench.session.on_acknowledged(ClientId(1), |sequence| sequence % 2 == 0),
    |bench| bench.session.on_typed(bench.now, b"half".into()),
    |bench| bench.session.on_typed(bench.now, b"bash\r".into()),
    |bench| bench.session.on_exit(bench.now, 3),
    |bench| bench.session.notify("news".into()),
    Bench::start_command,
    Bench::prompt,
    |bench| bench.end(1),
    |bench| bench.output("\x1b]133;D;cleat=S;0;1 0;jobs;/usr\x07"),
    |bench| bench.output("\x1b]133;T;cleat=S;new;exec zsh\x07"),
    |bench| bench.output("\x1b]133;P;cleat=S;kept\x07"),
    |bench| bench.output("line\r\n\x1b[3"),
    |bench| bench.output("\x1b]133;D;cleat="),
    |bench| {
        bench.probe = AT_REMOTE_PROMPT;
        bench.output("\r\nfar$ ");
        bench.pass(0.2);
        bench.call(run(30.0, false));
        bench.pass(0.2);
    },
    |bench| (0..10).for_each(|_| nested_mark(bench, 'P', "bash")),
    |bench| nested_mark(bench, 'A', "/far"),
    |bench| nested_mark(bench, 'C', ""),
    |bench| bench.probe = READING,
    |bench| bench.pass(0.01),
    |bench| bench.pass(1.5),
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(10),
        ..Default::default()
    })]

    #[test]
    fn a_restored_session_saves_to_the_same_value(
        events in prop::collection::vec(0..EVENTS.len(), 0..60),
    ) {
        let mut bench = Bench::running(run(0.001, false));
        for event in events {
            EVENTS[event](&mut bench);
            bench.drain();
            let bytes = rmp_serde::to_vec_named(&bench.session.save()).unwrap();
            let restored = Session::from_saved(rmp_serde::from_slice(&bytes).unwrap()).unwrap();
            prop_assert_eq!(restored.save(), bench.session.save());
        }
    }
}

/// Guards against lost keys whose warning went out with the reply to another call.
#[test]
fn each_retry_of_keys_after_a_crash_says_that_they_may_be_lost() {
    let mut bench = Bench::running(run(0.001, false));
    bench.pass(1.0);
    for text in ["a", "b"] {
        bench.call(keys(text, &[]));
        bench.pass(3.0);
    }
    bench.session = Session::from_saved(bench.session.save()).unwrap();
    bench.session.restore(bench.now, Past::default(), true, true);
    bench.call_as(2, keys("a", &[]));
    bench.call_as(3, keys("b", &[]));
    bench.pass(3.0);
    assert!(bench.typed().ends_with("~ab"), "{}", bench.typed());
    for retry in [4, 5] {
        assert!(field!(bench.report(retry).1, Notices).unwrap().concat().contains("crashed"));
    }
}
