//! A grammar of everyday shell: simple statements, and constructs that hold other statements.
//!
//! Every text ends by itself, reads nothing from the terminal, and gives the same output each time.
//! So whatever runs beside something else sends both its streams down one pipe, or to a file.
//! Tracing stops before a job starts, since it would show process ids.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::Shell;

/// The only statement that may cost the session its shell.
pub const EXIT: &str = "exit 7";

/// First lines that make a command a script.
pub const STRICT_MODES: &[&str] = &[
    "set -e\n",
    "set -euo pipefail\n",
    "set -e; trap 'echo script left with $?' EXIT\n",
    "trap 'echo script left with $?' EXIT; set -eu\n",
    "set -e; trap 'echo script left; exit 7' EXIT\n",
    "set -e; trap 'echo error $? on $LINENO' ERR\n",
];

/// A failing case shrinks towards the start of each list, so the plainest entries come first.
const SUCCESSES: &[&str] = &[
    "echo word",
    "echo status $?",
    "echo line $LINENO",
    "echo problem >&2",
    "true",
    ": last; echo $_",
    "printf 'two\\nlines\\n'",
    "echo \"it's\" '$text!' \\# {1..3}",
    "value='a b:c'",
    "export value=exported; sh -c 'echo $value'",
    "printf '<%s>' ${value-none} \"$@\"; echo",
    "set -- one 'two words'",
    "IFS=:",
    "echo note >note; echo no*",
    "{ cat <<END\nvalue is ${value-}\nEND\n}",
    "read -r first rest <<<'a b:c'; echo $first",
    "set +x; sh -c 'exit 5' & wait $! || echo job $?",
    "set +x; cat & wait",
];

const FAILURES: &[&str] = &[
    "false",
    "(exit 3)",
    "sh -c 'exit 4'",
    "! true",
    "false && true",
    "[[ -e absent ]]",
    "((0))",
    "value=$(exit 5)",
    "{ (exit 6) | true; } 2>/dev/null",
    "set +x; sh -c 'exit 5' & wait $!",
    "absent-program",
    "cd absent",
    "echo lost >absent/file",
    EXIT,
];

/// Errors that the shell itself finds. Each gives up a statement, a line or the whole text.
const ERRORS: &[&str] = &[
    "echo ${absent:?}",
    "echo ${1:?needs an argument}",
    "echo $absent",
    "echo $((8 / 0))",
    "echo ${bad name}",
    "readonly limit=1; limit=2",
    ". ./absent",
    "eval 'if then'",
    "echo (",
    "elif",
];

const SETTINGS: &[&str] = &[
    "set -e",
    "set +e",
    "set -u",
    "set -o pipefail",
    "set -x",
    "set +x",
    "set -a",
    "set -o noclobber",
    "trap 'echo error $?' ERR",
    "trap 'echo error on $LINENO; false' ERR",
    "trap - ERR",
    "trap 'echo interrupted' INT TERM",
    "trap 'echo step >&2' DEBUG",
    "trap",
    "exec >>log",
    "exec 2>/dev/null",
    "exec </dev/null",
    "exec 3>&1; echo three >&3",
];

const BASH_STATEMENTS: &[&str] = &[
    "set -E",
    "set -o errtrace; trap 'echo \"$BASH_COMMAND\" in ${FUNCNAME[*]-}' ERR",
    "echo in ${FUNCNAME[*]-}",
    "echo pipeline ${PIPESTATUS[*]-0}",
    "trap -p ERR",
    "shopt -s inherit_errexit",
    "shopt -s lastpipe",
    "shopt -s nocasematch",
    "shopt -s failglob; echo *.absent",
    "shopt -s extglob\necho @(absent|missing)",
    "shopt -s expand_aliases; alias say=echo\nsay aliased",
];

const ZSH_STATEMENTS: &[&str] = &[
    "echo pipeline ${pipestatus[*]:-0}",
    "echo *.absent =word",
    "setopt err_return",
    "setopt sh_word_split",
    "setopt ksh_arrays",
    "setopt local_options local_traps",
    "setopt nomatch; echo *.absent",
    "TRAPZERR() { echo error $?; }",
];

/// `BODY` stands for the statements inside, `QUOTED` for the same as one word, and `NAME` for a
/// name that no construct in them uses.
const CONSTRUCTS: &[&str] = &[
    "{ BODY; }",
    "{\nBODY\n}",
    "( BODY )",
    "NAME() { BODY; }; NAME",
    "NAME() {\nlocal value=local\nBODY\n}\nNAME argument",
    "NAME() { BODY; return 9; }; NAME || echo returned $?",
    "{ BODY; } && echo and",
    "{ BODY; } || echo or $?",
    "! { BODY; }",
    "if BODY; then echo then; else echo else $?; fi",
    "if true; then\nBODY\nfi",
    "case word in w*) BODY ;; esac",
    "for round in 1 2; do BODY; done",
    "while BODY; do break; done",
    "while read -r row; do BODY; done <<NAME\nrow\nNAME\ntrue",
    "eval QUOTED",
    "printf '%s\\n' QUOTED >|NAME; . ./NAME",
    "NAME=$( BODY ); echo \"$NAME\"",
    "{ BODY; } >NAME.log 2>&1",
    "{ BODY; } 2>&1 | cat",
    "{ echo row; } 2>/dev/null | { read -r row; BODY; }",
    "{ cat <( { BODY; } 2>&1 4>&1 ); } 2>/dev/null",
    "set +x; { BODY; } >NAME.log 2>&1 & wait $!",
    "( trap 'echo subshell left with $?' EXIT; BODY )",
];

const ZSH_CONSTRUCTS: &[&str] = &["() { BODY; }", "{ BODY; } always { echo always; }"];

/// The text of a command.
pub fn command(shell: Shell) -> impl Strategy<Value = String> {
    let first_line = prop_oneof![Just(""), select(STRICT_MODES)];
    let nested = statement(shell).prop_recursive(3, 8, 2, move |inner| construct(shell, inner));
    (first_line, list(nested, 5)).prop_map(|(first_line, rest)| format!("{first_line}{rest}"))
}

fn statement(shell: Shell) -> impl Strategy<Value = String> {
    let dialect = if shell == Shell::Zsh { ZSH_STATEMENTS } else { BASH_STATEMENTS };
    prop_oneof![
        6 => select(SUCCESSES),
        3 => select(FAILURES),
        3 => select(SETTINGS),
        1 => select(dialect),
        1 => select(ERRORS),
    ]
    .prop_map(String::from)
}

/// Statements inside up to two constructs. Allowing none lets a failing case shrink to its core.
fn construct(shell: Shell, inner: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    let dialect = if shell == Shell::Zsh { ZSH_CONSTRUCTS } else { &[] };
    let templates = vec(select([CONSTRUCTS, dialect].concat()), 0..=2);
    (templates, list(inner, 3)).prop_map(|(templates, body)| templates.into_iter().fold(body, fill))
}

fn fill(body: String, template: &str) -> String {
    // A body is longer than any body inside it.
    let name = format!("name{}", body.len());
    let quoted = format!("'{}'", body.replace('\'', r"'\''"));
    template.replace("NAME", &name).replace("QUOTED", &quoted).replace("BODY", &body)
}

/// Up to `most` statements. Sharing a line matters, since some errors give up the rest of theirs.
fn list(statement: impl Strategy<Value = String>, most: usize) -> impl Strategy<Value = String> {
    (vec(statement, 1..=most), select(&["; ", "\n"]))
        .prop_map(|(statements, separator)| statements.join(separator))
}
