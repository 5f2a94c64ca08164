//! A pseudo-terminal, and the process that leads it.

mod settings;

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use anyhow::Context;
use cleat_proto::Size;
use cleat_shell_integration::RUN_KEY;
use portable_pty::{PtyPair, PtySize};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Dev, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions};
use rustix::termios::{
    self, Action, InputModes, LocalModes, OptionalActions, QueueSelector, Termios, Winsize,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::inspect::{Rawness, processes};
use super::kept::{InheritedFiles, Kept};
use super::spawn::{Spawner, Started};
use super::spin_wait::SpinWait;
use crate::saved::v2 as saved;

/// How much input may wait for a program that reads none of it.
pub const MOST_UNWRITTEN: usize = 16 << 20;

/// A read of this many bytes means that output is flooding in. The kernel hands over 4 KiB at a
/// time and takes a moment to fetch the next, and work on one such piece fits into that moment.
pub const FLOOD: usize = 2048;

/// The daemon's side of a terminal. Dropping it hangs the terminal up.
#[derive(Debug)]
pub struct Pty {
    master: AsyncFd<Kept>,
    /// Held open to look at and flush the input queue.
    slave: Kept,
    leader: Pid,
    /// The process that was spawned. That is the leader, or else the launcher of its sandbox.
    pub child: Pid,
    /// The settings that it was opened with. A restored terminal looks them up when it needs them.
    first_settings: Option<Termios>,
    spin_wait: SpinWait,
    /// Input that the kernel has had no room for.
    unwritten: VecDeque<u8>,
    last_input: Instant,
    /// Whether the driver may hold the start of a line, which it does not count as input.
    may_hold_open_line: bool,
    /// Whether the master has reported a hang-up, as it does on macOS when the shell exits. It then
    /// polls as ready for ever.
    is_hung_up: bool,
    /// Whether all output from before the hang-up has been read.
    is_at_end: bool,
}

/// A terminal that has no process yet.
pub struct NewPty {
    master: AsyncFd<Kept>,
    slave: Kept,
    settings: Termios,
}

/// The part of a terminal's state that says who is using it, and how.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Usage {
    /// The foreground process group.
    pub foreground: Option<Pid>,
    /// Whether the driver collects whole lines.
    pub is_line_mode: bool,
    pub echoes: bool,
    pub rawness: Rawness,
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
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let slave = rustix::fs::open(name, flags, Mode::empty())?;

    let mut settings = termios::tcgetattr(&slave)?;
    // Has Backspace erase a whole character.
    settings.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;

    Ok((pair, master, slave, settings))
}

fn register(master: Kept) -> io::Result<AsyncFd<Kept>> {
    // SAFETY: the `AsyncFd` owns the descriptor, which stays open and the same until it drops.
    Ok(unsafe { AsyncFd::register(master) }?)
}

impl NewPty {
    pub fn open(size: Size) -> anyhow::Result<(Self, Spawner)> {
        let (pair, master, slave, settings) = open(size)?;
        let (master, slave) = (register(Kept::new(master))?, Kept::new(slave));
        let spawner = Spawner::open(&pair.master.tty_name().context("the terminal has no name")?)?;
        Ok((Self { master, slave, settings }, spawner))
    }

    /// The terminal, once a process has been `started` on it.
    pub fn led_by(self, Started { child, hold, .. }: Started) -> io::Result<Pty> {
        let leader = if hold.is_some() { termios::tcgetsid(&self.master)? } else { child };
        let first_settings = Some(self.settings);
        Ok(Pty { first_settings, child, ..Pty::new(self.master, self.slave, leader) })
    }
}

impl Pty {
    fn new(master: AsyncFd<Kept>, slave: Kept, leader: Pid) -> Self {
        Self {
            master,
            slave,
            leader,
            child: leader,
            first_settings: None,
            spin_wait: SpinWait::default(),
            unwritten: VecDeque::new(),
            last_input: Instant::now(),
            may_hold_open_line: false,
            is_hung_up: false,
            is_at_end: false,
        }
    }

