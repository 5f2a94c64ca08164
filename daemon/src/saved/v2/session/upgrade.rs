//! Converts a session from format 1.

use std::time::Duration;

use super::*;
use crate::saved::v1;

/// How many writes of one client release 0.1 kept. It dropped older ones without a trace.
const WRITES_OF_ONE_CLIENT: usize = 8;

pub fn upgrade(old: v1::Session) -> Session {
    let recent: Vec<_> = old.outcomes.into_iter().map(recent).collect();
    // The record has both the entry and the details of the latest command only.
    let outcome = |id| {
        let entry = old.transcript.entries.iter().find(|entry| entry.id == id)?;
        let details = recent.iter().find(|recent| recent.id == id)?.details.clone();
        Some(Outcome(id, (entry.range.start, entry.range.end), entry.status, entry.cols, details))
    };
    let current = [old.pending.as_ref().map(|it| it.id), old.running.as_ref().map(|it| it.id)];
    let writes = writes(old.writes, current, outcome);
    let readers = readers(old.readers, old.now, outcome);
    let timeout = old.running.as_ref().and_then(|command| command.recover_at);
    let nesting = nesting(old.nesting, old.running.as_ref());
    let commands = Commands {
        running: old.running.map(command),
        recent,
        next_id: old.next_id,
        last_status: old.last_status,
        last_end: old.ended,
        transcript: old.transcript,
        has_failed_start: false,
    };
    Session {
        setup: old.setup,
        now: old.now,
        shell: ShellState {
            kind: old.shell,
            phase: old.phase,
            directory: old.directory,
            has_jobs: old.has_jobs,
        },
        decoder: Decoder { scanners: old.scanners, framer: old.framer },
        pipes: None,
        screen: ScreenState { size: old.terminal, held: old.held, modes: "".into() },
        settings: Default::default(),
        commands,
        line: InputLine { typing: old.typing, typist: old.typist, aside: old.aside },
        dispatch: old.pending,
        ladder: Ladder { climb: old.ladder, timeout },
        nesting,
        queue: WriteQueue { is_resumed: old.is_resumed },
        writes,
        waits: Waits { last_call: old.last_call },
        readers,
        probes: old.pace,
        question: None,
        stdin: None,
        relays: Vec::new(),
        is_taken_over: false,
        is_alarm_raised: false,
        masking: None,
        secret_names: Vec::new(),
    }
}

fn command(old: v1::Command) -> Command {
    Command {
        id: old.id,
        brief: old.brief,
        by: old.by,
        started: old.started,
        directory: old.directory,
        inside: old.inside,
        keeps_input: old.keeps_input,
        output_ended: old.output_ended,
        forged_marks: old.forged_marks,
        was_signalled: false,
        expects_keys: false,
    }
}

fn nesting<'a>(old: v1::Nesting<'a>, running: Option<&v1::Command<'a>>) -> Nesting<'a> {
    let candidate = running.map(|command| {
        // Format 1 does not say whether the command ends in `exec`, and has only its start.
        let last_command = command.brief.rsplit([';', '&']).find(|part| part.trim().len() > 1);
        Candidate {
            brief: command.brief.clone(),
            ends_in_launcher: command.ends_in_launcher,
            ends_in_exec: last_command.is_some_and(|last| last.trim_start().starts_with("exec ")),
            has_opened_shell: command.opened_shell,
        }
    });
    let delivery = |old: v1::Delivery<'a>| Delivery {
        lines: old.lines,
        size: old.backstage,
        is_entry: old.is_entry,
    };
    let instances = vec![None; old.nests.len()];
    Nesting {
        shells: old.nests,
        candidate,
        delivery: old.delivery.map(delivery),
        test_failed: old.probe_failed,
        has_new_output: old.has_new_output,
        prompt_owner: old.doorkeeper,
        awareness: Awareness {
            last_writer: old.last_writer,
            starter: old.starter,
            leaver: old.leaver,
            insiders: old.insiders,
            loss: old.loss,
            is_loss_open: old.is_loss_open,
            unaware: old.unaware,
        },
        local: LocalShells { instances, ..LocalShells::default() },
        fallback: Fallback::default(),
    }
}

fn recent(old: v1::Outcome) -> Recent {
    let is_long = old.duration >= Duration::from_secs(1);
    let details = Details {
        duration_ms: is_long.then_some(old.duration.as_millis() as u64),
        directory: old.directory,
        forged_marks: old.forged_marks,
        recovered: old.recovered,
        pipeline: old.pipeline,
        inside: old.inside,
        signal: None,
    };
    let details = (details != Details::default()).then(|| Box::new(details));
    Recent { id: old.id, brief: old.brief, details }
}

