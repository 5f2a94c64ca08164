//! A real terminal emulator, to compare screens with and to press keys in.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{User, eventually_ok, run_program};

/// A tmux server of the user's own, with one pane. It stands for a person's real terminal.
pub struct Tmux<'a> {
    user: &'a User,
}

impl<'a> Tmux<'a> {
    pub fn start(user: &'a User, (cols, rows): (u16, u16), command: &[&str]) -> Self {
        let config =
            "set -g status off\nset -g escape-time 0\nset -g default-terminal xterm-256color\n";
        fs::write(user.home.join(".tmux.conf"), config).unwrap();
        let tmux = Self { user };
        tmux.run(
            &[
                &["new-session", "-d", "-x", &cols.to_string(), "-y", &rows.to_string(), "--"],
                command,
            ]
            .concat(),
        );
        tmux
    }

    fn socket(&self) -> PathBuf {
        self.user.home.join("tmux")
    }

    fn command(&self) -> Command {
        let mut command = self.user.command("tmux");
        command.arg("-u").arg("-S").arg(self.socket());
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        run_program(self.command().args(arguments)).trim_end().into()
    }

    /// Presses keys, by tmux's names for them.
    pub fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    /// The pane's text, in the form of cleat's `screen`.
    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p"])
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        eventually_ok(|| match self.screen() {
            screen if screen.contains(text) => Ok(()),
            screen => Err(format!("{text:?} in\n{screen}")),
        });
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
        // The server may listen a little longer, and would hang up on the next `start`.
        let _ = fs::remove_file(self.socket());
    }
}
