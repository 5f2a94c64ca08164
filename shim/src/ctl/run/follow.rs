//! Follows a command to its end: its output comes here, and input and signals go to it.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use cleat_proto::v2::{self, Field, Interrupt, Report, field};
use cleat_proto::{Target, ViewerEvent};
use futures_util::future::{Fuse, FutureExt, LocalBoxFuture, OptionFuture};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use crate::client::{Client, Invocation, Update};
use crate::ctl::TIMED_OUT;
use crate::ctl::terminal::{self, Input, RawTerminal};
use crate::print;

/// The statuses of a process that SIGHUP, SIGINT and SIGTERM have ended.
const HUNG_UP: u8 = 129;
const INTERRUPTED: u8 = 130;
const TERMINATED: u8 = 143;
/// Once this process has been told to end, how long a write may wait for a stalled reader.
const LAST_WRITE: Duration = Duration::from_secs(1);

/// The signals that stop the command.
struct Signals {
    interrupt: Signal,
    hang_up_and_terminate: Option<[Signal; 2]>,
}

impl Signals {
    fn catch(catches_all: bool) -> io::Result<Self> {
        let others =
            || io::Result::Ok([signal(SignalKind::hangup())?, signal(SignalKind::terminate())?]);
        let hang_up_and_terminate = catches_all.then(others).transpose()?;
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, hang_up_and_terminate })
    }

    /// Waits for one, and gives the status that it stands for.
    async fn next(&mut self) -> u8 {
        let Some([hang_up, terminate]) = &mut self.hang_up_and_terminate else {
            self.interrupt.recv().await;
            return INTERRUPTED;
        };
        tokio::select! {
            _ = self.interrupt.recv() => INTERRUPTED,
            _ = hang_up.recv() => HUNG_UP,
            _ = terminate.recv() => TERMINATED,
        }
    }
}

struct Follower<'a> {
    client: &'a Client,
    run: v2::Run,
    call: Invocation,
    has_started: bool,
    terminal: Option<RawTerminal>,
    /// The write in progress. No more output is taken meanwhile, which slows the command down.
    writing: Option<LocalBoxFuture<'static, io::Result<()>>>,
    /// Gives the error that ends the copying of stdin, if one does.
    copying: Fuse<oneshot::Receiver<(io::Error, File)>>,
    /// The failure to write output or to read stdin for which the command is being stopped.
    io_error: Option<io::Error>,
    /// The call that is stopping the command. Dropping it would cancel that.
    interruption: Option<Invocation>,
    /// The status to exit with, once this process has been told to end.
    ending: Option<u8>,
}

/// Makes the call `run`, and returns the status to exit with.
pub async fn run(client: &Client, run: v2::Run) -> anyhow::Result<u8> {
    let mut signals = Signals::catch(run.ends_with_call)?;
    let call = tokio::select! {
        call = client.start(run.clone()) => call?,
        status = signals.next() => return Ok(status),
    };
    let mut follower = Follower {
        client,
        run,
        call,
        has_started: false,
        terminal: None,
        writing: None,
        copying: Fuse::terminated(),
        io_error: None,
        interruption: None,
        ending: None,
    };
    // Keeps the pipe open after a failure to read stdin. See `copy_stdin`.
    let mut _unfinished_stdin;
    loop {
        let Follower { call, writing, copying, terminal, .. } = &mut follower;
        let stop = tokio::select! {
            update = call.next(), if writing.is_none() => match update? {
                Update::Reply(report) => return follower.conclude(&report),
                update => {
                    follower.take(update)?;
                    continue;
                }
            },
            Some(written) = OptionFuture::from(writing.as_mut()) => {
                follower.note_written(written).await?;
                continue;
            }
            Ok((error, pipe)) = copying => {
                _unfinished_stdin = pipe;
                follower.fail(error).await?;
                continue;
            }
            Some(input) = OptionFuture::from(terminal.as_mut().map(RawTerminal::input)) => {
                let Some(status) = follower.pass_on(input) else { continue };
                status
            }
            status = signals.next() => status,
        };
        if !follower.has_started {
            // What runs in the session now is somebody else's.
            return Ok(stop);
        }
        follower.stop(stop).await?;
    }
}

