//! Whatever is lost is told, later lines keep their numbers, and no id is used twice.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn truncate(path: &Path, length: u64) {
    fs::File::options().write(true).open(path).unwrap().set_len(length).unwrap();
}

#[test]
fn a_loss_in_the_middle_is_told_live_closed_and_after_a_reboot() {
    for unusable in [Folder::log, Folder::journal] {
        let mut store = Store::new();
        let mut session = store.open(STORED);
        session.run(1..=1);
        store.without(&unusable(&store.folder), || {
            session.begin();
            session.print(1..=50_000);
            session.flush();
        });
        session.print(50_001..=100_000);
        let range = session.end();
        let expected = [gap(1..=50_000), text(50_001..=100_000)];
        assert!(
            session.history.take_failure().is_some() && session.history.take_failure().is_none()
        );
        assert_eq!(session.read(range), expected);
        session.close();
        store.reboot();
        assert_eq!((store.output(1), store.output(2)), (vec![text(1..=1)], expected.into()));
    }
}

#[test]
fn one_loss_over_many_commands_is_divided_among_them() {
    let mut store = Store::new();
    let mut session = store.open(STORED);
    session.begin();
    session.print(1..=10);
    session.flush();
    store.without(&store.state(), || {
        session.print(11..=30);
        session.end();
        session.run(1..=7);
        session.begin();
        session.print(1..=5);
        session.flush();
    });
    session.print(6..=9);
    session.end();
    store.reboot();
    assert_eq!(store.output(1), [text(1..=10), gap(11..=30)]);
    assert_eq!(store.output(2), [gap(1..=7)]);
    assert_eq!(store.output(3), [gap(1..=5), text(6..=9)]);
}

#[test]
fn a_loss_that_reaches_into_a_cut_makes_one_gap_with_it() {
    let store = Store::new();
    let mut session = store.open(Policy { cap: 1_000_000, ..STORED });
    session.begin();
    session.print(1..=20_000);
    session.flush();
    store.without(&store.folder.log(), || {
        session.print(20_001..=260_000);
        session.flush();
    });
    session.print(260_001..=300_000);
    session.end();
    assert_eq!(store.output(1), [text(1..=20_000), gap(20_001..=260_000), text(260_001..=300_000)]);
}

#[test]
fn a_disk_that_cannot_keep_up_costs_output_and_says_so() {
    let mut store = Store::new();
    let mut session = store.open(Policy { cap: 1 << 30, ..STORED });
    let (release, held) = std::sync::mpsc::channel::<()>();
    drop(store.disk.then(move || held.recv()));
    session.begin();
    let line = [&[b'x'; 999][..], b"\n"].concat().repeat(50);
    (0..600).for_each(|_| session.history.append(&line, Source::Command));
    drop(release);
    session.flush();
    session.print(1..=5);
    session.end();
    assert_eq!(session.history.take_failure().unwrap(), "the disk cannot keep up");
    store.reboot();
    let [Read::Text(head), Read::Gap(bytes, lines), tail] = &store.output(1)[..] else { panic!() };
    assert_eq!(
        (head.len() as u64 + bytes, *lines, tail),
        (30_000_000, Some(bytes / 1000), &text(1..=5))
    );
}

#[test]
fn records_of_a_closed_session_are_written_once_that_is_possible() {
    let mut store = Store::new();
    let mut session = store.open(STORED);
    session.run(1..=1);
    store.without(&store.state(), || {
        session.run(1..=3);
        session.close();
    });
    // The next session may open before the next try.
    let mut session = store.open(STORED);
    assert_eq!(session.last_id, 2);
    session.run(4..=6);
    store.reboot();
    assert_eq!((store.output(2), store.output(3)), (vec![gap(1..=3)], vec![text(4..=6)]));
}

#[test]
fn records_that_wait_for_room_are_bounded_and_the_latest_survive() {
    let mut store = Store::new();
    let mut session = store.open(STORED);
    session.begin();
    session.print(1..=2);
    session.flush();
    store.without(&store.folder.journal(), || {
        session.end();
        (0..2000).for_each(|_| _ = session.run(1..=3));
    });
    session.close();
    store.reboot();
    assert!((100..1000).contains(&store.latest_ids(5000).len()));
    assert!(store.find(2).unwrap_err().contains("command_id 2 is not stored"));
    assert!(matches!(store.output(1)[..], [Read::Gap(_, None)]), "its end is not known");
    assert_eq!((store.output(2001), store.open(STORED).last_id), (vec![gap(1..=3)], 2001));
}

#[test]
fn ids_are_consecutive_after_a_close_and_never_repeat_after_a_power_cut() {
    for policy in [STORED, Policy { is_stored: false, ..STORED }] {
        let mut store = Store::new();
        let mut session = store.open(policy);
        session.run(1..=1);
        session.history.note_id(2);
        session.close();
        store.reboot();
        let mut session = store.open(policy);
        assert_eq!(session.last_id, 2);
        (0..1500).for_each(|_| session.begin());
        store.disk.then(|| ()).blocking_recv().unwrap();
        store.reboot();
        assert!(store.open(policy).last_id >= 1502);
        assert_eq!(store.folder.exists(), policy.is_stored);
    }
}

