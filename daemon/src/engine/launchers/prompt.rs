//! Tells a shell's prompt, a question and a request for a password apart by their text.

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