    /// The terminal for a checkpoint. Only the last one before a restart `is_exact`: after any
    /// other, queued input may have been written, and must not be again.
    pub fn save(&self, is_exact: bool) -> saved::Pty<'static> {
        let unwritten =
            if is_exact { self.unwritten.iter().copied().collect() } else { Vec::new() };
        saved::Pty {
            master: self.master.as_raw_fd(),
            slave: self.slave.as_raw_fd(),
            leader: self.leader.as_raw_pid(),
            unwritten: unwritten.into(),
        }
    }

    pub fn restore(saved: saved::Pty, inherited: &mut InheritedFiles) -> anyhow::Result<Self> {
        let (master, slave) = (inherited.take(saved.master)?, inherited.take(saved.slave)?);
        let leader = Pid::from_raw(saved.leader).context("the shell has no pid")?;
        let unwritten = saved.unwritten.into_vec().into();
        Ok(Self {
            unwritten,
            may_hold_open_line: true,
            ..Self::new(register(master)?, slave, leader)
        })
    }

    /// The shell or program. Its pid is also the id of the terminal's session.
    pub fn leader(&self) -> Pid {
        self.leader
    }

    /// The terminal's file system and inode.
    pub fn file_id(&self) -> Option<(u64, u64)> {
        cleat_proto::paths::identify(&self.slave)
    }

    /// The terminal's device number.
    pub fn device(&self) -> Option<Dev> {
        Some(rustix::fs::fstat(&self.slave).ok()?.st_rdev)
    }

    /// Waits for output, writing queued input as room for it appears. Once the terminal has hung up
    /// and been read to its end, this never returns.
    pub async fn readable(&mut self) -> io::Result<()> {
        while !self.is_at_end {
            let has_input = !self.unwritten.is_empty();
            let interest = if has_input {
                Interest::READABLE | Interest::WRITABLE
            } else {
                Interest::READABLE
            };
            let ready = self.master.ready(interest).await?.ready();
            self.is_hung_up |= ready.is_read_closed() || ready.is_write_closed();
            if ready.is_writable() {
                self.write_queued();
            }
            if ready.is_readable() || self.is_hung_up {
                return Ok(());
            }
        }
        std::future::pending().await
    }

    /// Reads output, and returns its length. That is all there is, unless it is [`FLOOD`] or more.
    pub fn read(&mut self, buffer: &mut [u8]) -> usize {
        let mut length = 0;
        while length < FLOOD.min(buffer.len()) {
            match rustix::io::read(&self.master, &mut buffer[length..]) {
                Ok(count @ 1..) => length += count,
                Err(Errno::INTR) => {}
                nothing => {
                    // The end is a read of 0 bytes on macOS, and EIO on Linux.
                    self.is_at_end |= self.is_hung_up || nothing != Err(Errno::AGAIN);
                    self.clear_readiness(Interest::READABLE);
                    break;
                }
            }
        }
        length
    }

    /// Gives a flood's next piece a moment to arrive.
    pub fn spin_for_output(&mut self) {
        // On macOS, asking the master gives the amount of input, and not of output.
        if cfg!(target_os = "macos") {
            return;
        }
        let waiting = || rustix::io::ioctl_fionread(&self.master).unwrap_or(u64::MAX);
        self.spin_wait.until(|| waiting() >= FLOOD as u64);
    }

    /// The runtime has one thread, so no event can arrive between a failed call and this.
    fn clear_readiness(&self, interest: Interest) {
        let _ = self.master.try_io(interest, |_| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
    }

    /// Types `bytes`, after any input that is still queued. It returns false, and types none of
    /// them, if [`MOST_UNWRITTEN`] bytes are queued already.
    #[must_use]
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        // Ctrl-C must get past input that the program will never read.
        if bytes == [0x03] && !self.unwritten.is_empty() {
            self.discard_input();
        }
        let has_room = bytes.is_empty() || self.unwritten.len() < MOST_UNWRITTEN;
        if has_room {
            self.unwritten.extend(bytes);
            self.last_input = Instant::now();
            // The shell's line editor takes all of the run key before the command starts.
            let is_open = |last: &u8| !b"\r\n\x03".contains(last) && bytes != RUN_KEY;
            self.may_hold_open_line = bytes.last().map_or(self.may_hold_open_line, is_open);
        }
        self.write_queued();
        // Ctrl-C undoes Ctrl-S, but not a program's `tcflow`. The signal must come first, or the
        // shell could go on and miss it, and looking for unread input has Linux deliver it.
        if bytes == [0x03] && self.is_output_stopped() {
            self.has_unread_input();
            self.resume_output();
        }
        has_room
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
        (self.unwritten, self.may_hold_open_line) = (VecDeque::new(), false);
        let _ = termios::tcflush(&self.slave, QueueSelector::IFlush);
    }

    /// Whether there is input that no process has read yet.
    pub fn has_unread_input(&self) -> bool {
        // Polling also has Linux deliver input that is on its way, which wakes its reader.
        let mut slave = [PollFd::new(&self.slave, PollFlags::IN)];
        let polled = rustix::event::poll(&mut slave, Some(&Timespec::default())) == Ok(1);
        // With `stty min 0`, and on macOS, poll says that there is input when there is none.
        polled && rustix::io::ioctl_fionread(&self.slave).is_ok_and(|count| count > 0)
            || !self.unwritten.is_empty()
    }

    /// Whether it is certain that the driver holds no input, not even the start of a line.
    pub fn has_no_input(&mut self) -> bool {
        let is_all_read = !self.has_unread_input();
        self.may_hold_open_line &= !is_all_read || self.usage().is_line_mode;
        is_all_read && !self.may_hold_open_line
    }

    pub fn copy_of_slave(&self) -> Option<OwnedFd> {
        self.slave.as_fd().try_clone_to_owned().ok()
    }

    /// When something was last typed.
    pub fn last_input(&self) -> Instant {
        self.last_input
    }

    /// Whether the terminal takes no output, as after Ctrl-S. That is also so for a moment during
    /// any write, and while output waits to be read.
    pub fn is_output_stopped(&self) -> bool {
        let mut slave = [PollFd::new(&self.slave, PollFlags::OUT)];
        rustix::event::poll(&mut slave, Some(&Timespec::default())) == Ok(0)
    }

    pub fn resume_output(&self) {
        // Linux resumes only output that this call has stopped, and then whatever else had.
        for action in [Action::OOff, Action::OOn] {
            let _ = termios::tcflow(&self.slave, action);
        }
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

    pub fn usage(&self) -> Usage {
        let settings = termios::tcgetattr(&self.master).ok();
        let modes = settings.as_ref().map(|settings| settings.local_modes);
        let modes = modes.unwrap_or(LocalModes::ICANON | LocalModes::ECHO);
        Usage {
            foreground: self.foreground(),
            is_line_mode: modes.contains(LocalModes::ICANON),
            echoes: modes.contains(LocalModes::ECHO),
            rawness: settings.as_ref().map(Rawness::of).unwrap_or_default(),
        }
    }

    /// Whether the leader has the terminal, set up as a line editor sets it up.
    pub fn editor_is_open(&self) -> bool {
        let usage = self.usage();
        usage.foreground == Some(self.leader) && !usage.is_line_mode && !usage.echoes
    }

    /// The leader's status as a shell would give it, if it has ended. That is said only once.
    pub fn reap(&self) -> Option<i32> {
        let (_, status) =
            rustix::process::waitpid(Some(self.child), WaitOptions::NOHANG).ok()??;
        Some(processes::shell_status(status))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Guards against a task that spins on a master at its end. On macOS the kernel closes every
    /// slave descriptor when the shell exits, which is imitated here.
    #[tokio::test]
    async fn a_terminal_that_has_hung_up_gives_its_last_output_and_is_then_never_ready() {
        let (new, spawner) = NewPty::open(Size::default()).unwrap();
        let mut pty = new
            .led_by(Started {
                child: rustix::process::getpid(),
                refused: Default::default(),
                hold: None,
            })
            .unwrap();
        rustix::io::write(&pty.slave, b"last").unwrap();
        drop(spawner);
        pty.slave = Kept::new(std::fs::File::open("/dev/null").unwrap());
        assert!(pty.write(&[0; 1 << 20]));

        let (mut output, mut buffer) = (Vec::new(), [0; 4096]);
        // Another test's child can hold the slave for a moment, and the input is echoed meanwhile.
        for _ in 0..100_000 {
            if !pty.is_at_end {
                pty.readable().await.unwrap();
                let length = pty.read(&mut buffer);
                output.extend(&buffer[..length]);
            }
        }
        assert!(output.starts_with(b"last"), "{output:?}");
        assert!(pty.readable().now_or_never().is_none());
    }
}
