//! A shell or program that is running: its terminal, its channel, and the signals that stop its
//! commands.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use cleat_proto::{SessionId, Size};
use cleat_shell_integration::{HOOK_LEVEL, Shell, greeting};
use futures_util::future::OptionFuture;
use rustix::process::{Pid, Signal as UnixSignal, kill_process};

use super::new_client::Update;
use super::probe::Prober;
use crate::engine::{Launchers, ProbeResult, Signal};
use crate::os::channel::{Channel, RunFolder};
use crate::os::environment::exports;
use crate::os::inspect::{TerminalProcesses, processes};
use crate::os::kept::InheritedFiles;
use crate::os::launch::{LaunchSpec, Script};
use crate::os::limits::Refused;
use crate::os::output_pipes::OutputPipes;
use crate::os::pty::{NewPty, Pty};
use crate::os::spawn::Confined;
use crate::os::update_pipe::UpdatePipe;
use crate::os::{own_program, scopes};
use crate::runtime::context::Daemon;
use crate::runtime::offload;
use crate::saved::v2 as saved;

pub struct ShellProcess {
    pub pty: Pty,
    /// Absent unless it [needs one](LaunchSpec::needs_channel).
    pub channel: Option<Channel>,
    prober: Prober,
    /// The kind of shell that runs now, unless a program runs in its place.
    pub kind: Option<Shell>,
    /// A new client's variables, until the shell has read them.
    pub update: Option<Update>,
    /// The secrets of the command on offer.
    pub secrets: Option<UpdatePipe>,
    /// The level of the hooks that it was started with, which it keeps across upgrades.
    hook_level: u32,
    /// Input that is held back, while input is paused.
    held_input: Option<Vec<u8>>,
    /// The process groups that the recovery in progress has signalled.
    signalled: Vec<Pid>,
    /// The processes that it has sent SIGKILL.
    killed: Vec<Pid>,
}

/// A shell that has just been started.
pub struct Launched {
    pub shell: ShellProcess,
    /// The secret in its marks.
    pub secret: String,
    /// Where it started. That is a parent of the directory asked for, if that has gone.
    pub directory: PathBuf,
    /// The limits of its client's that it could not be given.
    pub refused: Refused,
}

pub enum ShellEvent {
    /// The terminal has output.
    Output,
    /// The pipes of `tty: false` may have output.
    PipedOutput,
    /// One of the channel's pipes is ready for more of a long transfer.
    Channel,
}

/// A random secret for a shell's marks. Upper case survives `stty olcuc`.
pub fn new_secret() -> io::Result<String> {
    Ok(format!("{:016X}", getrandom::u64().map_err(io::Error::other)?))
}

/// Writes the hooks for a `shell`, and returns the directory `wanted` or else its nearest parent.
async fn prepare_folders(
    run_folder: &RunFolder,
    shell: Option<Shell>,
    session: SessionId,
    wanted: &Path,
) -> anyhow::Result<PathBuf> {
    let (folder, path) = (run_folder.clone(), wanted.to_owned());
    let prepare = move || {
        // An upgrade brings new hooks, and anything can have removed them.
        folder.write_hooks(shell, session).context("cannot write its hooks")?;
        Ok(path.ancestors().find(|path| path.is_dir()).unwrap_or("/".as_ref()).to_owned())
    };
    offload::look_up(wanted.display(), prepare).await?
}

