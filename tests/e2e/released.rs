//! What release 0.1 served and stored keeps working.
//!
//! - `upgrade`: its daemon hands shells, programs and open calls to ours.
//! - `mixed`: its clients use our daemon, ours use its daemon, and its files open whole.
//! - `interface`: its tools, flags and result keys are all still there.
//! - `rust_api`: so are its public Rust items.
//!
//! The tests that run the release's programs are `#[ignore]`d. `scripts/test` builds those programs
//! and includes the tests. To run them by hand:
//!
//! ```sh
//! CLEAT_RELEASED=$(scripts/build-released) cargo test --test e2e -- --ignored
//! ```

mod interface;
mod mixed;
mod rust_api;
mod upgrade;

use crate::support::*;

/// Does `work` while the user has the release's programs. What it starts goes on running those.
fn with_release<T>(user: &mut User, work: impl FnOnce(&User) -> T) -> T {
    user.use_programs(&released_programs());
    let outcome = work(user);
    user.use_programs(built_programs());
    outcome
}

/// Asserts that the daemon is this build's. Only Linux says which file a process runs.
#[track_caller]
fn assert_new_daemon(user: &User) {
    let pid = user.daemon_pid();
    if cfg!(target_os = "linux") {
        let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap();
        assert_eq!(program, built_programs().join("cleatd").canonicalize().unwrap());
    }
}
