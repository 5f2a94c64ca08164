//! The person's own terminal, while `attach`, `top` or `run --interactive` has it.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::ensure;
use cleat_proto::text::{LEAVE_ALTERNATE_SCREEN, RESET_MODES};
use cleat_proto::{Cells, Size};
use futures_util::future::select_all;
use rustix::process::Signal as Number;
use rustix::termios::{self, OptionalActions, Termios};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

/// The signals that would otherwise end or stop this process with the terminal in raw mode.
const EXIT_SIGNALS: [Number; 8] = [
    Number::HUP,
    Number::INT,
    Number::QUIT,
    Number::TERM,
    Number::TSTP,
    Number::USR1,
    Number::USR2,
    Number::ALARM,
];

/// How long to wait at exit for a stalled terminal to take the remaining output.
const FLUSH_TIME: Duration = Duration::from_secs(2);

/// Something that happened at the terminal.
pub enum Input {
    Keys(Vec<u8>),
    Resized,
    /// The terminal has gone or a signal has come, and the process should exit with this status.
    End(u8),
}

/// The terminal in raw mode. Dropping it restores the terminal.
///
/// Threads do the reading and the writing, so keys and signals get through while output is stalled.
pub struct RawTerminal {
    saved: Termios,
    keys: mpsc::Receiver<Vec<u8>>,
    resizes: Signal,
    exit_signals: Vec<Signal>,
    /// Bytes for the writer thread. Drop each clone first, or that thread cannot finish.
    pub output: mpsc::Sender<Vec<u8>>,
    restored: std::sync::mpsc::Receiver<()>,
}

/// Refuses to go on without a terminal.
pub fn require(command: &str) -> anyhow::Result<()> {
    ensure!(io::stdin().is_terminal() && io::stdout().is_terminal(), "{command} needs a terminal");
    Ok(())
}

/// The escape codes that undo any mode a session may have set, and move to the last row.
pub fn reset() -> Vec<u8> {
    // Each of the two screens has its own keyboard protocol.
    [RESET_MODES, LEAVE_ALTERNATE_SCREEN, RESET_MODES, "\x1b[999H"].concat().into_bytes()
}

impl RawTerminal {
    /// Takes the whole screen.
    pub fn enter() -> io::Result<Self> {
        Self::enter_until([reset(), b"\r\n".into()].concat())
    }

    /// Keeps what is on the screen, and at the end leaves the cursor where the output has put it.
    pub fn enter_in_place() -> io::Result<Self> {
        Self::enter_until(RESET_MODES.into())
    }

    /// `last_output` is written when the terminal is given back.
    fn enter_until(last_output: Vec<u8>) -> io::Result<Self> {
        let resizes = signal(SignalKind::window_change())?;
        let exit_signals = EXIT_SIGNALS
            .iter()
            .map(|number| signal(number.as_raw().into()))
            .collect::<io::Result<_>>()?;
        let saved = termios::tcgetattr(io::stdin())?;
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;

        let (sender, keys) = mpsc::channel(16);
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = io::stdin().read(&mut buffer)
                && sender.blocking_send(buffer[..length].into()).is_ok()
            {}
        });
        let (output, mut queue) = mpsc::channel::<Vec<u8>>(2);
        let (done, restored) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            // A write fails only if the terminal has gone, which the reader reports.
            while let Some(bytes) = queue.blocking_recv() {
                let _ = crate::print::bytes(&bytes);
            }
            let _ = crate::print::bytes(&last_output);
            drop(done);
        });
        Ok(Self { saved, keys, resizes, exit_signals, output, restored })
    }

    /// Waits for what happens next.
    pub async fn input(&mut self) -> Input {
        let exit_signals =
            select_all(self.exit_signals.iter_mut().map(|signal| Box::pin(signal.recv())));
        tokio::select! {
            keys = self.keys.recv() => keys.map_or(Input::End(0), Input::Keys),
            _ = self.resizes.recv() => Input::Resized,
            (_, index, _) = exit_signals => Input::End(128 + EXIT_SIGNALS[index].as_raw() as u8),
        }
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // With its sender gone, the writer finishes.
        self.output = mpsc::channel(1).0;
        let _ = self.restored.recv_timeout(FLUSH_TIME);
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.saved);
    }
}

/// The terminal's size, if it has one.
pub fn size() -> Option<Size> {
    let size = termios::tcgetwinsize(io::stdout())
        .ok()
        .filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
    Some(Size { cols: Cells::nearest(size.ws_col), rows: Cells::nearest(size.ws_row) })
}