impl ShellProcess {
    /// Starts the shell or program in `wanted`. A shell gets the `exports` of the one before it.
    pub async fn launch(
        spec: &Arc<LaunchSpec>,
        session: SessionId,
        wanted: &Path,
        size: Size,
        daemon: &Daemon,
        exports: &[u8],
    ) -> anyhow::Result<Launched> {
        let (run_folder, stem) = (&daemon.run_folder, daemon.run_folder.stem(session));
        let needs_channel = spec.needs_channel();
        let directory = match needs_channel {
            true => prepare_folders(run_folder, spec.shell, session, wanted).await?,
            // A fork's directory has only just been checked.
            false => wanted.into(),
        };
        ensure!(directory == wanted || spec.shell.is_some(), "{} is gone", wanted.display());

        let secret = new_secret()?;
        let (pty, spawner) = NewPty::open(size)?;
        let create_channel = || {
            let for_shell =
                |kind| exports::for_new_shell(exports, kind, session, &spawner.terminal);
            let greeting = greeting(&secret, &spec.shell.map(for_shell).unwrap_or_default());
            let mut channel = Channel::create(stem.clone(), greeting, spec.confinement.is_some())
                .context("cannot create its pipes")?;
            if let Some(text) = spec.script.as_ref().and_then(Script::for_file) {
                channel.put(text.as_bytes()).context("cannot write its command")?;
            }
            anyhow::Ok(channel)
        };
        let channel = needs_channel.then(create_channel).transpose()?;
        let process =
            spec.process(session, &directory, &run_folder.hooks, &stem, &spawner.terminal);
        let confinement = spec.confinement.clone();
        let (mut cleatd, folder) = (daemon.program(), run_folder.path.clone());
        let spawn = move || {
            // Codex's launcher runs it.
            if confinement.as_ref().is_some_and(|it| it.sandbox.codex.is_some()) && !cleatd.exists()
            {
                cleatd = own_program::lasting_copy(&folder)?;
            }
            spawner.spawn(
                process,
                confinement.map(|confinement| Confined { confinement, stem, cleatd }),
            )
        };
        let started = offload::look_up(spec.program().display(), spawn).await??;
        let refused = started.refused;
        let pty = pty.led_by(started)?;
        let shell = Self::new(TerminalProcesses::of_new(pty.leader()), pty, channel, spec);
        scopes::separate_terminal(shell.pty.leader(), spec.script.is_some());
        Ok(Launched { shell, secret, directory, refused })
    }

    fn new(
        processes: TerminalProcesses,
        pty: Pty,
        channel: Option<Channel>,
        spec: &LaunchSpec,
    ) -> Self {
        Self {
            prober: Prober::new(processes),
            pty,
            channel,
            kind: spec.shell,
            update: None,
            secrets: None,
            hook_level: HOOK_LEVEL,
            held_input: None,
            signalled: Vec::new(),
            killed: Vec::new(),
        }
    }

    /// Greets the shell that `exec` has put in this one's place. Returns the secret for its marks.
    pub fn adopt(&mut self, kind: Shell, exports: &[u8]) -> io::Result<String> {
        let secret = new_secret()?;
        self.channel.iter_mut().for_each(|it| it.greet_again(greeting(&secret, exports)));
        (self.kind, self.hook_level) = (Some(kind), HOOK_LEVEL);
        Ok(secret)
    }

