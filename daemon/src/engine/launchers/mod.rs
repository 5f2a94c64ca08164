//! Recognises the programs that open a nested shell.
//!
//! `exit` recognises the command that leaves such a shell, and `prompt` what its prompt looks like.

mod exit;
mod prompt;

use std::rc::Rc;

pub use self::exit::Exit;
pub use self::prompt::Prompt;
use crate::saved::v2 as saved;

const SHELLS: [&str; 10] =
    ["bash", "zsh", "fish", "sh", "dash", "ash", "ksh", "ksh93", "mksh", "busybox"];

/// Programs that pass the terminal on to another process, often on another machine or terminal.
const RELAYS: [&str; 22] = [
    "ssh",
    "mosh",
    "mosh-client",
    "sudo",
    "doas",
    "su",
    "runuser",
    "run0",
    "docker",
    "docker-compose",
    "podman",
    "nerdctl",
    "kubectl",
    "oc",
    "lxc",
    "incus",
    "distrobox",
    "toolbox",
    "machinectl",
    "limactl",
    "multipass",
    "script",
];

/// Programs whose input must not run as shell commands. A version may follow a name.
#[rustfmt::skip]
const REPLS: &[&str] = &[
    "bc", "bpython", "bun", "cbq", "clickhouse", "clickhouse-client", "clj", "clojure", "cockroach",
    "cqlsh", "dc", "deno", "dlv", "duckdb", "ed", "erl", "ftp", "gdb", "ghci", "groovysh", "guile",
    "iex", "influx", "ipdb", "ipython", "irb", "jdb", "jshell", "julia", "kotlin", "lftp",
    "litecli", "lldb", "lua", "luajit", "mariadb", "mongo", "mongosh", "mycli", "mysql", "mysqlsh",
    "nc", "ncat", "node", "ocaml", "octave", "pdb", "perl", "pgcli", "php", "pry", "psql", "psysh",
    "ptpython", "pwsh", "pypy", "python", "R", "racket", "rails", "rdbg", "redis-cli", "sbcl",
    "sbt", "scala", "sftp", "sqlcmd", "sqlite", "sqlplus", "swipl", "tclsh", "telnet", "ts-node",
    "tsx", "usql", "utop", "valkey-cli",
];

/// Words that come before the program which a command is about.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "builtin", "bundle", "bunx", "command", "conda", "env", "exec", "nice", "npm", "npx", "pdm",
    "pipenv", "pixi", "pnpm", "poetry", "rlwrap", "run", "time", "uv", "uvx", "yarn",
];

/// More words of one command than this are not looked at. A command can have millions.
const MOST_WORDS: usize = 256;

/// A program that may lead to a nested shell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Launcher {
    /// It is an interactive shell itself.
    Shell,
    /// It passes the terminal on, so the kernel cannot see what uses it.
    Relay,
}

/// The known launchers.
#[derive(Debug, Clone, Default)]
pub struct Launchers {
    configured: Rc<[String]>,
    is_off: bool,
}

impl Launchers {
    /// The built-in launchers, and the `configured` relays.
    pub fn new(configured: &[String]) -> Self {
        Self { configured: configured.into(), is_off: false }
    }

    /// No launchers at all, for a session that never enters a nested shell.
    pub fn none() -> Self {
        Self { is_off: true, ..Self::default() }
    }

    /// What the program with these arguments is.
    pub fn classify(&self, arguments: &[impl AsRef<str>]) -> Option<Launcher> {
        let mut words = arguments.iter().map(AsRef::as_ref);
        let name =
            words.next().filter(|_| !self.is_off)?.rsplit('/').next()?.trim_start_matches('-');
        if RELAYS.contains(&name) || self.configured.iter().any(|relay| relay == name) {
            return Some(Launcher::Relay);
        }
        (is_shell(name) && is_interactive(name, words)).then_some(Launcher::Shell)
    }

    /// Whether nested shells are entered at all.
    pub fn are_on(&self) -> bool {
        !self.is_off
    }

