use super::*;
use crate::engine::CallId;
use crate::engine::transcript::{Past, Source};

fn caller(client: u64, role: Role, sequence: u64) -> Caller {
    Caller { call: CallId(0), client: ClientId(client), role, sequence, first_made: None }
}

/// The output, as pairs of offsets, and the notices in a reply to `caller`.
fn reply(readers: &mut Readers, caller: Caller, log: &Transcript) -> (Vec<[u64; 2]>, Vec<String>) {
    let mut reading = readers.begin_reply(&caller, log);
    let parts = reading.take_output(log, false).parts;
    let (notices, _) = reading.take_notices(None, None, |_| None, None);
    readers.end_reply(Moment::default(), reading);
    (parts.into_iter().map(|(_, range)| [range.start, range.end]).collect(), notices)
}

#[test]
fn each_retry_gets_what_its_own_first_reply_took() {
    let (mut readers, mut log) = (Readers::default(), Transcript::new(Past::default()));
    log.begin(1, 80);
    let first_replies = [1, 2, 3].map(|sequence| {
        log.append(10, Source::Command);
        readers.notify(format!("before {sequence}"));
        reply(&mut readers, caller(1, Role::Agent, sequence), &log)
    });
    assert_eq!(first_replies[1], (vec![[10, 20]], vec!["before 2".into()]));
    for sequence in [3, 1] {
        let retry = reply(&mut readers, caller(1, Role::Agent, sequence), &log);
        assert_eq!(retry, first_replies[sequence as usize - 1]);
    }
    assert_eq!(reply(&mut readers, caller(1, Role::Agent, 4), &log), (vec![], vec![]));
}

/// Guards against a notice that every later run of `cleatctl` repeats.
#[test]
fn the_person_gets_a_notice_once_and_an_agent_gets_it_too() {
    let (mut readers, log) = (Readers::default(), Transcript::new(Past::default()));
    readers.notify("replaced".into());
    let clients = [(1, Role::Person), (2, Role::Person), (1, Role::Person), (3, Role::Agent)];
    let counts = clients.map(|(id, role)| reply(&mut readers, caller(id, role, 1), &log).1.len());
    assert_eq!(counts, [1, 0, 1, 1], "the third is a retry of the first");
}

#[test]
fn a_client_that_never_takes_a_reply_is_owed_only_so_much() {
    let (mut readers, log) = (Readers::default(), Transcript::new(Past::default()));
    let agent = caller(1, Role::Agent, 1);
    for id in 1..1000 {
        readers.note_write(&agent, Some(id), &log, |id| Some(format!("{id} has ended")));
    }
    let (_, notices) = reply(&mut readers, agent, &log);
    assert_eq!((notices.len(), notices.last().unwrap().as_str()), (32, "998 has ended"));
}
