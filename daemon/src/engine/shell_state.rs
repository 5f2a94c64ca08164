//! What the innermost shell's marks have said of it: its phase, its directory and its jobs.

use std::path::{Path, PathBuf};

use cleat_shell_integration::Shell;

use crate::saved::{Bytes, v2 as saved};

/// Where the shell is in its cycle of prompt, command and prompt hooks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    /// There is no shell. The next write starts one.
    #[default]
    Absent,
    /// It reads the user's start-up files.
    Starting,
    /// It runs a command.
    Busy,
    /// It runs the prompt hooks.
    Hooks,
    /// It has marked its prompt.
    Prompt {
        /// Whether its line editor is known to have the terminal.
        editor_open: bool,
        /// Whether it has finished drawing, so that more output is somebody else's.
        drawn: bool,
    },
    /// The program that ran in place of a shell has ended.
    Exited,
}

#[derive(Debug)]
pub struct ShellState {
    /// The kind of the session's own shell.
    kind: Shell,
    phase: Phase,
    directory: PathBuf,
    has_jobs: bool,
}

impl ShellState {
    pub fn new(directory: PathBuf) -> Self {
        Self { kind: Shell::Bash, phase: Phase::Absent, directory, has_jobs: false }
    }

    pub fn kind(&self) -> Shell {
        self.kind
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn has_jobs(&self) -> bool {
        self.has_jobs
    }

    /// Says whether a shell must be launched, and counts it as starting from now on.
    pub fn start(&mut self) -> bool {
        let is_absent = self.phase == Phase::Absent;
        if is_absent {
            self.phase = Phase::Starting;
        }
        is_absent
    }

    /// A shell of this `kind` has been launched, or else a program.
    pub fn on_launched(&mut self, kind: Option<Shell>) {
        self.kind = kind.unwrap_or(self.kind);
    }

    /// Follows the shell to `directory`, unless a command has unset or overwritten `PWD`.
    pub fn move_to(&mut self, directory: PathBuf) {
        if directory.is_absolute() {
            self.directory = directory;
        }
    }

    pub fn on_command_start(&mut self) {
        self.phase = Phase::Busy;
    }

    pub fn on_end_mark(&mut self, has_jobs: bool) {
        self.has_jobs = has_jobs;
        if self.phase != Phase::Starting {
            self.phase = Phase::Hooks;
        }
    }

    pub fn on_prompt_mark(&mut self) {
        self.phase = Phase::Prompt { editor_open: false, drawn: false };
    }

    /// A nested shell has marked its first prompt, and is the innermost from now on.
    pub fn on_nested_shell(&mut self, directory: PathBuf) {
        (self.directory, self.has_jobs) = (directory, false);
        self.on_prompt_mark();
    }

    /// Notes that the line editor has been seen to be open, or the prompt to be finished.
    pub fn confirm_prompt(&mut self, is_open: bool, is_drawn: bool) {
        if let Phase::Prompt { editor_open, drawn } = &mut self.phase {
            *editor_open |= is_open;
            *drawn |= is_drawn;
        }
    }

    /// Notes a key or a new size, which the editor answers by drawing.
    pub fn expect_redraw(&mut self) {
        if let Phase::Prompt { drawn, .. } = &mut self.phase {
            *drawn = false;
        }
    }

    pub fn on_shell_gone(&mut self) {
        (self.phase, self.has_jobs) = (Phase::Absent, false);
    }

    pub fn on_program_exit(&mut self) {
        self.phase = Phase::Exited;
    }

    pub fn save(&self) -> saved::ShellState<'_> {
        let phase = match self.phase {
            Phase::Absent => saved::Phase::Absent,
            Phase::Starting => saved::Phase::Starting,
            Phase::Busy => saved::Phase::Busy,
            Phase::Hooks => saved::Phase::Hooks,
            Phase::Prompt { editor_open, drawn } => saved::Phase::Prompt { editor_open, drawn },
            Phase::Exited => saved::Phase::Exited,
        };
        let directory = Bytes::of_path(&self.directory);
        saved::ShellState { kind: self.kind, phase, directory, has_jobs: self.has_jobs }
    }

    pub fn restore(
        saved::ShellState { kind, phase, directory, has_jobs }: saved::ShellState,
    ) -> Self {
        let phase = match phase {
            saved::Phase::Absent => Phase::Absent,
            saved::Phase::Starting => Phase::Starting,
            saved::Phase::Busy => Phase::Busy,
            saved::Phase::Hooks => Phase::Hooks,
            saved::Phase::Prompt { editor_open, drawn } => Phase::Prompt { editor_open, drawn },
            saved::Phase::Exited => Phase::Exited,
        };
        Self { kind, phase, directory: directory.into_path(), has_jobs }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_is_launched_once_and_starts_until_its_first_prompt() {
        let mut shell = ShellState::new("/".into());
        assert_eq!([shell.start(), shell.start()], [true, false]);
        shell.on_end_mark(false);
        shell.confirm_prompt(true, true);
        assert_eq!(shell.phase(), Phase::Starting);
        shell.on_prompt_mark();
        shell.confirm_prompt(true, true);
        shell.expect_redraw();
        assert_eq!(shell.phase(), Phase::Prompt { editor_open: true, drawn: false });
    }

    #[test]
    fn a_directory_that_is_not_absolute_is_not_believed() {
        let mut shell = ShellState::new("/".into());
        ["/usr", "", "nonsense"].into_iter().for_each(|path| shell.move_to(path.into()));
        assert_eq!(shell.directory(), Path::new("/usr"));
    }
}
