//! Decides which commands may run. They bypass Claude Code's permission prompts, so by default only
//! those that can neither write nor execute may.

use std::path::{Path, PathBuf};
use std::{env, fs};

use cleat_proto::text::quote;
use rustix::fs::Access;

use super::is_among;
use super::syntax::{Dialect, Word, split};
use crate::environment::search_path;

/// Programs that no option can make write a file or run another. That rules out some that look
/// harmless: `sort -o`, `uniq IN OUT`, `find -exec`, `file -C`, `date -s`, `diff -l`, `rg --pre`,
/// `git`.
pub const INSPECTORS: [&str; 30] = [
    "basename",
    "cat",
    "cksum",
    "cmp",
    "comm",
    "cut",
    "df",
    "dirname",
    "du",
    "grep",
    "head",
    "id",
    "ls",
    "md5sum",
    "nl",
    "od",
    "printenv",
    "ps",
    "readlink",
    "realpath",
    "seq",
    "sha256sum",
    "stat",
    "tac",
    "tail",
    "tr",
    "uname",
    "wc",
    "which",
    "whoami",
];
pub const HARMLESS_BUILTINS: [&str; 5] = ["cd", "echo", "false", "pwd", "true"];

/// Programs whose arguments or project files can name another to run.
const LAUNCHERS: &str = "\
    . [ alias awk bash bind builtin bun bundle busybox cargo cc chroot claude cleatctl cmake \
    command dash declare deno doas docker dotnet env eval exec export fd find fish flock gawk gcc \
    gdb gh git go gradle ionice java just ksh kubectl less let lua make man mvn nice ninja node \
    nodejs nohup npm npx nvim parallel perl php pip pipx pnpm podman printf pytest python read rg \
    rsync ruby screen script sed set setsid sh sort source sqlite ssh stdbuf strace su sudo tar \
    test time timeout tmux trap typeset unset uv uvx vi vim watch xargs yarn zsh";
const BUILTINS: &str = "\
    . alias bg bind builtin cd command declare dirs disown echo eval exec exit export false fg \
    hash history jobs kill popd printf pushd pwd read set setopt shopt source time trap true type \
    typeset ulimit umask unalias unset wait";
/// Shell keywords that also start English sentences, so they alone do not make a line a command.
const KEYWORDS: [&str; 7] = ["begin", "case", "for", "function", "if", "until", "while"];

fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

/// The files that `name` can stand for, in the order of `PATH`.
fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let folders = search_path().into_iter().chain(["/usr/bin", "/bin"].map(PathBuf::from));
    folders.map(move |folder| folder.join(name)).filter(|file| is_program(file))
}

/// Whether a program has exactly this name.
fn names_program(name: &str) -> bool {
    // On a file system that ignores case, `Which` would be found too.
    let has_exact_case = |file: PathBuf| {
        let siblings = || file.parent().and_then(|folder| fs::read_dir(folder).ok());
        !name.contains(char::is_uppercase)
            || siblings().into_iter().flatten().flatten().any(|entry| entry.file_name() == name)
    };
    match name {
        "" => false,
        // The shell's directory is not known yet, so these may exist there.
        _ if ["./", "../", "~/"].iter().any(|start| name.starts_with(start)) => true,
        _ if name.contains('/') => is_program(name.as_ref()),
        _ => on_path(name).any(has_exact_case),
    }
}

/// Whether `line`, which starts with `name`, is a whole loop, condition or function.
fn is_compound(name: &str, line: &str) -> bool {
    let closers = [" done", " fi", " esac", " end", " }"];
    KEYWORDS.contains(&name) && line.contains(';') && closers.iter().any(|last| line.contains(last))
}

