//! The waits and the ladder, against a made-up shell and a made-up clock.

use std::time::Duration;

use cleat_proto::{
    ClientId, Field, MaxChars, Recovery, Refusal, Report, Run, State, Timeout, Wait, field,
};
use cleat_shell_integration::{RUN_KEY, Shell};

use super::*;
use crate::engine::{CallId, Caller, Keystrokes, SessionCall, Signal, Text};

/// Stands in for the runtime, and records when each effect came.
struct Bench {
    session: Session,
    start: Moment,
    now: Moment,
    facts: ProbeResult,
    effects: Vec<(Duration, Effect)>,
    probes: usize,
    calls: u64,
}

const AT_PROMPT: ProbeResult = ProbeResult {
    activity: Activity::Reading,
    pause: None,
    foreground: None,
    launcher: None,
    shell_in_front: true,
    canonical: false,
    echo: false,
    input_pending: false,
    stale: false,
};
const WORKING: ProbeResult = ProbeResult {
    activity: Activity::Working,
    shell_in_front: false,
    canonical: true,
    echo: true,
    ..AT_PROMPT
};
const READING: ProbeResult = ProbeResult { activity: Activity::Reading, ..WORKING };

fn setup() -> Setup {
    Setup {
        directory: "/".into(),
        size: Size::default(),
        program: None,
        creator: Role::Agent,
        launchers: Launchers::default(),
        attach_command: "attach".into(),
    }
}

fn seconds(count: f64) -> Duration {
    Duration::from_secs_f64(count)
}

fn wait(timeout: f64) -> Wait {
    Wait {
        timeout: Timeout::from_seconds(timeout).unwrap(),
        max_chars: MaxChars::default(),
        pattern: None,
        port: None,
        until_exit: false,
    }
}

fn run(timeout: f64, recover: bool) -> SessionCall {
    SessionCall::Run(Run {
        command: "job".to_owned().try_into().unwrap(),
        wait: wait(timeout),
        recover,
        exact: false,
    })
}

fn keys(text: &str, press: &[&str]) -> SessionCall {
    SessionCall::SendKeys(Keystrokes::for_test(text, press, None))
}

impl Bench {
    /// A session whose shell is at its prompt.
    fn new() -> Self {
        let now = Moment::default();
        let mut session = Session::new(now, setup(), Past::default());
        session.ensure_shell();
        let mut bench = Self {
            session,
            start: now,
            now,
            facts: AT_PROMPT,
            effects: vec![],
            probes: 0,
            calls: 0,
        };
        bench.drain();
        bench.prompt();
        bench.pass(1.0);
        (bench.start, bench.probes) = (bench.now, 0);
        bench.effects.clear();
        bench
    }

    /// A session in which call 1 has started a command.
    fn running(ask: SessionCall) -> Self {
        let mut bench = Self::new();
        bench.call(ask);
        bench.start_command();
        bench
    }

    fn drain(&mut self) {
        while let Some(effect) = self.session.poll_effect() {
            match effect {
                Effect::Probe => {
                    self.probes += 1;
                    self.session.on_probed(self.now, &self.facts.clone());
                }
                Effect::CheckEditor if self.facts.at_editor() => {
                    self.session.on_editor_open(self.now)
                }
                Effect::Launch(..) => self.session.on_launched(Some(Shell::Bash), "S"),
                effect => self.effects.push((self.now - self.start, effect)),
            }
        }
    }

    fn pass(&mut self, time: f64) {
        let end = self.now + seconds(time);
        while let Some(deadline) = self.session.deadline().filter(|deadline| *deadline <= end) {
            self.now = self.now.max(deadline);
            self.session.on_deadline(self.now);
            self.drain();
        }
        self.now = end;
    }

    fn call_as(&mut self, sequence: u64, ask: SessionCall) {
        self.calls += 1;
        let caller = Caller {
            call: CallId(self.calls),
            client: ClientId(1),
            role: Role::Agent,
            sequence,
            first_made: None,
        };
        self.session.on_call(self.now, caller, ask);
        self.drain();
    }

    fn call(&mut self, ask: SessionCall) {
        self.call_as(self.calls + 1, ask);
    }

