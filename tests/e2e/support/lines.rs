//! A program that goes on printing lines, such as `cleatctl events`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use serde_json::Value;

use super::PATIENCE;

/// Dropping it kills the program.
pub struct Lines {
    pub process: Child,
    lines: mpsc::Receiver<String>,
}

impl Lines {
    pub fn of(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let printed = BufReader::new(process.stdout.take().unwrap()).lines();
        // Without a buffer, the program is stalled whenever the test does not read.
        let (sender, lines) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            printed.map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Self { process, lines }
    }

    #[track_caller]
    pub fn next(&self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("another line")
    }

    #[track_caller]
    pub fn next_json(&self) -> Value {
        serde_json::from_str(&self.next()).unwrap()
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
