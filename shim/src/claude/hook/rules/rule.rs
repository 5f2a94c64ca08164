//! One of Claude Code's permission rules, such as `Bash(git push:*)` or `Read(./.env)`.

use std::fmt;
use std::path::Path;

use super::files::{Access, normalize};

#[derive(Debug)]
pub struct Rule {
    /// As it was written.
    source: String,
    /// What it limits, if it is a rule for files and not for commands.
    access: Option<Access>,
    /// The rule matches whatever one of these matches.
    patterns: Vec<Wildcard>,
}

/// A pattern in which `*` stands for any text, kept as the pieces between its stars.
#[derive(Debug)]
struct Wildcard(Vec<String>);

impl Rule {
    /// The rule, unless it is for another tool. A file's path is relative to the project's
    /// `folder`, or to `root` if it starts with one `/`.
    pub fn parse(source: &str, folder: &Path, root: &Path) -> Option<Self> {
        let source = source.trim();
        let (tool, content) = match source.split_once('(') {
            Some((tool, rest)) => (tool, Some(rest.strip_suffix(')')?.trim())),
            None => (source, None),
        };
        let (access, patterns) = match tool {
            "Bash" => (None, for_commands(content.filter(|it| !it.is_empty()).unwrap_or("*"))),
            "Read" => (Some(Access::Read), for_files(content?, folder, root)),
            "Edit" | "Write" => (Some(Access::Write), for_files(content?, folder, root)),
            _ => return None,
        };
        let patterns = patterns.iter().map(|pattern| Wildcard::new(pattern)).collect();
        Some(Self { source: source.into(), access, patterns })
    }

    pub fn is_for_files(&self) -> bool {
        self.access.is_some()
    }

    /// Whether it matches a command whose words, without their quoting, make up `line`.
    pub fn matches_command(&self, line: &str) -> bool {
        !self.is_for_files() && self.patterns.iter().any(|pattern| pattern.matches(line))
    }

    /// Whether it could match a command that starts with `start`, whatever follows.
    pub fn may_match_after(&self, start: &str) -> bool {
        let fits = |Wildcard(pieces): &Wildcard| {
            pieces[0].starts_with(start) || pieces.len() > 1 && start.starts_with(&pieces[0])
        };
        !self.is_for_files() && self.patterns.iter().any(fits)
    }

    /// Whether it matches such an `access` to the file at the absolute `path`.
    pub fn matches_file(&self, access: Access, path: &str) -> bool {
        self.access.is_some_and(|own| own <= access)
            && self.patterns.iter().any(|pattern| pattern.matches(path))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

/// `a:*` and `a *` match `a` alone too, and not `ab`.
fn for_commands(content: &str) -> Vec<String> {
    match content.strip_suffix(":*").or(content.strip_suffix(" *")) {
        Some(start) if content.ends_with(":*") || !start.contains('*') => {
            vec![start.trim_end().into(), format!("{} *", start.trim_end())]
        }
        _ => vec![content.into()],
    }
}

/// The patterns of a rule for files. Such rules only ever deny or ask, so it does no harm that `*`
/// also matches a `/`, and that a relative path matches at any depth.
fn for_files(content: &str, folder: &Path, root: &Path) -> Vec<String> {
    let content = content.replace("**/", "*").replace('?', "*");
    let home = std::env::home_dir().unwrap_or_default();
    let paths = match ["//", "~/", "/"].map(|start| content.strip_prefix(start)) {
        [Some(rest), ..] => vec![Path::new("/").join(rest)],
        [_, Some(rest), _] => vec![home.join(rest)],
        [.., Some(rest)] => vec![root.join(rest), folder.join(rest)],
        _ => vec![folder.join(&content), folder.join("*").join(&content)],
    };
    let paths = paths.iter().map(|path| normalize(path).to_string_lossy().into_owned());
    // A rule for a folder's contents is one for the folder.
    let paths = paths.map(|path| path.strip_suffix("/**").map_or(path.clone(), String::from));
    paths.flat_map(|path| [format!("{path}/*"), path]).collect()
}

impl Wildcard {
    fn new(pattern: &str) -> Self {
        let (mut pieces, mut piece, mut rest) =
            (Vec::new(), String::new(), pattern.chars().peekable());
        while let Some(c) = rest.next() {
            match c {
                '*' => pieces.push(std::mem::take(&mut piece)),
                '\\' => piece.push(rest.next_if(|next| r"*()\".contains(*next)).unwrap_or(c)),
                _ => piece.push(c),
            }
        }
        pieces.push(piece);
        Self(pieces)
    }

    fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return self.0[0] == text };
        let rest = text.strip_prefix(first.as_str()).and_then(|it| it.strip_suffix(last.as_str()));
        let after = |rest, piece: &String| Some(str::split_once(rest, piece.as_str())?.1);
        rest.and_then(|rest| middle.iter().try_fold(rest, after)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(source: &str) -> Rule {
        Rule::parse(source, Path::new("/p"), Path::new("/p")).unwrap()
    }

    #[test]
    fn a_command_rule_matches_as_in_claude_code() {
        for (source, matched, unmatched) in [
            ("Bash(a b)", &["a b"][..], &["a", "a b c"][..]),
            ("Bash(a:*)", &["a", "a x"], &["ab"]),
            ("Bash(a *)", &["a", "a x\ny"], &["ab", "b a"]),
            ("Bash(a*)", &["a", "ab"], &["ba"]),
            ("Bash(git * main)", &["git push origin main"], &["git main", "git push main x"]),
            (r"Bash(a \(\*\))", &["a (*)"], &["a (x)"]),
            ("Bash", &["", "x"], &[]),
        ] {
            assert!(matched.iter().all(|line| rule(source).matches_command(line)), "{source}");
            assert!(!unmatched.iter().any(|line| rule(source).matches_command(line)), "{source}");
        }
    }

    #[test]
    fn a_file_rule_covers_a_folder_and_all_in_it() {
        let secrets = rule("Read(./secrets/**)");
        for (path, is_matched) in
            [("/p/secrets", true), ("/p/secrets/a/b", true), ("/p/secretsx", false)]
        {
            assert_eq!(secrets.matches_file(Access::Read, path), is_matched, "{path}");
        }
        assert!(!rule("Edit(//etc)").matches_file(Access::Read, "/etc/hosts"));
        assert!(rule("Edit(//etc)").matches_file(Access::Write, "/etc/hosts"));
    }
}
