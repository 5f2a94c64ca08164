//! Frees the daemon from whichever process happened to start it.

use std::fs::File;
use std::io;

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit};

/// A session takes five descriptors. The shells inherit this limit, so it stays modest.
const DESCRIPTORS: u64 = 4096;

/// Resets what a process inherits. It must run before any file is opened or thread started.
pub fn shed_inheritance(close_descriptors: bool) {
    rustix::process::umask(Mode::from_raw_mode(0o077));
    if close_descriptors {
        // An inherited pipe would keep the client's own parent waiting for its end.
        portable_pty::unix::close_random_fds();
    }
    // Ignored signals stay ignored across exec, and would reach every shell.
    for signal in (1..32).filter(|&signal| signal != libc::SIGPIPE) {
        // SAFETY: the default action is valid for every signal that can be changed.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let limit = rustix::process::getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < DESCRIPTORS) {
        let current = Some(limit.maximum.map_or(DESCRIPTORS, |most| most.min(DESCRIPTORS)));
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

/// Goes on in a child with no terminal, parent or standard streams. The caller's process exits.
pub fn detach() -> io::Result<()> {
    // SAFETY: no other thread has been started, so the child may run any code.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {}
        _ => std::process::exit(0),
    }
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    Ok(())
}
