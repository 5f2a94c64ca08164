//! Finds the commands in a text and splits them into words, as bash, zsh or fish would.
//!
//! It has two kinds of user, and so never stops at what it does not know:
//!
//! - To *allow* a text, it must be understood exactly. So all that goes beyond quoting, patterns,
//!   plain variables and `|` is noted as a [`Construct`], and the caller accepts only those that it
//!   can judge. The tests compare the words with the real shells'.
//! - To *deny* one, no command in it may be missed. So substitutions and here-documents are
//!   searched too, and a mistake should find too many commands rather than too few.
//!
//! Keywords such as `if` are words like any other. No crate parses all three shells.

#[cfg(test)]
mod tests;
mod words;

/// The deepest nesting of substitutions and subshells that is followed.
const MOST_LEVELS: usize = 32;

/// The rules to split by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Bash,
    Zsh,
    Fish,
}

/// One word of a command.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Word {
    /// As it was typed.
    pub source: String,
    /// Without its quoting. Patterns and variables stay as they were typed.
    pub text: String,
    /// Whether what the shell makes of it depends on files or variables.
    pub expands: bool,
}

impl Word {
    /// What the shell makes of it, unless that depends on files or variables.
    pub fn literal(&self) -> Option<&str> {
        (!self.expands).then_some(&self.text)
    }
}

