//! The files through which the daemon and a shell's hooks talk, beside the terminal.
//!
//! - `.command` holds the command on offer.
//! - `.reply` is a pipe to the shell, for its secret and for releasing it after an end mark.
//! - `.exports` is a pipe from the shell, for its exported variables, which must stay off disk.
//!
//! Other modules add pipes with the same stem, for the commands that need them.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use cleat_proto::SessionId;
use cleat_proto::paths::Paths;
use cleat_shell_integration::{Shell, hooks_fingerprint};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::kept::{InheritedFiles, Kept};
use super::replace_link;
use crate::saved::v2 as saved;

/// A report of exported variables that is longer than this is dropped.
const LONGEST_EXPORTS: usize = 4 << 20;
/// A report that has come this far is read as it arrives. A shorter one fits in the pipe, and to
/// wake for each of its lines would slow every command.
const LONG_EXPORTS: usize = 8 << 10;

/// The folder for the files of this host's live shells.
#[derive(Debug, Clone)]
pub struct RunFolder {
    pub path: PathBuf,
    /// Holds this release's hooks. A shell that an earlier release started keeps using that one's.
    pub hooks: PathBuf,
    /// Keeps the files apart from those of a daemon whose state folder was removed under it.
    lineage: u64,
}

impl RunFolder {
    pub fn of(paths: &Paths, lineage: u64) -> Self {
        let path = paths.of_host("run");
        Self {
            hooks: path.join(format!("hooks-{:08x}", hooks_fingerprint() as u32)),
            path,
            lineage,
        }
    }

    /// Removes what earlier daemons have left. No session may be open.
    pub fn remove_leftovers(&self) {
        let left =
            fs::read_dir(&self.path).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in left.filter(|path| *path != self.hooks) {
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
    }

    /// Makes sure that the hooks are there for a new `shell` of `session`.
    pub fn write_hooks(&self, shell: Option<Shell>, session: SessionId) -> io::Result<()> {
        // A state folder that has been deleted is not made again: it may soon be another daemon's.
        self.path.parent().map(fs::metadata).transpose()?;
        fs::create_dir_all(&self.hooks)?;
        for (name, text) in shell.into_iter().flat_map(Shell::hook_files) {
            // Leaving a current file alone lets a shell start on a full disk.
            if fs::read(self.hooks.join(name)).ok().as_deref() != Some(text.as_bytes()) {
                // Another shell may be reading it, so it is replaced in one step.
                let draft = self.hooks.join(format!("{name}.{}", session.0));
                fs::write(&draft, text)?;
                fs::rename(draft, self.hooks.join(name))?;
            }
        }
        Ok(())
    }

    /// What the names of a session's files start with.
    pub fn stem(&self, session: SessionId) -> PathBuf {
        self.path.join(format!("{:08x}-{}", self.lineage as u32, session.0))
    }
}

/// The daemon's ends of one shell's files. Dropping it removes them.
#[derive(Debug)]
pub struct Channel {
    stem: PathBuf,
    command: Kept,
    reply: Kept,
    unsent: Vec<u8>,
    exports: Kept,
    received: Vec<u8>,
    /// Whether the command file's link still leads to an earlier daemon's descriptor.
    has_stale_link: bool,
    /// Whether the next report lacks its start, because that was too long or a crash lost it.
    is_torn: bool,
    /// Whether the shell may have been sent a release that it did not need.
    has_spare_release: bool,
    /// Whether the start of a release has been sent, and the rest is to come.
    is_mid_release: bool,
}

impl Channel {
    /// Creates the files, whose names start with `stem`, and sends `greeting`. A shell that
    /// `is_confined` cannot reach the daemon's memory, so its commands pass through a plain file.
    pub fn create(stem: PathBuf, greeting: Vec<u8>, is_confined: bool) -> io::Result<Self> {
        remove_files(&stem);
        let path = stem.with_extension("command");
        let mut channel = Self {
            command: if is_confined { plain_command_file(&stem)? } else { command_file(&path)? },
            reply: Kept::new(make_pipe(&stem.with_extension("reply"))?),
            exports: Kept::new(make_pipe(&stem.with_extension("exports"))?),
            unsent: greeting,
            received: Vec::new(),
            is_torn: false,
            has_stale_link: false,
            has_spare_release: false,
            is_mid_release: false,
            stem,
        };
        channel.send();
        Ok(channel)
    }