    /// Whether the last command in `text` is a launcher. This is for where the kernel cannot say.
    pub fn ends(&self, text: &str) -> bool {
        let is_prefix =
            |word: &&str| ["exec", "command", "env"].contains(word) || word.contains('=');
        let named =
            |word| if ["$SHELL", "${SHELL}", "$0", "$BASH"].contains(&word) { "sh" } else { word };
        let words = last_command(text).1.into_iter().skip_while(is_prefix);
        self.classify(&words.map(|word| named(word.trim_matches('"'))).collect::<Vec<_>>())
            .is_some()
    }

    pub fn save(&self) -> saved::Launchers<'_> {
        saved::Launchers { configured: self.configured[..].into(), is_off: self.is_off }
    }

    pub fn restore(saved: saved::Launchers) -> Self {
        Self { configured: saved.configured.into(), is_off: saved.is_off }
    }
}

/// Whether the program with this name is a shell whose syntax is known.
pub fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name)
}

/// Whether the shell with this name shows a prompt, and has no script or command to run.
pub fn is_interactive<'a>(name: &str, mut arguments: impl Iterator<Item = &'a str>) -> bool {
    while let Some(word) = arguments.next() {
        match word {
            "--rcfile" | "--init-file" | "-o" | "-O" | "+o" | "+O" => drop(arguments.next()),
            "-C" | "--init-command" if name == "fish" => drop(arguments.next()),
            "sh" | "ash" if name == "busybox" => {}
            _ if !word.starts_with(['-', '+']) || word.starts_with("--command") => return false,
            _ => {}
        }
    }
    true
}

/// Whether anything comes before the last command in `text`, and that command's words, without
/// its redirections and any comment.
fn last_command(text: &str) -> (bool, Vec<&str>) {
    let text = text.trim();
    let (earlier, line) = text.rsplit_once(['\n', '\r']).unwrap_or(("", text));
    let line = line.split(" #").next().unwrap_or_default().trim_end_matches([';', ' ']);
    let last =
        line.rsplit(';').next().and_then(|rest| rest.rsplit("&&").next()).unwrap_or_default();
    let words = last.split_whitespace().filter(|word| !word.contains(['<', '>']));
    (!earlier.is_empty() || last.len() < line.len(), words.take(MOST_WORDS).collect())
}

/// Whether the last command in `text` is a known REPL, relay or interactive shell.
pub fn starts_interactive_program(text: &str) -> bool {
    let is_prefix =
        |word: &&str| word.contains('=') || word.starts_with('-') || WRAPPERS.contains(word);
    let words: Vec<_> = last_command(text).1.into_iter().skip_while(is_prefix).collect();
    let name = words.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    REPLS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
        || Launchers::default().classify(&words).is_some()
}

/// Whether the last command in `text` takes the place of the shell that runs it.
pub fn replaces_shell(text: &str) -> bool {
    last_command(text).1.first() == Some(&"exec")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_opens_a_shell_is_a_launcher() {
        let launchers = Launchers::new(&["vagrant".into()]);
        for text in [
            "ssh prod",
            "cd /x && A=1 /bin/bash --rcfile rc -i",
            "exec zsh",
            "source ~/.zshrc && exec \"$SHELL\" -l 2>&1 # reload",
            "busybox sh",
            "vagrant ssh",
        ] {
            assert!(launchers.ends(text), "{text}");
        }
        for text in
            ["bash install.sh", "sh -c 'read x'", "python3", "ssh prod true; psql", "echo ssh", ""]
        {
            assert!(!launchers.ends(text), "{text}");
        }
    }

    #[test]
    fn a_repl_is_known_behind_its_wrappers() {
        for text in ["cd db && PGUSER=me psql shop", "uv run .venv/bin/python3.12 -i", "ssh host"] {
            assert!(starts_interactive_program(text), "{text}");
        }
        for text in ["grep python notes", "sh -c 'exit 1'", "psql; make", "npm run build", ""] {
            assert!(!starts_interactive_program(text), "{text}");
        }
    }
}
