//! The named pipes that a command with `tty: false` has as its stdout and stderr.
//!
//! They last as long as their session, and the daemon holds both ends. So a background job that
//! keeps one neither holds a result up nor gets SIGPIPE, and what it prints is still read.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::channel::make_pipe;
use super::kept::{InheritedFiles, Kept};
use crate::engine::text::Stream;

/// The daemon's ends of the pipes. Dropping it removes them.
#[derive(Debug)]
pub struct OutputPipes {
    paths: [PathBuf; 2],
    pipes: [AsyncFd<Kept>; 2],
}

/// The pipes of the session whose files start with `stem`. The hooks know these names too.
pub fn paths(stem: &Path) -> [PathBuf; 2] {
    ["stdout", "stderr"].map(|extension| stem.with_extension(extension))
}

/// Gives `command` the `terminal` as its stdin, stdout and stderr, or else no stdin and the
/// `pipes`.
pub fn connect(
    command: &mut Command,
    terminal: &File,
    pipes: Option<[PathBuf; 2]>,
) -> io::Result<()> {
    match pipes.map(|paths| paths.map(|path| File::options().write(true).open(path))) {
        Some([stdout, stderr]) => command.stdin(Stdio::null()).stdout(stdout?).stderr(stderr?),
        None => command
            .stdin(terminal.try_clone()?)
            .stdout(terminal.try_clone()?)
            .stderr(terminal.try_clone()?),
    };
    Ok(())
}

impl OutputPipes {
    /// Creates the pipes, whose names start with `stem`.
    pub fn create(stem: &Path) -> io::Result<Self> {
        // No shell need have made the run folder yet.
        let _ = stem.parent().map(fs::create_dir);
        let files = paths(stem).map(|path| {
            let _ = fs::remove_file(&path);
            make_pipe(&path).map(Kept::new)
        });
        Self::new(stem, files)
    }

    pub fn save(&self) -> [RawFd; 2] {
        self.pipes.each_ref().map(AsRawFd::as_raw_fd)
    }

    pub fn restore(
        stem: &Path,
        saved: [RawFd; 2],
        inherited: &mut InheritedFiles,
    ) -> io::Result<Self> {
        Self::new(stem, saved.map(|number| inherited.take(number)))
    }

    fn new(stem: &Path, [stdout, stderr]: [io::Result<Kept>; 2]) -> io::Result<Self> {
        // SAFETY: the `AsyncFd` owns the descriptor, which stays open and the same until it drops.
        let register = |file| unsafe { AsyncFd::register_with_interest(file, Interest::READABLE) };
        Ok(Self { paths: paths(stem), pipes: [register(stdout?)?, register(stderr?)?] })
    }

    /// Waits until either may have output.
    pub async fn readable(&self) -> io::Result<()> {
        tokio::select! {
            ready = self.pipes[0].readable() => ready.map(drop),
            ready = self.pipes[1].readable() => ready.map(drop),
        }
    }

    /// How many bytes wait in the pipe of `stream`. With none, it no longer counts as readable.
    pub fn waiting(&self, stream: Stream) -> usize {
        let pipe = &self.pipes[stream as usize];
        let count = rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize;
        if count == 0 {
            // The runtime has one thread, so no event can arrive between that call and this.
            let _ =
                pipe.try_io(Interest::READABLE, |_| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        }
        count
    }

    /// Reads output, and returns its length.
    pub fn read(&self, stream: Stream, buffer: &mut [u8]) -> usize {
        let mut pipe: &File = self.pipes[stream as usize].get_ref();
        pipe.read(buffer).unwrap_or(0)
    }
}

impl Drop for OutputPipes {
    fn drop(&mut self) {
        self.paths.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}
