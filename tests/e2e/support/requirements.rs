//! What a test does when this machine lacks something that it needs. It never passes in silence.

use std::fmt::Display;
use std::io::Write;
use std::process::Command;

fn is_ci() -> bool {
    std::env::var_os("CI").is_some()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Fails the test in CI. Elsewhere it tells the person what has been left out, and why.
#[track_caller]
pub fn skip(reason: impl Display) {
    assert!(!is_ci(), "{reason}");
    let thread = std::thread::current();
    let note = format!("SKIPPED in {}: {reason}\n", thread.name().unwrap_or("a test"));
    // `eprintln!` would be captured, and shown only if the test failed.
    std::io::stderr().write_all(note.as_bytes()).unwrap();
}

/// Runs `body` as root. For another user, CI runs the test called `name` again under sudo.
#[track_caller]
pub fn as_root(name: &str, body: impl FnOnce()) {
    if is_root() {
        return body();
    } else if !is_ci() {
        return skip("it needs root");
    }
    let mut sudo = Command::new("sudo");
    sudo.arg("-n").arg(std::env::current_exe().unwrap()).args(["--exact", name]);
    let output = sudo.output().expect("this test needs root, or sudo");
    let report = String::from_utf8_lossy(&output.stdout);
    // A name that matches no test would succeed too.
    assert!(
        output.status.success() && report.contains(" 1 passed;"),
        "under sudo: {report}{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
