//! The person's own terminal, while it shows a session.

use std::io::{self, Read};

use cleat_proto::{Cells, Size};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::sync::mpsc;

/// Turns off whatever the session's programs turned on: the alternate screen, mouse and focus
/// reports, bracketed paste, keyboard protocols, keypad modes, the scroll region, colours and the
/// cursor's shape. It ends on the last row.
const RESTORE: &str = "\x1b[?2026l\x1b[<99u\x1b[?1049l\x1b[<99u\x1b[>4m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\
    \x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>\x1b[?7h\x1b[4l\x1b[r\x1b[m\x1b(B\x1b[0 q\x1b[?25h\x1b[999H\r\n";

/// The terminal in raw mode. Dropping it restores the terminal.
pub struct RawTerminal {
    saved: Termios,
}

impl RawTerminal {
    pub fn enter() -> io::Result<Self> {
        let saved = termios::tcgetattr(io::stdin())?;
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { saved })
    }

    /// What is typed from now on. It ends when the terminal does.
    pub fn keys(&self) -> mpsc::Receiver<Vec<u8>> {
        let (sender, keys) = mpsc::channel(16);
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = io::stdin().read(&mut buffer)
                && sender.blocking_send(buffer[..length].into()).is_ok()
            {}
        });
        keys
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // Either can only fail if the terminal is gone.
        let _ = super::print::bytes(RESTORE.as_bytes());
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
