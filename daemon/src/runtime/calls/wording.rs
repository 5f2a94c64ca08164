//! Refusals and notices advise an agent, and so name tools. For a person, this puts the commands of
//! `cleatctl` in their place.

use std::sync::LazyLock;

use cleat_proto::Target;
use cleat_proto::v2::{Field, Refusal, Report};
use regex::{Captures, Regex};

/// A pattern for each piece of advice, the longer first, and what takes its place. `NAME` stands
/// for the session, and `$1` for the pattern's group.
const ADVICE: &[(&str, &str)] = &[
    ("Call wait_for to wait until they detach", "Try again once they have detached"),
    ("The person can type the password unseen by you. Ask them to run", "To type it yourself, run"),
    ("The person can add one", "Add one"),
    ("read_output with command_id ([0-9]+)", "`cleatctl log NAME $1`"),
    ("read_output with a command_id", "`cleatctl log NAME ID`"),
    ("give read_output session=([a-z0-9-]+)", "run `cleatctl log $1`"),
    ("send_keys with `secret`", "`cleatctl send NAME --secret`"),
    ("send_keys", "`cleatctl send NAME`"),
    ("interrupt with force", "`cleatctl interrupt --force NAME`"),
    ("Call interrupt", "Run `cleatctl interrupt NAME`"),
    ("call interrupt", "run `cleatctl interrupt NAME`"),
    ("Call wait_for", "Run `cleatctl wait NAME`"),
    ("call wait_for", "run `cleatctl wait NAME`"),
    ("Call restart_session", "Run `cleatctl restart NAME`"),
    ("call restart_session", "run `cleatctl restart NAME`"),
    ("restart_session", "`cleatctl restart NAME`"),
    ("read_screen", "`cleatctl screen NAME`"),
    ("run_command", "`cleatctl run`"),
    ("list_sessions with history", "`cleatctl history NAME`"),
    (
        "Set confirm_password_prompt if the person gave you the secret for this",
        "Give --confirm-password-prompt to answer it",
    ),
    ("`tty: false`", "`--no-tty`"),
    ("`tty`", "`--no-tty`"),
    ("`(press|pattern|port|secret|secrets|from|shell|sessions|until)`", "`--$1`"),
];
/// The user's own text, which is left as it is: a command in backticks, or the screen that follows
/// a message's first line.
const QUOTATION: &str = r"`[^`]*`|(?s:\n.*)";

/// The `outcome` of a call for `target`, as a person should read it.
pub fn for_command_line(
    outcome: Result<Report, Refusal>,
    target: Option<&Target>,
) -> Result<Report, Refusal> {
    let reword = |text: &str| match target {
        Some(Target::Name(name)) => reword(text, name.as_str()),
        Some(Target::Id(id)) => reword(text, &id.to_string()),
        _ => reword(text, "NAME"),
    };
    let mut report = outcome.map_err(|refusal| match refusal {
        // This names the config's keys, some of which are spelled as arguments are.
        Refusal::Config(_) => refusal,
        _ => Refusal::with_code(refusal.code(), reword(&refusal.to_string())),
    })?;
    for field in &mut report.0 {
        if let Field::Notices(notices) = field {
            notices.iter_mut().for_each(|notice| *notice = reword(notice));
        }
    }
    Ok(report)
}

fn reword(text: &str, session: &str) -> String {
    static ANY: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let named = ADVICE.iter().enumerate().map(|(at, it)| format!("(?<advice{at}>{})", it.0));
        Regex::new(&format!("{}|{QUOTATION}", named.collect::<Vec<_>>().join("|"))).ok()
    });
    let replace = |found: &Captures| {
        let is_found = |at: &usize| found.name(&format!("advice{at}")).is_some();
        let Some(at) = (0..ADVICE.len()).find(is_found) else { return found[0].to_owned() };
        let group = found.iter().flatten().nth(2).map_or("", |group| group.as_str());
        ADVICE[at].1.replace("NAME", session).replace("$1", group)
    };
    ANY.as_ref().map_or(text.into(), |any| any.replace_all(text, replace).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_is_reworded_and_the_users_text_is_not() {
        for (text, expected) in [
            (
                "`grep send_keys` has it. Call wait_for to wait, call interrupt to stop it.",
                "`grep send_keys` has it. Run `cleatctl wait db` to wait, run `cleatctl interrupt \
                 db` to stop it.",
            ),
            ("read_output with command_id 12 gives it.", "`cleatctl log db 12` gives it."),
            ("Use send_keys:\n$ read_screen", "Use `cleatctl send db`:\n$ read_screen"),
        ] {
            assert_eq!(reword(text, "db"), expected);
        }
    }
}
