//! Decides whether the allow rules cover all of a text. It allows no more than Claude Code's own
//! shell tool would, and somewhat less.

use std::path::{Component, Path, PathBuf};

use super::broad::{assignment, join};
use super::files::{self, Access};
use super::rule::Rule;
use super::sources::Settings;
use crate::claude::hook::is_among;
use crate::claude::hook::syntax::{Command, Construct, Dialect, Word, parse};

/// Claude Code asks about a longer command.
const LONGEST_TEXT: usize = 10_000;

/// Programs that need no rule beside an allowed one, since no option makes them write or execute.
const READ_ONLY: &str = "cat cd cut echo false grep head ls pwd sleep tail tr true wc";
/// Variables that an allowed command may be given.
const HARMLESS_VARIABLES: &str = "\
    FORCE_COLOR LANG LC_ALL NODE_ENV NO_COLOR PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TZ";
/// Builtins that run text or change how later commands run. No rule allows them.
const EVALUATORS: &str = "\
    . alias bind builtin coproc declare emulate enable eval exec export fc function hash let local \
    mapfile nocorrect noglob printf read readarray readonly set setopt shopt source trap typeset \
    unset zmodload";
/// Arguments with which a program that a rule allows would run or delete anything.
const RISKY_ARGUMENTS: &str = "-delete -exec -execdir -fls -fprint -fprint0 -fprintf -ok -okdir";

pub struct Judge<'a> {
    pub settings: &'a Settings,
    /// The folder that Claude Code was started in, and the session's directory inside that.
    pub folder: &'a Path,
    pub directory: &'a Path,
}

/// What the commands so far have done.
struct Progress {
    /// The directories that the shell may be in. A `cd` can fail, or be skipped.
    directories: Vec<PathBuf>,
    /// Whether an allow rule has matched. Harmless commands alone are left to Claude Code.
    has_used_rule: bool,
}

