//! Every way in which a command may differ from the same text under `-c`. `docs/shells.md` gives
//! the reasons.
//!
//! The grammar leaves out three more: `return` outside a function, an `EXIT` trap that stays with
//! the shell because the command is not a script, and asking whether the shell is interactive.

use std::sync::LazyLock;

use regex::Regex;

use super::Outcome;
use crate::support::Shell;

/// What a text may hold, as patterns for the grammar's statements.
const JOB: &str = " & ";
const EVAL_OR_SOURCE: &str = r"eval '|\. \./name";
const UNSET_VARIABLE: &str = r":\?|\$absent";
const BAD_EXPANSION: &str = r"8 / 0|bad name|limit=2|failglob|nomatch|echo \(";
const SYNTAX_ERROR: &str = r"echo \(|elif";

/// A text is not tried if it matches all the patterns of an entry.
const KNOWN_IN_BOTH: &[&[&str]] = &[
    // Under `set -e`, a failure in the error trap ends bash, and does not change zsh's status.
    &["set -e", "LINENO; false"],
    // A script's exit trap runs once its statements have ended, and so outside their redirections.
    &["script left", r"\.log"],
    // Whether the debug trap runs inside that trap differs.
    &["script left", "DEBUG"],
    // A job inside an `eval` or a sourced file is announced, and in zsh one beside it too.
    &[JOB, EVAL_OR_SOURCE],
];

const KNOWN_IN_BASH: &[&[&str]] = &[
    // A fatal error ends only its own line of an `eval` or a sourced file.
    &[EVAL_OR_SOURCE, UNSET_VARIABLE],
    // Under `set -u`, an error that should end only its line is taken for a fatal one.
    &["set -e?u", BAD_EXPANSION],
    // A function's lines count from its own start in a text that reads the call stack.
    &["LINENO", "FUNCNAME", r"\(\) "],
    // `set -E` counts for the whole text, and not only from where it stands.
    &["set -E|errtrace", "ERR", r"\( "],
    // The line after a pipeline is given up with it.
    &[r" \| |! ", BAD_EXPANSION],
    // A job does not ignore SIGINT, which `trap` shows.
    &[JOB, r"trap([;\n']| \))"],
    // A job's end is announced in a text with a syntax error, or with a function and LINENO.
    &[JOB, SYNTAX_ERROR],
    &[JOB, "LINENO", r"\(\) "],
    // A pattern that is parsed before its `shopt` has run gives a message that shows the hooks.
    &["extglob", r"[{(] |\{\n|then|do |esac"],
];

const KNOWN_IN_ZSH: &[&[&str]] = &[
    // `always` blocks also run after an error that ends the script.
    &["always", r"set -e|:\?"],
    // A job's start may be announced, and a subshell's exit trap may be lost.
    &[JOB, "trap|TRAP"],
    // A trace shows the hooks at an `exit`, and around a debug trap.
    &["set -x", r"\(exit|exit 7|DEBUG"],
    // A fatal error may keep the status of a failure before it.
    &[r":\?", r"absent-program|\./absent|return"],
    // Under `set -e`, a fatal error in an `eval` or a sourced file ends the shell.
    &["set -e", EVAL_OR_SOURCE, UNSET_VARIABLE],
    &["set -e", EVAL_OR_SOURCE, BAD_EXPANSION],
    // `zsh -c` gives status 0 after a fatal error in a loop's condition, and cleat gives 1.
    &["do break", UNSET_VARIABLE],
    &["do break", BAD_EXPANSION],
];

/// A test for whether a text is known to differ.
pub fn known_differences(shell: Shell) -> impl Fn(&str) -> bool {
    let own = if shell == Shell::Zsh { KNOWN_IN_ZSH } else { KNOWN_IN_BASH };
    let entries: Vec<Vec<_>> = KNOWN_IN_BOTH
        .iter()
        .chain(own)
        .map(|entry| entry.iter().map(|pattern| Regex::new(pattern).unwrap()).collect())
        .collect();
    move |text| entries.iter().any(|entry| entry.iter().all(|pattern| pattern.is_match(text)))
}

/// Whether `zsh -c` has skipped a script's exit trap, as it does after some errors. cleat always
/// runs it.
pub fn zsh_skipped_exit_trap(shell: Shell, text: &str, plain: &Outcome) -> bool {
    let mut lines = plain.output.iter().chain(&plain.stderr).chain(plain.files.values().flatten());
    shell == Shell::Zsh
        && text.contains("echo script left")
        && !lines.any(|line| line.starts_with("script left"))
}

/// The options that cleat sets for an agent's commands, as flags for the plain shell.
pub fn options(shell: Shell) -> &'static [&'static str] {
    match shell {
        Shell::Zsh => &["-o", "nonomatch", "-o", "noequals", "-o", "rm_star_silent"],
        _ => &[],
    }
}

/// `output` without what may differ.
pub fn comparable(output: &str) -> Vec<String> {
    // A result has no spaces at the end of a line, and no empty lines at either end.
    output
        .trim_start_matches('\n')
        .trim_end()
        .lines()
        .map(|line| ORIGIN.replace_all(line.trim_end(), "").into())
        .collect()
}

/// How a message or a trace says where the shell is. An interactive shell that evaluates a text
/// puts that in other words than `-c` does.
static ORIGIN: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // `bash: eval: line 3: `
        r"^\S*(bash|environment|main|name\d+): ((-c|eval|\S+ trap|\./name\d+): )?(line \d+: )?",
        // `zsh:3: `, and `zsh:cd:3: ` or `cd: `
        r"^\S*(zsh|\(eval\)|\(anon\)|name\d+|TRAPZERR|cd|\.):(\S+:)? ",
        // `++ ` and `+zsh:3> `
        r"\++(\S+:\d+>)? ",
    ];
    Regex::new(&patterns.join("|")).unwrap()
});
