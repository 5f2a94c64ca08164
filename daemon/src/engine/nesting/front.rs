//! What the kernel says of the program in front of a terminal: whether it is a shell, above all.

use cleat_shell_integration::Shell;

/// The program on this machine that gets what is typed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Front {
    /// Its process.
    pub process: u32,
    /// The name of its process.
    pub name: String,
    /// Whether it is on a relay's own terminal, as the shell of `poetry shell` is.
    pub is_relayed: bool,
    /// What kind of program it is.
    pub program: Program,
}

/// The kinds of program that are told apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Program {
    /// An interactive shell whose syntax is known.
    Shell(LocalShell),
    /// A terminal multiplexer that has taken the terminal over.
    Multiplexer(Multiplexer),
    /// An interactive shell in a session that never enters one.
    BarredShell,
    /// Anything else.
    Other,
}

/// An interactive shell on this machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LocalShell {
    /// Its kind, if cleat has full hooks for it.
    pub kind: Option<Shell>,
    /// Tells this run of the program from any other. `exec` changes it, and keeps the process.
    pub instance: Option<u64>,
    /// Whether it was started with the settings that load cleat's hooks.
    pub is_launched_by_cleat: bool,
    /// What it is reading from the terminal.
    pub awaits: Awaited,
}

/// What a shell is reading from its terminal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Awaited {
    /// A new command.
    Command,
    /// A new command, or else the answer to a `read` that is not in a file.
    #[cfg_attr(target_os = "macos", allow(dead_code, reason = "only Linux tells"))]
    LikelyCommand,
    /// The answer to `read`, `select` or `vared`, or the rest of an unfinished command.
    Answer,
    /// The kernel does not say.
    #[default]
    Unknown,
}

/// A program whose terminals outlive it, and can be somebody else's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Multiplexer {
    /// The name of its program.
    pub name: &'static str,
    /// The variable by which start-up files know that they already run inside it.
    pub variable: &'static str,
}

/// byobu runs tmux or screen.
const MULTIPLEXERS: [(&str, &str); 7] = [
    ("tmux", "TMUX"),
    ("tmate", "TMUX"),
    ("screen", "STY"),
    ("zellij", "ZELLIJ"),
    ("shpool", "SHPOOL_SESSION_NAME"),
    ("abduco", "ABDUCO_SESSION"),
    ("dvtm", "DVTM"),
];

impl Multiplexer {
    /// The one whose process has this name, which can be `tmux: client` or `screen-4.9`.
    pub fn named(process_name: &str) -> Option<Self> {
        let program = process_name.split(':').next()?;
        let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
        let (name, variable) = MULTIPLEXERS.into_iter().find(|(name, _)| *name == program)?;
        Some(Self { name, variable })
    }
}

impl Front {
    /// The shell that it is, if it is one.
    pub fn shell(&self) -> Option<LocalShell> {
        match self.program {
            Program::Shell(shell) => Some(shell),
            _ => None,
        }
    }

    /// Keeps it from being entered, if it is a shell at its prompt.
    pub fn bar_entry(&mut self) {
        let is_open = |it: LocalShell| !it.is_launched_by_cleat && it.awaits != Awaited::Answer;
        if self.shell().is_some_and(is_open) {
            self.program = Program::BarredShell;
        }
    }
}