    /// Sends `greeting` to a shell that has replaced the first, and drops what that left unread.
    pub fn greet_again(&mut self, greeting: Vec<u8>) {
        // It ends with an error when the pipe is empty.
        let _ = io::copy(&mut &*self.reply, &mut io::sink());
        self.unsent = greeting;
        self.send();
    }

    /// Only a checkpoint that `is_exact` holds part of a report: after any other, more is read.
    pub fn save(&self, is_exact: bool) -> saved::Channel<'_> {
        let files = [&self.command, &self.reply, &self.exports].map(Kept::as_raw_fd);
        let received = if is_exact { &self.received[..] } else { &[] };
        saved::Channel { files, unsent: self.unsent[..].into(), received: received.into() }
    }

    /// Takes the files over. Unless the checkpoint `is_exact`, the pipes may have moved on since.
    pub fn restore(
        stem: PathBuf,
        saved: saved::Channel,
        is_exact: bool,
        inherited: &mut InheritedFiles,
    ) -> io::Result<Self> {
        let [command, reply, exports] = saved.files.map(|number| inherited.take(number));
        let (command, reply, exports) = (command?, reply?, exports?);
        if !is_exact && !saved.unsent.is_empty() {
            return Err(io::Error::other("it is not known how much of its greeting the shell has"));
        }
        let is_torn = !is_exact && rustix::io::ioctl_fionread(&exports)? > 0;
        let received = if is_exact { saved.received.into_vec() } else { Vec::new() };
        Ok(Self {
            stem,
            command,
            reply,
            unsent: saved.unsent.into_vec(),
            exports,
            received,
            is_torn,
            has_stale_link: true,
            has_spare_release: true,
            is_mid_release: false,
        })
    }

    /// Points the command file's link at this daemon, after a takeover. On a full disk that can
    /// fail, and it is then tried again for each command.
    pub fn update_link(&mut self) -> io::Result<()> {
        if self.has_stale_link {
            let link = self.stem.with_extension("command");
            if link.read_link().is_ok_and(|target| target.starts_with("/proc")) {
                replace_link(&link, &own_path(&self.command))?;
            }
            self.has_stale_link = false;
        }
        Ok(())
    }

    /// What the files' names start with.
    pub fn stem(&self) -> &Path {
        &self.stem
    }

    /// The shell has taken its command. It must wait at its end mark, so no release may be waiting.
    pub fn note_start(&mut self) {
        if std::mem::take(&mut self.has_spare_release) {
            self.forget_releases();
        }
    }

    /// Ctrl-C can stop a shell before it reads its release, which must not count for the next.
    pub fn forget_releases(&mut self) {
        if !self.is_mid_release {
            let _ = (&*self.reply).read(&mut [0; 64]);
        }
    }

    /// Puts `offer` in the command file.
    pub fn put(&mut self, offer: &[u8]) -> io::Result<()> {
        self.command.write_all_at(offer, 0)?;
        self.command.set_len(offer.len() as u64)?;
        self.update_link()
    }

    /// Starts the line that [`Channel::release`] ends. zsh must read the terminal's settings anew.
    pub fn note_restored_settings(&mut self) {
        self.unsent.extend(b"restored");
        self.is_mid_release = true;
        self.send();
    }

    /// Lets the shell go on from its end mark.
    pub fn release(&mut self) {
        self.unsent.push(b'\n');
        self.is_mid_release = false;
        self.send();
    }

    /// The same, and asks it to take the command on offer without a prompt.
    pub fn release_for_command(&mut self) {
        self.unsent.extend(b"next");
        self.release();
    }

    /// Writes as much as the reply pipe takes. A long greeting needs several calls.
    pub fn send(&mut self) {
        if !self.unsent.is_empty() {
            let written = (&*self.reply).write(&self.unsent).unwrap_or(0);
            self.unsent.drain(..written);
        }
    }

