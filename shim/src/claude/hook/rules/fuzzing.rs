//! One rule's verdict on one text, for `tests/fuzz`.

use std::path::Path;

use super::broad::Findings;
use super::narrow::Judge;
use super::{Dialect, Rule, Settings};

const FOLDER: &str = "/nonexistent/project";

fn parse(rule: &str) -> Option<Rule> {
    Rule::parse(rule, Path::new(FOLDER), Path::new(FOLDER))
}

/// Whether `rule` matches `text`, as a deny rule.
pub fn denies(rule: &str, text: &str) -> bool {
    let findings = Findings::of(text, vec![FOLDER.into()]);
    parse(rule).is_some_and(|rule| findings.matching(&rule).is_some())
}

/// Whether `rule` covers all of `text` as an allow rule, in any shell.
pub fn allows(rule: &str, text: &str) -> bool {
    let mut settings = Settings::default();
    settings.allow.extend(parse(rule));
    let folder = Path::new(FOLDER);
    let judge = Judge { settings: &settings, folder, directory: folder };
    [Dialect::Bash, Dialect::Zsh, Dialect::Fish].iter().any(|&it| judge.allows(text, it))
}
