//! The daemon's own log. It never holds commands, keys, output or environments.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use cleat_proto::config::LogLevel;
use cleat_proto::paths::Paths;
use tracing::Level;

/// A log this long becomes `HOST.log.1`, in place of the one before it.
const LONGEST: u64 = 1 << 20;

/// Opens the file anew for each event. Events are rare, and this brings a deleted log back.
struct Log(PathBuf);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if fs::metadata(&self.0).is_ok_and(|log| log.len() >= LONGEST) {
            fs::rename(&self.0, self.0.with_added_extension("1"))?;
        }
        File::options().create(true).append(true).open(&self.0)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends `tracing` events and panics to the log file. The daemon also runs without one.
pub fn start(paths: &Paths, level: LogLevel) {
    let path = paths.of_host("log");
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    tracing_subscriber::fmt()
        .with_writer(move || Log(path.clone()))
        .with_max_level(level)
        .log_internal_errors(false)
        .init();
    // A panic's message may quote a session's text, so only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(tracing::field::display), "panic");
    }));
}
