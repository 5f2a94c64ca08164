//! A pseudo-terminal, and the process that leads it.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use anyhow::Context;
use cleat_proto::Size;
use portable_pty::{CommandBuilder, PtyPair, PtySize};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions};
use rustix::termios::{
    self, InputModes, LocalModes, OptionalActions, QueueSelector, Termios, Winsize,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::inspect::roster::TerminalProcesses;
use super::inspect::{self, processes};
use super::kept::{InheritedFiles, Kept};
use super::spin_wait::SpinWait;
use crate::engine::{Activity, Launcher, Launchers, ProbeResult};
use crate::saved::v2 as saved;

/// Input beyond this is dropped, when a program reads none of it.
const MOST_UNWRITTEN: usize = 16 << 20;

/// The kernel hands over 4 KiB at a time, and takes a moment to fetch the next. Work on a piece of
/// this size fits into that moment, where work on several together would hold the program up.
pub const FLOOD: usize = 2048;

/// The daemon's side of a terminal. Dropping it hangs the terminal up.
#[derive(Debug)]
pub struct Pty {
    master: AsyncFd<Kept>,
    /// Held open to look at and flush the input queue.
    slave: Kept,
    leader: Pid,
    first_settings: Termios,
    roster: TerminalProcesses,
    spin_wait: SpinWait,
    /// Input that the kernel has had no room for.
    unwritten: VecDeque<u8>,
}

/// A new terminal, the daemon's own descriptors for its master and slave, and its settings.
fn open(size: Size) -> anyhow::Result<(PtyPair, OwnedFd, OwnedFd, Termios)> {
    let size = PtySize { rows: size.rows.get(), cols: size.cols.get(), ..PtySize::default() };
    let pair = portable_pty::native_pty_system().openpty(size)?;

    // portable-pty's own writer types a newline when it is dropped, so only descriptors are kept.
    let master = pair.master.as_raw_fd().context("the terminal has no descriptor")?;
    // SAFETY: `pair` keeps the descriptor open until this function returns.
    let master = unsafe { BorrowedFd::borrow_raw(master) }.try_clone_to_owned()?;
    rustix::io::ioctl_fionbio(&master, true)?;
    let name = pair.master.tty_name().context("the terminal has no name")?;
    let slave = rustix::fs::open(
        name,
        OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | OFlags::NONBLOCK,
        Mode::empty(),
    )?;

    let mut first_settings = termios::tcgetattr(&slave)?;
    // Has Backspace erase a whole character.
    first_settings.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&slave, OptionalActions::Now, &first_settings)?;

    Ok((pair, master, slave, first_settings))
}

fn register(master: Kept) -> io::Result<AsyncFd<Kept>> {
    // SAFETY: the `AsyncFd` owns the descriptor, which stays open and the same until it drops.
    Ok(unsafe { AsyncFd::register(master) }?)
}

impl Pty {
    /// Runs `command` on a new terminal.
    pub fn spawn(command: CommandBuilder, size: Size) -> anyhow::Result<Self> {
        let (pair, master, slave, first_settings) = open(size)?;
        let (master, slave) = (register(Kept::new(master))?, Kept::new(slave));
        let child = pair.slave.spawn_command(command)?;
        let leader = child
            .process_id()
            .and_then(|pid| Pid::from_raw(pid as i32))
            .context("the child has no pid")?;
        Ok(Self {
            master,
            slave,
            leader,
            first_settings,
            roster: TerminalProcesses::default(),
            spin_wait: SpinWait::default(),
            unwritten: VecDeque::new(),
        })
    }