impl Follower<'_> {
    fn take(&mut self, update: Update) -> io::Result<()> {
        if matches!(update, Update::Output(_)) && !std::mem::replace(&mut self.has_started, true) {
            self.terminal = self.run.interactive.then(RawTerminal::enter_in_place).transpose()?;
            if self.run.stdin {
                self.copying = copy_stdin(self.client.stdin_pipe(&self.call)).fuse();
            }
        }
        match update {
            Update::Output(bytes) if !bytes.is_empty() => self.write(move || print::bytes(&bytes)),
            Update::Item(Report(fields)) => {
                if let Some(Field::StderrBytes(bytes)) = fields.into_iter().next() {
                    self.write(move || io::stderr().write_all(&bytes));
                }
            }
            Update::Notice(notice) => print::note(&notice),
            Update::Output(_) | Update::Reply(_) => {}
        }
        Ok(())
    }

    /// Writes on another thread, so that signals get through while the reader is stalled.
    fn write(&mut self, write: impl FnOnce() -> io::Result<()> + Send + 'static) {
        if self.io_error.is_none() {
            let written = tokio::task::spawn_blocking(write);
            self.writing = Some(Box::pin(async { written.await? }));
            self.limit_write();
        }
    }

    /// Gives the write in progress a deadline, if this process has been told to end.
    fn limit_write(&mut self) {
        if let Some(write) = self.writing.take_if(|_| self.ending.is_some()) {
            self.writing = Some(Box::pin(async { tokio::time::timeout(LAST_WRITE, write).await? }));
        }
    }

    async fn note_written(&mut self, written: io::Result<()>) -> anyhow::Result<()> {
        self.writing = None;
        let Err(error) = written else { return Ok(()) };
        // As in a pipeline, the command ends when its reader does.
        self.fail(error).await
    }

    async fn fail(&mut self, error: io::Error) -> anyhow::Result<()> {
        self.io_error = Some(error);
        self.interrupt(true).await
    }

    /// Passes on what has happened at the terminal. Returns a status if this process is to end.
    fn pass_on(&mut self, input: Input) -> Option<u8> {
        match input {
            Input::Keys(keys) => self.call.send(ViewerEvent::Typed(keys)),
            Input::Resized => self.call.send(ViewerEvent::Resized(terminal::size()?)),
            Input::End(status) => {
                self.terminal = None;
                return Some(status.max(HUNG_UP));
            }
        }
        None
    }

    /// Stops the command for the signal that `status` stands for. Only a first Ctrl-C spares a
    /// REPL.
    async fn stop(&mut self, status: u8) -> anyhow::Result<()> {
        let is_final = status != INTERRUPTED || self.interruption.is_some();
        if status != INTERRUPTED {
            self.ending = Some(status);
            self.limit_write();
        }
        self.interrupt(is_final).await
    }

    async fn interrupt(&mut self, force: bool) -> anyhow::Result<()> {
        let session = match self.run.fork {
            true => Target::Name(self.client.fork_name(&self.call)),
            false => self.run.session.clone(),
        };
        let interrupt = Interrupt::default().session(session).force(force);
        self.interruption = Some(self.client.start(interrupt).await?);
        Ok(())
    }

    fn conclude(mut self, report: &Report) -> anyhow::Result<u8> {
        self.terminal = None;
        if let Some(status) = self.ending {
            return Ok(status);
        } else if let Some(error) = self.io_error {
            return Err(error.into());
        }
        print::notices(report);
        let is_recovered = self.interruption.is_none() && field!(report, Recovered).is_some();
        if is_recovered && self.run.recover_after().is_some() {
            return Ok(TIMED_OUT);
        }
        Ok(field!(report, ExitCode).copied().flatten().unwrap_or(1) as u8)
    }
}

/// Has a thread copy stdin to the command's `pipe`. If that fails, the pipe comes back with the
/// error and still open, so that the command does not take its input for complete.
fn copy_stdin(pipe: PathBuf) -> oneshot::Receiver<(io::Error, File)> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || {
        // A command need not read all its input, and its pipe goes when it ends.
        if let Ok(mut pipe) = File::options().write(true).open(pipe)
            && let Err(error) = io::copy(&mut io::stdin(), &mut pipe)
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            let _ = sender.send((io::Error::other(format!("cannot read stdin: {error}")), pipe));
        }
    });
    receiver
}