    /// The shell for a checkpoint, which `is_exact` if nothing is done after it.
    pub fn save(&self, is_exact: bool) -> saved::ShellProcess<'_> {
        saved::ShellProcess {
            pty: self.pty.save(is_exact),
            channel: self.channel.as_ref().map(|channel| channel.save(is_exact)),
            signalled: self.signalled.iter().map(|group| group.as_raw_pid()).collect(),
            is_exact,
            hook_level: self.hook_level,
            kind: self.kind,
            launcher: Some(self.pty.child)
                .filter(|&it| it != self.pty.leader())
                .map(Pid::as_raw_pid),
        }
    }

    /// Takes a shell over. This changes nothing outside the process.
    pub fn restore(
        saved: saved::ShellProcess,
        spec: &LaunchSpec,
        stem: PathBuf,
        inherited: &mut InheritedFiles,
    ) -> anyhow::Result<Self> {
        let mut pty = Pty::restore(saved.pty, inherited)?;
        pty.child = saved.launcher.and_then(Pid::from_raw).unwrap_or(pty.child);
        let restore = |channel| Channel::restore(stem, channel, saved.is_exact, inherited);
        let channel = saved.channel.map(restore).transpose()?;
        let signalled = saved.signalled.into_iter().filter_map(Pid::from_raw).collect();
        let kind = saved.kind.or(spec.shell);
        let new = Self::new(TerminalProcesses::of(pty.leader()), pty, channel, spec);
        Ok(Self { kind, signalled, hook_level: saved.hook_level, ..new })
    }

    /// Whether its hooks know any [`Request`](cleat_shell_integration::Request).
    pub fn takes_requests(&self) -> bool {
        self.hook_level >= 2
    }

    /// Whether its hooks can take a command at the end of another, as this release offers it.
    pub fn can_skip_prompts(&self) -> bool {
        self.hook_level >= 3
    }

    /// Waits until the shell or the `pipes` need attention. Neither can keep the other waiting.
    pub async fn next_event(
        shell: &mut Option<Self>,
        pipes: Option<&OutputPipes>,
    ) -> io::Result<ShellEvent> {
        let Some(pipes) = pipes else { return Self::next_own_event(shell).await };
        tokio::select! {
            event = Self::next_own_event(shell) => event,
            ready = pipes.readable() => ready.map(|()| ShellEvent::PipedOutput),
        }
    }

    /// Without a shell this never returns.
    async fn next_own_event(shell: &mut Option<Self>) -> io::Result<ShellEvent> {
        let Some(Self { pty, channel, update, secrets, .. }) = shell else {
            return std::future::pending().await;
        };
        let transfer = OptionFuture::from(channel.as_ref().map(Channel::can_transfer_more));
        let update = OptionFuture::from(update.as_ref().map(|update| update.pipe.can_send_more()));
        let secrets = OptionFuture::from(secrets.as_ref().map(UpdatePipe::can_send_more));
        tokio::select! {
            biased;
            ready = pty.readable() => ready.map(|()| ShellEvent::Output),
            // If a pipe cannot be watched, probes still move its transfer on.
            Some(Ok(())) = transfer => Ok(ShellEvent::Channel),
            Some(Ok(())) = update => Ok(ShellEvent::Channel),
            Some(Ok(())) = secrets => Ok(ShellEvent::Channel),
        }
    }

    /// Types `bytes`, and says whether there was room for them.
    #[must_use]
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        match &mut self.held_input {
            Some(held) => held.extend(bytes),
            None => return self.pty.write(bytes),
        }
        true
    }

    /// Holds input back until [`ShellProcess::unpause_input`].
    pub fn pause_input(&mut self) {
        self.held_input.get_or_insert_default();
    }

    /// Returns the input that was held back, for typing now.
    pub fn unpause_input(&mut self) -> Vec<u8> {
        self.held_input.take().unwrap_or_default()
    }

    pub fn discard_input(&mut self) {
        self.held_input = None;
        self.pty.discard_input();
    }

    pub fn processes(&self) -> TerminalProcesses {
        self.prober.processes.clone()
    }

    pub async fn probe(&mut self, launchers: &Launchers, may_run_program: bool) -> ProbeResult {
        let mut result = self.prober.probe(&mut self.pty, launchers, may_run_program).await;
        result.input_pending |= self.held_input.is_some();
        result
    }

    /// The processes of the signalled groups, but not the shell. Command substitutions run in the
    /// shell's own group.
    async fn targets(&self) -> Vec<Pid> {
        let (groups, shell) = (self.signalled.clone(), self.kind.map(|_| self.pty.leader()));
        let find = move || {
            groups
                .into_iter()
                .flat_map(processes::in_group)
                .filter(|&pid| Some(pid) != shell)
                .collect()
        };
        offload::run(find).await.unwrap_or_default()
    }

    /// Signals the foreground processes of the shell, or of the `nested` shell inside it.
    pub async fn signal(&mut self, signal: Signal, nested: Option<Pid>) {
        if signal == Signal::Sweep {
            processes::send(UnixSignal::KILL, self.targets().await);
            (self.signalled, self.killed) = Default::default();
            return;
        }
        self.signalled
            .extend(self.pty.foreground().filter(|group| !self.signalled.contains(group)));
        let targets = self.targets().await;
        // Without this the shell would go on to the next command on the line.
        if let Some(shell) = nested.or(self.kind.map(|_| self.pty.leader())) {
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
    pub async fn kill(&mut self) -> Option<String> {
        let notice = processes::survivors_notice(&self.killed);
        self.signalled.extend(self.pty.foreground());
        processes::send(
            UnixSignal::KILL,
            [self.pty.leader()].into_iter().chain(self.targets().await),
        );
        notice
    }
}