#[test]
fn without_history_what_has_left_memory_is_a_counted_gap() {
    let mut store = Store::new();
    let mut session = store.open(Policy { is_stored: false, ..STORED });
    let [first, second] = [session.run(1..=5), session.run(1..=50_000)];
    for _ in 0..2 {
        assert_eq!(session.read(first.clone()), [gap(1..=5)]);
        let [Read::Gap(bytes, lines), Read::Text(rest)] = &session.read(second.clone())[..] else {
            panic!()
        };
        assert_eq!((bytes + rest.len() as u64, *lines), (500_000, Some(bytes / 10)));
        session = store.crash(session);
    }
}

#[test]
fn a_deleted_history_folder_comes_back_private_and_tells_what_it_held() {
    let mut store = Store::new();
    let mut session = store.open(STORED);
    session.history.set_resumption(Resumption::default());
    let first = session.run(1..=5);
    session.begin();
    session.print(1..=1000);
    session.flush();
    fs::remove_dir_all(store.state().join("history")).unwrap();
    session.print(1001..=50_000);
    let second = session.end();
    assert_eq!(session.read(first), [gap(1..=5)]);
    assert_eq!(session.read(second), [gap(1..=1000), text(1001..=50_000)]);
    assert!(store.folder.resumption().is_some());
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [&store.state().join("history"), &store.folder.0, &store.folder.log()]
            .map(|path| mode(path)),
        [0o700, 0o700, 0o600]
    );

    session.close();
    store.reboot();
    assert!(store.find(1).unwrap_err().contains("not stored"));
    assert_eq!(store.open(STORED).last_id, 2);
}

#[test]
fn a_deleted_state_folder_is_not_created_again() {
    let store = Store::new();
    let mut session = store.open(STORED);
    session.run(1..=1);
    fs::remove_dir_all(store.state()).unwrap();
    session.run(1..=1);
    assert!(session.history.take_failure().is_some());
    session.close();
    assert!(!store.state().exists());
}

#[test]
fn a_truncated_log_gives_a_gap_even_after_the_file_has_grown_again() {
    let mut store = Store::new();
    let mut session = store.open(STORED);
    session.run(1..=100);
    session.close();
    truncate(&store.folder.log(), "$ command\r\n".len() as u64 + 400);
    let expected = [text(1..=40), Read::Gap(600, None)];
    assert_eq!(store.output(1), expected);
    store.open(STORED).run(1..=200);
    store.reboot();
    assert_eq!((store.output(1), store.output(2)), (expected.into(), vec![text(1..=200)]));
}

#[test]
fn a_truncated_journal_gives_no_command_the_output_of_another() {
    let mut store = Store::new();
    let mut session = store.open(STORED);
    session.run(1..=5);
    session.run(6..=9);
    session.close();
    let journal = fs::read_to_string(store.folder.journal()).unwrap();
    truncate(&store.folder.journal(), journal.find("ended").unwrap() as u64);
    assert!(matches!(store.output(1)[..], [Read::Gap(..)]));
    store.open(STORED).run(10..=12);
    store.reboot();
    assert!(matches!(store.output(1)[..], [Read::Gap(..)]));
    assert_eq!(store.output(3), [text(10..=12)]);
}

#[test]
fn a_command_that_a_power_cut_ended_keeps_its_output_and_gains_none() {
    let store = Store::cut_off_in_a_command();
    let mut session = store.open(STORED);
    session.history.append(b"a job\r\n", Source::Background);
    session.run(6..=9);
    let command = store.find(1).unwrap().unwrap();
    assert_eq!(command.entry.status, None);
    assert_eq!(read(command.select(&command.extract.ranges[..1])), [text(1..=5)]);
}

#[test]
fn a_crash_costs_only_what_neither_the_disk_nor_memory_had() {
    let mut store = Store::new();
    let mut session = store.open(STORED);
    session.run(1..=1);
    store.disk.stop_writing();
    session.begin();
    session.print(1..=50_000);
    let mut session = store.crash(session);
    assert_eq!(session.past.entries.len(), 2);
    session.end();
    store.reboot();
    let [Read::Gap(bytes, counted), Read::Text(rest)] = &store.output(2)[..] else { panic!() };
    assert_eq!((&lines(1..=50_000)[*bytes as usize..], *counted), (&rest[..], Some(bytes / 10)));
    assert_eq!(rest.len(), Memory::SIZES[0] - 16);
}

#[test]
fn records_that_a_crash_has_repeated_count_once() {
    let store = Store::new();
    let mut session = store.open(STORED);
    session.run(1..=2);
    session.run(3..=4);
    session.close();
    let journal = fs::read_to_string(store.folder.journal()).unwrap();
    fs::write(store.folder.journal(), journal.clone() + journal.split_once('\n').unwrap().1)
        .unwrap();
    assert_eq!((store.latest_ids(9), store.open(STORED).past.entries.len()), (vec![1, 2], 2));
    assert_eq!((store.output(1), store.output(2)), (vec![text(1..=2)], vec![text(3..=4)]));
}

#[test]
fn a_journal_that_cannot_be_read_is_an_error_but_loses_no_session() {
    let mut store = Store::new();
    let mut session = store.open(STORED);
    session.run(1..=2);
    fs::remove_file(store.folder.journal()).unwrap();
    std::os::unix::fs::symlink("journal", store.folder.journal()).unwrap();
    let listing = store.runtime.block_on(latest_commands(&store.disk, store.folder.clone(), 5));
    for error in [listing.unwrap_err(), store.find(1).unwrap_err()] {
        assert!(error.contains("Cannot read") && error.contains("/journal: "), "{error}");
    }
    let session = store.crash(session);
    assert!(session.history.take_failure().unwrap().contains("/journal: "));
    assert_eq!(session.past.entries.len(), 1, "memory still has it");
}
