//! Recognises the programs that open a nested shell, and the prompts that show through them.

use std::rc::Rc;

const SHELLS: [&str; 9] = ["bash", "zsh", "fish", "sh", "dash", "ash", "ksh", "mksh", "busybox"];

/// Programs that stand between the terminal and a shell, or anything else.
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
}

impl Launchers {
    /// The built-in launchers, and the `configured` relays.
    pub fn new(configured: &[String]) -> Self {
        Self { configured: configured.into() }
    }

    /// What the program with these arguments is.
    pub fn classify(&self, arguments: &[impl AsRef<str>]) -> Option<Launcher> {
        let mut words = arguments.iter().map(AsRef::as_ref);
        let name = words.next()?.rsplit('/').next()?.trim_start_matches('-');
        if RELAYS.contains(&name) || self.configured.iter().any(|relay| relay == name) {
            return Some(Launcher::Relay);
        }
        if !SHELLS.contains(&name) {
            return None;
        }
        // A shell with a script or a command to run has no prompt.
        while let Some(word) = words.next() {
            match word {
                "--rcfile" | "--init-file" | "-o" | "-O" | "+o" | "-C" => drop(words.next()),
                "sh" | "ash" if name == "busybox" => {}
                _ if !word.starts_with(['-', '+']) => return None,
                _ => {}
            }
        }
        Some(Launcher::Shell)
    }

    /// Whether the last command in `text` is a launcher. This is for where the kernel cannot say.
    pub fn ends(&self, text: &str) -> bool {
        let is_prefix =
            |word: &&str| ["exec", "command", "env"].contains(word) || word.contains('=');
        let last = text.trim().rsplit([';', '\n', '&']).next().unwrap_or_default();
        self.classify(&last.split_whitespace().skip_while(is_prefix).collect::<Vec<_>>()).is_some()
    }
}

/// Whether `text` ends with an `exit` that runs whatever came before. `make || exit` does not.
pub fn leaves_shell(text: &str) -> bool {
    let last =
        text.trim().trim_end_matches(';').rsplit([';', '\n', '\r']).next().unwrap_or_default();
    matches!(
        last.split_whitespace().collect::<Vec<_>>()[..],
        ["exit" | "logout" | "\x04"] | ["exit", _]
    )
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
    fn only_a_certain_exit_is_the_callers_own() {
        assert!(["exit", "echo bye; exit 9\n", "logout", "\x04"].into_iter().all(leaves_shell));
        assert!(
            !["make || exit 1", "echo exit", "exit; sleep 9", "kill $$"]
                .into_iter()
                .any(leaves_shell)
        );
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
