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

/// Guards against refusing the command that comes straight after a wait for the prompt's pattern.
#[test]
fn a_command_waits_a_moment_for_a_shell_that_has_printed_its_prompt_to_read() {
    for (reads_after, is_entered) in [(0.5, true), (1.5, false)] {
        let mut bench = Bench::running(run(0.001, false));
        bench.pass(1.0);
        bench.output("far$ ");
        bench.call(run(30.0, false));
        bench.pass(reads_after);
        bench.probe = AT_REMOTE_PROMPT;
        bench.pass(0.5);
        assert_eq!(bench.typed().contains(NESTED_SECRET), is_entered);
        assert_eq!(bench.reply(2).is_some_and(|(_, reply)| reply.is_err()), !is_entered);
    }
}

/// Guards against "nothing ran" for a command whose start mark a bad connection has swallowed.
#[test]
fn a_command_that_was_typed_into_a_remote_shell_is_not_said_not_to_have_run() {
    let endings: [fn(&mut Bench); 2] = [|bench| bench.pass(5.0), |bench| bench.end(255)];
    for ending in endings {
        let mut bench = entering();
        let mark = |kind, text| format!("\x1b]133;{kind};cleat={NESTED_SECRET};{text}\x07");
        (0..30).for_each(|_| bench.output(&mark('P', "bash")));
        bench.output(&(mark('A', "/") + "far$ "));
        assert!(bench.typed().contains("'job'"), "{}", bench.typed());
        ending(&mut bench);
        let refusal = bench.reply(2).unwrap().1.as_ref().unwrap_err().to_string();
        assert!(refusal.contains("may have run"), "{refusal}");
    }
}
