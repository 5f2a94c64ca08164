//! Reads one word: its quoting, patterns, variables and substitutions.

use super::Construct::{Redirection, Substitution, Unparsed};
use super::{Dialect, Parser, Word};

impl Parser<'_> {
    pub(super) fn word(&mut self) -> Word {
        let (all, is_fish) = (self.rest, self.dialect == Dialect::Fish);
        let mut word = Word::default();
        while let Some(c) = self.peek().filter(|c| !" \t\n|;&<>()".contains(*c)) {
            let before = &all[..all.len() - self.rest.len()];
            self.next();
            match c {
                '`' => self.backticks(&mut word),
                '\'' | '"' => self.quoted(Some(c), &mut word),
                '$' => self.dollar(false, &mut word),
                '\\' => self.escape(&mut word),
                _ => {
                    match c {
                        // fish 3 can be set to read a leading `^` as a redirection of stderr.
                        '^' if is_fish && before.is_empty() => {
                            self.note(Redirection);
                            self.note(Unparsed("a word starts with `^`; quote it"));
                        }
                        // bash expands `{Z..a}` to a backslash and a backtick among others, and
                        // obeys them.
                        '.' if self.peek() == Some('.') && starts_range_of_letters(before) => {
                            self.note(Unparsed("only numbers may be in a range; quote it"));
                        }
                        // In fish, an open bracket continues the word across spaces and operators.
                        '[' | '{' if is_fish && !self.closes_simply(c) => {
                            self.note(Unparsed("a bracket is not closed; quote it"));
                        }
                        _ => {}
                    }
                    word.expands |=
                        "*?[]{}^#".contains(c) || before.is_empty() && "~=%".contains(c);
                    word.text.push(c);
                }
            }
        }
        Word { source: all[..all.len() - self.rest.len()].into(), ..word }
    }

    /// Whether the bracket that has just opened closes after only letters, digits and `,.-_*`.
    fn closes_simply(&self, bracket: char) -> bool {
        let next = self.rest.chars().find(|c| !c.is_alphanumeric() && !",.-_*".contains(*c));
        next == Some(if bracket == '[' { ']' } else { '}' })
    }

    /// Takes what follows a backslash outside quotes.
    fn escape(&mut self, word: &mut Word) {
        let Some(escaped) = self.next() else {
            return self.note(Unparsed("it ends in a backslash"));
        };
        if escaped == '\n' {
            return self.note(Unparsed("a word goes on in the next line"));
        } else if self.dialect == Dialect::Fish && escaped.is_ascii_alphanumeric() {
            self.note(Unparsed("fish reads a backslash before a letter as a code; quote it"));
        }
        word.text.push(escaped);
    }

    /// Reads up to the closing `quote`. With none, it reads a here-document's text.
    pub(super) fn quoted(&mut self, quote: Option<char>, word: &mut Word) {
        let (is_fish, is_single) = (self.dialect == Dialect::Fish, quote == Some('\''));
        let escapable: &[&str] = match (is_fish, is_single) {
            (true, true) => &["\\", "'"],
            (true, false) => &["\\", "\"", "$", "\n"],
            (false, true) => &[],
            (false, false) => &["\\", "\"", "$", "\n", "`"],
        };
        loop {
            match self.next() {
                next if next == quote => return,
                None => return self.note_incomplete("a quote is not closed"),
                Some('\\') => {
                    word.text += self.take(escapable).unwrap_or("\\").trim_end_matches('\n');
                }
                Some('$') if !is_single => self.dollar(true, word),
                Some('`') if !is_single && !is_fish => self.backticks(word),
                Some(c) => word.text.push(c),
            }
        }
    }

    /// The text up to `end`, with the backslashes before it and before each other taken out.
    fn escaped_text(&mut self, end: &'static str) -> String {
        let mut text = String::new();
        while self.take(&[end]).is_none() {
            match self.next() {
                Some('\\') => text += self.take(&[end, "\\", "$"]).unwrap_or("\\"),
                Some(c) => text.push(c),
                None => {
                    self.note_incomplete("a quote is not closed");
                    break;
                }
            }
        }
        text
    }

    fn backticks(&mut self, word: &mut Word) {
        self.note(Substitution("`"));
        let text = self.escaped_text("`");
        self.deeper(|parser| parser.inner(&text).commands(false));
        word.expands = true;
    }

    /// Takes what follows a `$`.
    fn dollar(&mut self, is_quoted: bool, word: &mut Word) {
        let is_posix = self.dialect != Dialect::Fish;
        match self.peek() {
            None | Some(' ') if is_posix => return word.text.push('$'),
            Some('"') if is_posix && is_quoted => return word.text.push('$'),
            Some('(') => {
                self.next();
                self.enclosed("$(");
            }
            Some('\'') if is_posix && !is_quoted => {
                self.next();
                self.note(Unparsed("`$'` starts a string with codes; use plain quotes"));
                word.text += &self.escaped_text("'");
            }
            _ => {
                let all = self.rest;
                self.variable();
                word.text.extend(["$", &all[..all.len() - self.rest.len()]]);
            }
        }
        word.expands = true;
    }

    /// Takes a variable's name. Anything more is left to be read as the rest of the word.
    fn variable(&mut self) {
        let is_posix = self.dialect != Dialect::Fish;
        let is_braced = is_posix && self.take(&["{"]).is_some();
        let has_name = is_posix && self.take(&["?"]).is_some()
            || !self.take_while(|c| c.is_ascii_alphanumeric() || c == '_').is_empty();
        // A subscript is arithmetic, and that can run commands. zsh's modifiers can evaluate too.
        let is_plain = has_name
            && if is_braced {
                self.take(&["}"]).is_some()
            } else {
                !(self.dialect == Dialect::Zsh && self.peek() == Some(':'))
            }
            && !self.peek().is_some_and(|next| next == '[' || !next.is_ascii());
        if !is_plain {
            self.note(Unparsed(
                "`$` is followed by more than a variable's name; use single quotes",
            ));
        }
    }
}

/// Whether `text` ends in `{` and one character other than a digit.
fn starts_range_of_letters(text: &str) -> bool {
    let mut before = text.chars().rev();
    before.next().is_some_and(|c| !c.is_ascii_digit()) && before.next() == Some('{')
}
