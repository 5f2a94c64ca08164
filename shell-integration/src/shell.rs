//! The shells, how each is started, and what the daemon sends them.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::hooks::{BASH_FILE, FISH_FILE};

/// The key that has a shell run the command on [`offer`]. No keyboard sends it by accident.
pub const RUN_KEY: &[u8] = b"\x1b[24;8~";

/// The key that has a shell set its half-typed line aside. It answers with a mark that says `kept`
/// if it did.
pub const ASIDE_KEY: &[u8] = b"\x1b[24;7~";

/// The key that has a shell put back the line that it set aside.
pub const BACK_KEY: &[u8] = b"\x1b[24;6~";

/// A shell that cleat has hooks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shell {
    /// bash 3.2 or later.
    Bash,
    /// zsh 5.
    Zsh,
    /// fish 3.4 or later.
    Fish,
}

/// Which of the user's start-up files a shell reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Startup {
    /// Those of an interactive shell.
    Interactive,
    /// Those of a login shell.
    Login,
    /// None.
    Bare,
}

/// What to add to a shell's command line and environment so that it loads the hooks.
#[derive(Debug, Default)]
pub struct Launch {
    /// The arguments.
    pub arguments: Vec<OsString>,
    /// Variables to set. The hooks remove or restore them before the user's files load.
    pub environment: Vec<(&'static str, OsString)>,
}

impl Shell {
    /// Recognises a shell by its file name, which may end in a version, as `zsh-5.9` does.
    pub fn of(program: &Path) -> Option<Self> {
        let name = program.file_name()?.to_str()?;
        match name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c)) {
            "bash" => Some(Self::Bash),
            "zsh" => Some(Self::Zsh),
            "fish" => Some(Self::Fish),
            _ => None,
        }
    }

    /// How to start the shell with the hooks in folder `hooks`.
    ///
    /// `channel` is the path that the names of the shell's channel files start with,
    /// `directory` is where it starts, and `zdotdir` is the user's own `ZDOTDIR`.
    pub fn launch(
        self,
        hooks: &Path,
        channel: &Path,
        directory: &Path,
        startup: Startup,
        zdotdir: Option<&OsStr>,
    ) -> Launch {
        let Launch { mut arguments, mut environment } = Launch::default();
        environment.push(("CLEAT_CHANNEL", channel.into()));
        match self {
            Self::Bash => arguments.extend(["--rcfile".into(), hooks.join(BASH_FILE).into()]),
            Self::Zsh => {
                environment.push(("ZDOTDIR", hooks.into()));
                environment.extend(zdotdir.map(|folder| ("CLEAT_ZDOTDIR", folder.into())));
            }
            Self::Fish => {
                environment.push(("CLEAT_HOOK", hooks.join(FISH_FILE).into()));
                environment.push(("CLEAT_DIRECTORY", directory.into()));
                arguments
                    .extend(["-C".into(), "builtin source $CLEAT_HOOK; set -e CLEAT_HOOK".into()]);
            }
        }
        match (startup, self) {
            (Startup::Interactive, _) => {}
            // A login bash ignores --rcfile, so the hook reads the login files itself.
            (Startup::Login, Self::Bash) => environment.push(("CLEAT_STARTUP", "login".into())),
            (Startup::Login, _) => arguments.push("-l".into()),
            (Startup::Bare, Self::Fish) => arguments.push("--no-config".into()),
            (Startup::Bare, _) => environment.push(("CLEAT_STARTUP", "bare".into())),
        }
        arguments.push("-i".into());
        Launch { arguments, environment }
    }

    /// Whether a shell with these `arguments` was started as [`Shell::launch`] says, and not by
    /// one that was. Its `environment` is the settings that it started with, each followed by NUL.
    pub fn is_launched_with_hooks(self, arguments: &[String], environment: &[u8]) -> bool {
        let has = |name: &str| {
            environment.split(|&byte| byte == 0).any(|setting| setting.starts_with(name.as_bytes()))
        };
        has("CLEAT_CHANNEL=")
            && match self {
                Self::Bash => arguments.iter().any(|argument| argument.ends_with(BASH_FILE)),
                // fish reads the user's files before the hooks remove their variables.
                Self::Zsh => has("ZDOTDIR=") && !has("CLEAT_HOOK="),
                Self::Fish => arguments.iter().any(|argument| argument.contains("$CLEAT_HOOK")),
            }
    }

    /// The line that [`RUN_KEY`] enters. The daemon shows the command's text in its place.
    ///
    /// Shells that an earlier release started enter the same line, so it never changes.
    pub fn run_line(self) -> &'static str {
        match self {
            Self::Bash => r#"\builtin . "$__cleat_runner"; __cleat_finish && \:"#,
            Self::Zsh => r#"\builtin eval "${__cleat_run[@]}"; __cleat_finish && \:"#,
            // The leading space keeps it out of fish's history.
            Self::Fish => " __cleat_begin; builtin eval $__cleat_text; __cleat_end $status",
        }
    }

    /// The key that drops whatever has been typed, after which the shell marks a fresh prompt.
    pub fn clear_key(self) -> &'static [u8] {
        match self {
            Self::Bash | Self::Zsh => b"\x03",
            Self::Fish => b"\x1b[24;9~",
        }
    }
}

impl fmt::Display for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bash => "bash",
            Self::Zsh => "zsh",
            Self::Fish => "fish",
        })
    }
}

/// The first thing that a shell reads from its reply pipe: the secret for its marks, and the
/// exported variables that the shell before it reported.
pub fn greeting(secret: &str, exports: &[u8]) -> Vec<u8> {
    [secret.as_bytes(), b"\n", exports, b"\0"].concat()
}

/// The contents of the command file: the value for `$?`, and the text to run.
pub fn offer(status: i32, text: &str) -> Vec<u8> {
    format!("{status}\n{text}\0").into_bytes()
}

/// Something that the hooks are to do for the command on [`offer`]. Those of level 1 know none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// First take a new client's variables.
    Update,
    /// Give it an empty stdin, and the channel's pipes as stdout and stderr.
    Pipes,
    /// Export its secrets until it ends.
    Secrets,
    /// Give it the channel's `.stdin` as its stdin, once the start mark has been sent.
    Stdin,
}

impl Request {
    /// Adds the request to an `offer`, as a word after the status.
    pub fn add_to(self, offer: &mut Vec<u8>) {
        let word = match self {
            Self::Update => " update",
            Self::Pipes => " pipes",
            Self::Secrets => " secrets",
            Self::Stdin => " stdin",
        };
        let end = memchr::memchr(b'\n', offer).unwrap_or(0);
        offer.splice(end..end, word.bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shells_are_known_by_their_file_names() {
        assert_eq!(Shell::of(Path::new("/opt/homebrew/bin/bash")), Some(Shell::Bash));
        assert_eq!(Shell::of(Path::new("zsh-5.9")), Some(Shell::Zsh));
        assert_eq!(Shell::of(Path::new("fish4")), Some(Shell::Fish));
        assert_eq!(Shell::of(Path::new("/bin/rbash")), None);
    }
}
