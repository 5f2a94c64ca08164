//! Recognises the programs that open a nested shell, and what a prompt looks like.

use crate::saved::v2 as saved;
use std::rc::Rc;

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
const REPLS: &str = "
    bc bpython bun cbq clickhouse clickhouse-client clj clojure cockroach cqlsh dc deno dlv duckdb
    ed erl ftp gdb ghci groovysh guile iex influx ipdb ipython irb jdb jshell julia kotlin lftp
    litecli lldb lua luajit mariadb mongo mongosh mycli mysql mysqlsh nc ncat node ocaml octave pdb
    perl pgcli php pry psql psysh ptpython pwsh pypy python R racket rails rdbg redis-cli sbcl sbt
    scala sftp sqlcmd sqlite sqlplus swipl tclsh telnet ts-node tsx usql utop valkey-cli";

/// Words that come before the program which a command is about.
const WRAPPERS: &str = "
    builtin bundle bunx command conda env exec nice npm npx pdm pipenv pixi pnpm poetry rlwrap run
    time uv uvx yarn";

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
    let is_among = |list: &str, word: &str| list.split_ascii_whitespace().any(|it| it == word);
    let is_prefix =
        |word: &&str| word.contains('=') || word.starts_with('-') || is_among(WRAPPERS, word);
    let words: Vec<_> = last_command(text).1.into_iter().skip_while(is_prefix).collect();
    let name = words.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    is_among(REPLS, name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
        || Launchers::default().classify(&words).is_some()
}

/// Whether the last command in `text` takes the place of the shell that runs it.
pub fn replaces_shell(text: &str) -> bool {
    last_command(text).1.first() == Some(&"exec")
}

/// An `exit` at the end of a command, which runs if all before it went well.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exit {
    follows_work: bool,
    status: Option<i32>,
}

impl Exit {
    /// The one that `text` ends in. `make || exit` has none, since nobody expects that to leave.
    pub fn of(text: &str) -> Option<Self> {
        let (follows_work, words) = last_command(text);
        match words[..] {
            ["exit" | "logout"] => Some(Self { follows_work, status: None }),
            ["exit" | "logout", status] => Some(Self { follows_work, status: status.parse().ok() }),
            _ => None,
        }
    }

    /// The status that it ends the shell with, after a command with status `last`.
    pub fn status(self, last: i32) -> i32 {
        self.status.unwrap_or(last)
    }

    /// Whether a shell that ended with `status` got this far. A signal or a lost connection gives
    /// more than 128.
    pub fn explains(self, status: i32) -> bool {
        !self.follows_work || self.status.map_or(status <= 128, |own| own == status)
    }
}

/// What the text before the cursor looks like.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prompt {
    /// A shell's prompt.
    Shell,
    /// A REPL's prompt, or a question.
    Question,
    /// A request for a secret.
    Password,
}

impl Prompt {
    /// Judges `line`, which runs up to the cursor.
    pub fn of(line: &str) -> Option<Self> {
        let text = line.trim();
        let lower = text.to_lowercase();
        if text.ends_with(':')
            && ["password", "passphrase", "passcode", "verification code"]
                .iter()
                .any(|word| lower.contains(word))
        {
            return Some(Self::Password);
        }
        let mut from_end = text.chars().rev();
        let (last, before) = (from_end.next().filter(|_| line.ends_with(' '))?, from_end.next());
        let is_percentage = text
            .split_whitespace()
            .last()
            .is_some_and(|word| word.trim_end_matches('%').parse::<f32>().is_ok());
        Some(match (before, last) {
            (_, '%') if is_percentage => return None,
            // psql, and a progress bar.
            (Some('=' | '-' | '(' | '*' | '#'), '#') => Self::Question,
            (_, '$' | '#' | '%' | '❯') => Self::Shell,
            // fish's `user@host ~>`, and oh-my-zsh's arrow.
            (_, '>') if text.contains('@') && text.contains([' ', ':']) => Self::Shell,
            _ if text.starts_with('➜') => Self::Shell,
            (_, '>' | ':' | '?' | ']' | ')') => Self::Question,
            _ => return None,
        })
    }
}

impl Launchers {
    pub fn save(&self) -> saved::Launchers<'_> {
        saved::Launchers { configured: self.configured[..].into(), is_off: self.is_off }
    }

    pub fn restore(saved: saved::Launchers) -> Self {
        Self { configured: saved.configured.into(), is_off: saved.is_off }
    }
}

impl Exit {
    pub fn save(self) -> saved::Exit {
        saved::Exit { follows_work: self.follows_work, status: self.status }
    }

    pub fn restore(saved::Exit { follows_work, status }: saved::Exit) -> Self {
        Self { follows_work, status }
    }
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

    #[test]
    fn only_a_certain_exit_is_the_callers_own() {
        let explains = |text, status| Exit::of(text).is_some_and(|exit| exit.explains(status));
        for (text, status) in
            [("exit", 130), ("echo bye; exit 9\n", 9), ("cd / && logout # done", 0)]
        {
            assert!(explains(text, status), "{text}");
        }
        for (text, status) in [
            ("make || exit 1", 1),
            ("echo exit", 0),
            ("exit; ls", 0),
            ("./deploy; exit", 255),
            ("a\nexit 0", 1),
        ] {
            assert!(!explains(text, status), "{text}");
        }
    }

    #[test]
    fn prompts_are_told_apart() {
        let expect = |kind, lines: &[&str]| {
            lines.iter().for_each(|line| assert_eq!(Prompt::of(line), kind, "{line}"))
        };
        expect(
            Some(Prompt::Shell),
            &["me@host:~$ ", "# ", "host1% ", "bash-5.2# ", "me@host ~> ", "➜  src "],
        );
        expect(
            Some(Prompt::Question),
            &[">>> ", "> ", "sqlite> ", "db=# ", "(Pdb) ", "Go on? [y/N] ", "Name: "],
        );
        expect(Some(Prompt::Password), &["[sudo] password for me: ", "Password:"]);
        expect(None, &["", "building... ", "fetched 42% ", "costs 5$", "[==>   ]"]);
    }
}
