use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::engine::escape::Framer;

const VALUE: &str = "made/up+välue \"7\"";
const LINES: &str = "first line\nthe-second-line-is-long\n";

fn masks() -> Masks {
    let values = [("ONE", VALUE), ("LINES", LINES), ("SHORT", "abcabc"), ("LONG", "abcabcab9")];
    Masks::new(&values.map(|(name, value)| (name.into(), value.into())).into(), true).unwrap()
}

fn masked(text: &str) -> String {
    masks().mask(text.into())
}

/// A made-up token, put together here so that no scanner finds one in this file.
fn token() -> String {
    ["ghp", &"x7Kq".repeat(9)].join("_")
}

fn key() -> String {
    let line = "bWFkZS11cCBrZXkgMTIz".repeat(3);
    format!("-----BEGIN {0} KEY-----\r\n{line}\r\n{line}\r\n-----END {0} KEY-----", "PRIVATE")
}

#[test]
fn each_form_of_a_value_is_masked() {
    for form in [
        VALUE,
        "made%2Fup%2Bv%C3%A4lue%20%227%22",
        "made%2fup%2bv%c3%a4lue+%227%22",
        r#"made/up+välue \"7\""#,
        r#"made\/up+v\u00e4lue \"7\""#,
        r"made/up\u002Bv\u00E4lue \u00227\u0022",
    ] {
        assert_eq!(masked(&format!("<{form}>")), "<[secret ONE]>", "{form}");
    }
    assert_eq!(
        masked("\x1b[31mmade\x1b[m\x1b[K/up+välue \"7\"."),
        "\x1b[31m[secret ONE]\x1b[m\x1b[K."
    );
    assert_eq!(masked("\x1b]0;abcabc\x07abcabcab9"), "\x1b]0;[secret SHORT]\x07[secret LONG]");
    assert_eq!(masked(&LINES.replace('\n', "\r\n")), "[secret LINES]\r\n");
    assert_eq!(masked("2: the-second-line-is-long"), "2: [secret LINES]");
}

#[test]
fn base64_is_masked_at_any_offset_and_wrapped_anywhere() {
    for before in 0..60 {
        let encoded = BASE64_STANDARD.encode(format!("{}{VALUE}!!!", "-".repeat(before)));
        let wrapped = encoded.as_bytes().chunks(64).collect::<Vec<_>>().join(&b"\r\n"[..]);
        let shown = masked(str::from_utf8(&wrapped).unwrap()).replace("\r\n", "");
        let (head, tail) = shown.split_once("[secret ONE]").unwrap();
        assert!(encoded.len() - head.len() - tail.len() >= VALUE.len() * 4 / 3 - 1, "{shown}");
    }
}

#[test]
fn shapes_are_masked_and_what_only_resembles_them_is_not() {
    assert_eq!(masked(&format!("a={}\nb", token())), "a=[secret token]\nb");
    let shown = masked(&key());
    assert!(shown.contains("KEY-----\r\n[secret private key]\r\n-----END"), "{shown}");
    let header = key().lines().next().unwrap().to_owned();
    for text in [
        "task-runner-configuration-file-0123456789-0123456789-0123456789",
        "sk-proj-a-long-name-with-only-small-letters-in-it",
        "3f786850e387550fdab836ed7e6dc881de23001b 123e4567-e89b-12d3-a456-426614174000",
        "ASIAPacificRegionName abc\nabc",
        &format!("starts_with(\"{header}\") {header} is how a key starts"),
    ] {
        assert_eq!(masked(text), text);
    }
}

#[test]
fn what_follows_a_key_is_not_taken_for_another() {
    let checksum = format!("\r\n{}  id", "3f786850".repeat(8));
    assert_eq!(masked(&(key() + &checksum)), masked(&key()) + &checksum);
}

#[test]
fn the_rest_of_a_secret_is_masked_after_its_start_was_released() {
    let (masks, mut masker) = (masks(), Masker::default());
    assert_eq!(masker.push(&masks, b"> made/up"), b"> ");
    assert_eq!(masker.release(&masks), b"made/up");
    assert_eq!(masker.push(&masks, "+välue \"7\"!".as_bytes()), b"[secret ONE]!");
    assert_eq!(masker.push(&masks, b"done m\r\n"), b"done m\r\n");
}

fn masking() -> Masking {
    let mut masking = Masking::default();
    masking.set_masks(masks().into());
    masking
}

