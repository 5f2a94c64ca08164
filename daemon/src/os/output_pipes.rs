//! The named pipes that a command with `tty: false` has as its stdout and stderr.
//!
//! They last as long as their session, and the daemon holds both ends. So a background job that
//! keeps one neither holds a result up nor gets SIGPIPE, and what it prints is still read.

use std::cell::Cell;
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

/// A pipe's usual size on Linux, and its size during a flood. The room lets the command write while
/// the daemon works. It is given back afterwards, since Linux limits the total for each user.
const USUAL_SIZE: usize = 64 << 10;
const FLOOD_SIZE: usize = 256 << 10;

/// The daemon's ends of the pipes. Dropping it removes them.
#[derive(Debug)]
pub struct OutputPipes {
    paths: [PathBuf; 2],
    pipes: [AsyncFd<Kept>; 2],
    is_enlarged: [Cell<bool>; 2],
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
        let pipes = [register(stdout?)?, register(stderr?)?];
        Ok(Self { paths: paths(stem), pipes, is_enlarged: Default::default() })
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
        let length = pipe.read(buffer).unwrap_or(0);
        if length > USUAL_SIZE / 2 && !self.is_enlarged[stream as usize].replace(true) {
            resize(pipe, FLOOD_SIZE);
        }
        length
    }

    /// Gives back the room that a flood has taken.
    pub fn shrink(&self) {
        for (pipe, is_enlarged) in self.pipes.iter().zip(&self.is_enlarged) {
            is_enlarged.set(is_enlarged.get() && !resize(pipe.get_ref(), USUAL_SIZE));
        }
    }
}

/// Changes how much a pipe holds, and says whether that worked. Only Linux can.
fn resize(_pipe: &File, _size: usize) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes and returns plain numbers.
    return unsafe { libc::fcntl(_pipe.as_raw_fd(), libc::F_SETPIPE_SZ, _size as libc::c_int) } > 0;
    #[cfg(not(target_os = "linux"))]
    false
}

impl Drop for OutputPipes {
    fn drop(&mut self) {
        self.paths.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;

    use super::*;

    #[tokio::test]
    async fn a_pipe_is_larger_only_during_a_flood() {
        let folder = tempfile::tempdir().unwrap();
        let pipes = OutputPipes::create(&folder.path().join("1")).unwrap();
        let mut buffer = vec![0; 2 * FLOOD_SIZE];
        let mut fill_and_read = || {
            let mut pipe: &File = pipes.pipes[0].get_ref();
            let written = pipe.write(&buffer).unwrap();
            assert_eq!(pipes.read(Stream::Stdout, &mut buffer), written);
            written
        };
        let [_, in_flood] = [fill_and_read(), fill_and_read()];
        pipes.shrink();
        assert_eq!([in_flood, fill_and_read()], [FLOOD_SIZE, USUAL_SIZE]);
    }
}
