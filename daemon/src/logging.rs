//! The daemon's own log. It never holds commands, keys, output or environments.

use std::fs::File;

use cleat_proto::config::LogLevel;
use cleat_proto::paths::Paths;
use tracing::Level;

/// Sends `tracing` events and panics to the log file. The daemon also runs without one.
pub fn start(paths: &Paths, level: LogLevel) {
    let path = paths.state.join(format!("{}.log", paths.host));
    let Ok(file) = File::options().create(true).append(true).open(path) else { return };
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    tracing_subscriber::fmt()
        .with_writer(file)
        .with_max_level(level)
        .log_internal_errors(false)
        .init();
    // A panic's message may quote a session's text, so only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(tracing::field::display), "panic");
    }));
}
