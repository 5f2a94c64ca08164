//! Forking without `exec`, which is only sound while the process has one thread.

use std::io;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Pid;

/// Stands for the time before the daemon starts its first thread. `main` takes the only one as its
/// first step, and the runtime drops it before it starts any.
#[derive(Debug)]
pub struct SingleThreaded(PhantomData<*const ()>);

impl SingleThreaded {
    /// The token, unless it has been taken before or this is not the program's first thread.
    pub fn take() -> Option<Self> {
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        let is_first_thread = std::thread::current().name() == Some("main");
        (is_first_thread && !IS_TAKEN.swap(true, Ordering::Relaxed)).then_some(Self(PhantomData))
    }

    /// Returns the child's id in the parent, and `None` in the child.
    pub fn fork(&self) -> io::Result<Option<Pid>> {
        // SAFETY: with one thread, the child may run any code.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            child => Ok(Pid::from_raw(child)),
        }
    }
}
