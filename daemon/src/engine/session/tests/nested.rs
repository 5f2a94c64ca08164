//! Nested shells.

use super::*;

#[test]
fn a_probe_that_ends_the_wait_at_a_remote_prompt_also_notes_the_nested_shell() {
    let mut bench = Bench::running(run(30.0, false));
    bench.probe = AT_REMOTE_PROMPT;
    bench.session.on_output(bench.now, b"far$ ");
    // On a busy machine, the probe's answer comes long after the last event.
    bench.now = bench.now + seconds(0.2);
    bench.session.on_probed(bench.now, &bench.probe);
    bench.drain();
    let notices = field!(bench.report(1).1, Notices).cloned().unwrap_or_default();
    assert!(notices.concat().contains("opened a shell"), "{notices:?}");
}

/// A session in which call 2 is to run in the remote shell that call 1 has opened.
fn entering() -> Bench {
    let mut bench = Bench::running(run(30.0, false));
    bench.probe = AT_REMOTE_PROMPT;
    bench.output("far$ ");
    bench.pass(1.0);
    bench.call(run(30.0, false));
    bench.pass(0.2);
    bench
}

/// Guards against a secret that one machine can work out from its own.
#[test]
fn a_nested_shells_secret_is_the_runtimes_random_one() {
    assert!(entering().typed().contains(&format!("cleat={NESTED_SECRET};")));
}
