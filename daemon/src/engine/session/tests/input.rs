//! Commands and keys on their way to the shell.

use super::*;

#[test]
fn keys_are_not_done_during_a_last_short_look_for_input() {
    let mut bench = Bench::running(run(0.001, false));
    bench.pass(1.0);
    bench.probe = ProbeResult { pause: Some(seconds(0.1)), ..READING };
    bench.call(keys("q", &[]));
    bench.pass(0.1);
    bench.end(0);
    assert_eq!(field!(bench.report(2).1, Completed), Some(&true));
}

#[test]
fn a_retried_write_is_not_done_again() {
    let mut bench = Bench::running(run(30.0, false));
    bench.session.on_cancel(bench.now, CallId(1));
    bench.end(3);
    bench.prompt();
    bench.call_as(1, run(30.0, false));
    assert_eq!(bench.times(&Effect::Type(RUN_KEY.into())).len(), 1);
    assert_eq!(field!(bench.report(2).1, ExitCode), Some(&Some(3)));
}

#[test]
fn a_swallowed_key_is_withdrawn_and_pressed_again_at_a_fresh_prompt() {
    let mut bench = Bench::new();
    bench.call(run(30.0, false));
    bench.pass(0.6);
    assert_eq!(
        [Effect::Withdraw, Effect::Type(b"\x03".into())].map(|effect| bench.times(&effect).len()),
        [1, 1]
    );
    bench.prompt();
    assert_eq!(bench.times(&Effect::Type(RUN_KEY.into())), [0.0, 0.6]);
}

#[test]
fn a_line_typed_ahead_of_the_prompt_is_not_taken_for_finished() {
    let mut bench = Bench::running(run(30.0, false));
    bench.end(0);
    bench.session.on_typed(bench.now, b"rm precious \\\r".into());
    bench.prompt();
    bench.call(run(30.0, false));
    bench.pass(0.1);
    bench.output("\x1b]133;P;cleat=S;kept\x07");
    bench.pass(0.1);
    assert_eq!([RUN_KEY, b"\x03"].map(|key| bench.times(&Effect::Type(key.into())).len()), [1, 1]);
}

#[test]
fn enter_waits_until_the_text_has_been_read_and_never_outlives_the_program() {
    let raw = ProbeResult { canonical: false, echo: false, ..READING };
    let mut bench = Bench::running(run(0.001, false));
    bench.pass(1.0);
    bench.probe = ProbeResult { input_pending: true, ..raw.clone() };
    bench.call(keys("text", &["Enter", "x"]));
    bench.pass(1.0);
    assert!(bench.times(&Effect::Type(b"\r".into())).is_empty());
    bench.probe = raw;
    while bench.times(&Effect::Type(b"\r".into())).is_empty() {
        bench.pass(0.0005);
    }
    bench.end(0);
    bench.prompt();
    bench.pass(3.0);
    assert!(bench.times(&Effect::Type(b"x".into())).is_empty());
}

#[test]
fn keys_are_not_done_in_the_middle_of_a_synchronized_update() {
    let mut bench = Bench::running(run(0.001, false));
    bench.pass(1.0);
    bench.probe = READING;
    bench.call(keys("q", &[]));
    bench.output("\x1b[?2026hhalf");
    bench.pass(1.0);
    bench.output(" whole\x1b[?2026l");
    assert!(field!(bench.report(2).1, Screen).unwrap().ends_with("half whole"));
}

/// Guards against a slow pattern that holds up every session.
#[test]
fn the_runtime_matches_the_screen_and_is_given_one_screen_at_a_time() {
    let mut bench = Bench::running(run(0.001, false));
    bench.pass(1.0);
    bench.call(SessionCall::SendKeys(Keystrokes::for_test("q", &[], Some("bye"))));
    ["one ", "two ", "bye"].into_iter().for_each(|text| bench.output(text));
    let results = [(); 2].map(|()| {
        let searches =
            bench.effects.extract_if(.., |(_, it)| matches!(it, Effect::SearchScreen(_)));
        let [(_, Effect::SearchScreen(search))] = &searches.collect::<Vec<_>>()[..] else {
            panic!("there is not exactly one search");
        };
        assert!(bench.reply(2).is_none());
        bench.session.on_screen_searched(bench.now, search.call, search.is_match());
        bench.drain();
        search.is_match()
    });
    assert_eq!((results, field!(bench.report(2).1, Matched)), ([false, true], Some(&true)));
}

/// Guards against a command that runs twice, because Ctrl-C made the terminal drop its marks.
#[test]
fn a_command_is_not_sent_again_after_a_signal_key() {
    for (key, reaches_prompt) in [("\x03", true), ("\x1a", false)] {
        let mut bench = Bench::new();
        bench.call(run(30.0, false));
        bench.session.press(key.as_bytes());
        match reaches_prompt {
            true => bench.prompt(),
            false => bench.probe = WORKING,
        }
        bench.pass(5.0);
        assert_eq!(bench.typed().as_bytes(), [RUN_KEY, key.as_bytes()].concat());
        let refusal = bench.reply(1).unwrap().1.as_ref().unwrap_err();
        assert!(refusal.to_string().contains("may have run"), "{refusal}");
        assert!(!bench.times(&Effect::Release).is_empty());
    }
}