fn writes<'a>(
    v1::Writes { latest, horizon }: v1::Writes<'a>,
    mut current: [Option<u64>; 2],
    outcome: impl Fn(u64) -> Option<Outcome<'a>>,
) -> CallRecords<Done<'a>> {
    // Each client, with its writes and their times.
    let mut clients: Vec<(ClientId, Vec<_>, Vec<_>)> = Vec::new();
    for (client, sequence, time, done) in latest {
        // Format 1 does not say which write gave a command and which typed into it. The first
        // one gave it.
        let mut is_first = |id| current.iter_mut().any(|it| it.take_if(|it| *it == id).is_some());
        let done = match done {
            v1::Done::Command(id) if is_first(id) => Done::Accepted(id),
            v1::Done::Command(id) => outcome(id).map_or(Done::Sent(Some(id), false), Done::Ended),
            v1::Done::Other => Done::Sent(None, false),
            v1::Done::Refused(reason) => Done::Refused(reason),
        };
        let (_, writes, times) = match clients.iter().position(|known| known.0 == client) {
            Some(index) => &mut clients[index],
            None => clients.push_mut((client, Vec::new(), Vec::new())),
        };
        writes.push((sequence, done));
        times.push(time);
    }
    let clients = clients.into_iter().map(|(client, writes, times)| {
        // A write that was dropped was made before the oldest that is left.
        let may_lack_some = writes.len() >= WRITES_OF_ONE_CLIENT;
        let horizon = if may_lack_some { horizon.max(times[0]) } else { horizon };
        ClientRecords(client, (false, false), times[times.len() - 1], (None, horizon), writes)
    });
    CallRecords { clients: clients.collect(), horizon }
}

fn readers<'a>(
    old: v1::Readers<'a>,
    now: Nanoseconds,
    outcome: impl Fn(u64) -> Option<Outcome<'a>>,
) -> Readers<'a> {
    let notices = Notices { latest: old.notices, count: old.notice_count };
    let mut receipts = CallRecords { clients: Vec::new(), horizon: 0 };
    let readers = old.readers.into_iter().map(|(client, mut reader)| {
        if let Some(before) = reader.before.take() {
            let records = vec![(before.0, receipt(before.1, &reader, &notices, &outcome))];
            receipts.clients.push(ClientRecords(client, (false, false), now, (None, 0), records));
        }
        let reader = Reader {
            works_here: true,
            position: reader.position,
            watching: reader.watching,
            heard_elsewhere: reader.heard_elsewhere,
            reported: reader.reported,
            left_running: reader.watching,
            known_request: None,
            last_match: reader.last_match,
            has_password_hint: reader.knows_way_in,
            files_owed: reader.unlisted,
            own_notices: reader.news,
            notices_seen: reader.notices_seen,
        };
        (client, reader)
    });
    Readers { readers: readers.collect(), seen_by_person: notices.count, notices, receipts }
}

/// Format 1 keeps a reader as it was `before` its latest call. The difference is what that took.
fn receipt<'a>(
    before: v1::Reader<'a>,
    after: &v1::Reader,
    notices: &Notices,
    outcome: impl Fn(u64) -> Option<Outcome<'a>>,
) -> Receipt<'a> {
    let numbered = (0..notices.count).rev().zip(notices.latest.iter().rev());
    let taken = numbered.filter(|(at, _)| (before.notices_seen..after.notices_seen).contains(at));
    let mut taken: Vec<_> = taken.map(|(_, (text, _))| text.to_string()).collect();
    taken.reverse();
    taken.extend(before.news.iter().filter(|notice| !after.news.contains(notice)).cloned());
    let read_to = after.position.background;
    let has_read = read_to > before.position.background;
    Receipt {
        notices: taken.into(),
        outcome: outcome(after.reported).filter(|_| after.reported != before.reported),
        files_of: if after.unlisted.is_empty() { before.unlisted } else { Cow::default() },
        has_matched: after.last_match != before.last_match,
        output: has_read.then_some((before.position, read_to)).into_iter().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Guards against a second run of a command whose record release 0.1 had dropped.
    #[test]
    fn a_client_whose_list_is_full_may_have_had_earlier_writes() {
        let write = |client, number| (ClientId(client), number, 100 + number, v1::Done::Command(9));
        let latest = (3..11).map(|number| write(1, number)).chain([write(2, 20)]).collect();
        let clients = writes(v1::Writes { latest, horizon: 5 }, [None, Some(9)], |_| None).clients;
        assert_eq!([clients[0].3, clients[1].3], [(None, 103), (None, 5)]);
        assert_eq!(clients[0].4[..2], [(3, Done::Accepted(9)), (4, Done::Sent(Some(9), false))]);
    }
}
