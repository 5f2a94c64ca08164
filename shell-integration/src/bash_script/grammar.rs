//! Finds the outline of a bash script: where its lines end, and where it starts background jobs.
//!
//! This is no full parser. It builds no tree and accepts some text that bash does not, since bash
//! checks the result. It takes one pass, and gives up on whatever it is not sure of.

use super::words::HereDocument;

/// Text that is nested more deeply than this is not looked into.
const MOST_DEPTH: usize = 64;

/// The keywords that end a list of commands.
const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];

/// The commands that bash reads in one go and then runs: a line, with any further lines that a
/// compound command on it takes. Positions are byte offsets.
#[derive(Debug)]
pub struct Line {
    pub start: usize,
    /// Where its last command ends, ahead of any comment or here-document.
    pub end: usize,
    /// Whether `;` or `&` comes just before that.
    pub has_separator: bool,
    /// Whether it may leave more in `PIPESTATUS` than `$?` tells.
    pub has_pipeline: bool,
}

#[derive(Debug, Default)]
pub struct Outline<'a> {
    pub lines: Vec<Line>,
    /// Where a redirection would go for each background job that would inherit the shell's stdin.
    pub job_inputs: Vec<usize>,
    /// Where each top-level command begins that starts the script's first job, or mentions `jobs`.
    pub job_list_users: Vec<usize>,
    /// Whether it has a background job, with any stdin.
    pub starts_jobs: bool,
    pub defines_function: bool,
    pub defines_alias: bool,
    /// Whether `jobs` is used in a loop or a function.
    pub lists_jobs_repeatedly: bool,
    /// Whether a `break` or `continue` may name more loops than it is in.
    pub leaves_loops: bool,
    pub has_compound_command: bool,
    /// The words of each simple command.
    pub simple_commands: Vec<Vec<&'a str>>,
    /// The arguments of every `set`.
    pub set_arguments: Vec<&'a str>,
    /// Whether `return` is used outside functions and subshells.
    pub returns: bool,
    /// Whether `return` is used in a subshell outside functions, which tests for being sourced.
    pub tests_return: bool,
}

#[derive(Default)]
pub struct Parser<'a> {
    pub text: &'a str,
    pub at: usize,
    pub here_documents: Vec<HereDocument>,
    outline: Outline<'a>,
    depth: usize,
    loops: usize,
    is_in_function: bool,
    is_in_subshell: bool,
    has_pipeline: bool,
}

/// The outline of `text`, unless it is incomplete or not understood.
pub fn outline(text: &str) -> Option<Outline<'_>> {
    let mut parser = Parser { text, ..Parser::default() };
    parser.skip_lines()?;
    while !parser.rest().is_empty() {
        parser.line()?;
        parser.skip_lines()?;
    }
    parser.here_documents.is_empty().then_some(parser.outline)
}

impl<'a> Parser<'a> {
    fn line(&mut self) -> Option<()> {
        let start = self.at;
        loop {
            let (command_start, had_job) = (self.at, self.outline.starts_jobs);
            self.has_pipeline = false;
            let has_separator = self.statement()?;
            let starts_first_job = !had_job && self.outline.starts_jobs;
            if starts_first_job || self.text.get(command_start..self.at)?.contains("jobs") {
                self.outline.job_list_users.push(command_start);
            }
            if self.sees_line_end() {
                let has_pipeline = self.has_pipeline;
                self.outline.lines.push(Line { start, end: self.at, has_separator, has_pipeline });
                return Some(());
            } else if !has_separator {
                return None;
            }
        }
    }

