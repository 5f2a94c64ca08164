//! Recognises a *plain* command: one line that only runs programs.
//!
//! It cannot change the shell's options, traps, descriptors or variables, so the hooks have nothing
//! to note before it or to undo after it. Most commands are plain, and this halves bash's work.

use super::grammar::Outline;

/// A longer text is rarely plain, and the hooks would have many names to look up.
const LONGEST_TEXT: usize = 2000;

/// bash's builtins and keywords, apart from `echo`, `printf`, `pwd`, `true` and `false`.
#[rustfmt::skip]
const BUILTINS: &[&str] = &[
    ".", "alias", "bg", "bind", "break", "builtin", "caller", "cd", "command", "compgen",
    "complete", "compopt", "continue", "declare", "dirs", "disown", "enable", "eval", "exec",
    "exit", "export", "fc", "fg", "getopts", "hash", "help", "history", "in", "jobs", "kill", "let",
    "local", "logout", "mapfile", "popd", "pushd", "read", "readarray", "readonly", "return", "set",
    "shift", "shopt", "source", "suspend", "test", "time", "times", "trap", "type", "typeset",
    "ulimit", "umask", "unalias", "unset", "wait",
];

/// What would be different where the hooks evaluate a plain text: three kinds of variable, and the
/// two descriptors that the hooks have taken for themselves.
const TAKEN_BY_HOOKS: [&str; 5] = ["BASH", "FUNCNAME", "LINENO", "&23", "&24"];

/// If `text` is plain, the names of its commands. Only the shell knows whether one of those is a
/// function or an alias.
pub fn command_names<'a>(text: &str, outline: &Outline<'a>) -> Option<Vec<&'a str>> {
    let is_plain = text.len() <= LONGEST_TEXT
        && !text.trim_end().contains('\n')
        && !outline.has_compound_command
        && !outline.starts_jobs
        && has_only_harmless_expansions(text)
        && !moves_descriptor(text)
        && !TAKEN_BY_HOOKS.iter().any(|name| text.contains(name));
    let commands = Some(&outline.simple_commands).filter(|all| is_plain && !all.is_empty())?;
    commands.iter().map(|words| harmless_name(words)).collect()
}

/// Whether `text` would be as harmless in zsh as in bash. There, an expansion or a subscript can
/// assign to a variable, and so can the arithmetic in an argument of `printf`, or an escaped `%n`.
pub fn is_alike_in_zsh(text: &str) -> bool {
    let has_any = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
    let has_odd_escape = || text.split('\\').skip(1).any(|rest| !rest.starts_with(['n', 't']));
    text.len() <= LONGEST_TEXT
        && !text.contains(['$', '[', '\n'])
        && !text.contains("<<")
        && !(text.contains("printf") && (has_any(&["=", "++", "--"]) || has_odd_escape()))
}

fn harmless_name<'a>(words: &[&'a str]) -> Option<&'a str> {
    let is_literal = |word: &str| {
        word.starts_with(|first| first != '-')
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_./+-:".contains(&byte))
    };
    match *words {
        // `printf -v` and `%n` assign, and an expansion could hold either.
        ["printf", format, ..] if format.contains(['-', '$']) || assigns_count(format) => None,
        [name, ..] if is_literal(name) && !BUILTINS.contains(&name) => Some(name),
        _ => None,
    }
}

/// Whether `format` may have `%n`, with any flags, length letters, quotes or backslashes within it.
fn assigns_count(format: &str) -> bool {
    let is_before_letter = |c: char| !c.is_alphabetic() || "hjlLtz".contains(c);
    format.split('%').skip(1).any(|rest| rest.trim_start_matches(is_before_letter).starts_with('n'))
}

/// Whether `text` may have a redirection such as `3>&1-`. bash does not undo that after a builtin.
fn moves_descriptor(text: &str) -> bool {
    let is_move = |rest: &str| {
        let word = rest.split_whitespace().next().unwrap_or_default();
        word.find('-').is_some_and(|at| at > 0)
    };
    [">&", "<&"].iter().any(|operator| text.split(operator).skip(1).any(is_move))
}

/// Whether `text` expands no more than named variables, `$?`, `$$` and arithmetic on numbers.
/// Quoted text is judged like any other, which at worst costs time.
fn has_only_harmless_expansions(text: &str) -> bool {
    let mut pieces = text.split('$');
    let has_no_brackets = |rest: &str| !rest.contains(['(', ')', '{', '}', '`']);
    pieces.next().is_some_and(has_no_brackets)
        && pieces.all(|piece| after_expansion(piece).is_some_and(has_no_brackets))
}

/// What follows the harmless expansion that a dollar sign before `text` would start.
fn after_expansion(text: &str) -> Option<&str> {
    let starts_name = |c: char| c.is_ascii_alphabetic() || c == '_';
    if let Some(sum) = text.strip_prefix("((") {
        sum.trim_start_matches(|c: char| c.is_ascii_digit() || " +-*".contains(c))
            .strip_prefix("))")
    } else if let Some(name) = text.strip_prefix('{') {
        let rest = name.strip_prefix(starts_name)?;
        rest.trim_start_matches(|c: char| starts_name(c) || c.is_ascii_digit()).strip_prefix('}')
    } else {
        // A backslash and a line end could hide what comes next, but a plain text has one line.
        (!text.starts_with(|c: char| c.is_ascii_digit() || "[@*#-".contains(c))).then_some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::super::grammar::outline;
    use super::*;

    fn names(text: &str) -> Option<String> {
        Some(command_names(text, &outline(text)?)?.join(" "))
    }

    #[test]
    fn a_line_of_programs_is_plain() {
        assert_eq!(
            names("cargo test 2>&1 | tail -5 && ./a.sh; ! ls").unwrap(),
            "cargo tail ./a.sh ls"
        );
        assert_eq!(names(r#"printf '%s\n' "${HOME}" $? $$ $((6*7)) # note"#).unwrap(), "printf");
    }

    #[test]
    fn zsh_is_given_names_only_where_it_reads_the_text_as_bash_does() {
        let names = |text| String::from_utf8(crate::prepare_for_zsh(text)).unwrap();
        assert_eq!(names(r"git log --format=%h 2>&1 | grep 'a\.b' && ls *.rs"), "git grep ls");
        assert_eq!(names(r"printf '%s\n' a"), "printf");
        for text in ["a $B", "a ~[b]", "a &|", "printf %d A=1", r"printf '\x25n' A", "cd /", "a\nb"]
        {
            assert_eq!(names(text), "", "{text}");
        }
    }

    #[test]
    fn whatever_could_change_the_shell_is_not() {
        for text in [
            "",
            "a\nb",
            "a &",
            "A=1",
            "A=1 a",
            "cd /",
            "a; set -e",
            "$a",
            "\\cd",
            "'cd'",
            ">file",
            "if a; then b; fi",
            "[[ a ]]",
            "a ${B:=1}",
            "a ${B?}",
            "a $((B++))",
            "a $[B=1]",
            "a $1",
            "a $(b)",
            "a `b`",
            "a <(b)",
            "a {fd}>b",
            "printf -v A 1",
            "printf %5n A",
            "a $LINENO",
            "a >&24",
            "echo 3>&1-",
            "true 3<& 0-",
            "printf %l'n' A",
        ] {
            assert_eq!(names(text), None, "{text}");
        }
    }
}
