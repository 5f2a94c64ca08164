//! Finds every command that a text may run, and every file that it may use, for deny and ask rules.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::files::{self, Access};
use super::rule::Rule;
use super::wrappers::{self, name};
use crate::claude::hook::is_among;
use crate::claude::hook::syntax::{Command, Dialect, Word, parse};

/// Words that a command can follow at once.
const KEYWORDS: &str = "! - and begin do elif else if not or then until while { }";
/// How deeply shell text inside an argument, as after `bash -c`, is searched.
const MOST_LEVELS: usize = 4;
/// The most values of variables that are tried in a command, and directories for a file.
const MOST_CHOICES: usize = 16;

/// The commands and files that have been found in a text.
#[derive(Default)]
pub struct Findings {
    /// Each command's words, without their quoting.
    lines: BTreeSet<String>,
    /// The files that commands name, as they are written.
    files: BTreeSet<(Access, String)>,
    /// The same as absolute paths. They are worked out only if a rule is for files.
    paths: std::cell::OnceCell<Vec<(Access, String)>>,
    /// The directories that a command may run in.
    directories: Vec<PathBuf>,
    /// The names and values of the variables that the text has set so far.
    variables: Vec<(String, String)>,
    /// The texts that have been searched.
    searched: BTreeSet<String>,
}

impl Findings {
    pub fn of(text: &str, directories: Vec<PathBuf>) -> Self {
        let mut found = Self { directories, ..Self::default() };
        found.lines.extend(Some(text.trim().to_owned()).filter(|text| !text.is_empty()));
        found.search(text, 0);
        found
    }

    /// The command or file that `rule` matches, if any.
    pub fn matching(&self, rule: &Rule) -> Option<&String> {
        if !rule.is_for_files() {
            return self
                .lines
                .iter()
                .filter(|it| rule.matches_command(it))
                .min_by_key(|it| it.len());
        }
        let mut paths = self.paths.get_or_init(|| self.absolute_paths()).iter();
        paths.find(|(access, path)| rule.matches_file(*access, path)).map(|(_, path)| path)
    }

    fn absolute_paths(&self) -> Vec<(Access, String)> {
        let home = std::env::home_dir().unwrap_or_default();
        let mut paths = Vec::new();
        for (access, file) in &self.files {
            let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|it| file.strip_prefix(it));
            let file = in_home.map_or(file.into(), |rest| home.join(rest));
            for path in self.directories.iter().map(|directory| directory.join(&file)) {
                let both = files::resolve(&path).into_iter().chain([files::normalize(&path)]);
                paths.extend(both.map(|path| (*access, path.to_string_lossy().into())));
            }
        }
        paths
    }

    fn search(&mut self, text: &str, level: usize) {
        if level > MOST_LEVELS || !self.searched.insert(text.into()) {
            return;
        }
        // zsh finds its commands where bash does. fish differs only in its backslashes.
        let fish = text.contains('\\').then_some(Dialect::Fish);
        for dialect in [Dialect::Bash].into_iter().chain(fish) {
            let script = parse(text, dialect);
            let mut has_shell = false;
            for command in &script.commands {
                has_shell |= self.add(command, level);
            }
            if has_shell {
                // The shell may read a here-string, a here-document or what is piped to it.
                let redirections = script.commands.iter().flat_map(|it| &it.redirections);
                let strings = redirections.filter(|(it, _)| *it == "<<<").map(|(_, word)| word);
                let printed = script
                    .commands
                    .iter()
                    .filter_map(|command| command.words.split_first())
                    .filter(|(program, _)| is_among("echo printf", &program.text))
                    .flat_map(|(_, arguments)| arguments);
                let words = strings.chain(printed).map(|word| &word.text);
                words.chain(&script.here_documents).for_each(|text| self.search(text, level + 1));
            }
            if script.is_incomplete && dialect == Dialect::Bash {
                // Quoting that was misread could hide a command, so the text is searched without.
                let bare = text.replace(['\'', '"', '\\'], "").replace("<<", " ");
                self.search(&bare.replace(['(', ')', '`'], ";"), level + 1);
            }
        }
    }

    /// Adds a command, and says whether it may run its input as shell text.
    fn add(&mut self, Command { words, redirections }: &Command, level: usize) -> bool {
        for (operator, target) in redirections.iter().filter(|(it, _)| !it.starts_with("<<")) {
            let access = if operator.contains('>') { Access::Write } else { Access::Read };
            self.files.insert((access, target.text.clone()));
        }
        self.note_variables(words);
        let is_prefix = |word: &&Word| is_among(KEYWORDS, &word.text) || assignment(word).is_some();
        let start = words.iter().take_while(is_prefix).count();
        // A rule can name an assignment too.
        let assignments = words[..start].iter().position(|word| assignment(word).is_some());
        self.lines.extend(assignments.map(|first| join(&words[first..])));

        let mut has_shell = false;
        for words in wrappers::commands(&words[start..]) {
            self.add_simple(words, level);
            has_shell |= wrappers::reads_script(words);
            wrappers::scripts(words).iter().for_each(|text| self.search(text, level + 1));
        }
        has_shell
    }

    /// Adds the command whose program is the first of `words`.
    fn add_simple(&mut self, words: &[Word], level: usize) {
        let (program, line) = (name(&words[0]), join(words));
        // `/bin/rm` is `rm`, and `git -C there push` is `git push`.
        let arguments = &line[words[0].text.len()..];
        self.lines.insert(format!("{program}{arguments}"));
        let is_option = |word: &Word| word.text.starts_with('-');
        if program == "git" {
            let mut rest = &words[1..];
            while let [option, later @ ..] = rest
                && is_option(option)
            {
                let has_value = is_among("-C -c --git-dir --work-tree", &option.text);
                rest = later.get(has_value.into()..).unwrap_or_default();
            }
            self.lines.insert(format!("git {}", join(rest)));
        }
        let named = files::named_by(program, &words[1..]).into_iter().flatten();
        self.files.extend(named.map(|(access, _, file)| (access, file.into())));
        if let ("cd" | "pushd", Some(folder)) = (program, words.get(1)) {
            let reached: Vec<_> = self.directories.iter().map(|it| it.join(&folder.text)).collect();
            self.directories.extend(reached);
            self.directories.truncate(MOST_CHOICES);
        }
        let variables = self.variables.iter().rev().filter(|_| line.contains('$'));
        let expand = |(name, value): &(String, String)| {
            line.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
        };
        let expanded = variables.take(MOST_CHOICES).map(expand).filter(|it| *it != line);
        for text in expanded.filter(|it| it.len() < line.len() + 1024).collect::<Vec<_>>() {
            // Each expansion multiplies the texts to search, so it uses up half of the levels.
            self.search(&text, level + MOST_LEVELS / 2);
        }
        self.lines.insert(line);
    }

    fn note_variables(&mut self, words: &[Word]) {
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        let pairs: Vec<_> = match &texts[..] {
            ["for", name, "in", values @ ..] => {
                values.iter().map(|value| (*name, *value)).collect()
            }
            ["set", .., name, value] => vec![(*name, *value)],
            _ => words.iter().filter_map(assignment).collect(),
        };
        self.variables.extend(pairs.into_iter().map(|(name, value)| (name.into(), value.into())));
    }
}

/// The name and the value, if the word sets a variable.
pub fn assignment(word: &Word) -> Option<(&str, &str)> {
    let (name, value) = word.text.split_once('=')?;
    let name = name.strip_suffix('+').unwrap_or(name);
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_name && word.source.starts_with(name)).then_some((name, value))
}

/// The words without their quoting, as the line that a rule is matched against.
pub fn join(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}