    /// The terminal for a checkpoint. Only the last one before a restart `is_exact`: after any
    /// other, queued input may have been written, and must not be again.
    pub fn save(&self, is_exact: bool) -> saved::Pty<'static> {
        saved::Pty {
            master: self.master.as_raw_fd(),
            slave: self.slave.as_raw_fd(),
            leader: self.leader.as_raw_pid(),
            unwritten: if is_exact {
                Vec::from(self.unwritten.clone()).into()
            } else {
                Default::default()
            },
        }
    }

    pub fn restore(saved: saved::Pty, inherited: &mut InheritedFiles) -> anyhow::Result<Self> {
        Ok(Self {
            master: register(inherited.take(saved.master)?)?,
            slave: inherited.take(saved.slave)?,
            leader: Pid::from_raw(saved.leader).context("the shell has no pid")?,
            first_settings: open(Size::default())?.3,
            roster: TerminalProcesses::default(),
            spin_wait: SpinWait::default(),
            unwritten: saved.unwritten.into_vec().into(),
        })
    }

    /// The process that was spawned. Its pid is also the id of the terminal's session.
    pub fn leader(&self) -> Pid {
        self.leader
    }

    /// The terminal's file system and inode.
    pub fn device(&self) -> Option<(u64, u64)> {
        cleat_proto::paths::identify(&self.slave)
    }

    /// Waits for output, writing queued input as room for it appears.
    pub async fn readable(&mut self) -> io::Result<()> {
        loop {
            let interest = if self.unwritten.is_empty() {
                Interest::READABLE
            } else {
                Interest::READABLE | Interest::WRITABLE
            };
            let ready = self.master.ready(interest).await?.ready();
            if ready.is_writable() {
                self.write_queued();
            }
            if ready.is_readable() {
                return Ok(());
            }
        }
    }

    /// Reads output, and returns its length. That is all there is, unless it is [`FLOOD`] or more.
    pub fn read(&self, buffer: &mut [u8]) -> usize {
        let mut length = 0;
        while length < FLOOD.min(buffer.len()) {
            match rustix::io::read(&self.master, &mut buffer[length..]) {
                Ok(count @ 1..) => length += count,
                Err(Errno::INTR) => {}
                _ => {
                    self.clear_readiness(Interest::READABLE);
                    break;
                }
            }
        }
        length
    }

    /// Gives a flood's next piece a moment to arrive.
    pub fn spin_wait(&mut self) {
        let waiting = || rustix::io::ioctl_fionread(&self.master).unwrap_or(u64::MAX);
        self.spin_wait.until(|| waiting() >= FLOOD as u64);
    }

    /// The runtime has one thread, so no event can arrive between a failed call and this.
    fn clear_readiness(&self, interest: Interest) {
        let _ = self.master.try_io(interest, |_| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
    }

    /// Types `bytes`, after any input that is still queued.
    pub fn write(&mut self, bytes: &[u8]) {
        // Ctrl-C must get past input that the program will never read.
        if bytes == [0x03] && !self.unwritten.is_empty() {
            self.discard_input();
        }
        if self.unwritten.len() < MOST_UNWRITTEN {
            self.unwritten.extend(bytes);
        }
        self.write_queued();
    }

    fn write_queued(&mut self) {
        while !self.unwritten.is_empty() {
            match rustix::io::write(&self.master, self.unwritten.as_slices().0) {
                Ok(count @ 1..) => drop(self.unwritten.drain(..count)),
                Err(Errno::INTR) => {}
                _ => return self.clear_readiness(Interest::WRITABLE),
            }
        }
        self.unwritten.shrink_to(64);
    }

    /// Throws away all input that has not been read.
    pub fn discard_input(&mut self) {
        self.unwritten = VecDeque::new();
        let _ = termios::tcflush(&self.slave, QueueSelector::IFlush);
    }

    /// Undoes every `stty`.
    pub fn restore_settings(&self) {
        let _ = termios::tcsetattr(&self.slave, OptionalActions::Now, &self.first_settings);
    }

    /// Sets the size, which signals the foreground processes.
    pub fn resize(&self, size: Size) {
        let size = Winsize {
            ws_row: size.rows.get(),
            ws_col: size.cols.get(),
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let _ = termios::tcsetwinsize(&self.master, size);
    }

    /// The foreground process group.
    pub fn foreground(&self) -> Option<Pid> {
        termios::tcgetpgrp(&self.master).ok()
    }

    fn local_modes(&self) -> LocalModes {
        termios::tcgetattr(&self.master)
            .map_or(self.first_settings.local_modes, |settings| settings.local_modes)
    }

    /// Whether the leader has the terminal, set up as a line editor sets it up.
    pub fn editor_is_open(&self) -> bool {
        !self.local_modes().intersects(LocalModes::ICANON | LocalModes::ECHO)
            && self.foreground() == Some(self.leader)
    }

    /// The processes on the terminal.
    pub fn processes(&mut self) -> Vec<Pid> {
        self.roster.members(self.leader).into()
    }

    /// Asks the kernel what the foreground processes are doing.
    pub fn probe(&mut self, launchers: &Launchers) -> ProbeResult {
        // This comes first: polling also has Linux deliver input that is on its way, which wakes
        // its reader.
        let mut slave = [PollFd::new(&self.slave, PollFlags::IN)];
        let polled = rustix::event::poll(&mut slave, Some(&Timespec::default())) == Ok(1);
        // With `stty min 0`, and on macOS, poll alone says too much.
        let queued = polled && rustix::io::ioctl_fionread(&self.slave).is_ok_and(|count| count > 0);

        let (modes, foreground) = (self.local_modes(), self.foreground());
        let mut result = ProbeResult {
            shell_in_front: foreground == Some(self.leader),
            canonical: modes.contains(LocalModes::ICANON),
            echo: modes.contains(LocalModes::ECHO),
            input_pending: queued || !self.unwritten.is_empty(),
            ..ProbeResult::default()
        };
        if let Some(group) = foreground {
            let mut members = self.processes();
            members.retain(|&pid| processes::group_of(pid) == Some(group));
            result.foreground = Some(group.as_raw_pid() as u32);
            inspect::examine(&members, &self.slave, &mut result);
            if result.activity != Activity::Working {
                // An interactive shell leads a group of its own. A relay can be anywhere in one.
                let classify = |&pid: &Pid| {
                    launchers
                        .classify(&processes::arguments(pid))
                        .filter(|kind| *kind == Launcher::Relay || pid == group)
                };
                result.launcher = members.iter().find_map(classify);
            }
        }
        // A program that changed the terminal meanwhile was seen in two different moments.
        result.stale = (modes, foreground) != (self.local_modes(), self.foreground());
        result
    }

    /// The leader's status as a shell would give it, if it has ended. That is said only once.
    pub fn reap(&self) -> Option<i32> {
        let (_, status) =
            rustix::process::waitpid(Some(self.leader), WaitOptions::NOHANG).ok()??;
        Some(processes::shell_status(status))
    }
}