/// Guards against showing the start of a secret at once because it follows a second of silence.
#[test]
fn a_hold_is_timed_from_its_own_start() {
    let (mut masking, at) = (masking(), |seconds| Moment::default() + Duration::from_secs(seconds));
    assert_eq!(*masking.push(at(1), None, b"> "), *b"> ");
    assert!(masking.push(at(5), None, b"made").is_empty());
    assert!(masking.push(at(6), None, b"/up").is_empty());
    assert_eq!(masking.deadline(), Some(at(5) + LONGEST_HOLD));
}

/// A command such as `head -c` can end in the middle of a sequence.
#[test]
fn half_a_sequence_before_a_release_does_not_hide_the_next_secret() {
    for half in ["\x1b", "\x1b[", "\x1b[1;3", "\x1b("] {
        let (mut masking, now) = (masking(), Moment::default());
        assert_eq!(masking.push(now, None, half.as_bytes()), half.as_bytes());
        assert_eq!(masking.release(None), b"");
        let line = format!("{VALUE}.");
        assert_eq!(*masking.push(now, None, line.as_bytes()), *b"[secret ONE].", "{half:?}");
    }
}

#[test]
fn secrets_that_overlap_are_each_masked_however_they_are_cut() {
    for (text, shown) in [
        (token() + VALUE, "[secret token][secret ONE]"),
        ("abcabcabcab9.".into(), "[secret SHORT][secret LONG]."),
    ] {
        for cut in 0..text.len() {
            assert_eq!(in_pieces(&MASKS, text.as_bytes(), vec![cut]), shown.as_bytes(), "{cut}");
        }
    }
}

#[test]
fn a_token_that_was_released_does_not_go_on_into_later_output() {
    let (masks, mut masker) = (masks(), Masker::default());
    assert_eq!(masker.push(&masks, token().as_bytes()), b"");
    assert_eq!(masker.release(&masks), b"[secret token]");
    assert_eq!(masker.push(&masks, b"later "), b"later ");
}

/// The result for `text`, cut at each of `cuts` and saved and restored there.
fn in_pieces(masks: &Masks, text: &[u8], mut cuts: Vec<usize>) -> Vec<u8> {
    let (mut framer, mut masker, mut shown) = (Framer::default(), Masker::default(), Vec::new());
    cuts.iter_mut().for_each(|cut| *cut %= text.len() + 1);
    cuts.extend([0, text.len()]);
    cuts.sort_unstable();
    for pair in cuts.windows(2) {
        framer.push(&text[pair[0]..pair[1]], |whole| shown.extend(masker.push(masks, whole)));
        masker = Masker::restore(masker.save());
    }
    [shown, masker.push(masks, &framer.take_rest()), masker.release(masks)].concat()
}

fn made_of(pieces: Vec<String>) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(pieces), 0..24).prop_map(|pieces| pieces.concat())
}

static MASKS: std::sync::LazyLock<Masks> = std::sync::LazyLock::new(masks);
const NOISE: [&str; 11] = [
    " ",
    "\r\n",
    "\n",
    "\x1b[1m",
    "\x1b[H",
    "\x1b]0;m\x07",
    "é",
    "ghp_",
    "made/",
    "bWFk",
    "QUJDREVGR0g1",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(13), cases: 1000, ..Default::default()
    })]

    #[test]
    fn no_split_changes_the_result(
        text in made_of({
            let encoded = BASE64_STANDARD.encode(VALUE);
            let parts = [VALUE, &VALUE[5..], LINES, "abc", "ab9", &encoded[..9], &encoded[9..]];
            let whole = [token(), key(), "\n".repeat(70)];
            parts.into_iter().chain(NOISE).map(String::from).chain(whole).collect()
        }),
        cuts in prop::collection::vec(any::<usize>(), 1..60),
    ) {
        let whole = in_pieces(&MASKS, text.as_bytes(), Vec::new());
        prop_assert!(!String::from_utf8_lossy(&whole).contains(VALUE));
        let pieces = in_pieces(&MASKS, text.as_bytes(), cuts);
        prop_assert_eq!(String::from_utf8_lossy(&pieces), String::from_utf8_lossy(&whole));
    }

    #[test]
    fn text_without_a_secret_passes_unchanged(
        text in prop_oneof![
            made_of(NOISE[..10].iter().map(ToString::to_string).collect())
                .prop_map(String::into_bytes),
            any::<Vec<u8>>(),
        ],
        length in 1..20_usize,
    ) {
        let (mut masker, mut shown) = (Masker::default(), Vec::new());
        for piece in text.chunks(length) {
            shown.extend(masker.push(&MASKS, piece));
        }
        shown.extend(masker.release(&MASKS));
        prop_assert_eq!(shown, text);
    }
}
