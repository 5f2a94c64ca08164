//! Passes the exported variables that one shell has reported to the shell that replaces it.
//!
//! A report is in its shell's own syntax. After `exec zsh` in bash, the next shell is of another
//! kind, and the report has to be translated.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use cleat_proto::SessionId;
use cleat_proto::paths::INSIDE_VARIABLE;
use cleat_shell_integration::Shell;

use super::words::{Word, escape, lines_of_words};
use super::{Environment, GPG_TERMINAL, names};

/// A name and its value.
type Variable = (Word, Word);

/// The `report` of a shell of kind `from`, as the hooks of kind `to` read it from their greeting.
pub fn translate(report: &[u8], from: Shell, to: Shell) -> Cow<'_, [u8]> {
    match from {
        _ if from != to => self::report(&environment(report, from), umask(report), to).into(),
        Shell::Zsh => report.split_inclusive(|&byte| byte == b'\n').flat_map(mend_zsh).collect(),
        Shell::Bash | Shell::Fish => report.into(),
    }
}

/// The `report` for a shell of `session` on a new `terminal`. Start-up files often put the
/// terminal's name in `GPG_TTY`, and by now the old name may be another session's.
pub fn for_new_shell(report: &[u8], shell: Shell, session: SessionId, terminal: &Path) -> Vec<u8> {
    let reported = variables(report, shell);
    let own =
        [(INSIDE_VARIABLE, session.to_string()), (GPG_TERMINAL, terminal.display().to_string())];
    let own = own.map(|(name, value)| (name.into(), value.into())).into_iter();
    let replaced = own.filter(|(name, _)| reported.iter().any(|(reported, _)| reported == name));
    [report, &declare_each(replaced, shell)].concat()
}

/// The variables in a `report`.
pub fn environment(report: &[u8], shell: Shell) -> Environment {
    let text = OsString::from_vec;
    variables(report, shell).into_iter().map(|(name, value)| (text(name), text(value))).collect()
}

/// The umask in a `report`. The hooks of release 0.1 give none.
pub fn umask(report: &[u8]) -> Option<u32> {
    let mut words = report.trim_ascii_end().rsplit(u8::is_ascii_whitespace);
    let (number, name) = (words.next()?, words.next()?);
    u32::from_str_radix(str::from_utf8(number).ok()?, 8).ok().filter(|_| name == b"umask")
}

/// A report of `environment` and `umask`, as a `shell` would have given it.
pub fn report(environment: &Environment, umask: Option<u32>, shell: Shell) -> Vec<u8> {
    let bytes = |text: &OsString| text.as_encoded_bytes().to_vec();
    let variables = environment.iter().map(|(name, value)| (bytes(name), bytes(value)));
    let umask = umask.map(|umask| match shell {
        Shell::Fish => format!("umask\n{umask:04o}\n\n"),
        Shell::Bash | Shell::Zsh => format!("umask {umask:04o}\n"),
    });
    [declare_each(variables, shell), umask.unwrap_or_default().into()].concat()
}

/// zsh prints some bytes as `\C-\` or `\M-'`, and would take what follows those for code.
fn mend_zsh(line: &[u8]) -> Vec<u8> {
    let is_at_risk = line.windows(3).any(|part| part == br"\C-" || part == br"\M-");
    if is_at_risk { declare_all(line, Shell::Zsh, Shell::Zsh) } else { line.into() }
}

fn declare_all(report: &[u8], from: Shell, to: Shell) -> Vec<u8> {
    declare_each(variables(report, from).into_iter(), to)
}

fn declare_each(variables: impl Iterator<Item = Variable>, shell: Shell) -> Vec<u8> {
    variables.filter_map(|variable| declare(&variable, shell)).collect::<String>().into_bytes()
}

fn variables(report: &[u8], shell: Shell) -> Vec<Variable> {
    let lines = lines_of_words(report, shell);
    match shell {
        Shell::Fish => lines.split(Vec::is_empty).filter_map(from_paragraph).collect(),
        Shell::Bash | Shell::Zsh => lines.iter().filter_map(|it| from_declaration(it)).collect(),
    }
}

