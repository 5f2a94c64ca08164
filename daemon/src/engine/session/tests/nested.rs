//! Nested shells.

use super::*;

#[test]
fn a_probe_that_ends_the_wait_at_a_remote_prompt_also_notes_the_nested_shell() {
    let mut bench = Bench::running(run(30.0, false));
    let launcher = Some(crate::engine::Launcher::Relay);
    bench.probe = ProbeResult { launcher, shell_in_front: false, ..AT_PROMPT };
    bench.session.on_output(bench.now, b"far$ ");
    // On a busy machine, the probe's answer comes long after the last event.
    bench.now = bench.now + seconds(0.2);
    bench.session.on_probed(bench.now, &bench.probe);
    bench.drain();
    let notices = field!(bench.report(1).1, Notices).cloned().unwrap_or_default();
    assert!(notices.concat().contains("opened a shell"), "{notices:?}");
}
