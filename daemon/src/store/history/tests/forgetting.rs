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