    /// Runs `parse` one level further down, and gives up past [`MOST_DEPTH`].
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = (self.depth <= MOST_DEPTH).then(|| parse(self))?;
        self.depth -= 1;
        result
    }

    /// Steps over commands, up to a keyword or an operator that ends them.
    fn list(&mut self) -> Option<()> {
        loop {
            self.skip_lines()?;
            if self.sees(")")
                || self.sees(";")
                || CLOSERS.iter().any(|keyword| self.sees_keyword(keyword))
            {
                return Some(());
            }
            self.statement()?;
        }
    }

    /// Steps over commands and the `keyword` after them.
    fn list_until(&mut self, keyword: &str) -> Option<()> {
        self.list()?;
        self.take_keyword(keyword).then_some(())
    }

    /// Steps over pipelines that `&&` and `||` join. Says whether `;` or `&` has ended them.
    fn statement(&mut self) -> Option<bool> {
        let mut inputs = vec![self.pipeline()?];
        while self.take("&&") || self.take("||") {
            self.skip_lines()?;
            inputs.push(self.pipeline()?);
        }
        let is_job = self.take("&");
        if is_job {
            self.outline.job_inputs.extend(inputs);
            self.outline.starts_jobs |= !self.is_in_subshell;
        }
        let has_separator = is_job || !self.sees(";;") && !self.sees(";&") && self.take(";");
        self.skip_blanks();
        Some(has_separator)
    }

    /// Steps over a pipeline, and returns where a redirection of its input would go.
    fn pipeline(&mut self) -> Option<usize> {
        loop {
            if self.take_keyword("!") {
                self.has_pipeline = true;
            } else if self.take_keyword("time") {
                self.take_keyword("-p");
            } else {
                break;
            }
        }
        let jobs_before = self.outline.job_inputs.len();
        let input = self.nested(Self::command)?;
        while !self.sees("||") && (self.take("|&") || self.take("|")) {
            self.skip_lines()?;
            self.nested(Self::command)?;
            self.has_pipeline = true;
            // Each part is a subshell.
            self.outline.job_inputs.truncate(jobs_before);
        }
        Some(input)
    }

    /// Steps over a command, and returns where a redirection of its input would go. That is ahead
    /// of the command's own redirections, so that those override it.
    fn command(&mut self) -> Option<usize> {
        let (start, jobs_before) = (self.at, self.outline.job_inputs.len());
        if !self.compound_command()? {
            return self.simple_command().map(|()| start);
        }
        self.outline.has_compound_command = true;
        let end = self.at;
        loop {
            self.skip_blanks();
            match self.redirection()? {
                "" => return Some(end),
                // Its jobs are meant to read that input.
                input if input.starts_with('<') => self.outline.job_inputs.truncate(jobs_before),
                _ => {}
            }
        }
    }

    /// Steps over a compound command, and says whether one came next.
    fn compound_command(&mut self) -> Option<bool> {
        if self.sees("((") {
            self.arithmetic()?;
        } else if self.take("(") {
            self.subshell()?;
        } else if self.take_keyword("{") {
            self.list_until("}")?;
        } else if self.take_keyword("[[") {
            self.skip_words_until(|parser| parser.take_keyword("]]"))?;
        } else if self.take_keyword("if") {
            self.list_until("then")?;
            self.list()?;
            while ["elif", "then", "else"].iter().any(|keyword| self.take_keyword(keyword)) {
                self.list()?;
            }
            self.take_keyword("fi").then_some(())?;
        } else if self.take_keyword("while") || self.take_keyword("until") {
            self.in_loop(|parser| parser.list_until("do"))?;
            self.in_loop(|parser| parser.list_until("done"))?;
        } else if self.take_keyword("for") || self.take_keyword("select") {
            self.for_loop()?;
        } else if self.take_keyword("case") {
            self.case()?;
        } else if self.take_keyword("function") {
            self.word()?;
            self.function_body()?;
        } else {
            return Some(false);
        }
        Some(true)
    }

    fn for_loop(&mut self) -> Option<()> {
        if self.sees("((") {
            self.arithmetic()?;
        } else {
            self.word()?;
            self.skip_lines()?;
            if self.take_keyword("in") {
                while self.sees_word() {
                    self.word()?;
                    self.skip_blanks();
                }
            }
        }
        self.skip_blanks();
        self.take(";");
        self.skip_lines()?;
        let bodies = [("do", "done"), ("{", "}")];
        let (_, closer) = bodies.into_iter().find(|(opener, _)| self.take_keyword(opener))?;
        self.in_loop(|parser| parser.list_until(closer))
    }

    fn in_loop(&mut self, parse: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.loops += 1;
        parse(self)?;
        self.loops -= 1;
        Some(())
    }

    fn case(&mut self) -> Option<()> {
        self.word()?;
        self.skip_lines()?;
        self.take_keyword("in").then_some(())?;
        loop {
            self.skip_lines()?;
            if self.take_keyword("esac") {
                return Some(());
            }
            self.take("(");
            self.skip_words_until(|parser| parser.take(")"))?;
            self.list()?;
            if !(self.take(";;&") || self.take(";;") || self.take(";&")) {
                return self.take_keyword("esac").then_some(());
            }
        }
    }

    /// Steps over what follows a function's name.
    fn function_body(&mut self) -> Option<()> {
        self.skip_blanks();
        let start = self.at;
        let is_open = self.take("(");
        self.skip_blanks();
        if !(is_open && self.take(")")) {
            self.at = start;
        }
        self.skip_lines()?;
        let outer = (self.is_in_function, self.has_pipeline);
        (self.is_in_function, self.outline.defines_function) = (true, true);
        self.nested(Self::command)?;
        (self.is_in_function, self.has_pipeline) = outer;
        Some(())
    }

    /// Steps over the commands of a subshell, and the `)` after them. A subshell has no job
    /// control, so bash itself gives its jobs an empty stdin.
    fn subshell(&mut self) -> Option<()> {
        let jobs_before = self.outline.job_inputs.len();
        let outer = (self.is_in_subshell, self.has_pipeline);
        self.is_in_subshell = true;
        self.list()?;
        (self.is_in_subshell, self.has_pipeline) = outer;
        self.outline.job_inputs.truncate(jobs_before);
        self.take(")").then_some(())
    }

    /// The same for a command or process substitution, which has its own here-documents.
    pub fn substitution(&mut self) -> Option<()> {
        let outer = std::mem::take(&mut self.here_documents);
        self.nested(Self::subshell)?;
        std::mem::replace(&mut self.here_documents, outer).is_empty().then_some(())
    }

    fn simple_command(&mut self) -> Option<()> {
        if CLOSERS.iter().chain(&["coproc"]).any(|keyword| self.sees_keyword(keyword)) {
            return None;
        }
        let (start, mut words) = (self.at, Vec::new());
        loop {
            self.skip_blanks();
            if !self.redirection()?.is_empty() {
                continue;
            } else if self.sees_word() {
                let word = self.word()?;
                // In an assignment, a subscript can hold spaces and operators.
                let may_assign = words.last().is_none_or(|last: &&str| last.contains('='));
                if may_assign && word != "[" && word.contains('[') && !word.contains([']', '=']) {
                    return None;
                }
                words.push(word);
            } else if self.sees("(") && words.len() == 1 {
                return self.function_body();
            } else {
                self.note_command(&words);
                self.outline.simple_commands.push(words);
                return (self.at > start).then_some(());
            }
        }
    }

    fn note_command(&mut self, words: &[&'a str]) {
        let is_prefix =
            |word: &&&str| matches!(**word, "builtin" | "command") || word.contains('=');
        match words[words.iter().take_while(is_prefix).count()..] {
            ["set", ref arguments @ ..] => {
                let options = arguments.iter().take_while(|word| **word != "--");
                self.outline.set_arguments.extend(options);
            }
            ["jobs", ..] if self.is_in_function || self.loops > 0 => {
                self.outline.lists_jobs_repeatedly = true;
            }
            ["alias", _, ..] => self.outline.defines_alias = true,
            _ if self.is_in_function => {}
            ["return", ..] if self.is_in_subshell => self.outline.tests_return = true,
            ["return", ..] => self.outline.returns = true,
            ["break" | "continue", ref count @ ..] => {
                let count = count.first().map_or(Some(1), |count| count.parse().ok());
                self.outline.leaves_loops |=
                    !count.is_some_and(|it| (1..=self.loops).contains(&it));
            }
            _ => {}
        }
    }
}
