//! Forgetting a command costs no other command anything.

use super::*;

#[test]
fn the_first_record_after_forgetting_survives_a_crash() {
    let mut store = Store::new();
    let mut session = store.open(STORED);
    session.run(1..=1);
    store.runtime.block_on(session.history.forget(Some(1))).unwrap();
    store.disk.stop_writing();
    session.begin();
    session.print(2..=3);
    let mut session = store.crash(session);
    session.end();
    assert_eq!((store.latest_ids(9), store.output(2)), (vec![2], vec![text(2..=3)]));
}

#[test]
fn a_command_that_a_power_cut_ended_is_not_forgotten_with_the_next() {
    let store = Store::cut_off_in_a_command();
    let mut session = store.open(STORED);
    session.run(6..=9);
    let id = Some(session.last_id);
    store.runtime.block_on(session.history.forget(id)).unwrap();
    assert_eq!(store.output(1), [text(1..=5)]);
    let stored = fs::read_to_string(store.folder.log()).unwrap();
    assert_eq!(stored.trim_end_matches('\0'), format!("$ command\r\n{}", lines(1..=5)));
}
