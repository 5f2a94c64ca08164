//! Steps over the words of a bash script, and over what lies between them.
//!
//! Each method starts at `Parser::at` and moves it on. `None` means that the text is incomplete, or
//! uses syntax that is not known here.

use super::grammar::Parser;

/// The characters that end a word, unless they are quoted.
const DELIMITERS: &[u8] = b" \t\n;&|()<>";

/// The longer of two that start alike comes first.
const REDIRECTIONS: [&str; 12] =
    ["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">"];

/// A here-document whose body starts on the next line.
pub struct HereDocument {
    terminator: String,
    strips_tabs: bool,
    /// Whether a backslash at the end of a line joins it to the next.
    joins_lines: bool,
}

/// `word` as bash has it after quote removal. `$'…'` and `$"…"` are not understood.
fn remove_quotes(word: &str) -> Option<String> {
    let (mut text, mut open_quote, mut rest) = (String::new(), None, word.chars());
    while let Some(next) = rest.next() {
        match (open_quote, next) {
            (None, '$') if rest.as_str().starts_with(['\'', '"']) => return None,
            (None, '\'' | '"') => open_quote = Some(next),
            (Some(quote), _) if next == quote => open_quote = None,
            (None | Some('"'), '\\') => match rest.next()? {
                '\n' => {}
                escaped if open_quote.is_none() || "$`\"\\".contains(escaped) => text.push(escaped),
                other => text.extend(['\\', other]),
            },
            _ => text.push(next),
        }
    }
    Some(text)
}

impl<'a> Parser<'a> {
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at.min(self.text.len())..]
    }

    pub fn sees(&self, token: &str) -> bool {
        self.rest().starts_with(token.as_bytes())
    }

    /// Steps over `token` if that comes next.
    pub fn take(&mut self, token: &str) -> bool {
        let is_next = self.sees(token);
        self.at += if is_next { token.len() } else { 0 };
        is_next
    }

    /// Whether `keyword` comes next, as a whole word.
    pub fn sees_keyword(&self, keyword: &str) -> bool {
        self.sees(keyword)
            && self.rest().get(keyword.len()).is_none_or(|next| DELIMITERS.contains(next))
    }

    /// Steps over `keyword` and the blanks after it, if it comes next.
    pub fn take_keyword(&mut self, keyword: &str) -> bool {
        let is_taken = self.sees_keyword(keyword) && self.take(keyword);
        self.skip_blanks();
        is_taken
    }

    pub fn sees_word(&self) -> bool {
        self.rest().first().is_some_and(|next| !DELIMITERS.contains(next) && *next != b'#')
            || self.sees("<(")
            || self.sees(">(")
    }

    pub fn skip_blanks(&mut self) {
        while self.take(" ") || self.take("\t") || self.take("\\\n") {}
    }

    /// Whether nothing but a comment is left on the line.
    pub fn sees_line_end(&self) -> bool {
        matches!(self.rest().first(), None | Some(b'\n' | b'#'))
    }

    /// Steps over blanks, comments, line ends and the bodies of here-documents.
    pub fn skip_lines(&mut self) -> Option<()> {
        loop {
            self.skip_blanks();
            if !self.sees_line_end() || self.rest().is_empty() {
                return Some(());
            }
            self.take_line();
            for document in std::mem::take(&mut self.here_documents) {
                self.skip_body(&document)?;
            }
        }
    }

    fn take_line(&mut self) -> &'a [u8] {
        let rest = self.rest();
        let length = memchr::memchr(b'\n', rest);
        self.at += length.map_or(rest.len(), |length| length + 1);
        &rest[..length.unwrap_or(rest.len())]
    }

    fn skip_body(&mut self, document: &HereDocument) -> Option<()> {
        let mut is_joined = false;
        while !self.rest().is_empty() {
            let line = self.take_line();
            let tabs = line.iter().take_while(|&&byte| document.strips_tabs && byte == b'\t');
            if !is_joined && &line[tabs.count()..] == document.terminator.as_bytes() {
                return Some(());
            }
            let backslashes = line.iter().rev().take_while(|&&byte| byte == b'\\').count();
            is_joined = document.joins_lines && backslashes % 2 == 1;
        }
        None
    }

    /// Steps over a redirection if one comes next. Returns its operator, or else an empty string.
    pub fn redirection(&mut self) -> Option<&'static str> {
        let start = self.at;
        self.at += self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        let is_substitution = self.sees("<(") || self.sees(">(");
        let found = REDIRECTIONS.into_iter().find(|it| !is_substitution && self.take(it));
        let Some(operator) = found else {
            self.at = start;
            return Some("");
        };
        self.skip_blanks();
        let target = self.word()?;
        if matches!(operator, "<<" | "<<-") {
            let terminator = remove_quotes(target)?;
            let joins_lines = terminator == target.replace("\\\n", "");
            let strips_tabs = operator == "<<-";
            self.here_documents.push(HereDocument { terminator, strips_tabs, joins_lines });
        }
        Some(operator)
    }

    pub fn word(&mut self) -> Option<&'a str> {
        let start = self.at;
        while let Some(next) = self.rest().first() {
            // An array's elements, or a pattern such as `!(*.c)`.
            let previous = self.text.as_bytes()[start..self.at].last();
            let opens_group = previous.is_some_and(|byte| b"=?*+@!".contains(byte));
            if self.take("<(") || self.take(">(") {
                self.substitution()?;
            } else if opens_group && self.take("(") {
                self.group()?;
            } else if DELIMITERS.contains(next) {
                break;
            } else {
                self.word_part()?;
            }
        }
        self.text.get(start..self.at).filter(|word| !word.is_empty())
    }

    /// Steps over one byte, or over all that it quotes or expands.
    fn word_part(&mut self) -> Option<()> {
        if self.take("'") {
            self.at += memchr::memchr(b'\'', self.rest())? + 1;
        } else if self.take("$'") {
            self.skip_escaped_until("'")?;
        } else if self.take("\"") {
            while !self.take("\"") {
                self.quoted_part()?;
            }
        } else {
            self.quoted_part()?;
        }
        Some(())
    }

    /// The same for what keeps its meaning between double quotes.
    fn quoted_part(&mut self) -> Option<()> {
        if self.take("`") {
            self.skip_escaped_until("`")
        } else if self.take("$$") {
            Some(())
        } else if self.take("$") {
            self.nested(Self::expansion)
        } else {
            self.skip_character()
        }
    }

    /// Steps over one byte, or a backslash and the byte after it.
    fn skip_character(&mut self) -> Option<()> {
        self.take("\\");
        self.rest().first()?;
        self.at += 1;
        Some(())
    }

    fn skip_escaped_until(&mut self, closer: &str) -> Option<()> {
        while !self.take(closer) {
            self.skip_character()?;
        }
        Some(())
    }

    /// Steps over what follows a dollar sign, if that has brackets.
    fn expansion(&mut self) -> Option<()> {
        if self.sees("((") {
            self.arithmetic()
        } else if self.take("(") {
            self.substitution()
        } else if self.take("[") {
            self.skip_balanced("[", "]")
        } else if self.take("{") {
            // In bash 5.3, `${ COMMAND; }` holds commands.
            if matches!(self.rest().first()?, b' ' | b'\t' | b'\n' | b'|') {
                return None;
            }
            while !self.take("}") {
                self.word_part()?;
            }
            Some(())
        } else {
            Some(())
        }
    }

    /// Steps over `((…))`. Two subshells that start together are not understood.
    pub fn arithmetic(&mut self) -> Option<()> {
        self.take("((");
        self.skip_balanced("(", ")")?;
        self.take(")").then_some(())
    }

    /// Steps to just after the `closer` of an `opener` that has been taken.
    fn skip_balanced(&mut self, opener: &str, closer: &str) -> Option<()> {
        let mut open = 1_usize;
        while open > 0 {
            if self.take(opener) {
                open += 1;
            } else if self.take(closer) {
                open -= 1;
            } else {
                self.word_part()?;
            }
        }
        Some(())
    }

    /// Steps over words and any operators between them, to just after `)`.
    fn group(&mut self) -> Option<()> {
        self.nested(|parser| parser.skip_words_until(|parser| parser.take(")")))
    }

    /// Steps over words and any operators between them, until `is_end` has taken their end.
    pub fn skip_words_until(&mut self, is_end: fn(&mut Self) -> bool) -> Option<()> {
        loop {
            self.skip_lines()?;
            if is_end(self) {
                return Some(());
            } else if self.sees_word() {
                self.word()?;
            } else if self.take("(") {
                self.group()?;
            } else {
                self.skip_character()?;
            }
        }
    }
}
