use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The prepared text in short: `⏎` is the call after a line, `↳` the one before it, `±` tidies the
/// job list and `∅` is an empty stdin.
fn sketch(text: &str) -> Option<String> {
    let prepared = with_hooks(text, &outline(text)?);
    let prepared = prepared.strip_suffix(BEFORE_LINE)?.trim_end();
    let signs =
        [(AFTER_LINE, "⏎"), (BEFORE_LINE, "↳"), (TIDY_JOB_LIST, "±"), (" </dev/null ", "∅")];
    Some(signs.iter().fold(prepared.into(), |text: String, (call, sign)| text.replace(call, sign)))
}

#[track_caller]
fn assert_sketches(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(sketch(text).as_deref(), Some(*expected));
    }
}

#[test]
fn hooks_go_between_top_level_lines_and_nowhere_else() {
    assert_sketches(&[
        ("a\n\nb; # it's\nc", "a; ⏎ \n\n↳b;  ⏎ # it's\n↳c; ⏎"),
        ("a &&\nb \\\nc", "a &&\nb \\\nc; ⏎"),
        ("if a\nthen b\nelif c; then d\nelse e; fi", "if a\nthen b\nelif c; then d\nelse e; fi; ⏎"),
        ("f() {\na\n}\nfunction g { b; }", "f() {\na\n}; ⏎ \n↳function g { b; }; ⏎"),
        ("case a in\n(b|c) d;;\ne) ;&\n*) f\nesac", "case a in\n(b|c) d;;\ne) ;&\n*) f\nesac; ⏎"),
        ("for ((;;))\ndo a; done\nb=(c\nd)", "for ((;;))\ndo a; done; ⏎ \n↳b=(c\nd); ⏎"),
        ("[[ a =~ (b|c) &&\nd < e ]]", "[[ a =~ (b|c) &&\nd < e ]]; ⏎"),
    ]);
}

#[test]
fn nothing_is_put_into_quoted_text() {
    for text in [
        "a 'b &\nc' \"d &\n$(e \")\") \\\" &\" $'f\\' &\n'",
        "a `b &\nc` ${d:-'}' &\n} $((1 &\n2)) $[3 & 4] $$ e#f",
        "a $(case b in c) d;; esac # )\n) <(e &\n) !(f|g)",
        "a &>b 2>&1 <&- >|c <<<d\\&",
    ] {
        assert_eq!(sketch(text), Some(format!("{text}; ⏎")));
    }
    assert_sketches(&[
        (
            "a <<E <<-'F'\nb &\\\nE\nE\n\tc\\\n\tF\nd",
            "a <<E <<-'F'; ⏎ \nb &\\\nE\nE\n\tc\\\n\tF\n↳d; ⏎",
        ),
        ("a=$(b <<E\n)'\nE\n)", "a=$(b <<E\n)'\nE\n); ⏎"),
    ]);
}

#[test]
fn a_here_document_ends_at_its_word_with_the_quotes_that_are_quoted() {
    for (word, in_body, terminator) in [
        (r#""a'b""#, "ab", "a'b"),
        (r#""c\d\$""#, "cd$", r"c\d$"),
        (r#"e\"f"#, "ef", r#"e"f"#),
        (r#"'g\"'"#, "g", r#"g\""#),
        ("E\\\nF", "h\\\nEF", "EF"),
    ] {
        let body = format!("{in_body}\n{terminator}");
        let expected = format!("a <<{word}; ⏎ \n{body}\n↳b; ⏎");
        assert_eq!(sketch(&format!("a <<{word}\n{body}\nb")), Some(expected));
    }
}

#[test]
fn the_line_after_a_pipeline_still_finds_its_statuses() {
    assert_sketches(&[
        ("a | b\nc\nd", "{ a | b\nc; }; ⏎ \n↳d; ⏎"),
        ("a | b; c\nd", "a | b; c; ⏎ \n↳d; ⏎"),
    ]);
}

#[test]
fn a_job_gets_an_empty_stdin_unless_it_has_one_from_elsewhere() {
    assert_sketches(&[
        ("a <b &", "∅a <b & ⏎"),
        ("a; b && c | d & e", "a; ±∅b && ∅c | d & e; ⏎"),
        ("f() { (a) >b & }", "f() { (a)∅ >b & }; ⏎"),
        ("while a; do b & done <c", "while a; do b & done <c; ⏎"),
        ("a | { b & }; (c &)", "a | { b & }; (c &); ⏎"),
    ]);
}

#[test]
fn text_that_is_incomplete_or_unknown_is_left_alone() {
    let deep = "$(".repeat(100_000);
    for text in [
        "a 'b",
        "a |",
        "a \\",
        "a <<E\nb",
        "a <<$'E'\n$E\nE",
        "if a",
        "fi",
        "a $(b |)",
        "coproc a",
        "a[b #c]=d",
        &deep,
    ] {
        assert_eq!(prepare_for_bash(text), b"", "{text}");
    }
}

#[test]
fn needs_come_from_commands_and_not_from_their_arguments() {
    for (text, expected) in [
        ("f() { return; break; }; echo return set -n", ""),
        ("a || return 1", "return"),
        ("(return 2>/dev/null) || main", "call-stack"),
        ("for a; do while b; do break 2; done; done", ""),
        ("for a; do continue 2; done", "no-loop"),
        ("set -Eeuo pipefail; set -- -n", "errexit errtrace"),
        ("while a; do b & done <c; echo $LINENO ${FUNCNAME[0]}", "quiet-jobs"),
        ("a <\"${b:?}\"; echo ${c} $?", "required-variables"),
        ("set -o noexec", "own-shell"),
        ("while a; do jobs; done", "job-list"),
    ] {
        assert_eq!(needs(text, &outline(text).unwrap()).join(" "), expected, "{text}");
    }
}

const PIECES: &[&str] = &[
    "a", "é", " ", "\n", ";", ";;", "&", "|", "(", ")", "{ ", "}", "$", "'", "\"", "\\", "`", "#",
    "<", "<<", "=", "[[ ", " ]]", "if ", "then ", "fi", "case ", " in ", "esac", "for ", "do ",
    "done",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000, rng_seed: RngSeed::Fixed(11), ..Default::default()
    })]

    #[test]
    fn any_text_keeps_its_characters_and_its_lines(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..10),
    ) {
        let text = pieces.concat();
        if let Some(outline) = outline(&text) {
            let prepared = with_hooks(&text, &outline);
            let mut characters = prepared.chars();
            prop_assert!(text.chars().all(|wanted| characters.any(|found| found == wanted)));
            prop_assert_eq!(prepared.matches('\n').count(), text.matches('\n').count() + 2);
        }
    }
}