/// A simple command.
#[derive(Debug, Default)]
pub struct Command {
    pub words: Vec<Word>,
    /// Each operator, such as `>>` or `<<`, and the word after it.
    pub redirections: Vec<(&'static str, Word)>,
}

/// What makes a text more than one pipeline of plain commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Construct {
    #[error("`{0}` chains commands")]
    Chaining(&'static str),
    #[error("`<` or `>` is a redirection")]
    Redirection,
    #[error("`{0}` is a substitution or a subshell")]
    Substitution(&'static str),
    #[error("it cannot be parsed: {0}")]
    Unparsed(&'static str),
}

/// All that was found in a text.
#[derive(Debug, Default)]
pub struct Script {
    /// Those in a substitution come before the command that it is part of.
    pub commands: Vec<Command>,
    /// Each kind once, in the order of the text.
    pub constructs: Vec<Construct>,
    pub here_documents: Vec<String>,
    /// Whether a quote or a bracket has no partner, so that commands may have been missed.
    pub is_incomplete: bool,
}

/// A here-document that has been announced, and whose text starts on the next line.
struct HereDocument {
    /// The line that ends it.
    end: String,
    is_expanded: bool,
    /// Whether its lines may be indented with tabs, as after `<<-`.
    is_indented: bool,
}

struct Parser<'a> {
    /// The text that is still to be read.
    rest: &'a str,
    dialect: Dialect,
    script: &'a mut Script,
    level: usize,
    due: Vec<HereDocument>,
}

pub fn parse(text: &str, dialect: Dialect) -> Script {
    let mut script = Script::default();
    let mut parser = Parser { rest: text, dialect, script: &mut script, level: 0, due: Vec::new() };
    // fish also gives meanings to some private-use characters.
    if text.contains(|c: char| {
        c.is_control() && !"\t\n".contains(c)
            || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fdd0}'..='\u{fdef}')
    }) {
        parser.note(Construct::Unparsed("it holds a control character"));
    }
    parser.commands(false);
    script
}

/// The words of each command, if `line` is one pipeline of plain commands.
pub fn split(line: &str, dialect: Dialect) -> Result<Vec<Vec<Word>>, Construct> {
    let Script { commands, constructs, .. } = parse(line, dialect);
    match constructs.first() {
        Some(&construct) => Err(construct),
        None if commands.is_empty() => Err(Construct::Unparsed("it has no command")),
        None => Ok(commands.into_iter().map(|command| command.words).collect()),
    }
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    /// Takes the first of `choices` that comes next.
    fn take(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let found = choices.iter().copied().find(|choice| self.rest.starts_with(choice))?;
        self.rest = &self.rest[found.len()..];
        Some(found)
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|c| !is_wanted(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn note(&mut self, construct: Construct) {
        if !self.script.constructs.contains(&construct) {
            self.script.constructs.push(construct);
        }
    }

    fn note_incomplete(&mut self, reason: &'static str) {
        self.script.is_incomplete = true;
        self.note(Construct::Unparsed(reason));
    }

    /// Reads commands up to the end of the text, or of the parentheses that it `is_enclosed` in.
    fn commands(&mut self, is_enclosed: bool) {
        const REDIRECTIONS: [&str; 12] =
            ["&>>", "&>", "<<<", "<<-", "<<", "<>", "<&", "<", ">>", ">&", ">|", ">"];
        let (mut command, mut is_piped) = (Command::default(), false);
        loop {
            self.skip_blanks();
            if self.take(&["<(", ">("]).is_some() {
                self.enclosed("(");
            } else if self.take(&["("]).is_some() {
                self.end_command(&mut command);
                self.enclosed("(");
            } else if let Some(operator) = self.take(&REDIRECTIONS) {
                self.redirection(operator, &mut command);
            } else if let Some(operator) = self.take(&["&&", "||", "&", ";", "\n", "|", ")"]) {
                if command.words.is_empty() && (operator == "|" || is_piped && operator != "\n") {
                    self.note(Construct::Unparsed("a command is missing beside `|`"));
                }
                is_piped = operator == "|";
                self.end_command(&mut command);
                match operator {
                    "|" => {}
                    ")" if is_enclosed => return,
                    ")" => self.note(Construct::Substitution("(")),
                    _ => self.note(Construct::Chaining(operator)),
                }
                if operator == "\n" {
                    self.here_documents();
                }
            } else if self.rest.starts_with('#') {
                self.note(Construct::Unparsed("`#` starts a comment; quote it"));
                self.take_while(|c| c != '\n');
            } else if !self.rest.is_empty() {
                let word = self.word();
                // The `)` after each of its patterns would be taken for the end.
                self.script.is_incomplete |= is_enclosed && word.source == "case";
                let is_descriptor = self.rest.starts_with(['<', '>'])
                    && word.source.len() == 1
                    && word.source.starts_with(|c: char| c.is_ascii_digit());
                command.words.extend((!is_descriptor).then_some(word));
            } else {
                if is_enclosed {
                    self.note_incomplete("a parenthesis is not closed");
                } else if is_piped && command.words.is_empty() {
                    self.note(Construct::Unparsed("a command is missing beside `|`"));
                } else if !self.due.is_empty() {
                    self.note(Construct::Unparsed("a here-document has no text"));
                }
                return self.end_command(&mut command);
            }
        }
    }

    fn skip_blanks(&mut self) {
        while self.take(&[" ", "\t", "\\\n"]).is_some() {}
    }

    fn end_command(&mut self, command: &mut Command) {
        if !command.words.is_empty() || !command.redirections.is_empty() {
            self.script.commands.push(std::mem::take(command));
        }
    }

    /// Reads up to the `)` that belongs to the `opener` that has just been taken.
    fn enclosed(&mut self, opener: &'static str) {
        self.note(Construct::Substitution(opener));
        self.deeper(|parser| parser.commands(true));
    }

    /// Runs `read` one level of nesting down, unless that would pass [`MOST_LEVELS`].
    fn deeper(&mut self, read: impl FnOnce(&mut Self)) {
        if self.level == MOST_LEVELS {
            return self.note_incomplete("it is nested too deeply");
        }
        self.level += 1;
        read(self);
        self.level -= 1;
    }

    /// A parser for a piece of `text` whose findings count as this one's.
    fn inner<'b>(&'b mut self, text: &'b str) -> Parser<'b> {
        let (dialect, level) = (self.dialect, self.level);
        Parser { rest: text, dialect, script: self.script, level, due: Vec::new() }
    }

    fn redirection(&mut self, operator: &'static str, command: &mut Command) {
        self.note(Construct::Redirection);
        self.skip_blanks();
        let target = self.word();
        if target.source.is_empty() || target.source.starts_with('#') {
            self.note(Construct::Unparsed("a redirection has no file"));
        } else if matches!(operator, "<<" | "<<-") {
            if !target.text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
                self.note(Construct::Unparsed("a here-document's end is not a plain word"));
            }
            let is_expanded = !target.source.contains(['\'', '"', '\\']);
            let (end, is_indented) = (target.text.clone(), operator == "<<-");
            self.due.push(HereDocument { end, is_expanded, is_indented });
        }
        command.redirections.push((operator, target));
    }

    /// Reads the texts of the here-documents that the line before has announced.
    fn here_documents(&mut self) {
        for HereDocument { end, is_expanded, is_indented } in std::mem::take(&mut self.due) {
            let (all, mut length) = (self.rest, 0);
            let last = all.split_inclusive('\n').find(|line| {
                let bare = if is_indented { line.trim_start_matches('\t') } else { line };
                let is_last = bare.trim_end_matches('\n') == end;
                length += if is_last { 0 } else { line.len() };
                is_last
            });
            self.rest = &all[length + last.map_or(0, str::len)..];
            if last.is_none() {
                // It may have been a shift, as in `$((1 << 2))`.
                self.note_incomplete("a here-document has no end");
            } else if is_expanded {
                self.note(Construct::Unparsed("a here-document is expanded"));
                self.inner(&all[..length]).quoted(None, &mut Word::default());
            }
            self.script.here_documents.push(all[..length].into());
        }
    }
}
