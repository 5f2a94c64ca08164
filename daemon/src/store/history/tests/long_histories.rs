//! Old commands stay readable, though only the recent ones are in memory.

use super::*;

#[test]
fn a_range_of_any_age_can_be_selected() {
    let mut store = Store::new();
    let mut session = store.open(STORED);
    let mut ranges = vec![session.run(1..=3)];
    store.without(&store.folder.log(), || ranges.push(session.run(4..=6)));
    ranges.extend((0..1100).map(|number| session.run(number..=number + 99)));
    for _ in 0..2 {
        assert_eq!(session.read(ranges[0].clone()), [text(1..=3)]);
        assert_eq!(session.read(ranges[1].clone()), [gap(4..=6)]);
        let all: String = (0..1100).map(|number| lines(number..=number + 99)).collect();
        assert!(read(session.history.select(&ranges[2..])) == [Read::Text(all)]);
        session = store.crash(session);
    }
    assert_eq!((store.output(3), store.latest_ids(2)), (vec![text(0..=99)], vec![1101, 1102]));
    fs::remove_file(store.folder.journal()).unwrap();
    session = store.crash(session);
    assert_eq!(session.read(ranges[0].clone()), [Read::Gap(30, None)]);
}

#[test]
fn a_stored_command_comes_with_what_its_background_job_printed() {
    let store = Store::new();
    let mut session = store.open(STORED);
    session.run(1..=2);
    session.history.append(b"$ ", Source::Shell);
    session.history.append(lines(3..=4).as_bytes(), Source::Background);
    session.run(5..=6);
    assert_eq!((store.output(1), store.output(2)), (vec![text(1..=4)], vec![text(5..=6)]));
    assert!(store.find(5000).unwrap_err().contains("whose latest command is 2"));
    assert!(Store::new().find(1).unwrap().is_none());
}

#[test]
fn opening_reads_only_the_end_of_the_journal() {
    let store = Store::new();
    let mut session = store.open(STORED);
    (0..600).for_each(|_| _ = session.run(1..=1));
    assert_eq!(session.history.closed.len(), MOST_SECTIONS);
    session.close();
    // Whoever reads as far back as this record gets an error.
    let journal = fs::read_to_string(store.folder.journal()).unwrap();
    let later_format = journal.replacen('\n', "\n{\"opened\":{\"format\":99}}\n", 1);
    fs::write(store.folder.journal(), later_format).unwrap();

    let past = store.open(STORED).past;
    assert_eq!((past.entries.len(), past.entries[0].id, past.last_id), (256, 345, 600));
    assert_eq!((store.latest_ids(1), store.output(2)), (vec![600], vec![text(1..=1)]));
    assert!(store.find(0).unwrap_err().contains("format 99"));
}
