use cleat_proto::{ClientId, Role};

use super::*;
use crate::engine::screen::Screen;
use crate::engine::{Activity, CallId, Launchers, ProbeResult};

fn agent(client: u64) -> Caller {
    let (call, client) = (CallId(0), ClientId(client));
    Caller { call, client, role: Role::Agent, sequence: 0, first_made: None }
}

fn at_new_prompt() -> View {
    View { at_nested_prompt: true, ..View::busy(Activity::Reading) }
}

fn run(nesting: &mut Nesting, client: u64, text: &str) {
    nesting.note_write(Some(&agent(client)));
    nesting.note_text(text);
    nesting.on_command_start(text, &Launchers::default());
}

/// Has agent 1 run `opener`, and starts to test the prompt that it shows.
fn open(nesting: &mut Nesting, opener: &str) {
    run(nesting, 1, opener);
    assert!(nesting.observe(&at_new_prompt(), &Screen::new(Size::default())).is_some());
    nesting.start_test("S".into(), &at_new_prompt(), "/".as_ref(), Size::default()).unwrap();
}

fn enter(nesting: &mut Nesting, opener: &str) {
    open(nesting, opener);
    while nesting.on_answer("bash", Size::default()) != NextStep::Wait {}
    assert!(nesting.finish_entry());
    nesting.on_command_end();
}

#[test]
fn an_agent_that_did_not_open_the_shell_is_refused_once() {
    let mut nesting = Nesting::default();
    enter(&mut nesting, "ssh far");
    assert_eq!(
        [1, 2, 2].map(|client| nesting.check_write(&agent(client)).is_ok()),
        [true, false, true]
    );
}

#[test]
fn each_insider_but_the_one_who_left_must_acknowledge_the_end() {
    let mut nesting = Nesting::default();
    enter(&mut nesting, "ssh far");
    nesting.check_write(&agent(2)).unwrap_err();
    run(&mut nesting, 1, "exit");
    assert!(nesting.leave(0, 0, None).unwrap().refusal.is_some());
    nesting.acknowledge_loss(&agent(3));
    assert_eq!([1, 2].map(|client| nesting.check_write(&agent(client)).is_ok()), [true, false]);
}

#[test]
fn a_prompt_that_failed_the_test_is_not_tested_again_until_keys_are_typed() {
    let (mut nesting, mut screen) = (Nesting::default(), Screen::new(Size::default()));
    screen.inject("far% ");
    open(&mut nesting, "ssh far");
    assert_eq!(nesting.on_answer("tcsh", Size::default()), NextStep::GiveUp);
    nesting.give_up_delivery();
    let probe = ProbeResult { launcher: Some(Launcher::Relay), ..at_new_prompt().probe.unwrap() };
    assert!(nesting.depth() == 0 && !nesting.is_at_prompt(&probe, &at_new_prompt(), &screen));
    nesting.note_keys();
    assert!(nesting.is_at_prompt(&probe, &at_new_prompt(), &screen));
}

/// Guards against judging a command by the start of its text that messages use.
#[test]
fn a_shell_that_exec_started_ends_with_the_one_that_it_replaced() {
    for opener in
        [format!("note={}; exec bash", "x".repeat(300)), "true # a note\nexec bash".into()]
    {
        let mut nesting = Nesting::default();
        enter(&mut nesting, "ssh far");
        enter(&mut nesting, &opener);
        run(&mut nesting, 1, "exit");
        assert_eq!(nesting.leave(0, 0, None).unwrap().refusal, None, "{opener}");
    }
}

#[test]
fn agents_that_come_and_go_do_not_grow_the_checkpoint_without_end() {
    let mut nesting = Nesting::default();
    enter(&mut nesting, "ssh far");
    (2..1000).for_each(|client| drop(nesting.check_write(&agent(client))));
    assert_eq!(nesting.save().awareness.insiders.len(), 256);
}
