//! The pipe that gives a running shell a new client's variables, or a command's secrets. Unlike the
//! command file, a pipe keeps them off the disk on every system.
//!
//! It exists only until the shell has read it, and does not outlive a daemon. The next daemon makes
//! a new pipe, and a shell whose reading was cut short starts again on the new one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tokio::io::Interest;

use super::channel::{make_pipe, open_pipe, ready};

/// The daemon's end of the pipe. Dropping it removes the pipe.
#[derive(Debug)]
pub struct UpdatePipe {
    path: PathBuf,
    pipe: File,
    unsent: Vec<u8>,
}

impl UpdatePipe {
    /// Creates the pipe beside the channel files that start with `stem`, and sends `contents`.
    pub fn create(stem: &Path, extension: &str, contents: Vec<u8>) -> io::Result<Self> {
        let (path, draft) = (stem.with_extension(extension), stem.with_extension("draft"));
        // A shell may be waiting for a writer on an earlier daemon's pipe. Closing this wakes it.
        let _earlier = open_pipe(&path);
        let _ = fs::remove_file(&draft);
        let pipe = make_pipe(&draft)?;
        fs::rename(draft, &path)?;
        let mut created = Self { path, pipe, unsent: contents };
        created.send();
        Ok(created)
    }

    /// Writes as much as the pipe takes.
    pub fn send(&mut self) {
        let written = self.pipe.write(&self.unsent).unwrap_or(0);
        self.unsent.drain(..written);
    }

    /// Returns when more can be sent. Once all has been, it never returns.
    pub async fn can_send_more(&self) -> io::Result<()> {
        if self.unsent.is_empty() {
            std::future::pending().await
        }
        ready(&self.pipe, Interest::WRITABLE).await
    }

    /// Whether the shell has read all of it.
    pub fn has_been_read(&self) -> bool {
        self.unsent.is_empty() && rustix::io::ioctl_fionread(&self.pipe) == Ok(0)
    }
}

impl Drop for UpdatePipe {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
