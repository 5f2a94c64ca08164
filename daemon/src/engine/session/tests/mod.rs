//! A whole session, against scripted output and probe results and a made-up clock.

mod input;
mod nested;
mod recovery;
mod saving;
mod waits;

use std::time::Duration;

use cleat_proto::v2::{Field, Interrupt, OnTimeout, Refusal, Report, Run, Wait, field};
use cleat_proto::{ClientId, MaxChars, Recovery, State, Timeout};
use cleat_shell_integration::{RUN_KEY, Shell};

use super::*;
use crate::engine::{CallId, Caller, Entry, Keystrokes, Launcher, SessionCall, Signal, Text};

/// Stands in for the runtime, and records when each effect came.
struct Bench {
    session: Session,
    start: Moment,
    now: Moment,
    probe: ProbeResult,
    effects: Vec<(Duration, Effect)>,
    probes: usize,
    calls: u64,
}

const AT_PROMPT: ProbeResult = ProbeResult {
    activity: Activity::Reading,
    pause: None,
    is_hidden: false,
    foreground: None,
    launcher: None,
    front: None,
    shell_in_front: true,
    canonical: false,
    echo: false,
    input_pending: false,
    stop: None,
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

const AT_REMOTE_PROMPT: ProbeResult =
    ProbeResult { launcher: Some(Launcher::Relay), shell_in_front: false, ..AT_PROMPT };

const NESTED_SECRET: &str = "RANDOM";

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
    Wait::default().timeout(Timeout::from_seconds(timeout).unwrap())
}

fn run(timeout: f64, recover: bool) -> SessionCall {
    let run = Run::default().command("job".to_owned().try_into().unwrap());
    let on_timeout = if recover { OnTimeout::Recover } else { OnTimeout::Keep };
    SessionCall::Run(run.timeout(wait(timeout).timeout).on_timeout(on_timeout))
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
            probe: AT_PROMPT,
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
    fn running(call: SessionCall) -> Self {
        let mut bench = Self::new();
        bench.call(call);
        bench.start_command();
        bench
    }

    fn drain(&mut self) {
        while let Some(effect) = self.session.poll_effect() {
            match effect {
                Effect::Probe => {
                    self.probes += 1;
                    self.session.on_probed(self.now, &self.probe.clone());
                }
                Effect::CheckEditor if self.probe.at_editor() => {
                    self.session.on_editor_open(self.now)
                }
                Effect::MakeSecret => self.session.on_secret(self.now, NESTED_SECRET.into()),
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

    fn call_as(&mut self, sequence: u64, call: SessionCall) {
        self.calls += 1;
        let caller = Caller {
            call: CallId(self.calls),
            client: ClientId(1),
            role: Role::Agent,
            sequence,
            first_made: None,
        };
        self.session.on_call(self.now, caller, call);
        self.drain();
    }

    fn call(&mut self, call: SessionCall) {
        self.call_as(self.calls + 1, call);
    }

    fn output(&mut self, text: &str) {
        self.session.on_output(self.now, text.as_bytes());
        self.drain();
    }

    fn start_command(&mut self) {
        self.probe = WORKING;
        self.output("\x1b]133;C;cleat=S;\x07");
    }

    fn prompt(&mut self) {
        self.probe = AT_PROMPT;
        self.output("\x1b]133;A;cleat=S;/\x07$ ");
    }

    fn end(&mut self, status: i32) {
        self.output(&format!("\x1b]133;D;cleat=S;{status};;;/\x07"));
    }

    /// Everything that has been typed.
    fn typed(&self) -> String {
        let keys = self.effects.iter().filter_map(|(_, effect)| match effect {
            Effect::Type(keys) => Some(String::from_utf8_lossy(keys)),
            _ => None,
        });
        keys.collect()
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
