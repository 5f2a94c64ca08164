//! A shell that is running: its terminal, its channel, and the signals that recover it.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use cleat_proto::{SessionId, Size};
use cleat_shell_integration::greeting;
use rustix::process::{Pid, Signal as UnixSignal, kill_process};

use crate::engine::{Launchers, ProbeResult, Signal};
use crate::os::channel::{Channel, RunFolder};
use crate::os::inspect::processes;
use crate::os::kept::InheritedFiles;
use crate::os::launch::LaunchSpec;
use crate::os::pty::Pty;
use crate::saved::v2 as saved;

pub struct ShellProcess {
    pub pty: Pty,
    pub channel: Channel,
    /// False for a program that runs in place of a shell.
    is_shell: bool,
    /// Input that is kept back for now.
    paused: Option<Vec<u8>>,
    /// The process groups that the recovery in progress has signalled.
    signalled: Vec<Pid>,
    /// The processes that it has sent SIGKILL.
    killed: Vec<Pid>,
}

impl ShellProcess {
    /// Starts a shell with the `exports` of the one before it, and returns the secret in its marks.
    pub fn launch(
        launch: &LaunchSpec,
        session: SessionId,
        directory: &Path,
        size: Size,
        run_folder: &RunFolder,
        exports: &[u8],
    ) -> anyhow::Result<(Self, String)> {
        // Upper case survives `stty olcuc`.
        let secret = format!("{:016X}", getrandom::u64().map_err(io::Error::other)?);
        // An upgrade brings new hooks, and anything can have removed them.
        run_folder.write_hooks().context("cannot write its hooks")?;
        let stem = run_folder.stem(session);
        let channel =
            Channel::create(stem, greeting(&secret, exports)).context("cannot create its pipes")?;
        let pty = Pty::spawn(
            launch.command(session, directory, &run_folder.hooks, channel.stem()),
            size,
        )?;
        Ok((Self::new(pty, channel, launch), secret))
    }

    fn new(pty: Pty, channel: Channel, launch: &LaunchSpec) -> Self {
        Self {
            pty,
            channel,
            is_shell: launch.shell.is_some(),
            paused: None,
            signalled: Vec::new(),
            killed: Vec::new(),
        }
    }

    /// The shell for a checkpoint, which `is_exact` if nothing is done after it.
    pub fn save(&mut self, is_exact: bool) -> saved::ShellProcess<'_> {
        if is_exact {
            self.resume_input();
        }
        let signalled = self.signalled.iter().map(|group| group.as_raw_pid()).collect();
        saved::ShellProcess {
            pty: self.pty.save(is_exact),
            channel: self.channel.save(),
            signalled,
            is_exact,
        }
    }

    pub fn restore(
        saved: saved::ShellProcess,
        launch: &LaunchSpec,
        stem: PathBuf,
        inherited: &mut InheritedFiles,
    ) -> anyhow::Result<Self> {
        let channel = Channel::restore(stem, saved.channel, saved.is_exact, inherited)?;
        let signalled = saved.signalled.into_iter().filter_map(Pid::from_raw).collect();
        Ok(Self { signalled, ..Self::new(Pty::restore(saved.pty, inherited)?, channel, launch) })
    }

    /// Waits until the shell has output. Without a shell that is never.
    pub async fn ready(shell: &mut Option<Self>) -> io::Result<()> {
        match shell {
            Some(shell) => shell.pty.readable().await,
            None => std::future::pending().await,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        match &mut self.paused {
            Some(paused) => paused.extend(bytes),
            None => self.pty.write(bytes),
        }
    }

    /// Keeps input back until [`ShellProcess::resume_input`].
    pub fn pause_input(&mut self) {
        self.paused.get_or_insert_default();
    }

    pub fn resume_input(&mut self) {
        self.pty.write(&self.paused.take().unwrap_or_default());
    }

    pub fn discard_input(&mut self) {
        self.paused = None;
        self.pty.discard_input();
    }

    pub fn probe(&mut self, launchers: &Launchers) -> ProbeResult {
        self.channel.send();
        let mut result = self.pty.probe(launchers);
        result.input_pending |= self.paused.is_some();
        result
    }

    /// The processes of the signalled groups. Command substitutions share the shell's group.
    fn targets(&self) -> Vec<Pid> {
        let members = self.signalled.iter().flat_map(|&group| processes::in_group(group));
        members.filter(|&pid| !self.is_shell || pid != self.pty.leader()).collect()
    }

    /// Signals the foreground processes of the shell, or of the `nested` shell inside it.
    pub fn signal(&mut self, signal: Signal, nested: Option<Pid>) {
        if signal == Signal::Sweep {
            processes::send(UnixSignal::KILL, self.targets());
            (self.signalled, self.killed) = Default::default();
            return;
        }
        self.signalled
            .extend(self.pty.foreground().filter(|group| !self.signalled.contains(group)));
        let targets = self.targets();
        // Without this the shell would go on to the next command on the line.
        if let Some(shell) = nested.or(self.is_shell.then(|| self.pty.leader())) {
            let _ = kill_process(shell, UnixSignal::INT);
        }
        if signal == Signal::Terminate {
            processes::send(UnixSignal::TERM, targets);
        } else {
            processes::send(UnixSignal::KILL, targets.iter().copied());
            self.killed = targets;
        }
    }

    /// Kills the shell and what it runs in the foreground. Returns a notice if processes have
    /// outlived an earlier SIGKILL.
    pub fn kill(&mut self) -> Option<String> {
        let notice = processes::survivors_notice(&self.killed);
        self.signalled.extend(self.pty.foreground());
        processes::send(UnixSignal::KILL, [self.pty.leader()].into_iter().chain(self.targets()));
        notice
    }
}