/// Reads fish's form: a line with the name, and one for each element.
fn from_paragraph(lines: &[Vec<Word>]) -> Option<Variable> {
    let words = lines.concat();
    // fish lists an inherited name such as `a.b`, and cannot give its value.
    let is_usable = |name: &str| name.chars().all(|it| it.is_alphanumeric() || it == '_');
    let is_variable = |name: &Word| name != b"umask" && str::from_utf8(name).is_ok_and(is_usable);
    let (name, elements) = words.split_first().filter(|(name, _)| is_variable(name))?;
    let separator = if name.ends_with(b"PATH") { b':' } else { b' ' };
    Some((name.clone(), elements.join(&separator)))
}

/// Reads `export NAME=value` with any flags. Arrays and bare names are in no program's environment.
fn from_declaration(words: &[Word]) -> Option<Variable> {
    let start = words.iter().skip(1).position(|word| word.first().is_some_and(is_name_start))? + 1;
    let (flags, rest) = (words[1..start].concat(), &words[start..]);
    match rest {
        _ if flags.contains(&b'a') || flags.contains(&b'A') => None,
        // zsh's `-T PATH path=( one two )`, with the separator after it unless that is a colon.
        [name, _, elements @ .., end] if flags.contains(&b'T') => Some(match elements {
            [elements @ .., _] if end != b")" => (name.clone(), elements.join(&end[..])),
            _ => (name.clone(), elements.join(&b':')),
        }),
        [assignment] => {
            let at = memchr::memchr(b'=', assignment)?;
            Some((assignment[..at].into(), assignment[at + 1..].into()))
        }
        _ => None,
    }
}

fn is_name_start(byte: &u8) -> bool {
    byte.is_ascii_alphabetic() || *byte == b'_'
}

/// A variable as `shell` reports it.
fn declare((name, value): &Variable, shell: Shell) -> Option<String> {
    let name = str::from_utf8(name).ok().filter(|name| names::is_settable(name) && *name != "_")?;
    Some(match shell {
        Shell::Fish => format!("{name}\n''{}\n\n", escape(value, 'X')),
        Shell::Bash | Shell::Zsh => format!("export {name}=$'{}'\n", escape(value, 'x')),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shells_report_gives_the_same_variables() {
        let bash = "declare -x A=$'it\\'s\\n\\001\\377'\ndeclare -x OLDPWD\n\
                    declare -ax R=([0]=\"1\")\ndeclare -x PATH=\"/a:/b \\\"c\"\n\
                    declare -ix N=\"3\"\n";
        let zsh = "export A=$'it\\'s\\n\\C-A\\M-\\C-?'\ntypeset -ax R=( 1 )\n\
                   export -T PATH path=( /a '/b \"c' )\nexport -i10 N=3\n";
        let fish = "A\nit\\'s\\n\\ca\\Xff\n\nPATH\n/a\n'/b \"c'\n\nN\n3\n\n";
        for (report, shell) in [(bash, Shell::Bash), (zsh, Shell::Zsh), (fish, Shell::Fish)] {
            assert_eq!(
                String::from_utf8(declare_all(report.as_bytes(), shell, Shell::Bash)).unwrap(),
                "export A=$'it\\x27s\\x0a\\x01\\xff'\nexport PATH=$'/a:/b\\x20\\x22c'\n\
                 export N=$'3'\n",
                "from {shell}"
            );
        }
    }

    #[test]
    fn zsh_gets_its_own_report_back_but_for_what_it_would_misread() {
        let report = "export -i10 N=3\nexport A=$'\\C-\\\\';b'\n";
        assert_eq!(
            *translate(report.as_bytes(), Shell::Zsh, Shell::Zsh),
            *b"export -i10 N=3\nexport A=$'\\x1c\\x27\\x3bb'\n"
        );
    }
}
