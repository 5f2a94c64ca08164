//! `cleatd`, the daemon that holds the shells. `docs/architecture.md` gives the overview.
//!
//! - `engine` decides, without I/O.
//! - `os` touches terminals, processes, sockets and `/proc`.
//! - `store` keeps history on disk.
//! - `runtime` joins them with tokio.

mod engine;
mod logging;
mod os;
mod runtime;
mod store;

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use cleat_proto::config::Config;
use cleat_proto::paths::Paths;

/// The daemon that holds cleat's shells. Clients start it when they need it.
#[derive(Parser)]
#[command(name = "cleatd", version)]
struct Arguments {
    /// Go into the background, and return once the socket is ready
    #[arg(long)]
    detach: bool,
}

/// Runs the daemon until it is stopped.
pub fn main() -> ExitCode {
    match serve(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            eprintln!("cleatd: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn serve(arguments: &Arguments) -> anyhow::Result<()> {
    let paths = Paths::discover()?;
    os::startup::shed_inheritance(arguments.detach);
    let Some(claim) = os::socket::claim(&paths)? else {
        anyhow::ensure!(arguments.detach, "a daemon already serves {}", paths.socket.display());
        return Ok(());
    };
    // A fault in the file is reported to whoever next asks for a session.
    logging::start(&paths, Config::load(&paths.config).unwrap_or_default().log_level);
    let hooks = os::channel::prepare_folder(&paths).context("cannot write the shell hooks")?;
    if arguments.detach {
        os::startup::detach().context("cannot go into the background")?;
    }
    runtime::serve(paths, hooks, claim)
}
