//! Reads the options of a running Claude Code, some of which hold rules.

use std::fs;
use std::process::Command;

/// The arguments that Claude Code was started with.
#[derive(Default)]
pub struct CommandLine(Vec<String>);

impl CommandLine {
    pub fn of(pid: u32) -> Option<Self> {
        let words: Vec<String> = if cfg!(target_os = "linux") {
            let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
            String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect()
        } else {
            // `ps` joins the arguments with spaces, so all up to the next option counts as one.
            let mut ps = Command::new("/bin/ps");
            let line = ps.args(["-ww", "-o", "args=", "-p", &pid.to_string()]).output().ok()?;
            let line = String::from_utf8_lossy(&line.stdout);
            let options = line.trim_end().split(" --").skip(1);
            options.map(|option| format!("--{}", option.replacen(' ', "=", 1))).collect()
        };
        Some(Self(words.into_iter().take_while(|word| word != "--").collect()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|word| word.split('=').next() == Some(name))
    }

    /// The first value of each use of the option that has these `names`.
    pub fn values<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.uses(names).filter_map(|values| values.first().copied())
    }

    /// For each use of the option, all the words up to the next option.
    fn uses<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = Vec<&'a str>> {
        self.0.iter().enumerate().filter_map(|(at, word)| match word.split_once('=') {
            Some((name, value)) => names.contains(&name).then(|| vec![value]),
            None => names.contains(&word.as_str()).then(|| {
                self.0[at + 1..]
                    .iter()
                    .map(String::as_str)
                    .take_while(|it| !it.starts_with('-'))
                    .collect()
            }),
        })
    }

    /// The entries of a list option, which is split at commas and spaces outside parentheses.
    pub fn list(&self, names: &[&str]) -> Vec<String> {
        let mut depth = 0_usize;
        let mut is_separator = |c| {
            depth = (depth + usize::from(c == '(')).saturating_sub((c == ')').into());
            depth == 0 && (c == ',' || c == ' ')
        };
        let all = self.uses(names).flatten().collect::<Vec<_>>().join(",");
        all.split(&mut is_separator).filter(|entry| !entry.is_empty()).map(String::from).collect()
    }
}