/// Whether `line`, typed after a `>`, is a command and not a Markdown quotation.
pub fn is_command(line: &str, allowed: &[String]) -> bool {
    // Prose can start with `code` or "a quotation", and go on outside it.
    let is_code_span = line.starts_with('`') && !line.ends_with('`');
    let is_quotation = line.starts_with(['"', '\''])
        && line[1..].split(['"', '\'']).next().is_some_and(|quoted| quoted.contains(' '));
    if is_code_span || is_quotation {
        return false;
    } else if line.starts_with('[') {
        return line.ends_with(" ]")
            || line.contains("] &&")
            || line.contains("] ||")
            || line.ends_with(" ]]");
    }
    let start = line.trim_start_matches(['(', '{', '$', '`', '!', ' ']);
    let end =
        start.find([' ', '\t', ';', '|', '&', '<', '>', '(', ')', '`', '$']).unwrap_or(start.len());
    let name = start[..end].replace(['\'', '"', '\\'], "");
    let assigns = name.split_once('=').is_some_and(|(variable, _)| {
        !variable.is_empty() && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    });
    // In a sentence such as `x=1 is the default`, no command follows the assignment.
    let is_prose = |rest: &str| {
        !start[..end].contains(['"', '\''])
            && rest.starts_with(|c: char| c.is_alphabetic())
            && !is_command(rest, allowed)
    };
    assigns && !start[end..].strip_prefix(' ').is_some_and(is_prose)
        || is_among(BUILTINS, &name)
        || is_compound(&name, line)
        || allowed.iter().any(|entry| entry.split(' ').next() == Some(&name))
        || names_program(&name)
}

/// The words of an entry in the `allow` list, or why the entry is not valid.
pub fn entry_words(entry: &str) -> Result<Vec<String>, String> {
    let mut commands = split(entry, Dialect::Bash).map_err(|fault| fault.to_string())?;
    let words = commands.pop().filter(|_| commands.is_empty()).ok_or("it holds a pipe")?;
    words
        .into_iter()
        .map(|word| word.literal().map(String::from))
        .collect::<Option<_>>()
        .ok_or("it holds a pattern or a variable".into())
}

/// Whether an entry with these words lets its program start others.
pub fn launches_others(words: &[String]) -> bool {
    let name = words.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
    is_among(LAUNCHERS, name)
        || is_among(LAUNCHERS, name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// Whether `path` is under the project's control, and so cannot be trusted. A project that is the
/// home directory or above it does not count, since the person's own files are there.
pub fn belongs_to(project: &Path, path: &Path) -> bool {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_inside = path.starts_with(project)
        || path.canonicalize().is_ok_and(|real| real.starts_with(project));
    !path.is_absolute()
        || is_inside
            && !home.is_some_and(|home| home.starts_with(project))
            && project != Path::new("/")
}

/// The text to run for `line`, or the reason that it is refused.
pub fn admit(
    line: &str,
    dialect: Dialect,
    allowed: &[String],
    project: &Path,
) -> Result<String, String> {
    let commands = split(line, dialect).map_err(|fault| {
        format!(
            "{fault}. Only commands and pipes between them may run, unless you type `cleat trust \
             on`."
        )
    })?;
    let commands = commands.iter().map(|words| admit_command(words, dialect, allowed, project));
    Ok(commands.collect::<Result<Vec<_>, _>>()?.join(" | "))
}

fn admit_command(
    words: &[Word],
    dialect: Dialect,
    allowed: &[String],
    project: &Path,
) -> Result<String, String> {
    let is_prefix = |entry: Vec<String>| {
        entry.len() <= words.len()
            && entry.iter().zip(words).all(|(own, word)| word.literal() == Some(own))
    };
    let (name, source) = (words[0].literal().unwrap_or_default(), &words[0].source);
    let program = if name == "cd"
        || allowed.iter().filter_map(|entry| entry_words(entry).ok()).any(is_prefix)
    {
        source.into()
    } else if HARMLESS_BUILTINS.contains(&name) {
        format!("builtin {name}")
    } else if INSPECTORS.contains(&name) {
        // It runs by its full path, so no alias, function or project file can take its place.
        let file = on_path(name).find(|file| !belongs_to(project, file));
        quote([file
            .ok_or(format!("`{name}` is not installed outside this project."))?
            .to_string_lossy()])
    } else {
        return Err(refusal(words));
    };
    let argument = |word: &Word| match word.literal() {
        // zsh expands global aliases in any unquoted word, so plain words are quoted.
        Some(text) if dialect == Dialect::Zsh && text == word.source && !text.contains('~') => {
            format!("'{text}'")
        }
        _ => word.source.clone(),
    };
    Ok([program].into_iter().chain(words[1..].iter().map(argument)).collect::<Vec<_>>().join(" "))
}

/// Suggests the narrowest entry that allows `words`: all of them up to a pattern or a variable.
fn refusal(words: &[Word]) -> String {
    let entry = quote(words.iter().map_while(Word::literal));
    let program = &words[0].source;
    if entry.is_empty() {
        return format!(
            "`{program}` is not allowed. Name the program without a pattern or a variable."
        );
    }
    format!("`{program}` is not allowed. To allow just this, type `cleat allow {entry}`.")
}
