//! `cleatd`, the daemon that holds the shells. `docs/architecture.md` gives the overview.
//!
//! Each module imports only those above it here:
//!
//! - `saved` spells out the records that one daemon leaves for the next.
//! - `engine` decides, without I/O.
//! - `os` touches terminals, processes, sockets and `/proc`.
//! - `store` keeps history on disk.
//! - `runtime` joins them with tokio.

mod engine;
mod foreground;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod logging;
mod os;
mod runtime;
mod saved;
mod store;

use std::os::fd::RawFd;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use cleat_proto::paths::Paths;

use self::os::fork::SingleThreaded;
use self::os::kept::InheritedFiles;
use self::os::socket::{self, Claim};
use self::runtime::Startup;

/// The descriptor at which systemd passes the listening socket.
const ACTIVATED_SOCKET: RawFd = 3;

/// The daemon that holds cleat's shells. Clients start it when they need it.
///
/// Without options it stays in the foreground, and Ctrl-C closes every session. SIGHUP restarts it
/// and keeps them, and SIGUSR1 brings a deleted socket back.
#[derive(Parser)]
#[command(name = "cleatd", version)]
struct Arguments {
    /// Go into the background, and return once the socket is ready
    #[arg(long, conflicts_with = "service")]
    detach: bool,
    /// Run under systemd or launchd: ending this process leaves the shells running
    #[arg(long)]
    service: bool,
    /// Take over from the daemon whose records are open at this descriptor
    #[arg(long, hide = true)]
    resume: Option<RawFd>,
    /// The descriptor of the link to its keeper
    #[arg(long, hide = true, requires = "resume")]
    keeper: Option<RawFd>,
    /// That daemon crashed, and did not hand over
    #[arg(long, hide = true, requires = "resume")]
    after_crash: bool,
    /// Only say whether records of this format could be taken over
    #[arg(long, hide = true)]
    can_resume: Option<u32>,
    /// Only print the newest protocol that this program speaks
    #[arg(long, hide = true)]
    protocol: bool,
    /// Become the program that stdin describes, inside Codex's sandbox
    #[arg(long, hide = true)]
    enter_sandbox: bool,
    /// Print the man page
    #[arg(long, hide = true)]
    man: bool,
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
    if arguments.man {
        return Ok(clap_mangen::Man::new(Arguments::command()).render(&mut std::io::stdout())?);
    }
    if arguments.enter_sandbox {
        return os::sandbox::codex::enter();
    }
    if arguments.protocol {
        println!("{}", cleat_proto::handshake::PROTOCOL);
        return Ok(());
    }
    if let Some(format) = arguments.can_resume {
        return runtime::confirm_format(format);
    }
    let process = SingleThreaded::take().context("the daemon must run on the main thread")?;
    os::startup::reset_inherited_settings(&process);
    let mut inherited = InheritedFiles::collect(&process, arguments.keeper)?;
    if let Some(root) = arguments.resume {
        return runtime::serve(
            process,
            Startup::take_over(root, inherited, arguments.after_crash)?,
        );
    }
    let activated =
        inherited.take(ACTIVATED_SOCKET).ok().filter(|_| os::startup::is_socket_activated());
    // One of these may be the stdout of the client that started this daemon. Whoever reads that
    // pipe would wait for its end for as long as the daemon ran.
    drop(inherited);
    let paths = Paths::discover()?;
    let Some(lock) = socket::lock(&paths)? else {
        if arguments.service {
            return foreground::adopt_running_daemon(&paths, activated);
        }
        anyhow::ensure!(arguments.detach, "a daemon already serves {}", paths.socket.display());
        return Ok(());
    };
    let first = Startup::fresh(paths.clone(), Claim::new(&paths, lock, activated)?)?;
    if process.fork().context("cannot go into the background")?.is_none() {
        os::startup::detach()?;
        return runtime::serve(process, first);
    }
    drop(first);
    if arguments.detach { Ok(()) } else { foreground::wait_for_daemon(&paths, !arguments.service) }
}
