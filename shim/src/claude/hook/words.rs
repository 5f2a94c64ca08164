//! Splits a command line into words, as bash, zsh or fish would.
//!
//! It knows the part of their grammars that cannot run anything but the commands of one pipeline:
//! quoting, patterns, variables and `|`. Whatever else it meets is an error, so it never has to be
//! right about the rest. The tests compare it with the real shells.

use std::iter::Peekable;
use std::str::CharIndices;

/// The rules to split by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Bash,
    Zsh,
    Fish,
}

/// One word of a command.
#[derive(Debug, PartialEq, Eq)]
pub struct Word<'a> {
    /// As it was typed.
    pub source: &'a str,
    /// What the shell makes of it, unless that depends on files or variables.
    pub text: Option<String>,
}

/// Why a line is more than one pipeline of plain commands.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("`{0}` chains commands")]
    Chaining(&'static str),
    #[error("`{0}` is a redirection")]
    Redirection(char),
    #[error("`{0}` is a substitution or a subshell")]
    Substitution(&'static str),
    #[error("it cannot be parsed: {0}")]
    Unparsed(&'static str),
}

struct Lexer<'a> {
    line: &'a str,
    rest: Peekable<CharIndices<'a>>,
    dialect: Dialect,
    /// The word so far, and whether the shell will expand anything in it.
    text: String,
    expands: bool,
}

/// The words of each command in the pipeline.
pub fn split(line: &str, dialect: Dialect) -> Result<Vec<Vec<Word<'_>>>, Fault> {
    // fish also gives meanings to some private-use characters.
    if line.contains(|c: char| {
        c.is_control() && c != '\t'
            || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fdd0}'..='\u{fdef}')
    }) {
        return Err(Fault::Unparsed("it holds a control character"));
    }
    let mut lexer = Lexer {
        line,
        rest: line.char_indices().peekable(),
        dialect,
        text: String::new(),
        expands: false,
    };
    let mut commands = Vec::new();
    loop {
        let words = lexer.command()?;
        if words.is_empty() {
            return Err(Fault::Unparsed("a command is missing beside `|`"));
        }
        commands.push(words);
        if !lexer.take('|') {
            return Ok(commands);
        } else if lexer.take('|') {
            return Err(Fault::Chaining("||"));
        }
    }
}

impl<'a> Lexer<'a> {
    fn peek(&mut self) -> Option<char> {
        self.rest.peek().map(|next| next.1)
    }

    fn next(&mut self) -> Option<char> {
        self.rest.next().map(|next| next.1)
    }

    fn take(&mut self, wanted: char) -> bool {
        self.rest.next_if(|next| next.1 == wanted).is_some()
    }

    fn offset(&mut self) -> usize {
        self.rest.peek().map_or(self.line.len(), |next| next.0)
    }

