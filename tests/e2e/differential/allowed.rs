//! Every way in which a command may differ from the same text under `-c`. `docs/shells.md` gives
//! the reasons.
//!
//! The grammar leaves out three more: `return` outside a function, an `EXIT` trap that stays with
//! the shell because the command is not a script, and asking whether there is a terminal.

use std::sync::LazyLock;

use regex::Regex;

use crate::support::Shell;

/// The options that cleat sets for an agent's commands, as flags for the plain shell.
pub fn options(shell: Shell) -> &'static [&'static str] {
    match shell {
        Shell::Zsh => &["-o", "nonomatch", "-o", "noequals", "-o", "rm_star_silent"],
        _ => &[],
    }
}

/// `output` without what may differ.
pub fn comparable(output: &str) -> Vec<String> {
    // A terminal shows no spaces at the end of a line, and no empty lines at the end.
    output.trim_end().lines().map(|line| ORIGIN.replace_all(line.trim_end(), "").into()).collect()
}

/// How a message or a trace says where the shell is. An interactive shell that evaluates a text
/// puts that in other words than `-c` does.
static ORIGIN: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // `bash: eval: line 3: `
        r"^\S*(bash|environment|main|name\d+): ((-c|eval|\S+ trap|\./name\d+): )?(line \d+: )?",
        // `zsh:cd:3: `
        r"^\S*(zsh|\(eval\)|\(anon\)|name\d+|TRAPZERR):(\S+:)? ",
        // `++ ` and `+zsh:3> `
        r"\++(\S+:\d+>)? ",
    ];
    Regex::new(&patterns.join("|")).unwrap()
});
