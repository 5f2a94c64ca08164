//! `cleatctl` on a terminal of its own, with every byte that it prints recorded.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use rustix::process::Signal;

use super::{User, eventually, signal};

/// A person's terminal with `cleatctl` in it. Dropping it kills `cleatctl`.
pub struct Viewer {
    pub process: Box<dyn Child + Send + Sync>,
    pub terminal: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    seen: Arc<Mutex<Vec<u8>>>,
}

impl Viewer {
    pub fn start(user: &User, arguments: &[&str], (cols, rows): (u16, u16)) -> Self {
        let pair = portable_pty::native_pty_system()
            .openpty(PtySize { rows, cols, ..PtySize::default() })
            .unwrap();
        let mut command = CommandBuilder::new(user.programs.join("cleatctl"));
        command.args(arguments);
        command.cwd(&user.project);
        command.env_clear();
        user.environment.iter().for_each(|(name, value)| command.env(name, value));
        let process = pair.slave.spawn_command(command).unwrap();

        let seen = Arc::new(Mutex::new(Vec::new()));
        let (mut reader, shared) = (pair.master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                shared.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { process, keyboard: pair.master.take_writer().unwrap(), terminal: pair.master, seen }
    }

    /// Attaches to the session `main`, and waits until the terminal is in raw mode.
    pub fn attach(user: &User) -> Self {
        let viewer = Self::start(user, &["attach", "main"], (120, 40));
        viewer.expect("\x1b[H");
        viewer
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Signals `cleatctl`, which must not have exited.
    pub fn signal(&self, kind: Signal) {
        signal(self.process.process_id().unwrap() as i32, kind);
    }

    /// Everything that `cleatctl` has printed, escape codes included.
    pub fn seen(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap()).into()
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        eventually(format_args!("the terminal shows {text:?}"), || self.seen().contains(text));
    }

    /// Waits for `cleatctl` to exit, and returns its status.
    #[track_caller]
    pub fn status(&mut self) -> u32 {
        eventually("cleatctl exits", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap().exit_code()
    }

    /// Presses Ctrl-\, the default detach key, and checks that `cleatctl` exits cleanly.
    #[track_caller]
    pub fn detach(mut self) {
        self.press("\x1c");
        assert_eq!(self.status(), 0);
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        // Dropping `keyboard` types a newline and Ctrl-D, which must not reach the session.
        if let Ok(None) = self.process.try_wait() {
            self.signal(Signal::KILL);
            let _ = self.process.wait();
        }
    }
}
