//! A scratch user with a daemon of their own, an MCP client, and a terminal to attach from.

mod agent;
mod lines;
pub mod relay;
mod requirements;
mod sshd;
mod tmux;
mod user;
mod viewer;

use std::fmt::Display;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub use agent::Agent;
pub use lines::Lines;
pub use requirements::{as_root, is_root, skip};
use serde_json::Value;
pub use sshd::Sshd;
pub use tmux::Tmux;
pub use user::{
    ALL, ALL_BUT_BASH3, FISH, NOBODY, POSIX, Shell, User, built_programs, each, released_programs,
};
pub use viewer::Viewer;

/// The limit on a wait for a condition. Only a failing test reaches it.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: impl Display, mut condition: impl FnMut() -> bool) {
    eventually_ok(|| if condition() { Ok(()) } else { Err(&what) });
}

/// Waits until `check` succeeds. If it never does, the test fails with its last error, which should
/// say what was awaited and what was found.
#[track_caller]
pub fn eventually_ok<E: Display>(mut check: impl FnMut() -> Result<(), E>) {
    let deadline = Instant::now() + PATIENCE;
    while let Err(what) = check() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Runs a program that must succeed, and returns what it has printed.
#[track_caller]
pub fn run_program(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Writes an executable script, and creates its folder.
///
/// A shell writes it. If this process did, a child that another test forks meanwhile would hold the
/// file open for writing, and running it would fail with "text file busy".
#[track_caller]
pub fn write_script(path: &Path, text: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let write = r#"printf %s "$1" > "$0" && chmod 755 "$0""#;
    run_program(Command::new("sh").args(["-c", write]).arg(path).arg(text));
}

/// Whether a process runs. A zombie does not.
pub fn is_alive(pid: impl Display) -> bool {
    let listed = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap();
    !matches!(listed.stdout.trim_ascii(), [] | [b'Z', ..])
}

/// Signals a process that the test has started.
pub fn signal(pid: i32, kind: rustix::process::Signal) {
    let _ = rustix::process::kill_process(rustix::process::Pid::from_raw(pid).unwrap(), kind);
}

/// What `seq` prints for these numbers, without the last newline.
pub fn numbers(range: std::ops::RangeInclusive<u32>) -> String {
    range.map(|number| number.to_string()).collect::<Vec<_>>().join("\n")
}

/// Asserts that `result` has the fields of `expected`, whatever else it has.
#[track_caller]
pub fn assert_has(result: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&result[name], value, "`{name}` in {result}");
    }
}

/// Asserts that `text`, or the text in a JSON value, holds `part`.
#[track_caller]
pub fn assert_mentions(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text}");
}

/// Asserts that `text`, or the text in a JSON value, does not hold `part`.
#[track_caller]
pub fn assert_lacks(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "{part:?} is in {text}");
}

/// Shell text that waits until the test creates `file` in the project.
pub fn until_exists(file: &str) -> String {
    format!("sh -c 'until test -e {file}; do sleep 0.01; done'")
}

/// A loopback port that nothing listens on, and that no other test is given.
///
/// It is below the ports that the kernel hands out, so no other socket gets it by chance.
pub fn free_port() -> u16 {
    static TRIED: AtomicU16 = AtomicU16::new(0);
    // Two runs of the tests at once are unlikely to start at the same port.
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    let mut ports = std::iter::repeat_with(|| first + TRIED.fetch_add(1, Ordering::Relaxed));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
