//! Starts a process as the leader of a terminal.
//!
//! portable-pty can do that too, but lets no code run between `fork` and `exec`. Only there can a
//! process be given its limits before its first instruction.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::RawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use cleat_proto::v2::ProcessLimits;
use portable_pty::CommandBuilder;
use rustix::fs::{Mode, RawMode};
use rustix::process::{self, Pid};

use super::limits::{self, Refused};
use super::startup;

/// A process that is to be started.
pub struct NewProcess {
    pub command: Command,
    pub umask: u32,
    pub limits: ProcessLimits,
    /// The named pipes for its stdout and stderr, if it is to use those and have no stdin.
    pub pipes: Option<[PathBuf; 2]>,
}

/// A terminal's slave, opened for the process that will lead it.
pub struct Spawner {
    pub terminal: PathBuf,
    slave: File,
}

impl Spawner {
    pub fn open(terminal: &Path) -> io::Result<Self> {
        let slave =
            File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(terminal)?;
        Ok(Self { terminal: terminal.into(), slave })
    }

    /// Starts the process, and says which limits it could not be given. That waits for `exec`, so
    /// it belongs on a thread that may block.
    pub fn spawn(self, new: NewProcess) -> anyhow::Result<(Pid, Refused)> {
        let NewProcess { mut command, umask, limits, pipes } = new;
        if command.get_envs().all(|(name, _)| name != "SHELL") {
            command.env("SHELL", login_shell());
        }
        let slave = self.slave;
        match pipes.map(|paths| paths.map(|path| File::options().write(true).open(path))) {
            Some([stdout, stderr]) => command.stdin(Stdio::null()).stdout(stdout?).stderr(stderr?),
            None => command
                .stdin(slave.try_clone()?)
                .stdout(slave.try_clone()?)
                .stderr(slave.try_clone()?),
        };
        let (mut from_child, mut to_parent) = io::pipe()?;
        let prepare = move || {
            process::setsid()?;
            process::ioctl_tiocsctty(&slave)?;
            process::umask(Mode::from_raw_mode(umask as RawMode));
            close_others_on_exec();
            // The daemon ignores it, and that would last through `exec`.
            startup::restore_default(libc::SIGXFSZ);
            // This comes last, since the steps before it may need more than the limits allow.
            to_parent.write_all(&limits::adopt(&limits).0.to_ne_bytes())
        };
        // SAFETY: the closure takes no lock. It allocates, which glibc, musl and macOS all allow
        // after `fork`.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        // This closes the daemon's copy of `to_parent`, so the read ends if the child was killed.
        drop(command);
        let mut refused = [0; size_of::<Refused>()];
        let _ = from_child.read_exact(&mut refused);
        let pid = Pid::from_raw(child.id() as i32).context("the child has no pid")?;
        Ok((pid, Refused(u32::from_ne_bytes(refused))))
    }
}

/// The shell that the user database names.
fn login_shell() -> String {
    let mut lookup = CommandBuilder::new_default_prog();
    lookup.env_clear();
    lookup.get_shell()
}

/// Keeps every descriptor but the standard ones from the new program. Another thread may have just
/// opened one, and not yet marked it.
fn close_others_on_exec() {
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok());
    for number in numbers.filter(|&number| number > 2) {
        // SAFETY: the call takes any number, and fails for one that is not open.
        unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}
