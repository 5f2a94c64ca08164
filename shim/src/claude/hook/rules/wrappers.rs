//! Programs that run other commands: from their later words, or from shell text.

use crate::claude::hook::is_among;
use crate::claude::hook::syntax::Word;

/// Wrappers whose command follows their options.
const PLAIN: &str = "\
    always builtin bunx busybox caffeinate chrt command coproc doas env exec ionice nice nocorrect \
    noglob nohup npx nsenter parallel pkexec repeat setsid stdbuf strace sudo time timeout \
    unbuffer unshare uvx watch xargs";
/// Wrappers whose command follows one operand, such as a host or a file.
const AFTER_OPERAND: &str = "chroot flock function ssh taskset";
/// Wrappers whose command follows one of the words in [`INTRODUCERS`].
const AFTER_WORD: &str = "bundle cleatctl direnv fd find mise npm pipenv pnpm poetry uv yarn";
const INTRODUCERS: &str = "-- --exec -X -exec -execdir -ok -okdir -x exec run";

const SHELLS: &str = "ash bash dash fish ksh sh zsh";
/// Programs that may take any of their arguments as shell text.
const TAKES_TEXT: &str = "alias cleatctl parallel ssh tmux trap watch";

/// A wrapped command starts within this many words.
const MOST_WORDS: usize = 64;

/// A program's name without its folder. zsh reads `=rm` as the path of `rm`.
pub fn name(word: &Word) -> &str {
    word.text.rsplit('/').next().unwrap_or_default().trim_start_matches('=')
}

/// The command that `words` are, and each that it may run from its later words. Which options take
/// a value is not known, so a word after an option is tried as both a value and a program.
pub fn commands(words: &[Word]) -> Vec<&[Word]> {
    let text = |at: usize| words[at].text.as_str();
    let end = words.len().min(MOST_WORDS);
    let mut starts: Vec<_> = (0..end).map(|at| at == 0).collect();
    for start in 0..end {
        let program = name(&words[start]);
        let only_looks_up =
            program == "command" && start + 1 < end && is_among("-v -V", text(start + 1));
        let is_introduced = is_among(AFTER_WORD, program);
        let mut operands = usize::from(is_among(AFTER_OPERAND, program));
        let is_wrapper = is_introduced || operands > 0 || is_among(PLAIN, program);
        if !starts[start] || !is_wrapper || only_looks_up {
            continue;
        }
        // Whether the next word that is not an option may be the wrapped program.
        let mut is_due = !is_introduced;
        for (at, is_start) in starts.iter_mut().enumerate().skip(start + 1) {
            let is_setting = text(at).starts_with(|c: char| "-.".contains(c) || c.is_ascii_digit())
                && !text(at).contains('/')
                || text(at).contains('=');
            let may_be_value =
                text(at - 1).starts_with('-') && !is_among(INTRODUCERS, text(at - 1));
            if is_introduced && is_among(INTRODUCERS, text(at)) {
                is_due = true;
            } else if is_due && operands > 0 && !text(at).starts_with('-') && !may_be_value {
                operands -= 1;
                // If a word before it was the operand after all, this is the command.
                *is_start |= at > start + 1;
            } else if is_due && !is_setting {
                (*is_start, is_due) = (true, may_be_value);
            }
        }
    }
    (0..end).filter(|&at| starts[at]).map(|at| &words[at..]).collect()
}

/// Whether the command may run its input as shell text.
pub fn reads_script(words: &[Word]) -> bool {
    let program = name(&words[0]);
    let has_no_file = words[1..].iter().all(|it| it.text.starts_with('-')) || words[1].text == "-s";
    is_among(SHELLS, program) && has_no_file || is_among("ssh su", program)
}

/// The shell texts among the command's arguments.
pub fn scripts(words: &[Word]) -> Vec<String> {
    let (program, texts) = (name(&words[0]), words[1..].iter().map(|word| word.text.clone()));
    let is_option = |text: &String| text.starts_with('-') && text.contains(['c', 'S']);
    if program == "eval" {
        vec![texts.collect::<Vec<_>>().join(" ")]
    } else if is_among(SHELLS, program) || is_among("env flock script su", program) {
        let after_option = texts.skip_while(|text| !is_option(text));
        after_option.filter(|text| !text.starts_with('-')).take(1).collect()
    } else if is_among(TAKES_TEXT, program) {
        texts.filter(|text| program == "trap" || text.contains([' ', ';', '='])).collect()
    } else {
        Vec::new()
    }
}
