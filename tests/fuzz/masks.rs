//! Any output is masked the same however it is cut, and a value that follows it is masked too.
#![no_main]

use std::sync::LazyLock;

use cleat_daemon::fuzzing::{Framer, Masker, Masks};

const VALUE: &str = "made/up+7";

static MASKS: LazyLock<Masks> = LazyLock::new(|| {
    let values = [("ONE", VALUE), ("SHORT", "abcabc"), ("LINES", "first\nthe-second-is-long")];
    Masks::new(&values.map(|(name, value)| (name.into(), value.into())).into(), true).unwrap()
});

fn mask(bytes: &[u8], chunk: usize) -> String {
    let (mut framer, mut masker, mut shown) = (Framer::default(), Masker::default(), Vec::new());
    let mut feed = |whole: &[u8]| shown.extend(masker.push(&MASKS, whole));
    bytes.chunks(chunk).for_each(|chunk| framer.push(chunk, &mut feed));
    feed(&framer.take_rest());
    shown.extend(masker.release(&MASKS));
    String::from_utf8_lossy(&shown).into_owned()
}

/// Whether `bytes` may end in half an escape sequence, which would take the start of what follows.
fn may_end_in_half_sequence(bytes: &[u8]) -> bool {
    bytes.iter().rfind(|byte| !matches!(byte, b' '..=b'?' | b'[')) == Some(&0x1b)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [chunk, bytes @ ..] = bytes else { return };
    let separator = if may_end_in_half_sequence(bytes) { "\n" } else { "" };
    let bytes = &[bytes, separator.as_bytes(), VALUE.as_bytes()].concat();
    let shown = mask(bytes, usize::MAX);
    // The value's start can be part of another secret, so its last character is what tells.
    assert!(!shown.ends_with('7'), "{shown:?}");
    assert_eq!(mask(bytes, usize::from(chunk % 16) + 1), shown);
});
