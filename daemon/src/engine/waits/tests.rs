use std::time::Duration;

use cleat_proto::v2::Run;
use cleat_proto::{ClientId, MaxChars};

use super::*;
use crate::engine::view::PendingView;
use crate::engine::{Activity, Past, Source};

const CALLER: Caller = Caller {
    call: CallId(1),
    client: ClientId(1),
    role: Role::Agent,
    sequence: 1,
    first_made: None,
};

/// The parts that waits read, with command 1 running.
struct Parts(Commands, Readers, Screen);

impl Parts {
    fn new() -> Self {
        let mut commands = Commands::new(Moment::default(), Past::default());
        commands.begin_for_test(Role::Agent);
        Self(commands, Readers::default(), Screen::new(Default::default()))
    }

    fn ready(&self, waits: &mut Waits, view: &View) -> Option<Ready> {
        let context = Context { view, commands: &self.0, readers: &self.1, screen: &self.2 };
        waits.update(&context);
        waits.ready(&context)
    }
}

/// One call, with a timeout of a second.
fn waiting_for(goal: Goal) -> Waits {
    let (now, second) = (Moment::default(), Duration::from_secs(1));
    let mut waits = Waits::new(now);
    waits.add(CALLER, Some(now + second), goal, Recalled::default(), None);
    waits
}

#[test]
fn a_call_that_is_ready_has_used_up_no_output() {
    let (mut parts, view) = (Parts::new(), View::busy(Activity::Working));
    let mut waits = waiting_for(Goal::output(MaxChars::default(), &view));
    parts.0.note_output(b"ten bytes\n", Source::Command);
    assert_eq!(parts.ready(&mut waits, &view), None);
    assert!(parts.ready(&mut waits, &view.after(50)).is_some());
    assert!(parts.1.has_output(&CALLER, parts.0.transcript()));
}

#[test]
fn a_timeout_that_would_stop_the_command_takes_it_back_until_it_is_sent() {
    let (parts, mut waits) = (
        Parts::new(),
        waiting_for(Goal::own(2, &Run::default().stream(Some(cleat_proto::Style::Plain)), None)),
    );
    let ready = [false, true].map(|is_sent| {
        let pending = Some(PendingView { id: 2, is_sent, enters_shell: false });
        parts.ready(&mut waits, &View { pending, ..View::at_prompt() }.after(1000))
    });
    assert_eq!(ready, [Some(Ready { call: CALLER.call, takes_command_back: true }), None]);
}