    fn output(&mut self, text: &str) {
        self.session.on_output(self.now, text.as_bytes());
        self.drain();
    }

    fn start_command(&mut self) {
        self.facts = WORKING;
        self.output("\x1b]133;C;cleat=S;\x07");
    }

    fn prompt(&mut self) {
        self.facts = AT_PROMPT;
        self.output("\x1b]133;A;cleat=S;/\x07$ ");
    }

    fn end(&mut self, status: i32) {
        self.output(&format!("\x1b]133;D;cleat=S;{status};;;/\x07"));
    }

    /// When `effect` came, in seconds.
    fn times(&self, effect: &Effect) -> Vec<f64> {
        self.effects
            .iter()
            .filter(|(_, seen)| seen == effect)
            .map(|(time, _)| time.as_secs_f64())
            .collect()
    }

    fn reply(&self, call: u64) -> Option<(f64, &Result<crate::engine::Answer, Refusal>)> {
        self.effects.iter().find_map(|(time, effect)| match effect {
            Effect::Reply(id, result) if id.0 == call => Some((time.as_secs_f64(), result)),
            _ => None,
        })
    }

    #[track_caller]
    fn report(&self, call: u64) -> (f64, &Report) {
        let (time, result) = self.reply(call).expect("a reply");
        (time, &result.as_ref().unwrap().report)
    }
}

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
    assert!(matches!(&answer.text, Some(Text::Captured(excerpt)) if excerpt.text == "hi"));
    assert_eq!(bench.probes, 0);
}

#[test]
fn a_session_that_nobody_waits_on_sets_no_timer() {
    assert_eq!(Bench::new().session.deadline(), None);
    let mut bench = Bench::running(run(1.0, false));
    bench.pass(2.0);
    assert_eq!(bench.session.deadline(), None);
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
    for facts in unsure.into_iter().chain([READING]) {
        bench.facts = facts;
        bench.pass(1.0);
    }
    let (time, report) = bench.report(1);
    assert!((3.0..=3.1).contains(&time), "{time}");
    assert_eq!(field!(report, State), Some(&State::AwaitingInput));
}

#[test]
fn keys_are_not_done_during_a_last_short_look_for_input() {
    let mut bench = Bench::running(run(0.001, false));
    bench.pass(1.0);
    bench.facts = ProbeResult { pause: Some(seconds(0.1)), ..READING };
    bench.call(keys("q", &[]));
    bench.pass(0.1);
    bench.end(0);
    assert_eq!(field!(bench.report(2).1, Completed), Some(&true));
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
        bench.facts = before;
        bench.pass(1.0);
        bench.call(SessionCall::Interrupt(force));
        bench.facts = READING;
        bench.pass(2.5);
        assert_eq!(bench.times(&Effect::Signal(Signal::Terminate, None)).is_empty(), is_spared);
        assert_eq!(bench.reply(2).is_some(), is_spared);
    }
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
    bench.facts = ProbeResult { input_pending: true, ..raw.clone() };
    bench.call(keys("text", &["Enter", "x"]));
    bench.pass(1.0);
    assert!(bench.times(&Effect::Type(b"\r".into())).is_empty());
    bench.facts = raw;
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
    bench.facts = READING;
    bench.call(keys("q", &[]));
    bench.output("\x1b[?2026hhalf");
    bench.pass(1.0);
    bench.output(" whole\x1b[?2026l");
    assert!(field!(bench.report(2).1, Screen).unwrap().ends_with("half whole"));
}

#[test]
fn a_probe_that_ends_the_wait_at_a_remote_prompt_also_notes_the_nested_shell() {
    let mut bench = Bench::running(run(30.0, false));
    let launcher = Some(crate::engine::Launcher::Relay);
    bench.facts = ProbeResult { launcher, shell_in_front: false, ..AT_PROMPT };
    bench.session.on_output(bench.now, b"far$ ");
    // On a busy machine, the probe's answer comes long after the last event.
    bench.now = bench.now + seconds(0.2);
    bench.session.on_probed(bench.now, &bench.facts);
    bench.drain();
    let notices = field!(bench.report(1).1, Notices).cloned().unwrap_or_default();
    assert!(notices.concat().contains("opened a shell"), "{notices:?}");
}
