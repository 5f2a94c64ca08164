//! The named pipe through which `cleatctl run --stdin` feeds its command.
//!
//! The client writes to it and the command reads it. So the kernel slows the one to the other's
//! pace, and a restart of the daemon costs no byte.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::channel::make_pipe;

/// Dropping it removes the pipe.
pub struct StdinPipe(PathBuf);

impl StdinPipe {
    /// Creates the pipe, unless an earlier attempt at its call has.
    pub fn create(path: PathBuf) -> io::Result<Self> {
        // No shell need have made the run folder yet.
        let _ = path.parent().map(fs::create_dir);
        match make_pipe(&path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(Self(path)),
        }
    }
}

impl Drop for StdinPipe {
    fn drop(&mut self) {
        // A shell that still waits for the client to open it then finds its input empty.
        let writer = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&self.0);
        let _ = fs::remove_file(&self.0);
        drop(writer);
    }
}

/// Has the shell whose files start with `stem` find the `pipe` under the name that its hooks know.
pub fn link(stem: &Path, pipe: &Path) -> io::Result<()> {
    let link = stem.with_extension("stdin");
    let _ = fs::remove_file(&link);
    std::os::unix::fs::symlink(pipe, link)
}
