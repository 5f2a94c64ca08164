//! `cleatctl`: the command line. Each subcommand has a module, which also holds its help.

mod attach;
mod claude;
mod config;
mod daemon;
mod doctor;
mod events;
mod forget;
mod grep;
mod history;
mod hook;
mod interrupt;
mod kill;
mod list;
mod log;
mod manual;
mod monitor;
mod open;
mod run;
mod screen;
mod secret;
mod send;
mod service;
mod setup;
mod start;
mod status;
mod terminal;
mod top;
mod wait;

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Parser, Subcommand};
use cleat_proto::{MAX_INPUT, Role};

use crate::client::{self, Client};
use crate::print;

/// The exit status when time runs out, as with `timeout`.
const TIMED_OUT: u8 = 124;
/// The exit status when no daemon runs, as with `systemctl status`.
const NO_DAEMON: u8 = 3;
/// The exit status of a process that SIGPIPE has ended.
const CLOSED_PIPE: u8 = 141;

/// List, watch and control cleat's terminals.
#[derive(Parser)]
#[command(name = "cleatctl", version)]
struct Arguments {
    /// The project whose sessions to use [default: the git work tree, or else this directory]
    #[arg(long, global = true, value_name = "DIR")]
    project: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    List(list::List),
    Attach(attach::Attach),
    Open(open::Open),
    Top(top::Top),
    Events(events::Events),
    Start(start::Start),
    Restart(start::Restart),
    Send(send::Send),
    Screen(screen::Screen),
    History(history::History),
    Log(log::Log),
    Grep(grep::Grep),
    Wait(wait::Wait),
    Interrupt(interrupt::Interrupt),
    Kill(kill::Kill),
    #[command(subcommand)]
    Secret(secret::Secret),
    Forget(forget::Forget),
    Status(status::Status),
    #[command(subcommand)]
    Daemon(daemon::Daemon),
    #[command(subcommand)]
    Service(service::Service),
    Setup(setup::Setup),
    Doctor(doctor::Doctor),
    Config(config::ShowConfig),
    Hook(hook::Hook),
    Monitor(monitor::Monitor),
    Claude(claude::Claude),
    Completions(manual::Completions),
    Man(manual::Man),
}

/// Runs the subcommand that the arguments name.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let is_grep = matches!(arguments.command, Command::Grep(_));
    let error = match crate::block_on(dispatch(arguments)) {
        Ok(status) => return status,
        Err(error) => error,
    };
    if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        // The reader has had enough, as with `| head`.
        return CLOSED_PIPE.into();
    }
    print::note(&format!("{error:#}"));
    match error.downcast_ref() {
        _ if is_grep => grep::FAILED.into(),
        Some(client::Error::NotRunning) => NO_DAEMON.into(),
        _ => ExitCode::FAILURE,
    }
}

async fn dispatch(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let project = arguments.project.as_deref();
    let client = || Client::new(Role::Person, project, None);
    match arguments.command {
        // A hook's input says which directory its client is for.
        Command::Hook(command) => command.run(project).await?,
        Command::Monitor(command) => command.run(project).await?,
        Command::Claude(command) => return command.run(&client()?).await,
        Command::Run(command) => return command.run(&client()?).await,
        Command::Attach(command) => return command.run(&client()?).await,
        Command::Grep(command) => return command.run(&client()?).await,
        Command::Wait(command) => return command.run(&client()?).await,
        Command::Top(command) => return command.run(&client()?).await,
        Command::Send(command) => return command.run(&client()?).await,
        Command::Setup(command) => return command.run(&client()?).await,
        Command::Doctor(command) => return command.run(&client()?).await,
        Command::Config(command) => command.run(&client()?).await?,
        Command::Service(command) => command.run(client()?.paths())?,
        Command::Completions(command) => command.run()?,
        Command::Man(command) => command.run()?,
        Command::Events(command) => command.run(&client()?).await?,
        Command::Open(command) => command.run(&client()?).await?,
        Command::Start(command) => command.run(&client()?).await?,
        Command::Restart(command) => command.run(&client()?).await?,
        Command::Screen(command) => command.run(&client()?).await?,
        Command::History(command) => command.run(&client()?).await?,
        Command::Log(command) => command.run(&client()?).await?,
        Command::List(command) => command.run(&client()?).await?,
        Command::Interrupt(command) => command.run(&client()?).await?,
        Command::Kill(command) => command.run(&client()?).await?,
        Command::Secret(command) => command.run(&client()?).await?,
        Command::Forget(command) => command.run(&client()?).await?,
        Command::Status(command) => command.run(&client()?).await?,
        Command::Daemon(command) => command.run(&client()?).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads text that is to be typed at a session. It stops as soon as there is too much for that.
fn read_input() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_INPUT as u64 + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(bytes.len() <= MAX_INPUT, "stdin is too long: the limit is {} MiB", MAX_INPUT >> 20);
    String::from_utf8(bytes).context("stdin is not UTF-8")
}