impl Judge<'_> {
    pub fn allows(&self, text: &str, dialect: Dialect) -> bool {
        if text.len() > LONGEST_TEXT {
            return false;
        }
        let script = parse(text, dialect);
        let is_understood = |construct: &Construct| {
            matches!(
                construct,
                Construct::Redirection | Construct::Chaining("&&" | "||" | ";" | "\n")
            )
        };
        // A `cd` in a loop would go further each time.
        let has_word =
            |name| script.commands.iter().flat_map(|it| &it.words).any(|it| it.text == name);
        let mut progress =
            Progress { directories: vec![self.directory.into()], has_used_rule: false };
        script.constructs.iter().all(is_understood)
            && !(has_word("for") && has_word("cd"))
            && script.commands.iter().all(|command| self.allows_command(command, &mut progress))
            && progress.has_used_rule
    }

    fn allows_command(&self, command: &Command, progress: &mut Progress) -> bool {
        let is_keyword = |word: &&Word| is_among("do done elif else fi if then", &word.source);
        let words = &command.words[command.words.iter().take_while(is_keyword).count()..];
        if !command.redirections.iter().all(is_harmless) {
            return false;
        }
        if let [first, name, keyword, values @ ..] = words
            && (first.source == "for" && keyword.source == "in")
        {
            // The loop sets its variable, which must not be PATH or another that the shell obeys.
            let is_own = name.source.chars().all(|c| c.is_ascii_lowercase())
                && !name.source.ends_with("path")
                && !is_among("prompt precmd preexec", &name.source);
            return is_own && values.iter().all(|word| !word.expands);
        }
        let inner = without_wrappers(words);
        let Some(program) = inner.first() else {
            return command.redirections.is_empty() && words.is_empty();
        };
        let has_rule =
            |words| self.settings.allow.iter().any(|rule| rule.matches_command(&join(words)));
        let has_rule = has_rule(inner) || assignment(&words[0]).is_some() && has_rule(words);
        progress.has_used_rule |= has_rule;
        let is_wrapped = inner.len() < words.len();
        // A rule can name an assignment, and the program then follows that.
        let inner = &inner[inner.iter().take_while(|it| assignment(it).is_some()).count()..];
        (has_rule || !is_wrapped && is_among(READ_ONLY, &program.source))
            && inner.first().and_then(Word::literal).is_some_and(|it| !is_among(EVALUATORS, it))
            && !inner.iter().any(|word| is_among(RISKY_ARGUMENTS, &word.text))
            && self.allows_expansions(words, inner)
            && self.allows_files(inner, words.iter().any(|word| word.text == "xargs"), progress)
    }

    /// Whether the patterns and variables among `words` are known to be harmless to `inner`.
    fn allows_expansions(&self, words: &[Word], inner: &[Word]) -> bool {
        let is_known = |after_dollar: &str| {
            let rest = after_dollar.trim_start_matches('{');
            rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next() == Some("HOME")
        };
        let is_tame = |word: &Word| {
            let has_braces = word.text.replace("${", "").contains('{');
            let is_special_to_zsh =
                word.text.starts_with(['=', '%']) || word.text.starts_with("~[");
            !has_braces && !is_special_to_zsh && word.text.split('$').skip(1).all(is_known)
        };
        // An expansion could complete what a deny or ask rule names.
        let fixed = inner.iter().take_while(|word| !word.expands).count();
        let start = format!("{} ", join(&inner[..fixed]));
        words.iter().filter(|word| word.expands).all(is_tame)
            && (fixed == inner.len()
                || !self.settings.limits().any(|it| it.may_match_after(&start)))
    }

    /// Whether the files that the command names are in the project. `xargs` can add any other.
    fn allows_files(&self, words: &[Word], has_xargs: bool, progress: &mut Progress) -> bool {
        let program = words[0].text.rsplit('/').next().unwrap_or_default();
        let Some(named) = files::named_by(program, &words[1..]) else { return true };
        let has_file_rules = self.settings.limits().any(Rule::is_for_files);
        let is_inside = |(access, word, file): (Access, &Word, &str)| {
            // Where a pattern leads is known only if it stays in one folder that is named outright.
            let is_located = !word.expands
                || !has_file_rules
                    && access == Access::Read
                    && !file.contains(['$', '~'])
                    && !file.split('/').any(|part| part.starts_with('.') && part != ".");
            let mut paths = progress.directories.iter().map(|it| files::resolve(&it.join(file)));
            is_located && paths.all(|path| path.is_some_and(|it| self.may_use(&it, access)))
        };
        // A search through a folder could reach a file that a rule covers.
        let is_recursive =
            |word: &Word| word.text.starts_with('-') && word.text.contains(['r', 'R']);
        let searches =
            program == "rg" || program.ends_with("grep") && words.iter().any(is_recursive);
        // sed's script can write and execute, and git obeys the config of the folder that it is in.
        let is_risky = program == "sed" || program == "git" && progress.directories.len() > 1;
        let may_evade_rule = searches && has_file_rules;
        if has_xargs || is_risky || may_evade_rule || !named.into_iter().all(is_inside) {
            return false;
        }
        if let ("cd" | "pushd", arguments) = (program, &words[1..]) {
            let [folder] = arguments else { return false };
            let reached = progress.directories.iter().map(|it| it.join(&folder.text));
            progress.directories.extend(reached.collect::<Vec<_>>());
            // `cd link/..` ignores where the link leads, and CDPATH can supply a missing folder.
            return !folder.expands
                && !folder.text.starts_with(['-', '+'])
                && !folder.text.contains("..")
                && progress.directories.len() <= 8
                && progress.directories.last().is_some_and(|it| it.is_dir());
        }
        true
    }

    /// Hidden files such as `.git` and `.claude` decide what runs later, so none may be written.
    fn may_use(&self, path: &Path, access: Access) -> bool {
        let Ok(inside) = path.strip_prefix(self.folder) else { return false };
        let is_hidden = |part: Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
        access == Access::Read || inside != Path::new("") && !inside.components().any(is_hidden)
    }
}

/// Whether a redirection neither writes nor reads a file.
fn is_harmless((operator, target): &(&str, Word)) -> bool {
    match (*operator, target.literal()) {
        // The parser has noted any here-document that is expanded.
        ("<<" | "<<-", Some(_)) | (">&", Some("1" | "2")) => true,
        (">" | ">>" | "&>" | "<", Some(file)) => file == "/dev/null",
        _ => false,
    }
}

/// The command without the harmless variables and wrappers at its start.
fn without_wrappers(mut words: &[Word]) -> &[Word] {
    let is_harmless = |word: &&Word| {
        !word.expands
            && assignment(word).is_some_and(|(name, _)| is_among(HARMLESS_VARIABLES, name))
    };
    words = &words[words.iter().take_while(is_harmless).count()..];
    let is_number = |text: &str| text.trim_end_matches(['s', 'm', 'h']).parse::<f32>().is_ok();
    loop {
        let texts: Vec<_> = words.iter().take(4).map(|word| word.source.as_str()).collect();
        let length = match texts[..] {
            ["nice", "-n", number, _] if is_number(number) => 3,
            ["timeout", number, _, ..] if is_number(number) => 2,
            ["stdbuf", "-o0" | "-oL" | "-e0" | "-eL", _, ..] => 2,
            ["command" | "nice" | "nohup" | "time" | "xargs", next, ..]
                if !next.starts_with('-') && !next.contains('=') =>
            {
                1
            }
            _ => return words,
        };
        words = &words[length..];
    }
}
