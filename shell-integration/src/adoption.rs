//! What is typed into a shell that has taken the place of the session's own, as after
//! `exec $SHELL`. It is on this machine, so it can load the full hooks from their file.

use std::path::Path;

use crate::hooks::{BASH_FILE, FISH_FILE};
use crate::nested::compact;
use crate::{Dialect, Shell};

/// The [`Mark::Answer`](crate::Mark::Answer) of a shell that cannot read the daemon's files, as
/// after `exec chroot`.
pub const UNREACHABLE: &str = "unreachable";

impl Shell {
    /// The lines that have a running shell load the hooks from folder `hooks`, and then mark a
    /// prompt. Each but the last is answered with a mark that carries `secret`.
    ///
    /// `channel` is as for [`Shell::launch`]. The shell goes to `directory` first, if one is given.
    pub fn adoption(
        self,
        hooks: &Path,
        channel: &Path,
        directory: Option<&Path>,
        secret: &str,
    ) -> Vec<Vec<u8>> {
        let (script, file, dialect) = match self {
            Self::Bash => (include_str!("../hooks/adopt.bash"), BASH_FILE, Dialect::Posix),
            Self::Zsh => (include_str!("../hooks/adopt.zsh"), ".zshenv", Dialect::Posix),
            Self::Fish => (include_str!("../hooks/adopt.fish"), FISH_FILE, Dialect::Fish),
        };
        let values = [
            ("@HOOK_FILE@", quote(&hooks.join(file))),
            ("@CHANNEL@", quote(channel)),
            ("@DIRECTORY@", quote(directory.unwrap_or("".as_ref()))),
            ("@SECRET@", secret.into()),
            ("@UNREACHABLE@", UNREACHABLE.into()),
        ];
        let code = values.iter().fold(compact(script), |code, (name, it)| code.replace(name, it));
        dialect.evaluation(&code, secret)
    }
}

/// `path` as one word in any of the shells. A backslash is special between fish's single quotes,
/// and an `@` could make a placeholder, so like a quote they go outside them.
fn quote(path: &Path) -> String {
    let text = path.to_string_lossy();
    let pieces = text.split_inclusive(['\'', '\\', '@']).map(|piece| {
        match piece.strip_suffix(['\'', '\\', '@']) {
            Some("") => format!("\\{piece}"),
            Some(plain) => format!("'{plain}'\\{}", &piece[plain.len()..]),
            None => format!("'{piece}'"),
        }
    });
    if text.is_empty() { "''".into() } else { pieces.collect() }
}
