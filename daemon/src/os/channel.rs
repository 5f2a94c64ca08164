//! The three files through which the daemon and a shell's hooks talk, beside the terminal.
//!
//! - `.command` holds the command on offer.
//! - `.reply` is a pipe to the shell, for its secret and for releasing it after an end mark.
//! - `.exports` is a pipe from the shell, for its exported variables, which must stay off disk.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use cleat_proto::paths::Paths;

/// A report of exported variables that is longer than this is dropped.
const LONGEST_EXPORTS: usize = 4 << 20;

/// Writes the hooks into a folder for this host's live shells, and returns it.
pub fn prepare_folder(paths: &Paths) -> io::Result<PathBuf> {
    let folder = paths.state.join(format!("{}.run", paths.host));
    fs::create_dir_all(&folder)?;
    for entry in fs::read_dir(&folder)? {
        let entry = entry?;
        if entry.file_name().as_bytes().first().is_some_and(u8::is_ascii_digit) {
            fs::remove_file(entry.path())?;
        }
    }
    for (name, text) in cleat_shell_integration::hook_files() {
        // Leaving a current file alone lets the daemon start on a full disk.
        if fs::read(folder.join(name)).ok().as_deref() != Some(text.as_bytes()) {
            fs::write(folder.join(name), text)?;
        }
    }
    Ok(folder)
}

/// The daemon's ends of one shell's files. Dropping it removes them.
#[derive(Debug)]
pub struct Channel {
    stem: PathBuf,
    command: File,
    reply: File,
    unsent: Vec<u8>,
    exports: File,
    received: Vec<u8>,
}

impl Channel {
    /// Creates the files, whose names start with `stem`, and sends `greeting`.
    pub fn create(stem: PathBuf, greeting: Vec<u8>) -> io::Result<Self> {
        remove_files(&stem);
        let mut channel = Self {
            command: command_file(&stem.with_extension("command"))?,
            reply: pipe(&stem.with_extension("reply"))?,
            exports: pipe(&stem.with_extension("exports"))?,
            unsent: greeting,
            received: Vec::new(),
            stem,
        };
        channel.send();
        Ok(channel)
    }

    /// What the files' names start with.
    pub fn stem(&self) -> &Path {
        &self.stem
    }

    /// Ctrl-C can stop a shell before it reads its release, which must not count for the next.
    pub fn forget_releases(&mut self) {
        let _ = self.reply.read(&mut [0; 64]);
    }

    /// Puts `offer` in the command file.
    pub fn put(&mut self, offer: &[u8]) -> io::Result<()> {
        self.command.write_all_at(offer, 0)?;
        self.command.set_len(offer.len() as u64)
    }

    /// Lets the shell go on from its end mark.
    pub fn release(&mut self) {
        self.unsent.push(b'\n');
        self.send();
    }

    /// Writes as much as the reply pipe takes. A long greeting needs several calls.
    pub fn send(&mut self) {
        if !self.unsent.is_empty() {
            let written = self.reply.write(&self.unsent).unwrap_or(0);
            self.unsent.drain(..written);
        }
    }

    /// The latest whole report of exported variables that has arrived since the last call.
    pub fn receive_exports(&mut self) -> Option<Vec<u8>> {
        // It stops with `WouldBlock`, having read what there is.
        let _ = self.exports.read_to_end(&mut self.received);
        let Some(end) = memchr::memrchr(0, &self.received) else {
            if self.received.len() > LONGEST_EXPORTS {
                self.received = Vec::new();
            }
            return None;
        };
        let rest = self.received.split_off(end + 1);
        let reports = std::mem::replace(&mut self.received, rest);
        reports[..end].rsplit(|&byte| byte == 0).next().map(Vec::from)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        remove_files(&self.stem);
    }
}

fn remove_files(stem: &Path) {
    for extension in ["command", "reply", "exports"] {
        let _ = fs::remove_file(stem.with_extension(extension));
    }
}

/// A named pipe, opened for reading and writing so that the shell never blocks in opening it.
fn pipe(path: &Path) -> io::Result<File> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `name` is a valid C string that outlives the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Shells read a pipe one byte at a time, so commands go through a file. Where it can be, that is
/// a link to one in memory, which a slow or full disk does not affect.
fn command_file(path: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if let Ok(memory) = rustix::fs::memfd_create("cleat-command", rustix::fs::MemfdFlags::CLOEXEC) {
        use std::os::fd::AsRawFd;
        let target = format!("/proc/{}/fd/{}", std::process::id(), memory.as_raw_fd());
        if Path::new(&target).exists() {
            rustix::fs::fchmod(&memory, rustix::fs::Mode::from_raw_mode(0o600))?;
            std::os::unix::fs::symlink(target, path)?;
            return Ok(memory.into());
        }
    }
    File::create(path)
}
