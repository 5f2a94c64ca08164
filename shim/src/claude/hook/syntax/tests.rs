use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;

#[test]
fn operators_count_only_where_the_shell_would_see_them() {
    use Construct::*;
    for (line, bash, fish) in [
        ("ls 'a;b' \"c|d\" e\\&f", None, None),
        ("ls; x", Some(Chaining(";")), Some(Chaining(";"))),
        ("ls 2>&1", Some(Redirection), Some(Redirection)),
        ("ls \"`x`\"", Some(Substitution("`")), None),
        ("ls \"$(x)\"", Some(Substitution("$(")), Some(Substitution("$("))),
        (r"ls 'a\'; x; '\'", Some(Chaining(";")), None),
        (r"ls '\'' ; x ; '\'", None, Some(Chaining(";"))),
    ] {
        assert_eq!(
            [Dialect::Bash, Dialect::Fish].map(|dialect| split(line, dialect).err()),
            [bash, fish],
            "{line}"
        );
    }
}

/// Whatever is accepted runs nothing else in the real shell, and gives the words that it
/// should.
#[test]
fn the_real_shells_agree() {
    let pieces = [
        " ",
        " ",
        "a",
        "é",
        "'",
        "'",
        "\"",
        "\"",
        "\\",
        "\\",
        ";",
        "&",
        "(",
        ")",
        "`",
        "$",
        "${",
        "}",
        "{",
        "[",
        "]",
        "#",
        "!",
        ">",
        "=",
        ":",
        "\t",
        "bad",
        ";bad;",
        "$(bad)",
        "(bad)",
        "{Z..a}",
        "{Y..a..3}",
        "{1..3}",
        "..",
        "'$(bad)'",
    ];
    let lines = prop::collection::vec(prop::sample::select(pieces.to_vec()), 1..9);
    let folder = tempfile::tempdir().unwrap();
    for (dialect, shell, flag) in [
        (Dialect::Bash, "bash", "--norc"),
        (Dialect::Zsh, "zsh", "-f"),
        (Dialect::Fish, "fish", "--no-config"),
    ] {
        let mut runner = TestRunner::deterministic();
        let lines = (0..20_000)
            .map(|_| format!("show {}", lines.new_tree(&mut runner).unwrap().current().concat()));
        let lines: Vec<_> = lines.filter(|line| split(line, dialect).is_ok()).take(1500).collect();
        let mut script = match dialect {
            Dialect::Fish => {
                "function show; printf '<%s>' start $argv; end; function bad; touch ran; end\n"
            }
            _ => "show() { printf '<%s>' start \"$@\"; }; bad() { touch ran; }\n",
        }
        .to_owned();
        script.extend(
            lines.iter().map(|line| format!("eval {}\necho\n", cleat_proto::text::quote([line]))),
        );
        std::fs::write(folder.path().join("script"), script).unwrap();
        let mut run = Command::new(shell);
        let Ok(output) =
            run.args([flag, "script"]).current_dir(&folder).env("HOME", folder.path()).output()
        else {
            assert!(std::env::var_os("CI").is_none(), "{shell} is not installed");
            eprintln!("skipped: {shell} is not installed");
            continue;
        };
        let shown = String::from_utf8(output.stdout).unwrap();
        assert_eq!(shown.lines().count(), lines.len(), "{shell}");
        for (line, shown) in lines.iter().zip(shown.lines()) {
            let words = split(line, dialect).unwrap().remove(0).into_iter().skip(1);
            if let Some(words) =
                words.map(|word| Some(format!("<{}>", word.literal()?))).collect::<Option<String>>()
            {
                assert_eq!(shown, format!("<start>{words}"), "{shell}: {line}");
            }
        }
        assert!(
            !folder.path().join("ran").exists() && !folder.path().join("a").exists(),
            "{shell}"
        );
    }
}

#[test]
fn every_command_is_found_wherever_it_is() {
    for (text, programs) in [
        ("a && b || c; d | e & f\ng", "a b c d e f g"),
        ("a \"$(b `c`)\" <(d) ${x:-$(e)}", "c b d e a"),
        ("(a); f() { b; }", "a f { }"),
        (">out 2>&1 a <in; \\\n b", "a b"),
        ("a <<'END' | b\nc $(d)\nEND\ne", "a b e"),
        ("a <<-END\nit's $(b)\n\tEND\nc", "a b c"),
        ("a # b; c\nd 'e; f'", "a d"),
        ("$'a' b\\ c; t\\o'u'\"ch\"", "a touch"),
    ] {
        let commands = parse(text, Dialect::Bash).commands;
        let found: Vec<_> =
            commands.iter().filter_map(|it| Some(&*it.words.first()?.text)).collect();
        assert_eq!(found.join(" "), programs, "{text}");
    }
}

#[test]
fn deep_nesting_is_given_up_on() {
    let script = parse(&"$(".repeat(100_000), Dialect::Bash);
    assert!(script.is_incomplete);
}
