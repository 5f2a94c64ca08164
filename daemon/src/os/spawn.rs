//! Starts a process as the leader of a terminal.
//!
//! portable-pty can do that too, but lets no code run between `fork` and `exec`. Only there can a
//! process be given its limits before its first instruction.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::RawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command};

use anyhow::Context;
use cleat_proto::v2::ProcessLimits;
use portable_pty::CommandBuilder;
use rustix::fs::{Mode, RawMode};
use rustix::process::{self, Pid};

use super::limits::{self, Refused};
use super::sandbox::codex::{self, Plan};
use super::sandbox::{self, Confinement, Restriction};
use super::{output_pipes, startup};

/// A process that is to be started.
pub struct NewProcess {
    pub command: Command,
    /// The name that it is called by.
    pub name: OsString,
    pub umask: u32,
    pub limits: ProcessLimits,
    /// The named pipes for its stdout and stderr, if it is to use those and have no stdin.
    pub pipes: Option<[PathBuf; 2]>,
}

/// The sandbox for a process, and the paths that starting it there takes.
pub struct Confined {
    pub confinement: Confinement,
    /// What the names of the session's pipes start with.
    pub stem: PathBuf,
    pub cleatd: PathBuf,
}

/// A process that has been started.
pub struct Started {
    pub child: Pid,
    /// The limits that it could not be given.
    pub refused: Refused,
    /// Set if `child` is only a launcher. The terminal's leader then waits until this is dropped.
    pub hold: Option<ChildStdin>,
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

    /// Starts the process, in a sandbox if it is `confined`. That waits for `exec`, so it belongs
    /// on a thread that may block.
    pub fn spawn(self, new: NewProcess, confined: Option<Confined>) -> anyhow::Result<Started> {
        let NewProcess { mut command, name, umask, limits, pipes } = new;
        if command.get_envs().all(|(name, _)| name != "SHELL") {
            command.env("SHELL", login_shell());
        }
        command.arg0(&name);
        let (mut restriction, mut plan) = (None, None);
        if let Some(Confined { confinement, stem, cleatd }) = confined {
            let grants = confinement.prepare(&stem)?;
            if let Some(codex) = &confinement.sandbox.codex {
                let is_own = |path: &&PathBuf| !confinement.sandbox.writable.contains(*path);
                let own: Vec<_> = grants.paths.iter().filter(is_own).cloned().collect();
                plan = Some(Plan::of(&command, name, pipes.clone(), grants));
                command = codex::launcher(codex, &cleatd, &own)?;
                command.stdout(self.slave.try_clone()?);
            } else {
                restriction = Some(sandbox::confine(&mut command, &grants, &self.slave)?);
            }
        }
        let terminal = plan.is_none().then_some(self.slave);
        if let Some(terminal) = &terminal {
            output_pipes::connect(&mut command, terminal, pipes)?;
        }
        let (mut from_child, mut to_parent) = io::pipe()?;
        let prepare = move || {
            process::setsid()?;
            terminal.iter().try_for_each(process::ioctl_tiocsctty)?;
            process::umask(Mode::from_raw_mode(umask as RawMode));
            close_others_on_exec();
            // The daemon ignores it, and that would last through `exec`.
            startup::restore_default(libc::SIGXFSZ);
            restriction.take().map_or(Ok(()), Restriction::apply)?;
            // This comes last, since the steps before it may need more than the limits allow.
            to_parent.write_all(&limits::adopt(&limits).0.to_ne_bytes())
        };
        // SAFETY: the closure takes no lock. It allocates, which glibc, musl and macOS all allow
        // after `fork`.
        let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
        // This closes the daemon's copy of `to_parent`, so the read ends if the child was killed.
        drop(command);
        let mut refused = [0; size_of::<Refused>()];
        let _ = from_child.read_exact(&mut refused);
        let hold = plan.map(|plan| codex::hand_over(&mut child, &plan)).transpose()?;
        let child = Pid::from_raw(child.id() as i32).context("the child has no pid")?;
        Ok(Started { child, refused: Refused(u32::from_ne_bytes(refused)), hold })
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
