//! Prepares a command so that an interactive bash runs it as `bash -c` would.
//!
//! Two differences cannot be mended from outside the text:
//!
//! - After a fatal error such as `${DIR:?}`, an interactive bash goes on with the next line, and no
//!   trap runs. So a hook is called at the end of each line, and one before the next line notices
//!   when that call was skipped.
//! - Its background jobs keep the terminal as their stdin, and are stopped when they read it. So
//!   each gets `</dev/null`.
//!
//! Nothing is removed and no line moves. The hooks fall back on the original text if bash cannot
//! parse the prepared one, so a message about a syntax error never shows these additions.

mod grammar;
mod plain;
#[cfg(test)]
mod tests;
mod words;

use self::grammar::{Line, Outline, outline};

/// A longer command is not prepared, since the daemon's thread does this work.
const LONGEST_TEXT: usize = 256 << 10;

// The calls to the hooks, which `hooks/bash/2-lines.bash` explains. Each leaves `$?` and `$_` as
// they were, and stays out of traces and the error trap.
const AFTER_LINE: &str =
    r#"{ __cleat_after_line "$?" "${PIPESTATUS[@]-}" "${_-}" && ((__cleat_true)); } 2>/dev/null"#;
const BEFORE_LINE: &str = concat!(
    r#"{ __cleat_before_line "$?" "${_-}" && ((__cleat_true)); } "#,
    r#"2>"${__cleat_null# "${__cleat_failed_command:=${BASH_COMMAND-}}"}"; "#,
);
const TIDY_JOB_LIST: &str =
    r#"{ __cleat_tidy_job_list "$?" "${_-}" && ((__cleat_true)); } 2>/dev/null; "#;

/// What bash's hooks read after the [`offer`](crate::offer) of `text`: the names of its commands if
/// it is plain, the prepared text, and words that say what it needs. Each ends in a NUL. Hooks of
/// level 1 stop reading before this.
pub fn prepare_for_bash(text: &str) -> Vec<u8> {
    let Some(outline) = (text.len() <= LONGEST_TEXT).then(|| outline(text)).flatten() else {
        return Vec::new();
    };
    let would_show = turns_on(&outline, 'v', "verbose")
        || turns_on(&outline, 'H', "history")
        || text.contains("BASH_XTRACEFD");
    // An alias can change where a line ends, so the additions must be worth that risk.
    let is_risky =
        outline.defines_alias && !requires_variables(text) && !turns_on(&outline, 'u', "nounset");
    let prepared = if would_show || is_risky || outline.lines.is_empty() {
        String::new()
    } else {
        with_hooks(text, &outline)
    };
    let names = plain::command_names(text, &outline).unwrap_or_default().join(" ");
    format!("{names}\0{prepared}\0{}\0", needs(text, &outline).join(" ")).into_bytes()
}

/// What zsh's hooks read after the [`offer`](crate::offer) of `text`: the names of its commands if
/// it is *simple*, which is to say plain in a way that zsh and bash agree on. Hooks before level 3
/// would take this for a part of the text.
pub fn prepare_for_zsh(text: &str) -> Vec<u8> {
    let names = || plain::command_names(text, &outline(text)?);
    plain::is_alike_in_zsh(text).then(names).flatten().unwrap_or_default().join(" ").into_bytes()
}

/// Whether `text` starts a background job, and has no `wait` for it.
pub fn leaves_job(text: &str) -> bool {
    let may_start_one = text.len() <= LONGEST_TEXT && text.contains('&') && !text.contains("wait");
    may_start_one && outline(text).is_some_and(|outline| outline.starts_jobs)
}

/// Whether a `set` turns on the option with this `letter` and `name`.
fn turns_on(outline: &Outline, letter: char, name: &str) -> bool {
    let words = &outline.set_arguments;
    let is_flags = |word: &str| word.starts_with('-') && word[1..].chars().all(char::is_alphabetic);
    words.iter().any(|word| is_flags(word) && word.contains(letter))
        || words.windows(2).any(|pair| is_flags(pair[0]) && pair[1] == name)
}

/// Whether `text` has an expansion such as `${NAME:?}`.
fn requires_variables(text: &str) -> bool {
    let mut expansions = text.split("${").skip(1).filter_map(|rest| rest.split('}').next());
    expansions.any(|expansion| expansion.contains('?'))
}

/// The words that the hooks look for in `__cleat_needs`.
fn needs(text: &str, outline: &Outline) -> Vec<&'static str> {
    let mentions = |names: &[&str]| names.iter().any(|name| text.contains(name));
    let names_later_job = (2..=9).any(|number| text.contains(&format!("%{number}")));
    // A function's own name is right wherever the command runs.
    let reads_callers =
        text.match_indices("FUNCNAME[").any(|(at, it)| !text[at + it.len()..].starts_with('0'));
    let all = [
        ("return", outline.returns),
        (
            "call-stack",
            outline.tests_return || reads_callers || mentions(&["BASH_SOURCE", "caller"]),
        ),
        ("line-numbers", outline.defines_function && mentions(&["LINENO"])),
        ("required-variables", requires_variables(text)),
        ("job-list", outline.lists_jobs_repeatedly || mentions(&["wait -n"]) || names_later_job),
        ("quiet-jobs", outline.starts_jobs),
        ("no-loop", outline.leaves_loops),
        ("own-shell", turns_on(outline, 'n', "noexec") || turns_on(outline, 'r', "restricted")),
        ("lastpipe", mentions(&["lastpipe"])),
        ("errexit", turns_on(outline, 'e', "errexit")),
        ("errtrace", turns_on(outline, 'E', "errtrace")),
    ];
    all.into_iter().filter_map(|(word, is_needed)| is_needed.then_some(word)).collect()
}

fn with_hooks(text: &str, outline: &Outline) -> String {
    let mut insertions = Vec::new();
    // A call between two lines would overwrite PIPESTATUS, so a line with a pipeline is joined to
    // the next in a group. That keeps it from changing how the next is parsed.
    let may_join = text.contains("PIPESTATUS") || !text.contains("extglob");
    let ends_group = |line: &Line| !(line.has_pipeline && may_join);
    for (index, lines) in outline.lines.split_inclusive(ends_group).enumerate() {
        let (first, last) = (&lines[0], &lines[lines.len() - 1]);
        let (opener, closer) = if lines.len() > 1 { ("{ ", " };") } else { ("", "") };
        let separator = if last.has_separator { "" } else { ";" };
        insertions.extend((index > 0).then_some((first.start, BEFORE_LINE)));
        insertions.push((first.start, opener));
        insertions.extend([separator, closer, " ", AFTER_LINE, " "].map(|it| (last.end, it)));
    }
    let first_start = outline.lines.first().map(|line| line.start);
    let job_list_users = outline.job_list_users.iter().filter(|&&at| Some(at) != first_start);
    insertions.extend(job_list_users.map(|&at| (at, TIDY_JOB_LIST)));
    insertions.extend(outline.job_inputs.iter().map(|&at| (at, " </dev/null ")));
    // The sort keeps the order of those in one place.
    insertions.sort_by_key(|(at, _)| *at);

    let (mut prepared, mut copied) = (String::new(), 0);
    for (at, insertion) in insertions {
        prepared.extend([&text[copied..at], insertion]);
        copied = at;
    }
    prepared.extend([&text[copied..], "\n\n", BEFORE_LINE]);
    prepared
}