    fn command(&mut self) -> Result<Vec<Word<'a>>, Fault> {
        let mut words = Vec::new();
        loop {
            match self.peek() {
                None | Some('|') => return Ok(words),
                Some(' ' | '\t') => drop(self.next()),
                Some('#') => return Err(Fault::Unparsed("`#` starts a comment; quote it")),
                Some(_) => words.push(self.word()?),
            }
        }
    }

    fn word(&mut self) -> Result<Word<'a>, Fault> {
        let (start, is_fish) = (self.offset(), self.dialect == Dialect::Fish);
        while let Some((_, c)) = self.rest.next_if(|next| !matches!(next.1, ' ' | '\t' | '|')) {
            match c {
                ';' => return Err(Fault::Chaining(";")),
                '&' if self.take('>') => return Err(Fault::Redirection('>')),
                '&' => return Err(Fault::Chaining(if self.take('&') { "&&" } else { "&" })),
                '<' | '>' if self.peek() == Some('(') => return Err(Fault::Substitution("(")),
                '<' | '>' => return Err(Fault::Redirection(c)),
                '(' | ')' => return Err(Fault::Substitution("(")),
                '`' => return Err(Fault::Substitution("`")),
                // fish 3 can be set to read a leading `^` as a redirection of stderr.
                '^' if is_fish && self.offset() == start + 1 => return Err(Fault::Redirection(c)),
                '\'' | '"' => self.quoted(c)?,
                '$' => self.dollar(false)?,
                '\\' => {
                    let escaped = self.next().ok_or(Fault::Unparsed("it ends in a backslash"))?;
                    if is_fish && escaped.is_ascii_alphanumeric() {
                        return Err(Fault::Unparsed(
                            "fish reads a backslash before a letter as a code; quote it",
                        ));
                    }
                    self.text.push(escaped);
                }
                // bash expands `{Z..a}` to a backslash and a backtick among others, and obeys them.
                '.' if self.peek() == Some('.') && self.is_in_range_of_letters(start) => {
                    return Err(Fault::Unparsed("only numbers may be in a range; quote it"));
                }
                // In fish, an open bracket continues the word across spaces and operators.
                '[' | '{' if is_fish && !self.closes_simply(c) => {
                    return Err(Fault::Unparsed("a bracket is not closed; quote it"));
                }
                _ => {
                    let is_first = self.offset() == start + 1;
                    self.expands |= "*?[]{}^#".contains(c) || is_first && "~=%".contains(c);
                    self.text.push(c);
                }
            }
        }
        let (text, expands) = (std::mem::take(&mut self.text), std::mem::take(&mut self.expands));
        Ok(Word { source: &self.line[start..self.offset()], text: (!expands).then_some(text) })
    }

    /// Whether the dot that has just been taken follows `{` and one character other than a digit.
    fn is_in_range_of_letters(&mut self, word: usize) -> bool {
        let mut before = self.line[word..self.offset() - 1].chars().rev();
        before.next().is_some_and(|c| !c.is_ascii_digit()) && before.next() == Some('{')
    }

    /// Whether the bracket that has just opened closes after only letters, digits and `,.-_*`.
    fn closes_simply(&mut self, bracket: char) -> bool {
        let next = self
            .rest
            .clone()
            .map(|next| next.1)
            .find(|c| !c.is_alphanumeric() && !",.-_*".contains(*c));
        next == Some(if bracket == '[' { ']' } else { '}' })
    }

    fn quoted(&mut self, quote: char) -> Result<(), Fault> {
        let escapable = match (self.dialect, quote) {
            (Dialect::Fish, '\'') => r"\'",
            (Dialect::Fish, _) => r#"\"$"#,
            (_, '\'') => "",
            _ => r#"\"$`"#,
        };
        loop {
            match self.next().ok_or(Fault::Unparsed("a quote is not closed"))? {
                c if c == quote => return Ok(()),
                '\\' => {
                    let escaped = self.rest.next_if(|next| escapable.contains(next.1));
                    self.text.push(escaped.map_or('\\', |next| next.1));
                }
                '$' if quote == '"' => self.dollar(true)?,
                '`' if quote == '"' && self.dialect != Dialect::Fish => {
                    return Err(Fault::Substitution("`"));
                }
                c => self.text.push(c),
            }
        }
    }

    /// Takes what follows a `$`, which may only be a variable's name.
    fn dollar(&mut self, is_quoted: bool) -> Result<(), Fault> {
        let is_posix = self.dialect != Dialect::Fish;
        match self.peek() {
            Some('(') => return Err(Fault::Substitution("$(")),
            None | Some(' ') if is_posix => {}
            Some('"') if is_posix && is_quoted => {}
            _ => return self.variable(),
        }
        self.text.push('$');
        Ok(())
    }

    fn variable(&mut self) -> Result<(), Fault> {
        let is_posix = self.dialect != Dialect::Fish;
        let (is_braced, start) = (is_posix && self.take('{'), self.offset());
        if !(is_posix && self.take('?')) {
            while self
                .rest
                .next_if(|next| next.1.is_ascii_alphanumeric() || next.1 == '_')
                .is_some()
            {}
        }
        // A subscript is arithmetic, and that can run commands. zsh's modifiers can evaluate too.
        let is_plain = self.offset() > start
            && if is_braced {
                self.take('}')
            } else {
                !(self.dialect == Dialect::Zsh && self.peek() == Some(':'))
            }
            && !self.peek().is_some_and(|next| next == '[' || !next.is_ascii());
        self.expands = true;
        if is_plain {
            Ok(())
        } else {
            Err(Fault::Unparsed(
                "`$` is followed by more than a variable's name; use single quotes",
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn operators_count_only_where_the_shell_would_see_them() {
        use Fault::*;
        for (line, bash, fish) in [
            ("ls 'a;b' \"c|d\" e\\&f", None, None),
            ("ls; x", Some(Chaining(";")), Some(Chaining(";"))),
            ("ls 2>&1", Some(Redirection('>')), Some(Redirection('>'))),
            ("ls \"`x`\"", Some(Substitution("`")), None),
            ("ls \"$(x)\"", Some(Substitution("$(")), Some(Substitution("$("))),
            (r"ls 'a\'; x; '\'", Some(Chaining(";")), None),
            (r"ls '\'' ; x ; '\'", None, Some(Chaining(";"))),
        ] {
            assert_eq!(
                [Dialect::Bash, Dialect::Fish].map(|dialect| split(line, dialect).err()),
                [bash, fish],
                "{line}"
            );
        }
    }

    /// Whatever is accepted runs nothing else in the real shell, and gives the words that it
    /// should.
    #[test]
    fn the_real_shells_agree() {
        let pieces = [
            " ",
            " ",
            "a",
            "é",
            "'",
            "'",
            "\"",
            "\"",
            "\\",
            "\\",
            ";",
            "&",
            "(",
            ")",
            "`",
            "$",
            "${",
            "}",
            "{",
            "[",
            "]",
            "#",
            "!",
            ">",
            "=",
            ":",
            "\t",
            "bad",
            ";bad;",
            "$(bad)",
            "(bad)",
            "{Z..a}",
            "{Y..a..3}",
            "{1..3}",
            "..",
            "'$(bad)'",
        ];
        let lines = prop::collection::vec(prop::sample::select(pieces.to_vec()), 1..9);
        let folder = tempfile::tempdir().unwrap();
        for (dialect, shell, flag) in [
            (Dialect::Bash, "bash", "--norc"),
            (Dialect::Zsh, "zsh", "-f"),
            (Dialect::Fish, "fish", "--no-config"),
        ] {
            let mut runner = TestRunner::deterministic();
            let lines = (0..20_000).map(|_| {
                format!("show {}", lines.new_tree(&mut runner).unwrap().current().concat())
            });
            let lines: Vec<_> =
                lines.filter(|line| split(line, dialect).is_ok()).take(1500).collect();
            let mut script = match dialect {
                Dialect::Fish => {
                    "function show; printf '<%s>' start $argv; end; function bad; touch ran; end\n"
                }
                _ => "show() { printf '<%s>' start \"$@\"; }; bad() { touch ran; }\n",
            }
            .to_owned();
            script.extend(
                lines
                    .iter()
                    .map(|line| format!("eval {}\necho\n", cleat_proto::text::quote([line]))),
            );
            std::fs::write(folder.path().join("script"), script).unwrap();
            let mut run = Command::new(shell);
            let Ok(output) =
                run.args([flag, "script"]).current_dir(&folder).env("HOME", folder.path()).output()
            else {
                assert!(std::env::var_os("CI").is_none(), "{shell} is not installed");
                continue;
            };
            let shown = String::from_utf8(output.stdout).unwrap();
            assert_eq!(shown.lines().count(), lines.len(), "{shell}");
            for (line, shown) in lines.iter().zip(shown.lines()) {
                let words = split(line, dialect).unwrap().remove(0).into_iter().skip(1);
                if let Some(words) =
                    words.map(|word| Some(format!("<{}>", word.text?))).collect::<Option<String>>()
                {
                    assert_eq!(shown, format!("<start>{words}"), "{shell}: {line}");
                }
            }
            assert!(
                !folder.path().join("ran").exists() && !folder.path().join("a").exists(),
                "{shell}"
            );
        }
    }
}