    /// Returns when more of a long greeting can be sent, or more of a long report read. The shell
    /// waits for either. With neither in progress, it never returns.
    pub async fn can_transfer_more(&self) -> io::Result<()> {
        let (pipe, interest) = if !self.unsent.is_empty() {
            (&self.reply, Interest::WRITABLE)
        } else if self.received.len() >= LONG_EXPORTS {
            (&self.exports, Interest::READABLE)
        } else {
            return std::future::pending().await;
        };
        ready(pipe, interest).await
    }

    /// The latest whole report of exported variables that has arrived since the last call.
    pub fn receive_exports(&mut self) -> Option<Vec<u8>> {
        let known = self.received.len();
        let mut block = [MaybeUninit::uninit(); 16 << 10];
        while let Ok((filled, unfilled)) = rustix::io::read(&self.exports, &mut block) {
            self.received.extend_from_slice(filled);
            // A short read has emptied the pipe, so one more would only cost time.
            if !unfilled.is_empty() || self.received.len() - known >= LONGEST_EXPORTS {
                break;
            }
        }
        let Some(end) = memchr::memrchr(0, &self.received[known..]).map(|at| known + at) else {
            if self.received.len() > LONGEST_EXPORTS {
                (self.received, self.is_torn) = (Vec::new(), true);
            }
            return None;
        };
        let rest = self.received.split_off(end + 1);
        let reports = std::mem::replace(&mut self.received, rest);
        let torn = std::mem::take(&mut self.is_torn).into();
        reports[..end].split(|&byte| byte == 0).skip(torn).last().map(Vec::from)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        remove_files(&self.stem);
    }
}

fn remove_files(stem: &Path) {
    for extension in ["command", "reply", "exports", "stdin"] {
        let _ = fs::remove_file(stem.with_extension(extension));
    }
    let _ = fs::remove_dir_all(stem.with_extension("files"));
}

/// Creates a named pipe, and opens it.
pub(super) fn make_pipe(path: &Path) -> io::Result<File> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `name` is a valid C string that outlives the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    open_pipe(path)
}

/// Opens a named pipe for reading and writing, so that the shell never blocks in opening it.
pub(super) fn open_pipe(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Waits until a pipe can be read or written.
pub(super) async fn ready(pipe: &File, interest: Interest) -> io::Result<()> {
    // SAFETY: the `AsyncFd` borrows the descriptor, so that stays open until it is dropped.
    let pipe = unsafe { AsyncFd::register(pipe.as_fd()) }?;
    pipe.ready(interest).await.map(drop)
}

/// Shells read a pipe one byte at a time, so commands go through a file. Where it can be, that is
/// a link to one in memory, which a slow or full disk does not affect.
fn command_file(path: &Path) -> io::Result<Kept> {
    #[cfg(target_os = "linux")]
    if let Ok(memory) = rustix::fs::memfd_create("cleat-command", rustix::fs::MemfdFlags::CLOEXEC)
        && own_path(&memory).exists()
    {
        rustix::fs::fchmod(&memory, rustix::fs::Mode::from_raw_mode(0o600))?;
        std::os::unix::fs::symlink(own_path(&memory), path)?;
        return Ok(Kept::new(memory));
    }
    File::create(path).map(Kept::new)
}

/// bash also writes to the command file as it starts, and Codex can only make a folder writable.
fn plain_command_file(stem: &Path) -> io::Result<Kept> {
    let folder = stem.with_extension("files");
    fs::create_dir(&folder)?;
    std::os::unix::fs::symlink(folder.join("command"), stem.with_extension("command"))?;
    File::create(folder.join("command")).map(Kept::new)
}

/// The path by which other processes reach a file of this one's.
fn own_path(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Guards against zsh missing the word, and bringing back what the last command had set.
    #[test]
    fn word_of_restored_settings_outlasts_the_next_offer() {
        let folder = tempfile::tempdir().unwrap();
        let mut channel = Channel::create(folder.path().join("1"), Vec::new(), false).unwrap();
        channel.release();
        channel.forget_releases();
        channel.note_restored_settings();
        channel.forget_releases();
        channel.release_for_command();
        let mut line = [0; 64];
        let length = (&*channel.reply).read(&mut line).unwrap();
        assert_eq!(&line[..length], b"restorednext\n");
    }
}
